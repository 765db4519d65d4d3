"""The module that a user's own loop trains, as a family with one model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.kernels import Scorer, definitions
from dog_mpi.learning.models.base import InitialValues, ModelFamily
from dog_mpi.learning.models.torch_module.copying import ties
from dog_mpi.learning.models.torch_module.own_loop import layout
from dog_mpi.learning.models.torch_module.tensors import as_real, fill, is_dense, joined, spans
from dog_mpi.learning.models.torch_module.trials import STATISTICS

_CLAIMED: set[int] = set()  # The ids of the parameters that open nodes train.


class LiveModule(ModelFamily):
    """`row` holds the trainable parameters, in the order of `module.parameters()`.

    `lend` makes them views of it. Those that are not, such as a GPU's, are copied by `read` and `write`.
    A node's buffers are the module's running statistics alone.
    """

    def __init__(self, module: nn.Module) -> None:
        layout.check_module(module)
        super().__init__(features=0, outputs=0)
        self._module, self._trainable = module, layout.trainable(module)
        self.parts, self.layout = layout.parts_of(module), layout.layout_of(module)
        places, reals = spans(self._trainable), [as_real(one.data) for one in self._trainable]
        self.parameters = places[-1].stop
        self.row_type = np.dtype(np.float64 if any(one.dtype == torch.float64 for one in reals) else np.float32)
        flat = np.empty(self.parameters, self.row_type)
        self.row = (torch.from_numpy(flat).pin_memory().numpy() if any(one.is_cuda for one in reals) else flat)[None]
        # Each has a storage of its own, since some formats refuse tensors that share one.
        self._views = [torch.from_numpy(self.row[0, at]).view(one.shape) for at, one in zip(places, reals, strict=True)]
        self._addresses = [view.data_ptr() for view in self._views]
        self._find_statistics()

    def _find_statistics(self) -> None:
        self._statistics = [
            (layer, name)
            for layer in self._module.modules()
            for name, _ in layer.named_buffers(recurse=False)
            if name in STATISTICS
        ]
        sizes = [one.numel() for one in self._running()]
        self.statistics = np.arange(sum(sizes))
        self.variances = np.flatnonzero(np.repeat([name == "running_var" for _, name in self._statistics], sizes))

    def _running(self) -> list[Tensor]:
        """A layer may have replaced its buffers."""
        return [getattr(layer, name) for layer, name in self._statistics]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Two nodes would both gossip at each step, as when a notebook's cell is run again."""
        if (own := set(map(id, self._trainable))) & _CLAIMED:
            raise InputError("the module already belongs to a node; close that one first")
        _CLAIMED.update(own)
        try:
            yield
        finally:
            _CLAIMED.difference_update(own)

    def begin_alike(self, broadcast: Callable[[Array], None], keeps_start: bool) -> None:
        """`broadcast` overwrites an array with rank 0's. Unless it `keeps_start`, `start` is the row itself."""
        for tensor in (*self._module.parameters(), *self._module.buffers()):
            if tensor.numel():
                broadcast(agreed := (own := layout.bytes_of(tensor)).copy())
                if not np.array_equal(agreed, own):
                    tensor.data.copy_(torch.from_numpy(agreed).view(tensor.dtype).view(tensor.shape))
        statistics = np.empty(len(self.statistics))
        self.read(statistics)
        self.initial = InitialValues(self.row[0].copy() if keeps_start else self.row[0], statistics)
        self.frozen_checksum = layout.frozen_checksum(self._module)

    def lend(self) -> None:
        """After `read`. A parameter that shares its memory with another tensor stays, or the tie would be cut."""
        named, found = dict(self._module.named_parameters()), ties(self._module)
        tied = {id(named.get(path)) for path in (*found, *found.values())}
        for one, view in zip(self._trainable, self._views, strict=True):
            if one.is_cpu and one.dtype == view.dtype and one.stride() == view.stride() and id(one) not in tied:
                one.data = view

    def release(self) -> None:
        """Give every parameter its own memory again."""
        for one, address in zip(self._trainable, self._addresses, strict=True):
            if one.data_ptr() == address:
                one.data = one.data.clone()

    def _apart(self) -> list[tuple[Tensor, Tensor]]:
        """The parameters that are no views, with their places in the row. A script may move one at any time."""
        if (addresses := list(map(Tensor.data_ptr, self._trainable))) == self._addresses:
            return []
        pairs = zip(self._trainable, self._views, addresses, self._addresses, strict=True)
        return [(as_real(one.data), view) for one, view, address, place in pairs if address != place]

    def read(self, statistics: Array) -> None:
        """From the module into `row` and `statistics`."""
        for own, view in self._apart():
            view.copy_(own)
        if self._statistics:
            statistics[:] = joined(self._running())

    def write(self, statistics: Array | None = None) -> None:
        for own, view in self._apart():
            own.copy_(view)
        if self._statistics and statistics is not None:
            fill(self._running(), statistics)

    def all_buffers(self) -> Array:
        return joined(list(self._module.buffers())).astype(float)

    def save_buffers(self) -> dict[str, Tensor]:
        return {
            path: one.detach().to("cpu", copy=True) for path, one in layout.uncompiled(self._module).named_buffers()
        }

    def restore_buffers(self, saved: dict[str, Tensor]) -> None:
        """A layer may have made or resized a buffer since it was built."""
        for path, value in saved.items():
            owner, _, name = path.rpartition(".")
            own = getattr(layer := layout.uncompiled(self._module).get_submodule(owner), name, None)
            if own is None or (own.shape, own.dtype) != (value.shape, value.dtype):
                layer.register_buffer(name, value.to(self._trainable[0].device, copy=True))
            elif not torch.equal(own, value.to(own.device)):
                own.data.copy_(value)

    def gradient_checksum(self) -> int:
        """It is 0 without a gradient."""
        return layout.checksum_of(one.grad for one in self._trainable if one.grad is not None and is_dense(one.grad))

    def scorer(self, *_: Any) -> Scorer:
        return _NoScorer()

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}


class _NoScorer(definitions.Scorer):
    """The user's loop scores, and shows nobody its samples."""

    def __init__(self) -> None:
        self.scored_index = -1

    def evaluate(self, *_: Any) -> None:
        raise InputError("the algorithm calls context.evaluate, but in your own loop dog_mpi cannot score a model")


@contextmanager
def threads_at_most(count: int) -> Iterator[None]:
    """PyTorch takes all cores of its host, though other ranks may be there."""
    torch.set_num_threads(min(count, before := torch.get_num_threads()))
    try:
        yield
    finally:
        torch.set_num_threads(before)
