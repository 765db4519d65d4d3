"""Streams and algorithms that the tests name in configs."""

import os
import time

import oracle

from dog_mpi import Algorithm, Loss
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


class Centralized(Algorithm):
    talks_to = "everyone"

    def learn(self, gradient, step):
        self.models -= step * self.gossip.mean(gradient)
