package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// The layouts of an export.
const (
	HuggingFace = "huggingface" // the clips under their own names
	NVIDIA      = "nvidia"      // videos/NAME.mp4, and its caption in metas/NAME.txt
)

// An Export is a folder that is handed over.
type Export struct {
	Folder     string
	Layout     string
	Validation float64 // the share of the episodes that go to validation/, with the others in train/
}

// An inventory is the file [ledger.ExportName]. Only the files that it lists are ever replaced or removed.
type inventory struct {
	Format int      `json:"format"`
	Files  []string `json:"files"`
}

func isExport(folder string) bool { return exists(filepath.Join(folder, ledger.ExportName)) }

// A part is the whole of an export, or one of its splits.
type part struct {
	folder string // inside the export
	clips  []*Clip
	lines  []line
}

// An exportedFile is a clip or a caption.
type exportedFile struct {
	name  string
	write func(io.Writer) error
}

// Export copies finished clips to a folder, and returns how many each split has. Every file appears whole, and the manifests
// come last, so an export that has them is complete. An earlier export in the folder is brought up to date.
func (s *Set) Export(ctx context.Context, clips []*Clip, e Export) (counts map[string]int, err error) {
	parts, err := e.split(clips)
	if err != nil {
		return nil, err
	}
	var files []exportedFile
	var names, manifests []string
	for _, p := range parts {
		added, err := s.lay(p, e.Layout)
		if err != nil {
			return nil, err
		}
		files, manifests = append(files, added...), append(manifests, path.Join(p.folder, ManifestName))
	}
	for _, f := range files {
		names = append(names, f.name)
	}
	names = append(names, manifests...)
	s.alignColumns(parts)

	earlier, err := e.claim(names)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	inParallel(ctx, files, copiers, func(f exportedFile) {
		if err := atomicfile.Write(e.path(f.name), f.write); err != nil {
			stop(err)
		}
	})
	if err = context.Cause(ctx); err == nil {
		err = e.remove(earlier)
	}
	counts = map[string]int{}
	for i := 0; err == nil && i < len(parts); i++ {
		counts[parts[i].folder] = len(parts[i].clips)
		err = writeLines(e.path(manifests[i]), parts[i].lines)
	}
	if err != nil {
		return nil, err
	}
	return counts, e.writeInventory(names)
}

// copiers each hold one clip in memory.
const copiers = 4

func (e Export) path(name string) string { return strings.TrimRight(e.Folder, "/") + "/" + name }

// split sends each episode to one side by its name's digest, so that adding episodes moves no other.
// If a side would be empty, it gets the episode that came nearest.
func (e Export) split(clips []*Clip) ([]*part, error) {
	if len(clips) == 0 {
		return nil, errors.New("no clip was chosen, so nothing is exported")
	}
	if e.Validation == 0 {
		return []*part{{clips: clips}}, nil
	}
	draws := make([]float64, len(clips))
	for i, c := range clips {
		j := c.described()
		sum := sha256.Sum256([]byte(cmp.Or(episodeOf(j), j.Prompt)))
		draws[i] = float64(binary.BigEndian.Uint64(sum[:])) / (1 << 64)
	}
	lowest, highest := slices.Min(draws), slices.Max(draws)
	if lowest == highest {
		return nil, usage.Errorf("--validation needs clips of two episodes or more, and these all come from one; leave it out")
	}
	train, validation := &part{folder: "train"}, &part{folder: "validation"}
	for i, c := range clips {
		side := train
		if draws[i] == lowest || draws[i] < e.Validation && draws[i] != highest {
			side = validation
		}
		side.clips = append(side.clips, c)
	}
	return []*part{train, validation}, nil
}

// lay gives a part its lines, and returns its files.
func (s *Set) lay(p *part, layout string) (files []exportedFile, err error) {
	for _, c := range p.clips {
		name, ending := c.Name, strings.ToLower(path.Ext(c.Name))
		switch {
		case !output.HasKnownEnding(c.Name):
			return nil, usage.Errorf("%s is a folder of frames, and an export holds one file for each clip; run the batch with --extension mp4", s.Path(c.Name))
		case layout == NVIDIA && ending != ".mp4":
			return nil, usage.Errorf("NVIDIA's layout holds only MP4 files, and %s is none; run the batch with --extension mp4", s.Path(c.Name))
		case layout == NVIDIA:
			stem := plainStem(c.Name)
			name = "videos/" + stem + ending
			files = append(files, exportedFile{path.Join(p.folder, "metas", stem+".txt"), func(w io.Writer) error {
				_, err := io.WriteString(w, c.made.prompt)
				return err
			}})
		case misread.MatchString(c.Name):
			name = plainStem(c.Name) + ending
		}
		files = append(files, exportedFile{path.Join(p.folder, name), func(w io.Writer) error { return s.copy(w, c) }})
		p.lines = append(p.lines, lineOf(c, name, true))
	}
	return files, nil
}

