"""Takes up a sweep that an earlier release stored: its index, and those of its runs that still serve."""

from typing import Any

from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.config.schema import as_list
from dog_mpi.errors import InputError
from dog_mpi.experiments.sweep.digests import InputChecksums, plugins_of, run_digest
from dog_mpi.experiments.sweep.grid import Sweep
from dog_mpi.experiments.sweep.store import FORMAT_VERSION, Store, Task
from dog_mpi.kernels import KERNELS
from dog_mpi.support.files import digest
from dog_mpi.support.plugins import is_plugin


def migrated_index(content: dict[str, Any], sweep: Sweep | None) -> dict[str, Any]:
    """Format 1 tuned only the step, and stored no name. It is `sweep`'s if it has its title, or only points of it."""
    if content["format_version"] != 1:
        return content
    rows, steps, name = content["runs"], content["steps"], ""
    if sweep:
        points = [point.labels for point in sweep.points]
        if content["title"] == sweep.title or all(row["labels"] in points for row in rows):
            name = sweep.name
    return content | {
        "format_version": FORMAT_VERSION,
        "name": name,
        "files": ["results.csv", "tuning.csv"] if steps else ["results.csv"],
        "spaces": {"": {"step.size": steps}} if steps else {},
        "runs": [row | {"at_edge": ["step.size"] if row["step_at_edge"] else []} for row in rows],
    }


def release_of(config: Config) -> str:
    """The release since which the config's result has not changed. It is part of the digest, so older runs go unused.

    A run under privacy.epsilon is kept where that will do, since making it again is another look at its samples.
    """
    if config.gossip.rule == "trust":  # It changed after the other results of that release.
        return "0.7.0, trust"
    return "0.7.0" if _changed_in_0_7(config) else _release_before_0_7(config)


def taken_up(tasks: list[Task], inputs: InputChecksums, store: Store, what: str) -> list[Task]:
    """Tasks that differ only in seed and repeat, with what earlier releases made of them. `what` is for a refusal."""
    config = tasks[0].config
    if _spends_privacy(config) and _changed_in_0_7(config) and not config.privacy.allow_repeats:
        superseded = inputs.digest_of(config, _release_before_0_7(config))
        for task in tasks:
            if store.has_begun(run_digest(superseded, task)) and not store.has_begun(task.digest):
                raise InputError(
                    f"{what} comes from a release before 0.7.0, whose result may be wrong, and making it again would "
                    "give neighbours another look at its samples; set privacy.allow_repeats=true"
                )
    uses_later_keys = any(not KEYS[name].is_first for name in significant(config, Trait.RESULT))
    if uses_later_keys or release_of(config) != "0.2.0":
        return tasks
    keys, files = _first_format_keys(config), [*inputs.files, *inputs.node_files]
    names = [  # Format 1 named a run's folder by this digest alone.
        digest([keys | {"seed": task.config.seed}, files, task.ranks, task.repeat, task.exclusive, KERNELS, "0.1.0"])
        for task in tasks
    ]
    return [_with_run_named(name, task, store) for name, task in zip(names, tasks, strict=True)]


def _first_format_keys(config: Config) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, key in KEYS.items():
        section, _, word = name.rpartition(".")
        if key.is_first and section != "checkpoint":
            (keys.setdefault(section, {}) if section else keys)[word] = key.value_in(config)
    return keys


def _with_run_named(name: str, task: Task, store: Store) -> Task:
    """A run that has ended keeps its name, and an unfinished one gets today's."""
    if not store.is_kept(task) and store.is_kept(former := task._replace(digest=name)):
        return former
    store.adopt(name, task)
    return task


def _release_before_0_7(config: Config) -> str:
    """0.3.0 corrected time stamps, `start_from` and cycles of graph files. 0.2.0 changed only the format."""
    is_cycle = len(as_list(config.topology.path)) > 1
    was_corrected = config.privacy.epsilon is None and (config.data.time or config.start_from or is_cycle)
    return "0.3.0" if was_corrected else "0.2.0"


def _changed_in_0_7(config: Config) -> bool:
    data = config.data
    reasons: list[object] = [
        config.network.path or config.network.access is not None,
        is_plugin(config.model.name) or is_plugin(config.algorithm.name),
    ]
    if not _spends_privacy(config):
        reasons += [
            config.topology.path,  # Its titles may have been misread, and its names were not matched with the data's.
            plugins_of(config),  # Their files were not recorded.
        ]
    if config.privacy.epsilon is None:
        reasons += [
            data.is_per_site,  # Faulty and short sites were taken like any other.
            data.missing != "error",  # Rows without a label were dropped.
            config.start_from and data.validation,  # The held-out rows may have been learnt.
        ]
    return any(reasons)


def _spends_privacy(config: Config) -> bool:
    return config.privacy.epsilon is not None and not config.data.is_generated
