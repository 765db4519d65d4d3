"""What a module needs on a GPU to behave as it does on the CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.backends import cudnn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

# How the names of the operations begin that assert something about their arguments' values.
ASSERTING = ("embedding", "index", "gather", "scatter", "take", "put", "multinomial", "assert")
TF32_EPSILON = 2.0**-10  # cuDNN rounds the factors of float32 so coarsely.


def device_tolerance(dtype: torch.dtype, device: torch.device) -> float:
    """In float32, ResNet-18's scores differ from the CPU's by 1.4 epsilons of TF32. Short types gave up to 4.5."""
    return 0 if device.type == "cpu" or dtype == torch.float64 else 10 * max(torch.finfo(dtype).eps, TF32_EPSILON)


@contextmanager
def repeatable_cudnn(is_enabled: bool = True) -> Iterator[None]:
    """By default its convolutions add in any order. `cudnn.flags` would also reset the program's other settings."""
    before = cudnn.enabled, cudnn.deterministic
    cudnn.enabled, cudnn.deterministic = cudnn.enabled and is_enabled, True
    try:
        yield
    finally:
        cudnn.enabled, cudnn.deterministic = before


@contextmanager
def rehearsing(device: torch.device) -> Iterator[None]:
    """For made-up rows, which may lie outside a table.

    On the CPU such an index raises an error. On a GPU it fails an assertion, after which the process can never use the
    device again. So each operation that may assert is first made on copies on the CPU.
    """
    with ExitStack() as modes:
        if device.type != "cpu":
            if hasattr(torch.compiler, "set_stance"):  # Code that first runs in a rehearsal would never be compiled.
                modes.enter_context(torch.compiler.set_stance("force_eager"))
            modes.enter_context(_Rehearsal())
        yield


class _Rehearsal(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__.lstrip("_"), kwargs or {}
        if name.startswith(ASSERTING) and "backward" not in name:
            copies, options = tree_map_only(Tensor, lambda one: one.to("cpu", copy=True), (args, kwargs))
            with suppress(NotImplementedError), torch.random.fork_rng(devices=[]):
                function(*copies, **options)
        return function(*args, **kwargs)
