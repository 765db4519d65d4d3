"""Rank 0 writes a run's tables and, last, its summary."""

import math
import platform
import shutil
import time
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import PURPOSES, Entry
from dog_mpi.comm.startup import library_name
from dog_mpi.config.resolve import unused_keys
from dog_mpi.engine import checkpoint
from dog_mpi.engine.evaluation import Regrets, bound_facts
from dog_mpi.engine.run import Run
from dog_mpi.engine.timing import percentiles
from dog_mpi.files import write_csv, write_json
from dog_mpi.kernels import KERNELS
from dog_mpi.version import __version__

RUNAWAY = 100  # How many times the first loss makes a run look unstable.
NAMED_COLUMNS = 1000  # The summary names this many; the rest are in the preparation file.


class Outcome(NamedTuple):
    status: str
    regrets: Regrets
    seconds: dict[str, float]
    by_rank: list[tuple[Array, tuple[float, float, float]]]  # Each rank's node totals, and the split of its time.
    latencies: Array
    mean_model_scores: Array | None
    links: dict[str, Any] | None
    began: float


def write_outcome(run: Run, outcome: Outcome) -> dict[str, Any]:
    assert run.layout is not None
    folder, source, ledger = run.folder, run.source, run.ledger()
    nodes, times = _node_table(run, outcome), np.array([split for _, split in outcome.by_rank])
    _write_table(run, results.ROUNDS, _round_table(run, outcome, ledger))
    _write_table(run, results.NODES, nodes)
    write_csv(folder / results.TRAFFIC, Entry._fields, ledger)
    ranks = (
        [rank, host, *split] for rank, (host, split) in enumerate(zip(run.team.hosts, times.tolist(), strict=True))
    )
    write_csv(folder / results.RANKS, ["rank", "host", "data_seconds", "computing_seconds", "waiting_seconds"], ranks)
    if run.layout.edges is not None:
        write_csv(folder / results.EDGES, ["sender", "receiver"], run.layout.edges)
    source.write_preparation(folder)
    summary = _finite(_summary(run, outcome, ledger, nodes, times))
    write_json(folder / (results.SUMMARY if outcome.status == "done" else results.STOPPED), summary, durable=True)
    if outcome.status == "done":
        shutil.rmtree(folder / checkpoint.FOLDER, ignore_errors=True)
    return summary


def _write_table(run: Run, name: str, columns: dict[str, Array]) -> None:
    length, size = len(next(iter(columns.values()))), 1 << 16
    pieces = (
        (column[start : start + size].tolist() for column in columns.values()) for start in range(0, length, size)
    )
    write_csv(run.folder / name, list(columns), (row for piece in pieces for row in zip(*piece, strict=True)))


def _round_table(run: Run, outcome: Outcome, ledger: list[Entry]) -> dict[str, Array]:
    assert run.layout is not None
    curve, row_bytes = run.curve.table(), run.wiring.row_bytes
    rounds, samples = curve["round"].astype(np.int64), np.maximum(curve["samples"], 1)
    disagreement = {probe.round: probe.disagreement for probe in run.probes.records}
    # Counted back from the total, which is right also when earlier rounds ran on other ranks.
    since = run.layout.models_between_ranks(run.loop.done) - run.layout.models_between_ranks(rounds)
    mpi_bytes = _total(ledger, "models") - since * row_bytes
    known = rounds >= run.resumed_at
    return {
        "round": rounds,
        "loss": curve["loss"],
        "average_loss": curve["total_loss"] / samples,
        "samples": curve["samples"].astype(np.int64),
        **outcome.regrets.columns,
        "disagreement": np.array([disagreement.get(round, math.nan) for round in rounds.tolist()]),
        "model_bytes": run.layout.messages(rounds) * row_bytes,
        "model_messages": run.layout.messages(rounds),
        "mpi_model_bytes": np.where(known, mpi_bytes.astype(object), math.nan),
        "report_bytes": curve["report_bytes"].astype(np.int64),
        "evaluation_bytes": curve["evaluation_bytes"].astype(np.int64),
        "seconds": curve["seconds"],
    }


def _node_table(run: Run, outcome: Outcome) -> dict[str, Array]:
    assert run.layout is not None
    gathered = np.hstack([totals for totals, _ in outcome.by_rank])
    totals = np.empty_like(gathered)
    totals[:, np.argsort(run.layout.owners, kind="stable")] = gathered
    loss, quality, samples, *held_out = totals
    divisor, name = np.where(samples > 0, samples, math.nan), run.loss.quality_name
    table = {"node": np.arange(run.nodes), "rank": run.layout.owners, "samples": samples.astype(np.int64)}
    table |= {"average_loss": loss / divisor, name: quality / divisor}
    return table | dict(zip(["test_loss", f"test_{name}"], held_out, strict=False))


