#!/usr/bin/env bash
# One command under Slurm. Near the time limit a run or sweep checkpoints, requeues itself and goes on.
#
#     sbatch -n 64 -t 4:00:00 launch/slurm.sh OUT [CONFIG.yaml] [key.path=value ...]
#     sbatch -n 64 -t 4:00:00 launch/slurm.sh OUT resume
#     sbatch -n 8 --array=0-9 launch/slurm.sh OUT sweep SWEEP.yaml
#     sbatch -n 64 launch/slurm.sh OUT bench [key.path=value ...]
#     sbatch -n 64 launch/slurm.sh doctor
#
# Submit it with the environment activated, or set:
#   DOG_MPI_PYTHON     the environment's python
#   DOG_MPI_IMAGE      an Apptainer image to run in instead
#   DOG_MPI_SRUN_MPI   srun's --mpi=: pmi2 for MPICH (the default), pmix for Open MPI, cray_shasta on Cray
#   DOG_MPI_REQUEUES   how often the job may requeue itself (20)
#
#SBATCH --job-name=dog_mpi
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

refuse() { echo "slurm.sh: $*" >&2; exit 2; }

[[ ${SLURM_NTASKS:-} =~ ^[1-9][0-9]*$ ]] || refuse "submit this with sbatch, and give the number of ranks by -n"
[ "${1:-}" != doctor ] || set -- . "$@"  # It writes nothing.
[[ -n ${1:-} && $1 != *=* && ! -f $1 && ! $1 =~ ^(sweep|bench|resume)$ ]] ||
    refuse "the first argument is the folder for the results"
out=$1
shift
restarts=${SLURM_RESTART_COUNT:-0}
stop_mark=$out/stopped.json

if [ "${1:-}" = sweep ]; then
    parts=${SLURM_ARRAY_TASK_COUNT:-1} part=$((${SLURM_ARRAY_TASK_ID:-0} - ${SLURM_ARRAY_TASK_MIN:-0}))
    [ $((${SLURM_ARRAY_TASK_MAX:-0} - ${SLURM_ARRAY_TASK_MIN:-0} + 1)) = "$parts" ] || refuse "--array must have no gaps"
    words=("$@" --out "$out" --part "$part/$parts")
    stop_mark=$out/.part-$part/stopped.json
elif [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    refuse "only a sweep can be an array"
elif [ "${1:-}" = doctor ]; then
    words=("$@")
elif [ "${1:-}" = resume ]; then
    words=(resume "$out" "${@:2}")
elif [ "${1:-}" != bench ] && [ "$restarts" -gt 0 ] && [ -e "$out/config.yaml" ]; then
    words=(resume "$out")
else
    words=("$@" --out "$out")
fi

python=("${DOG_MPI_PYTHON:-python}")
if [ -n "${DOG_MPI_IMAGE:-}" ]; then
    python=(apptainer exec)
    # Otherwise each rank of a rootless container has its own user namespace, and cannot reach the others' memory.
    [[ $(apptainer exec --help) != *--sharens* ]] || python+=(--sharens)
    python+=("$DOG_MPI_IMAGE" python -P)
fi

if [ -z "${SLURM_JOB_END_TIME:-}" ]; then  # Older Slurms do not set it.
    SLURM_JOB_END_TIME=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$SLURM_JOB_ID" --format '%A %e' |
        awk -v job="$SLURM_JOB_ID" '$1 == job { print $2 }')
    export SLURM_JOB_END_TIME
fi

# srun may report the kill of a rank that exits last instead of status 75, so the sign of a clean stop is a new file.
marked() { stat -c %y "$stop_mark" 2> /dev/null; }
before=$(marked)
srun --mpi="${DOG_MPI_SRUN_MPI:-pmi2}" --kill-on-bad-exit=1 "${python[@]}" -m dog_mpi "${words[@]}"
status=$?

if after=$(marked) && [ "$after" != "$before" ]; then
    status=75
    if [ ! -e "$out/stop" ] && [ "$restarts" -lt "${DOG_MPI_REQUEUES:-20}" ]; then
        echo "slurm.sh: requeueing, to go on from the checkpoint"
        scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    fi
fi
exit "$status"
