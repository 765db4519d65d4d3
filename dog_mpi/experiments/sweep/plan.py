"""From a sweep's points to its runs: first those that tune, then those that are reported."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace

from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.keys import KEYS
from dog_mpi.config.load import Settings, config_of
from dog_mpi.config.options import takes_option
from dog_mpi.config.schema import as_list
from dog_mpi.engine.setup.coverage import FEWEST_SAMPLES
from dog_mpi.engine.setup.job_config import resolve_for_job
from dog_mpi.errors import InputError, listing
from dog_mpi.experiments.report_options import ReportOptions
from dog_mpi.experiments.sweep import migration
from dog_mpi.experiments.sweep.digests import InputChecksums, describe_point, run_digest
from dog_mpi.experiments.sweep.grid import Point, Sweep
from dog_mpi.experiments.sweep.store import RunState, Store, Task
from dog_mpi.experiments.sweep.tuning import (
    OF_LIARS,
    STEP,
    VALIDATION_SHARE,
    Candidate,
    Loss,
    Search,
    search,
    settings_at,
)
from dog_mpi.learning.algorithms import algorithm_class, audience_of, find_algorithm
from dog_mpi.learning.attacks import ATTACK
from dog_mpi.learning.losses import make_loss
from dog_mpi.results.curves import MEASURES, NEEDS_NETWORK, SIMULATED_SECONDS
from dog_mpi.results.reading import Result, summary_value
from dog_mpi.results.targets import read_target
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.units import counted
from dog_mpi.support.unnamed_files import is_held

# Tuning has no use for these.
WHILE_TUNING: Settings = {
    "output.test_every": None,
    "regret.static": False,
    "regret.path_budget": None,
    "regret.independent_draws": 0,
    "regret.global_loss": False,
    "regret.comparator": None,
}
RULE_KEYS = ("gossip.rule", "gossip.tolerate", "gossip.options.")
PLUGIN_OPTIONS = {  # The key that names the code for each.
    "step.options": "step.schedule",
    "topology.options": "topology.name",
    "gossip.options": "gossip.rule",
    "gossip.codec_options": "gossip.codec",
}
OPTIONAL_FILES = ("data.path", "network.path")  # With `optional_data`.


class PointPlan:
    """A point of a sweep, checked and ready to run."""

    def __init__(self, sweep: Sweep, point: Point, world_size: int, store: Store) -> None:
        self.sweep, self.point, self._store = sweep, point, store
        self.fits = point.fits(world_size)  # If not, it has only the runs that a larger job has made.
        config = config_of(point.settings)
        self.config = resolve_for_job(config, point.ranks or min(world_size, config.nodes or world_size))
        needs_all = sweep.exclusive or self.config.data.is_per_site or config.nodes_per_rank
        self.ranks = point.ranks or (min(world_size, self.config.nodes) if needs_all else 1)
        self.space = {name: values for name, values in point.space.items() if self._has_effect(name, values)}
        self.measure = MEASURES[sweep.tuning.measure]
        self._validation = sweep.tuning.validation or self.config.data.validation or VALIDATION_SHARE
        self.is_simulated = self.config.network.is_simulated or any(name.startswith("network.") for name in self.space)
        self._check()
        self.node_file_checksums: list[float] = []  # Masked sums, added once the ranks have opened their files.
        self._checksums_by_text: dict[str, InputChecksums] = {}
        self._checksums(self.config, {})  # So that a missing file is refused before any run.
        self._tuning_tasks: dict[Candidate, list[Task]] = {}
        self._losses: dict[Candidate, Loss] = {}

    def _config_with(self, changes: Settings) -> ResolvedConfig:
        nodes = {"nodes": self.config.nodes, "nodes_per_rank": None}
        return resolve_for_job(config_of(self.point.settings | nodes | changes), self.ranks)

    def _has_effect(self, name: str, values: list[object]) -> bool:
        """A key that cannot change this point's result is not tuned for it."""
        if name.startswith(OF_LIARS):
            return self._attack_takes(name)
        if name.startswith("algorithm.options."):
            return any(_algorithm_accepts(self._config_with({name: value})) for value in values)
        if name.startswith(("step.", "algorithm.consensus", *RULE_KEYS)):
            first_values = {key: own[0] for key, own in self.point.space.items() if self._is_option(key, own)}
            chosen = find_algorithm(self._config_with(first_values))
            uses = {"step": chosen.kind.uses_step, "algorithm": name in chosen.keys}
            if not uses.get(name.partition(".")[0], chosen.audience.uses_graph):
                return False
        if code := PLUGIN_OPTIONS.get(name.rpartition(".")[0]):
            return is_plugin(KEYS[code].value_in(self.config)) or code in self.point.space
        condition = KEYS[name].only_with if name in KEYS else None
        if condition is None or condition.switch in self.point.space:
            return True
        return condition.allows(KEYS[condition.switch].value_in(self.config))

    def _attack_takes(self, name: str) -> bool:
        """No lie reaches a method that sends nothing."""
        config, space = self.config, self.point.space
        audience = audience_of(algorithm_class(config.algorithm.name))
        is_alone = audience.is_nobody or (config.topology.name == "disconnected" and not audience.takes_mean)
        if not config.liars.nodes or (is_alone and not {"algorithm.name", "topology.name"} & space.keys()):
            return False
        attacks = list(map(str, space.get("liars.attack", [config.liars.attack])))
        if name == "liars.scale":
            return attacks != ["labels"]
        option = name.removeprefix("liars.options.")
        return option == name or any(is_plugin(one) and takes_option(ATTACK.find(one), option) for one in attacks)

    def _is_option(self, name: str, values: list[object]) -> bool:
        return name.startswith("algorithm.options.") and self._has_effect(name, values)

    def _check(self) -> None:
        first_values = {name: values[0] for name, values in self.space.items()}
        for changes in [{}, *({name: value} for name, values in self.space.items() for value in values[1:])]:
            if changes.keys() != {STEP}:
                config = self._config_with(first_values | changes)
                self._check_measure(make_loss(config.loss).quality_name)
                find_algorithm(config)
                # With `rounds`, only a run shows whether it goes beyond the first pass.
                self._check_unseen(config.data.passes > 1 and not (self.sweep.tuning.rounds or config.rounds))
        if self.space and not self.config.privacy.report_losses:
            raise InputError("tuning compares losses, which privacy.report_losses=false keeps back")
        if self.config.output.predictions and (self.space or len(self.sweep.points) * len(self.sweep.seeds) > 1):
            raise InputError("all runs would write the same output.predictions; set it to null in a sweep")

    def _check_unseen(self, scores_seen_rows: bool) -> None:
        if scores_seen_rows and self.space and self.sweep.tuning.has_default_measure:
            raise InputError(
                "with data.passes, tuning by the loss would favour what learns its rows by heart; set "
                "tune.measure=test-loss to tune on held-out rows, or tune.measure=loss if the training loss is meant"
            )

    def _check_measure(self, quality: str) -> None:
        if not (self.space and self.measure.is_held_out):
            return
        asked = f"tune.measure={self.sweep.tuning.measure}"
        if self.sweep.tuning.target and not self.config.output.test_every:
            raise InputError(f"tune.target with {asked} needs output.test_every, to see when a run reaches it")
        if self.config.data.source not in ("file", "shards"):
            raise InputError(f"{asked} holds out a share of the rows, so it needs data from files")
        if "loss" not in self.measure.column and quality not in self.measure.column:
            raise InputError(f"{asked} does not suit this loss, whose runs measure the {quality.replace('_', ' ')}")
        self._config_with(self._while_tuning())  # So that data which can hold no rows out is refused before any run.

    def _checksums(self, config: Config, tuned: Settings) -> InputChecksums:
        """A tuned value that is text may name a file or code. A run without the test files does not depend on them."""
        key = repr([config.data.test, *(value for value in tuned.values() if isinstance(value, str | list))])
        if key not in self._checksums_by_text:
            of_node_files = self.node_file_checksums
            if self.config.data.has_node_test_files and not config.data.test:
                of_node_files = of_node_files[:-1]  # That of the test files is the last.
            self._checksums_by_text[key] = InputChecksums(config, of_node_files)
        return self._checksums_by_text[key]

    def _tasks(self, tuned: Settings, changes: Settings, seeds: list[int], is_reported: bool) -> list[Task]:
        config, sweep = self._config_with(tuned | changes), self.sweep
        checksums = self._checksums(config, tuned)
        words = describe_point((self.point.labels or {"algorithm": config.algorithm.name}) | tuned)
        of_config, tasks = checksums.digest_of(config, migration.release_of(config)), []
        timed, purpose = is_reported and sweep.exclusive, "" if is_reported else "tuning_"
        for seed, repeat in itertools.product(seeds, range(sweep.repeats if is_reported else 1)):
            description = f"{purpose}{words}_seed-{seed}" + (f"_repeat-{repeat}" if repeat else "")
            warmup = sweep.warmup if timed and not repeat else 0
            task = Task(description, replace(config, seed=seed), self.ranks, repeat, timed, warmup)
            tasks.append(task._replace(digest=run_digest(of_config, task)))
        return migration.taken_up(tasks, checksums, self._store, f"{sweep.name}: the run {words}")

    def _while_tuning(self) -> Settings:
        changes, rounds = dict(WHILE_TUNING), self.sweep.tuning.rounds
        if rounds:
            changes["rounds"] = min(rounds, self.config.rounds or rounds)
        if self.measure.is_held_out:
            changes |= {"data.validation": self._validation, "data.test": None}
            if self.sweep.tuning.target:
                del changes["output.test_every"]
        return changes

    def tuning_tasks(self, candidate: Candidate) -> list[Task]:
        if candidate not in self._tuning_tasks:
            self._tuning_tasks[candidate] = self._tasks(
                settings_at(self.space, candidate), self._while_tuning(), self.sweep.tuning.seeds, False
            )
        return self._tuning_tasks[candidate]

    def _loss(self, candidate: Candidate) -> Loss | None:
        """Means over the tuning seeds, which are infinite if a run diverged. A run that was refused says nothing."""
        if candidate not in self._losses:
            tasks = self.tuning_tasks(candidate)
            states = list(map(self._store.state, tasks))
            if any(state.status not in ("done", "diverged") for state in states):
                return None
            self._losses[candidate] = Loss(
                fmean(map(self._time_to_target, tasks, states)), fmean(map(self._loss_of_run, states))
            )
        return self._losses[candidate]

    def _time_to_target(self, task: Task, state: RunState) -> float:
        """In simulated seconds, or in rounds if the point has no simulated time."""
        if (target := self.sweep.tuning.target) is None:
            return 0
        if state.summary is None:
            return math.inf
        rounds = Result(self._store.folder(task)).rounds
        times = rounds[SIMULATED_SECONDS.column if self.is_simulated else "round"]
        return math.inf if (row := target.row_reached(rounds)) is None else float(times[row])

    def _loss_of_run(self, state: RunState) -> float:
        if state.summary is None:
            return math.inf
        self._check_unseen(bool(summary_value(state.summary, "data.scores_seen_samples")))
        value = summary_value(state.summary, self.measure.in_summary or "")
        is_blank = state.summary["test" if self.measure.is_held_out else "average_loss"] is None
        if is_blank and self.config.shields_samples:
            raise InputError(
                f"tuning compares the {self.measure.title}, but no site has the {FEWEST_SAMPLES} samples that it must "
                f"cover; raise tune.{'validation' if self.measure.is_held_out else 'rounds'}, "
                "or see regret.allow_disclosure"
            )
        return math.inf if value is None else -value if self.measure.higher_is_better else value

    def search(self) -> Search:
        return search(self.space, self.sweep.tuning.budget, self._loss)

    def tuning_obstacle(self, progress: Search) -> RunState | None:
        """The state of a tuning run that failed or has not ended. While there is one, no candidate is the best."""
        states = (self._store.state(task) for candidate in progress.waiting for task in self.tuning_tasks(candidate))
        obstacles = [state for state in states if state.status not in ("done", "diverged")]
        return min(obstacles, key=lambda state: state.status == "unfinished", default=None)

    def best_settings(self, progress: Search) -> Settings:
        return settings_at(self.space, progress.best) if progress.losses and not progress.waiting else {}

    def reported_tasks(self, progress: Search) -> list[Task]:
        """By seed, then by repeat. If every candidate diverged, the smallest one runs, and shows why."""
        return self._tasks(self.best_settings(progress), {}, self.sweep.seeds, True)

    def tuned_on(self) -> str:
        tuning = self.sweep.tuning
        stretch = f"the first {tuning.rounds:,} rounds" if tuning.rounds else "all rounds"
        seeds = f"seeds {' '.join(map(str, tuning.seeds))}"
        if self.measure.is_held_out:
            share = f"a validation share of {self._validation:g}"
            when = "in" if tuning.target else "after"
            return f"the {self.measure.title} on {share}, {when} {stretch} of the other rows, {seeds}"
        return f"{stretch} of {'other draws' if self.config.data.is_generated else 'the same data'}, {seeds}"


