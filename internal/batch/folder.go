package batch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/batch/list"
	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// FolderOptions are what the command line says of a folder of episodes.
type FolderOptions struct {
	Cameras        []string // see [episode.Options]
	IgnoreCaptions bool
}

// captionField stands for an episode's caption in a prompt.
const captionField = "{caption}"

// episodeKeys are the settings that each episode has its own values of.
var episodeKeys = []string{"prompt", "prompt-file", "image", "video", "video-start", "video-end"}

// A folderReader makes a row of each episode and prompt.
type folderReader struct {
	FolderOptions
	root      string
	defaults  settings.Settings
	templated bool // a prompt has the captionField
	transfer  bool // the jobs have a control

	rows, runnable, ownCaptions int
	firstFault                  error
}

// LoadFolder is [Load] for the episodes below a folder.
func LoadFolder(root string, folder FolderOptions, opt Options) (*Plan, error) {
	f := &folderReader{FolderOptions: folder, root: root}
	if err := f.takeDefaults(&opt); err != nil {
		return nil, err
	}
	outputs := cmp.Or(f.defaults.OutputDir, ".")
	if inside, _ := filepath.Rel(paths.Real(root), paths.Real(outputs)); inside == "." {
		return nil, usage.Errorf("the clips would lie among the episodes in %s, and be taken for episodes next time; give another folder with --output-dir", root)
	}
	opt.Flags = append(opt.Flags, settings.Entry{Key: "output-dir", Values: []string{outputs}})
	opt.Extension = cmp.Or(opt.Extension, ".mp4")

	p, err := load(root, opt, func(each func(row) error) error {
		err := episode.Walk(root, episode.Options{Cameras: f.Cameras, Outputs: outputs}, func(e episode.Episode) error { return f.addRows(e, each) })
		if err == nil && f.runnable == 0 {
			return cmp.Or(f.firstFault, fmt.Errorf("%s holds no pictures, videos or LeRobot episodes; is it the right folder?", root))
		}
		return err
	})
	if err == nil && f.ownCaptions > 0 && len(f.defaults.Prompts) > 0 {
		p.Remark = fmt.Sprintf("%d episodes have captions, and so do not use --prompt; to use it for them too, put %s in it or add --ignore-captions", f.ownCaptions, captionField)
	}
	return p, err
}

// takeDefaults moves the episodeKeys out of the jobs' defaults.
func (f *folderReader) takeDefaults(opt *Options) (err error) {
	request := settings.Request{Task: settings.Video2World}
	for _, layer := range []*settings.Layer{&opt.Config, &opt.Flags} {
		var taken, rest settings.Layer
		for _, e := range *layer {
			f.transfer = f.transfer || e.Key == "control"
			switch {
			case (e.Key == "image" || e.Key == "video") && !e.Origin.Recorded:
				return e.Errorf("names one input, but those of this batch are in %s; remove it", f.root)
			case slices.Contains(episodeKeys, e.Key), e.Key == "output-dir":
				taken = append(taken, e)
			default:
				rest = append(rest, e)
			}
		}
		*layer, request.Layers = rest, append(request.Layers, taken)
	}
	if f.defaults, err = request.Fold(); err != nil {
		return err
	}
	if f.defaults.PromptFile != "" {
		prompt, err := settings.ReadPrompt(f.defaults.PromptFile)
		if err != nil {
			return f.defaults.Errorf("prompt-file", "%v", err)
		}
		f.defaults.Prompts = []string{prompt}
	}
	f.templated = slices.ContainsFunc(f.defaults.Prompts, func(prompt string) bool { return strings.Contains(prompt, captionField) })
	switch {
	case slices.ContainsFunc(f.defaults.Prompts, func(prompt string) bool { return strings.TrimSpace(prompt) == "" }):
		return f.defaults.Errorf("prompt", "is empty; say what should happen, or leave it out")
	case f.IgnoreCaptions && (f.templated || len(f.defaults.Prompts) == 0):
		return usage.Errorf("--ignore-captions needs a --prompt that has no %s", captionField)
	}
	return nil
}

