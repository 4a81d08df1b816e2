package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/batch/list"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// FolderOptions are what the command line says of a folder of episodes.
type FolderOptions struct {
	Cameras        []string // see [episode.Options]
	Tile           bool
	Group          string // a regular expression; see [groups]
	IgnoreCaptions bool
	DryRun         bool // which writes nothing into the output folder
}

// captionField stands for an episode's caption in a prompt.
const captionField = "{caption}"

// The settings that each episode has its own values of.
var (
	inputKeys   = []string{"image", "video", "init-image", "init-video", "control-offset", "mask-offset"} // which the user cannot give
	commonKeys  = []string{"output-dir", "prompt", "prompt-file", "video-start", "video-end"}
	patternKeys = []string{"actions", "mask"}
	controlKeys = []string{"control", "control-weight"} // which are patterns too, if a control is a file
)

// A folderReader makes a row of each episode and prompt.
type folderReader struct {
	FolderOptions
	ctx           context.Context
	root, outputs string
	scratch       string // stands for the derivedFolder in a dry run
	extension     string

	given      settings.Layer // the user's defaults, the flags first
	patterns   settings.Layer // those of them that name each episode's own files
	task       settings.Task  // for a video
	prompts    []string
	templated  bool // a prompt has the captionField
	start, end float64

	names  names
	groups groups
	tables lerobot.Reader
	uses   map[use]string // the episode that has each control or mask
	robots map[*lerobot.DataSet]*robot

	rows, runnable, ownCaptions, described int
	firstFault                             error
}

