package dataset

import (
	"os"
	"path/filepath"
	"slices"

	"cosmos/internal/job"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// sortEarlier decides what becomes of the clips that are in the export already. It returns the entry of each chosen clip that
// has one, and the entries that stay as they are. A clip is removed only if it is unwanted, or the set still has its original.
func (x *exporter) sortEarlier(clips []*Clip) (earlier map[*Clip]*entry, kept []*entry, err error) {
	chosen, originals := map[*Clip]bool{}, x.newOriginals()
	for _, c := range clips {
		chosen[c] = true
	}
	earlier = map[*Clip]*entry{}
	for _, e := range x.before.Clips {
		c, same := originals.of(e)
		unwanted := c != nil && (c.Rejected || c.Status == job.Blocked)
		if c == nil && e.From == x.from {
			unwanted, _ = x.rejects.Has(filepath.Join(x.root, e.Name)) // the set has read these lists
		}
		switch {
		case chosen[c] && earlier[c] == nil:
			if earlier[c] = e; e.Unlisted && same {
				e.From, e.Name, e.Stamp, kept = x.from, c.Name, c.made.stamp, append(kept, e)
			}
		case unwanted || c != nil && c.made != nil && c.Status != job.Damaged:
			if e.Edited != nil && !e.Unlisted {
				return nil, nil, usage.Errorf("%s is no longer chosen, and your changes to its line in %s would be lost; delete that line, or choose another folder",
					x.to.path(e.Files[0]), x.to.path(e.manifest()))
			}
			x.Removed++
		case exists(x.to.path(e.Files[0])):
			kept = append(kept, e)
			x.Others++
		}
	}
	return earlier, kept, nil
}

// originals finds the clips that an export's entries were copied from.
type originals struct {
	*exporter
	byStamp map[string]*Clip
	byID    map[string][]*Clip
}

func (x *exporter) newOriginals() originals {
	o := originals{x, map[string]*Clip{}, map[string][]*Clip{}}
	for _, c := range x.Clips {
		if c.made != nil {
			o.byStamp[c.made.stamp] = c
		}
		id := publicPath(c.described().ID)
		o.byID[id] = append(o.byID[id], c)
	}
	return o
}

// of returns the set's clip that an entry is a copy of, or an earlier version of. It is nil if there is none.
func (o originals) of(e *entry) (c *Clip, same bool) {
	if e.Stamp == "" {
		return o.byBytes(e)
	}
	c = o.Find(e.Name)
	switch {
	case c != nil && c.made != nil && c.made.stamp == e.Stamp:
		return c, true
	case o.byStamp[e.Stamp] != nil: // the set is a folder above or below the one that was exported
		return o.byStamp[e.Stamp], true
	case c == nil:
		return nil, false
	case e.From == o.from && (c.made == nil || e.Input != "" && e.Input == c.made.inputDigest):
		return c, false
	}
	for _, path := range o.replacedVersions(c) {
		if identity, _ := output.Identify(path); identity.Stamp == e.Stamp {
			return c, false
		}
	}
	if e.From == o.from { // its name now belongs to another clip, whose rejection must not remove this one
		e.From = ""
	}
	return nil, false
}

// byBytes is for an entry that an earlier release exported, which says nothing of its original but the job's id.
func (o originals) byBytes(e *entry) (c *Clip, same bool) {
	candidates := o.byID[e.Line.text("id")]
	if e.Line == nil {
		name, _ := filepath.Rel("./"+e.Side, e.Files[0])
		candidates = slices.DeleteFunc([]*Clip{o.Find(name)}, func(c *Clip) bool { return c == nil })
	}
	for _, c := range candidates {
		for i, path := range append([]string{o.Path(c.Name)}, o.replacedVersions(c)...) {
			if digest, err := digestOf(copyOf(path)); err == nil && slices.Contains(o.before.Digests[e.Files[0]], digest) {
				return c, i == 0
			}
		}
	}
	return nil, false
}

// replacedVersions returns the places where a batch may have put a clip's earlier files.
func (s *Set) replacedVersions(c *Clip) (files []string) {
	path := filepath.Join(s.root, c.Name)
	for folder := path; folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		archive := filepath.Join(folder, ".cosmos-replaced")
		runs, _ := os.ReadDir(archive)
		for _, run := range runs {
			files = append(files, filepath.Join(archive, run.Name(), path[len(folder):]))
		}
	}
	return files
}

// carryEdits gives a clip's new entry the values that the user put in its old one.
func (x *exporter) carryEdits(e, old *entry) error {
	if old == nil || old.Unlisted {
		return nil
	}
	edited := old.Edited
	if old.Stamp == "" {
		edited = slices.Concat(edited, unknownColumns(old.Line, e.Line))
	}
	for _, name := range e.Line.differences(old.Line) {
		if !slices.Contains(edited, name) || name == "file_name" {
			continue
		}
		if name == "text" && old.Stamp != "" && old.Stamp != e.Stamp {
			return usage.Errorf("%s has been made again since you corrected its caption in %s; delete that line, or give it the new caption %.200q",
				x.Path(e.Name), x.to.path(old.manifest()), e.Line.text(name))
		}
		e.Line, e.Edited = e.Line.with(name, old.Line.get(name)), append(e.Edited, name)
	}
	return nil
}
