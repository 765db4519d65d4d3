"""What every family of models provides."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, Matrix, RowType, Shape
from dog_mpi.errors import InputError
from dog_mpi.kernels import Clock, Scorer, draw_uniform
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.noise import GaussianMechanism


class InitialValues(NamedTuple):
    """What all nodes begin with. Each is a flat vector."""

    parameters: Array  # They are learnt and sent.
    buffers: Array = np.empty(0)  # They change as a node scores its samples, and stay with it.
    frozen: Array = np.empty(0)  # They never change.


class HostedNodes(NamedTuple):
    """What a family with dropout or buffers needs to know in a round."""

    nodes: Array
    buffers: Array  # A row for each node.
    seed: int
    clock: Clock
    learns: bool = True  # Otherwise the buffers stay as they are, and nobody reads the gradient.


class Training(NamedTuple):
    """How a family's models are going to learn, as far as that can rule a family out."""

    loss: str  # Its name.
    batch: int
    has_ticks: bool  # Whether a round has all rows of a span of time, however many those are.
    mechanism: GaussianMechanism | None


class ModelFamily:
    """A model is a flat vector of parameters. Its family says how that turns a row of features into scores."""

    parameters: int  # The length of a model.
    layout: str  # In words. Families with the same layout give each place in their vectors the same meaning.
    row_type: RowType = FLOAT64  # Of the models, their gradients and the rows that travel. It may be float32.
    is_convex = False  # Whether a sample's loss is convex in the parameters, as a convex loss of linear scores is.
    takes_sparse_rows = False  # Whether `scores` also takes features that are no array, but can be multiplied by one.
    cheap_batch = 1  # So many samples take about as long as one pass over a model.
    working_bytes = 0  # What it keeps for itself, however many nodes a rank hosts.
    notes: tuple[str, ...] = ()  # For the summary.
    statistics = np.empty(0, dtype=np.int64)  # Where a node's buffers hold statistics of its rows, such as means.
    variances = np.empty(0, dtype=np.int64)  # Those of the statistics that must stay above 0.
    id_features = np.empty(0, dtype=np.int64)  # Those that it turns into whole numbers, as to look tokens up.
    changed_parameter: str | None = None  # The name of one that scoring itself changes, as by a clamp, if any.
    device_tolerance = 0.0  # Of a model on a GPU: the share of its largest score by which another device may differ.
    doubt = ""  # Why a new run must be refused. A stored one still opens and resumes.
    step_kind = "neural"  # Its row in the table of default steps.

    def __init__(self, features: int, outputs: int) -> None:
        self.features, self.outputs = features, outputs
        self.inputs = features  # The length of a row from `inputs_of`.

    @property
    def layer_shapes(self) -> list[Shape]:
        """Those of a model's layers, whose numbers stand in it one after another."""
        return [(self.parameters,)]

    @cached_property
    def initial(self) -> InitialValues:
        return InitialValues(np.zeros(self.parameters))

    def check_training(self, training: Training) -> None:
        """Refuse what cannot work, and set `doubt` for what would give wrong numbers."""

    def begin_with(self, values: InitialValues) -> None:
        """Take the initial values of another family with the same layout."""
        self.initial = values

    def start(self) -> Array:
        """The model that all nodes begin with."""
        return self.initial.parameters

    def inputs_of(self, features: Array) -> Array:
        """The numbers that a model weighs, for rows of features."""
        return features

    def sharpness(self, squares: Any, label: Any) -> Any:
        """About the squared length of a score's gradient, for features of this squared length and labels of this size.

        A step of 1 over it takes a squared error to 0. The arguments are numbers or arrays.
        """
        raise NotImplementedError

    def scores(self, model: Array, features: Matrix, buffers: Array | None = None) -> Array:
        """From (..., samples, features) to (..., samples, outputs). Without `buffers`, the initial ones serve."""
        raise NotImplementedError

    def reference_scores(self) -> Array:
        """Of fixed parameters on fixed rows. They show whether a user's code still computes what it did in a run."""
        return np.empty(0)

    def scorer(
        self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None, hosted: HostedNodes
    ) -> Scorer:
        """What gives the round loop the losses and gradients of `models`, which has a row for each hosted node.

        With a `clip`, it must cut each sample's own gradient to that norm: the privacy guarantee rests on it.
        """
        raise NotImplementedError

    def scores_of_nodes(self, model: Array, features: Matrix, counts: Array, buffers: Array | None = None) -> Array:
        """Like `scores`, for (nodes, samples, features), of which only each node's first so many are real.

        With a model for each round, the features and counts have an axis of rounds after that of the nodes.
        """
        return self.scores(model, features, buffers)

    def gradients_of_nodes(self, model: Array, features: Matrix, counts: Array, slopes: Array) -> Array:
        """For the static comparator's solver: from slopes on `scores_of_nodes` to each node's summed gradient."""
        raise NotImplementedError

    def for_each_parameter(self, values: Array) -> Array:
        """Given a value for each feature: that of the feature which each parameter weighs, or else their mean."""
        return np.full(self.parameters, values.mean())

    def scores_of_each(self, models: Array, features: Matrix) -> Array:
        """Of several models on the same samples: (..., samples, models, outputs)."""
        return np.stack([self.scores(model, features) for model in models], axis=-2)

    def row_scorer(self, model: Array, buffers: Array | None = None) -> Callable[[Array], Array]:
        """A function from one row of features to its scores, which follows the arrays as they change in place."""
        return lambda row: self.scores(model, row[None], buffers)[0]

    def lone_scorer(self, model: Array, buffers: Array | None = None) -> Callable[[Array], float]:
        """Like `row_scorer`, for a family with one output, whose score it gives as a number."""
        scores = self.row_scorer(model, buffers)
        return lambda row: scores(row).item()

    def versions(self) -> dict[str, str]:
        """The versions of the libraries, besides NumPy, on which its results depend."""
        return {}

    def module(self, model: Array, buffers: Array) -> Any:
        """A new PyTorch module that holds this model."""
        raise InputError(f"only a model that was built as a PyTorch module can be given as one; this is {self.layout}")


def keyed_uniform(seed: int, count: int) -> Array:
    """Numbers uniform on (0, 1) for a family's initial values, which no version of NumPy changes."""
    numbers = np.empty((1, -(-count // 4) * 4))
    draw_uniform(numbers, np.zeros(1, dtype=np.int64), 0, seed, Purpose.INITIAL_VALUES)
    return numbers[0, :count]