// addRows gives an episode its caption, or else each of the prompts. Prompts with the captionField go to every episode.
func (f *folderReader) addRows(e episode.Episode, each func(row) error) error {
	prompts := f.defaults.Prompts
	if captioned := e.Caption != "" || e.CaptionErr != nil; len(prompts) == 0 || captioned && !f.templated && !f.IgnoreCaptions {
		prompts = []string{captionField}
		f.ownCaptions++
	}
	for _, prompt := range prompts {
		r := f.row(e, prompt)
		if r.origin.fault == nil {
			f.runnable++
		}
		f.firstFault = cmp.Or(f.firstFault, r.origin.fault)
		if err := each(r); err != nil {
			return err
		}
	}
	return nil
}

func (f *folderReader) row(e episode.Episode, prompt string) row {
	f.rows++
	input := episode.Path(f.root, e.File)
	r := row{Row: list.Row{Line: f.rows}, origin: &origin{
		key: episodeKey(e.ID, ""), fault: e.Err,
		episode: &ledger.Episode{ID: e.ID, Name: e.Name, File: e.File, Camera: e.Camera, Start: e.Start, FPS: e.FPS},
	}}
	r.Add(idKey, r.Line, e.ID+promptSuffix(prompt))
	if strings.Contains(prompt, captionField) {
		r.origin.key = episodeKey(e.ID, e.Caption)
		if e.Caption == "" {
			r.origin.fault = cmp.Or(e.Err, e.CaptionErr, f.uncaptioned(e))
		}
		prompt = strings.ReplaceAll(prompt, captionField, cmp.Or(e.Caption, "(no caption)"))
	}
	r.Add("prompt", r.Line, prompt)
	if e.Picture {
		r.Add("image", r.Line, input)
		if f.transfer {
			r.origin.fault = fmt.Errorf("%s is a picture, and --control needs a video; move it out of the folder", input)
		}
		return r
	}
	if f.transfer {
		r.Add(taskKey, r.Line, string(settings.Transfer))
	}
	r.Add("video", r.Line, input)

	// The flags count from the start of the episode, wherever that lies in its file.
	start, end := e.Start+f.defaults.VideoStart, e.End
	if f.defaults.VideoEnd > 0 && (end == 0 || e.Start+f.defaults.VideoEnd < end) {
		end = e.Start + f.defaults.VideoEnd
	}
	if end != 0 && end <= start {
		r.origin.fault = cmp.Or(r.origin.fault, fmt.Errorf("%s ends before --video-start", e.Name))
	}
	if start > 0 && r.origin.fault == nil {
		r.Add("video-start", r.Line, strconv.FormatFloat(start, 'f', 6, 64))
	}
	if end > 0 && r.origin.fault == nil {
		r.Add("video-end", r.Line, strconv.FormatFloat(end, 'f', 6, 64))
	}
	return r
}

func (f *folderReader) uncaptioned(e episode.Episode) error {
	if e.Camera != "" {
		return errors.New(e.Name + " has no task; give --prompt for such episodes")
	}
	input := episode.Path(f.root, e.File)
	return fmt.Errorf("%s has no caption; write one in %s.txt, or give --prompt for such episodes", input, strings.TrimSuffix(input, filepath.Ext(input)))
}

// promptSuffix names a prompt by its words, and not by its place among the others. A caption has none, so that correcting it replaces its clips.
func promptSuffix(prompt string) string {
	if prompt == captionField {
		return ""
	}
	slug := []rune(job.Slug(strings.ReplaceAll(prompt, captionField, "")))
	words := strings.TrimSuffix(string(slug[:min(len(slug), 24)]), "-")
	return fmt.Sprintf("-%s-%.3x", cmp.Or(words, "prompt"), sha256.Sum256([]byte(prompt)))
}

// episodeKey is the [ledger.Job.Row] of an episode, with its caption if the job uses that.
func episodeKey(id, caption string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(id+"\x00"+caption)))
}
