#!/usr/bin/env bash
# Stores shards and a stopped run of a file that lacks some labels: tests/stored/unlabelled/make.sh RELEASE.zip
# Needs root for a neutral host name and path. For an earlier release, put its checkout in PYTHONPATH.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

python -c "
import oracle
features, labels = oracle.table()
labels[::7] = float('nan')
print(oracle.csv_text(features, labels), end='')" > a.csv
export XDG_CACHE_HOME=/mnt/cache
keys=(nodes=3 data.path=a.csv data.missing=mean)
python -m dog_mpi split "${keys[@]}" --out shards
mpirun -n 2 python -m dog_mpi "${keys[@]}" step.size=0.3 output.block_rounds=4 checkpoint.wall_seconds=1e-9 \
    --out stopped || [[ $? = 75 ]]
python -m zipfile --create "$1" a.csv shards stopped
