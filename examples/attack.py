"""An attack of your own: mpirun -n 4 python -m dog_mpi liars.nodes=1 liars.attack=examples/attack.py:Swing"""

import dog_mpi


class Swing(dog_mpi.Attack):
    """Designed against `trust`, which limits sums of a neighbour's pulls: turning round keeps those short."""

    def __init__(self, rounds=10):
        self.rounds = rounds

    def send(self, row):
        side = (-1) ** (self.context.round // self.rounds)
        return row + side * self.scale / len(row) ** 0.5
