package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/batch/list"
	"cosmos/internal/job/ledger"
)

// The keys of a job that are not settings.
const idKey, taskKey, windowsKey = list.IDKey, list.TaskKey, list.WindowsKey

// A row is one of a list, or one that was made of an episode.
type row struct {
	list.Row
	origin *origin
}

func readRows(name string, text io.Reader, each func(row) error) error {
	return list.Read(name, text, func(r list.Row) error { return each(row{Row: r}) })
}

// An origin is what a row has besides its settings.
type origin struct {
	key   string // see [ledger.Job.Row]
	notes []ledger.Note
	fault error // why the row's jobs fail, while the others run

	// Only an episode's row has the rest.
	episode *ledger.Episode
	inputs  *inputs
	// seedName gives the default seed, and formerSeedName gave it when each camera had its own.
	seedName, formerSeedName string
}

// identify cleans a row, and gives one of a list its origin.
func (r *row) identify(file string) error {
	if r.origin != nil {
		return r.Clean(file)
	}
	r.origin = new(origin)
	for _, e := range r.Entries {
		name := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(e.Key), "#"))
		if value := strings.Join(e.Values, ", "); list.IsNote(e.Key) && name != "" && value != "" {
			r.origin.notes = append(r.origin.notes, ledger.Note{name, value})
		}
	}
	err := r.Clean(file)
	r.origin.key = fmt.Sprintf("%.8x", r.digest())
	return err
}

// Rows reads a list or a folder as it is now, and returns the notes of each row by its [ledger.Job.Row].
// The source lies at path, and was called typed when its batch ran.
func Rows(path, typed string) (map[string][]ledger.Note, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	rows := map[string][]ledger.Note{}
	if info, _ := file.Stat(); info != nil && info.IsDir() {
		err = episode.Walk(context.Background(), path, episode.Options{NamesOnly: true}, func(e episode.Episode) error {
			rows[episodeKey(e.ID, "")], rows[episodeKey(e.ID, e.Caption)] = nil, captionNotes(e)
			if e.Set != nil {
				rows[episodeKey(e.TiledID(), "")], rows[episodeKey(e.TiledID(), e.Caption)] = nil, captionNotes(e)
			}
			return nil
		})
	} else {
		err = readRows(typed, file, func(r row) error {
			err := r.identify(typed)
			rows[r.origin.key] = r.origin.notes
			return err
		})
	}
	if err == nil && len(rows) == 0 {
		err = errors.New("it is empty")
	}
	return rows, err
}
