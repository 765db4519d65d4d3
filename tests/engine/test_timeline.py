"""The timeline on one rank, and its common clock. tests/ranks/test_seconds.py has its messages."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dog_mpi.comm.common_clock import comparison_of, on_common_clock
from dog_mpi.comm.exchange import Cargo
from dog_mpi.engine.recorders.timeline.lanes import Arrows, Lane, in_causal_order
from dog_mpi.errors import InputError
from helpers.traces import Trace

SEEDS = st.integers(0, 2**32)


def test_the_simulated_lanes_show_who_computes_and_who_waits(run):
    network = "network={latency: 5ms, compute: [1ms, 1ms, 3ms]}"
    first = run("nodes=3", "rounds=3", "algorithm=dog-atc")
    result = run("rounds=6", "algorithm=dog-atc", network, "output.trace=[2, 4]", f"start_from={first.folder}")
    trace = Trace(result.folder / "trace.json")
    trace.assert_sound()
    # Round 1 ends after 8, 8 and 6 ms. Then each node computes, sends, and waits for the last of the other two.
    expected = {
        "node 0": [("computing", 2, 8, 9), ("waiting", 2, 9, 14), ("computing", 3, 14, 15), ("waiting", 3, 15, 22)],
        "node 2": [("computing", 2, 6, 9), ("waiting", 2, 9, 14), ("computing", 3, 14, 17), ("waiting", 3, 17, 20)],
    }
    for lane, spans in expected.items():
        found = [
            (one["name"], one["args"]["round"], 6 + one["began"] / 1e6, 6 + one["ended"] / 1e6)
            for one in trace.lanes[lane]
        ]
        assert found[:4] == spans and found[-1][1] == 4
    assert [span["args"]["round"] for span in trace.spans("rank 0", "round")] == [2, 3, 4] and not trace.arrows


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["output.trace=[5, 4]"], "first round and then its last"),
        (["output.trace=[0, 4]"], "output.trace must be"),
        (["output.trace=7"], "first round and then its last"),
        (["output.trace=[11, 12]", "rounds=10"], "the run has 10 rounds"),
        (["output.trace=[1, 2000]", "nodes=9000", "network.latency=1ms"], "choose at most 555 rounds"),
        (["output.trace=[1, 2]", "data.stream=plugins_for_tests:paper_stream"], "regret.allow_disclosure"),
    ],
)
def test_a_timeline_that_cannot_be_made_is_refused(run, words, cause):
    with pytest.raises(InputError, match=cause):
        run(*words)


def test_a_stream_that_ends_before_the_timeline_says_so(run):
    result = run("data.stream=plugins_for_tests:paper_stream", "regret.allow_disclosure=true", "output.trace=[90, 99]")
    assert any("no timeline" in note for note in result.summary["notes"]) and "trace" not in result.summary


@given(SEEDS, st.integers(1, 9))
def test_barriers_find_each_hosts_clock_to_within_the_stated_error(seed, ranks):
    random = np.random.default_rng(seed)
    hosts = random.integers(4, size=ranks)
    leads, drifts = random.integers(-(10**15), 10**15, size=4)[hosts], random.uniform(-1e-4, 1e-4, size=4)[hosts]

    def read(true):
        """By each rank's clock, of moments with a row for each rank."""
        return (true.T + (drifts * true.T).round().astype(np.int64) + leads).T

    def compare(at):
        meetings = at + 2000 * np.arange(20)
        spread = random.integers(1, 900, size=(ranks, 20, 2)) * [-1, 1]
        return comparison_of(read(meetings[:, None] + spread), [f"host{host}" for host in hosts])

    before, after = compare(0), compare(10**10)
    readings = read(np.tile(random.integers(10**10, size=5), (ranks, 1)))
    for rank in range(ranks):
        error = np.abs(on_common_clock(readings[rank], rank, before, after) - readings[0]).max()
        assert error <= max(before.errors[rank], after.errors[rank]) + 20 < 920
        assert error == 0 or hosts[rank] != hosts[0]


@given(SEEDS, st.integers(2, 6))
def test_no_arrow_points_backwards_however_the_clocks_err_and_drift(seed, ranks):
    random, spans = np.random.default_rng(seed), [[] for _ in range(ranks)]
    errors = random.integers(-5000, 5000, size=ranks)
    for exchange in range(6):
        errors += random.integers(-400, 400, size=ranks)
        talks = (random.random((ranks, ranks)) < 0.5) & ~np.eye(ranks, dtype=bool)
        for rank, (own, began) in enumerate(zip(spans, (1000 * exchange + errors).tolist(), strict=True)):
            sent = [(other, exchange) for other in np.flatnonzero(talks[rank]).tolist()]  # The size tells the exchange.
            own.append(("send", began, began + 50, Cargo("models", sent, np.flatnonzero(talks[:, rank]).tolist())))
            own.append(("wait", began + 60, began + 100, len(own) - 1))
    lanes = in_causal_order([Lane.of(own, 0) for own in spans])
    arrows = Arrows.between(lanes)
    assert (arrows.departures <= arrows.arrivals).all()
    for receiver, exchange, arrival in zip(arrows.receivers, arrows.bytes, arrows.arrivals, strict=True):
        began, ended = lanes[receiver].moments[2 * exchange + 1]
        assert began < arrival < ended
    for lane, own in zip(lanes, spans, strict=True):  # Only waits change.
        lengths = np.diff(lane.moments[:12].ravel())
        grown = lengths - np.diff([moment for span in own for moment in span[1:3]])
        assert not np.delete(grown, np.s_[2::4]).any() and lane.moments[0, 0] == own[0][1]
