#!/usr/bin/env bash
# Stops a run of each kind of algorithm, for test_stored_algorithms.py: tests/stored/checkpoints/make.sh NAME.zip
# Needs root, for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

stop() {
    mpirun -n 2 python -m dog_mpi nodes=6 rounds=60 output.block_rounds=11 checkpoint.wall_seconds=1e-9 \
        "${@:2}" --out "$1" || [[ $? = 75 ]]
}
stop every gossip.every=3
stop cog algorithm.name=cog
stop choco algorithm.name=choco gossip.codec=quantize
stop push-sum algorithm.name=push-sum
for name in Silent Twice EveryTenth Weighs Centralized; do stop "$name" "algorithm.name=released_plugins:$name"; done
python -m zipfile --create "$1" ./*
