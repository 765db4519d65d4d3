"""Rank 0 joins the findings of a run, and writes its tables and, last, its summary."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.results.findings import Columns, Findings, Table
from dog_mpi.support.files import write_csv, write_json


def write_results(folder: Path, findings: list[Findings]) -> dict[str, Any]:
    """Columns and notes stand in the order of the findings."""
    summary, nodes = dict[str, Any](), Columns()
    for one in findings:
        _merge(summary, one.facts)
        nodes |= {f"algorithm_{name}" if name in nodes else name: column for name, column in one.nodes.items()}
        for name, table in one.tables.items():
            write_csv(folder / name, *table)
    rounds = {name: column for one in findings for name, column in one.rounds.items()}
    write_csv(folder / results.ROUNDS, *Table.of(_with_a_result(rounds)))
    write_csv(folder / results.NODES, *Table.of(nodes))
    summary = _finite(summary | {"notes": [note for one in findings for note in one.notes]})
    write_json(folder / (results.SUMMARY if summary["status"] == "done" else results.STOPPED), summary, durable=True)
    return summary


def _with_a_result(rounds: Columns) -> Columns:
    """Leaves out the rounds whose losses were not told, but for the last and those with held-out scores."""
    is_kept = ~np.isnan(rounds["samples"].astype(float)) | ~np.isnan(rounds.get("test_loss", math.nan))
    is_kept[-1:] = True
    return {name: column[is_kept] for name, column in rounds.items()}


def _merge(facts: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(facts.get(key), dict):
            _merge(facts[key], value)
        else:
            facts[key] = value


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_finite(one) for one in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else repr(value)
