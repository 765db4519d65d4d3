"""Turns nested numbers, arrays and containers into bytes and back. Unlike pickle, reading them runs no code.

What was one object, or a view of one array, is so again, since later changes in place would otherwise go astray.
"""

import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import msgspec
import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.support.state import NUMBER_KINDS

CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, OrderedDict, Counter)}
BIT_GENERATORS = ("PCG64", "PCG64DXSM")


class UnpackableError(Exception):
    """Its text is the name of a type."""


def packed(value: Any, factories: list[Any]) -> bytes:
    """A defaultdict must have one of the `factories`, since a function cannot be stored."""
    return msgspec.msgpack.encode(_Packer(factories).tree(value))


def unpacked(content: bytes, factories: list[Any]) -> Any:
    return _Unpacker(factories).value(msgspec.msgpack.decode(content))


class _Packer:
    def __init__(self, factories: list[Any]) -> None:
        self._factories, self._places = factories, dict[int, int]()
        self._alive: list[Any] = []  # So that no id is used twice.

    def tree(self, value: Any) -> Any:
        if value is None or type(value) in (bool, float, str, bytes):
            return value
        if id(value) not in self._places:
            tree = self._tagged(value)
            self._places[id(value)] = len(self._alive)
            self._alive.append(value)
            return tree
        return ["again", self._places[id(value)]]

    def _tagged(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is int:
            return ["int", hex(value)]
        if isinstance(value, np.generic) and value.dtype.kind in NUMBER_KINDS:
            return ["number", value.dtype.str, value.tobytes()]
        if kind is np.ndarray and value.dtype.kind in NUMBER_KINDS:
            return self._array(value)
        if kind is np.random.Generator and type(value.bit_generator).__name__ in BIT_GENERATORS:
            return ["generator", json.dumps(value.bit_generator.state)]
        if kind is random.Random:
            return ["random", self.tree(value.getstate())]
        if kind is defaultdict and value.default_factory in self._factories:
            return ["defaultdict", self._factories.index(value.default_factory), *map(self.tree, value.items())]
        if kind is deque:
            return ["deque", value.maxlen, *map(self.tree, value)]
        if kind in CONTAINERS.values():
            return [kind.__name__, None, *map(self.tree, value.items() if isinstance(value, dict) else value)]
        raise UnpackableError(kind.__name__)

    def _array(self, array: Array) -> list[Any]:
        base = array.base
        if type(base) is np.ndarray and base.flags.c_contiguous and base.dtype.kind in NUMBER_KINDS and array.size:
            offset = array.ctypes.data - base.ctypes.data
            return ["view", array.dtype.str, array.shape, offset, array.strides, self.tree(base)]
        order: Any = "F" if np.isfortran(array) else "C"
        return ["array", array.dtype.str, array.shape, order, array.tobytes(order)]


class _Unpacker:
    def __init__(self, factories: list[Any]) -> None:
        self._factories, self._made = factories, list[Any]()

    def value(self, tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        if tree[0] == "again":
            return self._made[tree[1]]
        self._made.append(value := self._untagged(tree))
        return value

    def _untagged(self, tree: list[Any]) -> Any:
        match tree:
            case ["int", digits]:
                return int(digits, 16)
            case ["number", dtype, content]:
                return np.frombuffer(content, dtype)[0]
            case ["array", dtype, shape, order, content] if np.dtype(dtype).kind in NUMBER_KINDS:
                return np.frombuffer(content, dtype).reshape(shape, order=order).copy(order)
            case ["view", dtype, shape, offset, strides, base] if np.dtype(dtype).kind in NUMBER_KINDS:
                return np.ndarray(shape, dtype, self.value(base), offset, strides)
            case ["generator", text] if (state := json.loads(text))["bit_generator"] in BIT_GENERATORS:
                bits = getattr(np.random, state["bit_generator"])(0)
                bits.state = state
                return np.random.Generator(bits)
            case ["random", state]:
                (generator := random.Random(0)).setstate(self.value(state))
                return generator
            case ["defaultdict", factory, *items]:
                return defaultdict(self._factories[factory], map(self.value, items))
            case ["deque", longest, *items]:
                return deque(map(self.value, items), longest)
        kind, items = CONTAINERS[tree[0]], list(map(self.value, tree[2:]))
        return kind(dict(items) if issubclass(kind, dict) else items)
