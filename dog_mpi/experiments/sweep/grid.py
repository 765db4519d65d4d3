"""A sweep's file, and the grid that it spans."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dog_mpi.config.keys import KEYS, SECTIONS, Key, untyped
from dog_mpi.config.load import Settings, read_settings, read_yaml, settings_of, spelled
from dog_mpi.config.schema import Count, Whole, as_list
from dog_mpi.errors import InputError, suggestion

MAX_RUNS = 1_000_000
FIRST_TUNING_SEED = 1000
METHOD_AXES = ("method", "algorithm.name", "topology.name", "gossip.codec")
Seeds = Annotated[int, Meta(ge=1, le=MAX_RUNS)] | Annotated[list[Whole], Meta(min_length=1)]


class Tuning(Struct, forbid_unknown_fields=True):
    steps: list[Any]
    seeds: Seeds = 2
    rounds: Count | None = None  # A prefix; by default the whole run.


class SweepFile(Struct, forbid_unknown_fields=True):
    title: str | int | float = ""
    base: Any = None  # Keys, a config file, or a list of both.
    grid: dict[str, Any] = {}
    compare: str | None = None  # The axis whose values are the methods.
    seeds: Seeds | None = None
    tune: Tuning | None = None
    ranks: Count | None = None  # For each run.
    exclusive: bool = False
    warmup: Whole | None = None
    repeats: Count | None = None
    optional_data: bool = False  # Pass over points whose files are absent.
    quick: dict[str, Any] = {}  # What --quick replaces.


class Value(NamedTuple):
    label: Any
    settings: Settings
    ranks: int | None = None
    from_files: Settings | None = None  # These give way to what any axis spells out.


class Point(NamedTuple):
    labels: dict[str, Any]
    settings: Settings
    ranks: int | None


class Sweep(NamedTuple):
    name: str
    title: str
    axes: list[str]
    compare: str | None
    points: list[Point]
    seeds: list[int]
    steps: list[float]  # To tune over; empty for no tuning.
    tuning_seeds: list[int]
    tuning_rounds: int | None
    exclusive: bool
    warmup: int
    repeats: int
    optional_data: bool


def read_sweep(path: Path, overrides: Settings, quick: bool) -> Sweep:
    content = read_yaml(path)
    try:
        return _sweep(path, _merged(content, content.get("quick") or {}) if quick else content, overrides)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None


def _merged(content: dict[str, Any], changes: Any) -> dict[str, Any]:
    if not isinstance(changes, dict):
        raise InputError("quick must hold the sweep's keys that --quick replaces")
    merged = content | changes | {"base": [*as_list(content.get("base")), *as_list(changes.get("base"))]}
    return merged | {
        key: content[key] | changes[key] for key in ("grid", "tune") if content.get(key) and changes.get(key)
    }


def _sweep(path: Path, content: dict[str, Any], overrides: Settings) -> Sweep:
    fields = SweepFile.__struct_fields__
    for key in content.keys() - set(fields):
        hint = "; config keys go under base or grid" if key in KEYS or key in SECTIONS else suggestion(str(key), fields)
        raise InputError(f"unknown key {key!r}{hint}")
    given = {key: value if key in ("base", "grid", "quick") else untyped(value) for key, value in content.items()}
    file = msgspec.convert({key: value for key, value in given.items() if value is not None}, SweepFile)
    base = _combined(as_list(file.base), path.parent)
    axes = dict(_axis(name, values, path.parent) for name, values in _flattened(file.grid))
    varied = {key for values in axes.values() for value in values for key in value.settings}
    if fixed := overrides.keys() & varied:
        raise InputError(f"the grid varies {min(fixed)}, so it cannot be overridden")
    if file.compare is not None and file.compare not in axes:
        raise InputError(f"compare must name an axis of the grid, not {file.compare!r}")
    seeds = _seeds(file.seeds or [(base | overrides).get("seed", 0)], 0)
    tune = file.tune or Tuning([], [FIRST_TUNING_SEED])
    steps = sorted({KEYS["step.size"].read(step) for step in tune.steps})
    tuning_seeds = _seeds(tune.seeds, max(FIRST_TUNING_SEED, max(seeds) + 1))
    if steps and set(seeds) & set(tuning_seeds):
        raise InputError("tune.seeds must differ from the seeds that are reported")
    if steps and "step.size" in varied | overrides.keys():
        raise InputError("step.size is tuned, so it cannot also be an axis or an override")
    repeats = file.repeats or (3 if file.exclusive else 1)
    runs = math.prod(map(len, axes.values())) * (len(seeds) * repeats + len(steps) * len(tuning_seeds))
    if runs > MAX_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MAX_RUNS:,}")
    return Sweep(
        name=path.stem,
        title=str(file.title) or path.stem,
        axes=list(axes),
        compare=file.compare or next((name for name in METHOD_AXES if name in axes), None),
        points=[_point(axes, values, base, overrides, file.ranks) for values in itertools.product(*axes.values())],
        seeds=seeds,
        steps=steps,
        tuning_seeds=tuning_seeds,
        tuning_rounds=tune.rounds,
        exclusive=file.exclusive,
        warmup=int(file.exclusive) if file.warmup is None else file.warmup,
        repeats=repeats,
        optional_data=file.optional_data,
    )


def _seeds(seeds: int | list[int], first: int) -> list[int]:
    return list(range(first, first + seeds)) if isinstance(seeds, int) else list(dict.fromkeys(seeds))


def _flattened(grid: dict[str, Any]) -> list[tuple[str, Any]]:
    """`data: {beta: [...]}` is the axis data.beta."""
    axes: list[tuple[str, Any]] = []
    for name, values in grid.items():
        is_nested = name in SECTIONS and isinstance(values, Mapping)
        axes += [(f"{name}.{key}", own) for key, own in values.items()] if is_nested else [(name, values)]
    return axes


def _axis(name: str, values: Any, folder: Path) -> tuple[str, list[Value]]:
    """A config key with a list of values; `ranks`; or any name, with named sets of keys or config files."""
    if not values or not isinstance(values, list | Mapping):
        raise InputError(f"grid: {name} needs a [list] of values, or named sets of keys")
    if isinstance(values, Mapping):
        found = [_named_value(label, as_list(parts), folder) for label, parts in values.items()]
    elif name == "ranks":
        ranks = Key("ranks", KEYS["data.batch"].kind, "")
        found = [Value(count, {}, count) for count in map(ranks.read, values)]
    else:
        name = spelled(name)
        if f"{name}.name" in KEYS and not any(isinstance(value, Mapping) for value in values):
            name += ".name"
        found = [_key_value(name, value) for value in values]
    if name == "seed":
        raise InputError("grid: give the seeds in `seeds`, so that methods are paired on them")
    if len({str(value.label) for value in found}) < len(found):
        raise InputError(f"grid: {name} lists a value twice")
    return name, found


def _named_value(label: str, parts: list[Any], folder: Path) -> Value:
    files = [part for part in parts if isinstance(part, str)]
    spelled_out = [part for part in parts if part not in files]
    return Value(label, _combined(spelled_out, folder), from_files=_combined(files, folder))


def _combined(parts: list[Any], folder: Path) -> Settings:
    """Mappings of keys and config files, the later over the earlier."""
    settings: Settings = {}
    for part in parts:
        if not isinstance(part, str | Mapping):
            raise InputError(f"expected config keys or a config file, not {part!r}")
        settings |= read_settings(folder / part if isinstance(part, str) else part)
    return settings


def _key_value(name: str, value: Any) -> Value:
    settings = settings_of({name: value})
    labels = list(settings.values())
    is_plain = len(labels) == 1 and isinstance(labels[0], str | int | float)
    return Value(labels[0] if is_plain else " ".join(map(str, labels)), settings)


def _point(
    axes: dict[str, Any], values: tuple[Value, ...], base: Settings, overrides: Settings, ranks: int | None
) -> Point:
    below: Settings = dict(base)
    settings: Settings = {}
    for value in values:
        if clash := [key for key in value.settings if settings.get(key, value.settings[key]) != value.settings[key]]:
            raise InputError(f"grid: two axes set {clash[0]}, so one of the labels would be untrue")
        below, settings, ranks = below | (value.from_files or {}), settings | value.settings, value.ranks or ranks
    return Point(
        {name: value.label for name, value in zip(axes, values, strict=True)}, below | settings | overrides, ranks
    )
