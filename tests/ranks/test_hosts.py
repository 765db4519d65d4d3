"""Ranks that take their hosts' names in turn, so that nodes move although each rank has only one."""

import socket

import numpy as np
import pytest
from comparing import SHORT, N, assert_same
from mpi4py import MPI

import dog_mpi
import oracle

pytestmark = pytest.mark.mpi(min_size=6)
WORLD = MPI.COMM_WORLD


@pytest.fixture(autouse=True)
def name_hosts(monkeypatch):
    def name_hosts(names):
        monkeypatch.setattr(socket, "gethostname", lambda: names[WORLD.rank])

    name_hosts("ababab")
    return name_hosts


def share_between_hosts(result):
    models = result.summary["communication"]["mpi"]["models"]
    return models["bytes_between_hosts"] / models["bytes"]


def test_a_moved_node_learns_the_same_through_a_resume_on_other_hosts_and_a_start(run_on, name_hosts, write):
    path = write("a.csv", oracle.csv_text(*oracle.table(rows=101)))
    words = f"data={{path: {path}, test: {path}}}", f"nodes={N}", "gossip={rule: trust, delay: 1}", "liars.nodes=[1]"
    words += "output={block_rounds: 4, models_every: 5}", "network.latency=1ms", "regret.global_loss=true"
    alone, stopped = run_on(1, *words), run_on(N, *words, "checkpoint.wall_seconds=1e-9")
    first_ranks = stopped.nodes["rank"].tolist()
    assert first_ranks == [0, 2, 4, 1, 3, 5] and share_between_hosts(stopped) == 1 / 3
    name_hosts("abcaac")
    resumed = run_on(N, "checkpoint.wall_seconds=null", resume=stopped.folder)
    assert resumed.nodes["rank"].tolist() == [0, 3, 4, 1, 2, 5]
    assert_same([alone, resumed])
    assert all(np.array_equal(resumed.history[round], models) for round, models in alone.history.items())
    assert resumed.summary["seconds"]["simulated"] == alone.summary["seconds"]["simulated"]
    for column in ("test_loss", "global_regret"):
        np.testing.assert_allclose(resumed.nodes[column], alone.nodes[column], rtol=1e-9)
    assert (resumed.folder / "trust.csv").read_text() == (alone.folder / "trust.csv").read_text()
    first = run_on(N, *SHORT, "rounds=19")
    name_hosts("aabbab")
    assert np.array_equal(run_on(N, *SHORT, "rounds=26", f"start_from={first.folder}").models, run_on(1, *SHORT).models)


@pytest.mark.parametrize(
    "word", ["topology.placement=blocks", "data.path=site-{node}.csv", "output.predictions=out/{node}.csv"]
)
def test_nodes_with_files_of_their_own_stay_on_the_ranks_of_their_numbers(run_on, write, word):
    for node in range(N):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table(rows=20)))
    result = run_on(N, word, "rounds=5", "regret.static=false")
    assert result.nodes["rank"].tolist() == list(range(N)) and share_between_hosts(result) == 1


def test_a_learner_stays_the_node_of_its_ranks_number(run_on):
    result = run_on(N, "rounds=9", "regret.static=false")
    with dog_mpi.Learner(WORLD, 10, step={"size": 0.3}) as learner:
        for sample in zip(*oracle.synthetic(N, 9)[WORLD.rank], strict=True):
            learner.learn_one(*sample)
    assert np.array_equal(learner.model, result.models[WORLD.rank])
