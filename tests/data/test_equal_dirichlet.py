"""`data.split=dirichlet-equal`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_data import split

from dog_mpi.data.shards.equal_dirichlet import equal_dirichlet_owners


def mixes(class_sizes, alpha, nodes, seed=0):
    """Each node's number of rows of each class."""
    codes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    counts = np.zeros((nodes, len(class_sizes)))
    np.add.at(counts, (equal_dirichlet_owners(codes, alpha, nodes, np.random.default_rng(seed)), codes), 1)
    return counts


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=6),
    st.sampled_from([5e-324, 1e-6, 0.1, 1, 1e308]),
    st.integers(1, 40),
    st.integers(0, 99),
)
def test_nodes_are_equally_long_to_within_one_row(class_sizes, alpha, nodes, seed):
    assert np.ptp(mixes(class_sizes, alpha, nodes, seed).sum(axis=1)) <= 1


@pytest.mark.parametrize(("shares", "alpha"), [([0.25] * 4, 0.1), ([0.7, 0.2, 0.1], 1)])
def test_the_mixes_vary_as_the_dirichlet_multinomial_does(shares, alpha):
    shares, size, total = np.array(shares), 20, alpha * len(shares)
    counts = mixes(np.rint(shares * size * 2000).astype(int), alpha, 2000)
    np.testing.assert_allclose(
        counts.var(axis=0), size * shares * (1 - shares) * (size + total) / (1 + total), rtol=0.15
    )


def test_a_tiny_alpha_gives_a_node_one_class_until_that_runs_out():
    assert 0 < np.count_nonzero(np.count_nonzero(mixes([1003] * 10, 1e-12, 500), axis=1) > 1) < 10


def test_every_row_is_dealt_once_and_a_sorted_file_is_shuffled():
    rows, labels = np.arange(400.0)[:, None], np.arange(400) // 100
    parts = split(rows, labels, 3, "data.split=dirichlet-equal", "data.alpha=100")
    assert sorted(np.vstack(parts).tolist()) == np.column_stack([rows, labels]).tolist()
    assert all(abs(np.corrcoef(np.arange(len(part)), part[:, 0])[0, 1]) < 0.3 for part in parts)
    skewed = split(rows, labels, 4, "data.split=dirichlet-equal", "data.alpha=1e-9")
    assert sorted(np.unique(part[:, 1]).tolist() for part in skewed) == [[0], [1], [2], [3]]
