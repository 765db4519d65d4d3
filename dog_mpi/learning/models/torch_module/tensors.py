"""Moves a node's flat vectors into a module's tensors, and back."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import accumulate, pairwise, starmap
from operator import is_

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import FLOAT32, FLOAT64, Array, RowType
from dog_mpi.errors import InputError
from dog_mpi.kernels import are_same
from dog_mpi.learning.models.base import InitialValues
from dog_mpi.learning.models.torch_module.gpu import repeatable_cudnn


class ModuleTensors:
    """The trainable parameters become views of one flat tensor, in the order of `module.parameters()`.

    They are no views of a node's row, since PyTorch's sums depend on where a tensor begins, and since a module may
    write to them while the row is in flight.
    """

    is_watched = True  # Otherwise `changes` finds none.
    _were_in_place = False  # Whether the parameters have been found in place since the last pass.

    def __init__(self, module: nn.Module, name: str) -> None:
        _check_tensors(module, name)
        self._name, layers = name, dict(module.named_modules())
        self.trainable = {path: one for path, one in module.named_parameters() if one.requires_grad}
        self.frozen = [one for one in module.parameters() if not one.requires_grad]
        self.buffers = dict(module.named_buffers())
        self._owners = [(layers[path.rpartition(".")[0]], path.rpartition(".")[2]) for path in self.buffers]
        self._parameters = list(self.trainable.values())
        self._flat = torch.cat([one.detach().reshape(-1) for one in self._parameters])
        self._spans = spans(self._parameters)
        self._views = [
            self._flat[span].view(one.shape) for one, span in zip(self._parameters, self._spans, strict=True)
        ]
        for parameter, view in zip(self._parameters, self._views, strict=True):
            parameter.data, parameter.grad = view, None
        self.row_type = FLOAT64 if self._flat.dtype == torch.float64 else FLOAT32
        self.working_bytes = 2 * self._flat.nbytes  # With the gradient.
        self.is_cuda = self._flat.is_cuda
        self._is_plain = plain_type(self._flat.dtype, self._flat.device) is not None
        self._flat_array = self._flat.numpy() if self._is_plain else np.empty(0, bool)
        self._first_buffers = first = [one.detach() for one in self.buffers.values()]
        self._buffer_arrays = [
            (one.numpy().reshape(-1), span) for one, span in zip(first, spans(first), strict=True) if _is_flat(one)
        ]

    def values(self) -> InitialValues:
        buffers = joined(list(self.buffers.values())).astype(float)
        return InitialValues(joined([self._flat]), buffers, joined(self.frozen))

    def fill_frozen(self, values: Array) -> None:
        fill(self.frozen, values)

    def load(self, model: Array, buffers: Array) -> None:
        """Once `reclaim` has followed the last pass."""
        self._were_in_place = False
        if model.dtype == self._flat_array.dtype:
            self._flat_array[:] = model
        else:
            self._flat.copy_(torch.from_numpy(model))
        if self._arrays_hold(self.buffers.values()):
            for array, span in self._buffer_arrays:
                array[:] = buffers[span]
        else:
            fill(list(self.buffers.values()), buffers)

    def reclaim(self) -> None:
        """A pass may give a parameter other memory, by `.data =` or `flatten_parameters`, and may replace a buffer."""
        if not (self._were_in_place or self._are_in_place()):
            for parameter, view in zip(self._parameters, self._views, strict=True):
                parameter.data = view
        for (layer, name), own in zip(self._owners, self.buffers.values(), strict=True):
            if (left := getattr(layer, name)) is not own:
                if isinstance(left, Tensor):  # A count that began as a whole number may go on as a real one.
                    own.data = own.data.to(torch.promote_types(own.dtype, left.dtype))
                setattr(layer, name, own)
            if own.grad_fn:
                own.detach_()

    def _are_in_place(self) -> bool:
        self._were_in_place = all(map(Tensor.is_set_to, self._parameters, self._views))
        return self._were_in_place

    def _arrays_hold(self, buffers: Iterable[Tensor]) -> bool:
        """Whether all are still in the memory that they began in, and that the arrays share."""
        first = self._first_buffers
        return len(self._buffer_arrays) == len(first) and all(map(Tensor.is_set_to, first, buffers))

    def read_buffers(self, out: Array) -> None:
        left = [getattr(layer, name) for layer, name in self._owners]
        if all(map(is_, left, self.buffers.values())) and self._arrays_hold(left):
            for array, span in self._buffer_arrays:
                out[span] = array
            return
        for buffer, (path, own) in zip(left, self.buffers.items(), strict=True):
            if buffer is None or buffer.shape != own.shape:
                raise InputError(f"{self._name} changed the shape of its buffer {path!r}, which a node cannot keep")
        out[:] = joined(left)

    def changes(self, model: Array) -> dict[str, tuple[Array, Array]]:
        """For each parameter that the last pass changed in this model: the places, and their new values.

        PyTorch counts no write through `.data`, so only a comparison finds one.
        """
        if not self.is_watched or (self._are_in_place() and self._holds(model)):
            return {}
        changes, whole = {}, torch.from_numpy(model).to(self._flat.dtype)
        for (path, parameter), span in zip(self.trainable.items(), self._spans, strict=True):
            left, loaded = as_array(parameter).ravel(), as_array(whole[span])
            if left.shape != loaded.shape:
                raise InputError(f"{self._name} changed the shape of its parameter {path!r}, which a node cannot keep")
            if len(places := np.flatnonzero((left != loaded) & np.isfinite(loaded))):
                changes[path] = span.start + places, left[places]
        return changes

    def _holds(self, model: Array) -> bool:
        if model.dtype == self._flat_array.dtype:
            return are_same(self._flat_array, model)
        return torch.equal(self._flat, torch.from_numpy(model).to(self._flat))

    def gradients(self, scores: Tensor, slopes: Tensor) -> Sequence[Tensor | None]:
        with repeatable_cudnn() if self.is_cuda else nullcontext():
            return torch.autograd.grad(scores, self._parameters, slopes, allow_unused=True)

    def pull_back(self, scores: Tensor, slopes: Tensor) -> list[Array]:
        """The gradient of each parameter."""
        parts = self.gradients(scores, slopes)
        if self._is_plain:
            try:
                return list(map(Tensor.numpy, parts))
            except (TypeError, RuntimeError):  # One is absent or sparse, or a hook has made it.
                pass
        return [
            np.zeros(view.shape, self.row_type) if part is None else as_array(part)
            for part, view in zip(parts, self._views, strict=True)
        ]


def _check_tensors(module: nn.Module, name: str) -> None:
    """They must survive a stay in a flat array of float64."""
    for path, one in (*module.named_parameters(), *module.named_buffers()):
        if not is_dense(one) or (one.dtype == torch.int64 and not torch.equal(one.double().long(), one)):
            kind = "has whole numbers beyond 2^53" if is_dense(one) else "is sparse or quantised"
            raise InputError(f"the tensor {path!r} of {name} {kind}; if it never changes, make it a plain attribute")


def plain_type(dtype: torch.dtype, device: torch.device) -> RowType | None:
    """The type of rows that can share their memory with such tensors. Arrays are handled far sooner than tensors."""
    return {torch.float32: FLOAT32, torch.float64: FLOAT64}.get(dtype) if device.type == "cpu" else None


def _is_flat(tensor: Tensor) -> bool:
    """Whether a flat array can share its memory."""
    return tensor.is_cpu and tensor.is_contiguous() and tensor.dtype in (torch.float32, torch.float64, torch.int64)


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_quantized


def as_array(tensor: Tensor) -> Array:
    """Without a copy, where NumPy can read the tensor."""
    is_plain = tensor.dtype != torch.bfloat16 and not tensor.is_sparse
    return (tensor if is_plain else tensor.to_dense().double()).numpy(force=True)


def spans(tensors: list[Tensor]) -> list[slice]:
    """Where each lies in a flat vector of all, in which a complex number is two real ones."""
    sizes = (one.numel() * (1 + one.is_complex()) for one in tensors)
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


def joined(tensors: list[Tensor]) -> Array:
    """As a flat array of float32 where that holds them exactly, and otherwise of float64."""
    tensors = list(map(as_real, tensors))
    is_short = all(one.is_floating_point() and one.itemsize <= 4 for one in tensors)
    parts = [one.detach().to("cpu", torch.float32 if is_short else torch.float64).reshape(-1) for one in tensors]
    return torch.cat(parts).numpy() if parts else np.empty(0)


def as_real(tensor: Tensor) -> Tensor:
    """A view, in which a complex number is two real ones."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def fill(tensors: list[Tensor], values: Array) -> None:
    tensors = [as_real(one.detach()) for one in tensors]
    for tensor, span in zip(tensors, spans(tensors), strict=True):
        tensor.copy_(torch.from_numpy(values[span]).view(tensor.shape))
