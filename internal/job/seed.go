package job

import (
	"io"
	"os"
	"strconv"

	"cosmos/internal/sys/atomicfile"
)

// A job with a random seed that has saved progress keeps that seed in a hidden file beside its output.
func seedPath(output string) string { return statePath(output) + ".seed" }

func (j Job) saveSeed() {
	if j.RandomSeed && !j.Unnamed {
		_ = atomicfile.Write(seedPath(j.Output), func(w io.Writer) error { // without it, the job starts afresh
			_, err := io.WriteString(w, strconv.Itoa(j.Seed))
			return err
		})
	}
}

// WithSavedSeed returns a job whose seed is random with the one that its saved progress has, if it has any.
func (j Job) WithSavedSeed() Job {
	if !j.RandomSeed || j.Unnamed {
		return j
	}
	text, _ := os.ReadFile(seedPath(j.Output))
	if seed, err := strconv.ParseUint(string(text), 10, 32); err == nil {
		j.Seed = int(seed)
	}
	return j
}

// WithEarlierSeed is [Job.WithSavedSeed], but falls back on the seed of the job's output, so that a finished job stays finished.
func (j Job) WithEarlierSeed() Job {
	if !j.RandomSeed {
		return j
	}
	if _, stored, err := readStored(j.Output); err == nil {
		j.Seed = stored.Seed
	}
	return j.WithSavedSeed()
}
