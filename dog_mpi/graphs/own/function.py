"""The user's function of the number of nodes and the round, which gives a graph for each exchange."""

import hashlib
import inspect
from collections.abc import Callable

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, function
from dog_mpi.config.schema import Topology
from dog_mpi.errors import ContractError, InputError
from dog_mpi.graphs.balance import Balance
from dog_mpi.graphs.own.objects import checked_weights
from dog_mpi.kernels.definitions.mixing import Weights
from dog_mpi.kernels.definitions.rules import edge_owners
from dog_mpi.support.plugins import explaining

GRAPH = PluginKind("topology.name", function("the number of nodes and the round"))
ADVICE = "it must depend only on its arguments, and take any random numbers from an argument named `random`"


class GraphFunction:
    rho = None  # No few graphs can tell it.

    def __init__(self, keys: Topology, nodes: int, seed: int) -> None:
        """`seed` is the run's."""
        self.nodes, self._seed, self._name = nodes, seed if keys.seed is None else keys.seed, keys.name
        self._function = GRAPH.find(keys.name)
        self._is_random = takes_random(self._function)
        if self._is_random and "random" in keys.options:
            raise InputError("topology.options cannot give `random`, which follows from topology.seed")
        given = keys.options | ({"random": None} if self._is_random else {})
        self._options = GRAPH.options(self._function, keys.name, given, positional=2)

    def about(self, exchange: int) -> str:
        """How a message on one of its graphs begins."""
        return f"topology.name={self._name}, for round {exchange + 1:,}"

    def graph(self, exchange: int) -> tuple[Weights, Balance]:
        round, options = exchange + 1, self._options
        if self._is_random:
            options = options | {"random": np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=[round]))}
        with explaining(f"{self.about(exchange)},"):
            given = self._function(self.nodes, round, **options)
        try:
            found, balance = checked_weights(given)
        except InputError as error:
            raise ContractError(f"{self.about(exchange)}: {error}") from None
        if (count := len(found.kept)) != self.nodes:
            raise ContractError(f"{self.about(exchange)}: its graph has {count:,} nodes, and the run {self.nodes:,}")
        return found, balance

    def check_repeats(self, exchange: int, found: Weights) -> None:
        """A function that keeps state or draws unseeded numbers would give other results after a resume."""
        if checksum(self.graph(exchange)[0]) != checksum(found):
            raise ContractError(f"{self.about(exchange)}, gave two different graphs; {ADVICE}")

    def edges(self, exchange: int) -> tuple[Array, Array]:
        """Their senders and receivers, in the order of the receivers and then of the senders."""
        found = self.graph(exchange)[0]
        return found.senders.astype(np.int64), edge_owners(found.starts)


def takes_random(function: Callable[..., object]) -> bool:
    return "random" in inspect.signature(function).parameters


def checksum(found: Weights) -> int:
    """A positive number of 56 bits."""
    sums = hashlib.sha1(usedforsecurity=False)
    for part in (found.starts, found.senders, found.weights, found.kept):
        sums.update(part.data)
    return 1 + int.from_bytes(sums.digest()[:7])
