package job

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/job/action"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video/output"
)

// A File is a path that a job reads or writes, with the name of the flag that gave it.
type File = settings.Path

// Outputs returns the files of the job's result, the output first.
func (j Job) Outputs() []File { return j.Paths(settings.Result) }

// Inputs returns the files and folders that the job reads.
func (j Job) Inputs() []File {
	files := slices.DeleteFunc(j.Paths(settings.Input|settings.PromptFile|settings.Weights), func(f File) bool { return f.Is(settings.Model) })
	return slices.DeleteFunc(append(files, j.Reads...), func(f File) bool { return f.Path == "" })
}

// Check returns a usage error if any output of s could not be written, or may not be.
// reads are the files that the command has read besides the jobs' own.
func Check(s settings.Settings, reads ...File) error {
	// The others differ from these two only by their numbers.
	if err := cmp.Or(First(s).checkWritable(), nth(s, len(s.Prompts)-1, slices.Max(s.AllSeeds()), s.Count-1).checkWritable()); err != nil {
		return err
	}
	for j := range Expand(s) {
		j.Reads = reads
		if err := j.checkReplacing(); err != nil {
			return err
		}
	}
	return nil
}

// Check returns a usage error if the job's outputs could not be written, or may not be.
func (j Job) Check() error { return cmp.Or(j.checkWritable(), j.checkReplacing()) }

func (j Job) checkWritable() error {
	err := output.Check(j.Output, j.Frames)
	if err == nil && j.SaveLatents != "" {
		err = atomicfile.Check(j.SaveLatents)
	}
	if err == nil && j.SaveActions != "" {
		if !action.CanWrite(j.SaveActions) {
			return j.Errorf("save-actions", "%s must end in one of %s", j.SaveActions, strings.Join(action.Extensions, ", "))
		}
		err = atomicfile.Check(j.SaveActions)
	}
	if err == nil && j.ContactSheet != "" {
		err = output.CheckSheet(j.ContactSheet)
	}
	return err
}

// checkReplacing refuses to write over what the job reads, or over a file that cosmos did not write.
func (j Job) checkReplacing() error {
	taken := j.Inputs()
	for _, f := range j.Paths(settings.Output) {
		if f.Key == "output" && j.Unnamed { // it takes a free name
			continue
		}
		for _, other := range taken {
			if overwrites(f.Path, other.Path) || other.Is(settings.Video) && overwritesAFrame(f.Path, other.Path) {
				return j.Errorf(f.Key, "%s would overwrite --%s; choose another path", f.Path, other.Key)
			}
		}
		if err := j.checkOurs(f); err != nil {
			return err
		}
		taken = append(taken, f)
	}
	return nil
}

// checkOurs lets a job replace another's file only if the user typed that very name after -o.
func (j Job) checkOurs(f File) error {
	if f.Key == "output" && j.typed(f.Key) {
		return nil
	}
	if f.Key == "save-actions" && j.ownsActions() {
		return nil
	}
	kind := "a file that cosmos wrote"
	if f.Key == "save-latents" {
		kind = "a file of latents"
	}
	for _, path := range output.Files(f.Path) {
		if foreign(f.Key, path) {
			return j.Errorf(f.Key, "%s is not %s, and would be lost; move it, or choose another path", path, kind)
		}
	}
	return nil
}

// typed reports whether one of the job's files has the very name that the command line gave it.
func (j Job) typed(key string) bool {
	return j.Given(key) && j.Suffix == "" && j.Origin(key) == (settings.Origin{})
}

// ownsActions reports whether the job may move aside its file of actions, which has no record: it holds
// actions and the user typed that very name, or the job's output is there to show that it has run before.
func (j Job) ownsActions() bool {
	if j.typed("save-actions") && len(output.Files(j.SaveActions)) > 0 {
		_, err := action.Read(j.SaveActions)
		return err == nil
	}
	_, stored, err := readStored(j.Output)
	return err == nil && stored.PredictsActions()
}

// foreign reports whether the path holds a file that cosmos did not write for a key. An empty file has nothing to lose.
func foreign(key, path string) bool {
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.Mode().IsRegular() || info.Size() == 0:
		return false
	case key == "save-latents":
		return !isLatents(path)
	}
	return !output.IsOurs(path)
}

// overwrites reports whether writing an output would replace a file, by whatever links the two are reached.
func overwrites(written, file string) bool {
	a, errA := os.Stat(written)
	if errA != nil {
		return filepath.Clean(written) == filepath.Clean(file)
	}
	b, errB := os.Stat(file)
	return errB == nil && (os.SameFile(a, b) || a.IsDir() && output.Replaces(written, file))
}

func overwritesAFrame(written, folder string) bool {
	if _, err := os.Stat(written); err != nil {
		return false
	}
	entries, _ := os.ReadDir(folder)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return IsPicture(e.Name()) && overwrites(written, folder+"/"+e.Name())
	})
}

// IsPicture reports whether an output of this name would be a frame of the folder that holds it.
func IsPicture(name string) bool {
	return output.IsStill(name) || strings.EqualFold(filepath.Ext(name), ".gif")
}
