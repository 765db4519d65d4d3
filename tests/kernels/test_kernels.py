import os
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import oracle
from dog_mpi import kernels
from dog_mpi.arrays import SparseRows
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import check, definitions
from dog_mpi.kernels.definitions.counting import SCORE_BINS
from dog_mpi.kernels.definitions.mixing import LONG_ROW
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.kernels.threefry import threefry
from dog_mpi.learning.losses import LOSSES, Weighted

SEEDS, NODES, WIDTHS = st.integers(0, 2**63 - 1), st.integers(1, 150), st.integers(1, 90)
compiled_only = pytest.mark.skipif(kernels.KERNELS != "compiled", reason="the kernels were not compiled")


def connect(module, mixer, begin, test=lambda: True):
    mixer.connect(module.Transfer(module.Clock(), begin, test, test))


@pytest.mark.skipif("CI" not in os.environ, reason="only CI is sure to have a compiler")
def test_the_kernels_are_compiled():
    assert kernels.KERNELS == "compiled"


def test_threefry_gives_random123s_known_answers():
    counter, key = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], (0xA4093822, 0x299F31D0, 0x082EFA98, 0xEC4E6C89)
    assert threefry(np.array(counter), key).tolist() == [0x59CD1DBB, 0xB8879579, 0x86B5D00C, 0xAC8B6D84]
    assert threefry(np.zeros(4), (0, 0, 0, 0)).tolist() == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]


def samples(random, nodes, width, name, batch, uneven):
    """Two rounds."""
    outputs = 3 if name == "softmax" else 1
    labels = {
        "logistic": random.choice([-1.0, 1.0], (nodes, 2 * batch)),
        "squared": random.normal(size=(nodes, 2 * batch)),
    }
    bounds = np.sort(random.integers(2 * batch + 1, size=(nodes, 3)) * [0, 1, 1]) if uneven else None
    counts = bounds[:, -1].copy() if uneven else random.integers(2 * batch + 1, size=nodes)
    features = random.normal(size=(nodes, 2 * batch, width)) * (random.random((nodes, 2 * batch, width)) < 0.7)
    return Samples(
        features, labels.get(name, random.integers(3, size=(nodes, 2 * batch)) * 1.0), counts, bounds
    ), outputs


def scorer_of(module, models, loaded, name, outputs=1, batch=1, clip=None, weights=None):
    loss = LOSSES[name]() if weights is None else Weighted(LOSSES[name](), weights)
    scorer = module.Scorer(models, loss, 0.01, outputs, batch, clip, name, weights)
    results, scores = np.zeros((2, 2, len(models))), np.zeros((*loaded.labels.shape, outputs))
    scorer.load(loaded, *results, scores)
    return scorer, results, scores


def scored(module, models, loaded, *arguments):
    scorer, results, scores = scorer_of(module, models, loaded, *arguments)
    scorer.score(1)
    points = np.stack([models / 2, -models], axis=1)
    losses, gradient = np.empty(points.shape[:2]), np.empty_like(points)
    scorer.evaluate(1, points, losses, gradient)
    is_asked = np.arange(2) < np.arange(len(models))[:, None] % 3  # A node may have no point, one or two.
    found = scorer.losses_at(1, points[is_asked], np.append(0, is_asked.sum(axis=1).cumsum()))
    np.testing.assert_allclose(found, losses[is_asked], rtol=1e-13)
    real = loaded.real[..., None]
    parts = *results[:, 1], scorer.gradient, scores * real, losses, gradient
    return np.column_stack([part.reshape(len(models), -1) for part in parts])


