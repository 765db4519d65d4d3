"""Runs on float32 models, against the same runs on float64 ones. The perceptron stands in for a PyTorch module."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import dog_mpi
import oracle
from dog_mpi import kernels
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import TAKEN, combine, descend
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class
from dog_mpi.learning.models.mlp import Mlp
from helpers.cases import named, variants

SHORT = "nodes=6", "rounds=16", "step.size=0.1", "model={name: mlp, hidden: [3]}", "gossip.codec=none"
NEURAL = [name for name in ALGORITHMS if not algorithm_class(name).needs_convex_model]
DENSE = "topology=complete"


class Doubles(dog_mpi.Algorithm):
    """It knows of no type but float64."""

    talks_to = "both"
    state = ("models", "sums")

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.sums, self.mixed = np.zeros((2, *models.shape))
        self.partial = gossip.open(models.shape[1], partial=True)

    def learn(self, gradient, step):
        gradient = (gradient + self.context.evaluate(self.models + self.sums / 100)[1].astype(float)) / 2
        combine(self.sums, 0.5, self.sums, 0.5, gradient)
        self.gossip.send(self.models)
        self.gossip.mix(self.mixed, self.sums, step)
        combine(self.sums, 0.9, self.sums, 0.1, self.partial.send(self.sums, self.context.nodes % 2 == 0))
        self.partial.mix(self.sums)
        self.gossip.send(self.mixed)
        self.gossip.mix(self.models, gradient, step)
        descend(self.models, np.tile(self.gossip.mean(self.sums).astype(float), (len(gradient), 1)), step)


class Median(dog_mpi.Rule):
    def mix(self, own, rows, weights):
        return np.median(np.vstack([own, rows]).astype(float), axis=0)


class Shift(dog_mpi.Attack):
    def send(self, row):
        return np.full(len(row), 0.1) + row


@pytest.fixture
def run_in(run, monkeypatch):
    def run_in(row_type, *words):
        monkeypatch.setattr(Mlp, "row_type", np.dtype(row_type))
        return run(*SHORT, *words)

    return run_in


def stored_types(result):
    with np.load(result.folder / "models/rank-0.npz") as stored:
        return {name: stored[name].dtype for name in stored if name.startswith("algorithm.") and stored[name].ndim}


def assert_alike(run_in, *words):
    single, double = run_in("float32", *words), run_in("float64", *words)
    assert np.array_equal(single.models, single.models.astype(np.float32))
    np.testing.assert_allclose(single.models, double.models, atol=3e-6)
    sent = [one.summary["communication"]["model_bytes"] for one in (single, double)]
    assert 2 * sent[0] == sent[1]
    return single


@pytest.mark.parametrize("name", NEURAL)
def test_every_algorithm(run_in, name):
    types = stored_types(assert_alike(run_in, *named(name)))
    assert {name for name in types if types[name] == np.float64} <= {
        "algorithm.vectors",
        "algorithm.stepped",
        "algorithm.last_steps",
    }


@pytest.mark.parametrize(
    "words",
    [
        *([words] for _, words in variants("dog")),
        ["topology=one-peer-exponential"],
        ["topology=random-matching"],
        ["algorithm=mirror-descent", "domain=simplex"],
        ["algorithm=exact-diffusion", "gossip.steps=2"],
        ["algorithm=cog", "liars={nodes: [1], attack: flip}"],
        [DENSE, "gossip.rule=trimmed-mean", "liars={nodes: [1], attack: noise}"],
        [DENSE, "gossip.rule=nearest", "liars={nodes: [1], attack: constant, scale: 1e100}"],
        [DENSE, "gossip.rule=trust", "gossip.delay=1", "liars={nodes: [1], attack: pull}"],
        [DENSE, f"gossip.rule={__file__}:Median", "liars.nodes=[1]", f"liars.attack={__file__}:Shift"],
        [f"algorithm={__file__}:Doubles"],
        [f"algorithm={__file__}:Doubles", "gossip.delay=2"],
    ],
    ids=lambda words: " ".join(words).replace(__file__, ""),
)
def test_every_route_rule_and_domain_and_users_float64_arrays(run_in, words):
    assert_alike(run_in, *words)


def test_the_codec_float32_changes_nothing(run_in):
    plain, coded = run_in("float32"), run_in("float32", "gossip.codec=float32")
    assert np.array_equal(plain.models, coded.models)
    assert np.array_equal(plain.rounds["model_bytes"], coded.rounds["model_bytes"])


@pytest.mark.parametrize(("before", "after"), [("float64", "float32"), ("float32", "float64")])
@pytest.mark.parametrize(
    "words", [["algorithm=push-sum", "gossip.delay=2"], ["algorithm=tracking"], ["gossip.rule=trust"]], ids=str
)
def test_a_run_goes_on_from_one_in_the_other_type(run_in, words, before, after):
    going_on = *words, f"start_from={run_in(before, *words).folder}", "seed=1"
    np.testing.assert_allclose(run_in(after, *going_on).models, run_in(before, *going_on).models, atol=3e-6)


# Long runs, in which the gradients cancel over the nodes. Their mean must then stay where it is.

NODES, WIDTH = 6, 64
RING = sparse.csr_array(oracle.metropolis(nx.cycle_graph(NODES)))  # In float32, three thirds are 1 + 3e-8.
LINKS = Links(RING.indptr.astype(np.int64), RING.indices, RING.data, [], [], [], [], np.zeros(0, dtype=np.int32), 12)


def drift_of(make_round, rounds, noise, vectors=1):
    """The largest move of the nodes' mean, for parameters of about 1.5; and the models."""
    random, clock = np.random.default_rng(0), kernels.Clock()
    start = random.uniform(1.2, 1.8, WIDTH).astype(np.float32)
    halves = noise * random.normal(size=(997, NODES // 2, WIDTH)).astype(np.float32)
    gradients, models = np.concatenate([halves, -halves], axis=1), np.tile(start, (NODES, 1))
    mixer = kernels.Mixer(LINKS, width := vectors * WIDTH, kernels.Meter(clock), None, models.dtype)
    play = make_round(models, kernels.Channel([mixer], clock, (NODES, width), pytest.fail, row_type=models.dtype))
    for _, place in zip(clock.rounds([1.0] * rounds, lambda _: rounds), random.integers(997, size=rounds), strict=True):
        play(gradients[place])
    return np.abs(models.mean(axis=0, dtype=float) - start).max(), models


def of_algorithm(name):
    def make_round(models, channel):
        algorithm = algorithm_class(name)(models, SimpleNamespace(adopt=np.asarray, send=channel.send, mix=channel.mix))
        return lambda gradient: (algorithm.share(), algorithm.learn(gradient, 0.5))

    return make_round


def taken_step(models, channel):
    return lambda gradient: (channel.send(models), descend(models, gradient, 0.5), channel.mix(models, TAKEN, 1))


def pull_of_the_queued_route(models, channel):
    heard = Heard(sent := models.copy(), sent, *LINKS[:3])
    return lambda step: (
        combine(sent, 1, models),
        descend(models, step, 0.5),
        kernels.add_differences(models, heard, 1),
    )


@pytest.mark.parametrize("make_round", [of_algorithm("dog"), taken_step, pull_of_the_queued_route])
def test_mixing_keeps_the_mean_and_equal_models(make_round):
    # Weights rounded to float32 would move it by 6e-3. Unbiased rounding moves it by 1e-5, with the root of the rounds.
    assert drift_of(make_round, 100_000, 0.01)[0] < 3e-5
    drift, models = drift_of(make_round, 100, 0)
    assert drift == 0 and not np.ptp(models, axis=0).any()


@pytest.mark.parametrize("name", ["exact-diffusion", "admm", "tracking"])
def test_methods_with_a_correction_do_not_add_up_their_rounding(name):
    # With all their arrays in float32, the first two would move by 0.03 or more.
    assert drift_of(of_algorithm(name), 20_000, 0.01, algorithm_class(name).vectors_sent)[0] < 2e-3
