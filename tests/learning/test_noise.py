"""Local differential privacy."""

import json
import math
from decimal import Decimal, localcontext
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import curious_neighbour
import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.learning import noise
from dog_mpi.learning.noise import gaussian_deviation, gaussian_epsilon

STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
GRADIENTS = "algorithm=plugins_for_tests:Steps", "loss.l2=0", "rounds=1", "regret.static=false"


def test_the_noise_meets_the_reference(shared):
    reference = json.loads((shared / "reference/methods.json").read_text())
    for epsilon, deviation in list(reference["gaussian_noise_for_sensitivity_1_at_delta_1e-5"].items())[1:]:
        assert gaussian_deviation(float(epsilon), 1e-5) == pytest.approx(deviation, rel=1e-6)


@given(st.floats(0.05, 30), st.sampled_from([1e-3, 1e-5, 1e-8]))
def test_the_noise_is_just_enough(epsilon, delta):
    s = gaussian_deviation(epsilon, delta)
    start = 0.5 + epsilon * s * s  # Beyond it, one density exceeds e^epsilon times the other.
    excess = integrate.quad(
        lambda x: stats.norm.pdf(x, 1, s) - np.exp(epsilon) * stats.norm.pdf(x, 0, s), start, start + 9 * s, epsabs=0
    )
    assert excess[0] == pytest.approx(delta, rel=1e-6) and gaussian_epsilon(s, delta) == pytest.approx(epsilon)


def log_delta(epsilon, deviation):
    """By an integral of positive terms, in which nothing cancels: that of 1 - exp(epsilon - the privacy loss)."""
    with localcontext(prec=80):
        start = float(Decimal(epsilon) * Decimal(deviation) - 1 / (2 * Decimal(deviation)))
    share = integrate.quad(
        lambda x: math.exp(-start * x - x * x / 2) * -math.expm1(-x / deviation), 0, 12, epsabs=0, epsrel=1e-11
    )[0]
    return stats.norm.logpdf(start) + math.log(share)


@pytest.mark.parametrize("epsilon", [1e-9, 1e-4, 1, 32, 1e4, 1e16, 1e18])
def test_delta_is_never_exceeded_even_by_rounding(epsilon):
    for delta in (0.5, 1e-5, 1e-12, 1e-30, 1e-200, 5e-324):
        deviation = gaussian_deviation(epsilon, delta)
        assert log_delta(epsilon, deviation) < math.log(delta) + 1e-8
        assert epsilon > 1e4 or log_delta(epsilon, 0.99 * deviation) > math.log(delta)  # Little is wasted.


@pytest.mark.parametrize("epsilon", [32, 1e3, 1e4])
def test_the_noise_reaches_as_far_as_any_epsilon_needs(monkeypatch, epsilon):
    """A change of sample is 1 / s deviations, and the noise must be able to undo it from wherever it is likely to be.

    Entropy that begins with k zeros has the chance 2^-k, and a radius beyond r has the chance exp(-r^2 / 2).
    """
    needed = 1 / gaussian_deviation(epsilon, 1e-5) - special.ndtri(1e-10)
    draws = math.ceil(needed**2 / 2 / math.log(256))
    words = iter([0x00FF << 48] * draws + [1 << 63, 0])  # Each of the first has 8 leading zeros. The angle is 0.

    def urandom(size):
        return np.array([next(words) for _ in range(size // 8)], dtype=np.uint64).tobytes()

    monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=urandom))
    radius = np.linalg.norm(noise.secret_normal((2,)))
    assert radius > needed and stats.rayleigh.logsf(radius) == pytest.approx((8 * draws + 1) * math.log(0.5))


def test_the_noise_is_normal_in_its_tail_too(monkeypatch):
    monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=np.random.default_rng(0).bytes))
    values = noise.secret_normal((2_000_000,))
    edges = [-np.inf, *np.arange(-4.25, 4.3, 0.25), np.inf]
    assert stats.chisquare(np.histogram(values, edges)[0], len(values) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3


@pytest.mark.parametrize("batch", [1, 4])
def test_gradients_are_clipped_one_by_one_and_get_fresh_noise(run, batch):
    words = *GRADIENTS, "nodes=5000", f"data.batch={batch}", "privacy.clip=0.5"
    halves = np.array([-y[:, None] * a / 2 for a, y in oracle.synthetic(5000, 1, batch=batch)])
    clipped = (halves * np.minimum(1, 0.5 / np.linalg.norm(halves, axis=2, keepdims=True))).mean(axis=1)
    np.testing.assert_allclose(run(*words, "privacy.epsilon=1e16").models, clipped, atol=1e-6)
    first, second = ((run(*words, "privacy.epsilon=4").models - clipped).ravel() * batch for _ in range(2))
    # With 50,000 values, each limit is over six standard errors away.
    assert first.std() == pytest.approx(1.08116185, rel=0.02) and abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert stats.kstest(first / 1.08116185, "norm").statistic < 0.015


def test_a_curious_neighbour_recovers_a_sample_unless_there_is_noise():
    plain, noisy = curious_neighbour.attack(None), curious_neighbour.attack(1)
    assert plain.cosine > 1 - 1e-9 and plain.right == 1
    assert 0.5 < noisy.right < curious_neighbour.best_guess(1) + 0.03 < curious_neighbour.guaranteed(1)
    assert abs(noisy.cosine) < 0.1


def test_a_resume_that_repeats_rounds_is_refused_or_accounted(run):
    words = "nodes=3", "rounds=60", "privacy.epsilon=4", *STOP_SOON
    clean = dog_mpi.resume(run(*words).folder, "checkpoint.wall_seconds=null").summary
    assert (clean["privacy"]["epsilon"], clean["privacy"]["repeatable"]) == (4, False) and "bit for bit" in clean[
        "notes"
    ][-1]
    folder = dog_mpi.resume(run(*words).folder).folder
    (max((folder / "checkpoints").iterdir()) / "manifest.json").write_text("")
    with pytest.raises(InputError, match="another noisy look"):
        dog_mpi.resume(folder)
    privacy = dog_mpi.resume(folder, "privacy.allow_repeats=true", "checkpoint.wall_seconds=null").summary["privacy"]
    assert privacy["looks"] == 2 and gaussian_deviation(privacy["epsilon"], 1e-5) == pytest.approx(1.08116185 / 2**0.5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["algorithm=auto"], "no noise"),
        (["privacy={epsilon: 1e-25, delta: 1e-25}"], "privacy.epsilon must be from"),
        (["privacy.epsilon=1e30"], "privacy.epsilon must be from"),
        (["privacy.clip=1e-200"], "privacy.clip must be from"),
        (["data.path=site-{node}.csv"], "data.standardize=false"),
        (["data={path: a.csv, standardize: false, missing: mean}"], "data.missing=zero"),
        (["privacy.report_losses=false", "regret.global_loss=true"], "forbids"),
    ],
)
def test_what_would_leak_is_refused(run, words, message):
    with pytest.raises(InputError, match=message):
        run("privacy.epsilon=1", *words)
