"""A sweep's tables, and the index that the report reads."""

import math
from pathlib import Path
from typing import Any

from dog_mpi.experiments.sweep.grid import Sweep
from dog_mpi.experiments.sweep.plan import Cell
from dog_mpi.experiments.sweep.store import FORMAT_VERSION, INDEX, Store
from dog_mpi.files import write_csv, write_json

# Columns of results.csv, and where a summary holds them.
MEASURES = {
    "nodes": "nodes",
    "ranks": "ranks",
    "rounds": "rounds",
    "rho": "rho",
    "average_loss": "average_loss",
    "accuracy": "accuracy",
    "mean_squared_error": "mean_squared_error",
    "test_loss": "test.mean_model.loss",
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
    "seconds_regret": "seconds.regret",
    "timing_shared": "timing.oversubscribed",
    "message": "message",
}


def write_tables(folder: Path, sweep: Sweep, cells: list[Cell], store: Store) -> list[dict[str, Any]]:
    """Returns the index's rows."""
    index, rows, tuning = [], [], []
    for cell in cells:
        labels, obstacle = cell.point.labels, cell.tuning_obstacle(store)
        losses = {} if obstacle else cell.tuning_losses(store)
        tuning += [[*labels.values(), step, loss if loss < math.inf else None] for step, loss in losses.items()]
        for (seed, repeat), task in cell.reported_tasks(losses).items():
            outcome = obstacle or store.outcome(task)
            step = outcome.get("step_size", None if obstacle else task.config.step.size)
            facts = {
                "seed": seed,
                "repeat": repeat,
                "status": outcome["status"],
                "step_size": step,
                "step_at_edge": step in (min(losses), max(losses)) if losses else None,
                "tuned_on": cell.tuned_on() if losses else None,
            }
            run = {
                "run": str(store.folder(task).relative_to(folder) if folder == store.root else f"../runs/{task.name}")
            }
            measures = {name: _found(outcome, path) for name, path in MEASURES.items() if name not in labels}
            rows.append([*labels.values(), *facts.values(), *measures.values(), *run.values()])
            index.append(
                {"labels": labels, "algorithm": task.config.algorithm.name, "message": outcome.get("message")}
                | facts
                | run
            )
    if index:
        folder.mkdir(exist_ok=True)
        write_csv(folder / "results.csv", [*sweep.axes, *facts, *measures, "run"], rows)
        if tuning:
            write_csv(folder / "tuning.csv", [*sweep.axes, "step_size", "average_loss"], tuning)
        described = {"title": sweep.title, "axes": sweep.axes, "compare": sweep.compare, "steps": sweep.steps}
        write_json(folder / INDEX, {"format_version": FORMAT_VERSION, **described, "runs": index})
    return index


def _found(content: Any, path: str) -> Any:
    for key in path.split("."):
        content = content.get(key) if content else None
    return content
