"""Sites on a common clock and with their own test files: the same on any ranks, and nothing of a row on the wire."""

import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from test_privacy import Tap

import dog_mpi
import oracle

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD
NODES = 3
KEYS = {"nodes": NODES, "data": {"path": "site-{node}.csv", "test": "test-{node}.csv", "time": "when", "tick": "1h"}}
KEYS["regret.allow_disclosure"] = True  # These sites have too few rows to be told of otherwise.


def frames(seed, day):
    """Each site begins and ends at hours of its own."""
    random = np.random.default_rng(seed)
    for node in range(NODES):
        features, labels = oracle.table(rows=12 - 3 * node, seed=seed + node)
        hours = 2 * node + np.sort(random.uniform(0, 19 - 5 * node, len(labels)))
        when = (pd.Timestamp(f"2024-03-{day}") + pd.to_timedelta(hours, "h")).floor("s")
        yield pd.DataFrame(features / 100, columns=list("abc")).assign(when=when, label=labels)


@pytest.fixture
def sites(write):
    tables = {"site": list(frames(0, 11)), "test": list(frames(10, 20)), "next": list(frames(20, 12))}
    for name, parts in tables.items():
        for node, frame in enumerate(parts):
            write(f"{name}-{node}.csv", frame.to_csv(index=False))
    return tables


def test_one_rank_and_three_agree_and_each_node_is_scored_on_its_own_test_file(run_on, sites):
    alone, spread = run_on(1, **KEYS), run_on(3, **KEYS)
    assert np.array_equal(alone.models, spread.models) and alone.summary["rounds"] == spread.summary["rounds"]
    training = pd.concat(sites["site"])[list("abc")]
    for node, (frame, model) in enumerate(zip(sites["test"], spread.models, strict=True)):
        scores = ((frame[list("abc")] - training.mean()) / training.std()) @ model[:3] + model[3]
        loss = np.logaddexp(0, -frame.label * scores).mean() + oracle.L2 / 2 * model @ model
        assert [alone.nodes["test_loss"][node], spread.nodes["test_loss"][node]] == pytest.approx([loss, loss])


def test_no_row_time_stamp_or_test_row_reaches_mpi(sites):
    log, opened = [], set()
    sys.addaudithook(lambda event, details: event == "open" and opened.add(Path(str(details[0])).name))
    first = dog_mpi.run(KEYS, "output.models_every=1", comm=Tap(WORLD, log), out="one", progress=False)
    dog_mpi.run(KEYS, "data.path=next-{node}.csv", "start_from=one", comm=Tap(WORLD, log), out="two", progress=False)
    assert {name for name in opened if name.startswith(("site-", "test-", "next-"))} == {
        f"{name}-{WORLD.rank}.csv" for name in sites
    }
    # Without a mark between buffers, a masked digit and the next buffer's zeros now and then spell an hour's number.
    wire, rows = b"|".join(log), pd.concat(frame for parts in sites.values() for frame in parts)
    assert first.history[3][WORLD.rank].tobytes() in wire  # The tap does see the models.
    training = pd.concat(sites["site"])[list("abc")]
    for value in np.ravel([rows[list("abc")], (rows[list("abc")] - training.mean()) / training.std()]).tolist():
        assert struct.pack("d", value)[2:] not in wire and repr(value)[:10].encode() not in wire
    for time in rows.when:
        second = int(time.timestamp())
        assert str(time).encode() not in wire
        for number in (second, second * 10**6, second // 3600, -(second // 3600)):
            assert not any(struct.pack(form, number) in wire for form in ("<q", "<d", ">d"))


def test_sites_with_and_without_a_zone_are_refused(write):
    for node in range(NODES):
        write(f"site-{node}.csv", f"when,x,label\n2024-03-01 10:00{'Z' * (node == 2)},1,{node % 2}\n")
    with pytest.raises(dog_mpi.InputError, match="cannot share a clock"):
        dog_mpi.run(KEYS, "data.test=null", comm=WORLD, out="run")


def test_notes_and_the_nodes_own_scaling_are_the_same_on_any_ranks_and_stay_off_the_wire(run_on, write):
    tables = [oracle.table(rows=20 + node, seed=node) for node in range(5)]
    tables[1][0][:, 0] += 273
    tables[4][0][7, 1] = -98765.4321
    for node, table in enumerate(tables):
        write(f"{node}.csv", oracle.csv_text(*table))
    words, log = ("nodes=5", "data.path={node}.csv", "data.test=0.csv", "regret.static=false"), []
    own = *words, "data.standardize=node"
    pooled, spread = (
        dog_mpi.run(None, *keys, comm=Tap(WORLD, log), out=out, progress=False)
        for out, keys in {"pooled": words, "own": own}.items()
    )
    assert [note[:6] for note in pooled.summary["notes"]] == ["node 1", "node 4"]
    assert run_on(1, *words).summary["notes"] == pooled.summary["notes"]
    alone = run_on(1, *own)
    later = run_on(1, *own, "start_from=own"), run_on(2, *own, f"start_from={alone.folder}")
    for first, second in ((alone, spread), later):
        assert np.array_equal(first.models, second.models) and first.summary["test"] == second.summary["test"]
    figures = [figure for features, _ in tables for figure in (features.mean(axis=0), features.std(axis=0, ddof=1))]
    for value in np.append(figures, -98765.4321).tolist():
        assert struct.pack("d", value)[2:] not in b"".join(log)


def test_a_default_run_on_faulty_sites_is_the_same_on_any_ranks_and_through_a_resume(run_on, write):
    tables = [oracle.table(rows=70 + 9 * node, seed=node) for node in range(5)]
    tables[1][0][:, 0] += 273
    tables[4][0][7, 1] = -9999
    for node, table in enumerate(tables):
        write(f"{node}.csv", oracle.csv_text(*table))
    words = "data.path={node}.csv", "output.block_rounds=15"
    alone, stopped = run_on(1, *words), run_on(3, *words, "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["status"] == "stopped" and np.isfinite(alone.rounds["loss"]).sum() > 1
    for other in (run_on(3, *words), run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)):
        assert np.array_equal(other.models, alone.models) and other.summary["notes"] == alone.summary["notes"]
        for column in ("loss", "samples", "final_mean_regret"):
            np.testing.assert_allclose(other.rounds[column], alone.rounds[column], rtol=1e-12)
