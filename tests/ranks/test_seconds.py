"""Each second of a rank's loop is in the part that spent it, and a timeline agrees with the ledger."""

import time
from collections import Counter

import numpy as np
import pytest
from mpi4py import MPI

from dog_mpi.engine.outer_loops.block_loop import BlockLoop
from dog_mpi.engine.outer_loops.snapshots import Snapshots
from dog_mpi.engine.recorders.held_out.scorer import HeldOutScorer
from dog_mpi.engine.recorders.predictions import Predictions
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.results import history
from dog_mpi.simulated_time.replay import Replay
from helpers.traces import Trace

pytestmark = pytest.mark.mpi(min_size=3)
RANK = MPI.COMM_WORLD.rank
PARTS = "data", "computing", "waiting", "bookkeeping", "checkpoint"
SLEEP = 0.1


def sleep_once(monkeypatch, owner, method, rank):
    real, calls = getattr(owner, method), []

    def delayed(*arguments, **options):
        calls.append(time.sleep(SLEEP * (rank == RANK and not calls)))
        return real(*arguments, **options)

    monkeypatch.setattr(owner, method, delayed)


def test_each_sleep_shows_in_its_own_part_and_the_parts_make_up_the_loop(run_on, monkeypatch):
    real, outside = BlockLoop.play, []

    def play(*arguments):
        began = time.perf_counter()
        finished = real(*arguments)
        outside.append(time.perf_counter() - began)
        return finished

    monkeypatch.setattr(BlockLoop, "play", play)
    sleep_once(monkeypatch, RoundLoop, "play", rank=1)
    sleep_once(monkeypatch, Replay, "play", rank=0)
    sleep_once(monkeypatch, Snapshots, "save", rank=2)
    words = "rounds=40", "output.block_rounds=10", "checkpoint.every_seconds=0", "network.latency=2us"
    result = run_on(3, *words, "regret.static=false")
    own = {part: result.ranks[f"{part}_seconds"][RANK] for part in PARTS}
    # The ranks that a sleep holds up may arrive a little after it has begun.
    assert min(own["computing" if RANK == 1 else "waiting"], own["bookkeeping"], own["checkpoint"]) > SLEEP / 2
    assert 2.5 * SLEEP < sum(own.values()) <= outside[0]
    seconds, first = result.summary["seconds"], [result.ranks[f"{part}_seconds"][0] for part in PARTS]
    assert (seconds["loop"], seconds["learning"]) == pytest.approx((sum(first), sum(first[:3])))
    assert result.rounds["seconds"][-1] == seconds["learning"] and (np.diff(result.rounds["seconds"]) > 0).all()


@pytest.mark.parametrize(
    ("owner", "method", "key"),
    [
        (Predictions, "_spell_out", "output.predictions=out/{node}.csv"),
        (history, "append", "output.models_every=2"),
        (HeldOutScorer, "of_nodes", "output.test_every=2"),
    ],
)
def test_one_ranks_slow_measuring_is_not_the_others_learning(run_on, write, monkeypatch, owner, method, key):
    rows = write("rows.csv", "x,label\n" + "".join(f"{row % 7},{row % 2}\n" for row in range(36)))
    sleep_once(monkeypatch, owner, method, rank=1)
    result = run_on(3, f"data={{path: {rows}, test: {rows}}}", key, "output.block_rounds=4", "regret.static=false")
    seconds = result.summary["seconds"]
    assert seconds["loop"] - seconds["learning"] + seconds.get("test", 0) > SLEEP / 2


def ledger(result):
    rows = zip(*(result.traffic[name].tolist() for name in ("purpose", "sender", "receiver", "bytes")), strict=True)
    return Counter({tuple(key): size for *key, size in rows if key[0] in ("models", "headers")})


@pytest.mark.parametrize(
    "words",
    [
        ["nodes=3", "algorithm=tracking", "topology=one-peer-exponential"],
        ["algorithm={name: event, options: {threshold: 0.2}}", "gossip.every=2"],
        ["algorithm=cog"],
        ["algorithm=cog", "gossip.codec=float16"],
        ["topology=random-matching", "gossip={delay: 4, steps: 2}", "faults.link_failure=0.3"],
    ],
    ids=lambda words: words[-1][:24],
)
def test_a_timeline_has_the_ledgers_bytes_and_changes_nothing(run_on, words):
    words = "nodes=7", "output.block_rounds=4", "regret.static=false", *words
    before, until = (run_on(3, *words, f"rounds={rounds}") for rounds in (2, 9))
    traced = run_on(3, *words, "rounds=9", "output.trace=[3, 20]")
    trace = Trace(traced.folder / "trace.json")
    trace.assert_sound()
    assert trace.bytes() == ledger(until) - ledger(before) and trace.arrows
    assert np.array_equal(traced.models, until.models) and traced.summary["trace"]["rounds"] == [3, 9]
    for rank in range(3):
        assert [span["args"]["round"] for span in trace.spans(f"rank {rank}", "round")] == list(range(3, 10))
        assert len(trace.spans(f"rank {rank}", "score")) == 7 and trace.spans(f"rank {rank}", "data")


def test_each_job_keeps_its_own_part_of_a_timeline(run_on):
    words = "nodes=3", "rounds=30", "output={block_rounds: 4, trace: [6, 10]}", "gossip.delay=1", "regret.static=false"
    stopped = run_on(3, *words, "checkpoint.wall_seconds=1e-9")
    result = run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)
    assert stopped.summary["trace"]["rounds"] == [6, 8] and result.summary["trace"]["file"] == "trace-9-10.json"
    for name, ranks, rounds in ("trace.json", 3, 3), ("trace-9-10.json", 2, 2):
        trace = Trace(result.folder / name)
        trace.assert_sound()
        assert len(trace.lanes) == ranks and sum(trace.bytes().values()) == rounds * 80 * (6 if ranks == 3 else 3)
    own = [result.ranks[f"{part}_seconds"][0] for part in PARTS]
    assert result.summary["seconds"]["loop"] > sum(own) and (np.diff(result.rounds["seconds"]) > 0).all()
