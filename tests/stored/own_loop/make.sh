#!/usr/bin/env bash
# Stores runs of a user's own loop, for the tests that read such runs: tests/stored/own_loop/make.sh NAME.zip
# Needs PyTorch, and root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

mpirun -n 4 python -m own_loop_to_store
python -m zipfile --create "$1" ./*
