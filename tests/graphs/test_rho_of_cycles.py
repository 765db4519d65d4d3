"""rho of long cycles of graphs, whose product's second eigenvalue is far below the rounding error of its first."""

from decimal import Decimal, localcontext

import networkx as nx
import numpy as np
import pytest

from dog_mpi.config.schema import Topology
from dog_mpi.graphs.topologies import build_mixing_graph


@pytest.fixture
def rho_of(write):
    def find(graphs):
        paths = {
            graph: str(write(f"{place}.txt", "".join(f"{first} {second}\n" for first, second in graph.edges)))
            for place, graph in enumerate(dict.fromkeys(graphs))
        }
        topology = Topology(name="file", path=[paths[graph] for graph in graphs], directed=graphs[0].is_directed())
        return build_mixing_graph(topology, len(graphs[0]), 0).rho

    return find


def rho_in_300_digits(graphs):
    """The product with Metropolis weights, less the mean, raised to the power 2^40 by squaring."""
    nodes = len(graphs[0])
    with localcontext(prec=300):
        product = np.eye(nodes, dtype=int).astype(object)
        for graph in graphs:
            before = product.copy()
            for first, second in graph.edges:
                flow = (before[second] - before[first]) / Decimal(1 + max(graph.degree[first], graph.degree[second]))
                product[first] += flow
                product[second] -= flow
        product, log_radius = product - 1 / Decimal(nodes), 0.0
        for squarings in range(40):
            size = np.abs(product).max()
            log_radius += float(size.ln()) / 2**squarings
            product = (product / size) @ (product / size)
    return np.exp(log_radius / len(graphs))


@pytest.mark.parametrize("turns", [3, 128, pytest.param(256, marks=pytest.mark.slow)])
def test_random_graphs_against_long_arithmetic(rho_of, turns):
    graphs = [nx.connected_watts_strogatz_graph(9, 4, 0.5, seed=seed) for seed in range(turns)]
    assert rho_of(graphs) == pytest.approx(rho_in_300_digits(graphs), rel=1e-9)


@pytest.mark.parametrize(
    ("nodes", "turns", "jumps"),
    [
        (8, 128, [[1], [1, 2]]),
        # The product is below the smallest float.
        pytest.param(42, 256, [range(1, 21), range(2, 22)], marks=pytest.mark.slow),
        (450, 128, [[1, 5, 25, 125], [2, 14, 98, 201]]),  # Too many nodes for the dense solver.
    ],
)
def test_circulant_graphs_against_their_cosines(rho_of, nodes, turns, jumps):
    graphs = [nx.circulant_graph(nodes, own) for own in jumps]
    waves = 2 * np.pi * np.arange(1, nodes) / nodes
    first, second = ((1 + np.cos(np.outer(waves, graph[0])).sum(axis=1)) / (1 + len(graph[0])) for graph in graphs)
    assert rho_of(graphs * (turns // 2)) == pytest.approx(np.sqrt(np.abs(first * second).max()), rel=1e-9)


@pytest.mark.parametrize(
    ("edges", "rho"),
    [
        ([(0, 1), (1, 2), (2, 3), (3, 0)], 0.5**0.5),
        ([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 3)], 5 / 6),  # A ring that feeds a pair.
        pytest.param([(node, node + 1) for node in range(449)], 0.5, marks=pytest.mark.slow),
    ],
    ids=["ring", "two components", "chain"],
)
def test_repeating_a_directed_graph_keeps_its_rho(rho_of, edges, rho):
    assert rho_of([nx.DiGraph(edges)] * 256) == pytest.approx(rho, rel=1e-9)


def rows_and_columns(line):
    """Two graphs on a square of nodes: `line` along each row, and along each column."""
    pairs = (nx.empty_graph(len(line)), line), (line, nx.empty_graph(len(line)))
    return [nx.convert_node_labels_to_integers(nx.cartesian_product(*pair), ordering="sorted") for pair in pairs]


def test_exact_agreement_in_a_long_cycle_is_still_zero(rho_of):
    rows, columns = rows_and_columns(nx.complete_graph(3))
    rings = [nx.cycle_graph(9)] * 126
    assert rho_of([rows, columns, *rings]) == rho_of([columns, *rings, rows]) == 0
    assert rho_of([rows, *rings]) > 0.5


def test_a_rate_that_rounding_hides_is_unknown_and_not_wrong(rho_of):
    rows, columns = rows_and_columns(nx.cycle_graph(4))
    assert rho_of([rows, columns] * 64) == pytest.approx(3**-0.5)
    assert rho_of([rows] * 64 + [columns] * 64) in (None, pytest.approx(3**-0.5))
