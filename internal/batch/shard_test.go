package batch

import (
	"strings"
	"testing"

	"cosmos/internal/sys/usage"
)

func TestParseShard(t *testing.T) {
	short := strings.NewReplacer("@", "SLURM_ARRAY_TASK_", "$", "SLURM_")
	for _, c := range [][3]string{
		{"2/3", "", "2/3"},
		{"3/3", "", "from 0 to N-1"},
		{"1", "", "must be I/N"},
		{"", "", "must be I/N"},
		{"-1/3", "", "must be I/N"},
		{"auto", "", "give --shard I/N"},
		{"auto", "@ID=2 @COUNT=4", "2/4"},
		{"auto", "@ID=4 @COUNT=4 @MIN=1 @MAX=4 @STEP=1", "3/4"},
		{"auto", "@ID=5 @COUNT=4 @MIN=1 @MAX=7 @STEP=2", "2/4"},
		{"auto", "@ID=2 @COUNT=3 @MIN=1 @MAX=7 @STEP=1", "not evenly spaced"},
		{"auto", "@ID=4 @COUNT=4", "the shards are 0 to 3"},
		{"auto", "@ID=x @COUNT=4", "SLURM_ARRAY_TASK_ID is \"x\""},
		{"auto/8", "@ID=5 @COUNT=2 @MIN=2 @MAX=5", "5/8"},
		{"auto", "$PROCID=1 $NTASKS=3", "1/3"},
		{"auto", "$PROCID=1", "past the number of tasks"},
		{"auto", "$PROCID=1 $NTASKS=8 $STEP_NUM_TASKS=2 ENVIRONMENT=BATCH", "1/2"},
		{"auto", "$PROCID=0 $NTASKS=8 ENVIRONMENT=BATCH", "0/1"}, // the script itself, with no srun
		{"auto", "@ID=1 @COUNT=3 $PROCID=0 $NTASKS=8 ENVIRONMENT=BATCH", "1/3"},
		{"auto", "@ID=1 @COUNT=3 $PROCID=1 $STEP_NUM_TASKS=2 ENVIRONMENT=BATCH", "3/6"},
		{"Auto/4", "JOB_COMPLETION_INDEX=3", "3/4"},
		{"auto/4", "JOB_COMPLETION_INDEX=4", "the shards are 0 to 3"},
		{"auto", "JOB_COMPLETION_INDEX=3", "as in --shard auto/8"},
		{"auto/0", "JOB_COMPLETION_INDEX=0", "needs the number of shards"},
	} {
		env := map[string]string{}
		for pair := range strings.FieldsSeq(short.Replace(c[1])) {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		shard, err := ParseShard(c[0], func(name string) string { return env[name] })
		if err == nil && shard.String() != c[2] || err != nil && (!usage.Is(err) || !strings.Contains(err.Error(), c[2])) {
			t.Errorf("%q: got %v (%v)", c, shard, err)
		}
	}
}
