"""Streams and algorithms that the tests name in configs."""

import itertools
import os
import time
from typing import Annotated

import numpy as np

import oracle
from dog_mpi import Algorithm, Loss, Option
from dog_mpi.learning.algorithms.dog import Dog


def paper_stream(node, nodes, rounds=40, shorter_by=0):
    features, labels = oracle.synthetic(nodes, rounds)[node]
    yield from list(zip(features, labels, strict=True))[: rounds - shorter_by * node]


def goes_wrong(node, how, at=50):
    for count in range(10**9):
        if node == 1 and count == at:
            if how == "raises":
                raise RuntimeError("the sensor fell off")
            if how == "hangs":
                time.sleep(600)
            yield [1.0, float("nan")], 1
        yield [1.0, count % 3], count % 2


class ReportsThreads(Dog):
    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        print(f"threads={os.environ.get('OPENBLAS_NUM_THREADS')}/{os.environ.get('OMP_NUM_THREADS')}")


class Rebinds(Dog):
    def learn(self, gradient, step):
        self.models = self.models - step * gradient


def never_the_same(node):
    yield [time.perf_counter_ns()], 1


class Broadcasts(Loss):
    def value(self, scores, labels):
        return abs(scores - labels)

    slope = value


class Breaks(Algorithm):
    """Breaks the rule that its option names."""

    def __init__(self, models, gossip, rule):
        super().__init__(models, gossip)
        self.rule, self.shared, self.words, self.first_node = rule, np.zeros(99), "words", int(self.context.nodes[0])
        self.state = {"absent": ("nothing",), "shared": ("shared",), "text": ("words",), "comma": "models"}.get(
            rule, ()
        )
        self.state = ("first_node",) if rule == "scalar" else self.state

    def share(self):
        if self.rule == "peeks":
            self.context.evaluate(self.models)

    def learn(self, gradient, step):
        gossip, round, is_first = self.gossip, self.context.round, self.first_node == 0
        if self.rule == "late":
            gossip.open(3)
        if self.rule == "mean":
            gossip.mean(gradient)
        if self.rule == "evaluates":
            self.context.evaluate(self.models)
        times = {"more often": 1 + is_first, "alone": is_first, "other rounds": round % 2 == is_first}.get(self.rule, 1)
        for _ in range(times):
            gossip.send(
                self.models[:, 1:] if self.rule == "shape" else self.models,
                *[gradient[:, 0] > 0] * (self.rule == "where"),
            )
            gossip.mix(self.models)


class TwoChannels(Algorithm):
    """A random half of the nodes send their models, and all send their loss at the zero model, in float32."""

    state = ("seen",)

    def __init__(self, models, gossip, share: Annotated[float, Option("of the nodes", above=0, at_most=1)] = 0.5):
        super().__init__(models, gossip)
        self.some, self.losses = gossip.open(models.shape[1], partial=True), gossip.open(1, codec="float32")
        self.sending, self.seen = share, np.zeros((len(models), 1))

    def learn(self, gradient, step):
        self.models -= step * (gradient + 0.01 * self.context.normal(gradient.shape[1], draw=1))
        self.some.send(self.models, self.context.uniform(1)[:, 0] < self.sending)
        self.losses.send(self.seen + self.context.evaluate(0 * self.models)[0][:, None])
        self.some.mix(self.models)
        self.losses.mix(self.seen)

    def node_columns(self):
        return {"seen": self.seen[:, 0]}


class Forgetful(Algorithm):
    velocity = 0

    def learn(self, gradient, step):
        self.velocity = self.velocity / 2 + gradient
        self.models -= step * self.velocity


class ForgetsModels(Algorithm):
    state = ("velocity",)

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.velocity = np.zeros_like(models)

    def learn(self, gradient, step):
        self.velocity += (gradient - self.velocity) / 2
        self.gossip.send(self.models)
        self.gossip.mix(self.models, self.velocity, step)


class AgreesInInit(Algorithm):
    talks_to = "everyone"

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        models += gossip.mean(models + 0.25)

    def learn(self, gradient, step):
        self.models -= step * self.gossip.mean(gradient)


