"""The module that a user's own loop trains, as a family with one model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array, Shape
from dog_mpi.errors import InputError
from dog_mpi.kernels import Scorer, definitions
from dog_mpi.learning.models.base import InitialValues, ModelFamily
from dog_mpi.learning.models.torch_module.own_loop import layout
from dog_mpi.learning.models.torch_module.own_loop.flat import FlatTensors
from dog_mpi.learning.models.torch_module.tensors import as_array, as_real, is_dense, joined
from dog_mpi.learning.models.torch_module.trials import STATISTICS

_CLAIMED: set[int] = set()  # The ids of the parameters that open nodes train.


class LiveModule(ModelFamily):
    """`row` holds the trainable parameters, in the order of `module.parameters()`.

    A node's buffers are the module's running statistics alone.
    """

    def __init__(self, module: nn.Module) -> None:
        layout.check_module(module)
        super().__init__(features=0, outputs=0)
        self._module, self._trainable = module, layout.trainable(module)
        self._frozen = layout.frozen(module)
        self.parts, self.layout = layout.parts_of(module), layout.layout_of(module)
        self._learnt = FlatTensors(lambda: self._trainable)
        self.row = self._learnt.values[None]
        self.parameters, self.row_type = self.row.size, self.row.dtype
        self._find_statistics()

    @property
    def layer_shapes(self) -> list[Shape]:
        return [tuple(as_real(one).shape) for one in self._trainable]

    def _find_statistics(self) -> None:
        found = [
            (layer._buffers, name, one.numel())  # A tenth of the time of `getattr`.
            for layer in self._module.modules()
            for name, one in layer.named_buffers(recurse=False)
            if name in STATISTICS
        ]
        self._running = FlatTensors(lambda: [buffers[name] for buffers, name, _ in found])
        is_variance = np.repeat([name == "running_var" for _, name, _ in found], [size for *_, size in found])
        self.statistics, self.variances = np.arange(len(is_variance)), np.flatnonzero(is_variance)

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

    def frozen_checksum(self) -> str:
        """Of the present values of the parameters that were frozen at the call. Nothing stores those."""
        return layout.frozen_checksum(self._frozen)

    def lend(self) -> None:
        self._learnt.lend()
        self._running.lend()

    def release(self) -> None:
        self._learnt.release()
        self._running.release()

    def read(self, statistics: Array) -> None:
        """From the module into `row` and `statistics`."""
        self._learnt.read()
        if len(statistics):
            self._running.read()
            statistics[:] = self._running.values

    def write(self, statistics: Array | None = None) -> None:
        self._learnt.write()
        if statistics is not None and len(statistics):
            self._running.values[:] = statistics
            self._running.write()

    def stored_buffers(self) -> Array:
        return joined([*layout.stored_buffers(self._module).values()]).astype(float)

    def save_buffers(self, *, only_running: bool = False) -> dict[str, Tensor]:
        return {
            path: one.detach().to("cpu", copy=True)
            for path, one in layout.uncompiled(self._module).named_buffers()
            if not only_running or path.rpartition(".")[2] in (*STATISTICS, "num_batches_tracked")
        }

    def restore_buffers(self, saved: dict[str, Tensor]) -> None:
        """A layer may have made or resized a buffer since it was built."""
        layers = dict(layout.uncompiled(self._module).named_modules())
        for path, value in saved.items():
            owner, _, name = path.rpartition(".")
            own = getattr(layer := layers[owner], name, None)
            if own is None or (own.shape, own.dtype) != (value.shape, value.dtype):
                is_persistent = name not in layer._non_persistent_buffers_set
                layer.register_buffer(name, value.to(self._trainable[0].device, copy=True), is_persistent)
            elif not torch.equal(own, value.to(own.device)):
                own.data.copy_(value)

    def glimpse(self) -> bytes:
        """A few of the present values, from the last parameter."""
        return as_array(self._trainable[-1].data.reshape(-1)[:16]).tobytes()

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
