#!/usr/bin/env bash
# Stores runs and a Learner of float32 modules with exchanges in flight: tests/stored/modules/make.sh VERSION.zip
# The version is that of the checkpoints. Needs PyTorch, and root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

cp "$tests/plugins/modules_for_tests.py" .  # A run records where its code lies.
python -c "import oracle; print(oracle.csv_text(*oracle.table()), end='')" > table.csv
keys=('model={name: modules_for_tests:regularised, options: {dropout: 0.0}}' nodes=4 step.size=0.1 output.models_every=2
    'algorithm={name: event, options: {threshold: 0.02}}' 'gossip={codec: none, delay: 2}'
    'data={path: table.csv, test: table.csv, cache: cache, batch: 5, passes: 3}')
mpirun -n 2 python -m dog_mpi "${keys[@]}" --out finished
mpirun -n 2 python -m dog_mpi "${keys[@]}" output.block_rounds=2 checkpoint.wall_seconds=1e-9 --out stopped || [[ $? = 75 ]]
mkdir learner
mpirun -n 2 python -c "
import dog_mpi, modules_for_tests, oracle
from mpi4py import MPI
keys = {'algorithm': 'event', 'gossip': {'codec': 'none', 'delay': 2}, 'step': {'size': 0.1}}
with dog_mpi.Learner(MPI.COMM_WORLD, 4, model=modules_for_tests.smooth, **keys) as learner:
    for day in (1, 2):
        list(map(learner.learn_one, *oracle.dealt(*oracle.table(), nodes=4)[MPI.COMM_WORLD.rank]))
        learner.save(f'learner/day-{day}-{MPI.COMM_WORLD.rank}.npz')"
python -m zipfile --create "$1" table.csv finished stopped learner
