#!/usr/bin/env bash
# Stores runs with a simulated time, for test_simulated_time.py: tests/stored/simulated_time/make.sh NAME.zip
# Needs root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

printf '%s\n' source,target,distance a,b,500 b,c,3000 c,d,100 d,e,900 e,a,2000 > network.csv
declare -A graphs=([tree]=spanning-tree [matching]=random-matching)
for name in "${!graphs[@]}"; do
    keys=("topology=${graphs[$name]}" nodes=5 rounds=20 gossip.delay=3 regret.static=false
        'network={path: network.csv, bandwidth: 1e4, compute: 2ms, jitter: 0.3}')
    mpirun -n 2 dog-mpi "${keys[@]}" --out "$name/finished"
    mpirun -n 2 dog-mpi "${keys[@]}" output.block_rounds=4 checkpoint.wall_seconds=1e-9 --out "$name/stopped" || [[ $? = 75 ]]
done
python -m zipfile --create "$1" network.csv tree matching
