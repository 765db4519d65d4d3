#!/usr/bin/env bash
# Stores runs with data.standardize=node, for test_node_scaling.py: tests/stored/node_scaling/make.sh NAME.zip
# Needs root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

python -c "import oracle.rows; oracle.rows.Files([13, 9, 7]).written()"
keys=(nodes=3 'data={path: "site-{node}", format: csv, standardize: node}' regret.static=false)
mpirun -n 2 dog-mpi "${keys[@]}" --out finished
mpirun -n 2 dog-mpi "${keys[@]}" output.block_rounds=2 checkpoint.wall_seconds=1e-9 --out stopped || [[ $? = 75 ]]
python -m zipfile --create "$1" site-* finished stopped
