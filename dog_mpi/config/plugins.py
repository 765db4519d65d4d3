"""Finds, checks and builds the part that a key names, whether it is built in or the user's own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from dog_mpi.config.options import checked_options
from dog_mpi.errors import InputError, suggestion
from dog_mpi.support.plugins import is_plugin, load_plugin

Part = TypeVar("Part")


class Form(NamedTuple):
    """What a user's object must be."""

    spelling: str  # How a key names one.
    in_words: str = ""
    fits: Callable[[Any], bool] = lambda _: True


def subclass(base: type, *methods: str, needs: Callable[[Any], bool] = all) -> Form:
    """A class that defines all of these methods or, with `needs=any`, one of them."""

    def fits(kind: Any) -> bool:
        is_subclass = isinstance(kind, type) and issubclass(kind, base)
        return is_subclass and needs(getattr(kind, name) is not getattr(base, name) for name in methods)

    defined = (" and " if needs is all else " or ").join(methods)
    return Form("file.py:Class", f"a subclass of dog_mpi.{base.__name__} that defines {defined}", fits)


def function(of: str) -> Form:
    return Form("file.py:function", f"a function of {of}", callable)


class PluginKind(NamedTuple):
    """All that one key may name. The key `options_key` of the same section has the arguments for it."""

    key: str
    form: Form
    # By name: a class or function or, so that only the chosen one is imported, its `module:object`.
    built_in: Mapping[str, Any] = {}
    options_key: str = "options"

    def check_name(self, name: str) -> None:
        """Without running any of the user's code."""
        if self.built_in and not is_plugin(name) and name not in self.built_in:
            choices = f"{', '.join(self.built_in)} or {self.form.spelling}"
            raise InputError(f"{self.key} must be {choices}, not {name!r}{suggestion(name, self.built_in)}")

    def find(self, name: str) -> Any:
        self.check_name(name)
        found = self.built_in.get(name, name)
        found = load_plugin(found, self.key) if isinstance(found, str) else found
        if is_plugin(name) and not self.form.fits(found):
            raise InputError(f"{self.key}: {name} must be {self.form.in_words}")
        return found

    def options(self, found: Any, name: str, given: dict[str, Any], positional: int = 0) -> dict[str, Any]:
        """The checked keyword arguments for what was found, which follow so many positional ones."""
        return checked_options(found, name, self.key.partition(".")[0], given, positional, self.options_key)

    def build(self, name: str, options: dict[str, Any]) -> Any:
        found = self.find(name)
        return found(**self.options(found, name, options))


def instance(kind: type[Part], attributes: dict[str, Any], /, *arguments: Any, **options: Any) -> Part:
    """An object whose `__init__` does not take the `attributes`, yet may use them from its first line."""
    part = kind.__new__(kind)
    for name, value in attributes.items():
        setattr(part, name, value)
    kind.__init__(part, *arguments, **options)
    return part
