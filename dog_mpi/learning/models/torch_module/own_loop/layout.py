"""What a user's module consists of, which must be the same on all ranks, and where stored values go back to."""

from collections.abc import Iterable
from functools import reduce
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.models.torch_module.copying import copy_of
from dog_mpi.learning.models.torch_module.tensors import as_real, fill, is_dense
from dog_mpi.learning.models.torch_module.trials import STATISTICS
from dog_mpi.support.files import digest

NOT_WITH_DDP = (
    "the module is wrapped in DistributedDataParallel, whose exchanges nobody would count; decentralize stands in its "
    "place, so leave it out"
)


def uncompiled(module: nn.Module) -> nn.Module:
    """`torch.compile` wraps a module in another, whose tensors have other names."""
    return getattr(module, "_orig_mod", module)


def check_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"decentralize takes a torch.nn.Module first, not a {type(module).__name__}")
    if any(isinstance(one, nn.parallel.DistributedDataParallel) for one in module.modules()):
        raise InputError(NOT_WITH_DDP)
    for path, one in (*module.named_parameters(), *module.named_buffers()):
        if nn.parameter.is_lazy(one) or one.is_meta:
            raise InputError(f"the tensor {path!r} has no values yet; initialise it, as by a forward pass, first")
        if not is_dense(one) or type(one.data) is not Tensor:
            raise InputError(
                f"the tensor {path!r} is sparse, quantised or sharded; if it never changes, make it a plain attribute"
            )
    if not trainable(module):
        raise InputError("no parameter of the module requires a gradient, so there is nothing to learn")


def trainable(module: nn.Module) -> list[Tensor]:
    return [one for one in module.parameters() if one.requires_grad]


def frozen(module: nn.Module) -> list[Tensor]:
    return [one for one in module.parameters() if not one.requires_grad]


def stored_buffers(module: nn.Module) -> dict[str, Tensor]:
    """Those that PyTorch would save. The others are caches."""
    saved = set(map(id, module.state_dict(keep_vars=True).values()))
    return {path: one for path, one in module.named_buffers() if id(one) in saved}


def parts_of(module: nn.Module) -> list[str]:
    """Each tensor and layer, in words."""
    module = uncompiled(module)
    kinds = {id(one): "parameter" if one.requires_grad else "frozen parameter" for one in module.parameters()}
    tensors = [
        f"the {kinds.get(id(one), 'buffer')} {path!r} of the shape {tuple(one.shape)} in {one.dtype}"
        for path, one in (*module.named_parameters(), *module.named_buffers())
    ]
    return tensors + [f"a {type(one).__name__} as the layer {path!r}" for path, one in module.named_modules()]


def layout_of(module: nn.Module) -> str:
    return f"{type(uncompiled(module)).__name__} with layers of the checksum {digest(parts_of(module))[:8]}"


def bytes_of(tensor: Tensor) -> Array:
    """In its own memory, if it lies there in order."""
    return tensor.detach().cpu().resolve_conj().reshape(-1).contiguous().view(torch.uint8).numpy()


def checksum_of(tensors: Iterable[Tensor]) -> int:
    return reduce(lambda checksum, tensor: crc32(bytes_of(tensor).data, checksum), tensors, 0)


def frozen_checksum(parameters: list[Tensor]) -> str:
    return f"{checksum_of(parameters):08x}"


def restored(module: nn.Module, parameters: Array, buffers: Array, layout: str, checksum: str) -> nn.Module:
    """A copy in evaluation mode that holds a stored model. `checksum` is that of the frozen values that it lacks.

    `buffers` has a row for each node in that model. Running statistics get their mean, and the others the first.
    """
    check_module(module)
    if (own := layout_of(module)) != layout:
        raise InputError(f"the run trained a {layout}, not a {own}; build it, and freeze it, as the script did")
    if frozen_checksum(frozen(module)) != checksum:
        raise InputError("the module's frozen parameters are not those of the run's rank 0, and a run stores none")
    module = copy_of(uncompiled(module)).eval()
    stored = stored_buffers(module)
    sizes = [as_real(one).numel() for one in stored.values()]
    if sum(sizes) != buffers.shape[1]:
        raise InputError("the run's module changed the size of a buffer, so its stored values fit no new one")
    is_running = np.repeat([path.rpartition(".")[2] in STATISTICS for path in stored], sizes)
    fill(trainable(module), parameters)
    fill([*stored.values()], np.where(is_running, buffers.mean(axis=0), buffers[0]))
    return module
