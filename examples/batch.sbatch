#!/usr/bin/env bash
# Runs a list of jobs as a Slurm array, a shard to a task. The arguments are those of cosmos batch:
#
#   sbatch --array=0-7 --gres=gpu:1 -c 8 --mem=32G examples/batch.sbatch jobs.jsonl --output-dir clips --device cuda
#
# A task that is pre-empted, or is near its time limit, returns to the queue and goes on where it stopped.
#
#SBATCH --job-name=cosmos
#SBATCH --array=0-7
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
#SBATCH --output=cosmos-%A_%a.jsonl
#SBATCH --error=cosmos-%A_%a.log

# Slurm does not requeue at the time limit, so ask for that shortly before. One task's
# SLURM_JOB_ID is the whole array's, hence the longer name.
trap 'scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"' USR1
# Slurm sends cosmos its own SIGTERM. This shell must stay until the state is saved.
trap : TERM

cosmos batch --shard auto "$@" &
pid=$!
while kill -0 "$pid" 2>/dev/null; do
	wait "$pid" # returns early at a signal
done
wait "$pid"