@compiled_only
@pytest.mark.parametrize("name", LOSSES)
@given(SEEDS, NODES, WIDTHS, st.sampled_from([0, 1e-3, 1, 30, 1e4]), st.sampled_from([1, 1, 3]), st.integers(0, 7))
def test_scoring_matches_its_definition_in_any_row(name, seed, nodes, width, scale, batch, extras):
    random = np.random.default_rng(seed)
    loaded, outputs = samples(random, nodes, width, name, batch, uneven=extras == 1)
    models = scale * random.normal(size=(nodes, outputs * width))
    weights = random.uniform(0.5, 2, max(outputs, 2)) if extras == 2 and name != "squared" else None
    arguments = name, outputs, batch, 0.5 if extras == 3 else None, weights
    together = scored(kernels, models, loaded, *arguments)
    np.testing.assert_allclose(
        together, scored(definitions, models, loaded, *arguments), rtol=1e-10, atol=1e-12 * (1 + scale)
    )
    for row in (slice(at, at + 1) for at in {0, nodes // 2, nodes - 1}):
        own = Samples(
            loaded.features[row],
            loaded.labels[row],
            loaded.counts[row],
            None if loaded.bounds is None else loaded.bounds[row],
        )
        assert np.array_equal(together[row], scored(kernels, models[row], own, *arguments))


@compiled_only
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("width, batch", [(3, 150), (300, 9), (2500, 2)])
def test_batches_that_outgrow_a_tile_are_scored_whole(name, width, batch):
    random = np.random.default_rng(0)
    loaded, outputs = samples(random, 6, width, name, batch, uneven=True)
    arguments = random.normal(size=(6, outputs * width)) / width, loaded, name, outputs, batch
    np.testing.assert_allclose(scored(kernels, *arguments), scored(definitions, *arguments), rtol=1e-10, atol=1e-12)


@compiled_only
@pytest.mark.parametrize("name", LOSSES)
@given(SEEDS, st.integers(1, 5), WIDTHS, st.integers(1, 3), st.booleans(), st.sampled_from([0.1, 100, 150]))
def test_lazy_steps_on_sparse_rows_are_the_dense_steps(name, seed, nodes, width, batch, intercept, step):
    random = np.random.default_rng(seed)
    loaded, outputs = samples(random, nodes, width + intercept, name, batch, uneven=seed % 2)
    loaded.features[..., width:] = 1
    matrix = sparse.csr_array(loaded.features[..., :width].reshape(-1, width))
    starts = matrix.indptr[np.arange(nodes)[:, None] * 2 * batch + np.arange(2 * batch + 1)].astype(np.int64)
    rows = SparseRows(starts, matrix.indices, matrix.data, width + intercept, intercept)
    first, found = random.normal(size=(nodes, outputs * (width + intercept))), []
    thin = SparseSamples(rows, loaded.labels, loaded.counts, loaded.bounds)
    for module, own in ((kernels, thin), (definitions, thin), (definitions, loaded)):
        scorer, results, _ = scorer_of(module, models := first.copy(), own, name, outputs, batch)
        scorer.apply_scales()
        for index in (0, 1):
            scorer.score_factored(index)
            module.descend(models, scorer.factored, step)
        found.append(np.column_stack([models * scorer.scales[:, None], *results[0]]))
    for one in found[:2]:
        np.testing.assert_allclose(one, found[2], rtol=1e-8, atol=1e-9)


def links_of(dense, sent):
    matrix, extra = sparse.csr_array(dense), dense.shape[1] - len(dense)
    return Links(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, [1], [extra], [1], [len(sent)], sent, 7)


@given(SEEDS, st.integers(2, 150), WIDTHS)
def test_mixing_is_a_matrix_product_and_is_charged(seed, nodes, width):
    random = np.random.default_rng(seed)
    dense = random.random((nodes, nodes + 3)) * (random.random((nodes, nodes + 3)) < 0.2) + np.eye(nodes, nodes + 3)
    links, arriving = links_of(dense, random.integers(nodes, size=5).astype(np.int32)), random.normal(size=(3, width))
    for module in (kernels, definitions):
        values, gradient = random.normal(size=(2, nodes, width))
        table, meter, log = np.vstack([values, arriving]), module.Meter(module.Clock()), np.zeros((1, 3), dtype=int)
        mixer, left = module.Mixer(links, width, meter), []
        connect(
            module,
            mixer,
            lambda mixer=mixer, left=left: left.append(mixer.outbox.view(float).copy()),
            lambda mixer=mixer: np.copyto(mixer.inbox.view(float), arriving) or True,
        )
        meter.load(log)
        assert mixer.send(values, None, 0, 1, 0) is values and np.array_equal(left[0], values[links.sent])
        mixer.mix(values, gradient, 0.3)
        np.testing.assert_allclose(values, dense @ table - 0.3 * gradient, atol=1e-13)
        assert log.tolist() == [[7, 7 * 8 * width, 5 * 8 * width]] and (meter.messages, meter.bytes) == (7, 56 * width)
        module.add_differences(out := gradient.copy(), Heard(table[:nodes], table, *links[:3]), 0.5)
        expected = gradient + 0.5 * (dense @ table - dense.sum(axis=1)[:, None] * table[:nodes])
        np.testing.assert_allclose(out, expected, atol=1e-12)


@compiled_only
@given(SEEDS, st.integers(1, 12), st.integers(1, 21), st.integers(0, 5))
def test_the_rules_equal_their_definitions_whatever_they_hear(seed, nodes, width, dropped):
    random = np.random.default_rng(seed)
    links = links_of(random.random((nodes, nodes + 9)) * (random.random((nodes, nodes + 9)) < random.random()), [])
    edges, own = len(links.slots), 1.0 * random.integers(3, size=(nodes, width))
    table = 1.0 * random.integers(3, size=(nodes + 9, width))  # Whole numbers make ties.
    table[random.integers(nodes + 9, size=5), random.integers(width, size=5)] = np.nan, np.inf, -np.inf, 1e300, -1e200
    heard = Heard(own, table, links.starts, links.slots, links.weights * (random.random(edges) < 0.8))
    radii, limits, first, found = 3 * random.random(nodes), 3 * random.random(edges), random.random((edges, width)), []
    for module in (kernels, definitions):
        trimmed, limited, sums, points = own.copy(), own.copy(), first.copy(), np.empty((edges, width))
        weights, distances = np.empty((2, edges))
        with np.errstate(all="ignore"):
            module.add_trimmed_means(trimmed, heard, dropped, 0.5)
            module.drop_farthest(weights, heard, dropped)
            module.move_towards(points, distances, heard, 0.5, radii)
            usable = heard._replace(weights=heard.weights * np.isfinite(distances))
            module.add_limited_differences(limited, [(first / 2, 2 * limits, 0.7), (sums, limits, 0.9)], usable, 0.5)
            module.add_differences(squares := own.copy(), usable, 0.05, True)
        found.append([trimmed, squares, weights, points, limited, sums, distances])
        assert all(np.abs(array).max(initial=0) < 100 for array in found[-1][:-1])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


class BrokenRule(Exception):
    pass


def refuse(rule, *details):
    raise BrokenRule(rule)


def use_channel(module, seed, nodes, options):
    """A random series of calls, right and wrong. Returns what each gave, and all arrays after it."""
    random, clock, width, seen = np.random.default_rng(seed), module.Clock(), 3, []
    links = links_of(random.random((nodes, nodes + 1)), np.zeros(1, dtype=np.int32))
    mixer = module.Mixer(links, width, module.Meter(clock))
    # The one neighbour answers with the negative of what it is sent.
    connect(module, mixer, lambda: np.negative(mixer.outbox.view(float), mixer.inbox.view(float)))
    channel = module.Channel([mixer], clock, (nodes, width), refuse, **options)
    arrays = [channel.adopt(one) for one in random.normal(size=(2, nodes, width))]
    arrays += [random.normal(size=(nodes, width)), np.asfortranarray(random.normal(size=(nodes, width)))]
    choices = [*arrays, *arrays, np.zeros((nodes, width + 1)), arrays[0].tolist()]
    flags = [None] * 6 + [np.ones(nodes, dtype=bool), memoryview(bytes(nodes)), [True] * nodes, np.ones((nodes, 1))]
    for _ in clock.rounds([0.0] * 5, lambda *seconds: 0):
        for call in ("send", "mix", *random.choice(["send", "mix"], 2 * random.integers(2))):
            first, second = (choices[at] for at in random.integers(len(choices), size=2))
            second = flags[random.integers(len(flags))] if call == "send" else np.copy(second)
            try:
                outcome = channel.send(first, second) if call == "send" else channel.mix(first, second, 0.5)
            except BrokenRule as error:
                outcome = str(error)
            counts = channel.exchanges, channel.round_sum, channel.sent_in, channel.is_pending, channel.talks
            seen.append((outcome if isinstance(outcome, str) else "done", counts, np.array(arrays)))
    return seen


@compiled_only
@settings(max_examples=300)
@given(SEEDS, st.integers(1, 2), st.integers(1, 2), st.integers(1, 2), st.booleans())
def test_both_forms_of_a_channel_have_the_same_rules_and_results(seed, nodes, every, steps, partial):
    options = {"every": every, "steps": steps, "partial": partial}
    for ours, defined in zip(*(use_channel(one, seed, nodes, options) for one in (kernels, definitions)), strict=True):
        assert ours[:2] == defined[:2]
        np.testing.assert_allclose(ours[2], defined[2], rtol=1e-9, atol=1e-9)


@compiled_only
@pytest.mark.parametrize("name", ["logistic", "squared"])
@given(SEEDS, NODES, WIDTHS)
def test_a_factored_gradient_gives_the_same_bits(name, seed, nodes, width):
    random = np.random.default_rng(seed)
    models, loaded = random.normal(size=(nodes, width)), samples(random, nodes, width, name, 1, False)[0]
    scorer, found = scorer_of(kernels, models, loaded, name)[0], []
    links = links_of(np.diag(random.random(nodes))[random.permutation(nodes)], np.zeros(0, dtype=np.int32))
    mixer = kernels.Mixer(links, width, kernels.Meter(kernels.Clock()))
    for score, gradient in ((scorer.score_factored, scorer.factored), (scorer.score, scorer.gradient)):
        score(1)
        mixer.send(models, None, 0, 1, 0)
        mixer.mix(mixed := np.empty_like(models), gradient, 0.3)
        kernels.descend(stepped := models.copy(), gradient, 0.3)
        found.append([mixed, stepped])
    assert np.array_equal(*found) and np.array_equal(stepped, models - 0.3 * scorer.gradient)


@compiled_only
@given(SEEDS, st.integers(1, 20), st.integers(1, 300), st.sampled_from([0, 1e-9, 1e-5, 1, 3e4]), st.integers(1, 8))
def test_codecs_give_the_bytes_of_their_definitions(seed, nodes, width, scale, bits):
    random = np.random.default_rng(seed)
    values = scale * random.normal(size=(nodes, width)).round(1 + seed % 3 * 7)  # With ties, and halves that overflow.
    makers = [("Floats", width, size) for size in (2, 4, 8)]
    for name, *arguments in [
        *makers,
        ("TopK", width, 1 + seed % width),
        ("Quantize", width, bits, seed, np.arange(nodes)),
    ]:
        found = []
        for codec in (getattr(module, name)(*arguments) for module in (kernels, definitions)):
            with np.errstate(over="ignore"):
                codec.encode(values, encoded := np.zeros((nodes, codec.row_bytes), dtype=np.uint8), 5, 3)
            codec.decode(encoded, decoded := np.empty_like(values))
            found.append((encoded.tobytes(), decoded.tobytes()))
        assert found[0] == found[1], name


@given(SEEDS, st.integers(1, 5000), st.sampled_from([0, 1e-13, 1e-3, 1]), st.sampled_from([0, 2, 16]))
def test_top_k_keeps_what_a_stable_sort_puts_first(seed, width, spread, digits):
    random = np.random.default_rng(seed)
    values = (1 + spread * random.normal(size=(2, width)).round(digits)) * random.choice([-1, 0, 1], (2, width))
    kept = np.argsort(-np.abs(values), axis=1, kind="stable")[:, : (keep := 1 + seed % width)]
    np.put_along_axis(expected := np.zeros_like(values), kept, np.take_along_axis(values, kept, axis=1), axis=1)
    for codec in (kernels.TopK(width, keep), definitions.TopK(width, keep)):
        codec.encode(values, encoded := np.zeros((2, codec.row_bytes), dtype=np.uint8), 1, 0)
        codec.decode(encoded, decoded := np.empty_like(values))
        assert np.array_equal(decoded, expected.astype(np.float32))


class PlainSingles:
    """The float32 codec, as one for which the mixer has no way of its own."""

    def __init__(self, width):
        codec = kernels.Floats(width, 4)
        self.row_bytes, self.encode, self.decode = codec.row_bytes, codec.encode, codec.decode


@given(SEEDS, st.integers(1, 5), st.integers(LONG_ROW, 2 * LONG_ROW), st.sampled_from(["gradient", "factored", "none"]))
def test_long_float32_rows_are_mixed_to_the_same_bits_as_short_ones(seed, nodes, width, kind):
    random, found = np.random.default_rng(seed), []
    models, arriving = random.normal(size=(nodes, width)), random.normal(size=(2, width)).astype(np.float32)
    scorer = scorer_of(kernels, models, samples(random, nodes, width, "logistic", 1, False)[0], "logistic")[0]
    (scorer.score_factored if kind == "factored" else scorer.score)(1)
    links = links_of(random.random((nodes, nodes + 2)), random.integers(nodes, size=3).astype(np.int32))
    for codec in (kernels.Floats(width, 4), PlainSingles(width)):
        mixer = kernels.Mixer(links, width, kernels.Meter(kernels.Clock()), codec)
        connect(kernels, mixer, lambda mixer=mixer: np.copyto(mixer.inbox.view(np.float32), arriving))
        known = mixer.send(models, None, 0, 1, 0)
        mixer.mix(mixed := np.empty_like(models), getattr(scorer, kind, None), 0.3)
        found.append([array.tobytes() for array in (known, mixed, mixer.outbox)])
    assert found[0] == found[1]


def test_every_half_and_every_midpoint_between_two_is_rounded_as_numpy_does():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(float)
    values = np.concatenate([halves, -halves, (halves[1:-1] + halves[:-2]) / 2, [65519.99, 65520]])[None]
    kernels.Floats(values.size, 2).encode(values, encoded := np.empty((1, 2 * values.size), dtype=np.uint8), 1, 0)
    with np.errstate(over="ignore"):
        assert encoded.tobytes() == values.astype(np.float16).tobytes()


@given(SEEDS, st.integers(1, 20), WIDTHS, st.sampled_from([1e-3, 1, 1e3]))
def test_projections_and_combinations(seed, nodes, width, scale):
    random = np.random.default_rng(seed)
    x, y, z = scale * random.normal(size=(3, nodes, width))
    for module in (kernels, definitions):
        module.project_on_ball(ball := x.copy(), 0.7)
        module.project_on_simplex(simplex := x.copy())
        np.testing.assert_allclose([ball, simplex], [oracle.project(0.7, x), oracle.project("simplex", x)], atol=1e-12)
        module.combine(out := np.hstack([x, x])[:, width:], 2, out, -0.3, y, 1, z)
        assert np.array_equal(out, 2 * x - 0.3 * y + z)
        np.testing.assert_allclose(module.squared_norms(x), (x * x).sum(axis=1))
        module.reweight(shares := abs(x), y / scale, 0.5)
        weighted = abs(x) * np.exp(-0.5 * y / scale)
        np.testing.assert_allclose(shares, weighted / weighted.sum(axis=1, keepdims=True))


@compiled_only
@given(SEEDS, st.integers(1, 9), st.integers(1, 12), WIDTHS)
def test_adaptive_steps_and_weights_match_their_definitions(seed, nodes, count, width):
    found = []
    for module in (kernels, definitions):
        random = np.random.default_rng(seed)
        (points, gradients), losses = random.normal(size=(2, nodes, count, width)), random.random((nodes, count))
        weights, gaps = random.dirichlet(np.ones(count), nodes), random.random(nodes) * (random.random(nodes) < 0.7)
        module.adagrad_step(points, gradients, squares := losses.copy(), gaps, random.random(count).round(1))
        module.adahedge(weights, gaps, losses, 0.9, np.full(count, 1 / count), 0.1)
        module.weighted_mean(mean := np.empty((nodes, width)), weights, points)
        found.append(np.column_stack([squares, weights, gaps, mean]))
    np.testing.assert_allclose(*found, atol=1e-12)


@compiled_only
@given(SEEDS, st.integers(1, 9), st.integers(1, 60))
def test_counting_matches_its_definitions(seed, nodes, count):
    random, found = np.random.default_rng(seed), []
    scores = random.normal(size=(nodes, count, 3)) * 10 ** random.uniform(-16, 4, (nodes, count, 1))
    signs, counts = random.choice([-1.0, 1.0], (nodes, count)), random.integers(count + 1, size=nodes)
    first = scores[..., :1].copy()
    for module in (kernels, definitions):
        two, three, seen = (np.zeros((nodes, *shape), dtype=np.int64) for shape in ((3, 2), (3, 3), (2,)))
        bins, earliest = np.zeros((nodes, 2, SCORE_BINS), dtype=np.uint32), np.zeros((nodes, 2, 9))
        module.count_classes(two, signs, first, counts)
        module.count_classes(three, signs + 1, scores, counts)
        module.count_scores(bins, earliest, seen, signs, first, counts)
        pairs = module.draw_pairs(counts, counts[::-1].copy(), seed >> 20, seed, 16)
        links = module.draw_pairs(counts, counts[::-1].copy(), seed >> 20, seed, 16, True)
        assert np.array_equal(links, np.where(counts <= counts[::-1], pairs, pairs[::-1]))
        found.append([two, three, seen, bins, earliest, pairs])
    assert all(map(np.array_equal, *found))


@given(SEEDS, st.integers(1, 300), st.sampled_from([1, 6, 10, 128, 129, 300]))
def test_digits_add_up_whole_numbers_exactly(seed, rows, width):
    terms, totals = np.random.default_rng(seed).integers(-(2**40), 2**40, (rows, width)), np.ones((2, width), dtype=int)
    assert kernels.add_digits(totals, terms.astype(float), np.array([2.0**20, 1]), 2.0**41)
    assert np.array_equal((totals[0] - 1 << 20) + totals[1] - 1, terms.sum(axis=0))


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
    loaded = Samples(np.zeros((2, 2, 4)), np.zeros((2, 2)), np.ones(2, dtype=np.int64))
    with pytest.raises(ValueError, match="expected a C-ordered array of 12 values"):
        scorer_of(kernels, np.zeros((2, 3)), loaded, "logistic")
    with pytest.raises(ValueError, match="shapes"):
        kernels.combine(np.zeros((2, 3)), 1, np.zeros((3, 2)))


def test_the_start_up_check_notices_a_kernel_that_is_slightly_wrong(monkeypatch):
    def drifting(features, *arguments):
        definitions.draw_synthetic(features, *arguments)
        features += 1e-9

    assert check.wrong_kernels() == []
    monkeypatch.setattr(check, "kernels", SimpleNamespace(**vars(definitions) | {"draw_synthetic": drifting}))
    assert check.wrong_kernels.__wrapped__() == ["drawing"]


@pytest.mark.parametrize("module", [kernels, definitions])
def test_a_clock_counts_the_rounds_and_times_those_that_it_is_told_to(module):
    clock, timed, seen = module.Clock(), [], []

    def record(seconds):
        timed.append(len(seen))
        assert seconds >= 1e-3
        return 2

    for steps in ([0.1, 0.2, 0.3, 0.4], [0.5, 0.6, 0.7, 0.8]):
        for step in clock.rounds(steps, record):
            seen.append((step, clock.index, clock.round))
            time.sleep(1e-3)
    assert timed == [1, 4, 7] and (clock.round, clock.is_in_round) == (8, False)
    assert seen == [((place + 1) / 10, place % 4, place + 1) for place in range(8)]


@pytest.mark.parametrize("module", [kernels, definitions])
@pytest.mark.parametrize("waits_in_mpi", [False, True])
def test_a_transfer_times_every_call_and_its_wait_follows_its_start_into_the_timeline(module, waits_in_mpi):
    clock, calls, spans = module.Clock(), [], []
    clock.waits_in_mpi = waits_in_mpi

    def call(name):
        return lambda: calls.append((name, clock.is_waiting)) or time.sleep(1e-3) or True

    early, late = (module.Transfer(clock, call("begin"), call("test"), call("block"), name) for name in "ab")
    began = clock.now()
    early.start()
    clock.spans = spans
    early.wait()
    late.start()
    clock.spans = None
    time.sleep(1e-3)
    late.wait()
    late.wait()
    assert calls == [("begin", True), ("block" if waits_in_mpi else "test", True)] * 2 and not clock.is_waiting
    assert 4e6 <= clock.waited <= clock.now() - began - 1e6
    assert [(name, detail) for name, _, _, detail in spans] == [("wait", None), ("send", "b"), ("wait", 1)]
    assert np.diff([began, *(moment for span in spans for moment in span[1:3])]).min() >= 0
