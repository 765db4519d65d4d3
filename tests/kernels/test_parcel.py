import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dog_mpi import kernels
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import definitions

pytestmark = pytest.mark.parametrize("module", [kernels, definitions], ids=["running", "definitions"])
SEEDS, SHARES = st.integers(0, 2**63 - 1), st.sampled_from([0, 0.5, 1])


@settings(max_examples=30)
@given(SEEDS, st.integers(1, 9), st.integers(1, 40))
def test_rows_are_far_only_beyond_the_limit(module, seed, rows, width):
    values, others = np.random.default_rng(seed).integers(3, size=(2, rows, width)).astype(float)
    squares = ((values - others) ** 2).sum(axis=1)  # Whole numbers, so one is exactly at the limit.
    assert np.array_equal(module.are_far(values, others, squares[0]), squares > squares[0])


@settings(max_examples=40)
@given(SEEDS, st.integers(1, 6), st.sampled_from([2, 8]), SHARES, SHARES, st.sampled_from([bool, int]))
def test_a_parcel_moves_the_flagged_rows_and_no_others(module, seed, hosted, size, sending, arriving, flag):
    random = np.random.default_rng(seed)
    sent_counts, received_counts = random.integers(4, size=(2, 3)).tolist()
    sent, received = random.integers(hosted, size=sum(sent_counts)).astype(np.int32), sum(received_counts)
    links = Links(np.arange(hosted + 1), None, None, [1, 2, 3], received_counts, [1, 2, 3], sent_counts, sent, 0)
    parcel, table = module.Parcel(links, module.Floats(3, size)), np.full((hosted + received, 3), -1.0)
    rows = random.integers(99, size=table.shape).astype(f"f{size}")
    present = random.random(len(table)) < np.repeat([sending, arriving], [hosted, received])
    packed = rows[hosted:][present[hosted:]]
    parcel.encoded[:], parcel.inbox[: len(packed)] = rows[:hosted].view(np.uint8), packed.view(np.uint8)
    parcel.choose(present[:hosted].astype(flag))
    parcel.arriving[:] = present[hosted:]

    def by_rank(flags, counts):
        return tuple(part.sum() for part in np.split(flags, np.cumsum(counts)[:-1]))

    assert parcel.pack() == by_rank(present[sent], sent_counts)
    assert parcel.outbox.tobytes().startswith(rows[sent[present[sent]]].tobytes())
    assert parcel.is_empty() == (not present.any())
    assert parcel.expected() == by_rank(present[hosted:], received_counts)
    assert parcel.messages(np.arange(len(table))) == np.flatnonzero(present).sum()
    parcel.unpack_own(table[:hosted], parcel.encoded)
    parcel.unpack_inbox(table[hosted:])
    assert np.array_equal(table, np.where(present[:, None], rows, -1))
    parcel.choose(None)
    assert parcel.pack() == tuple(sent_counts)
