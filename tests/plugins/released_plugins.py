"""Users' algorithms, as they were written against release 0.1.0."""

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


class ForgetsModels(dog_mpi.Algorithm):
    state = ("velocity",)

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.velocity = np.zeros_like(models)

    def learn(self, gradient, step):
        self.velocity += (gradient - self.velocity) / 2
        self.gossip.send(self.models)
        self.gossip.mix(self.models, self.velocity, step)


class NeverMixes(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.gossip.send(self.models)


class NeverSends(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.gossip.mix(self.models, gradient, step)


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


class MixesLate(dog_mpi.Algorithm):
    """Its models travel while the next round is scored."""

    state = ("models", "has_sent")

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.has_sent = np.zeros(len(models))

    def learn(self, gradient, step):
        if self.has_sent.all():
            self.gossip.mix(self.models)
        self.models -= step * gradient
        self.gossip.send(self.models)
        self.has_sent[:] = 1


class MixesFirst(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        self.gossip.mix(self.models, gradient, step)
        self.gossip.send(self.models)


class SendsInInit(dog_mpi.Algorithm):
    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        gossip.send(models)

    def learn(self, gradient, step):
        talks = self.gossip.talks
        self.gossip.mix(self.models, gradient, step if talks else step / 2)
        self.gossip.send(self.models)


class Scheduled(dog_mpi.Algorithm):
    """Repeats `calls`, with a word for each round: s sends and m mixes. It goes on learning while a send travels."""

    state = ("models", "rounds", "wide")

    def __init__(self, models, gossip, calls, view=False):
        super().__init__(models, gossip)
        self.calls, self.view, self.rounds = calls.split("-"), view, np.zeros(len(models), dtype=int)
        self.wide = np.zeros((len(models), 1 + models.shape[1]))

    def learn(self, gradient, step):
        self.models -= step * gradient
        self.wide[:, 1:] = self.models
        for call in self.calls[self.rounds[0] % len(self.calls)]:
            if call == "s":
                self.gossip.send(self.wide[:, 1:] if self.view else self.models)
            if call == "m":
                self.gossip.mix(mixed := np.empty_like(self.models))
                self.models += (mixed - self.models) / 2
        self.rounds += 1


class AgreesInInit(dog_mpi.Algorithm):
    talks_to = "everyone"

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        models += gossip.mean(models + 0.25)

    def learn(self, gradient, step):
        self.models -= step * self.gossip.mean(gradient)
