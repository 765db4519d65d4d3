#!/usr/bin/env bash
# Stores runs that measured their links, on one host and on three, for test_stored_links.py.
# Only a release up to 0.6.0 can make it: put its checkout on PYTHONPATH.
# Needs root, for neutral host names and paths: tests/stored/links/make.sh NAME.zip
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

words=(python -m dog_mpi rounds=10 regret.static=false output.auc=false output.measure_links=true)
mpirun -n 2 "${words[@]}" --out one-host
# shellcheck disable=SC2016 # Each rank's own shell expands them.
mpirun -n 3 unshare --uts sh -c 'hostname "host$PMI_RANK"; exec "$@"' sh "${words[@]}" --out three-hosts
python -m zipfile --create "$1" one-host three-hosts
