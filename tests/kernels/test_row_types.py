"""Kernels on float32 rows, and on rows of both types at once. They compute in float64, and round each result once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from dog_mpi import kernels
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import TAKEN, definitions
from dog_mpi.kernels.definitions.rules import Heard

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
SEEDS, NODES, WIDTHS = st.integers(0, 2**63 - 1), st.integers(1, 5), st.integers(1, 300)
TYPES = st.sampled_from([SINGLE, DOUBLE])
both_forms = pytest.mark.parametrize("module", [kernels, definitions], ids=["in use", "defined"])
CODECS = {
    "none": lambda module, width: None,
    "float16": lambda module, width: module.Floats(width, 2),
    "float32": lambda module, width: module.Floats(width, 4),
    "top-k": lambda module, width: module.TopK(width, 1 + width // 3),
    "quantize": lambda module, width: module.Quantize(width, 4, 0, np.arange(5)),
    "signs": lambda module, width: module.Quantize(width, 1, 0, np.arange(5)),
}


def links_of(dense):
    matrix, extra, sent = sparse.csr_array(dense), dense.shape[1] - len(dense), np.zeros(1, dtype=np.int32)
    return Links(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, [1], [extra], [1], [1], sent, 7)


def refuse(rule, *details):
    raise ValueError(rule)


def echoed_channel(module, dense, width, row_type, codec=None, **options):
    """The last column of `dense` is of a neighbour on another rank, which sends back what node 0 has sent."""
    clock = module.Clock()
    mixer = module.Mixer(links_of(dense), width, meter := module.Meter(clock), codec, row_type)
    mixer.connect(module.Transfer(clock, lambda: np.copyto(mixer.inbox, mixer.outbox), lambda: True, lambda: True))
    next(clock.rounds([0.0], lambda seconds: 0))
    return module.Channel([mixer], clock, (len(dense), width), refuse, row_type=row_type, **options), meter


def weights_of(random, nodes):
    dense = random.random((nodes, nodes + 1))
    return dense / dense.sum(axis=1, keepdims=True)


def assert_rounded(found, exact):
    """It is the nearest number of its type, but for the float64 arithmetic before."""
    assert np.all(np.abs(found - exact) <= np.abs(np.spacing(found)) / 2 + 1e-13)


@both_forms
@given(SEEDS, NODES, WIDTHS, st.lists(TYPES, min_size=2, max_size=7))
def test_steps_and_combinations_take_any_types(module, seed, nodes, width, types):
    random = np.random.default_rng(seed)
    out, *arrays = (random.normal(size=(nodes, width + seed % 2)).astype(one)[:, :width] for one in types)
    terms = list(zip(random.normal(size=6).tolist(), arrays, strict=False))
    module.combine(out, *(part for term in terms for part in term))
    exact = sum(factor * array.astype(float) for factor, array in terms)
    assert np.array_equal(out, exact.astype(out.dtype))
    exact = out.astype(float) - 0.3 * arrays[0].astype(float)
    module.descend(out, arrays[0], 0.3)
    module.descend(out, TAKEN, 1)
    assert np.array_equal(out, exact.astype(out.dtype))


@both_forms
@given(SEEDS, NODES, WIDTHS, TYPES)
def test_a_step_is_taken_back(module, seed, nodes, width, row_type):
    before, after = np.random.default_rng(seed).normal(size=(2, nodes, width)).astype(row_type)
    module.take_back(models := after.copy(), step := before.copy())
    assert np.array_equal(models, before) and np.array_equal(step, before - after)


@both_forms
@given(SEEDS, NODES, WIDTHS)
def test_the_other_kernels_give_their_float64_results_rounded(module, seed, nodes, width):
    first = np.random.default_rng(seed).normal(size=(3, nodes, width)).astype(SINGLE)

    def results(row_type):
        x, y, z = first.astype(row_type)
        module.project_on_ball(ball := x.copy(), 0.7)
        module.project_on_simplex(simplex := x.copy())
        module.reweight(shares := abs(x), y, 0.5)
        points, gradients = np.stack([x, y], axis=1), np.stack([y, z], axis=1)
        module.weighted_mean(mean := np.empty_like(x), np.full((nodes, 2), 0.5), points)
        module.adagrad_step(points, gradients, np.zeros((nodes, 2)), np.ones(nodes), np.ones(2))
        totals = *module.squared_norms(x), *module.are_far(x, first[1], 2 * width)
        return ball, simplex, shares, mean, points, totals

    (*singles, totals), (*doubles, exact_totals) = results(SINGLE), results(DOUBLE)
    np.testing.assert_allclose(totals, exact_totals, rtol=1e-13)
    for single, double in zip(singles, doubles, strict=True):
        assert_rounded(single, double)


@both_forms
def test_a_float32_row_on_the_simplex_keeps_its_tiniest_entries(module):
    row = np.array([[0.1, 0.3, 0.6, 1e-20]], dtype=SINGLE)
    module.project_on_simplex(projected := row.copy())
    assert row.sum(dtype=float) > 1 + 1e-8 and np.array_equal(projected, row)


@both_forms
@pytest.mark.parametrize("name", list(CODECS)[1:])
@given(SEEDS, NODES, WIDTHS, st.sampled_from([0, 1e-6, 1, 3e4]))
def test_codecs_give_the_same_bytes_for_both_types(module, name, seed, nodes, width, scale):
    values = (scale * np.random.default_rng(seed).normal(size=(nodes, width)).round(1 + seed % 3 * 7)).astype(SINGLE)
    found = []
    for codec, row_type in ((CODECS[name](module, width), SINGLE), (CODECS[name](definitions, width), DOUBLE)):
        with np.errstate(over="ignore"):
            codec.encode(values.astype(row_type), encoded := np.zeros((nodes, codec.row_bytes), dtype=np.uint8), 5, 3)
        codec.decode(encoded, decoded := np.empty(values.shape, row_type))
        found.append((encoded.tobytes(), decoded.astype(SINGLE).tobytes()))
    assert found[0] == found[1]


@pytest.mark.parametrize("offset", [0, 4])
def test_a_row_too_long_for_the_cache_is_copied_whole(offset):
    values = np.arange((1 << 22) + 3, dtype=SINGLE)[None]
    room = np.zeros(values.nbytes + 32, dtype=np.uint8)
    kernels.Floats(values.size, 4).encode(values, room[None, offset : offset + values.nbytes], 0, 0)
    assert room.tobytes() == bytes(offset) + values.tobytes() + bytes(32 - offset)


@both_forms
@settings(max_examples=200)
@given(SEEDS, NODES, WIDTHS, st.sampled_from(list(CODECS)), st.lists(TYPES, min_size=4, max_size=4), st.booleans())
def test_a_channel_mixes_arrays_of_any_types_and_counts_what_travels(module, seed, nodes, width, name, types, adopts):
    random, (row_type, *types) = np.random.default_rng(seed), types
    dense, codec = weights_of(random, nodes), CODECS[name](module, width)
    channel, meter = echoed_channel(module, dense, width, row_type, codec)
    values, gradient, out = (random.normal(size=(nodes, width)).astype(one) for one in types)
    other = channel.adopt(gradient.copy()) if adopts else gradient
    known = channel.send(values).astype(float)
    channel.mix(out, gradient, 0.3)
    assert codec or np.array_equal(known, values.astype(row_type))
    exact = values + (dense @ np.vstack([known, known[:1]]) - known) - 0.3 * gradient.astype(float)
    slack = np.finfo(row_type).eps * np.abs(values - known).max()  # What a codec leaves out is kept in the rows' type.
    assert np.all(np.abs(out - exact) <= np.abs(np.spacing(out)) / 2 + slack + 1e-13)
    assert meter.bytes == 7 * (codec.row_bytes if codec else width * row_type.itemsize)
    assert np.array_equal(other, gradient)


@both_forms
@given(SEEDS, NODES, WIDTHS, st.sampled_from(list(CODECS)), TYPES, st.booleans())
def test_models_that_were_stepped_in_flight_gain_only_the_pull(module, seed, nodes, width, name, row_type, talks):
    random = np.random.default_rng(seed)
    dense, (models, step) = weights_of(random, nodes), random.normal(size=(2, nodes, width)).astype(row_type)
    channel, _ = echoed_channel(module, dense, width, row_type, CODECS[name](module, width), every=2 - talks)
    known = channel.send(models).astype(float)
    models -= step
    exact = models + talks * (dense @ np.vstack([known, known[:1]]) - known)
    channel.mix(models, TAKEN, 1)
    assert_rounded(models, exact)


@both_forms
def test_a_taken_step_is_refused_where_it_would_be_mixed_too(module):
    channel, _ = echoed_channel(module, np.full((1, 2), 0.5), 3, SINGLE, steps=2)
    channel.send(models := np.ones((1, 3), SINGLE))
    with pytest.raises(ValueError, match="taken"):
        channel.mix(models, TAKEN, 1)


@both_forms
@given(SEEDS, st.integers(1, 12), st.integers(1, 150), st.integers(0, 3), TYPES)
def test_rules_give_their_float64_results_rounded_whatever_they_hear(module, seed, nodes, width, dropped, out_type):
    random = np.random.default_rng(seed)
    links = links_of(random.random((nodes, nodes + 9)) * (random.random((nodes, nodes + 9)) < random.random()))
    edges = len(links.slots)
    own, table, first = (random.normal(size=(rows, width)).astype(SINGLE) for rows in (nodes, nodes + 9, edges))
    table[random.integers(nodes + 9, size=3), random.integers(width, size=3)] = np.nan, np.inf, -np.inf
    weights, radii = links.weights * (random.random(edges) < 0.8), 3 * random.random(nodes + edges)

    def results(module, row_type, out_type):
        heard = Heard(own.astype(row_type), table.astype(row_type), links.starts, links.slots, weights)
        mean, trimmed, limited = (own.astype(out_type) for _ in range(3))
        sums, points, (kept, distances) = first.astype(row_type), first.astype(row_type), np.empty((2, edges))
        with np.errstate(all="ignore"):
            module.add_trimmed_means(trimmed, heard, dropped, 0.5)
            module.drop_farthest(kept, heard, dropped)
            module.add_differences(mean, heard._replace(weights=kept), 0.5)
            module.move_towards(points, distances, heard, 0.5, radii[:nodes])
            usable = heard._replace(weights=weights * np.isfinite(distances))
            module.add_limited_differences(limited, [(sums, radii[nodes:], 0.9)], usable, 0.5)
            module.add_differences(squares := own.astype(out_type), usable, 0.5, True)
        return limited, mean, squares, trimmed, kept, points, sums, np.minimum(distances, 100)

    (limited, *found), (exact_limited, *exact) = results(module, SINGLE, out_type), results(definitions, DOUBLE, DOUBLE)
    np.testing.assert_allclose(limited, exact_limited, atol=30 * np.finfo(out_type).eps)  # Rounded after each edge.
    for ours, defined in zip(found, exact, strict=True):
        assert_rounded(ours, defined)
