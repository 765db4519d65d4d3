"""A sweep's file, and the grid that it spans."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from dog_mpi.config.keys import KEYS, SECTIONS, Key, untyped
from dog_mpi.config.load import Settings, read_settings, read_yaml, settings_of, spelled
from dog_mpi.config.schema import Count, Whole, as_list
from dog_mpi.errors import InputError, listing, suggestion
from dog_mpi.experiments.network_labels import label_of
from dog_mpi.experiments.report_options import ReportOptions, read_report_options
from dog_mpi.experiments.short_names import NAMED_KEYS, short_names
from dog_mpi.experiments.sweep.store import Label
from dog_mpi.experiments.sweep.tuning import MAX_RUNS, Seeds, Space, Tuning, read_tuning, seed_list, size

METHOD_AXES = ("method", "algorithm.name", "topology.name", "gossip.codec", "gossip.rule")
READ_BY_KEY = ("base", "grid", "tune", "report", "exempt", "quick")  # Their text is not taken for numbers at once.


class SweepFile(Struct, forbid_unknown_fields=True):
    title: str | int | float = ""
    base: Any = None  # Keys, a config file, or a list of both.
    grid: dict[str, Any] = {}
    compare: str | None = None  # The axis whose values are the methods.
    exempt: dict[str, Any] = {}  # For a method, the axes that do not apply to it.
    seeds: Seeds | None = None
    tune: dict[str, Any] = {}
    ranks: Count | None = None  # For each run.
    exclusive: bool | None = None  # By default, if the sweep is for timing.
    warmup: Whole | None = None
    repeats: Count | None = None
    optional_data: bool = False  # Pass over points whose files are absent.
    report: dict[str, Any] = {}
    quick: dict[str, Any] = {}  # What --quick replaces.


class AxisValue(NamedTuple):
    label: Label
    settings: Settings
    ranks: int | None = None
    from_files: Settings | None = None  # These give way to what any axis spells out.


class Point(NamedTuple):
    labels: dict[str, Label]
    settings: Settings
    ranks: int | None
    space: Space  # What to tune.

    def fits(self, world_size: int) -> bool:
        return (self.ranks or 1) <= world_size


class Sweep(NamedTuple):
    name: str
    title: str
    axes: list[str]
    compare: str | None
    points: list[Point]
    seeds: list[int]
    tuning: Tuning
    is_for_timing: bool
    exclusive: bool
    warmup: int
    repeats: int
    optional_data: bool
    report: ReportOptions


def read_sweep(path: Path, overrides: Settings, quick: bool) -> Sweep:
    content = read_yaml(path)
    try:
        return sweep_of(content, path.stem, path.parent, overrides, quick)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def sweep_of(content: dict[str, Any], name: str, folder: Path, overrides: Settings, quick: bool) -> Sweep:
    """From the content of a sweep's file. The config files that it names are relative to `folder`."""
    try:
        return _sweep(_file(_quick_form(content) if quick else content), name, folder, overrides)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def _quick_form(content: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(changes := content.get("quick") or {}, dict):
        raise InputError("quick must hold the sweep's keys that --quick replaces")
    merged = content | changes | {"base": [*as_list(content.get("base")), *as_list(changes.get("base"))]}
    return merged | {
        key: content[key] | changes[key]
        for key in ("grid", "tune", "report")
        if isinstance(content.get(key), dict) and isinstance(changes.get(key), dict)
    }


def _file(content: dict[str, Any]) -> SweepFile:
    fields = SweepFile.__struct_fields__
    for key in content.keys() - set(fields):
        hint = "; config keys go under base or grid" if key in KEYS or key in SECTIONS else suggestion(str(key), fields)
        raise InputError(f"unknown key {key!r}{hint}")
    given = {key: value if key in READ_BY_KEY else untyped(value) for key, value in content.items()}
    return msgspec.convert({key: value for key, value in given.items() if value is not None}, SweepFile)


def _sweep(file: SweepFile, name: str, folder: Path, overrides: Settings) -> Sweep:
    base = _combined(as_list(file.base), folder)
    axes = dict(_axis(axis, values, folder) for axis, values in _flattened(file.grid))
    if fixed := overrides.keys() & {key for values in axes.values() for value in values for key in value.settings}:
        raise InputError(f"the grid varies {min(fixed)}, so it cannot be overridden")
    if file.compare is not None and file.compare not in axes:
        raise InputError(f"compare must name an axis of the grid, not {file.compare!r}")
    compare = file.compare or next((axis for axis in METHOD_AXES if axis in axes), None)
    seeds = seed_list(file.seeds or [(base | overrides).get("seed", 0)], 0)
    tuning, report = read_tuning(file.tune, seeds), read_report_options(file.report)
    if not any(msgspec.structs.astuple(msgspec.structs.replace(file, title=""))):
        raise InputError("the sweep is empty; give it a `grid` of keys to vary, and a `base` of those that stay")
    exempt = {method: [str(axis) for axis in as_list(own)] for method, own in file.exempt.items()}
    _check_names([*tuning.by_method, *exempt], [str(value.label) for value in axes.get(compare or "", [])], "method")
    _check_names([axis for own in exempt.values() for axis in own], list(axes), "axis")
    is_for_timing = "ranks" in axes or report.asks_for_costs
    # Each warm-up and repeat of a private run is another look at its samples, so only the user may ask for them.
    of_axes = [(value.from_files or {}) | value.settings for values in axes.values() for value in values]
    is_private = any(settings.get("privacy.epsilon") for settings in [base | overrides, *of_axes])
    exclusive = is_for_timing and not is_private if file.exclusive is None else file.exclusive
    repeats = file.repeats or (3 if exclusive else 1)
    candidates = max(size(tuning.space(method)) for method in [None, *tuning.by_method])
    runs = math.prod(map(len, axes.values())) * (len(seeds) * repeats + candidates * len(tuning.seeds))
    if runs > MAX_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MAX_RUNS:,}")
    points = []
    for values in itertools.product(*axes.values()):
        by_axis = dict(zip(axes, values, strict=True))
        method = str(by_axis[compare].label) if compare else ""
        applying = [value for axis, value in by_axis.items() if axis not in exempt.get(method, [])]
        labels = {axis: value.label for axis, value in by_axis.items()}
        points.append(_point(labels, applying, base, overrides, file.ranks, tuning.space(method)))
    return Sweep(
        name=name,
        title=str(file.title) or name,
        axes=list(axes),
        compare=compare,
        points=points,
        seeds=seeds,
        tuning=tuning,
        is_for_timing=is_for_timing,
        exclusive=exclusive,
        warmup=int(exclusive) if file.warmup is None else file.warmup,
        repeats=repeats,
        optional_data=file.optional_data,
        report=report,
    )


