"""`bench` and `output.measure_links` on three ranks, of which the first two share a host."""

import csv
import json
import socket
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

from dog_mpi.comm.bench import timing
from dog_mpi.comm.bench.timing import Series
from dog_mpi.comm.bench.traffic import Gossiping, Turn, both_ways
from dog_mpi.comm.team import Team
from dog_mpi.config.load import load_config
from dog_mpi.engine.finish import links
from dog_mpi.errors import InputError, JobError
from dog_mpi.experiments.bench import job
from dog_mpi.kernels.definitions.timing import Clock

WORLD = MPI.COMM_WORLD
HAS_PERSISTENT = MPI.Get_version() >= (4, 0) or MPI.get_vendor() >= ("Open MPI", (5,))
ALL = ["persistent"] * HAS_PERSISTENT + ["nonblocking", "point-to-point", "allreduce"]


@pytest.fixture
def team(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: f"host{WORLD.rank // 2}")
    with Team(WORLD) as team:
        yield team


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(timing, "MOST_EXCHANGES", 4)
    monkeypatch.setattr(links, "SIZES", [8, 32, 128, 200_000])
    monkeypatch.setattr(links, "SHOWS_BANDWIDTH_SECONDS", 60)
    monkeypatch.setattr(job, "SLOW_SECONDS", 60)


@pytest.fixture
def bench(team, briefly, monkeypatch):
    """Returns the rows and the facts, from their files. The figure takes long, and has a test of its own."""
    monkeypatch.setattr("dog_mpi.experiments.bench.folder.FIGURES", ())

    def bench(*words, sizes=(8, 1001)):
        job.run_bench(team, lambda: load_config(None, list(words)), list(sizes), Path("out"), on_stall=None)
        rows = list(csv.DictReader(Path("out/bench.csv").read_text().splitlines()))
        return rows, json.loads(Path("out/bench.json").read_text())

    return bench


@pytest.mark.parametrize(
    ("words", "transports", "busiest"),
    [
        ("nodes=3", ALL, (2, 1, 2)),
        ("nodes=10 topology=star data.features=500 gossip.transport=point-to-point", ALL, (9, ..., ...)),
        ("nodes=3 topology=one-peer-exponential", ALL, (1, 1, 2)),
        ("nodes=8 topology=random-matching", ALL[-3:], (1, 1, ...)),
    ],
)
def test_the_printed_keys_give_back_the_exchange(bench, run_on, words, transports, busiest):
    rows, facts = bench(*words.split())
    assert [(row["transport"], row["message_bytes"]) for row in rows] == [
        (transport, size) for transport in transports for size in ("8", "1001")
    ]
    for row in rows:
        assert 0 < float(row["min_seconds"]) <= float(row["mean_seconds"]) <= float(row["max_seconds"])
        assert 0 <= float(row["overlap"]) <= 1
    found = facts["links"]
    for link, expected in zip((found, found["within_hosts"], found["between_hosts"]), busiest, strict=True):
        assert expected is ... or link["busiest_messages"] == expected
    # No larger message is taken to be quicker.
    measured = min(
        one["exchange_seconds"] for one in found["measured"] if one["message_bytes"] >= found["message_bytes"]
    )
    pasted = run_on(1, *words.split(), "rounds=20", "regret.static=false", *found["suggested"].split())
    assert pasted.summary["communication"]["bytes_per_message"] == found["message_bytes"]
    assert pasted.summary["seconds"]["simulated"] == pytest.approx(20 * measured, rel=0.01)


def test_a_directed_graph_in_which_a_rank_has_no_neighbour(bench, write):
    graph = write("graph.gml", "graph [ directed 1 " + "".join(f"node [ id {node} ] " for node in range(6)) + EDGES)
    rows, facts = bench("nodes=6", f"topology={{name: file, path: {graph}, placement: blocks}}")
    assert len(rows) == 2 * len(ALL) and facts["graph"]["kind"] == "directed"
    assert facts["links"]["between_hosts"] is None and facts["links"]["busiest_messages"] == 3


PAIRS = (0, 1), (0, 2), (0, 3), (1, 0), (2, 1), (3, 2), (4, 5), (5, 4)
EDGES = "".join(f"edge [ source {source} target {target} ] " for source, target in PAIRS) + "]"


