"""Under privacy, no sample moves a gradient by more than the clip allows, whatever its numbers."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import dog_mpi
from dog_mpi import kernels
from dog_mpi.arrays import SparseRows
from dog_mpi.comm.startup import world
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.kernels import definitions
from dog_mpi.learning.losses import LOSSES, Squared
from dog_mpi.learning.models.base import HostedNodes
from dog_mpi.learning.models.linear import Linear
from dog_mpi.learning.models.own import OwnModel
from models_for_tests import Tanh

SIZES = [0, 1e-170, 1.5e-162, 1, 1e150, 1.3e154, 1e200, 1.7e308, np.inf, np.nan]
CLIP_ONLY = {"epsilon": 1e16, "clip": 0.5}  # The noise has a deviation under 1e-8.


def gradient_of(scorer, samples, outputs=1):
    scorer.load(samples, *np.zeros((2, 1, len(samples.counts))), np.zeros((*samples.labels.shape, outputs)))
    with np.errstate(all="ignore"):
        scorer.score(0)
    return scorer.gradient


def hosted(nodes):
    return HostedNodes(np.arange(nodes), np.empty((nodes, 0)), 0, kernels.Clock())


def is_within(gradient, clip):
    """In exact arithmetic."""
    return np.isfinite(gradient).all() and sum(Fraction(x) ** 2 for x in gradient) <= Fraction(clip * (1 + 1e-12)) ** 2


@pytest.mark.parametrize("clip", [1e-100, 1e-12, 1, 1e100])
@pytest.mark.parametrize("kind", ["compiled", "sparse", "numpy", "neural"])
@pytest.mark.parametrize("name", LOSSES)
def test_any_samples_gradient_is_finite_and_within_the_clip(name, kind, clip):
    feature, other, model = np.array(list(product(SIZES, SIZES[:8], [0, 1]))).T
    nodes, outputs = len(feature), 3 if name == "softmax" and kind != "neural" else 1
    labels = other if name == "squared" else np.full(nodes, 0.0 if name == "softmax" else -1.0)
    rows = np.column_stack([feature, -feature, feature if name == "squared" else other])
    samples = Samples(rows[:, None], labels[:, None].copy(), np.ones(nodes, dtype=np.int64))
    if kind == "sparse":
        starts = 3 * np.arange(nodes)[:, None] + [0, 3]
        entries = SparseRows(starts, np.tile(np.arange(3), nodes), rows.ravel(), 3, False)
        samples = SparseSamples(entries, samples.labels, samples.counts)
    if kind == "neural":
        family, models = OwnModel(Tanh(3, 1), 3, 1, seed=0), np.outer(model, np.arange(1, 9))
        scorer = family.scorer(models, LOSSES[name](), 0.0, 1, clip, hosted(nodes))
    else:
        models, module = np.outer(model, np.arange(3 * outputs) + 2), definitions if kind == "numpy" else kernels
        scorer = module.Scorer(models, LOSSES[name](), 0.0, outputs, 1, clip, name, None)
    assert all(is_within(gradient, clip) for gradient in gradient_of(scorer, samples, outputs).tolist())


class Normalised(Squared):
    """Its samples meet in one maximum."""

    def slope(self, scores, labels):
        slopes = super().slope(scores, labels)
        return slopes / max(1, np.abs(slopes).max())


class Overflowing(Squared):
    def slope(self, scores, labels):
        return np.vectorize(math.sinh)(super().slope(scores, labels))


@pytest.mark.parametrize("loss", [Normalised, Overflowing])
def test_in_a_users_loss_a_sample_leaves_the_others_alone(loss):
    sums = []
    for target in (1.0, 1e9):
        labels = np.ones((2, 10))
        labels[0, 0] = target
        samples = Samples(np.ones((2, 10, 1)), labels, np.array([10, 10]))
        scorer = Linear(1, 1).scorer(np.zeros((2, 1)), loss(), 0.0, 10, 0.5, hosted(2))
        sums.append(10 * gradient_of(scorer, samples)[:, 0])
    assert sums[0].tolist() == [-5, -5] and abs(sums[1][0] + 5) <= 2 * 0.5 and sums[1][1] == -5


@pytest.mark.parametrize("loss", ["squared", "test_clipping:Overflowing"])
def test_a_run_and_a_learner_outlast_huge_samples(run, write, loss):
    rows = [(1.0, 1.0), (1e308, 1.0), (1.0, -1e308), (1e160, 1e160), (1e100, 1.0), (1.0, 1.0)]
    keys = {"loss": {"name": loss, "l2": 0}, "privacy": CLIP_ONLY, "step": {"size": 0.3}}
    path = write("a.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    data = {"path": path, "standardize": False, "intercept": False}
    in_run = run("nodes=1", "output.models_every=1", "privacy.report_losses=false", data=data, **keys).history.values()
    with dog_mpi.Learner(world(), 1, **keys) as learner:
        in_learner = [(learner.learn_one([x], y), learner.model)[1] for x, y in rows]
    for models in (list(in_run), in_learner):
        moves = np.abs(np.diff(np.ravel(models), prepend=0))
        assert len(moves) == len(rows) and moves.max() == pytest.approx(0.3 * 0.5)


@pytest.mark.parametrize(("weight", "norm"), [(0, 0), (0.25, 0.125), (3, 0.5), (1e100, 0.5)])
def test_a_weight_counts_before_the_clip(weight, norm):
    with dog_mpi.Learner(world(), 2, privacy=CLIP_ONLY, step={"size": 0.3}) as learner:
        learner.learn_one([0.6, 0.8], 1, w=weight)
        np.testing.assert_allclose(learner.model, 0.3 * norm * np.array([0.6, 0.8]), atol=1e-7)
