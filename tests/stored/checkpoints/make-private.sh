#!/usr/bin/env bash
# Stops a private run whose rows decide its split, for test_privacy_account.py.
# Only release 0.2.0 can make one: copy this script and neutral_host.sh into its checkout.
# Needs root, for a neutral host name and path: tests/stored/checkpoints/make-private.sh NAME.zip
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

python -c "
import oracle
features, labels = oracle.table()
features[7, 1] = float('nan')
print(oracle.csv_text(features, labels), end='')" > table.csv
python -m dog_mpi nodes=3 'data={path: table.csv, cache: cache, split: dirichlet, missing: drop, standardize: false}' \
    privacy.epsilon=1 output.block_rounds=3 checkpoint.wall_seconds=1e-9 --out stopped || [[ $? = 75 ]]
python -m zipfile --create "$1" table.csv stopped
