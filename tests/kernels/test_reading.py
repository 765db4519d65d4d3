"""The kernels that turn stored rows, and rows from Python, into samples."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dog_mpi import kernels
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.labels import LabelReader, Labels, plain_number
from dog_mpi.kernels import definitions

both_forms = pytest.mark.parametrize("module", [kernels, definitions], ids=["in use", "defined"])
ROWS, NAMES = 30, ("a", "b", 3)


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 20), st.tuples(*[st.booleans()] * 6))
def test_rows_are_read_as_a_loop_over_them_would(seed, nodes, width, choices):
    is_listed, is_packed, is_per_node, fills, scales, intercept = choices
    random = np.random.default_rng(seed)
    features = np.where(random.random((ROWS, width)) < 0.1, np.nan, random.normal(size=(ROWS, width)))
    labels, listed = random.normal(size=ROWS), random.permutation(ROWS) if is_listed else None
    starts, counts = random.integers(ROWS - 3, size=nodes), random.integers(4, size=nodes)
    fill, centre, scale = random.uniform(1, 2, (3, nodes, width) if is_per_node else (3, width))
    is_packed &= nodes > 1
    expected = np.ones((1, counts.sum() + 2, width + intercept) if is_packed else (nodes, 3, width + intercept))
    expected_labels = []
    for node in range(nodes):
        own = node if is_per_node else slice(None)
        for later in range(counts[node]):
            row = listed[starts[node] + later] if is_listed else starts[node] + later
            values = np.where(np.isnan(features[row]) & fills, fill[own], features[row])
            place = (0, len(expected_labels)) if is_packed else (node, later)
            expected[place][:width] = (values - centre[own]) / scale[own] if scales else values
            expected_labels.append(labels[row])
    scaling = fill if fills else None, *((centre, scale) if scales else (None, None))
    for module in (kernels, definitions):
        found = module.read_rows(out := np.zeros_like(expected), features, labels, (starts, counts, listed), *scaling)
        assert np.array_equal(out, expected, equal_nan=True) and found.tolist() == expected_labels


@both_forms
@pytest.mark.parametrize("start, count, listed", [(4, 2, None), (0, 3, None), (1, 2, [0, 1]), (0, 2, [0, 5])])
def test_a_stretch_that_leaves_the_rows_or_the_room_is_refused(module, start, count, listed):
    stretches = np.array([start]), np.array([count]), listed and np.array(listed)
    with pytest.raises((IndexError, ValueError)):
        module.read_rows(np.empty((1, 2, 3)), np.ones((5, 3)), np.ones(5), stretches, None, None, None)


@both_forms
def test_only_usual_rows_of_finite_numbers_are_copied(module):
    numbers = np.array([1.0, 0.0, 1.0])
    arrays = [numbers.astype(kind) for kind in (float, ">f8", np.float32, np.uint8, bool)] + [numbers.repeat(2)[::2]]
    for row in [[1, 0, 1], (True, 0.0, Decimal(1)), {3: 1, "b": 0, "a": np.float32(1)}, *arrays]:
        assert module.copy_if_finite(out := np.full(3, 7.0), row, NAMES) and out.tolist() == [1, 0, 1]
    wrong_cells = [[1, cell, 1] for cell in (np.nan, -np.inf, None, "1", 10**400, 1j)]
    wrong_names = [{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 2, 3: 3, "c": 4}]
    wrong_arrays = [numbers[:2], numbers[None], numbers[:, None], numbers * np.nan, numbers + 1j, numbers.astype(str)]
    for row in [[1, 2], "123", {1, 2, 3}, np.ma.array(numbers), *wrong_cells, *wrong_names, *wrong_arrays]:
        assert not module.copy_if_finite(np.zeros(3), row, NAMES), row


def test_an_inner_product_has_the_bits_of_a_linear_models_scores():
    for width in (*range(1, 70), 1000):
        model, row = np.random.default_rng(width).normal(size=(2, width))
        assert kernels.inner_product(model, row) == model[None].dot(row).item()


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**60), 2**60))
def test_a_plain_number_is_the_label_that_its_spelling_gives(label):
    reader = LabelReader("numbers", Data())
    assert repr(reader.target(label)) == repr(reader.target(str(label)))
    assert plain_number(label) in (None, label)


@pytest.mark.parametrize("stored", [[0, 1, 2], [3, 1, 2], [-1, 0, 1, 2], [0, 1, 3], [0.5, 1.5, 2.5]])
def test_stored_labels_become_the_places_of_their_classes(stored):
    labels, places = Labels("classes", list(map(str, stored)), list(map(float, stored))), [2, 0, 1, 1]
    assert labels.targets(np.array(stored, dtype=float)[places]).tolist() == places
