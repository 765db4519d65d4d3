#!/usr/bin/env bash
# Stores one of everything in today's formats, for test_stored.py: tests/stored/make.sh NAME.zip
# Needs root, for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/neutral_host.sh"

python -c "import oracle; print(oracle.csv_text(*oracle.table()), end='')" > table.csv
echo "{base: {nodes: 4, rounds: 20}, grid: {algorithm.name: [dog, local]}}" > sweep.yaml
dog-mpi split data.path=table.csv nodes=4 --out shards
mpirun -n 2 dog-mpi data.path=shards step.size=0.3 output.models_every=5 --out finished
mpirun -n 2 dog-mpi data.path=shards step.size=0.3 output.block_rounds=3 checkpoint.wall_seconds=1e-9 \
    --out stopped || [[ $? = 75 ]]
dog-mpi sweep sweep.yaml --out sweep
mpirun -n 2 dog-mpi data.path=shards step.size=0.3 algorithm.name=event gossip.delay=2 output.block_rounds=3 \
    checkpoint.wall_seconds=1e-9 --out delayed || [[ $? = 75 ]]
python -c "
import dog_mpi, oracle
from mpi4py import MPI
learner = dog_mpi.Learner(MPI.COMM_SELF, 4, step={'size': 0.3})
for features, label in zip(*oracle.dealt(*oracle.table(), nodes=4)[0]):
    learner.learn_one(features, label)
learner.save('learner.npz')"
python -m zipfile --create "$1" shards finished stopped sweep delayed learner.npz
