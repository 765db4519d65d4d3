"""From a sweep's points to its runs: first those that tune the step, then those that are reported."""

import importlib
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from dog_mpi.config import Config
from dog_mpi.config.load import Settings, config_of
from dog_mpi.config.schema import as_list
from dog_mpi.data.cache import file_checksum
from dog_mpi.data.shards import MANIFEST
from dog_mpi.engine.job import settle_nodes
from dog_mpi.errors import InputError
from dog_mpi.experiments.sweep.grid import Point, Sweep
from dog_mpi.experiments.sweep.store import Store, Task
from dog_mpi.files import digest
from dog_mpi.kernels import KERNELS
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.losses import make_loss
from dog_mpi.plugins import is_plugin, load_plugin
from dog_mpi.version import __version__

NO_REGRET = {"regret.static": False, "regret.path_budget": None, "regret.independent_draws": 0}


@dataclass
class Cell:
    """A point of a sweep, checked and ready to run."""

    sweep: Sweep
    point: Point
    config: Config
    ranks: int
    inputs: Any = None  # Changes when the data, a graph's file or the user's code does.

    def _task(self, changes: Settings, repeat: int = 0, timed: bool = False) -> Task:
        config = settle_nodes(config_of(self.point.settings | {"nodes": self.config.nodes} | changes), self.ranks)
        decisive = {key: value for key, value in msgspec.to_builtins(config).items() if key != "checkpoint"}
        name = digest([decisive, self.inputs, self.ranks, repeat, timed, KERNELS, __version__])
        return Task(name, config, self.ranks, timed, self.sweep.warmup * (repeat == 0) * timed)

    @cached_property
    def tuning_tasks(self) -> dict[float, list[Task]]:
        sweep, changes = self.sweep, dict(NO_REGRET)
        if sweep.tuning_rounds:
            changes["rounds"] = min(sweep.tuning_rounds, self.config.rounds or sweep.tuning_rounds)
        steps = [] if self.config.step.schedule == "theory" else sweep.steps
        return {
            step: [self._task(changes | {"step.size": step, "seed": seed}) for seed in sweep.tuning_seeds]
            for step in steps
        }

    def tuning_obstacle(self, store: Store) -> dict[str, Any] | None:
        """The outcome of a tuning run that was refused or has not ended. While there is one, no step is the best."""
        outcomes = (store.outcome(task) for tasks in self.tuning_tasks.values() for task in tasks)
        return next((outcome for outcome in outcomes if outcome["status"] not in ("done", "diverged")), None)

    def tuning_losses(self, store: Store) -> dict[float, float]:
        """Each step's mean loss, which is infinite unless all its runs finished."""
        return {
            step: fmean(store.outcome(task).get("average_loss", math.inf) for task in tasks)
            for step, tasks in self.tuning_tasks.items()
        }

    def reported_tasks(self, losses: dict[float, float]) -> dict[tuple[int, int], Task]:
        """By seed and repeat. If no step finished, the smallest one runs, and shows why."""
        step = {"step.size": min(losses, key=losses.__getitem__)} if losses else {}
        return {
            (seed, repeat): self._task(step | {"seed": seed}, repeat, self.sweep.exclusive)
            for seed in self.sweep.seeds
            for repeat in range(self.sweep.repeats)
        }

    def tuned_on(self) -> str:
        sweep, data = self.sweep, self.config.data
        stretch = f"the first {sweep.tuning_rounds:,} rounds" if sweep.tuning_rounds else "all rounds"
        samples = "other draws" if data.source == "synthetic" else "the same data"
        return f"{stretch} of {samples}, seeds {' '.join(map(str, sweep.tuning_seeds))}"


def make_cells(sweep: Sweep, world_size: int, skipped: Callable[[str], None]) -> list[Cell]:
    cells = []
    for point in sweep.points:
        absent = [path for path in as_list(point.settings.get("data.path")) if not Path(path).expanduser().exists()]
        if absent and sweep.optional_data:
            skipped(f"{absent[0]} is absent, so its runs are left out")
            continue
        try:
            cells.append(_cell(sweep, point, world_size))
        except InputError as error:
            where = "".join(f", {axis}={label}" for axis, label in point.labels.items())
            raise InputError(f"{sweep.name}{where}: {error}") from None
    return cells


def _cell(sweep: Sweep, point: Point, world_size: int) -> Cell:
    config = config_of(point.settings)
    if (point.ranks or 1) > world_size:
        raise InputError(f"a run on {point.ranks} ranks does not fit this job of {world_size}")
    config = settle_nodes(config, point.ranks or min(world_size, config.nodes or world_size))
    data, code = config.data, [config.data.stream or "", config.loss.name, config.algorithm.name]
    needs_all = sweep.exclusive or data.is_private
    make_loss(config.loss)
    find_algorithm(config.algorithm)
    paths = (
        [str(Path(data.paths[0]) / MANIFEST)] if data.source == "shards" else [] if data.has_node_files else data.paths
    )
    paths = [*paths, *as_list(data.test), *as_list(config.topology.path), *map(_source_file, filter(is_plugin, code))]
    ranks = point.ranks or (min(world_size, config.nodes or 1) if needs_all else 1)
    return Cell(sweep, point, config, ranks, [file_checksum(path) for path in paths])


def _source_file(name: str) -> str:
    source = name.rpartition(":")[0]
    load_plugin(name, name)
    return source if source.endswith(".py") else inspect.getfile(importlib.import_module(source))
