package model

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// NewIdentifier returns the function that finds a model's family before its settings are resolved: by its
// name, by its folder's index file, or by the header of --transformer. It looks at each model's files once.
func NewIdentifier(ctx context.Context, remote func(settings.Settings) hub.Options) settings.Identifier {
	var known sync.Map
	return func(s settings.Settings) (settings.Identity, error) {
		key := identityKey{
			s.Task.ModelTask(), s.Model, s.Preset, s.Revision, s.Transformer, s.TextEncoder, s.VAE, s.Resolution, s.FPS,
			[...]bool{s.Given("model"), s.Given("sampler"), s.Origin("model").Recorded, s.Origin("transformer").Recorded},
		}
		if id, ok := known.Load(key); ok {
			return id.(settings.Identity), nil
		}
		id, err := identify(ctx, s, remote(s))
		if err == nil {
			known.Store(key, id)
		}
		return id, err
	}
}

// An identityKey is all that identify reads of a job.
type identityKey struct {
	task                                                               settings.Task
	model, preset, revision, transformer, textEncoder, vae, resolution string
	fps                                                                float64
	origins                                                            [4]bool
}

func identify(ctx context.Context, s settings.Settings, remote hub.Options) (id settings.Identity, err error) {
	if id.Family, err = findFamily(ctx, s, remote); err != nil {
		return id, err
	}
	s.Family = id.Family
	if s.Transformer == "" && isFolder(s.Model) {
		s.Transformer = sparseFileInFolder(s)
		if s.Transformer == "" {
			s.Transformer = findNative(s)["transformer"]
		}
		if s.Transformer != "" {
			id.Layer = settings.Layer{{Key: "transformer", Values: []string{s.Transformer}}}
		}
	}
	if id.Like, err = presetByConfig(ctx, s, remote); err != nil {
		return id, err
	}
	variant, err := findVariant(s)
	id.Layer = slices.Concat(id.Layer, variant, bundledParts(s))
	id.Attention = attentionByName(s, id.Layer)
	return id, err
}

func findFamily(ctx context.Context, s settings.Settings, remote hub.Options) (*settings.Family, error) {
	released, isReleased := settings.FindRepo(s.Model)
	switch named := settings.FamilyOf(s.Model); {
	case named != nil && s.Given("model"):
		return named, nil
	case named != nil:
		return cmp.Or(familyOfTransformer(s.Transformer), settings.FamilyOf(s.Preset), named), nil
	case isFolder(s.Model):
		return familyOfLocal(s)
	case isReleased:
		return released.Family, nil
	case !looksLikeID(s.Model) || s.Origin("model").Recorded: // opening it will explain
		return settings.DefaultFamily(), nil
	}
	snapshots, err := hub.New(remote).Get(ctx, hub.Request{Repo: s.Model, Revision: s.Revision, Files: indexFiles})
	if err != nil {
		return nil, offerDemo(downloadError{err})
	}
	f, pipeline, err := familyOfFolder(snapshots[0].Dir)
	if f == nil && pipeline != "" && s.Preset == "" { // before its weights are downloaded
		return nil, unknownPipeline(s, pipeline)
	}
	return cmp.Or(f, settings.FamilyOf(s.Preset), settings.DefaultFamily()), err
}

// familyOfLocal goes by the folder's index, and else by its transformer.
func familyOfLocal(s settings.Settings) (*settings.Family, error) {
	f, pipeline, err := familyOfFolder(taskFolder(s))
	if f != nil || err != nil {
		return f, err
	}
	f = cmp.Or(familyOfTransformer(cmp.Or(s.Transformer, taskFolder(s))), settings.FamilyOf(s.Preset), settings.DefaultFamily())
	// Cosmos-Transfer2.5, for one, has Predict2.5's transformer. The default family's files are told from their lookalikes when they are opened.
	if pipeline != "" && f != settings.DefaultFamily() && s.Preset == "" && !s.Origin("model").Recorded {
		return nil, unknownPipeline(s, pipeline)
	}
	return f, nil
}

