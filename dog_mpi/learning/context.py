"""What an algorithm may know and ask, beside its models and their gradient."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, RowType, Shape
from dog_mpi.config import ResolvedConfig
from dog_mpi.errors import ContractError, InputError
from dog_mpi.kernels import Clock, draw_uniform
from dog_mpi.kernels.threefry import Purpose, normal_of_pairs

if TYPE_CHECKING:
    from dog_mpi.graphs.edges import HostedEdges
    from dog_mpi.learning.edges import Edges

Evaluator = Callable[[Array, Array, Array], None]  # Given points, it fills in the losses and the gradient.


class NodeContext:
    """An attack's `self.context`, and a part of an algorithm's. Nothing in it depends on the ranks."""

    def __init__(self, node_count: int, seed: int, clock: Clock, purpose: Purpose, nodes: Array) -> None:
        self.nodes = nodes.copy()  # The hosted nodes' numbers, one for each row.
        self.node_count = node_count
        self._seed, self._nodes, self._clock, self._purpose = seed, nodes, clock, purpose

    @property
    def round(self) -> int:
        """The round in play, counted from 1, and on from the run that this one started from."""
        return self._clock.round

    def uniform(self, count: int, draw: int = 0) -> Array:
        """(nodes, count) numbers uniform on (0, 1), keyed by seed, node and round. Another `draw` gives others."""
        if not 0 <= draw < 1 << 24:
            raise ContractError(f"context.uniform and context.normal take a draw from 0 to {(1 << 24) - 1:,}")
        numbers = np.empty((len(self._nodes), -(-count // 4) * 4))
        draw_uniform(numbers, self._nodes, self._clock.round, self._seed, self._purpose + (draw << 8))
        return numbers[:, :count]

    def normal(self, count: int, draw: int = 0) -> Array:
        """Like `uniform`, but standard normal."""
        return normal_of_pairs(self.uniform(2 * count, draw))


class Context(NodeContext):
    """An algorithm's `self.context`. Nothing in it depends on the ranks, or shows a sample."""

    def __init__(
        self,
        config: ResolvedConfig,
        nodes: Array,
        rho: float | None,
        features: int,
        start: Array,
        clock: Clock,
        evaluate: Evaluator,
        row_type: RowType = FLOAT64,
        shapes: list[Shape] | None = None,
        edges: "HostedEdges | None" = None,
    ) -> None:
        super().__init__(config.nodes, config.seed, clock, Purpose.ALGORITHM, nodes)
        self.rho = rho  # Of one exchange over the graph. None if it is not known.
        self.features = features
        self.start = start.view()  # A model that every node knows: the one that a run begins with, before any domain.
        self.start.flags.writeable = False
        self.l2 = config.loss.l2
        self.domain = config.domain.name
        self._evaluate, self._row_type, self._shapes, self._edges = evaluate, row_type, shapes, edges

    @property
    def layer_shapes(self) -> list[Shape]:
        """Those of a model's layers, whose numbers stand in its row one after another."""
        if self._shapes is None:
            raise InputError("this run did not record the shapes of its model's layers; make a short run anew")
        return list(self._shapes)

    @cached_property
    def edges(self) -> "Edges":
        from dog_mpi.learning.edges import Edges

        if self._edges is None:
            raise ContractError("an algorithm that asks for context.edges must declare uses_edges = True")
        return Edges(self._edges, self._seed, self._clock)

    def evaluate(self, points: Array, out: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        """The round's mean loss, with the penalty, and its gradient, at other points than the played models.

        `points` is (nodes, parameters) or, for several at each node, (nodes, points, parameters). Both results are 0
        at a node without a sample. Only `learn` may ask.
        """
        points = np.ascontiguousarray(points, dtype=self._row_type)
        losses, gradient = out or (np.empty(points.shape[:-1]), np.empty_like(points))
        self._evaluate(points, losses, gradient)
        return losses, gradient
