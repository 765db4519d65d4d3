"""Algorithms that gossip on the graph, and also take means over all nodes."""

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from helpers.launch import cli, only_message

SMALL = "nodes=9", "rounds=25", "step.size=0.1", "regret.static=false"


class SlowMean(dog_mpi.Algorithm):
    talks_to = "everyone"

    def learn(self, gradient, step):
        self.models -= step * gradient
        if self.gossip.talks:
            self.gossip.send(self.models)
            self.gossip.mix(self.models)
        if self.context.round % 10 == 0:
            self.models[:] = self.gossip.mean(self.models)


def exchange(gossip, rows):
    gossip.send(rows)
    gossip.mix(rows)


class Hidden(dog_mpi.Algorithm):
    talks_to = "everyone"

    def learn(self, gradient, step):
        self.models -= step * gradient
        exchange(self.gossip, self.models)
        if self.context.round % 10 == 0:
            self.models[:] = self.gossip.mean(self.models)


class Declared(Hidden):
    talks_to = "both"


def recomputed(graph, every=1):
    models, weights = np.zeros((9, 10)), oracle.metropolis(nx.convert_node_labels_to_integers(graph, ordering="sorted"))
    for round, samples in enumerate(zip(*(zip(*own, strict=True) for own in oracle.synthetic(9, 25)), strict=True), 1):
        models = models - 0.1 * np.array(
            [oracle.logistic(x, *one)[1] + oracle.L2 * x for x, one in zip(models, samples, strict=True)]
        )
        models = models if round % every else weights @ models
        models = models if round % 10 else np.tile(models.mean(axis=0), (9, 1))
    return models


@pytest.mark.parametrize("algorithm", [SlowMean, Declared])
@pytest.mark.parametrize(
    ("name", "graph", "every"), [("ring", nx.cycle_graph(9), 1), ("torus", nx.grid_2d_graph(3, 3, periodic=True), 3)]
)
def test_it_gossips_on_the_graph_and_both_kinds_of_traffic_are_counted(run, algorithm, name, graph, every):
    result = run(*SMALL, f"topology={name}", f"gossip.every={every}", algorithm=algorithm)
    np.testing.assert_allclose(result.models, recomputed(graph, every), atol=1e-12)
    on_graph, in_means = 25 // every * 2 * len(graph.edges) * 80, 2 * 2 * 8 * 80
    traffic = result.summary["communication"]
    assert {one["name"]: one["bytes"] for one in traffic["channels"]} == {"channel 0": on_graph, "mean": in_means}
    assert traffic["model_bytes"] == on_graph + in_means and result.summary["graph"]["name"] == name


def test_the_clock_follows_the_exchanges_and_the_means_also_through_a_resume(run):
    words = *SMALL, "network={latency: 1s, bandwidth: 160}", "output.block_rounds=6", "checkpoint.wall_seconds=1e-9"
    stopped = run(*words, algorithm=SlowMean)
    result = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    assert stopped.summary["status"] == "stopped"
    # A mean is two messages in turn. The server ends it first, but its neighbours send late, so it gains nothing.
    assert result.summary["seconds"]["simulated"] == pytest.approx((25 + 2 * 2) * 1.5)


def test_a_send_that_the_class_does_not_show_is_refused_and_so_are_faults(run):
    with pytest.raises(InputError, match="must declare talks_to = 'both'"):
        run(*SMALL, algorithm=Hidden)
    with pytest.raises(InputError, match="which no fault reaches"):
        run(*SMALL, "faults.node_downtime=0.1", algorithm=SlowMean)


@pytest.mark.launcher
def test_on_three_ranks_and_in_a_forecast():
    cli(3, *SMALL, f"algorithm={__file__}:SlowMean", "--out", "run")
    np.testing.assert_allclose(dog_mpi.load("run").models, recomputed(nx.cycle_graph(9)), atol=1e-12)
    assert "both gossips and takes means" in only_message(
        cli(None, "project", "run", "--ranks", "9", "--latency", "1ms", "--bandwidth", "1GB/s", status=2)
    )