func unknownPipeline(s settings.Settings, pipeline string) error {
	return s.Errorf("model", "%s is a %.80q, which cosmos cannot run; cosmos models lists those that it can, "+
		"and --preset NAME runs these weights as one of them", s.Model, pipeline)
}

// familyOfFolder returns the pipeline that a folder's index names, if any, and the family that knows it, if any.
func familyOfFolder(folder string) (_ *settings.Family, pipeline string, _ error) {
	files := family.Files{Folder: folder}
	for _, name := range family.IndexFiles {
		var index struct {
			Pipeline string `json:"_class_name"`
		}
		if err := files.ReadJSON(name, &index); err != nil {
			return nil, "", err
		}
		for _, f := range families {
			if slices.Contains(f.Pipelines, index.Pipeline) {
				return settings.FindFamily(f.Name), index.Pipeline, nil
			}
		}
		pipeline = cmp.Or(pipeline, index.Pipeline)
	}
	return nil, pipeline, nil
}

// familyOfTransformer returns nil for a file that cannot be read, and leaves the error to its opening.
func familyOfTransformer(path string) *settings.Family {
	if path == "" {
		return nil
	}
	format, _ := Formats.Identify(path, checkpoint.Transformer)
	for _, f := range families {
		if f.Networks[0] == format {
			return settings.FindFamily(f.Name)
		}
	}
	return nil
}

// presetByConfig returns the preset that the transformer of a folder or a hub id is marked as by its config, if any.
func presetByConfig(ctx context.Context, s settings.Settings, remote hub.Options) (none settings.Preset, err error) {
	var marked []settings.Preset
	for _, name := range settings.Presets() {
		if p := settings.FindPreset(name)[s.Task.ModelTask()]; p.Family == s.Family && p.Config != nil {
			marked = append(marked, p)
		}
	}
	_, isReleased := settings.FindRepo(s.Model)
	if marked == nil || isReleased || settings.FindPreset(s.Model) != nil || s.Preset != "" || s.Origin("model").Recorded {
		return none, nil
	}

	folder, name := taskFolder(s), "transformer/config.json"
	switch {
	case isFolder(s.Transformer):
		folder, name = s.Transformer, path.Base(name)
	case !isFolder(s.Model) && looksLikeID(s.Model):
		snapshots, err := hub.New(remote).Get(ctx, hub.Request{Repo: s.Model, Revision: s.Revision, Files: hub.Files(name)})
		if err != nil {
			return none, offerDemo(downloadError{err})
		}
		folder = snapshots[0].Dir
	}
	var config map[string]any
	_ = (&family.Files{Folder: folder}).ReadJSON(name, &config) // opening the model will explain
	for _, p := range marked {
		alike := true
		for key, value := range p.Config {
			alike = alike && fmt.Sprint(config[key]) == value
		}
		if alike {
			return p, nil
		}
	}
	return none, nil
}

