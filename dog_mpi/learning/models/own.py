"""A model of the user's own, in any framework."""

import math
import operator

import numpy as np

from dog_mpi.arrays import Array, Shape
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues
from dog_mpi.learning.models.neural import TRIAL_ROWS, NeuralFamily, Pullback
from dog_mpi.support.plugins import explaining


class Model:
    """A model of your own needs `start`, `scores` and `pullback`. The further parameters of `__init__` are its options.

    One object serves all the nodes of a rank, so it must keep nothing from one call to the next.
    """

    layer_shapes: list[Shape] | None = None  # For algorithms that treat the layers apart. By default there is one.
    # Whether each sample's loss is convex in the parameters. That allows static and global regret, and `auto`.
    is_convex = False

    def __init__(self, features: int, outputs: int) -> None:
        self.features, self.outputs = features, outputs

    def start(self, random: np.random.Generator) -> Array:
        """The flat vector of parameters that all nodes begin with. `random` follows from the run's seed."""
        raise NotImplementedError

    def scores(self, parameters: Array, rows: Array) -> Array:
        """From rows of the shape (samples, features) to scores of the shape (samples, outputs)."""
        raise NotImplementedError

    def pullback(self, parameters: Array, rows: Array, slopes: Array) -> Array:
        """The gradient of `(slopes * scores).sum()` by the parameters, with the slopes held fixed."""
        raise NotImplementedError


class OwnModel(NeuralFamily):
    """Holds a `Model` to its shapes, and keeps it from writing into the arrays that it is shown."""

    def __init__(self, model: Model, features: int, outputs: int, seed: int) -> None:
        super().__init__(features, outputs)
        self._model, self._name = model, type(model).__name__
        if any(getattr(type(model), name) is getattr(Model, name) for name in ("start", "scores", "pullback")):
            raise InputError(f"model.name: {self._name} must define start, scores and pullback")
        if not isinstance(model.is_convex, bool | np.bool_):  # A method of that name would count as true.
            raise InputError(f"model.name: {self._name}.is_convex must be True or False")
        self.is_convex = bool(model.is_convex)
        with explaining(f"model.name: {self._name}.start"):
            start = np.array(model.start(np.random.default_rng(seed)), dtype=float)
        if start.ndim != 1 or not start.size:
            raise InputError(f"{self._name}.start must give a flat vector, not the shape {start.shape}")
        self.initial, self.parameters = InitialValues(start), start.size
        with explaining(f"model.name: {self._name}.layer_shapes"):
            self._layer_shapes = [tuple(map(operator.index, shape)) for shape in model.layer_shapes or [start.shape]]
        if sum(map(math.prod, self._layer_shapes)) != start.size or any(
            min(one, default=1) < 1 for one in self._layer_shapes
        ):
            raise InputError(
                f"{self._name}.layer_shapes must be shapes that together hold its {start.size:,} parameters"
            )
        self.layout = f"{self._name} {features}-{outputs} of size {self.parameters}"
        with explaining(f"model.name: {self._name}, on {TRIAL_ROWS} rows of zeros,"), np.errstate(all="ignore"):
            scores, pullback = self.forward(start, np.zeros((TRIAL_ROWS, features)), np.empty(0), ())
            pullback(np.zeros_like(scores), np.empty(self.parameters))

    @property
    def layer_shapes(self) -> list[Shape]:
        return self._layer_shapes

    def forward(self, model: Array, rows: Array, buffers: Array, key: tuple[int, ...]) -> tuple[Array, Pullback]:
        model, rows = _read_only(model), _read_only(rows)

        def pullback(slopes: Array, gradient: Array) -> tuple[Array]:
            gradient[:] = self._checked("pullback", self._model.pullback(model, rows, slopes), model.shape)
            return (gradient,)

        return self._checked("scores", self._model.scores(model, rows), (len(rows), self.outputs)), pullback

    def _checked(self, method: str, result: Array, shape: tuple[int, ...]) -> Array:
        """Broadcasting would hide a wrong shape until it gave a wrong number."""
        if np.shape(result) != shape:
            raise InputError(f"{self._name}.{method} must give the shape {shape} here, not {np.shape(result)}")
        return np.asarray(result, dtype=float)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
