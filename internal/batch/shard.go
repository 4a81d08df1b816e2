package batch

import (
	"strconv"
	"strings"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// ParseShard reads I/N, auto or auto/N. The last two look at the scheduler's variables.
func ParseShard(text string, getenv func(string) string) (settings.Part, error) {
	index, count, counted := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	if index != settings.Auto {
		shard, err := settings.ParsePart(text)
		if err != nil {
			return shard, usage.Errorf("--shard %w, or auto", err)
		}
		return shard, nil
	}
	env := &variables{getenv: getenv}
	if counted {
		all, err := settings.ParsePart("0/" + count)
		if err != nil {
			return all, usage.Errorf("--shard auto/N needs the number of shards, as in auto/8, not %.40q", text)
		}
		env.count = all.Count
	}
	shard := env.shard()
	if env.err == nil && shard.Index >= shard.Count {
		env.fail("this task has the index " + strconv.Itoa(shard.Index) + ", but the shards are 0 to " + strconv.Itoa(shard.Count-1))
	}
	return shard, env.err
}

// variables reads a scheduler's environment, and remembers the first thing that is wrong with it.
type variables struct {
	getenv func(string) string
	count  int // the user's word on the number of tasks in the array or Job; 0 if there is none
	err    error
}

func (v *variables) has(name string) bool { return v.getenv(name) != "" }

func (v *variables) fail(cause string) {
	if v.err == nil {
		v.err = usage.Errorf("--shard auto: %s", cause)
	}
}

func (v *variables) number(name string) int {
	n, err := strconv.ParseUint(v.getenv(name), 10, 31)
	if err != nil {
		v.fail(name + " is " + strconv.Quote(v.getenv(name)) + ", not a number; give --shard I/N")
	}
	return int(n)
}

func (v *variables) numberOr(name string, fallback int) int {
	if !v.has(name) {
		return fallback
	}
	return v.number(name)
}

func (v *variables) shard() settings.Part {
	switch {
	case v.has("SLURM_ARRAY_TASK_ID"):
		array, task := v.array(), v.task()
		return settings.Part{Index: array.Index*task.Count + task.Index, Count: array.Count * task.Count}
	case v.has("JOB_COMPLETION_INDEX") && v.count == 0:
		v.fail("Kubernetes tells a pod its index but not the Job's completions; give that number, as in --shard auto/8")
	case v.has("JOB_COMPLETION_INDEX"):
		return settings.Part{Index: v.number("JOB_COMPLETION_INDEX"), Count: v.count}
	case v.has("SLURM_PROCID") && v.count > 0:
		return settings.Part{Index: v.number("SLURM_PROCID"), Count: v.count}
	case v.has("SLURM_PROCID"):
		return v.task()
	default:
		v.fail("none of SLURM_ARRAY_TASK_ID, SLURM_PROCID and JOB_COMPLETION_INDEX is set; outside Slurm and Kubernetes, give --shard I/N")
	}
	return settings.Part{}
}

// array returns the place in a Slurm array, which may start anywhere and have a step.
func (v *variables) array() settings.Part {
	id := v.number("SLURM_ARRAY_TASK_ID")
	if v.count > 0 {
		return settings.Part{Index: id, Count: v.count}
	}
	count, step := v.number("SLURM_ARRAY_TASK_COUNT"), max(v.numberOr("SLURM_ARRAY_TASK_STEP", 1), 1)
	first := v.numberOr("SLURM_ARRAY_TASK_MIN", 0)
	last := first + (count-1)*step
	if v.numberOr("SLURM_ARRAY_TASK_MAX", last) != last || id < first || (id-first)%step != 0 {
		v.fail("the array's indices are not evenly spaced; to run some of N shards, give --shard auto/N")
	}
	return settings.Part{Index: (id - first) / step, Count: count}
}

// task returns the place among the tasks of one srun. A batch script has SLURM_NTASKS too, but runs only once.
func (v *variables) task() settings.Part {
	count := "SLURM_STEP_NUM_TASKS"
	if !v.has(count) && v.getenv("ENVIRONMENT") != "BATCH" {
		count = "SLURM_NTASKS"
	}
	task := settings.Part{Index: v.numberOr("SLURM_PROCID", 0), Count: v.numberOr(count, 1)}
	if task.Index >= task.Count {
		v.fail("SLURM_PROCID is past the number of tasks; give --shard I/N")
	}
	return task
}
