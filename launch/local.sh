#!/usr/bin/env bash
# Runs dog_mpi on this machine, installing it and an MPI library first if need be.
#
#     [RANKS=64] launch/local.sh [CONFIG.yaml] [key.path=value ...] [--out DIR]
set -euo pipefail

RANKS=${RANKS:-64}
[[ $RANKS =~ ^[1-9][0-9]*$ ]] || { echo "RANKS must be a whole number from 1 up, not '$RANKS'" >&2; exit 2; }
# shellcheck source=launch/environment.sh
source "$(dirname "$0")/environment.sh"
install_with ""

flags=()
if [[ $(mpirun --version) =~ Open\ MPI|OpenRTE ]]; then  # Open MPI refuses more ranks than cores, and root.
    flags=(--oversubscribe)
    [ "$(id -u)" != 0 ] || flags+=(--allow-run-as-root)
fi
exec mpirun ${flags[@]+"${flags[@]}"} -n "$RANKS" python -m dog_mpi "$@"
