#!/usr/bin/env bash
# Stores sweeps with plugins and networks, for test_used_files.py: tests/stored/plugin_sweeps/make.sh RELEASE.zip
# Needs root for a neutral host name and path. For an earlier release, put its checkout in PYTHONPATH.
set -euo pipefail
examples=$(realpath "$(dirname "$0")/../../../examples")
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

for kind in algorithm loss model; do cp "$examples/$kind.py" "own_$kind.py"; done
printf 'source,target,latency\n0,1,5ms\n' > links.csv
python -c "import oracle; print(oracle.csv_text(*oracle.table(8)), end='')" > rows.csv
cat > open.yaml <<END
base: {nodes: 2, rounds: 4, step.size: 0.1, regret.static: false}
grid:
  method:
    plain: {}
    latency: {network.latency: 5ms}
    access: {network.access: 1MB/s}
    path: {network.path: links.csv}
    algorithm: {algorithm: "own_algorithm:Momentum"}
    model: {model: "own_model:Ridges"}
    loss: {loss: "own_loss:SquaredHinge"}
END
cat > private.yaml <<END
base: {nodes: 2, step.size: 0.1, regret.static: false, privacy.epsilon: 1, data: {path: rows.csv, standardize: false}}
grid:
  method:
    algorithm: {algorithm: "own_algorithm:Momentum"}
    loss: {loss: "own_loss:SquaredHinge"}
END
for sweep in open private; do python -m dog_mpi sweep "$sweep.yaml" --out "$sweep"; done
python -m zipfile --create "$1" open private ./*.yaml ./*.csv ./*.py