def _check_names(names: list[str], known: list[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"the grid has no {what} {name!r}, only: {listing(known) or 'none'}")


def _flattened(grid: Mapping[str, object], prefix: str = "") -> list[tuple[str, object]]:
    """`data: {beta: [...]}` is the axis data.beta, and `algorithm: {options: {x: [...]}}` is algorithm.options.x."""
    axes: list[tuple[str, object]] = []
    for written, values in grid.items():
        name = prefix + written
        if isinstance(values, Mapping) and (name in SECTIONS or _lists_options(name, values)):
            axes += _flattened(values, f"{name}.")
        else:
            axes.append((name, values))
    return axes


def _lists_options(name: str, values: Mapping[str, object]) -> bool:
    return name in KEYS and name.endswith("options") and all(isinstance(own, list) for own in values.values())


def _axis(name: str, values: object, folder: Path) -> tuple[str, list[AxisValue]]:
    """A config key with a list of values; `ranks`; or any name, with named sets of keys or config files."""
    if not values or not isinstance(values, list | tuple | range | Mapping):
        raise InputError(f"grid: {name} needs a [list] of values, or named sets of keys")
    if isinstance(values, Mapping):
        found = [_named_value(label, as_list(parts), folder) for label, parts in values.items()]
    elif name == "ranks":
        ranks = Key("ranks", KEYS["data.batch"].kind, "")
        found = [AxisValue(count, {}, count) for count in map(ranks.read, values)]
    else:
        name = spelled(name)
        if f"{name}.name" in KEYS and not any(isinstance(value, Mapping) for value in values):
            name += ".name"
        found = [_key_value(name, value) for value in values]
        if name in NAMED_KEYS:
            labels = short_names(name, [value.settings[name] for value in found])
            found = [value._replace(label=label) for value, label in zip(found, labels, strict=True)]
    if name == "seed":
        raise InputError("grid: give the seeds in `seeds`, so that methods are paired on them")
    if len({str(value.label) for value in found}) < len(found):
        raise InputError(f"grid: {name} lists a value twice")
    return name, found


def _named_value(label: str, parts: list[object], folder: Path) -> AxisValue:
    files = [part for part in parts if isinstance(part, str)]
    spelled_out = [part for part in parts if part not in files]
    return AxisValue(label, _combined(spelled_out, folder), from_files=_combined(files, folder))


def _combined(parts: Sequence[object], folder: Path) -> Settings:
    """Mappings of keys and config files, the later over the earlier."""
    settings: Settings = {}
    for part in parts:
        if not isinstance(part, str | Mapping):
            raise InputError(f"expected config keys or a config file, not {part!r}")
        settings |= read_settings(folder / Path(part).expanduser() if isinstance(part, str) else part)
    return settings


def _key_value(name: str, value: object) -> AxisValue:
    settings = settings_of({name: value})
    labels = [label_of(key, own) for key, own in settings.items()]
    is_plain = len(labels) == 1 and isinstance(labels[0], str | int | float)
    return AxisValue(labels[0] if is_plain else " ".join(map(str, labels)), settings)


def _point(
    labels: dict[str, Label],
    values: list[AxisValue],
    base: Settings,
    overrides: Settings,
    ranks: int | None,
    space: Space,
) -> Point:
    below: Settings = dict(base)
    settings: Settings = {}
    for value in values:
        if clash := [key for key in value.settings if settings.get(key, value.settings[key]) != value.settings[key]]:
            raise InputError(f"grid: two axes set {clash[0]}, so one of the labels would be untrue")
        below, settings, ranks = below | (value.from_files or {}), settings | value.settings, value.ranks or ranks
    if fixed := space.keys() & (settings | overrides).keys():
        raise InputError(f"{min(fixed)} is tuned, so it cannot also be an axis or an override")
    return Point(labels, below | settings | overrides, ranks, space)
