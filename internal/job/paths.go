package job

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
)

// A Job makes one output. Its settings have one prompt, and the final paths.
type Job struct {
	settings.Settings
	// Unnamed says that the user left the output's name to us, so it must replace nothing.
	Unnamed bool
	// Suffix tells the job from the others of its [Expand].
	Suffix string
	// Reads has the files that the job must not replace, besides those that its settings name.
	Reads []File
	// Public says that the output goes to someone else, so its record names no folder of this machine.
	Public bool
	// Twin is the output of another job that makes the same clip, if there is one. A batch then skips this job.
	Twin string
}

// Expand yields the jobs that s asks for: for each prompt and each seed, Count seeds that count up from it.
// If there are several, the paths that the user gave are numbered.
func Expand(s settings.Settings) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for prompt := range s.Prompts {
			for _, seed := range s.AllSeeds() {
				for i := range s.Count {
					if !yield(nth(s, prompt, seed, i)) {
						return
					}
				}
			}
		}
	}
}

// First returns the first job of [Expand].
func First(s settings.Settings) Job { return nth(s, 0, s.Seed, 0) }

// Last returns the last job of [Expand].
func Last(s settings.Settings) Job {
	seeds := s.AllSeeds()
	return nth(s, len(s.Prompts)-1, seeds[len(seeds)-1], s.Count-1)
}

func nth(s settings.Settings, prompt, seed, i int) Job {
	var suffix string
	if len(s.Prompts) > 1 {
		suffix += fmt.Sprintf("-%d", prompt)
	}
	if s.Count > 1 {
		suffix += fmt.Sprintf("-%d", i)
	}
	if s.Seeds != nil {
		suffix += fmt.Sprintf("-s%d", seed)
	}
	j := Job{Settings: s.ForPrompt(prompt), Unnamed: s.Output == ""}
	j.Seed, j.Seeds, j.Count = seed+i, nil, 1
	j.ChangePaths(settings.Output, func(path string) string { return inside(s.OutputDir, path) })
	j = j.WithSuffix(suffix)
	if j.Unnamed {
		j.Output = inside(s.OutputDir, defaultName(j.Settings))
	} else if j.PredictsActions() && j.SaveActions == "" {
		j.SaveActions = actionsBeside(j.Output)
	}
	return j
}

// actionsBeside names the file for an output's actions, when the user has not.
func actionsBeside(output string) string {
	if strings.HasSuffix(output, "/") || atomicfile.IsFolder(output) {
		folder := filepath.Clean(output)
		if base := filepath.Base(folder); base == "." || base == ".." {
			folder, _ = filepath.Abs(folder)
		}
		return folder + "-actions.json"
	}
	return strings.TrimSuffix(output, filepath.Ext(output)) + "-actions.json"
}

// WithSuffix returns the job with a suffix on each of its files' names.
func (j Job) WithSuffix(suffix string) Job {
	if j.Suffix += suffix; suffix != "" {
		j.ChangePaths(settings.Result, func(path string) string { return numbered(path, suffix) })
	}
	return j
}

// Name returns the output's path without the output folder.
func (j Job) Name() string {
	if j.OutputDir == "" {
		return j.Output
	}
	return strings.TrimPrefix(j.Output, inside(j.OutputDir, ""))
}

func inside(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path // Join would drop a final slash
}

// numbered puts a suffix before a file's extension, or after a folder's name.
func numbered(path, suffix string) string {
	if info, err := os.Stat(path); strings.HasSuffix(path, "/") || err == nil && info.IsDir() {
		folder := strings.TrimRight(path, "/")
		if base := filepath.Base(folder); base == "." || base == ".." {
			return folder + "/frames" + suffix + "/"
		}
		return folder + suffix + "/"
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + suffix + extension
}

// defaultName is the prompt's first words and the seed, such as a-robot-arm-7.png.
func defaultName(s settings.Settings) string {
	return fmt.Sprintf("%s-%d%s", cmp.Or(Slug(s.Prompts[0]), string(s.Task)), s.Seed, DefaultExtension(s.Task))
}

// DefaultExtension ends the name of an output that the user left to us. Neither format needs ffmpeg.
func DefaultExtension(task settings.Task) string {
	if task == settings.Txt2Img {
		return ".png"
	}
	return ".gif"
}

// Slug returns a prompt's first words, as a part of a file's name.
func Slug(prompt string) string {
	const longest = 40
	var slug []rune
	for word := range strings.FieldsFuncSeq(prompt, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }) {
		if strings.TrimFunc(word, unicode.IsMark) == "" { // what is left of an emoji
			continue
		}
		slug = append(slug, []rune(strings.ToLower(word)+"-")...)
		if len(slug) >= longest {
			slug = slug[:longest]
			break
		}
	}
	return strings.TrimSuffix(string(slug), "-")
}
