#!/usr/bin/env bash
# Stores the state of algorithms whose channel counted mixes, and of one whose did not, for test_stored_overlap.py.
# Only a release up to 0.6.0 can make it: put its checkout on PYTHONPATH.
# Needs root, for a neutral host name and path: tests/stored/overlap/make.sh NAME.zip
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

cat > overlapping.py <<'END'
import dog_mpi


class Paired(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.gossip.send(self.models)
        self.gossip.mix(self.models, gradient, step)


class Late(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.gossip.mix(self.models, gradient, step)
        self.gossip.send(self.models)


class Declared(Paired):
    every_counts = "mixes"

    def learn(self, gradient, step):
        super().learn(gradient, step / 2)
        super().learn(gradient, step / 2)
END
stop() {
    mpirun -n 2 python -m dog_mpi nodes=4 rounds=20 step.size=0.3 regret.static=false output.auc=false output.block_rounds=3 \
        checkpoint.wall_seconds=1e-9 "algorithm=overlapping:$1" "${@:2}" --out "$1" || [[ $? = 75 ]]
}
stop Paired gossip.every=4
stop Late
stop Declared gossip.every=4
python -c "
import dog_mpi
from mpi4py import MPI
with dog_mpi.Learner(MPI.COMM_SELF, 2, algorithm='overlapping:Late', step={'size': 0.3}) as learner:
    learner.learn_one([1.0, 2.0], 1)
    learner.save('learner.npz')"
python -m zipfile --create "$1" overlapping.py Paired Late Declared learner.npz