def test_without_edges_only_the_all_reduce_is_timed_and_nothing_is_overwritten(bench):
    rows, facts = bench("topology=disconnected")
    assert {row["transport"] for row in rows} == {"allreduce"} and facts["links"] is None
    before = Path("out/bench.csv").read_bytes()
    with pytest.raises(InputError, match="would overwrite"):
        bench()
    assert Path("out/bench.csv").read_bytes() == before


def test_sizes_end_where_memory_or_patience_does(bench, monkeypatch):
    with pytest.raises(InputError, match=r"of memory|rank 0 could not"):
        bench("nodes=3000", "topology=exponential", sizes=[2**31 - 1])
    assert not WORLD.bcast(Path("out").exists())
    monkeypatch.setattr(job, "COPIES", 1e9)
    rows, facts = bench(sizes=[1, 10**6])
    assert {row["message_bytes"] for row in rows} == {"1"} and "1 MB and more were left out" in facts["notes"][-1]
    WORLD.Barrier()
    monkeypatch.chdir("out")
    monkeypatch.setattr(job, "SLOW_SECONDS", -1)
    monkeypatch.setattr(job, "COPIES", 1)
    assert "--sizes 16:32 goes on" in bench(sizes=[8, 16, 32])[1]["notes"][-1]


def test_one_wrong_bit_is_found(team):
    class Garbled(Gossiping):
        def _fill(self, outbox, links):
            super()._fill(outbox, links)
            outbox[-1, -1] ^= team.rank == 1

    traffic = Garbled(team, [both_ways(sorted({0, 1, 2} - {team.rank}))], persistent=False, point_to_point=False)
    with pytest.raises(JobError, match="wrong values arrived in messages of 300 bytes"):
        Series(team, traffic).time(300)


class Scripted(Clock):
    """Traffic with a clock of its own. An exchange takes 2 ms on rank 0 and 1 ms on rank 1, and every 50th takes 51."""

    rows, takes_part = 0, WORLD.rank < 2

    def __init__(self, in_background, stall):
        super().__init__()
        self.time = self.starts = 0
        self.length, self.in_background, self.stall = [2e6, 1e6, 1][WORLD.rank], in_background, stall

    def now(self):
        self.time += 2000
        return self.time

    def start(self):
        self.starts += 1
        self.arrival = self.time + self.length * self.in_background + self.stall * (self.starts % 50 == 0)

    def wait(self):
        self.time = max(self.time, self.arrival) + self.length * (1 - self.in_background)

    @contextmanager
    def turns(self, size):
        yield [Turn(self.start, self.wait)]


@pytest.mark.parametrize("in_background", [0, 0.4, 1])
def test_overlap_is_the_share_that_needs_no_processor(team, in_background):
    team.clock = traffic = Scripted(in_background, stall=0)
    found = Series(team, traffic).time(8, with_overlap=True)
    assert found == pytest.approx((1e-3, 1.5e-3, 2e-3, 2e-3, in_background, 100), rel=0.01, abs=1e-5)


def test_the_percentile_shows_stalls(team):
    team.clock = traffic = Scripted(0, stall=50e6)
    found = Series(team, traffic).time(8)
    stalls = 0.05 * np.array([found.exchanges // 50, found.exchanges // 50 + 1]) / found.exchanges
    assert found.p99_seconds == pytest.approx(0.052, rel=0.01) and found.overlap is None
    assert np.isclose(found.max_seconds, 0.002 + stalls, rtol=0.01).any()


def test_a_run_enters_its_measurements_in_the_ledger(run_on, briefly):
    """Each size is sent once to be checked, and twice to be timed."""
    words = "nodes=3", "rounds=2", "regret.static=false"
    plain, measuring = (run_on(3, *words, f"output.measure_links={flag}").traffic for flag in ("false", "true"))

    def from_1_to_2(traffic):
        return traffic["bytes"][(traffic["sender"] == 1) & (traffic["receiver"] == 2)].sum()

    assert from_1_to_2(measuring) - from_1_to_2(plain) == 3 * (8 + 32 + 80 + 128 + 200_000)
