package job

import "cosmos/internal/job/resume"

// WithSavedSeed returns a job whose seed is random with the one that its saved progress has, if it has any.
func (j Job) WithSavedSeed() Job {
	if !j.RandomSeed || j.Unnamed {
		return j
	}
	if seed, ok := resume.SavedSeed(j.Output); ok {
		j.Seed = seed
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
