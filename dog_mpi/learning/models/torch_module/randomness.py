"""Makes the random numbers that a module draws follow from a key, and leaves the program's own untouched."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import torch

Key = tuple[int, ...]


class Source(NamedTuple):
    """Of random numbers."""

    state: Callable[[], Any]
    restore: Callable[[Any], object]
    seed: Callable[[int], object]


def source_of(generator: object) -> Source | None:
    """None unless it is a generator of PyTorch, Python or NumPy."""
    if isinstance(generator, torch.Generator):
        return Source(generator.get_state, generator.set_state, generator.manual_seed)
    if type(generator) is random.Random:
        return Source(generator.getstate, generator.setstate, generator.seed)
    if isinstance(generator, np.random.RandomState):
        return _legacy_source(generator)
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        restore = partial(setattr, bits, "state")
        return Source(lambda: bits.state, restore, lambda seed: restore(type(bits)(seed).state))
    return None


def _legacy_source(generator: Any) -> Source:
    return Source(generator.get_state, generator.set_state, lambda seed: generator.seed(divmod(seed, 1 << 32)))


def _source_on(device: torch.device) -> Source:
    """Of that device alone, whereas `torch.manual_seed` would seed all."""
    backend = getattr(torch, device.type)
    restore = partial(backend.set_rng_state, device=device)
    return Source(
        partial(backend.get_rng_state, device),
        restore,
        lambda seed: restore(torch.Generator(device).manual_seed(seed).get_state()),
    )


GLOBAL_SOURCES = Source(random.getstate, random.setstate, random.seed), _legacy_source(np.random)


def torch_sources(devices: Iterable[torch.device]) -> list[Source]:
    """The CPU's comes first. A module on another device may draw from it too."""
    cpu = torch.default_generator
    return [Source(cpu.get_state, cpu.set_state, cpu.manual_seed)] + [
        _source_on(device) for device in devices if device.type != "cpu"
    ]


class Keyed:
    """Within it, the sources follow from the key. Afterwards they go on as if untouched."""

    def __init__(self, sources: Sequence[Source], key: Key) -> None:
        self._sources, self._seed = sources, int.from_bytes(blake2b(repr(key).encode(), digest_size=7).digest())

    def __enter__(self) -> None:
        self._states = [source.state() for source in self._sources]
        for place, source in enumerate(self._sources):
            source.seed(self._seed + place)

    def __exit__(self, *_: object) -> None:
        for source, state in zip(self._sources, self._states, strict=True):
            source.restore(state)


def keyed_for_builder(seed: int) -> Keyed:
    """A builder may put its module on any GPU."""
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return Keyed(torch_sources(gpus), (seed,))


def position(source: Source) -> object:
    """Its state, in a form that `==` can compare."""
    return _comparable(source.state())


def _comparable(state: Any) -> object:
    if isinstance(state, dict | tuple):
        return list(map(_comparable, state.values() if isinstance(state, dict) else state))
    return state.tolist() if isinstance(state, np.ndarray | torch.Tensor) else state
