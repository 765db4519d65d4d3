#!/usr/bin/env bash
# Stores default runs on sites' files with a fault, for test_stored_sites.py: tests/stored/sites/make.sh RELEASE.zip
# Needs root for a neutral host name and path. For an earlier release, put its checkout in PYTHONPATH.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

mkdir wild unit
python -c "
import oracle, pathlib
for fault in ('wild', 'unit'):
    sites = [oracle.table(70, seed=node) for node in range(4)]
    if fault == 'wild':
        sites[2][0][50, 1] = -9999
    else:
        sites[2][0][:, 1] *= 1000
    for node, site in enumerate(sites):
        pathlib.Path(f'{fault}/{node}.csv').write_text(oracle.csv_text(*site))"
for fault in wild unit; do
    keys=(nodes=4 "data.path=$fault/{node}.csv")
    mpirun -n 2 python -m dog_mpi "${keys[@]}" --out "$fault/finished"
    mpirun -n 2 python -m dog_mpi "${keys[@]}" output.block_rounds=22 checkpoint.wall_seconds=1e-9 \
        --out "$fault/stopped" || [[ $? = 75 ]]
done
python -m zipfile --create "$1" wild unit
