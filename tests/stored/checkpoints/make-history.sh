#!/usr/bin/env bash
# Stops a run with a history twice, on 3 ranks, for test_stored_history.py.
# Needs root, for a neutral host name and path: tests/stored/checkpoints/make-history.sh NAME.zip
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

mpirun -n 3 python -m dog_mpi nodes=6 rounds=20 step.size=0.3 output.models_every=2 output.block_rounds=3 \
    checkpoint.wall_seconds=1e-9 --out stopped || [[ $? = 75 ]]
mpirun -n 3 python -m dog_mpi resume stopped || [[ $? = 75 ]]
python -m zipfile --create "$1" stopped
