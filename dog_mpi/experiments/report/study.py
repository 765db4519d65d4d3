"""Runs arranged for comparison: settings, in which methods meet the same samples, each repeated over seeds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, cast

from dog_mpi.config.keys import KEYS, entry_key
from dog_mpi.experiments.network_labels import has_unit, with_unit
from dog_mpi.experiments.report.models import model_keys
from dog_mpi.experiments.report.samples import has_talked
from dog_mpi.experiments.report_options import ReportOptions
from dog_mpi.experiments.short_names import NAMED_KEYS
from dog_mpi.experiments.sweep.looks import SweepLooks
from dog_mpi.results.curves import MEASURES, Measure, algorithm_measures
from dog_mpi.results.reading import Result
from dog_mpi.results.targets import Target
from dog_mpi.support.plugins import IN_MEMORY

Labels = Mapping[str, object]  # For each axis, a value.


@dataclass(eq=False)
class Group:
    """One method in one setting."""

    setting: "Setting"
    method: str
    runs: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    diverged_seeds: set[int] = field(default_factory=set)
    tuned: Mapping[str, object] = field(default_factory=dict)
    at_edge: list[str] = field(default_factory=list)  # The tuned keys whose best value is the first or last tried.
    candidates: int | None = None
    missed_tuning_target: bool = False

    def by_seed(self) -> dict[int, Result]:
        """Repeats of a seed differ only in their timing."""
        return dict(sorted({run.config.seed: run for run in reversed(self.runs)}.items()))

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.method, self.setting.name]))

    @property
    def role(self) -> Literal["centralized", "talks", "silent"]:
        if self.runs[0].summary["graph"]["name"] == "all-reduce":
            return "centralized"
        return "talks" if any(map(has_talked, self.runs)) else "silent"

    @property
    def has_loss(self) -> bool:
        """A run with differential privacy may keep its losses back, and a user's own loop may record none."""
        return all(run.summary["average_loss"] is not None for run in self.runs)

    @property
    def has_shared_cores(self) -> bool:
        """Whether in any run the ranks outnumbered the cores, or other runs went on beside it."""
        return any(run.summary["timing"]["oversubscribed"] for run in self.runs)

    @property
    def divergence(self) -> str | None:
        """The words for it, if any seed diverged."""
        if not (count := len(self.diverged_seeds)):
            return None
        return f"diverged in {count} of {count + len(self.by_seed())} seeds" if self.runs else "diverged"

    def peers(self, role: str) -> list["Group"]:
        """Those with this role, and with its setting and model, so that a difference comes from how they talk."""
        return [other for other in self.setting.with_role(role) if other._has_model_of(self)]

    def _has_model_of(self, other: "Group") -> bool:
        """A key that was tuned for both belongs to the method, as a tuned step does."""
        tuned = self.tuned.keys() & other.tuned.keys()
        ours, theirs = model_keys(self.runs[0]), model_keys(other.runs[0])
        return "model.name" in tuned or all(ours.get(key) == theirs.get(key) for key in {*ours, *theirs} - tuned)

    def is_of(self, word: str) -> bool:
        """Whether the word is its algorithm, or the folder of one of its runs."""
        return any(
            word.rstrip("/") in (run.summary["algorithm"], run.folder.name, str(run.folder)) for run in self.runs
        )


@dataclass
class Setting:
    labels: Labels
    all_groups: dict[str, Group] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.labels)

    @property
    def groups(self) -> list[Group]:
        """Those with a finished run."""
        return [group for group in self.all_groups.values() if group.runs]

    @property
    def runs(self) -> list[Result]:
        return [run for group in self.groups for run in group.runs]

    @property
    def outcomes(self) -> list[Group]:
        """Those with a finished run, and those of which every run diverged."""
        return [group for group in self.all_groups.values() if group.runs or group.diverged_seeds]

    def with_role(self, role: str) -> list[Group]:
        return [group for group in self.groups if group.role == role]

    def named(self, word: str) -> list[Group]:
        if word in self.all_groups:
            return [group for group in self.groups if group.method == word]
        return [group for group in self.groups if group.is_of(word)]

    def position(self, axis: str) -> float:
        """Its value on a numeric axis."""
        return cast(float, self.labels[axis])