// LoadFolder is [Load] for the episodes below a folder.
func LoadFolder(ctx context.Context, root string, folder FolderOptions, opt Options) (*Plan, error) {
	opt.Extension = cmp.Or(opt.Extension, ".mp4")
	f := &folderReader{FolderOptions: folder, ctx: ctx, root: root, extension: opt.Extension, uses: map[use]string{}, robots: map[*lerobot.DataSet]*robot{}}
	if f.DryRun {
		f.scratch = filepath.Join(os.TempDir(), "cosmos-inputs-"+rand.Text())
	}
	if err := f.takeDefaults(&opt); err != nil {
		return nil, err
	}
	if paths.Real(root) == paths.Real(f.outputs) {
		return nil, usage.Errorf("the clips would lie among the episodes in %s, and be taken for episodes next time; give another folder with --output-dir", root)
	}
	opt.Flags = append(opt.Flags, settings.Entry{Key: "output-dir", Values: []string{f.outputs}})

	walk := func(each func(episode.Episode) error) error {
		return episode.Walk(ctx, root, episode.Options{Cameras: f.Cameras, Companions: f.companionCameras(), Tile: f.Tile, Outputs: f.outputs}, each)
	}
	var err error
	if f.names, err = chooseNames(root, f.outputs, walk); err != nil {
		return nil, err
	}
	if f.groups, err = findGroups(f.Group, walk); err != nil {
		return nil, err
	}
	p, err := load(root, opt, func(each func(row) error) error {
		err := walk(func(e episode.Episode) error { return f.addRows(e, each) })
		if err == nil && f.runnable == 0 {
			return cmp.Or(f.firstFault, fmt.Errorf("%s holds no pictures, videos or LeRobot episodes; is it the right folder?", root))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.scratch, p.Remarks = f.scratch, append(f.names.remarks(), f.groups.remarks()...)
	if f.ownCaptions > 0 && len(f.prompts) > 0 {
		p.Remarks = append(p.Remarks, fmt.Sprintf("%d episodes have captions, and so do not use --prompt; to use it for them too, put %s in it or add --ignore-captions", f.ownCaptions, captionField))
	}
	if f.described > 0 {
		p.Remarks = append(p.Remarks, fmt.Sprintf("%d episodes have model-written captions", f.described))
	}
	return p, nil
}

// values returns what the user gave for a key.
func (f *folderReader) values(key string) []string {
	e, _ := f.given.Find(key)
	return slices.DeleteFunc(slices.Clone(e.Values), func(value string) bool { return value == "" })
}

func (f *folderReader) gives(key string) bool { return len(f.values(key)) > 0 }

// takeDefaults finds the jobs' task, and moves the episodes' own keys out of the jobs' defaults.
func (f *folderReader) takeDefaults(opt *Options) error {
	f.given, opt.typed = slices.Concat(opt.Flags, opt.Config), opt.Flags
	patterns := patternKeys
	if slices.ContainsFunc(f.values("control"), func(control string) bool { return strings.Contains(control, "=") }) {
		patterns = slices.Concat(patternKeys, controlKeys)
	}
	request := settings.Request{Task: settings.Video2World}
	f.task = settings.Video2World
	if f.gives("mask") || f.gives("strength") && f.values("strength")[0] != "0" {
		f.task = settings.Text2World
	}
	for _, layer := range []*settings.Layer{&opt.Config, &opt.Flags} {
		if task, steered := layer.Task(); steered {
			f.task = task
		}
		var common, rest settings.Layer
		for _, e := range *layer {
			switch {
			case slices.Contains(inputKeys, e.Key) && !e.Origin.Recorded:
				return e.Errorf("is for one input, but those of this batch are in %s; remove it", f.root)
			case slices.Contains(commonKeys, e.Key):
				common = append(common, e)
			case slices.Contains(patterns, e.Key):
				f.patterns = append(f.patterns, e)
			case !slices.Contains(inputKeys, e.Key):
				rest = append(rest, e)
			}
		}
		*layer, request.Layers = rest, append(request.Layers, common)
	}
	defaults, err := request.Fold()
	if err != nil {
		return err
	}
	f.outputs, f.start, f.end = cmp.Or(defaults.OutputDir, "."), defaults.VideoStart, defaults.VideoEnd
	return f.takePrompts(defaults)
}

func (f *folderReader) takePrompts(defaults settings.Settings) error {
	if f.prompts = defaults.Prompts; defaults.PromptFile != "" {
		prompt, err := settings.ReadPrompt(defaults.PromptFile)
		if err != nil {
			return defaults.Errorf("prompt-file", "%v", err)
		}
		f.prompts = []string{prompt}
	}
	f.templated = slices.ContainsFunc(f.prompts, func(prompt string) bool { return strings.Contains(prompt, captionField) })
	switch {
	case slices.ContainsFunc(f.prompts, func(prompt string) bool { return strings.TrimSpace(prompt) == "" }):
		return defaults.Errorf("prompt", "is empty; say what should happen, or leave it out")
	case f.IgnoreCaptions && (f.templated || len(f.prompts) == 0):
		return usage.Errorf("--ignore-captions needs a --prompt that has no %s", captionField)
	}
	return nil
}

// addRows gives an episode its caption, or else each of the prompts. Prompts with the captionField go to every episode.
func (f *folderReader) addRows(e episode.Episode, each func(row) error) error {
	inputs, err := f.inputsOf(e)
	if err != nil {
		return err
	}
	prompts, lead := f.prompts, f.groups.lead(e)
	if captioned := lead.Caption != "" || lead.CaptionErr != nil; len(prompts) == 0 || captioned && !f.templated && !f.IgnoreCaptions {
		prompts = []string{captionField}
		f.ownCaptions++
	}
	if lead.Described && (f.templated || prompts[0] == captionField) {
		f.described++
	}
	for _, prompt := range prompts {
		r := f.row(e, lead, prompt, inputs)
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

// row makes the row of one prompt for an episode, whose caption is that of lead.
func (f *folderReader) row(e, lead episode.Episode, prompt string, inputs *inputs) row {
	f.rows++
	place, suffix := f.place(e), promptSuffix(prompt)
	r := row{Row: list.Row{Line: f.rows, Entries: slices.Clone(inputs.entries)}, origin: &origin{
		key: episodeKey(e.ID, ""), fault: inputs.fault, episode: place, inputs: inputs,
		seedName: cmp.Or(f.groups.of(e), sharedName(e)) + suffix,
	}}
	if place.Group == "" && e.Set != nil {
		r.origin.formerSeedName = e.ID + suffix
	}
	r.Add(idKey, r.Line, place.ID+suffix)
	if e.Picture && f.task == settings.Text2World && !output.IsStill(f.extension) {
		r.Add("output", r.Line, place.ID+suffix+job.DefaultExtension(settings.Txt2Img))
	}
	if strings.Contains(prompt, captionField) {
		r.origin.key = episodeKey(lead.ID, lead.Caption)
		r.origin.notes = captionNotes(lead)
		if lead.Caption == "" {
			r.origin.fault = cmp.Or(r.origin.fault, lead.CaptionErr, f.uncaptioned(e))
		}
		prompt = strings.ReplaceAll(prompt, captionField, cmp.Or(lead.Caption, "(no caption)"))
	}
	r.Add("prompt", r.Line, prompt)
	return r
}

// captionNotes mark, as far as a manifest, the clips whose caption a model wrote.
func captionNotes(e episode.Episode) []ledger.Note {
	if !e.Described {
		return nil
	}
	return []ledger.Note{{"caption_origin", "model-written"}}
}

// sharedName is the same for all the cameras of an episode.
func sharedName(e episode.Episode) string {
	if e.Set != nil {
		return e.Name
	}
	return e.ID
}

// place returns what the ledger keeps of an episode.
func (f *folderReader) place(e episode.Episode) *ledger.Episode {
	prefix := f.names.prefixOf(e)
	place := &ledger.Episode{Prefix: prefix, ID: prefix + e.ID, Name: prefix + e.Name, File: e.File, Camera: e.Camera, Start: e.Start, Group: f.groups.of(e)}
	if e.Info != nil {
		place.Size = e.Info.Size()
	}
	if e.Set != nil {
		place.FPS = e.Set.FPS
	}
	for _, t := range e.Tiles {
		place.Start = 0 // the view is a file of its own
		place.Tiles = append(place.Tiles, ledger.Tile{Camera: t.Camera, X: t.Place.Min.X, Y: t.Place.Min.Y, Width: t.Place.Dx(), Height: t.Place.Dy()})
	}
	return place
}

func (f *folderReader) uncaptioned(e episode.Episode) error {
	if e.Set != nil {
		return errors.New(e.Name + " has no task; run cosmos caption, or give --prompt for such episodes")
	}
	input := episode.Path(f.root, e.File)
	return fmt.Errorf("%s has no caption; write one in %s.txt or in metadata.jsonl, run cosmos caption, or give --prompt for such episodes", input, strings.TrimSuffix(input, filepath.Ext(input)))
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
