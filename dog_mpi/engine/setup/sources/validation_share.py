"""Divides the staged rows into those to learn from and those of `data.validation`. The ranks need no message for it."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.streams.node_rows import NodeRows
from dog_mpi.data.validation import held_out_counts, held_out_rows, training_rows
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.support.units import counted


class HeldOutRows(NamedTuple):
    """Each hosted site's own or, from one file, all nodes' rows pooled as those of a node 0."""

    nodes: Array
    rows: NodeRows
    longest: int


class DividedRows(NamedTuple):
    training: NodeRows  # Of the hosted nodes.
    longest: int  # The most training rows that any node has.
    validation: HeldOutRows | None = None


def divide_rows(staged: StagedRows, seed: int) -> DividedRows:
    share, hosted = staged.options.validation, NodeRows.whole(staged.shards, staged.places)
    if not share:
        return DividedRows(hosted, staged.longest)
    if not (most := int(held_out_counts(staged.longest, share))):
        raise on_every_rank(
            InputError(
                f"data.validation={share:g} holds out no row, since no node has more than "
                f"{counted(staged.longest, 'row')}; raise it, or use data.test"
            )
        )
    if staged.options.has_node_files:
        own = held_out_rows(hosted, staged.nodes, share, seed)
        validation = HeldOutRows(staged.nodes, own, most)
    else:
        everyone = np.arange(staged.shards.manifest.nodes)
        held_out = held_out_rows(NodeRows.whole(staged.shards, everyone), everyone, share, seed)
        own, pooled = held_out.of(staged.places), held_out.joined()
        validation = HeldOutRows(everyone[:1], NodeRows.from_list(pooled, np.array([len(pooled)])), len(pooled))
    return DividedRows(training_rows(hosted, own), staged.longest - most, validation)
