#!/usr/bin/env bash
# Stores nodes' states and results, for ranks/test_module_own_loop_stored.py:
# tests/stored/node_states/make.sh NAME.zip
# Needs PyTorch, and root for a neutral host name and path.
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

mpirun -n 4 python -c "from helpers.stored_node_states import store; store()"
python -m zipfile --create "$1" ./*
