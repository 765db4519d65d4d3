#!/usr/bin/env bash
# Stores a run with trust and liars, for test_rules.py: tests/stored/trust/make.sh NAME.zip
# Needs root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

keys=(nodes=5 rounds=20 topology=star algorithm=event algorithm.options.threshold=0.1 regret.static=false output.auc=false
    'gossip={rule: trust, delay: 2}' 'liars={nodes: [3], attack: noise}')
mpirun -n 2 dog-mpi "${keys[@]}" --out finished
mpirun -n 2 dog-mpi "${keys[@]}" output.block_rounds=4 checkpoint.wall_seconds=1e-9 --out stopped || [[ $? = 75 ]]
python -m zipfile --create "$1" finished stopped