func (s *Set) copy(w io.Writer, c *Clip) error {
	if err := output.Copy(w, s.Path(c.Name), settings.PublicRecord); err != nil {
		return err
	}
	if now, _ := output.Identify(s.Path(c.Name)); now.Stamp != c.made.stamp {
		return fmt.Errorf("%s was replaced during the export; export again when its batch has ended", s.Path(c.Name))
	}
	return nil
}

// splitWords are those by which datasets sorts files into splits, wherever they stand in a path.
const splitWords = `train|training|validation|valid|val|dev|test|testing|eval|evaluation`

var (
	// misread matches a path that datasets would put in a split of its own, pass over, or take for a pattern or a URL.
	misread   = regexp.MustCompile(`(^|[-._ 0-9/])(` + splitWords + `)[-._ 0-9/]|(^|/)(\.|__)|[\\:*?\[\]]`)
	splitWord = regexp.MustCompile(splitWords)
	notPlain  = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// plainStem returns a name for a clip that every loader takes as it is, and that no other clip has.
func plainStem(name string) string {
	words := strings.Trim(notPlain.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "_"), "_-")
	words = splitWord.ReplaceAllStringFunc(words[max(len(words)-100, 0):], strings.ToUpper)
	return fmt.Sprintf("%s-%.6x", cmp.Or(words, "clip"), sha256.Sum256([]byte(name)))
}

// alignColumns gives every line the same columns. datasets refuses splits whose columns differ in name or type, and a column
// of nulls has no type. So a missing text is empty, and any other column that a whole split lacks is left out.
func (s *Set) alignColumns(parts []*part) {
	var blanks line
	partsWith := map[string]map[*part]bool{}
	for _, p := range parts {
		for _, l := range p.lines {
			for _, c := range l {
				if partsWith[c.name] == nil {
					partsWith[c.name], blanks = map[*part]bool{}, append(blanks, column{name: c.name})
					if _, isText := c.value.(string); isText {
						blanks[len(blanks)-1].value = ""
					}
				}
				partsWith[c.name][p] = true
			}
		}
	}
	blanks = slices.DeleteFunc(blanks, func(c column) bool {
		lacking := c.value == nil && len(partsWith[c.name]) < len(parts)
		if lacking {
			s.warn("the export has no column %q, because no clip of one split has it", c.name)
		}
		return lacking
	})
	for _, p := range parts {
		for i, l := range p.lines {
			p.lines[i] = slices.Clone(blanks)
			for _, c := range l {
				if at := blanks.index(c.name); at >= 0 {
					p.lines[i][at] = c
				}
			}
		}
	}
}

// claim enters the files that are about to be written, and removes the earlier manifests. It returns the earlier files that are no longer wanted.
func (e Export) claim(names []string) (unwanted []string, err error) {
	var earlier inventory
	text, err := os.ReadFile(e.path(ledger.ExportName))
	if entries, _ := os.ReadDir(e.Folder); err != nil && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name()[0] != '.' }) {
		return nil, usage.Errorf("--export %s holds files that no export wrote; choose a new or an empty folder", e.Folder)
	}
	if err == nil && (json.Unmarshal(text, &earlier) != nil || earlier.Format != 1) {
		return nil, usage.Errorf("%s is damaged, or from a later version of cosmos; choose a new folder", e.path(ledger.ExportName))
	}
	ours := map[string]bool{}
	var manifests []string
	for _, name := range slices.DeleteFunc(earlier.Files, func(name string) bool { return !filepath.IsLocal(name) }) {
		ours[name] = true
		if path.Base(name) == ManifestName {
			manifests = append(manifests, name)
		}
	}
	for _, name := range names {
		if !ours[name] && exists(e.path(name)) {
			return nil, usage.Errorf("%s is not a file that an export wrote, and would be lost; move it, or choose another folder", e.path(name))
		}
		delete(ours, name)
	}
	unwanted = slices.Sorted(maps.Keys(ours))
	if err := e.writeInventory(slices.Concat(names, unwanted)); err != nil {
		return nil, err
	}
	return unwanted, e.remove(manifests)
}

func (e Export) writeInventory(names []string) error {
	return atomicfile.Write(e.path(ledger.ExportName), func(w io.Writer) error { return json.NewEncoder(w).Encode(inventory{1, names}) })
}

// remove deletes files of an earlier export, and the folders that they leave empty.
func (e Export) remove(names []string) error {
	for _, name := range names {
		if err := os.Remove(e.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for folder := path.Dir(name); folder != "." && os.Remove(e.path(folder)) == nil; {
			folder = path.Dir(folder)
		}
	}
	return nil
}
