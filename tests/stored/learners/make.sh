#!/usr/bin/env bash
# Saves a Learner for each kind of row and label, for test_stored_learners.py: tests/stored/learners/make.sh NAME.zip
set -euo pipefail
archive=$(realpath "$1")
tests=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"

PYTHONPATH=$tests python -c "
import dog_mpi, oracle, pandas
from mpi4py import MPI
kinds = {'signs': (dict, [-1, 1]), 'texts': (dict, ['False', 'True']), 'series': (pandas.Series, [0, 1])}
for name, (row, classes) in kinds.items():
    with dog_mpi.Learner(MPI.COMM_SELF, 4, step={'size': 0.3}) as learner:
        for features, label in zip(*oracle.dealt(*oracle.table(), nodes=4)[0]):
            learner.learn_one(row(dict(zip('cadb', features))), classes[int(label > 0)])
        learner.save(name + '.npz')
for loss in ('logistic', 'squared'):  # The step adapts to these rows, which are not standardised.
    with dog_mpi.Learner(MPI.COMM_SELF, 3, loss=loss) as learner:
        list(map(learner.learn_one, *oracle.table(rows=41)))
        learner.save(loss + '.npz')"
python -m zipfile --create "$archive" ./*
