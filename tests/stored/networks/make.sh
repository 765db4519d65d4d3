#!/usr/bin/env bash
# Stores runs on network files, for test_stored_networks.py: tests/stored/networks/make.sh RELEASE.zip
# Needs root for a neutral host name and path. Put the checkout of a release before 0.7.0 in PYTHONPATH.
set -euo pipefail
inputs=$(realpath "$(dirname "$0")/../../inputs/networks")
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

store() {
    keys=("${@:2}" regret.static=false)
    python -m dog_mpi "${keys[@]}" --out "$1/finished"
    python -m dog_mpi "${keys[@]}" output.block_rounds=4 checkpoint.wall_seconds=1e-9 --out "$1/stopped" || [[ $? = 75 ]]
}
cp "$inputs"/*.csv .
echo 'graph [ node [ id 0 Latitude 60 Longitude 11 ] node [ id 1 Latitude 46 Longitude 5 ] node [ id 2 ]
    edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]' > places.gml
for file in no-unit.csv no-unit-matrix.csv capitals.csv measured-pairs.csv places.gml; do
    store "runs/${file%.*}" nodes=3 rounds=12 "network.path=$file" network.latency=1ms
done
for name in further-columns mistyped; do store "runs/$name" nodes=4 rounds=12 "network.path=$name.csv"; done
store runs/named nodes=3 network.path=named.csv 'data={path: rows-by-site.csv, split: column, split_column: site}'
store runs/graph nodes=4 rounds=12 topology=file topology.path=further-columns.csv network.latency=1ms
store access nodes=16 rounds=200 topology=one-peer-exponential gossip.delay=4 network.access=1kB/s
python -m zipfile --create "$1" ./*
