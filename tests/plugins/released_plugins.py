"""The users' algorithms that the runs in stored/checkpoints name."""

import numpy as np

import dog_mpi


class Silent(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.models -= step * gradient


class Twice(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.models -= step * gradient
        for _ in range(2):
            self.gossip.send(self.models)
            self.gossip.mix(self.models)


class EveryTenth(dog_mpi.Algorithm):
    state = ("models", "rounds")
    rounds = 0

    def learn(self, gradient, step):
        self.models -= step * gradient
        self.rounds += 1
        if self.rounds % 10 == 0:
            self.gossip.send(self.models)
            self.gossip.mix(self.models)


class Weighs(dog_mpi.Algorithm):
    extra_columns = 1

    def learn(self, gradient, step):
        self.models -= step * gradient
        talks, rows = self.gossip.talks, np.column_stack([self.models, np.ones(len(self.models))])
        self.gossip.send(rows)
        self.gossip.mix(rows)
        if talks:
            self.models[:] = rows[:, :-1] / rows[:, -1:]


class Centralized(dog_mpi.Algorithm):
    talks_to = "everyone"

    def learn(self, gradient, step):
        self.models -= step * self.gossip.mean(gradient)
