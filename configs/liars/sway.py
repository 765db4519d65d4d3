"""The attack whose options search.yaml tries out."""

import numpy as np

import dog_mpi


class Sway(dog_mpi.Attack):
    """The liars push together along one line, at the distance `scale`, and turn round every so many `rounds`.

    With `line` 1 or -1, that is the line along which a liar's own vector moves most, where the loss is likely to be
    steep. Any other number picks a random line. The sign says to which side they push first.
    """

    state = ("last", "axis")

    def __init__(self, rounds=10, line=1):
        self.rounds, self.line = rounds, line
        self.last = self.axis = None

    def send(self, row):
        if self.axis is None:
            self.last, self.axis = row, np.zeros(len(row))
            if abs(self.line) != 1:
                self.axis = np.random.default_rng(abs(self.line)).normal(size=len(row))
        elif abs(self.line) == 1:
            move, self.last = row - self.last, row
            self.axis += np.copysign(1, move @ self.axis) * move
        # By the sign of the sum, all liars agree on which end of the line is which.
        side = np.copysign(1, self.line * self.axis.sum()) * (-1) ** (self.context.round // self.rounds)
        return row + side * self.scale * self.axis / (np.linalg.norm(self.axis) or 1)