def _summary(run: Run, outcome: Outcome, ledger: list[Entry], nodes: dict[str, Array], times: Array) -> dict[str, Any]:
    assert run.layout is not None
    config, curve, layout, problem = run.config, run.curve, run.layout, run.problem(run.loop.done)
    bound = bound_facts(
        config, problem, run.probes.records, outcome.regrets, run.steps.size, layout.rho, layout.graph["kind"]
    )
    return {
        "format_version": results.FORMAT_VERSION,
        "status": outcome.status,
        "algorithm": config.algorithm.name,
        "nodes": run.nodes,
        "ranks": run.team.size,
        "rounds": run.loop.done,
        "samples": int(curve["samples"]),
        "features": run.source.stream.width,
        "parameters": problem.parameters,
        "step_size": run.steps.size,
        "rho": layout.rho,
        "graph": layout.graph,
        "kernels": KERNELS,
        "total_loss": curve["total_loss"],
        "average_loss": curve["total_loss"] / curve["samples"],
        "accuracy": None,
        run.loss.quality_name: math.fsum(totals[1].sum() for totals, _ in outcome.by_rank) / curve["samples"],
        "regret": outcome.regrets.facts | {"bound": bound},
        "test": _test_facts(run, outcome, nodes),
        "data": _data_facts(run),
        "communication": _communication_facts(run, ledger) | {"links": outcome.links},
        "seconds": outcome.seconds,
        "timing": {
            "oversubscribed": run.team.oversubscribed,
            "from_round": run.resumed_at + 1,
            "mean_seconds": dict(zip(["data", "computing", "waiting"], times.mean(axis=0).tolist(), strict=True)),
            "slowest_rank": int(times[:, :2].sum(axis=1).argmax()),
            "round_seconds": percentiles(outcome.latencies),
        },
        "provenance": _provenance(run, outcome.began),
        "notes": _notes(run, outcome, nodes),
    }


def _total(ledger: list[Entry], purpose: str) -> int:
    return sum(entry.bytes for entry in ledger if entry.purpose == purpose)


def _communication_facts(run: Run, ledger: list[Entry]) -> dict[str, Any]:
    assert run.layout is not None
    messages = run.layout.messages(run.loop.done)
    return {
        "model_bytes": messages * run.wiring.row_bytes,
        "model_messages": messages,
        "mpi_model_bytes": _total(ledger, "models"),
        "bytes_per_message": run.wiring.row_bytes,
        "mpi": {
            purpose: {
                "bytes": _total(ledger, purpose),
                "messages": sum(entry.messages for entry in ledger if entry.purpose == purpose),
                "bytes_within_hosts": _total([entry for entry in ledger if entry.within_host], purpose),
                "bytes_between_hosts": _total([entry for entry in ledger if not entry.within_host], purpose),
            }
            for purpose in PURPOSES
        },
    }


def _test_facts(run: Run, outcome: Outcome, nodes: dict[str, Array]) -> dict[str, Any] | None:
    if run.source.held_out is None or outcome.mean_model_scores is None:
        return None
    names = ["loss", run.loss.quality_name]
    return {
        "rows": run.source.held_out[1],
        "mean_model": dict(zip(names, outcome.mean_model_scores.tolist(), strict=True)),
        "mean_of_nodes": {name: float(nodes[f"test_{name}"].mean()) for name in names},
    }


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


def _provenance(run: Run, began: float) -> dict[str, Any]:
    return {
        "began": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(began)),
        "versions": {"dog_mpi": __version__, "python": platform.python_version(), "numpy": np.__version__},
        "mpi_library": library_name(),
        "persistent_collectives": run.wiring.gossip.is_persistent,
        "machine": platform.machine(),
        "hosts": dict(Counter(run.team.hosts)),
    }


def _notes(run: Run, outcome: Outcome, nodes: dict[str, Array]) -> list[str]:
    assert run.layout is not None
    regret, parts, idle = outcome.regrets.facts, run.layout.graph["components"], int((nodes["samples"] == 0).sum())
    has_graph = run.wiring.algorithm.talks_to == "neighbours" and run.config.topology.name != "disconnected"
    losses = run.curve.table()["loss"]
    notes = {
        "the loss is far above that of the first round's zero model: lower step.size": run.curve["total_loss"]
        > RUNAWAY * losses[0] * run.curve["samples"]
        > 0,
        "the NumPy kernels ran, which are slower; install with a C compiler for the compiled ones": KERNELS == "numpy",
        f"the graph has {parts} separate parts, which never hear from each other": has_graph and parts > 1,
        f"{idle} nodes had no sample": idle,
        f"{run.source.dropped_rows:,} rows with missing values were dropped": run.source.dropped_rows,
        "each sample was scored after learning from it, which flatters the loss": run.config.scoring == "after-update",
        "the static comparator did not reach its tolerance": regret.get("static_converged") is False,
    }
    unfinished = [
        f"the comparator for M = {one['path_budget']:g} did not reach its tolerance: "
        f"the regret may be up to {one['dynamic_gap']:.3g} larger"
        for one in regret.get("budgets", [])
        if not one["dynamic_converged"] and one["dynamic_gap"] is not None
    ]
    return [
        *run.source.notes,
        *run.notes,
        *unused_keys(run.config),
        *(note for note, applies in notes.items() if applies),
        *unfinished,
    ]


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_finite(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
