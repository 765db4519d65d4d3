"""A sweep's tables, and the index that the report reads."""

import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np

from dog_mpi.errors import InputError
from dog_mpi.experiments.sweep.grid import Sweep
from dog_mpi.experiments.sweep.index import RESULTS, TUNING, Index, IndexRow, read_index
from dog_mpi.experiments.sweep.looks import count_looks
from dog_mpi.experiments.sweep.plan import PointPlan
from dog_mpi.experiments.sweep.store import FORMAT_VERSION, INDEX, RUNS, Store
from dog_mpi.experiments.sweep.tuning import STEP, Search, keys_at_edge, settings_at
from dog_mpi.results import costs
from dog_mpi.results.reading import Result, summary_value
from dog_mpi.support.files import write_csv, write_json

Row = dict[str, object]

# Columns of results.csv, and where a summary holds them.
SUMMARY_COLUMNS = {
    "nodes": "nodes",
    "ranks": "ranks",
    "rounds": "rounds",
    "rho": "rho",
    "average_loss": "average_loss",
    "accuracy": "accuracy",
    "mean_squared_error": "mean_squared_error",
    "static_regret": "regret.static",
    "dynamic_regret": "regret.dynamic",
    "dynamic_gap": "regret.dynamic_gap",
    "independent_static_regret": "regret.independent.static",
    "independent_dynamic_regret": "regret.independent.dynamic",
    "model_bytes": "communication.model_bytes",
    "model_messages": "communication.model_messages",
    "mpi_model_bytes": "communication.mpi_model_bytes",
    "seconds_startup": "seconds.startup",
    "seconds_loop": "seconds.loop",
    "seconds_learning": "seconds.learning",
    "seconds_regret": "seconds.regret",
    "timing_shared": "timing.oversubscribed",
}
COST_COLUMNS = {
    "seconds_per_round": costs.round_seconds,
    "waiting_share": costs.waiting_share,
    "model_bytes_between_hosts": costs.bytes_between_hosts,
}
# These come last, and only where a run has them.
OPTIONAL_COLUMNS = {
    "epsilon_of_run": "privacy.epsilon",
    "global_regret_worst": "regret.global_worst",
    "global_regret_mean": "regret.global_mean",
    "true_path_regret": "regret.true_path",
    "tracking_error": "regret.tracking_error",
    "given_regret": "regret.given",
    "final_mean_regret": "regret.against_final_mean",
    "lost_messages": "communication.lost_messages",
    "seconds_simulated": "seconds.simulated",
}


