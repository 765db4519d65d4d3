import os
import time
from functools import partial

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from dog_mpi import kernels
from dog_mpi.kernels import definitions
from dog_mpi.kernels.threefry import threefry

SEEDS, NODES, WIDTHS = st.integers(0, 2**63 - 1), st.integers(1, 150), st.integers(1, 90)
compiled_only = pytest.mark.skipif(kernels.KERNELS != "compiled", reason="the kernels were not compiled")


@pytest.mark.skipif("CI" not in os.environ, reason="only CI is sure to have a compiler")
def test_the_kernels_are_compiled():
    assert kernels.KERNELS == "compiled"


def test_threefry_gives_random123s_known_answers():
    counter, key = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], (0xA4093822, 0x299F31D0, 0x082EFA98, 0xEC4E6C89)
    assert threefry(np.array(counter), key).tolist() == [0x59CD1DBB, 0xB8879579, 0x86B5D00C, 0xAC8B6D84]
    assert threefry(np.zeros(4), (0, 0, 0, 0)).tolist() == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]


def scored(module, models, features, labels, counts):
    gradient, results = np.empty_like(models), np.empty((2, 2, len(models)))
    scorer = module.LogisticScorer(models, gradient, 0.01)
    scorer.load(features, labels, counts, *results)
    scorer.score(1)
    return np.column_stack([*results[:, 1], gradient])


