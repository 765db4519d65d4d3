"""Runs arranged for comparison: settings, in which methods meet the same samples, each repeated over seeds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dog_mpi.config.keys import KEYS
from dog_mpi.errors import InputError
from dog_mpi.experiments.sweep.store import FORMAT_VERSION, INDEX
from dog_mpi.files import read_versioned
from dog_mpi.results.reading import Result

SETTING_KEYS = ("nodes", "rounds", "data.", "loss.", "scoring")
METHOD_KEYS = ("algorithm.", "topology.", "gossip.", "step.")
INCIDENTAL_KEYS = ("data.cache", "topology.placement")


@dataclass
class Group:
    """One method in one setting."""

    method: str
    runs: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    step_at_edge: bool = False

    def by_seed(self) -> dict[int, Result]:
        """Repeats of a seed differ only in their timing."""
        return {run.config.seed: run for run in reversed(self.runs)}

    @property
    def role(self) -> str:
        summary = self.runs[0].summary
        if summary["graph"]["name"] == "all-reduce":
            return "centralized"
        return "talks" if summary["communication"]["model_messages"] else "silent"


@dataclass
class Setting:
    labels: dict[str, Any]
    all_groups: dict[str, Group] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.labels)

    @property
    def groups(self) -> list[Group]:
        """Those with a finished run."""
        return [group for group in self.all_groups.values() if group.runs]

    def with_role(self, role: str) -> Group | None:
        return next((group for group in self.groups if group.role == role), None)


@dataclass
class Study:
    title: str
    tuning: list[str] = field(default_factory=list)
    all_settings: dict[str, Setting] = field(default_factory=dict)

    @property
    def settings(self) -> list[Setting]:
        return [setting for setting in self.all_settings.values() if setting.groups]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(method for setting in self.all_settings.values() for method in setting.all_groups))

    def group(self, labels: dict[str, Any], method: str) -> Group:
        setting = self.all_settings.setdefault(repr(labels), Setting(labels))
        return setting.all_groups.setdefault(method, Group(method))

    def numeric_axes(self) -> list[str]:
        settings = self.settings
        return [
            axis
            for axis in settings[0].labels
            if all(type(setting.labels[axis]) in (int, float) for setting in settings)
            and len({setting.labels[axis] for setting in settings}) > 1
        ]

    def lines_along(self, axis: str | None) -> dict[str, list[Setting]]:
        """The settings, grouped by all their labels but `axis`, and ordered by it."""
        lines: dict[str, list[Setting]] = {}
        for setting in sorted(self.settings, key=lambda setting: setting.labels[axis] if axis else 0):
            lines.setdefault(name_of({key: value for key, value in setting.labels.items() if key != axis}), []).append(
                setting
            )
        return lines


def setting_of(run: Result) -> dict[str, Any]:
    """What, with the seed, decides a run's samples and how they are scored."""
    keys = [name for name in KEYS if name.startswith(SETTING_KEYS) and name not in INCIDENTAL_KEYS]
    return {name: KEYS[name].value_in(run.config) for name in keys} | {"rounds": run.summary["rounds"]}


def name_of(labels: dict[str, Any]) -> str:
    return ", ".join(
        value if isinstance(value, str) and (key not in KEYS or key.endswith(".name")) else f"{short(key)} = {value}"
        for key, value in labels.items()
    )


def short(key: str) -> str:
    return key.removeprefix("data.").removeprefix("gossip.").removeprefix("topology.")


def read_studies(folders: list[Path]) -> list[Study]:
    """One for each sweep, and one for all single runs together."""
    studies: list[Study] = []
    runs = []
    for folder in dict.fromkeys(folders):
        indices = [folder / INDEX] if (folder / INDEX).exists() else sorted(folder.glob(f"*/{INDEX}"))
        studies += map(_sweep_study, indices)
        if not indices:
            runs.append(Result(folder))
    studies = [study for study in studies + ([_study_of_runs(runs)] if runs else []) if study.settings]
    if not studies:
        raise InputError(f"no run in {folders[0]} has finished")
    return studies


def _sweep_study(path: Path) -> Study:
    index = read_versioned(path, FORMAT_VERSION)
    study, compare = Study(index["title"]), index["compare"]
    for row in index["runs"]:
        labels = dict(row["labels"])
        result = Result(path.parent / row["run"]) if row["status"] == "done" else None
        method = name_of({compare: labels.pop(compare)}) if compare else row["algorithm"]
        group = study.group(labels, method)
        group.step_at_edge = bool(row["step_at_edge"])
        if result:
            group.runs.append(result)
        else:
            group.failures.append(row["status"])
    steps = ", ".join(f"{step:g}" for step in index["steps"])
    ways = dict.fromkeys(row["tuned_on"] for row in index["runs"] if row["tuned_on"])
    study.tuning = [f"Each method's step is the best of {steps} on {way}." for way in ways]
    return study


def _study_of_runs(runs: list[Result]) -> Study:
    """What differs in the data makes the settings; what differs in the learning makes the methods."""
    values = [{name: key.value_in(run.config) for name, key in KEYS.items()} | setting_of(run) for run in runs]
    varying = [name for name in KEYS if name not in INCIDENTAL_KEYS and len({repr(own[name]) for own in values}) > 1]
    study = Study(runs[0].folder.resolve().name if len(runs) == 1 else f"{len(runs)} runs")
    for run, own in zip(runs, values, strict=True):
        method = {"algorithm.name": own["algorithm.name"]} | {
            key: own[key] for key in varying if key.startswith(METHOD_KEYS)
        }
        study.group({key: own[key] for key in varying if key.startswith(SETTING_KEYS)}, name_of(method)).runs.append(
            run
        )
    return study
