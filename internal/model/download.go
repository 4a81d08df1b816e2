package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"cosmos/internal/demo"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// requests returns what the hub must give: the preset's single file, then the folder, each only if it is needed.
// --revision is of the repository that has the transformer.
func (at *location) requests() (requests []hub.Request) {
	s, file := at.settings, at.preset.Transformer
	if len(at.inFile) > 0 {
		requests = append(requests, hub.Request{Repo: file.Repo, Revision: s.Revision, Files: hub.Files(file.File)})
	}
	if at.preset.Repo != "" && len(at.inFolder) > 0 {
		requests = append(requests, at.folderRequest(at.inFolder...))
	}
	return requests
}

// UsableFiles selects all that can be used of a repository: a family's pipeline, or else the network at its top.
func UsableFiles(files []string) []string {
	if !slices.ContainsFunc(files, func(name string) bool { return slices.Contains(family.IndexFiles, name) }) {
		return hub.TopLevel(files)
	}
	// The family whose components are all there, and that has the most of them.
	best, components := families[0], componentsOf(families[0])
	lacks := func(component string) bool {
		return !slices.ContainsFunc(files, func(name string) bool { return path.Dir(name) == component })
	}
	for _, f := range families {
		if own := componentsOf(f); !slices.ContainsFunc(own, lacks) && (len(own) > len(components) || slices.ContainsFunc(components, lacks)) {
			best, components = f, own
		}
	}
	return selectComponents(best, components)(files)
}

func componentsOf(f *family.Family) []string {
	components := slices.Clone(f.Tokenizers)
	for _, format := range f.Networks {
		components = append(components, format.Folder)
	}
	return components
}

func selectComponents(f *family.Family, components []string) hub.Selection {
	files := []hub.Selection{hub.Optional(f.Extras...), indexFiles, hub.Files(family.SchedulerFile)}
	for _, component := range components {
		if slices.Contains(f.Tokenizers, component) {
			files = append(files, hub.Tokenizer(component))
		} else {
			files = append(files, hub.Network(component))
		}
	}
	return hub.All(files...)
}

func (at *location) folderRequest(components ...string) hub.Request {
	file := at.preset.Transformer
	request := hub.Request{Repo: at.preset.Repo, Revision: at.preset.Revision, Files: selectComponents(familyOf(at.settings.Family), components)}
	if file == nil || file.Repo == request.Repo && request.Revision == "" {
		request.Revision = cmp.Or(at.settings.Revision, request.Revision)
	}
	return request
}

var indexFiles = hub.All(hub.Optional(family.IndexFiles[1:]...), hub.FirstOf(family.IndexFiles...))

// fetch downloads or unpacks what is not on this machine, and completes the paths.
func (at *location) fetch(ctx context.Context, remote hub.Options) (err error) {
	if at.preset.Repo == "" {
		s := at.settings
		if at.preset.BuiltIn {
			if s.Model, at.close, err = demo.Unpack(); err != nil {
				return err
			}
		}
		return at.useFolder(taskFolder(s))
	}

	snapshots, err := hub.New(remote).Get(ctx, at.requests()...)
	if err != nil {
		return downloadError{err}
	}
	return at.useSnapshots(snapshots)
}

// useSnapshots completes the paths from a snapshot for each of the requests.
func (at *location) useSnapshots(snapshots []hub.Snapshot) error {
	if len(snapshots) == 0 {
		return nil
	}
	at.commit = snapshots[0].Commit
	for _, component := range at.inFile {
		at.paths[component] = filepath.Join(snapshots[0].Dir, at.preset.Transformer.File)
	}
	if len(at.inFolder) == 0 {
		return nil
	}
	return at.useFolder(snapshots[len(snapshots)-1].Dir)
}

func locateAll(s settings.Settings) (*location, error) {
	f := familyOf(s.Family)
	return locate(s, f.Networks, f.Tokenizers)
}

// A Check refuses a job on its model, which has its configs and its tokenizers but no weights.
type Check func(*Model, settings.Settings) error

// Download gets all that some jobs' models lack. It tries every gate before it fetches a byte. Before it fetches any weights, it
// checks the free disk, and each model's configs, tokenizers and chat template, and puts each job to the check, if there is one.
// It passes over a model that is misnamed, whose opening will explain.
func Download(ctx context.Context, remote hub.Options, check Check, jobs ...settings.Settings) error {
	return offerDemo(download(ctx, remote, check, jobs))
}

func download(ctx context.Context, remote hub.Options, check Check, jobs []settings.Settings) error {
	var models []*location
	var requests []hub.Request
	for _, s := range jobs {
		if at, err := locateAll(s); err == nil && at.preset.Repo != "" {
			models, requests = append(models, at), append(requests, at.requests()...)
		}
	}
	plan, err := hub.New(remote).Plan(ctx, requests...)
	if err == nil {
		err = plan.FetchSmall(ctx)
	}
	if err != nil {
		return downloadError{err}
	}
	for snapshots := plan.Snapshots; plan.Bytes > 0 && len(models) > 0; models = models[1:] {
		n := len(models[0].requests())
		if err := models[0].checkSmallFiles(snapshots[:n], check); err != nil {
			return err
		}
		snapshots = snapshots[n:]
	}
	if err := plan.Fetch(ctx); err != nil {
		return downloadError{err}
	}
	return nil
}

// checkSmallFiles assembles the model from the small files in its snapshots, and checks its job.
func (at *location) checkSmallFiles(snapshots []hub.Snapshot, check Check) error {
	if err := at.useSnapshots(snapshots); err != nil {
		return err
	}
	s := at.settings
	files := at.files(familyOf(s.Family).Tokenizers)
	for _, format := range familyOf(s.Family).Networks {
		part, err := at.withoutWeights(format)
		if err != nil || part.Config == nil { // which only the weights' shapes tell
			return err
		}
		files.Networks[format] = part
	}
	m, err := Assemble(s.Family, files)
	if err != nil || check == nil {
		return err
	}
	return cmp.Or(m.CheckTask(s.Task), check(m, s))
}

// Pull downloads some jobs' models, and returns the folder of each, followed by any file that lies elsewhere.
func Pull(ctx context.Context, remote hub.Options, jobs ...settings.Settings) (paths []string, err error) {
	if err := download(ctx, remote, nil, jobs); err != nil {
		return nil, err
	}
	remote.Update = false
	for _, s := range jobs {
		at, err := locateAll(s)
		if err == nil {
			err = at.fetch(ctx, remote)
		}
		if err != nil {
			return nil, err
		}
		paths = append(paths, at.folder)
		if len(at.inFile) > 0 {
			paths = append(paths, at.paths[at.inFile[0]])
		}
	}
	return slices.Compact(paths), nil
}

// A downloadError is a failure to get a model from the hub.
type downloadError struct{ error }

// NeedsDownload reports whether an error says that a model could not be had from the hub, as none can offline.
func NeedsDownload(err error) bool { return errors.As(err, new(downloadError)) }

func (e downloadError) Unwrap() error { return e.error }

// offerDemo adds the other ways on to a failed download. The demo model is never used unasked.
func offerDemo(err error) error {
	if _, ok := errors.AsType[downloadError](err); !ok {
		return err
	}
	return fmt.Errorf("%w\nIf you have the model already, give --model its folder.\n"+
		"To try cosmos without it, add --model demo: a tiny built-in model that draws coloured shapes", err)
}