@compiled_only
@given(SEEDS, NODES, WIDTHS, st.sampled_from([0, 1e-3, 1, 30, 1e4]))
def test_scoring_matches_its_definition_in_any_row(seed, nodes, width, scale):
    random = np.random.default_rng(seed)
    arrays = (
        scale * random.normal(size=(nodes, width)),
        random.normal(size=(nodes, 2, width)),
        random.choice([-1.0, 1.0], (nodes, 2)),
        random.integers(1, 4, nodes),
    )
    together = scored(kernels, *arrays)
    np.testing.assert_allclose(together, scored(definitions, *arrays), rtol=1e-12, atol=1e-13 * (1 + scale))
    for row in {0, nodes // 2, nodes - 1}:
        assert np.array_equal(together[row], scored(kernels, *(array[row : row + 1] for array in arrays))[0])


@given(SEEDS, NODES, WIDTHS)
def test_mixing_is_a_matrix_product(seed, nodes, width):
    random = np.random.default_rng(seed)
    dense = random.random((nodes, nodes + 3)) * (random.random((nodes, nodes + 3)) < 0.2) + np.eye(nodes, nodes + 3)
    matrix, sent = sparse.csr_array(dense), random.integers(nodes, size=5).astype(np.int32)
    for module in (kernels, definitions):
        table, outbox = random.normal(size=(nodes + 3, width)), np.empty((5, width))
        values, gradient = random.normal(size=(2, nodes, width))
        expected = dense @ np.vstack([values, table[nodes:]]) - 0.3 * gradient
        mixer = module.Mixer(table, matrix.indptr.astype(np.int64), matrix.indices, matrix.data, outbox, sent)
        arriving, table[nodes:] = table[nodes:].copy(), np.nan
        left = np.empty_like(outbox)
        mixer.connect(module.Stopwatch(), partial(np.copyto, left, outbox), partial(np.copyto, table[nodes:], arriving))
        assert mixer.send(values) is values and np.array_equal(left, values[sent])
        mixer.mix(values, gradient, 0.3)
        np.testing.assert_allclose(values, expected, atol=1e-13)


@given(SEEDS, NODES, WIDTHS)
def test_a_gradient_left_to_the_mixer_gives_the_same_bits(seed, nodes, width):
    random = np.random.default_rng(seed)
    models, gradient, spelled_out, left = random.normal(size=(4, nodes, width))
    scorer = kernels.LogisticScorer(models, gradient, 0.01)
    samples = (
        random.normal(size=(nodes, 2, width)),
        random.choice([-1.0, 1.0], (nodes, 2)),
        random.integers(1, 3, nodes),
    )
    scorer.load(*samples, *np.empty((2, 2, nodes)))
    slots = random.permutation(nodes).astype(np.int32)
    mixer = kernels.Mixer(models.copy(), np.arange(nodes + 1), slots, random.random(nodes), models[:0], slots[:0])
    scorer.score_for_mixer(1)
    mixer.mix(left, scorer, 0.3)
    scorer.score(1)
    mixer.mix(spelled_out, gradient, 0.3)
    assert np.array_equal(left, spelled_out)


def drawn(module, nodes, count, width, first, seed):
    features, labels = np.empty((len(nodes), count, width)), np.empty((len(nodes), count))
    drifts = np.sin(np.arange(first, first + count))
    module.draw_synthetic(features, labels, nodes, np.sin(nodes), drifts, first, seed, 1, 0.3, 2.0)
    return np.dstack([features, labels])


@compiled_only
@given(SEEDS, st.integers(1, 20), st.integers(1, 20), WIDTHS, st.integers(0, 2**40))
def test_draws_match_their_definition_and_ignore_their_place(seed, nodes, count, width, first):
    ids = 7 * np.arange(nodes)
    whole = drawn(kernels, ids, count, width, first, seed)
    np.testing.assert_allclose(whole, drawn(definitions, ids, count, width, first, seed), atol=1e-13)
    assert np.array_equal(whole[-1, -1], drawn(kernels, ids[-1:], 1, width, first + count - 1, seed)[0, 0])


@compiled_only
@given(SEEDS, st.integers(1, 20), WIDTHS, st.integers(0, 2**40))
def test_uniform_draws_are_those_of_their_definition(seed, nodes, slots, time):
    compiled, defined = np.empty((2, nodes, 4 * slots))
    kernels.draw_uniform(compiled, 7 * np.arange(nodes), time, seed, 2)
    definitions.draw_uniform(defined, 7 * np.arange(nodes), time, seed, 2)
    assert np.array_equal(compiled, defined)


def test_the_synthetic_stream_has_the_papers_distribution():
    rounds = np.arange(1, 20_001)
    features, labels = oracle.synthetic(3, len(rounds), beta=0.0, variance=4.0)[2]
    noise = features - (labels + 0.5 * np.sin(rounds))[:, None]
    assert stats.kstest(noise.ravel() / 2, "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(np.column_stack([noise, labels]).T) - np.eye(11)).max() < 0.03
    assert set(labels) == {-1, 1} and abs(labels.mean()) < 0.03
    adversarial = oracle.synthetic(3, len(rounds), beta=1.0)[2][0]
    assert stats.kstest(adversarial.ravel() - np.sin(3) + 0.5, "uniform").pvalue > 0.001
    blended = oracle.synthetic(3, len(rounds), beta=0.3, variance=4.0)[2][0]
    np.testing.assert_allclose(blended, 0.3 * adversarial + 0.7 * features, atol=1e-14)


@compiled_only
def test_a_kernel_refuses_arrays_of_another_shape():
    scorer = kernels.LogisticScorer(np.zeros((2, 3)), np.zeros((2, 3)), 0.0)
    with pytest.raises(ValueError, match="shapes"):
        scorer.load(np.zeros((2, 1, 4)), np.zeros((2, 1)), np.ones(2, dtype=np.int64), *np.zeros((2, 1, 2)))


@pytest.mark.parametrize("module", [kernels, definitions])
def test_a_stopwatch_times_the_rounds_that_it_is_told_to(module):
    stopwatch, timed, seen = module.Stopwatch(), [], []

    def record(seconds, waited):
        timed.append(len(seen))
        assert 1e-3 <= waited <= seconds - 1e-3
        return 2

    for steps in ([0.1, 0.2, 0.3, 0.4], [0.5, 0.6, 0.7, 0.8]):
        for step in stopwatch.laps(steps, record):
            stopwatch.wait_for(lambda step=step: seen.append((step, stopwatch.index, stopwatch.is_waiting)))
            stopwatch.wait_for(lambda: time.sleep(1e-3))
            time.sleep(1e-3)
    assert timed == [1, 4, 7] and (stopwatch.index, stopwatch.is_waiting) == (0, False)
    assert seen == [((place + 1) / 10, place % 4, True) for place in range(8)]
