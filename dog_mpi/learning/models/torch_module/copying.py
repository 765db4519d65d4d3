"""Copies a module, and finds the ties between its tensors that a copy, or a node's flat vectors, would cut."""

import copy
from collections import defaultdict

import torch
from torch import Tensor, nn

from dog_mpi.learning.models.torch_module.attributes import held_by
from dog_mpi.learning.models.torch_module.tensors import is_dense


def copy_of(module: nn.Module) -> nn.Module:
    """`deepcopy` alone refuses a computed tensor, such as that of `weight_norm`, and drops the parameters' hooks."""
    computed = (one for _, one in held_by(module) if isinstance(one, Tensor) and not one.is_leaf)
    copied = copy.deepcopy(module, {id(one): one.detach().clone() for one in computed})
    for given, own in zip(module.parameters(), copied.parameters(), strict=True):
        for hook in (given._backward_hooks or {}).values():
            own.register_hook(hook)
    return copied


def ties(module: nn.Module) -> dict[str, str]:
    """The paths of the tensors that share memory with a trainable parameter, each with that parameter's path."""
    by_storage: dict[tuple[torch.device, int], dict[int, tuple[str, Tensor]]] = defaultdict(dict)
    for path, one in (*module.named_parameters(), *module.named_buffers(), *held_by(module)):
        if isinstance(one, Tensor) and not nn.parameter.is_lazy(one) and is_dense(one) and one.numel():
            by_storage[one.device, one.untyped_storage().data_ptr()].setdefault(id(one), (path, one))
    found: dict[str, str] = {}
    for named in by_storage.values():
        if len(named) > 1:
            found |= _overlaps(sorted(named.values(), key=lambda pair: not _is_trainable(pair[1])))
    return found


def _overlaps(named: list[tuple[str, Tensor]]) -> dict[str, str]:
    """In one storage, whose parameters come first. They may lie side by side, as after `vector_to_parameters`."""
    owners, found = torch.zeros(named[0][1].untyped_storage().nbytes(), dtype=torch.int16), {}
    for number, (path, one) in enumerate(named, 1):
        strides = [stride * one.itemsize for stride in one.stride()]
        own = owners.as_strided(one.shape, strides, one.storage_offset() * one.itemsize)
        if owner := int(own.max()):
            found[path] = named[owner - 1][0]
        elif _is_trainable(one):
            own.fill_(number)
    return found


def _is_trainable(tensor: Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) and tensor.requires_grad
