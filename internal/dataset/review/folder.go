package review

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"cosmos/internal/dataset"
	"cosmos/internal/dataset/report"
)

// A folder follows a set as its batches go on. It is read again only while a page is asking.
type folder struct {
	mu       sync.Mutex
	latest   *reading
	reading  bool
	nextRead time.Time
}

// A reading is the folder at one time. Nothing changes it.
type reading struct {
	set      *dataset.Set
	version  int
	cards    map[string]versionedCard // by id
	run      []string
	warnings []string
}

// A versionedCard has the version at which it last changed, or was removed.
type versionedCard struct {
	*report.Card // nil once it is removed
	version      int
}

// After a reading, the folder is left alone for minPause, or for restFactor times as long as that took.
const minPause, restFactor = time.Second, 4

func newFolder(ctx context.Context, set *dataset.Set) *folder {
	return &folder{latest: new(reading).next(ctx, set), nextRead: time.Now().Add(minPause)}
}

func (f *folder) current() *reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

// refresh starts another reading if it is time for one, and does not wait for it.
func (f *folder) refresh(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reading || time.Now().Before(f.nextRead) {
		return
	}
	f.reading = true
	go func(last reading) {
		began, next := time.Now(), &last
		if set, err := last.set.Reopen(ctx); err != nil {
			next.warnings = []string{"The folder cannot be read now, so this page may be out of date: " + err.Error()}
		} else {
			next = last.next(ctx, set)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.latest, f.reading, f.nextRead = next, false, time.Now().Add(max(minPause, restFactor*time.Since(began)))
	}(*f.latest)
}

func (r *reading) next(ctx context.Context, set *dataset.Set) *reading {
	next := &reading{set: set, version: r.version + 1, cards: map[string]versionedCard{}, warnings: set.Warnings}
	if progress, err := dataset.ReadProgress(ctx, set.Folder); err == nil { // a folder need not have a batch
		next.run = progress.Summary()
	}
	for _, card := range set.Cards(link) {
		if next.cards[card.ID] = r.cards[card.ID]; !reflect.DeepEqual(r.cards[card.ID].Card, &card) {
			next.cards[card.ID] = versionedCard{&card, next.version}
		}
	}
	for id, card := range r.cards {
		if _, stays := next.cards[id]; !stays {
			if card.Card != nil {
				card = versionedCard{nil, next.version}
			}
			next.cards[id] = card
		}
	}
	return next
}

// link gives no address to a file that the ledger does not name. The stamp keeps a browser from showing an earlier clip.
func link(c *dataset.Clip, part dataset.Part) (file, preview string) {
	if !part.InLedger {
		return "", ""
	}
	query := fmt.Sprintf("?clip=%s&part=%d&v=%.8s", dataset.CardID(c.Name), part.Index, c.Stamp())
	if part.File != "" {
		file = "file" + query
	}
	return file, "preview" + query
}

// state has the cards that have changed since a version, and the rejections that are on the disk now.
func (r *reading) state(since int) (report.State, error) {
	state := report.State{Version: r.version, Critic: r.set.Critic, Run: r.run, Warnings: r.warnings}
	for id, card := range r.cards {
		switch {
		case card.version <= since:
		case card.Card == nil:
			state.Removed = append(state.Removed, id)
		default:
			state.Cards = append(state.Cards, *card.Card)
		}
	}
	rejected, err := r.set.RejectedNow()
	for _, name := range rejected {
		state.Rejected = append(state.Rejected, dataset.CardID(name))
	}
	return state, err
}
