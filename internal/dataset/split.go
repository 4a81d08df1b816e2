package dataset

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"path/filepath"
	"slices"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// The sides of a split, which are also their folders.
const (
	train      = "train"
	validation = "validation"
)

// recordingsOf returns, for each clip, a digest of each name by which its recording is known: its episode, its
// group, and the files that it continues, redraws or follows. Its own file is among them, since another job may continue that.
func (s *Set) recordingsOf(clips []*Clip) [][]string {
	var resolver paths.Resolver
	listed := map[string]bool{}
	for _, c := range clips {
		if j := c.described(); j.Episode == nil && j.Input != "" {
			listed[resolver.Real(j.File)] = true
		}
	}
	all := make([][]string, len(clips))
	for i, c := range clips {
		j := c.described()
		names, files := []string{"name " + recordingName(j)}, []string{filepath.Join(s.root, c.Name)}
		if j.Episode != nil {
			names = append(names, "name "+j.Episode.Name)
		}
		for _, file := range c.inputs() {
			// A file of LeRobot's holds many episodes. They go together only if a list has named the file itself.
			if j.Episode == nil || j.Episode.Camera == "" || listed[resolver.Real(file)] {
				files = append(files, file)
			}
		}
		for _, file := range files {
			names = append(names, "file "+resolver.Real(file))
		}
		for _, name := range slices.Compact(names) {
			all[i] = append(all[i], ledger.Digest([]byte(name))[:16])
		}
	}
	return all
}

// recordingName is what chooses a job's side. A job that has no input goes by its prompt.
func recordingName(j ledger.Job) string {
	if j.Episode != nil {
		return cmp.Or(j.Episode.Group, j.Episode.Name)
	}
	if j.Input == "" && len(j.Controls) > 0 {
		return filepath.Base(j.Controls[0].File)
	}
	return cmp.Or(episodeOf(j), j.Prompt)
}

// sides sends all the clips of a recording to one side by its name's digest, so that adding recordings moves no other.
// If a side would be empty, it gets the recording that came nearest. placed has the sides of those that are already in the export.
func (s *Set) sides(clips []*Clip, share float64, placed map[string]string) ([]string, error) {
	sides := make([]string, len(clips))
	if share == 0 || len(clips) == 0 {
		return sides, nil
	}
	recordings, same := s.recordingsOf(clips), unions{}
	for _, names := range recordings {
		for _, name := range names {
			same.join(name, names[0])
		}
	}
	leaders, fixed := map[string]string{}, map[string]string{}
	for i, c := range clips {
		root, name := same.find(recordings[i][0]), recordingName(c.described())
		leaders[root] = min(cmp.Or(leaders[root], name), name)
		for _, name := range recordings[i] {
			fixed[root] = cmp.Or(fixed[root], placed[name])
		}
	}
	draws := make([]float64, len(clips))
	for i := range clips {
		sum := sha256.Sum256([]byte(leaders[same.find(recordings[i][0])]))
		draws[i] = float64(binary.BigEndian.Uint64(sum[:])) / (1 << 64)
	}
	lowest, highest := slices.Min(draws), slices.Max(draws)
	if len(placed) > 0 { // the export has both its sides
		lowest, highest = -1, 2
	} else if lowest == highest {
		return nil, usage.Errorf("--validation needs clips of two episodes or more, and these all come from one; leave it out")
	}
	for i, draw := range draws {
		sides[i] = train
		if draw == lowest || draw < share && draw != highest {
			sides[i] = validation
		}
		sides[i] = cmp.Or(fixed[same.find(recordings[i][0])], sides[i])
	}
	return sides, nil
}

// unions is a disjoint-set forest. It maps a name to its parent, and a root to nothing.
type unions map[string]string

func (u unions) find(name string) string {
	if u[name] == "" {
		return name
	}
	u[name] = u.find(u[name])
	return u[name]
}

func (u unions) join(a, b string) {
	if a, b = u.find(a), u.find(b); a != b {
		u[a] = b
	}
}
