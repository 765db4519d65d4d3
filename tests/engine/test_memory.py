"""The check of a run's memory, against what runs really take."""

import tracemalloc

import numpy as np
import pytest

import dog_mpi
from dog_mpi import InputError
from dog_mpi.graphs import overlay
from dog_mpi.support import memory

WIDE = "nodes=32", "data.features=4000", "rounds=9", "regret.static=false", "output.auc=false"


@pytest.fixture
def allow(tmp_path, monkeypatch):
    """Gives this process a cgroup with so many bytes."""
    (tmp_path / "membership").write_text("0::/\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    return lambda size: (tmp_path / "memory.max").write_text(str(int(size)))


class Hoards(dog_mpi.Algorithm):
    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.past = np.zeros((len(models), 20, models.shape[1]))

    def learn(self, gradient, step):
        self.past[:, self.context.round] = gradient


@pytest.mark.parametrize(
    "words",
    [
        ["algorithm=auto"],
        ["step.optimizer=adam", "algorithm=diloco", "algorithm.options.period=2"],
        ["algorithm=tracking", "gossip.codec=float32"],
        ["algorithm=event", "gossip.delay=6"],
        ["algorithm=test_memory:Hoards"],
        ["model=mlp", "nodes=1", "data.features=1000", "model.hidden=2000", "step.size=1e-4"],
        ["model=mlp", "nodes=16", "data.features=1000", "model.hidden=300", "step.size=1e-4"],
        ["gossip={delay: 2, steps: 4}", "topology=one-peer-exponential"],
        ["topology=one-peer-exponential", "gossip.delay=1", "rounds=1"],
    ],
    ids=lambda words: words[0],
)
def test_the_estimate_is_near_the_measured_peak(run, allow, words):
    run("rounds=1", *words[:1])  # Imports are no part of it.
    tracemalloc.start()
    run(*WIDE, *words)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    allow(0.75 * peak)
    with pytest.raises(InputError, match=r"of memory.* cgroup allows"):
        run(*WIDE, *words)
    allow(1.15 * peak)
    run(*WIDE, *words)


@pytest.mark.parametrize(
    "words",
    [["nodes=10000000"], ["nodes=1000000", "algorithm=auto"], ["nodes=100000", "gossip={delay: 10, steps: 10}"]],
)
def test_too_many_nodes_are_refused_before_the_graph_is_built(run, allow, monkeypatch, words):
    allow(1.5e9)
    monkeypatch.setattr(overlay, "build_mixing_graph", lambda *_: pytest.fail("the graph was built"))
    with pytest.raises(InputError, match="would need"):
        run(*words)


def test_the_ranks_on_a_host_share_its_memory(allow):
    allow(1e6)
    memory.Budget(ranks_on_host=2).add(4e5, "this")
    with pytest.raises(InputError, match="allows 1 MB for 3 ranks"):
        memory.Budget(ranks_on_host=3).add(4e5, "this")