def check_tables_are_ours(folder: Path, sweep: Sweep, plans: list[PointPlan], root: Path) -> None:
    """Refuses a folder in which the tables would replace the user's files, or another sweep's."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; choose another --out")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    index = read_index(folder, sweep) if INDEX in names else None
    is_tuned = any(plan.space for plan in plans)
    if foreign := sorted(names & {RESULTS, *[TUNING] * is_tuned} - set(index.files if index else [])):
        raise InputError(f"{folder} holds other results: the sweep would overwrite {foreign[0]}; choose another --out")
    if index is None:
        return
    has_same_runs = all(row.run.startswith("..") == (folder != root) for row in index.runs)
    if index.name != sweep.name or not has_same_runs:
        raise InputError(f"{folder} holds the results of another sweep, {index.title!r}; choose another --out")


def write_tables(folder: Path, sweep: Sweep, plans: list[PointPlan], store: Store) -> Index:
    searches = [(plan, plan.search()) for plan in plans]
    tuning = [row for plan, progress in searches for row in _tuning_rows(plan, progress)]
    runs = RUNS if folder == store.root else f"../{RUNS}"
    reported = [pair for plan, progress in searches for pair in _result_rows(plan, progress, store, runs)]
    if private := [(entry, row) for entry, row in reported if "epsilon_of_run" in row]:
        looks = count_looks(store.root)
        for entry, row in private:
            row["epsilon_spent"] = looks.epsilon(Result(store.root / RUNS / Path(entry.run).name))
    ranks_in_table = {entry.ranks for entry, _ in reported}
    index = Index(
        format_version=FORMAT_VERSION,
        name=sweep.name,
        title=sweep.title,
        axes=sweep.axes,
        compare=sweep.compare,
        steps=sweep.tuning.shared.get(STEP, []),
        spaces={str(plan.point.labels.get(sweep.compare or "", "")): plan.space for plan in plans if plan.space},
        budget=sweep.tuning.budget,
        measure=sweep.tuning.measure,
        target=sweep.tuning.target.value if sweep.tuning.target else None,
        report=sweep.report,
        files=[RESULTS, *[TUNING] * bool(tuning)],
        ranks_left_out=sorted({point.ranks for point in sweep.points if point.ranks} - ranks_in_table),
        runs=[entry for entry, _ in reported],
    )
    check_tables_are_ours(folder, sweep, plans, store.root)
    folder.mkdir(exist_ok=True)
    if not tuning and (folder / INDEX).exists() and TUNING in read_index(folder).files:
        (folder / TUNING).unlink(missing_ok=True)
    write_json(folder / INDEX, msgspec.to_builtins(index))  # First, since it shows that the tables are ours.
    _write_rows(folder / RESULTS, [row for _, row in reported])
    if tuning:
        _write_rows(folder / TUNING, tuning)
    return index


def _write_rows(path: Path, rows: list[Row]) -> None:
    header = list({name: None for row in rows for name in row})
    write_csv(path, header, ([row.get(name) for name in header] for row in rows))


def _tuning_rows(plan: PointPlan, progress: Search) -> Iterator[Row]:
    column, sign = plan.measure.column.replace("test_", "validation_"), -1 if plan.measure.higher_is_better else 1
    for candidate, loss in [] if progress.waiting else sorted(progress.losses.items()):
        values = settings_at(plan.space, candidate)
        step = values.pop(STEP, None)
        means = {column: sign * loss.final}
        if plan.sweep.tuning.target:
            means[f"{'simulated_seconds' if plan.is_simulated else 'rounds'}_to_target"] = loss.time_to_target
        finite = {name: mean if math.isfinite(mean) else None for name, mean in means.items()}
        yield {**plan.point.labels, "step_size": step, **finite, **values}


def _result_rows(plan: PointPlan, progress: Search, store: Store, runs: str) -> Iterator[tuple[IndexRow, Row]]:
    labels, obstacle, tuned = plan.point.labels, plan.tuning_obstacle(progress), plan.best_settings(progress)
    at_edge = keys_at_edge(plan.space, progress.best) if tuned else []
    for task in plan.reported_tasks(progress):
        state = obstacle or store.state(task)
        if state.status == "unfinished" and not plan.fits:
            continue
        summary = state.summary or {}
        entry = IndexRow(
            labels=labels,
            algorithm=task.config.algorithm.name,
            seed=task.config.seed,
            repeat=task.repeat,
            ranks=task.ranks,
            status=state.status,
            message=state.message,
            step_size=summary.get("step_size", None if obstacle else task.config.step.size),
            step_at_edge=STEP in at_edge if STEP in tuned else None,
            tuned=tuned,
            at_edge=at_edge,
            candidates=len(progress.losses),
            missed_target=bool(tuned) and progress.losses[progress.best].time_to_target == math.inf,
            tuned_on=plan.tuned_on() if tuned else None,
            run=f"{runs}/{store.folder(task).name}",
        )
        row: Row = dict(labels)
        row |= {
            name: getattr(entry, name) for name in ("seed", "repeat", "status", "step_size", "step_at_edge", "tuned_on")
        }
        row |= {name: summary_value(summary, path) for name, path in SUMMARY_COLUMNS.items() if name not in labels}
        row |= {name: cost(summary) if summary else None for name, cost in COST_COLUMNS.items()}
        row |= {"message": state.message, "run": entry.run}
        row |= {name: value for name, value in tuned.items() if name != STEP}
        row |= {"at_edge": " ".join(at_edge)} if tuned.keys() - {STEP} else {}
        row |= {"tuning_missed_target": entry.missed_target} if tuned and plan.sweep.tuning.target else {}
        row |= {
            name: value
            for name, path in OPTIONAL_COLUMNS.items()
            if (value := summary_value(summary, path)) is not None
        }
        if summary_value(summary, "test"):
            row |= _held_out_columns(Result(store.folder(task)))
        yield entry, row


def _held_out_columns(run: Result) -> Row:
    """The scores of the averaged model, which no node has, and the mean and the worst of the nodes' own."""
    columns: Row = {}
    for name, of_averaged_model in run.summary["test"]["mean_model"].items():
        scores = run.nodes[f"test_{name}"]
        scores = scores[~np.isnan(scores)].tolist()  # A node's own test file may have no rows.
        worst = min if name == "accuracy" else max
        columns |= {
            f"test_{name}_averaged_model": of_averaged_model,
            f"test_{name}_mean_of_nodes": fmean(scores) if scores else None,
            f"test_{name}_worst_node": worst(scores, default=None),
        }
    return columns
