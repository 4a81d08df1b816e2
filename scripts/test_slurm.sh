#!/usr/bin/env bash
# Runs examples/batch.sbatch on a one-node Slurm of its own: 7 jobs as 3 tasks, of which one is requeued,
# one is cancelled and one is warned of its time limit. Each output must be made once, and equal a lone run's.
#
#   scripts/test_slurm.sh bin/cosmos --model demo --steps 200
#
# The flags must make a job last a few seconds. It needs root, and Debian's slurmctld, slurmd and iproute2.
# It reads and changes nothing of an installed cluster.
set -euo pipefail

# The daemons get a network that has only loopback, and end with this script, which is their process 1.
if [ -z "${IN_NAMESPACE:-}" ]; then
	hash slurmctld slurmd ip || { echo "Install slurmctld, slurmd and iproute2, and run this as root." >&2 && exit 2; }
	IN_NAMESPACE=1 exec unshare --net --pid --kill-child --mount-proc "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm's look-ups fail on a machine whose only address is 127.0.0.1

example=$(realpath "$(dirname "$0")/../examples/batch.sbatch")
PATH=$(dirname "$(realpath "$1")"):$PATH
shift
work=$(mktemp -d)
chmod 755 "$work" # munged insists that all can reach its socket
cd "$work"
trap 'echo "The logs are in $work" >&2' EXIT
trap 'exit 1' INT TERM
export SLURM_CONF=$work/slurm.conf COSMOS_CACHE_DIR=$work/cache

# await WHAT COMMAND... repeats a command until it succeeds.
await() {
	local what=$1 deadline=$((SECONDS + 300))
	shift
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for $what"
		sleep 0.1
	done
}
fail() { echo "FAIL: $1" >&2 && exit 1; }
idle() { [ "$(sinfo --noheader --format %T)" = idle ]; }
drained() { [ -z "$(squeue --noheader "$@")" ]; }

start_slurm() {
	cat >slurm.conf <<-END
		ClusterName=test
		SlurmctldHost=$(hostname -s)(127.0.0.1)
		AuthInfo=socket=$work/munge.socket,cred_expire=5
		StateSaveLocation=$work/state
		SlurmdSpoolDir=$work/spool
		SlurmctldPidFile=$work/slurmctld.pid
		SlurmdPidFile=$work/slurmd.pid
		MailProg=/bin/true
		ProctrackType=proctrack/linuxproc
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU
		SchedulerParameters=sched_interval=1,batch_sched_delay=0
		SlurmdParameters=config_overrides
		NodeName=node NodeAddr=127.0.0.1 CPUs=3
		PartitionName=test Nodes=node Default=YES
	END
	mungekey --create --keyfile munge.key
	munged --foreground --key-file "$work/munge.key" --socket "$work/munge.socket" \
		--pid-file "$work/munged.pid" --seed-file "$work/munged.seed" >munged.log 2>&1 &
	await munged test -S munge.socket
	slurmctld -D >slurmctld.log 2>&1 &
	slurmd -D -N node >slurmd.log 2>&1 &
	await "the node" idle
}

echo "Making each clip alone"
mkdir lone
for seed in 1 2 3 4 5 6 7; do
	prompt="a red circle moving left"
	echo "{\"prompt\": \"$prompt\", \"seed\": $seed, \"output\": \"$seed.gif\"}" >>jobs.jsonl
	(cd lone && cosmos gen text2world "$prompt" --seed $seed -o clips/$seed.gif --quiet "$@" >/dev/null)
done

echo "Starting Slurm"
start_slurm
array=$(sbatch --parsable --array 0-2 "$example" jobs.jsonl --output-dir clips "$@")

# interrupt TASK COMMAND... runs a command on a task that has one job behind it, and is sampling the next.
interrupt() {
	local task=${array}_$1
	shift
	await "task $task to sample its second job" sampling "cosmos-$task.log"
	sleep 0.5
	echo "$* $task"
	"$@" "$task"
}
sampling() { [ -e "$1" ] && [[ $(<"$1") == *"job 2 of"*decoding*denoising* ]]; }

interrupt 0 scontrol requeue &
interrupts=($!)
interrupt 1 scancel &
interrupts+=($!)
interrupt 2 scancel --batch --signal USR1 &
for pid in "${interrupts[@]}" $!; do wait "$pid"; done

await "the cancelled task to end" drained --jobs "${array}_1"
sbatch --quiet --array 1 "$example" jobs.jsonl --output-dir clips --shard auto/3 "$@"
await "the requeued tasks to end" drained
[ "$(squeue --noheader --states all --format %T | sort | xargs)" = "CANCELLED COMPLETED COMPLETED COMPLETED" ] ||
	fail "all but the cancelled task should have completed"

count() { cat cosmos-*.jsonl | grep -c "$1" || true; }
for seed in 1 2 3 4 5 6 7; do
	[ "$(count "\"id\":\"$seed.gif\",\"status\":\"done\"")" = 1 ] || fail "$seed.gif was not made exactly once"
done
[ "$(count '"status":"skipped"')" = 3 ] || fail "each task should have skipped its first job"
[ "$(count '"resumed"')" = 3 ] || fail "each task should have gone on from a saved state"
diff -r lone/clips clips || fail "the outputs differ from the lone runs'"
grep -h resuming cosmos-*.log

status=0
sbatch --quiet --wait --array 0 "$example" missing.jsonl || status=$?
((status == 2)) || fail "a task's exit code should be that of cosmos, 2, not $status"
srun --ntasks 3 cosmos batch jobs.jsonl --output-dir clips --shard auto --dry-run --quiet >plan
[ "$(cut -d '"' -f 4 plan | sort)" = "$(ls clips)" ] || fail "srun's tasks should have shared the jobs"

echo "PASS: 7 outputs, each made once and equal to a lone run's, byte for byte"
trap - EXIT
rm -r "$work"
