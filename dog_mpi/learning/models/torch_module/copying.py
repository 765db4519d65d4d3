"""Copies a module, and finds the ties between its tensors that a copy, or a node's flat vectors, would cut."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from functools import update_wrapper
from itertools import chain
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from dog_mpi.learning.models.torch_module.attributes import held_by
from dog_mpi.learning.models.torch_module.tensors import is_dense


def copy_of(module: nn.Module) -> nn.Module:
    """`deepcopy` alone would not do.

    It refuses a computed tensor, such as that of `weight_norm`, drops the parameters' hooks, and leaves a function that
    has captured `self` with the original.
    """
    held = [one for _, one in held_by(module)]
    copies: dict[int, Any] = {
        id(one): one.detach().clone() for one in held if isinstance(one, Tensor) and not one.is_leaf
    }
    hooks = [list((one._backward_hooks or {}).values()) for one in module.parameters()]
    functions = _begin_copies([*held, *chain.from_iterable(hooks)], copies)
    copied = copy.deepcopy(module, copies)
    for given in functions:
        own = copies[id(given)]
        own.__defaults__, own.__kwdefaults__ = _copied(given.__defaults__, copies), given.__kwdefaults__
        for place, value in _captured(given).items():
            own.__closure__[place].cell_contents = _copied(value, copies)
    for parameter, its_hooks in zip(copied.parameters(), hooks, strict=True):
        for hook in its_hooks:
            parameter.register_hook(_copied(hook, copies))
    return copied


def _begin_copies(values: Iterable[Any], copies: dict[int, Any]) -> list[FunctionType]:
    """Adds a copy with empty cells of each function that holds values, and returns those functions."""
    found = []
    for one in values:
        if isinstance(one, FunctionType) and (one.__closure__ or one.__defaults__) and id(one) not in copies:
            cells = tuple(CellType() for _ in one.__closure__ or ())
            copies[id(one)] = update_wrapper(FunctionType(one.__code__, one.__globals__, closure=cells), one)
            found += [one, *_begin_copies(_captured(one).values(), copies)]
    return found


def _captured(function: FunctionType) -> dict[int, Any]:
    """By the places of its cells, which may be empty."""
    return {at: cell.cell_contents for at, cell in enumerate(function.__closure__ or ()) if cell != CellType()}


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    """What is no part of the module stays shared, as a list is in which a hook collects values."""
    if id(value) not in copies and type(value) in (list, tuple) and any(id(one) in copies for one in value):
        return type(value)(_copied(one, copies) for one in value)
    return copies.get(id(value), value)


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
