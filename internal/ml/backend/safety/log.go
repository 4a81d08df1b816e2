package safety

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"cosmos/internal/sys/cache"
)

// format is part of every key. It changes when the stored verdicts must no longer be trusted.
const format = "verdicts 1"

// A Verdict is what came of trying a method on an operator.
type Verdict struct {
	Operator string
	Method
	Failure string `json:",omitempty"` // empty if it passed
	Fatal   bool   `json:",omitempty"` // the process could not go on, which rules the kernel out
	Last    bool   `json:",omitempty"` // the operator has no plainer method
}

func (v Verdict) key() cache.Key {
	if v.Fatal {
		return cache.NewKey(format, v.Kernel)
	}
	return cache.NewKey(format, v.Kernel, v.Variant, v.Operator)
}

// A Queue is a card's queue of work, which a kernel can break or block.
type Queue interface {
	// Identity names all that a verdict holds for: the kind of card, its driver, the libraries and the device's own kernels.
	Identity() string
	// Wait returns when the queued work is done. An error means that the card can do no more.
	Wait() error
	// Abandon makes all calls fail at once from now on, even if one of them never returns.
	Abandon(cause error)
}

// A Log keeps the verdicts for one identity of card. Any number of processes and machines may share its folder.
type Log struct {
	// Timeout is how long a kernel may take, beyond what its arithmetic explains, before it counts as hung.
	Timeout time.Duration

	queue     Queue
	folder    cache.Folder // its Path is empty if nothing is kept
	collected sync.Once
}

// NewLog returns the log of a card, which is kept below root unless that is empty.
func NewLog(root string, queue Queue) *Log {
	l := &Log{Timeout: 30 * time.Second, queue: queue}
	if key := cache.NewKey(format, queue.Identity()); root != "" {
		l.folder.Path = filepath.Join(root, hex.EncodeToString(key[:8]))
	}
	return l
}

var errNoFolder = errors.New("there is no folder for the cache")

func (l *Log) store(v Verdict) error {
	if l.folder.Path == "" {
		return errNoFolder
	}
	text, err := json.Marshal(v)
	return cmp.Or(err, l.folder.Put(v.key(), text))
}

func (l *Log) load(key cache.Key) (v Verdict, found bool) {
	found = l.folder.Path != "" && json.Unmarshal(l.folder.Get(key), &v) == nil
	return v, found
}

// find returns the stored verdict on v's method and operator.
func (l *Log) find(v Verdict) (Verdict, bool) { return l.load(v.key()) }

// RuledOut returns an error if a kernel has crashed or hung.
func (l *Log) RuledOut(ctx context.Context, kernel string) error {
	l.collected.Do(func() { l.collect(ctx) })
	if v, found := l.find(Verdict{Method: Method{Kernel: kernel}, Fatal: true}); found {
		return fmt.Errorf("in an earlier run, %s", v.Failure)
	}
	return nil
}

// Reinstate forgets that a kernel has crashed or hung.
func (l *Log) Reinstate(kernel string) {
	l.collected.Do(func() { l.collect(context.Background()) })
	if l.folder.Path != "" {
		l.folder.Remove(Verdict{Method: Method{Kernel: kernel}, Fatal: true}.key())
	}
}

// Verdicts returns all that are stored, by kernel.
func (l *Log) Verdicts(ctx context.Context) (list []Verdict) {
	l.collected.Do(func() { l.collect(ctx) })
	for _, key := range l.keys() {
		if v, found := l.load(key); found {
			list = append(list, v)
		}
	}
	slices.SortFunc(list, func(a, b Verdict) int {
		return cmp.Or(cmp.Compare(a.Kernel, b.Kernel), cmp.Compare(a.Operator, b.Operator), cmp.Compare(a.Variant, b.Variant))
	})
	return list
}

// Forget removes the verdicts, so that every kernel is checked again.
func (l *Log) Forget(ctx context.Context) {
	l.collected.Do(func() { l.collect(ctx) })
	for _, key := range l.keys() {
		l.folder.Remove(key)
	}
	if l.folder.Path != "" {
		l.killed().Trim() // to nothing
	}
}

func (l *Log) keys() (keys []cache.Key) {
	entries, _ := os.ReadDir(l.folder.Path)
	for _, entry := range entries {
		if key, err := hex.DecodeString(entry.Name()); err == nil && len(key) == len(cache.Key{}) {
			keys = append(keys, cache.Key(key))
		}
	}
	return keys
}
