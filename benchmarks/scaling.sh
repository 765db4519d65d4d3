#!/usr/bin/env bash
# Weak and strong scaling under Slurm, on 1, 2, 4, ... ranks up to the allocation, with the environment activated:
#
#     sbatch -n 256 --exclusive -t 1:00:00 benchmarks/scaling.sh OUT [NODES_FOR_EACH_RANK] [ROUNDS]
#
# The times are in OUT/*/results.csv and OUT/report/. DOG_MPI_SRUN_MPI is srun's --mpi=, as in launch/slurm.sh.
#
#SBATCH --job-name=dog_mpi-scaling
set -euo pipefail

out=${1:?the first argument is the folder for the results} each=${2:-1000} rounds=${3:-2000}
most=${SLURM_NTASKS:?submit this with sbatch, and give the number of ranks by -n}
common="exclusive: true
base: {rounds: $rounds, topology: {name: random-regular, degree: 15}, regret.static: false"
counts=''
mkdir -p "$out/sweeps"
for ((ranks = 1; ranks <= most; ranks *= 2)); do
    counts+=${counts:+, }$ranks
    printf '%s\n' "title: Weak scaling, $ranks ranks" "$common, nodes: $((each * ranks))}" "ranks: $ranks" \
        > "$out/sweeps/weak-$(printf %06d "$ranks").yaml"
done
printf '%s\n' "title: Strong scaling" "$common, nodes: $((each * most))}" "grid: {ranks: [$counts]}" \
    > "$out/sweeps/strong.yaml"
srun --mpi="${DOG_MPI_SRUN_MPI:-pmi2}" --kill-on-bad-exit=1 \
    python -m dog_mpi sweep "$out/sweeps" --out "$out" --report
