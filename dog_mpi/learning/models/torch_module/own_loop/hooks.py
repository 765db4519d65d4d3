"""Tells when a round of the user's loop begins and ends."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from dog_mpi.errors import InputError
from dog_mpi.learning.models.torch_module.own_loop.layout import NOT_WITH_DDP
from dog_mpi.learning.models.torch_module.own_loop.optimizers import parameter_ids

OTHER_OPTIMIZER = (
    "another optimizer than the one given to decentralize trains the module, so its steps make no rounds; give it the "
    "very object that steps, or a list of all"
)
CAPTURED_STEP = (
    "a step that a CUDA graph replays would make no round, so the nodes would never talk; capture only the forward "
    "and backward passes, and call optimizer.step() after each replay"
)


class Events(NamedTuple):
    on_forward: Callable[[bool], None]  # Before a pass, with whether it trains. Some passes are not seen.
    before_step: Callable[[Optimizer], None]
    after_step: Callable[[Optimizer], None]


@contextmanager
def hooked(module: nn.Module, optimizers: list[Optimizer], events: Events) -> Iterator[None]:
    with ExitStack() as hooks:
        # A script may call a method of its own in place of the module, but that seldom misses the first layer.
        first = next(one for one in module.modules() if next(one.parameters(recurse=False), None) is not None)
        for layer in {module, first}:
            if not isinstance(layer, torch.jit.ScriptModule):  # Those take no hooks.
                hooks.enter_context(layer.register_forward_pre_hook(_ForwardHook(events.on_forward), prepend=True))
        for optimizer in optimizers:
            hooks.enter_context(optimizer.register_step_pre_hook(_refuse_capture))
            hooks.enter_context(optimizer.register_step_pre_hook(lambda one, *_: events.before_step(one)))
            hooks.enter_context(optimizer.register_step_post_hook(lambda one, *_: events.after_step(one)))
        hooks.enter_context(_noticing_skips(optimizers[-1], events))
        hooks.enter_context(_refusing_others(module, optimizers))
        yield


def _is_capturing() -> bool:
    """Into a CUDA graph, whose replays call no hook."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _refuse_capture(*_: object) -> None:
    if _is_capturing():
        raise InputError(CAPTURED_STEP)


class _ForwardHook:
    def __init__(self, notify: Callable[[bool], None] | None = None) -> None:
        self._notify = notify

    def __call__(self, layer: nn.Module, inputs: object) -> None:
        if not torch.compiler.is_compiling() and self._notify and not _is_capturing():
            if getattr(nn.parallel.DistributedDataParallel, "_active_ddp_module", None) is not None:
                raise InputError(NOT_WITH_DDP)
            self._notify(layer.training and torch.is_grad_enabled())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the module, as for a moving average, is no node."""
        return _ForwardHook, ()


@contextmanager
def _noticing_skips(own: Optimizer, events: Events) -> Iterator[None]:
    """A step that a gradient scaler skips is a round too, or the neighbours would wait for it. No hook tells of it."""
    plain, watched, has_stepped = GradScaler.step, [own], False

    def note_step(*_: object) -> None:
        nonlocal has_stepped
        has_stepped = True

    @wraps(plain)
    def step(scaler: GradScaler, optimizer: Optimizer, *arguments: Any, **options: Any) -> Any:
        nonlocal has_stepped
        has_stepped = False
        result = plain(scaler, optimizer, *arguments, **options)
        if optimizer in watched and not has_stepped:
            events.before_step(optimizer)
            events.after_step(optimizer)
        return result

    GradScaler.step = step
    try:
        with own.register_step_post_hook(note_step):
            yield
    finally:
        watched.clear()
        if GradScaler.step is step:  # Otherwise a later node has wrapped it, and is still open.
            GradScaler.step = plain


@contextmanager
def _refusing_others(module: nn.Module, own: list[Optimizer]) -> Iterator[None]:
    """A framework may build its own optimizer. One that wraps an `own` one, or that one of these wraps, is fine."""
    unrelated, is_stepping, is_excused = WeakSet[Optimizer](), False, False

    def before(optimizer: Optimizer, *_: object) -> None:
        nonlocal is_stepping, is_excused
        is_stepping = is_excused = is_stepping or optimizer in own

    def after(optimizer: Optimizer, *_: object) -> None:
        nonlocal is_stepping
        if optimizer in own:
            is_stepping = False
        elif not is_excused and optimizer not in unrelated:
            if not parameter_ids(optimizer).isdisjoint(map(id, module.parameters())):
                raise InputError(OTHER_OPTIMIZER)
            unrelated.add(optimizer)

    with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
        yield
