package ledger

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// A Result is how a job ended.
type Result struct {
	Output string    `json:"output"`
	Key    string    `json:"key"`    // see [Job]
	Status string    `json:"status"` // one of those below, or else why there is no output, such as "failed"
	Stamp  string    `json:"stamp,omitempty"`
	Error  string    `json:"error,omitempty"`
	Time   time.Time `json:"time"`
	// Receipt lets a later run see that the job is finished without reading its inputs. Guard is the one that last passed it.
	Receipt string `json:"receipt,omitempty"`
	Guard   string `json:"guard,omitempty"`
	Digests
}

// Digests are taken when an output is made, so that later damage shows. A run that only finds the output takes none.
type Digests struct {
	File    string `json:"digest,omitempty"`         // see [DigestFile]
	Actions string `json:"actions_digest,omitempty"` // of their numbers
}

// The statuses of jobs that need no more work.
const (
	Made = "made" // in this run or an earlier one, as the file with the result's stamp
	Twin = "twin" // another job makes the same clip
)

// Digest returns the digest of some bytes, as the ledger and exports store it.
func Digest(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }

// DigestFile is the [Digest] of a whole file.
func DigestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil)), nil
}

// Results are the latest result of each output.
type Results map[string]Result

func (all Results) add(r Result) {
	other := all[r.Output]
	if r.Time.Before(other.Time) {
		r, other = other, r
	}
	if r.Digests == (Digests{}) && r.Stamp == other.Stamp {
		r.Digests = other.Digests
	}
	all[r.Output] = r
}

// NewResults starts this process's journal of results.
func (l Ledger) NewResults() *Journal[Result] {
	return newJournal(l, "results", func(entries []Result) []Result {
		latest := Results{}
		for _, r := range entries {
			latest.add(r)
		}
		return slices.SortedFunc(maps.Values(latest), func(a, b Result) int { return strings.Compare(a.Output, b.Output) })
	})
}

// Results reads all the journals of results.
func (l Ledger) Results() (Results, error) {
	latest := Results{}
	return latest, readJournals(l, "results", latest.add)
}
