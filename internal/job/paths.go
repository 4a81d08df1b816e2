package job

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"cosmos/internal/atomicfile"
	"cosmos/internal/output"
	"cosmos/internal/settings"
)

// A Job makes one output. Its settings have one prompt, and the final paths.
type Job struct {
	settings.Settings
	// Unnamed says that the user left the output's name to us, so it must replace nothing.
	Unnamed bool
}

// Expand yields the jobs that s asks for: for each prompt, Count seeds that count up.
// If there are several, the paths that the user gave are numbered.
func Expand(s settings.Settings) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for prompt := range s.Prompts {
			for i := range s.Count {
				if !yield(nth(s, prompt, i)) {
					return
				}
			}
		}
	}
}

// First returns the first job of [Expand].
func First(s settings.Settings) Job { return nth(s, 0, 0) }

func nth(s settings.Settings, prompt, i int) Job {
	var suffix string
	if len(s.Prompts) > 1 {
		suffix += fmt.Sprintf("-%d", prompt)
	}
	if s.Count > 1 {
		suffix += fmt.Sprintf("-%d", i)
	}
	j := Job{Settings: s, Unnamed: s.Output == ""}
	j.Prompts, j.Seed, j.Count = s.Prompts[prompt:prompt+1], s.Seed+i, 1
	for _, path := range []*string{&j.Output, &j.SaveLatents, &j.ContactSheet} {
		if *path != "" {
			*path = numbered(inside(s.OutputDir, *path), suffix)
		}
	}
	if j.Unnamed {
		j.Output = inside(s.OutputDir, defaultName(j.Settings))
	}
	return j
}

func inside(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path // Join would drop a final slash
}

// numbered puts a suffix before a file's extension, or after a folder's name.
func numbered(path, suffix string) string {
	if info, err := os.Stat(path); suffix != "" && (strings.HasSuffix(path, "/") || err == nil && info.IsDir()) {
		folder := filepath.Clean(path)
		if base := filepath.Base(folder); base == "." || base == ".." || base == "/" {
			return filepath.Join(folder, "frames"+suffix) + "/"
		}
		return folder + suffix + "/"
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + suffix + extension
}

// defaultName is the prompt's first words and the seed, such as a-robot-arm-7.png.
func defaultName(s settings.Settings) string {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(s.Prompts[0]), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	stem := strings.TrimSuffix(fmt.Sprintf("%.*s", longest, strings.Join(words, "-")), "-")
	extension := "gif"
	if s.Task == settings.Txt2Img {
		extension = "png"
	}
	return fmt.Sprintf("%s-%d.%s", cmp.Or(stem, string(s.Task)), s.Seed, extension)
}

// Check returns a usage error if the outputs of s could not be written.
func Check(s settings.Settings) error {
	// The others differ from these two only by their numbers.
	return cmp.Or(First(s).check(), nth(s, len(s.Prompts)-1, s.Count-1).check())
}

func (j Job) check() error {
	err := output.Check(j.Output, j.Frames)
	if err == nil && j.SaveLatents != "" {
		err = atomicfile.Check(j.SaveLatents)
	}
	if err == nil && j.ContactSheet != "" {
		err = output.CheckSheet(j.ContactSheet)
	}
	if err != nil {
		return err
	}

	type use struct{ key, path string }
	taken := []use{
		{"image", j.Image}, {"video", j.Video}, {"prompt-file", j.PromptFile},
		{"transformer", j.Transformer}, {"text-encoder", j.TextEncoder}, {"vae", j.VAE},
	}
	for _, path := range j.LoRAs {
		taken = append(taken, use{"lora", path})
	}
	for _, written := range []use{{"output", j.Output}, {"save-latents", j.SaveLatents}, {"contact-sheet", j.ContactSheet}} {
		for _, other := range taken {
			if samePath(written.path, other.path) {
				return j.Errorf(written.key, "%s would overwrite --%s; choose another path", written.path, other.key)
			}
		}
		taken = append(taken, written)
	}
	return nil
}

func samePath(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
