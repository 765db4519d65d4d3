"""The kernels around a neural model's pass, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dog_mpi import kernels
from dog_mpi.kernels import definitions

pytestmark = [
    pytest.mark.parametrize("module", [kernels, definitions], ids=["in use", "defined"]),
    pytest.mark.parametrize("row_type", [np.dtype(np.float32), np.dtype(np.float64)], ids=str),
]


@settings(max_examples=25, deadline=None)
@given(sizes=st.lists(st.integers(0, 1500), min_size=1, max_size=5), seed=st.integers(0, 2**32))
def test_the_penalty_is_added_to_parts_of_any_size_order_and_type(module, row_type, sizes, seed):
    random = np.random.default_rng(seed)
    parts = [random.normal(size=(size, 2)).astype(random.choice(["f2", "f4", "f8"])) for size in sizes]
    parts += [random.normal(size=(2, 3)).astype(row_type).T, np.array(0.5, row_type)]
    whole = np.concatenate([part.ravel() for part in parts]).astype(row_type)
    model = random.normal(size=len(whole)).astype(row_type)
    square = module.add_penalty(gradient := np.empty_like(model), parts, model, 0.1)
    np.testing.assert_allclose(gradient, whole + 0.1 * model.astype(float), rtol=0, atol=8 * np.finfo(row_type).eps)
    assert square == pytest.approx(np.sum(model.astype(float) ** 2), rel=1e-13)
    assert module.add_penalty(whole, [whole], model, 0.1) == square and np.array_equal(whole, gradient)
    for wrong in (parts[:-1], [*parts, parts[-1]]):
        with pytest.raises(ValueError):
            module.add_penalty(gradient, wrong, model, 0.1)


def test_a_copy_begins_where_pytorch_would_put_it(module, row_type):
    table = np.random.default_rng(0).normal(size=(9, 7))
    for values in (table, table[1:], table.T, table[::2, 1:], table[:0], table.astype(np.float32), table[2] * 1e300):
        copy = module.aligned_copy(values, row_type)
        with np.errstate(over="ignore"):
            assert copy.dtype == row_type and np.array_equal(copy, values.astype(row_type))
        assert copy.flags.c_contiguous and copy.flags.writeable and not np.shares_memory(copy, values)
        assert not copy.size or copy.ctypes.data % 64 == 0


def test_vectors_are_the_same_only_bit_for_bit(module, row_type):
    values = np.array([np.nan, 0, *range(40)], row_type)
    assert module.are_same(values, values.copy())
    for place in range(1, len(values)):
        other = values.copy()
        other[place] *= -1
        assert not module.are_same(values, other)
