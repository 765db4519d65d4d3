"""Keeps a flat array alike with some tensors of a module that the user's code is training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dog_mpi.arrays import FLOAT32, FLOAT64
from dog_mpi.errors import InputError
from dog_mpi.kernels import aligned_copy
from dog_mpi.learning.models.torch_module.tensors import as_real, spans


class FlatTensors:
    """`lend` makes the tensors views of `values`. `read` and `write` copy those that are not, such as a GPU's."""

    def __init__(self, find: Callable[[], list[Tensor]]) -> None:
        """`find` gives the tensors as they are now, since a layer may replace one."""
        self._find, reals = find, [as_real(one.data) for one in find()]
        kind = FLOAT64 if any(one.dtype == torch.float64 for one in reals) else FLOAT32
        # PyTorch's rounding may depend on where a tensor begins, so that must be the same after a resume.
        values = aligned_copy(np.zeros(sum(one.numel() for one in reals)), kind)
        self.values = torch.from_numpy(values).pin_memory().numpy() if any(one.is_cuda for one in reals) else values
        # Each has a storage of its own, since some formats refuse tensors that share one.
        self._views = [
            torch.from_numpy(self.values[place].reshape(one.shape))
            for place, one in zip(spans(reals), reals, strict=True)
        ]
        self._addresses = [view.data_ptr() for view in self._views]

    def lend(self) -> None:
        """After `read`. A tensor that shares its memory stays, or the other one would no longer follow it."""
        for one, view in zip(self._find(), self._views, strict=True):
            if one.is_cpu and one.dtype == view.dtype and one.stride() == view.stride() and not _sharers(one):
                one.data = view

    def release(self) -> None:
        """Give a tensor its own memory again, unless it now shares it with more than its view."""
        for one, address in zip(self._find(), self._addresses, strict=True):
            if one.data_ptr() == address and _sharers(one) == 1:
                one.data = one.data.clone()

    def _apart(self) -> list[tuple[Tensor, Tensor]]:
        """The tensors that are no views, with their places in `values`. A script may move one at any time."""
        if (addresses := list(map(Tensor.data_ptr, tensors := self._find()))) == self._addresses:
            return []
        pairs = zip(tensors, self._views, addresses, self._addresses, strict=True)
        apart = [(as_real(one.data), view) for one, view, address, place in pairs if address != place]
        for own, view in apart:
            if own.shape != view.shape or own.itemsize > view.itemsize:
                raise InputError(
                    "a tensor of the module has got another shape or a wider type; do that before decentralize"
                )
            if _sharers(view):
                raise InputError(
                    "a tensor of the module has got other memory, but the script still holds the old one, which the "
                    "node would overwrite; keep a clone() of it instead"
                )
        return apart

    def read(self) -> None:
        for own, view in (apart := self._apart()):
            view.copy_(own, non_blocking=own.is_cuda)
        _wait_for_copies(apart)

    def write(self) -> None:
        for own, view in (apart := self._apart()):
            own.copy_(view, non_blocking=own.is_cuda)
        _wait_for_copies(apart)


def _wait_for_copies(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """A copy that blocks would wait for each tensor, and would convert a short type on the CPU."""
    for device in {own.device for own, _ in pairs if own.is_cuda}:
        torch.cuda.current_stream(device).synchronize()


def _sharers(tensor: Tensor) -> int:
    """How many other tensors lie in its storage. PyTorch also counts the tensor itself, and the storage's object."""
    return torch._C._storage_Use_Count(tensor.untyped_storage()._cdata) - 2
