#!/usr/bin/env bash
# Stores stopped runs with the state of edges, optimizers, trust and a user's rule and attack, for test_stored_methods.py.
# Needs root, for a neutral host name and path: tests/stored/methods/make.sh NAME.zip
set -euo pipefail
# shellcheck source=tests/stored/neutral_host.sh
source "$(dirname "$0")/../neutral_host.sh"

cat > keeping.py <<'END'
import dog_mpi


class Smoothing(dog_mpi.Rule):
    state = ("last",)

    def __init__(self):
        self.last = {}

    def mix(self, own, rows, weights):
        for sender, row in zip(self.context.senders, rows):
            self.last[sender] = (row + self.last.get(sender, row)) / 2
        return own + weights @ [self.last[sender] - own for sender in self.context.senders]


class Lagging(dog_mpi.Attack):
    state = ("last",)

    def __init__(self):
        self.last = None

    def send_to(self, receiver):
        sent, self.last = receiver.row if self.last is None else self.last, receiver.mean
        return sent
END
stop() {
    mpirun -n 2 python -m dog_mpi nodes=5 rounds=20 step.size=0.05 regret.static=false output.auc=false output.block_rounds=3 \
        checkpoint.wall_seconds=1e-9 "${@:2}" --out "$1" || [[ $? = 75 ]]
}
stop power-gossip algorithm=power-gossip topology=base step.optimizer=adam step.schedule=cosine
stop relay-sum algorithm=relay-sum topology=binary-tree step.optimizer=momentum
stop quasi-global algorithm=quasi-global gossip.rule=trust
stop noloco algorithm=noloco algorithm.options.period=4
stop own gossip.rule=keeping:Smoothing 'liars.nodes=[1]' liars.attack=keeping:Lagging
python -m zipfile --create "$1" keeping.py power-gossip relay-sum quasi-global noloco own