// findVariant heeds what tells checkpoints of one shape apart. A file's name chooses the preset that goes with
// it, and --resolution and --fps choose among a repository's files. A record has spelled all that out already,
// so only a new --resolution changes its model.
func findVariant(s settings.Settings) (settings.Layer, error) {
	named := settings.FindPreset(s.Model)[s.Task.ModelTask()]
	if s.Preset != "" || s.Origin("model").Recorded && s.Transformer == "" && s.Resolution == "" || s.Origin("transformer").Recorded {
		return nil, nil
	}

	if preset, found := presetWithFile(s); found {
		return settings.Layer{{Key: "preset", Values: []string{preset.Name}}}, nil
	}
	if s.Transformer != "" {
		want := checkpoint.VariantOf(s.Transformer)
		preset, found := closest(s, named, want, func(settings.Preset) bool { return true })
		switch {
		case want == checkpoint.Variant{} || found && preset.Name == named.Name:
		case found:
			return settings.Layer{{Key: "preset", Values: []string{preset.Name}}}, nil
		case want.Distilled && !s.Given("sampler"):
			return nil, s.Errorf("transformer", "%s is named as a distilled checkpoint, but %s has none for gen %s, so its sampler is unknown; "+
				"give --sampler, --schedule and --sigmas", s.Transformer, s.Family.Title, s.Task)
		}
		return nil, nil
	}

	folder := taskFolder(s)
	switch released, isReleased := settings.FindRepo(s.Model); {
	case settings.FindPreset(s.Model) != nil:
	case isFolder(folder): // which may be a whole copy of the repository
		named = settings.FindPreset(s.Family.Model(s.Task))[s.Task.ModelTask()]
	case isReleased && settings.FindPreset(released.Name)[s.Task.ModelTask()].Repo == released.Repo:
		named = released
	}
	preset, found := trainedFor(s, named)
	switch {
	case !found:
		return nil, nil
	case settings.FindPreset(s.Model) != nil || !isFolder(folder):
		return settings.Layer{{Key: "model", Values: []string{preset.Name}}}, nil
	case preset.Transformer == nil || !exists(filepath.Join(folder, preset.Transformer.File)):
		return nil, nil
	}
	return settings.Layer{
		{Key: "transformer", Values: []string{filepath.Join(folder, preset.Transformer.File)}}, {Key: "preset", Values: []string{preset.Name}},
	}, nil
}

// trainedFor returns the other model in a named one's repository that was trained for the job's resolution and frame rate.
func trainedFor(s settings.Settings, named settings.Preset) (settings.Preset, bool) {
	want := checkpoint.Variant{Sparse: named.Sparse()}
	if named.Repo == "" || named.Transformer != nil && !want.Sparse {
		return named, false
	}
	_, _ = fmt.Sscan(s.Resolution, &want.Resolution) // stays 0 if none was given
	sameRepo := func(p settings.Preset) bool {
		return p.Repo == named.Repo && (p.Transformer == nil || p.Transformer.Repo == named.Repo)
	}
	withRate := want
	withRate.FPS = int(s.FPS)
	preset, found := closest(s, named, withRate, sameRepo)
	if !found || float64(withRate.FPS) != s.FPS { // any other rate is only that of the output
		preset, found = closest(s, named, want, sameRepo)
	}
	return preset, found && preset.Name != named.Name
}

// presetWithFile returns the preset whose own file --transformer is, for a file that is named by a UUID and so says nothing else,
// or the one whose word is in the file's name.
func presetWithFile(s settings.Settings) (settings.Preset, bool) {
	name := filepath.Base(s.Transformer)
	for _, tasks := range s.Family.Models {
		p := tasks[s.Task.ModelTask()]
		isFile := p.Transformer != nil && path.Base(p.Transformer.File) == name && uuid.MatchString(name)
		if isFile || p.Word != "" && strings.Contains(strings.ToLower(name), p.Word) {
			return p, true
		}
	}
	return settings.Preset{}, false
}

var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// closest returns the preset that is the wanted variant. What that leaves open is as in the named model, or the family's first.
func closest(s settings.Settings, named settings.Preset, want checkpoint.Variant, allowed func(settings.Preset) bool) (best settings.Preset, found bool) {
	most := -1
	for _, name := range settings.Presets() {
		p, ok := settings.FindPreset(name)[s.Task.ModelTask()]
		is := func(key string, value int) bool { return value == 0 || p.Value(key) == fmt.Sprint(value) }
		if !ok || p.Family != s.Family || !allowed(p) || !is("resolution", want.Resolution) || !is("fps", want.FPS) ||
			want.Sparse != p.Sparse() || want.Distilled != (p.Value("sigmas") != "") {
			continue
		}
		points := 0
		for _, alike := range []bool{
			p.Name == named.Name, p.Repo == named.Repo, !p.BuiltIn, p.Value("prompt-prefix") == "",
			p.Value("resolution") == cmp.Or(named.Value("resolution"), "720"), p.Value("fps") == cmp.Or(named.Value("fps"), "16"),
		} {
			if alike {
				points++
			}
		}
		if points > most {
			best, most = p, points
		}
	}
	return best, most >= 0
}