@dataclass
class Study:
    """All its runs have one loss function, or all come from the user's own loops."""

    title: str
    options: ReportOptions = field(default_factory=ReportOptions)
    tuning: list[str] = field(default_factory=list)  # Sentences on how the methods were tuned.
    all_settings: dict[str, Setting] = field(default_factory=dict)
    target: Target | None = None
    looks: SweepLooks | None = None  # Of a sweep with private runs.
    ranks_left_out: list[int] = field(default_factory=list)
    # The measures and x axes that are of whole runs, which `options` no longer lists:
    costs: list[str] = field(default_factory=list)
    sizes: list[str] = field(default_factory=list)
    shows_learning: bool = True  # Not if the user chose only costs.

    @property
    def is_over_ranks(self) -> bool:
        return "ranks" in self.settings[0].labels

    @property
    def is_own_loop(self) -> bool:
        return self.runs[0].is_own_loop

    @property
    def has_loss(self) -> bool:
        return any(group.has_loss for group in self.groups)

    @property
    def measures(self) -> dict[str, Measure]:
        """The built-in ones, and the curves that its algorithms declare."""
        return MEASURES | {name: MEASURES[name] for run in self.runs for name in algorithm_measures(run.summary)}

    @property
    def usual_measures(self) -> dict[str, Measure]:
        """Shown unless the user chose. The engine scores the mean model unasked, and no node has that model."""
        return {name: one for name, one in self.measures.items() if self.is_own_loop or not one.is_of_mean_model}

    @property
    def settings(self) -> list[Setting]:
        return [setting for setting in self.all_settings.values() if setting.groups]

    @property
    def all_groups(self) -> list[Group]:
        return [group for setting in self.all_settings.values() for group in setting.all_groups.values()]

    @property
    def groups(self) -> list[Group]:
        return [group for setting in self.settings for group in setting.groups]

    @property
    def outcomes(self) -> list[Group]:
        return [group for setting in self.all_settings.values() for group in setting.outcomes]

    @property
    def runs(self) -> list[Result]:
        return [run for setting in self.settings for run in setting.runs]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(group.method for group in self.all_groups))

    def group(self, labels: Labels, method: str) -> Group:
        setting = self.all_settings.setdefault(repr(labels), Setting(labels))
        return setting.all_groups.setdefault(method, Group(setting, method))

    def baselines(self, group: Group) -> list[Group]:
        """The methods that this one is compared with."""
        if not self.options.baseline:
            return group.peers("silent")
        return [other for word in self.options.baseline for other in group.setting.named(word)]

    def contenders(self) -> list[Group]:
        """The methods that are compared with the baselines.

        Unless the user chose the baseline, the question is whether talking to neighbours helped. The centralized method
        then stands in only if no other talks.
        """
        if self.options.baseline:
            return self.groups
        return [group for one in self.settings for group in one.with_role("talks") or one.with_role("centralized")]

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
        for setting in sorted(self.settings, key=lambda setting: setting.position(axis) if axis else 0):
            others = {key: value for key, value in setting.labels.items() if key != axis}
            lines.setdefault(name_of(others), []).append(setting)
        return lines


def name_of(labels: Labels) -> str:
    """A name stands alone; any other value stands with its key."""
    return ", ".join(
        value.removeprefix(f"{IN_MEMORY}:")
        if isinstance(value, str) and _holds_names(key)
        else f"{short(key)} = {_brief(key, value)}"
        for key, value in labels.items()
    )


def _brief(key: str, value: object) -> str:
    if has_unit(key) and isinstance(value, float):
        return with_unit(key, value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _holds_names(axis: str) -> bool:
    return axis.endswith(".name") or axis in NAMED_KEYS or not (axis in KEYS or entry_key(axis))


def short(key: str) -> str:
    return re.sub(r"^(data|gossip|topology|faults|privacy|algorithm(?=\.options))\.(options\.)?", "", key)
