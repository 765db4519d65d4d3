"""Shows whether the user's code has changed what an object holds, or what it shares through its class or its module."""

import dis
import hashlib
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from dog_mpi.errors import ContractError
from dog_mpi.support.plugins import is_instance
from dog_mpi.support.user_code.imports import is_users, nested

PLAIN = (int, float, complex, str, bytes, bytearray, type(None), np.generic, itertools.count)
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
TORCH_DRAWS = ("rand", "normal", "bernoulli", "multinomial", "poisson")  # Its functions whose names begin so.
LOGGING = ("append", "extend")  # A list that is only added to is a log, and changes no result.


def fingerprint(value: Any) -> bytes:
    """It holds only within one process. Objects of libraries count as unchanging, unless `_parts` knows them."""
    digest, waiting, seen = hashlib.blake2b(), [value], dict[int, Any]()
    while waiting:
        if isinstance(one := waiting.pop(), PLAIN):
            digest.update(repr(one).encode() + b",")
        elif id(one) not in seen:
            seen[id(one)] = one
            if isinstance(one, np.ndarray) and not one.dtype.hasobject:
                digest.update(one.tobytes())
            else:
                waiting += (parts := _parts(one))
                digest.update(f"{type(one).__name__} {len(parts)}".encode())
    return digest.digest()


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque | np.ndarray):
        return list(value.flat if isinstance(value, np.ndarray) else value)
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return [value.get_state(legacy=False)]
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return [value.getstate()]
    if is_instance(value, "torch", "Tensor"):
        return [value._version]
    if is_instance(value, "torch", "Generator"):
        return [value.get_state().numpy()]
    if isinstance(value, BuiltinMethodType) and value.__module__ == "torch" and value.__name__.startswith(TORCH_DRAWS):
        return [sys.modules["torch"].default_generator]
    if isinstance(value, MethodType | BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | FunctionType):
        return list(shared_by(value).values())
    if isinstance(value, SimpleNamespace) or _methods(type(value)):
        slots = [name for name, one in vars(type(value)).items() if isinstance(one, MemberDescriptorType)]
        return [getattr(value, "__dict__", None), *(getattr(value, name, None) for name in slots)]
    return [getattr(value, "__self__", None)] if type(value).__name__ == "cython_function_or_method" else []


def _methods(kind: type) -> list[FunctionType]:
    """Those that the user wrote."""
    members = (one for base in kind.__mro__ for one in vars(base).values())
    found = (one.fget if isinstance(one, property) else getattr(one, "__func__", one) for one in members)
    return [one for one in found if isinstance(one, FunctionType) and is_users(one.__code__.co_filename)]


def shared_by(code: type | FunctionType) -> dict[str, Any]:
    """By name: the class attributes, globals, closed-over variables and defaults that the user's code reads."""
    functions = _methods(code) if isinstance(code, type) else [code] * is_users(code.__code__.co_filename)
    found: dict[str, Any] = {}
    for function in functions:
        outer = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        found[f"a default or an attribute of {function.__qualname__}"] = (
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        )
        for load, (name, *attributes) in _reads(function.__code__):
            if isinstance(code, type):
                found |= {f"{code.__name__}.{one}": getattr(code, one) for one in attributes if _is_data(code, one)}
            if load == "LOAD_GLOBAL":
                value = function.__globals__.get(name)
            elif load == "LOAD_DEREF" and name in outer and _is_set(outer[name]):
                value = outer[name].cell_contents
            else:
                continue
            while attributes and isinstance(value, ModuleType | type):
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0), None)
            found[name] = value
    return found


def _is_set(cell: CellType) -> bool:
    return not repr(cell).endswith(": empty>")


def _is_data(kind: type, name: str) -> bool:
    return not name.startswith("__") and hasattr(kind, name) and not isinstance(getattr(kind, name), FunctionType)


def _reads(function: CodeType) -> Iterator[tuple[str, list[str]]]:
    """Each chain of names such as np.random.normal, with the instruction that loads its start."""
    chains: list[tuple[str, list[str]]] = []
    for one in itertools.chain.from_iterable(map(dis.get_instructions, nested(function))):
        if one.opname in ATTRIBUTE_LOADS:
            chains[-1][1].append(one.argval)
        elif one.opname != "EXTENDED_ARG":
            chains.append((one.opname, [str(one.argval)]))
    return (chain for chain in chains if len(chain[1]) == 1 or chain[1][-1] not in LOGGING)


class SharedState:
    """Watches what all objects of a user's class share. That would depend on which nodes a rank hosts."""

    def __init__(self, kind: type) -> None:
        self._kind, self._first = kind, self._fingerprints(kind)

    @staticmethod
    def _fingerprints(kind: type) -> dict[str, bytes]:
        return {name: fingerprint(value) for name, value in shared_by(kind).items()}

    def check(self) -> None:
        now = self._fingerprints(self._kind)
        if changed := [name for name in now if now[name] != self._first.get(name)]:
            raise ContractError(
                f"{self._kind.__name__} uses {changed[0]}, which changes during the run. All nodes of a rank share it, "
                "and no checkpoint holds it, so the results would depend on the ranks and on resumes; keep state in "
                "attributes that __init__ sets and `state` names, and draw random numbers from self.context"
            )
