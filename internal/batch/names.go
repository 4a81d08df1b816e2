package batch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/paths"
)

// names keeps a folder's clips apart from another's in the same output folder. All LeRobot data sets have
// the same names, and any two folders may share some. The later one's then go below a folder named after it.
type names struct {
	kept   map[string]string // the prefix of each episode that has had jobs, by its name
	prefix string            // for the others
	rival  string            // the folder whose names they would take
}

func (n names) prefixOf(e episode.Episode) string {
	if prefix, ok := n.kept[e.Name]; ok {
		return prefix
	}
	return n.prefix
}

func (n names) remarks() []string {
	if n.rival == "" {
		return nil
	}
	return []string{fmt.Sprintf("the output folder has clips of %s under the same names, so these go below %s", n.rival, n.prefix)}
}

// An earlier is a batch of some folder that has run into the output folder.
type earlier struct {
	ledger.Batch
	folder string                 // its source's full path
	jobs   map[string]*ledger.Job // one for each episode, by its name without the prefix

	compared, alike int // of its episodes, with those of the same names in our folder
}

// earlierBatches returns the latest first. A damaged ledger gives none, since no job depends on one.
func earlierBatches(outputs string) (all []*earlier) {
	batches, _ := ledger.Ledger{Folder: outputs}.Batches()
	for _, b := range batches {
		e := &earlier{Batch: b, folder: filepath.Join(outputs, b.Path), jobs: map[string]*ledger.Job{}}
		for i, j := range b.Jobs {
			if j.Episode != nil {
				e.jobs[strings.TrimPrefix(j.Episode.Name, j.Episode.Prefix)] = &b.Jobs[i]
			}
		}
		if len(e.jobs) > 0 {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, func(a, b *earlier) int { return b.Time.Compare(a.Time) })
	return all
}

func chooseNames(root, outputs string, walk walk) (n names, err error) {
	root = paths.Real(root)
	batches := earlierBatches(paths.Real(outputs))
	if slices.ContainsFunc(batches, func(b *earlier) bool { return b.folder != root }) {
		err = walk(func(e episode.Episode) error {
			for _, b := range batches {
				b.compare(root, e)
			}
			return nil
		})
	}
	n.kept = map[string]string{}
	taken := map[string]bool{} // the names of other folders' episodes, and the folders that they begin with
	for _, b := range batches {
		ours := b.folder == root || 2*b.alike > b.compared // the same folder, moved or copied
		for name, j := range b.jobs {
			_, known := n.kept[name]
			switch top, _, _ := strings.Cut(j.Episode.Name, "/"); {
			case !ours:
				taken[j.Episode.Name], taken[top+"/"] = true, true
			case !known && !taken[j.Episode.Name]:
				n.kept[name], n.prefix = j.Episode.Prefix, cmp.Or(n.prefix, j.Episode.Prefix)
			}
		}
		if !ours && b.compared > 0 {
			n.rival = b.Typed
		}
	}
	if n.rival != "" && n.prefix == "" {
		base := episode.Printable(strings.TrimLeft(filepath.Base(root), "./"))
		n.prefix = cmp.Or(base, "episodes") + "/"
		for i := 2; taken[n.prefix]; i++ {
			n.prefix = fmt.Sprintf("%s-%d/", base, i)
		}
	}
	return n, err
}

// compare counts whether the batch's episode of the same name is the same recording. If its file is
// gone, that goes by the size and the caption. A few episodes are enough to tell two folders apart.
func (b *earlier) compare(root string, e episode.Episode) {
	const enough = 32
	j := b.jobs[e.Name]
	if j == nil || b.folder == root || b.compared == enough {
		return
	}
	b.compared++
	id := strings.TrimPrefix(j.Episode.ID, j.Episode.Prefix)
	ours, size := head(filepath.Join(root, j.Episode.File))
	theirs, theirSize := head(filepath.Join(b.folder, j.Episode.File))
	alike := size == theirSize && bytes.Equal(ours, theirs)
	if theirs == nil {
		sameCaption := j.Row == episodeKey(id, e.Caption) || j.Row == episodeKey(id, "") || j.Episode.Group != ""
		alike = ours != nil && size == cmp.Or(j.Episode.Size, size) && sameCaption
	}
	if alike {
		b.alike++
	}
}

// head returns a file's first bytes and its size, or nil if it cannot be read.
func head(path string) ([]byte, int64) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 256<<10))
	return data, info.Size()
}
