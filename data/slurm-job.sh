#!/usr/bin/env bash
#SBATCH --nodes=1
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append
@@directives@@

# Each array task runs one shard.    sbatch THIS_FILE
# Some tasks again:                  sbatch --array=1,3 THIS_FILE
# The merge, once they are done:     sbatch --array=0 --dependency=afterany:ARRAY_ID THIS_FILE merge
cd @@here@@ || exit 1
langevin=@@binary@@
force=(@@force@@)
# Not every cluster hides a node's other CPUs from a job.
export RAYON_NUM_THREADS=${RAYON_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}}

if [[ $1 == merge ]]; then
    exec "$langevin" merge "${force[@]}" --output @@output@@ -- @@pieces@@
fi

# Only a task's first start is forced: requeued or submitted again, it continues from its checkpoint.
mkdir -p -- @@folder@@
if [[ ${force[*]} ]] && ! mkdir -- @@folder@@/.started-@@stamp@@-"$SLURM_ARRAY_TASK_ID" 2>/dev/null; then
    force=()
fi
# Slurm's early signal reaches only this shell, which passes it on.
trap 'kill -USR1 "$task"; interrupted=1' USR1 USR2 TERM INT
"$langevin" @@arguments@@ "${force[@]}" --shard "$SLURM_ARRAY_TASK_ID/@@shards@@" --output @@shard_output@@ &
task=$!
interrupted=1
while ((interrupted)); do
    interrupted=0
    wait "$task"
    status=$?
done

# 75 is a stop with a checkpoint, and 138 the signal arriving before any work.
[[ $status =~ ^(75|138)$ ]] || exit "$status"

# The submitter's defaults would filter this task out of squeue's list, or send the question to another cluster.
unset "${!SQUEUE_@}" "${!SCONTROL_@}" SLURM_CLUSTERS
self=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
# A busy controller times out now and then. A cancelled task is no longer RUNNING.
for pause in 0 1 2 4 8 16; do
    sleep "$pause"
    state=$(squeue --noheader --jobs="$self" --format=%T) || continue
    if [[ $state != *RUNNING* ]] || scontrol requeue "$self"; then
        exit "$status"
    fi
done
echo "Slurm did not requeue this task; sbatch --array=$SLURM_ARRAY_TASK_ID with its script continues it" >&2
exit "$status"
