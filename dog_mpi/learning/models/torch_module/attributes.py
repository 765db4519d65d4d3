"""Finds all that a module holds, sees what a pass has changed of it, and puts that back."""

import sys
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from operator import attrgetter, is_
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.learning.models.torch_module.tensors import is_dense

REGISTERS = ("_modules", "_parameters", "_buffers")  # Their entries are a layer's attributes too.
LONGEST_HOLDER = 256  # A longer list or dictionary, such as a vocabulary, is watched as an array is.
SUMMED_BYTES = 1 << 12  # So much of the arrays is checked for each pass, on average.
ENTRY_BYTES = 256  # An entry of a list takes about as long to check as so many bytes.
ABSENT = object()

Holder = dict | list | set | deque
Contents = list[Any]  # A shallow copy of each holder.


def held_by(module: nn.Module) -> list[tuple[str, Any]]:
    """With its path, everything in its attributes, their containers, and objects of the user's own classes."""
    return list(_walk("", module, set()))


def _walk(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if is_object := isinstance(value, nn.Module) or _is_users_object(value):
        value = vars(value)
    yield path, value
    is_small = isinstance(value, Holder | tuple) and len(value) <= LONGEST_HOLDER
    if (is_object or is_small) and id(value) not in seen:
        seen.add(id(value))
        for key, one in _entries(value).items():
            if is_object and key in REGISTERS:
                yield path, one
                for name, registered in one.items():
                    yield from _walk(_dotted(path, name), registered, seen)
            else:
                yield from _walk(_dotted(path, key), one, seen)


def _dotted(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _entries(holder: Collection[Any]) -> dict[Any, Any]:
    return holder if isinstance(holder, dict) else dict(enumerate(holder))


def _is_users_object(value: Any) -> bool:
    """A library's object, such as a logger, may lead to half of the program."""
    if isinstance(value, Holder | Tensor) or not isinstance(getattr(value, "__dict__", None), dict):
        return False
    home = type(value).__module__ or ""
    file = getattr(sys.modules.get(home), "__file__", None) or ""
    is_foreign = home.partition(".")[0] in sys.stdlib_module_names or "-packages" in file
    return isinstance(value, SimpleNamespace) or not is_foreign


class Attributes:
    """Of a module as it is now. The tensors in `loaded` are given their values anew for each pass."""

    def __init__(self, module: nn.Module, loaded: Collection[Tensor]) -> None:
        held, skipped = held_by(module), set(map(id, loaded))
        holders = [(path, one) for path, one in held if isinstance(one, Holder)]
        self._paths, self._holders = [path for path, _ in holders], [one for _, one in holders]
        self.first = self.contents()
        short = [one for one in self._holders if len(one) <= LONGEST_HOLDER]
        self._views = [one.values() if isinstance(one, dict) else one for one in short if one]
        self._lengths, self._entries = list(map(len, self._holders)), list(chain.from_iterable(self._views))
        self._bulk = {path: one for path, one in held if _size(one) and id(one) not in skipped}
        self._checksums = list(map(_checksum, self._bulk.values()))
        self._passes, self._period = 0, 1 + sum(map(_size, self._bulk.values())) // SUMMED_BYTES
        self._tensors = [one for one in self._bulk.values() if isinstance(one, Tensor) and not one.is_inference()]
        self._versions = list(map(_version, self._tensors))

    def contents(self) -> Contents:
        return [dict(one) if isinstance(one, dict) else list(one) for one in self._holders]

    def only(self, wanted: str, contents: Contents) -> Contents:
        """The first contents, but for what these have at one path."""
        return [
            first | {key: one for key, one in own.items() if _dotted(path, key) == wanted}
            if isinstance(own, dict)
            else (own if path == wanted else first)
            for path, own, first in zip(self._paths, contents, self.first, strict=True)
        ]

    def changed(self) -> set[str]:
        """The paths of what has been set, added or removed. It is quick if there is none."""
        is_as_long = list(map(len, self._holders)) == self._lengths
        if is_as_long and all(map(is_, chain.from_iterable(self._views), self._entries)):
            return set()
        paths = set()
        for path, holder, first in zip(self._paths, self._holders, self.first, strict=True):
            if _holds(holder, first):
                continue
            if isinstance(holder, dict):
                keys = (key for key in holder | first if holder.get(key, ABSENT) is not first.get(key, ABSENT))
                paths |= {_dotted(path, key) for key in keys} or {path}
            else:
                paths.add(path)
        return paths

    def put(self, contents: Contents) -> None:
        for holder, wanted in zip(self._holders, contents, strict=True):
            if not _holds(holder, wanted):
                holder.clear()
                holder.extend(wanted) if isinstance(holder, list | deque) else holder.update(wanted)

    def overwritten(self, is_thorough: bool) -> str | None:
        """The path of an array or a frozen parameter that has other values now, which cannot be put back."""
        self._passes += 1
        versions, self._versions = self._versions, list(map(_version, self._tensors))
        if is_thorough or not self._passes % self._period or versions != self._versions:
            for (path, one), checksum in zip(self._bulk.items(), self._checksums, strict=True):
                if _checksum(one) != checksum:
                    return path
        return None


_version = attrgetter("_version")  # PyTorch's count of the writes into a tensor. It misses those through `.data`.


def is_within(path: str, paths: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{one}.") for one in paths)


def _holds(holder: Holder, contents: Any) -> bool:
    now, then = (holder.values(), contents.values()) if isinstance(holder, dict) else (holder, contents)
    return len(now) == len(then) and (len(now) > LONGEST_HOLDER or all(map(is_, now, then)))


def _size(value: Any) -> int:
    """In bytes, of what is watched by its checksum. It is 0 for all else."""
    if isinstance(value, Tensor):
        return value.nbytes if is_dense(value) and not value.is_meta else 0
    if isinstance(value, np.ndarray):
        return value.nbytes * value.flags.writeable
    return ENTRY_BYTES * len(value) if isinstance(value, Holder) and len(value) > LONGEST_HOLDER else 0


def _checksum(value: Any) -> int:
    if isinstance(value, Tensor):
        flat = value.detach().resolve_conj().reshape(-1).contiguous()
        return zlib.crc32(flat.view(torch.uint8).numpy(force=True).data)
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    return hash(tuple(map(id, _entries(value).values())))
