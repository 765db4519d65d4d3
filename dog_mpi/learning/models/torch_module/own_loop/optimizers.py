"""The user's optimizers, which must train just the parameters that the nodes exchange."""

from collections.abc import Sequence
from inspect import signature

from torch import nn
from torch.optim import Optimizer

from dog_mpi.errors import InputError

THAWING = "let it require a gradient, and be in the optimizer, when you call decentralize, and freeze it afterwards"
SPEED_OPTIONS = ("foreach", "fused", "capturable")


class Optimizers:
    def __init__(self, module: nn.Module, given: object) -> None:
        self.all = [_unwrapped(one) for one in (given if isinstance(given, Sequence) and given else [given])]
        held = parameter_ids(*self.all)
        named = dict(module.named_parameters())
        if not held <= set(map(id, named.values())):
            raise InputError(
                "the optimizer has a parameter that is not the module's, and that the nodes would never exchange; "
                "give decentralize all that learns, as in nn.ModuleList([model, head])"
            )
        if idle := [path for path, one in named.items() if one.requires_grad and id(one) not in held]:
            raise InputError(
                f"the parameter {idle[0]!r} requires a gradient, but is not in the optimizer; freeze it by "
                "requires_grad_(False) or, if another optimizer trains it, give decentralize a list of all"
            )
        self._frozen = {path: one for path, one in named.items() if id(one) in held and not one.requires_grad}
        self._count = self._count_parameters()
        self.description = " and ".join(map(_described, self.all))

    def _count_parameters(self) -> int:
        return sum([len(group["params"]) for optimizer in self.all for group in optimizer.param_groups])

    def check_unchanged(self) -> None:
        """Each node would train a further parameter by itself."""
        for path, one in self._frozen.items():
            if one.requires_grad:
                raise InputError(f"the parameter {path!r} was frozen at first, so no node sends it; {THAWING}")
        if self._count_parameters() > self._count:
            raise InputError(f"a parameter was added to the optimizer, and no node sends it; {THAWING}")


def parameter_ids(*optimizers: Optimizer) -> set[int]:
    return {id(one) for optimizer in optimizers for group in optimizer.param_groups for one in group["params"]}


def _unwrapped(optimizer: object) -> Optimizer:
    """Frameworks wrap an optimizer in another, whose `step` has no hooks."""
    while isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = inner
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"decentralize takes a torch.optim.Optimizer second, not a {type(optimizer).__name__}")
    return optimizer


def _described(optimizer: Optimizer) -> str:
    """With its learning rates before any schedule, and the options that are not its class's defaults."""
    usual = signature(type(optimizer)).parameters
    groups = [group | {"lr": group.get("initial_lr", group.get("lr"))} for group in optimizer.param_groups]
    options = []
    for name in optimizer.defaults:
        values = list(dict.fromkeys(str(group.get(name)) for group in groups))
        if name == "lr" or (name in usual and name not in SPEED_OPTIONS and values != [str(usual[name].default)]):
            options.append(f"{name}={'/'.join(values)}")
    return f"{type(optimizer).__name__}({', '.join(options)})"
