"""Rank 0 joins the sections of a run's results, and writes its tables and, last, its summary."""

import math
import platform
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.comm.ledger import Entry
from dog_mpi.comm.startup import library_name
from dog_mpi.config.keys import KEYS
from dog_mpi.config.resolve import unused_keys
from dog_mpi.engine.outer_loops.block_loop import Rounds
from dog_mpi.engine.recorders.base import Columns, Findings
from dog_mpi.engine.recorders.timing import PARTS
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.kernels import KERNELS
from dog_mpi.learning.steps import departure_from_theory
from dog_mpi.support.files import write_csv, write_json
from dog_mpi.version import __version__

NAMED_COLUMNS = 1000  # The summary names this many; the rest are in the preparation file.
ROWS_AT_ONCE = 1 << 14
SPARSE_ADVICE = (
    "standardising makes sparse rows dense; with data.standardize=false, "
    "a round that sends nothing costs only their non-zeros"
)


def write_results(run: Run, sections: list[Findings]) -> dict[str, Any]:
    assert run.layout is not None
    folder, summary, nodes = run.folder, dict[str, Any](), Columns()
    for section in sections:
        _merge(summary, section.facts)
        nodes |= {f"algorithm_{name}" if name in nodes else name: column for name, column in section.nodes.items()}
    _write_table(folder / results.ROUNDS, {name: column for one in sections for name, column in one.rounds.items()})
    _write_table(folder / results.NODES, nodes)
    write_csv(folder / results.TRAFFIC, Entry._fields, run.traffic.ledger())
    ranks = (
        [rank, host, *seconds]
        for rank, (host, seconds) in enumerate(zip(run.team.hosts, run.timing.by_rank.tolist(), strict=True))
    )
    write_csv(folder / results.RANKS, ["rank", "host", *(f"{part}_seconds" for part in PARTS)], ranks)
    if run.layout.edges is not None:
        write_csv(folder / results.EDGES, ["sender", "receiver"], run.layout.edges)
    run.source.write_preparation(folder)
    summary = _finite(summary | {"notes": [note for section in sections for note in section.notes]})
    write_json(folder / (results.SUMMARY if summary["status"] == "done" else results.STOPPED), summary, durable=True)
    return summary


def _merge(facts: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(facts.get(key), dict):
            _merge(facts[key], value)
        else:
            facts[key] = value


def _write_table(path: Path, columns: Columns) -> None:
    starts = range(0, len(next(iter(columns.values()))), ROWS_AT_ONCE)
    pieces = ((column[start : start + ROWS_AT_ONCE].tolist() for column in columns.values()) for start in starts)
    write_csv(path, list(columns), (row for piece in pieces for row in zip(*piece, strict=True)))


def opening(run: Run, rounds: Rounds, finished: bool, began: float) -> Findings:
    """What was run, and on what."""
    assert run.layout is not None
    layout, (kind, options, _), problem = run.layout, run.loop.chosen, run.problem(rounds.done)
    facts = {
        "format_version": results.FORMAT_VERSION,
        "status": "done" if finished else "stopped",
        "algorithm": run.config.algorithm.name,
        "algorithm_options": options,
        "sends": "nothing" if kind.talks_to == "nobody" else kind.sends,
        "nodes": problem.nodes,
        "ranks": run.team.size,
        "rounds": rounds.done,
        "earlier_rounds": rounds.earlier_rounds,
        "features": run.source.stream.width,
        "parameters": problem.parameters,
        "step_size": run.steps.size if kind.uses_step else None,
        "rho": layout.rho,
        "graph": layout.graph,
        "kernels": KERNELS,
        "test": None,
        "privacy": None,
        "data": _data_facts(run),
        "provenance": {
            "began": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(began)),
            "versions": {"dog_mpi": __version__, "python": platform.python_version(), "numpy": np.__version__},
            "mpi_library": library_name(),
            "machine": platform.machine(),
            "hosts": dict(Counter(run.team.hosts)),
        },
    }
    ids = {"id": np.array(layout.node_names, dtype=object)} if layout.node_names else {}
    nodes = {"node": np.arange(problem.nodes), "rank": layout.owners} | ids
    inherited = [*run.source.notes, *layout.notes, *(run.earlier.notes if run.earlier else [])]
    return Findings(facts, nodes=nodes, notes=[*inherited, *rounds.checkpoints.notes, *rounds.notes, *_notes(run)])


def _data_facts(run: Run) -> dict[str, Any]:
    schema, labels = run.source.schema, run.source.labels
    facts: dict[str, Any] = {"source": run.config.data.source}
    if labels.kind != "numbers":
        facts |= {
            "classes": labels.classes,
            "positive": labels.classes[labels.positive] if labels.kind == "binary" else None,
        }
    if schema is not None:
        facts |= {
            "label": schema.label.name,
            "columns": [f"indices {schema.indices[0]} to {schema.indices[1] - 1}"]
            if schema.indices
            else schema.feature_names()[:NAMED_COLUMNS],
            "intercept": run.source.scaling.intercept,
            "left_out": dict(list(schema.left_out.items())[:NAMED_COLUMNS]),
            "dropped_rows": run.source.dropped_rows,
        }
    return facts


def _notes(run: Run) -> list[str]:
    assert run.layout is not None
    config, (kind, _, keys), parts = run.config, run.loop.chosen, run.layout.graph["components"]
    has_graph = kind.talks_to == "neighbours" and config.topology.name != "disconnected"
    unused = ["algorithm.consensus"] * ("algorithm.consensus" not in keys) + ["step.size", "step.schedule"] * (
        not kind.uses_step
    )
    departure, stream = departure_from_theory(config), run.source.stream
    notes = {
        **{
            f"{key} has no effect with algorithm.name={config.algorithm.name}": KEYS[key].value_in(config)
            != KEYS[key].default
            for key in unused
        },
        f"step.schedule=theory assumes plain gossip, and does not apply with {departure}": departure
        and config.step.schedule == "theory",
        "the NumPy kernels ran, which are slower; install with a C compiler for the compiled ones": KERNELS == "numpy",
        f"the graph has {parts} separate parts, which never hear from each other": has_graph and parts > 1,
        f"{run.source.dropped_rows:,} rows with missing values were dropped": run.source.dropped_rows,
        "each sample was scored after learning from it, which flatters the loss": config.scoring == "after-update",
        SPARSE_ADVICE: stream.has_sparse_tiles and run.source.scaling.centre is not None,
    }
    return [*unused_keys(config), *(note for note, applies in notes.items() if applies)]


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_finite(one) for one in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else repr(value)
