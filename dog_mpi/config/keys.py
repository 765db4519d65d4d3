"""The schema as a flat table of dotted keys, and the reading of one value by its key's type."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from os import PathLike
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from dog_mpi.config.schema import Config, ResolvedConfig
from dog_mpi.config.schema.base import OnlyWith, Section, Trait
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.units import read_quantity

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# The keys that the first stored formats knew. No key is ever added here: see `significant`.
FIRST_KEYS = {
    "": "nodes rounds seed scoring",
    "data": "source batch features beta variance path test format encoding delimiter decimal header skip_rows label "
    "positive classes columns drop categories missing standardize intercept split stochastic_share alpha split_column "
    "cache stream replayable options",
    "loss": "name l2 options",
    "topology": "name degree rewire probability rows path directed weights seed placement",
    "algorithm": "name consensus options",
    "step": "size schedule G sigma R M",
    "regret": "static path_budget tolerance max_passes independent_draws allow_disclosure",
    "gossip": "every codec keep bits persistent",
    "checkpoint": "every_seconds wall_seconds margin_seconds stall_seconds",
    "output": "models_every block_rounds measure_links",
}
CONVEX_MODELS = ("linear", "fourier")
# Any other model is a neural model, which has biases of its own, and is usually trained in single precision.
NEURAL_DEFAULTS = {"data.intercept": False, "gossip.codec": "float32"}
PAPER_STEP = 0.3  # The step.size of the generated streams, and of runs in which that key has no effect.
MAX_DEPTH = 50  # Of lists and mappings within each other.


class Unquoted(str):
    """A plain YAML scalar, which may be a number or a truth value where no type says otherwise."""


class Key(NamedTuple):
    name: str
    kind: inspect.Type
    meaning: str
    default: Any = None
    traits: Trait = Trait.NONE
    only_with: OnlyWith | None = None

    @property
    def is_first(self) -> bool:
        section, _, name = self.name.rpartition(".")
        return name in FIRST_KEYS.get(section, "").split()

    def value_in(self, config: Config) -> Any:
        return reduce(getattr, self.name.split("."), config)

    def read(self, value: Any) -> Any:
        """The typed value of text from YAML or the command line, or of a Python value."""
        if _is_too_deep(value):
            raise InputError(f"{self.name} has lists or mappings nested more than {MAX_DEPTH} deep")
        try:
            return _read(value, self.kind)
        except (ValueError, OverflowError):
            comma = isinstance(value, str) and re.fullmatch(r"[\d.]+,\d+( ?[a-zA-Z/]+)?", value)
            hint = " (write decimals with a point, and no thousands separator)" if comma else ""
            raise InputError(f"{self.name} must be {describe(self.kind)}, not {value!r}{hint}") from None


def _is_too_deep(value: Any) -> bool:
    """As is a list that contains itself."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = {id(one): one for one in level if isinstance(one, Mapping | list | tuple)}
        if not nested:
            return False
        level = [part for one in nested.values() for part in (one.values() if isinstance(one, Mapping) else one)]
    return True


def _keys(section: type[Section], prefix: str = "") -> Iterator[Key]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            yield from _keys(field.type, f"{field.name}.")
        else:
            marks = {type(mark): mark for mark in get_args(field.type)[1:]}
            default, traits = getattr(section(), field.name), marks.get(Trait, section.traits)
            kind = inspect.type_info(field.type)
            yield Key(prefix + field.name, kind, marks[str], default, traits, marks.get(OnlyWith))


KEYS = {key.name: key for key in _keys(Config)}
SECTIONS = {name.partition(".")[0] for name in KEYS if "." in name}


def significant(keys: Section, traits: Trait) -> dict[str, Any]:
    """The values of a config's or section's keys that have any of the traits.

    A key that was added later is left out while it has its default, so that stored digests of these stay valid.
    """
    prefix = next((f"{name}." for name in SECTIONS if type(getattr(Config(), name)) is type(keys)), "")
    values = {
        name: reduce(getattr, name.removeprefix(prefix).split("."), keys)
        for name, key in KEYS.items()
        if name.startswith(prefix) and key.traits & traits
    }
    return {
        name.removeprefix(prefix): value
        for name, value in values.items()
        if KEYS[name].is_first or value != KEYS[name].default
    }


def model_defaults(model: str) -> dict[str, Any]:
    """The keys whose default depends on the model, with those of the model of this name."""
    is_convex = model.strip().lower() in CONVEX_MODELS
    return {name: KEYS[name].default if is_convex else value for name, value in NEURAL_DEFAULTS.items()}


def is_changed(config: Config, name: str) -> bool:
    """Whether the key has none of its defaults."""
    others = model_defaults(config.model.name) | {"step.size": PAPER_STEP}
    return KEYS[name].value_in(config) not in (KEYS[name].default, others.get(name, KEYS[name].default))


