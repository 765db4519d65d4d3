"""What files must be like under privacy, so that one row changes nothing but its own gradient."""

import numpy as np

from dog_mpi.config.schema.data import SPLITS_BY_CONTENT
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.shards.format import Manifest
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import InputError


def check_rows(rows: StagedRows) -> None:
    """Shards from `split` were made under other keys than this run's, which the table of refusals has not seen."""
    facts = rows.shards.manifest
    for key, values in {"split": SPLITS_BY_CONTENT, "missing": ["drop"]}.items():
        if facts.origin.get(key) in values:
            raise InputError(
                f"privacy.epsilon cannot hold with data.{key}={facts.origin[key]}, by which one row moves others; "
                "run `split` again without it"
            )
    if count := facts.dropped_rows + facts.unlabelled_rows:
        raise InputError(
            f"privacy.epsilon cannot hold if a row without a label or time is left out, which changes the rounds in "
            f"which its node learns; remove the {count:,} such rows from the files that this rank reads"
        )


def negative_label(kind: str, rows: StagedRows) -> float:
    """How the hosted rows spell the class that is not 1. Any other labels must be declared, and not looked for."""
    shards, owners = rows.shards, rows.shards.row_owners()
    with_zero, with_minus_one = owners[shards.labels == 0], owners[shards.labels == -1]
    are_signs = np.isin(shards.labels, [-1, 0, 1]).all() and not np.isin(with_zero, with_minus_one).any()
    if kind != "binary" or rows.options.positive is not None or not are_signs:
        raise InputError(
            f"under privacy.epsilon, list the values of the label {shards.manifest.schema.label.name!r} in "
            "data.classes, so that no row decides them; only a positive 1 with a negative 0 or -1 needs no list"
        )
    return -1.0 if len(with_minus_one) else 0.0


def labels_seen(facts: Manifest, labels: Labels) -> list[float] | None:
    """With 0 and -1 as `labels` spells their class, since a site may have seen neither in training."""
    if (
        (seen := facts.labels_seen) is None
        or facts.schema.label.levels is not None
        or labels.stored not in ([-1, 1], [0, 1])
    ):
        return seen
    return [labels.stored[0] if label in (-1, 0) else label for label in seen]