def _algorithm_accepts(config: Config) -> bool:
    try:
        find_algorithm(config)
    except InputError:
        return False
    return True


def plan_points(sweep: Sweep, world_size: int, store: Store, note: Callable[[str], None]) -> list[PointPlan]:
    too_many = sorted({point.ranks or 1 for point in sweep.points if not point.fits(world_size)})
    if not any(point.fits(world_size) for point in sweep.points):
        raise InputError(f"{sweep.name}: a run on {too_many[0]} ranks does not fit this job of {world_size}")
    if too_many:
        note(
            f"this job has {counted(world_size, 'rank')}, so it makes no runs on {listing(too_many, 12)}; "
            "the same command in a larger job adds them"
        )
    plans = []
    for point in sweep.points:
        paths = [path for key in OPTIONAL_FILES for path in as_list(point.settings.get(key)) if "{node" not in path]
        paths = [path for path in paths if not is_held(path)]
        if sweep.optional_data and (absent := [path for path in paths if not Path(path).expanduser().exists()]):
            note(f"{absent[0]} is absent, so its runs are left out")
            continue
        try:
            plan = PointPlan(sweep, point, world_size, store)
        except InputError as error:
            if not point.fits(world_size):  # The job that can run it will refuse it.
                continue
            where = "".join(f", {axis}={label}" for axis, label in point.labels.items())
            raise InputError(f"{sweep.name}{where}: {error}") from None
        # Runs on sites' files are known by checksums that only all their ranks can take.
        if plan.fits or not (plan.config.data.has_node_files or plan.config.data.has_node_test_files):
            plans.append(plan)
    asked = {name for plan in plans for name in plan.point.space} - {STEP}
    if idle := asked - {name for plan in plans for name in plan.space}:
        raise InputError(f"{sweep.name}: tune: no method takes {min(idle)}, or none takes any of its values")
    methods = {str(point.labels.get(sweep.compare or "")) for point in sweep.points}
    if plans and (unknown := set(sweep.report.baseline) - methods - {plan.config.algorithm.name for plan in plans}):
        raise InputError(f"{sweep.name}: report.baseline names no method of the grid: {min(unknown)!r}")
    if plans:
        try:
            _check_report(sweep.report, plans)
        except InputError as error:
            raise InputError(f"{sweep.name}: report: {error}") from None
    return plans


def _check_report(options: ReportOptions, plans: list[PointPlan]) -> None:
    """So that the runs are not made in vain."""
    if "simulated-seconds" in options.x and not any(plan.is_simulated for plan in plans):
        raise InputError(f"no run would have a simulated time, {NEEDS_NETWORK}")
    if options.target:
        holds_out = any(plan.config.data.test or plan.config.data.validation for plan in plans)
        target = read_target(options.target, options.measure, "test-loss" if holds_out else "loss")
        if target.measure.is_of_mean_model:
            raise InputError(f"a target needs a curve, and a sweep has none of the {target.measure.title}")
        if target.measure.is_held_out and not any(plan.config.output.test_every for plan in plans):
            raise InputError("a target on held-out rows needs output.test_every, to see when a run reaches it")