def with_chosen(config: ResolvedConfig, name: str, value: object) -> ResolvedConfig:
    """With a value that the run has chosen for a key, and that a new run from its config.yaml chooses anew."""
    section, _, key = name.rpartition(".")
    change = {section: replace(getattr(config, section), **{key: value})} if section else {key: value}
    return replace(config, **change, chosen=config.chosen | {name: value})


def entry_key(name: str) -> Key | None:
    """The key for one entry of a mapping, such as algorithm.options.threshold; None if `name` is no such entry."""
    *path, entry = name.split(".", 2)
    whole = KEYS.get(".".join(path).lower().replace("-", "_"))
    kinds = () if whole is None else getattr(whole.kind, "types", [whole.kind])
    mapping = next((kind for kind in kinds if isinstance(kind, inspect.DictType)), None)
    if whole is None or mapping is None or not entry:
        return None
    return whole._replace(name=f"{whole.name}.{entry}", kind=mapping.value_type, default=None)


def value_of(config: Config, name: str) -> Any:
    """The value of a key, or of one entry of a mapping."""
    if name in KEYS:
        return KEYS[name].value_in(config)
    section, key, entry = name.split(".", 2)
    return (KEYS[f"{section}.{key}"].value_in(config) or {}).get(entry)


def describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata(extra={"wording": str(wording)}):
            return wording
        case inspect.UnionType():
            return " or ".join(describe(one) for one in kind.types if not isinstance(one, inspect.NoneType))
        case inspect.LiteralType():
            return "one of " * (len(kind.values) > 1) + ", ".join(map(str, kind.values))
        case inspect.IntType(lt=int(limit)):
            return describe(replace(kind, le=limit - 1, lt=None))
        case inspect.IntType():
            if kind.ge is None:
                return "a whole number" + ("" if kind.le is None else f" of at most {kind.le:,}")
            upper = f" to {kind.le:,}" if kind.le and kind.le < 10**15 else " up"
            return f"a whole number from {kind.ge}{upper}"
        case inspect.FloatType():
            limits = {"above": kind.gt, "of at least": kind.ge, "at most": kind.le, "below": kind.lt}
            words = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit is not None)
            return f"a number {words}".rstrip()
        case inspect.BoolType():
            return "true or false"
        case inspect.ListType(item_type=inspect.Metadata()):
            return "a [list] of such"
        case inspect.ListType(item_type=inspect.IntType() as item):
            return f"a [list], with each entry {describe(item)}"
        case inspect.ListType():
            return "a [list]"
        case inspect.DictType():
            return "a {name: value} mapping"
    return "text"


def _read(value: Any, kind: inspect.Type) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    is_scalar = isinstance(value, str | int | float | PathLike)
    word = str(value).strip().lower()
    match kind:
        case inspect.UnionType():
            for one in kind.types:
                with suppress(ValueError):
                    return _read(value, one)
        case inspect.Metadata(extra={"units": units}) if is_scalar:
            return _read(read_quantity(str(value), units), kind.type)
        case inspect.Metadata(extra={"names": names}) if is_scalar:
            return str(value) if is_plugin(word) else _read(value, inspect.LiteralType(names))
        case inspect.NoneType() if value is None:
            return None
        case inspect.LiteralType() if (choice := word.replace("_", "-")) in kind.values:
            return choice
        case inspect.BoolType() if word in BOOLEANS:
            return BOOLEANS[word]
        case inspect.IntType() | inspect.FloatType() if is_scalar:
            return _number(word, kind)
        case inspect.StrType() if is_scalar:
            return str(value)
        case inspect.ListType() if value is not None:
            return [_read(one, kind.item_type) for one in (value if isinstance(value, list | tuple) else [value])]
        case inspect.DictType() if isinstance(value, Mapping):
            return {str(name): _read(one, kind.value_type) for name, one in value.items()}
        case inspect.AnyType():
            return untyped(value)
    raise ValueError


def _number(word: str, kind: inspect.IntType | inspect.FloatType) -> float:
    number = float(word)
    if isinstance(kind, inspect.IntType):
        if not number.is_integer():
            raise ValueError
        number = int(word) if word.isdigit() else int(number)
    too_small = number <= kind.gt if kind.gt is not None else kind.ge is not None and number < kind.ge
    too_large = number >= kind.lt if kind.lt is not None else kind.le is not None and number > kind.le
    if not math.isfinite(number) or too_small or too_large:
        raise ValueError
    return number


def untyped(value: Any) -> Any:
    """An argument for the user's own code."""
    if isinstance(value, Mapping):
        return {str(name): untyped(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [untyped(one) for one in value]
    if isinstance(value, Unquoted):
        for number in () if value.isalpha() else (int, float):
            with suppress(ValueError):
                return number(value)
        return {"true": True, "false": False, ".inf": math.inf, "-.inf": -math.inf}.get(value.lower(), str(value))
    if isinstance(value, PathLike):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError
