"""Makes one forward pass of a module, as one node's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.kernels import aligned_copy
from dog_mpi.learning.models.neural import TRIAL_ROWS
from dog_mpi.learning.models.torch_module.attributes import held_by
from dog_mpi.learning.models.torch_module.gpu import repeatable_cudnn
from dog_mpi.learning.models.torch_module.ids import Ids
from dog_mpi.learning.models.torch_module.randomness import GLOBAL_SOURCES, Key, Keyed, source_of, torch_sources
from dog_mpi.learning.models.torch_module.tensors import ModuleTensors, plain_type
from dog_mpi.support.plugins import explaining


class Pass(NamedTuple):
    """All that may decide a module's scores."""

    model: Array
    rows: Array
    buffers: Array
    is_training: bool
    key: Key = ()
    needs_gradient: bool = False


class Runner:
    """Between passes the module is in training mode."""

    def __init__(self, module: nn.Module, name: str, features: int, outputs: int, seed: int) -> None:
        self.module, self.name, self._outputs = module, name, outputs
        kinds = {(one.dtype, one.device) for one in module.parameters() if one.requires_grad}
        if len(kinds) != 1 or not next(iter(kinds))[0].is_floating_point:
            found = " and ".join(sorted(f"{dtype} on {device}" for dtype, device in kinds)) or "none"
            raise InputError(f"{name} needs trainable parameters of one real type on one device, but has {found}")
        ((self.dtype, self.device),) = kinds
        self.ids: Ids | None = None
        self._plain_type = plain_type(self.dtype, self.device)
        own = {id(one): source for _, one in held_by(module) if (source := source_of(one))}
        self.sources = [*torch_sources([self.device]), *own.values()]
        self._frozen_layers = list(filter(_is_frozen_for_evaluation, module.modules()))
        self._set_mode(True)
        if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
            self._give_shapes(np.zeros((TRIAL_ROWS, features)), seed)
        if any(map(_names_random, module.modules())):
            self.key_global_sources()
        self.tensors = ModuleTensors(module, name)

    def _give_shapes(self, zeros: Array, seed: int) -> None:
        """To lazy layers."""
        keying = Keyed([*self.sources, *GLOBAL_SOURCES], (seed,))
        trial = explaining(f"{self.name}, given zeros of the shape {zeros.shape},")
        with trial, keying, torch.no_grad(), self.evaluating():
            self.module(self.tensor(zeros))

    def key_global_sources(self) -> None:
        """Only for a module that may draw from them, since it takes as long as a small module's pass."""
        self.sources += [source for source in GLOBAL_SOURCES if source not in self.sources]

    def __call__(self, one: Pass, rows: Tensor | None = None) -> Tensor:
        """The scores. `rows` may stand for those of the pass."""
        if not self.tensors.is_cuda:
            return self._scores(one, rows)
        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        with repeatable_cudnn(is_enabled=one.is_training or not one.needs_gradient):
            return self._scores(one, rows)

    def _scores(self, one: Pass, rows: Tensor | None) -> Tensor:
        self.tensors.load(one.model, one.buffers)
        if rows is None:
            rows = self.tensor(one.rows, self.ids.dtype_for(one.rows) if self.ids else None)
        with Keyed(self.sources, one.key):
            if one.is_training and one.needs_gradient == torch.is_grad_enabled():  # As in a round.
                return self._shaped(self.module(rows), one.rows)
            with torch.set_grad_enabled(one.needs_gradient), nullcontext() if one.is_training else self.evaluating():
                return self._shaped(self.module(rows), one.rows)

    def tensor(self, values: Array, dtype: torch.dtype | None = None) -> Tensor:
        """Always a copy: a module may write into its input, and PyTorch's sums depend on where a tensor begins."""
        if self._plain_type is not None and dtype in (None, self.dtype):
            return torch.from_numpy(aligned_copy(values, self._plain_type))
        return torch.tensor(values, dtype=dtype or self.dtype, device=self.device)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        self._set_mode(False)
        try:
            yield
        finally:
            self._set_mode(True)

    def _set_mode(self, is_training: bool) -> None:
        self.module.train(is_training)
        for layer in self._frozen_layers:
            layer.eval()

    def _shaped(self, scores: object, rows: Array) -> Tensor:
        shape = len(rows), self._outputs
        if isinstance(scores, Tensor) and scores.shape == shape:
            return scores
        if isinstance(scores, Tensor) and _without_ones(scores.shape) == _without_ones(shape):
            return scores.reshape(shape)
        found = f"the shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        advice = "; the loss takes one score for a sample, and loss.name=softmax one for each class" * (shape[1] == 1)
        raise InputError(
            f"{self.name} must turn features of the shape {rows.shape} into scores of the shape {shape}, "
            f"but gave {found}{advice}"
        )

    def differ(self, first: Array, second: Array, least_share: float = 0) -> bool:
        """By more than rounding, which on a GPU or with several threads varies from pass to pass."""
        if first.shape != second.shape or first.dtype.kind not in "fc":
            return not np.array_equal(first, second)
        share = max(torch.finfo(self.dtype).eps ** (2 / 3), least_share)
        tolerance = share * np.abs(first).max(initial=0, where=np.isfinite(first))
        return not np.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)


def _is_frozen_for_evaluation(layer: nn.Module) -> bool:
    """As a pretrained part often is. Training mode would let its batch normalisation drift."""
    learns = [one.requires_grad for one in layer.parameters()]
    return not layer.training and bool(learns) and not any(learns)


def _names_random(layer: nn.Module) -> bool:
    """Whether a method says `random` or `np.random`. A trial would miss a draw that is made only now and then."""
    methods = (one for kind in type(layer).__mro__ for one in vars(kind).values() if isinstance(one, FunctionType))
    return any("random" in method.__code__.co_names for method in methods if method.__name__ != "__init__")


def _without_ones(shape: Iterable[int]) -> list[int]:
    return [length for length in shape if length != 1]
