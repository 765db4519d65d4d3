"""topology.name=base: the exact mean after a short cycle, on any number of nodes."""

import json
import math

import numpy as np
import pytest

import oracle
from dog_mpi import InputError
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.topologies import build_mixing_graph


def cycle(nodes, degree):
    return build_mixing_graph(Topology(name="base", degree=degree), nodes, 0).matrices


def check(nodes, degree):
    product, matrices = np.eye(nodes), cycle(nodes, degree)
    for matrix in matrices:
        weights, product = matrix.toarray(), matrix @ product
        assert (weights == weights.T).all() and weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-14
        assert np.count_nonzero(weights - np.diag(weights.diagonal()), axis=1).max() <= degree
    assert np.abs(product - 1 / nodes).max() < 1e-12
    assert len(matrices) <= 2 * math.log(nodes, degree + 1) + 2


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(
    "sizes", [[*range(1, 30), 97, 186, 199], pytest.param(range(30, 201), marks=pytest.mark.slow)], ids=["some", "rest"]
)
def test_a_cycle_multiplies_to_the_mean_within_the_degree(sizes, degree):
    for nodes in sizes:
        check(nodes, degree)


@pytest.mark.parametrize(("nodes", "degree"), [(5, 9), (59, 4), (77, 6), (131, 11)])
def test_higher_degrees(nodes, degree):
    check(nodes, degree)


@pytest.mark.parametrize("degree", [1, 2])  # The reference has no others.
def test_a_cycle_is_no_longer_than_the_authors(shared, degree):
    theirs = json.loads((shared / "reference/later-methods.json").read_text())["base_graph"][str(degree)].split()
    assert len(theirs) == 63
    assert not [nodes for nodes, length in enumerate(theirs, 2) if len(cycle(nodes, degree)) > int(length)]


def test_a_run_takes_the_graphs_in_turn(run):
    expected = oracle.learn(oracle.synthetic(7, 12), [matrix.toarray() for matrix in cycle(7, 1)])[1][-1]
    result = run("topology=base", "regret.static=false", nodes=7, rounds=12)
    np.testing.assert_allclose(result.models, expected, atol=1e-12)
    assert (result.summary["rho"], result.summary["graph"]["degree"]["max"]) == (0, 1)
    with pytest.raises(InputError, match="at least 1"):
        run("topology={name: base, degree: 0}", nodes=7)
