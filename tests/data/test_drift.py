"""The drifting source: its path's length, and that the path is the best common model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.config.resolve import resolve
from dog_mpi.data.streams.drift import DriftStream


def stream_of(*words, nodes=5, hosted=None, regression=False, first_round=0):
    config = resolve(load_config({"nodes": nodes, "data.source": "drift"}, words))
    hosted, rounds = np.arange(nodes) if hosted is None else np.array(hosted), config.generated_rounds
    return DriftStream(config.data, hosted, config.seed, nodes, rounds, config.loss.l2, regression, first_round)


@given(st.integers(30, 500), st.floats(0, 1), st.integers(0, 29), st.integers(2, 9))
def test_the_path_has_the_stated_length_and_jumps(rounds, share, jumps, features):
    length = round(2 * share * (jumps or rounds - 1), 3)
    words = f"rounds={rounds}", f"data.path_length={length}", f"data.jumps={jumps}", f"data.features={features}"
    moves = np.linalg.norm(np.diff(stream_of(*words).true_path(0, rounds), axis=0), axis=1)
    assert moves.sum() == pytest.approx(length, rel=1e-9, abs=1e-9)
    assert np.count_nonzero(moves) == (jumps or rounds - 1) * (length > 0)


def fit(features, labels, regression, l2):
    def objective(model):
        scores = features @ model
        losses = (scores - labels) ** 2 / 2 if regression else np.logaddexp(0, -labels * scores)
        slopes = scores - labels if regression else -labels * expit(-labels * scores)
        return losses.mean() + l2 / 2 * model @ model, slopes @ features / len(labels) + l2 * model

    return minimize(objective, np.zeros(features.shape[1]), jac=True).x


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("heterogeneity", [0, 1])
def test_a_fit_to_many_samples_of_one_round_finds_the_path(regression, heterogeneity):
    words = "rounds=9", "data.batch=60000", "data.features=5", "loss.l2=0.05", f"data.heterogeneity={heterogeneity}"
    stream = stream_of(*words, nodes=3, regression=regression)
    block, best = stream.read_rounds(4, 1), stream.true_path(4, 1)[0]
    pooled = fit(block.features.reshape(-1, 5), block.labels.ravel(), regression, 0.05)
    assert np.linalg.norm(pooled - best) < 0.02
    own = fit(block.features[0], block.labels[0], regression, 0.05)
    cosine = own @ best / np.linalg.norm(own)
    assert cosine == pytest.approx(1 / np.hypot(1, heterogeneity), abs=0.02)


@pytest.mark.parametrize("regression", [False, True])
def test_a_sample_depends_only_on_the_seed_the_node_and_its_number(regression):
    words = "rounds=40", "data.batch=3", "data.heterogeneity=0.5", "data.features=13"
    whole = stream_of(*words, regression=regression).read_rounds(0, 40)
    part = stream_of(*words, hosted=[4, 1], regression=regression, first_round=7).read_rounds(4, 5)
    assert np.array_equal(part.features, whole.features[[4, 1], 33:48])
    assert np.array_equal(part.labels, whole.labels[[4, 1], 33:48])
    assert not np.isin(stream_of(*words, "seed=1").read_rounds(0, 40).features, whole.features).any()


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_run_tracks_the_path(run, loss):
    words = "rounds=1500", "data.path_length=2", "data.heterogeneity=0.3", f"loss.name={loss}"
    result = run("nodes=16", "data.source=drift", "step.size=0.03", "regret.static=false", *words)
    first, last = stream_of(*words, nodes=16).true_path(0, 1500)[[0, -1]]
    assert np.linalg.norm(result.models.mean(axis=0) - last) < 0.4 < 1.5 < np.linalg.norm(first - last)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.jumps=2"], "at least 5 moves.*data.jumps"),
        (["data.jumps=9", "rounds=9"], "more than 9 rounds"),
        (["data.features=3", "data.heterogeneity=1"], "at least 4"),
        (["loss.l2=0.5"], "loss.l2 below 0.18"),
        (["loss.name=softmax"], "logistic or squared"),
        (["data.path=a.csv"], "different sources"),
    ],
)
def test_an_impossible_drift_is_refused(run, words, message):
    with pytest.raises(InputError, match=message):
        run("nodes=2", "data.source=drift", *words)
