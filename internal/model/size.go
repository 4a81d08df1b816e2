package model

import (
	"path"
	"slices"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// A Remote is one of a model's networks on the hub.
type Remote struct {
	// ID is the same for the copies that several repositories hold of one network, which is fetched once.
	ID, Repo string
	Bytes    int64 // from its shapes, with what its files are known to hold besides
	Here     bool
}

// Remotes returns those of a job's model, of which m is the outline. It makes no connection.
func (m *Model) Remotes(s settings.Settings, options hub.Options) (remotes []Remote, err error) {
	at, err := locateAll(s)
	if err != nil || at.preset.Repo == "" {
		return nil, err
	}
	client := hub.New(options)
	for _, c := range m.Checkpoints {
		component := c.Format.Folder
		r := Remote{ID: path.Join(at.preset.Repo, component), Repo: at.preset.Repo, Bytes: c.Parsed.Layout().Bytes()}
		if extra := familyOf(s.Family).ExtraBytes; extra != nil {
			r.Bytes += extra(c.Parsed)
		}
		copies := []hub.Request{at.folderRequest(component)}
		switch file := at.preset.Transformer; {
		case slices.Contains(at.inFile, component):
			r.ID, r.Repo, copies = path.Join(file.Repo, file.File, component), file.Repo, at.requests()[:1]
		case !slices.Contains(at.inFolder, component):
			continue
		case c.Format.Kind != checkpoint.Transformer && at.preset.Name != "":
			r.ID, copies = path.Join(s.Family.Name, component), append(copies, at.releasedCopies(component)...)
		}
		r.Here = slices.ContainsFunc(copies, func(request hub.Request) bool {
			_, cached := client.Cached(request)
			return cached
		})
		remotes = append(remotes, r)
	}
	return remotes, nil
}

// releasedCopies returns a request for a component from each of the family's named models.
func (at *location) releasedCopies(component string) (copies []hub.Request) {
	for _, tasks := range at.settings.Family.Models {
		for _, preset := range tasks {
			if preset.Repo != "" && preset.Transformer == nil {
				copies = append(copies, hub.Request{Repo: preset.Repo, Revision: preset.Revision, Files: hub.Network(component)})
			}
		}
	}
	return copies
}

// Bytes returns the size of the networks that the model reads, from their shapes.
func (m *Model) Bytes() (total int64) {
	for _, c := range m.Checkpoints {
		total += c.Parsed.Layout().Bytes()
	}
	return total
}
