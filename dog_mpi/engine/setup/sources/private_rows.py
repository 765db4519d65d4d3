"""What files must be like under privacy, so that one row changes nothing but its own gradient."""

from dog_mpi.config.schema import Data
from dog_mpi.data.columns.schema import Schema
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import InputError

SPLITS_BY_CONTENT = ("cluster", "dirichlet")


def check_keys(options: Data) -> None:
    if options.source == "file":
        _check_shaping(options.split, options.missing)


def check_rows(rows: StagedRows) -> None:
    facts = rows.shards.manifest
    _check_shaping(facts.origin.get("split"), facts.origin.get("missing"))
    if facts.dropped_rows:
        raise InputError(
            f"privacy.epsilon cannot hold if a row without a label or time is dropped, which changes the rounds of "
            f"the others; remove the {facts.dropped_rows:,} such rows from the files that this rank reads"
        )


def _check_shaping(split: object, missing: object) -> None:
    if split in SPLITS_BY_CONTENT:
        raise InputError(
            f"privacy.epsilon cannot hold with data.split={split}, by which one row moves others to other nodes; "
            "save each node's rows in a file of its own, or use another split"
        )
    if missing == "drop":
        raise InputError(
            "privacy.epsilon cannot hold with data.missing=drop, by which one blank cell changes the rounds of a "
            "node's other rows; use data.missing=zero"
        )


def negative_label(kind: str, options: Data, schema: Schema, seen: list[float] | None) -> float:
    """How this rank's rows spell the class that is not 1. Any other labels must be declared, and not looked for."""
    negatives = None if seen is None else set(seen) - {1.0}
    if kind != "binary" or options.positive is not None or negatives not in (set(), {0.0}, {-1.0}):
        raise InputError(
            f"under privacy.epsilon, list the values of the label {schema.label.name!r} in data.classes, so that no "
            "row decides them; only a positive 1 with a negative 0 or -1 needs no list"
        )
    return -1.0 if negatives == {-1.0} else 0.0
