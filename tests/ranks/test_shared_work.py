"""The ranks share the ledger and the work on files, whatever their number before and after a resume."""

import os
import socket
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

from dog_mpi.comm.team import Team
from dog_mpi.engine.storage import checkpoints, teamwork
from dog_mpi.errors import JobError

pytestmark = pytest.mark.mpi(min_size=6)
WORLD = MPI.COMM_WORLD
NODES, ROW_BYTES = 6, 80
WORDS = f"nodes={NODES}", "topology=complete", "regret.static=false", "output.block_rounds=3"
STOP_SOON = "checkpoint.wall_seconds=1e-9"


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def rows_of(traffic):
    return list(zip(*(column.tolist() for column in traffic.values()), strict=True))


def test_the_ledger_and_the_history_go_through_resumes_on_other_ranks_and_hosts(run_on, monkeypatch):
    monkeypatch.setattr(teamwork, "TURN_BYTES", 300)  # So that traffic.csv takes several turns,
    monkeypatch.setattr(checkpoints, "GROUP", 4)  # and a checkpoint several folders.
    words = *WORDS, "rounds=30", "output.models_every=2"
    expected, result, done, others = Counter(), None, 0, Counter()
    for ranks, hosts in [(6, 2), (2, 1), (5, 3), (4, 2), (6, 1)]:
        monkeypatch.setattr(socket, "gethostname", lambda hosts=hosts: f"host{WORLD.rank % hosts}")
        result = run_on(ranks, resume=result.folder) if result else run_on(ranks, *words, STOP_SOON)
        rounds, done, hosted = result.summary["rounds"] - done, result.summary["rounds"], Counter(result.nodes["rank"])
        for sender, receiver in np.argwhere(1 - np.eye(ranks)).tolist():
            pair = sender, receiver, sender % hosts == receiver % hosts
            expected.update({(*pair, "bytes"): rounds * hosted[sender] * ROW_BYTES, (*pair, "messages"): rounds})
        rows, found = rows_of(result.traffic), Counter()
        assert len({row[:4] for row in rows}) == len(rows)
        for _, *pair, size, messages in (row for row in rows if row[0] == "models"):
            found.update({(*pair, "bytes"): size, (*pair, "messages"): messages})
        assert found == expected
        for purpose, sums in result.summary["communication"]["mpi"].items():
            own = [row for row in rows if row[0] == purpose]
            within, between = (sum(row[4] for row in own if row[3] == side) for side in (True, False))
            assert list(sums.values()) == [within + between, sum(row[5] for row in own), within, between]
        assert others.keys() <= {row[:4] for row in rows}  # Also the reports of ranks that are gone.
        others = Counter(row[:4] for row in rows if row[0] == "reports")
        assert result.rounds["report_bytes"][-1] <= result.summary["communication"]["mpi"]["reports"]["bytes"]
        assert list(result.history) == list(range(2, done + 1, 2))
        WORLD.Barrier()
    whole = run_on(1, *words)
    assert result.summary["status"] == "done" and (np.diff(result.rounds["report_bytes"]) >= 0).all()
    assert all(np.array_equal(result.history[round], models) for round, models in whole.history.items())
    assert sorted(names_in(result.folder / "history")) == [f"rank-{rank}.npy" for rank in range(6)]


def test_no_rank_removes_more_than_its_share_of_the_files(run_on, monkeypatch):
    removed, unlink = Counter(), os.unlink

    def counting_unlink(path, **options):
        unlink(path, **options)
        removed[Path(path).name.startswith("rank-")] += 1

    monkeypatch.setattr(os, "unlink", counting_unlink)
    stopped = run_on(6, *WORDS, "rounds=15", "output.predictions=out/{node}.csv", STOP_SOON)
    result = run_on(3, "checkpoint={wall_seconds: null, every_seconds: 0}", resume=stopped.folder)
    assert not {"checkpoints", "predicted"} & names_in(result.folder)
    assert len(names_in(result.folder / "models")) == 3
    shares = WORLD.allgather(removed[True])[:3]
    assert sum(shares) >= 6 + 6 + 6 + 3 and max(shares) < sum(shares) / 2  # Models, journals, and checkpoints.


def test_all_ranks_hear_that_a_joined_file_cannot_be_written(monkeypatch):
    monkeypatch.setattr(teamwork, "TURN_BYTES", 2)
    with Team(WORLD) as team:
        with pytest.raises(JobError):
            teamwork.write_joined(team, Path("no folder/table.csv"), b"row")
        teamwork.write_joined(team, Path("table.csv"), b"abcdef"[WORLD.rank : WORLD.rank + 1] * WORLD.rank)
    assert Path("table.csv").read_bytes() == b"bccdddeeeefffff"
