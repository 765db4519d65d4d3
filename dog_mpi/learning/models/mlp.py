"""A multilayer perceptron with ReLU between its layers, in NumPy."""

from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from dog_mpi.arrays import Array, Shape
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues, keyed_uniform
from dog_mpi.learning.models.neural import NeuralFamily, Pullback

MAX_WIDTH = 1_000_000  # Of a new model's hidden layers.


class Mlp(NeuralFamily):
    """The parameters are in PyTorch's order: each layer's weights, one row for each output, and then its biases."""

    def __init__(self, features: int, outputs: int, hidden: list[int], seed: int) -> None:
        super().__init__(features, outputs)
        widths, self._seed = [features, *hidden, outputs], seed
        self.last_width, self._widest = widths[-2], max(hidden, default=0)
        ends = list(accumulate(((before + 1) * after for before, after in pairwise(widths)), initial=0))
        self._spans = [
            (first, end - after, end) for (first, end), after in zip(pairwise(ends), widths[1:], strict=True)
        ]
        self.parameters, self.layout = ends[-1], f"mlp {'-'.join(map(str, widths))}"

    @property
    def layer_shapes(self) -> list[Shape]:
        return [one.shape for layer in self._layers(np.broadcast_to(0.0, self.parameters)) for one in layer]

    def _layers(self, model: Array) -> list[tuple[Array, Array]]:
        """Views of each layer's weights and biases."""
        return [
            (model[first:middle].reshape(end - middle, -1), model[middle:end]) for first, middle, end in self._spans
        ]

    @cached_property
    def initial(self) -> InitialValues:
        """Uniform within 1 / sqrt(the layer's inputs) of 0, as in PyTorch."""
        if self._widest > MAX_WIDTH:
            raise InputError(f"a width in model.hidden must be at most {MAX_WIDTH:,}, not {self._widest:,}")
        model = keyed_uniform(self._seed, self.parameters)
        model -= 0.5
        for weights, biases in self._layers(model):
            weights *= (spread := 2 / weights.shape[1] ** 0.5)
            biases *= spread
        return InitialValues(model)

    def forward(self, model: Array, rows: Array, buffers: Array, key: tuple[int, ...]) -> tuple[Array, Pullback]:
        layers, inputs = self._layers(model), [rows]
        for weights, biases in layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ weights.T + biases, 0))

        def pullback(slopes: Array, gradient: Array) -> tuple[Array]:
            for depth, (on_weights, on_biases) in reversed(list(enumerate(self._layers(gradient)))):
                np.matmul(slopes.T, inputs[depth], on_weights)
                np.add.reduce(slopes, 0, out=on_biases)
                if depth:
                    slopes = slopes @ layers[depth][0] * (inputs[depth] > 0)
            return (gradient,)

        return inputs[-1] @ layers[-1][0].T + layers[-1][1], pullback
