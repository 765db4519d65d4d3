"""The options of an algorithm, loss or stream, which its own signature declares."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_origin

import msgspec
from msgspec.structs import replace

from dog_mpi.config.keys import Key
from dog_mpi.errors import InputError, suggestion
from dog_mpi.support.units import counted


class Option(NamedTuple):
    """Declares a parameter's meaning and range: `rate: Annotated[float, Option("how fast", above=0)] = 0.5`."""

    meaning: str
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    key: str | None = None  # A config key that gives the value where the options do not.
    below: float | None = None


def declared_options(code: Callable[..., Any], section: str, key: str = "options") -> dict[str, tuple[Key, Option]]:
    """For each parameter that has an Option, the key that reads and checks its value."""
    found = {}
    for name, parameter in inspect.signature(code).parameters.items():
        hint = parameter.annotation
        if isinstance(hint, str) and "Annotated" in hint:  # As under `from __future__ import annotations`.
            hint = eval(hint, (code.__init__ if isinstance(code, type) else code).__globals__)  # type: ignore[misc]
        marks = hint.__metadata__ if get_origin(hint) is Annotated else ()
        if option := next((mark for mark in marks if isinstance(mark, Option)), None):
            default = None if parameter.default is parameter.empty else parameter.default
            kind = _within(msgspec.inspect.type_info(hint.__origin__), option)
            found[name] = Key(f"{section}.{key}.{name}", kind, option.meaning, default), option
    return found


def _within(kind: msgspec.inspect.Type, option: Option) -> msgspec.inspect.Type:
    if isinstance(kind, msgspec.inspect.UnionType):
        return replace(kind, types=tuple(_within(one, option) for one in kind.types))
    if isinstance(kind, msgspec.inspect.IntType | msgspec.inspect.FloatType):
        return replace(kind, ge=option.at_least, gt=option.above, le=option.at_most, lt=option.below)
    return kind


def takes_option(code: Callable[..., Any], option: str) -> bool:
    parameters = inspect.signature(code).parameters
    return option in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def checked_options(
    code: Callable[..., Any], name: str, section: str, given: dict[str, Any], positional: int = 0, key: str = "options"
) -> dict[str, Any]:
    """The keyword arguments for `code`, after so many positional ones, with the declared ones typed and in range."""
    signature, declared = inspect.signature(code), declared_options(code, section, key)
    try:
        signature.bind_partial(*[None] * positional)
    except TypeError as error:
        raise InputError(f"{section}: {name} must take {counted(positional, 'argument')}, not {signature}") from error
    try:
        signature.bind(*[None] * positional, **given)
    except TypeError as error:
        known = list(signature.parameters)[positional:]
        unknown = next((one for one in given if one not in known), None)
        hint = (suggestion(unknown, known) or f"; it takes {', '.join(known) or 'none'}") if unknown else ""
        raise InputError(f"{section}.{key} do not fit {name}: {error}{hint}") from error
    defaults = {one: own.default for one, (own, _) in declared.items()}
    return defaults | {one: declared[one][0].read(value) if one in declared else value for one, value in given.items()}