class SendsInInit(Algorithm):
    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        gossip.send(models)

    def learn(self, gradient, step):
        self.gossip.mix(self.models, gradient, step)


class MixesLate(Algorithm):
    def learn(self, gradient, step):
        if self.context.round > 1:
            self.gossip.mix(self.models, gradient, step)
        self.gossip.send(self.models)


class Steps(Algorithm):
    """Its models are the last gradient."""

    talks_to = "nobody"

    def learn(self, gradient, step):
        self.models[:] = gradient


class ScaledLogistic(Loss):
    def __init__(self, factor: Annotated[float, Option("on the loss", above=0)]):
        self.factor = factor

    def value(self, scores, labels):
        return self.factor * np.logaddexp(0, -labels * scores[..., 0])

    def slope(self, scores, labels):
        return self.factor * -labels[..., None] / (1 + np.exp(labels[..., None] * scores))


class PlainSquared(Loss):
    labels = "numbers"

    def value(self, scores, labels):
        return (scores[..., 0] - labels) ** 2 / 2

    def slope(self, scores, labels):
        return scores - labels[..., None]


def with_gaps(node, nodes, rounds=40):
    """Node i sits out every (i + 2)-th round."""
    for number, sample in enumerate(paper_stream(node, nodes, rounds)):
        yield sample if number % (node + 2) else None


CALLS = itertools.count()


def changes_later(node):
    shift = next(CALLS)
    for number in range(80):
        yield [number % 3 + shift * (number >= 50), 1.0], number % 2


def seeded_by_start(node, start):
    random = np.random.default_rng([node, start])
    while True:
        yield random.normal(size=2), random.integers(2)


class SendsTwoThings(Algorithm):
    """In every tenth round, huge numbers follow the models on the same channel."""

    def learn(self, gradient, step):
        self.gossip.send(self.models)
        self.gossip.mix(self.models, gradient, step)
        if self.context.round % 10 == 0:
            self.gossip.send(huge := 1e6 * self.models)
            self.gossip.mix(huge)


class AdoptsAndSendsOthers(Algorithm):
    """DOG, although it sends its adopted models only in every third round, and otherwise twice its models."""

    def __init__(self, models, gossip):
        super().__init__(gossip.adopt(models), gossip)
        self.doubled = gossip.adopt(np.ones_like(models))

    def share(self):
        self.is_plain, self.doubled[:] = self.context.round % 3 == 0, 2 * self.models
        self.gossip.send(self.models if self.is_plain else self.doubled)

    def learn(self, gradient, step):
        self.gossip.mix(self.models, gradient, step if self.is_plain else 2 * step)
        self.models /= 1 if self.is_plain else 2


class Scripted(Algorithm):
    """In `calls`, a, b and p send on three channels, and their capitals mix. The round is scored at the bar.

    Channel b carries 3 numbers in float32. On p, which is partial, a random half of the nodes send.
    """

    state = ("models", "narrow")

    def __init__(self, models, gossip, calls):
        super().__init__(models, gossip)
        self.in_share, self.in_learn = (part.split() for part in calls.split("|"))
        self.narrow = np.ones((len(models), 3))
        self.channels = {"a": gossip, "b": gossip.open(3, codec="float32")}
        if "p" in calls:
            self.channels["p"] = gossip.open(models.shape[1], partial=True)

    def call(self, calls):
        for call in calls:
            channel, rows = self.channels[call.lower()], self.narrow if call in "bB" else self.models.copy()
            if call.isupper():
                channel.mix(rows)
                self.models += 0 if call == "B" else (rows - self.models) / 4
            else:
                channel.send(rows, self.context.uniform(1)[:, 0] < 0.5 if call == "p" else None)

    def share(self):
        self.call(self.in_share)

    def learn(self, gradient, step):
        self.call(self.in_learn)
        self.models -= step * gradient


def linear_decay(round, rounds, floor=0.0):
    return max(1 - round / rounds, floor)
