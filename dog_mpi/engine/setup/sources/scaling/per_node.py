"""`data.standardize=node`: each node's scaling, fitted to its own rows or taken over from the run before."""

from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.roster import NEW, find_succession
from dog_mpi.engine.setup.sources.scaling.base import FoundScaling, Scaler
from dog_mpi.engine.storage.checkpoints import read_rows
from dog_mpi.errors import InputError
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.support.units import counted


class NodeScaler(Scaler):
    """No figure of a node is sent. For the notes, rank 0 learns only how many nodes they concern."""

    def __init__(self, *parts: Any, opening: Opening, groups: list[str] | None) -> None:
        super().__init__(*parts)
        self._opening, self._groups = opening, groups

    def fitted(self) -> FoundScaling:
        found = self._each_nodes()
        scaling = Scaling(self._rows.options.intercept, found.mean, found.scale, varied=found.deviation > 0)
        return self._with_fill(scaling, self._blank_notes(found.counts == 0))

    def continued(self, earlier: Preparation, may_measure: bool) -> FoundScaling:
        origins, owners = self._team.from_root(self._origins_and_owners)
        origins, intercept = origins[self._rows.nodes], earlier.scaling.intercept
        centre, scale, varied = self._team.on_all(lambda: self._stored(earlier, origins, owners))
        if not may_measure:
            self._team.on_all(lambda: _refuse_new_sites(self._rows.nodes[origins == NEW]))
            note = f"did not vary in {earlier.folder}, and under privacy it cannot be scaled now"
            return self._with_fill(Scaling(intercept, centre, scale, varied=varied), self._notes(~varied, note))
        # Scaled, a feature that has not varied was 0 in all of the node's samples, so nothing rests on its figures.
        found = self._each_nodes()
        varies, is_blank = found.deviation > 0, found.counts == 0
        is_new = ~varied & ~is_blank & (varies | (found.mean != centre))
        centre, scale = np.where(is_new, found.mean, centre), np.where(is_new, found.scale, scale)
        notes = self._notes(
            is_new[origins != NEW], f"did not vary in {earlier.folder}, and got its scaling from these rows"
        )
        notes += self._blank_notes(is_blank & ~varied & (centre == 0))
        return self._with_fill(Scaling(intercept, centre, scale, varied=varied | varies), notes)

    def _with_fill(self, scaling: Scaling, notes: list[str]) -> FoundScaling:
        return FoundScaling(scaling._replace(fill=scaling.centre if self._may_miss else None), {}, notes)

    def _origins_and_owners(self) -> tuple[Array, Array]:
        """The earlier node that each node continues, and the rank that wrote each earlier node's file."""
        opening, earlier = self._opening, cast(EarlierRun, self._opening.earlier)
        succession = find_succession(earlier, opening.keys, opening.topology, opening.nodes, self._groups)
        return succession.origins, earlier.result.nodes["rank"]

    def _stored(self, earlier: Preparation, origins: Array, owners: Array) -> list[Array]:
        """Each rank reads its own nodes' figures. At a site that has joined, no feature has varied yet."""
        folder, nodes = Path(earlier.folder), origins[origins != NEW]
        shape = len(origins), self._schema.width - len(earlier.growth.inserted)
        figures = {"centre": np.zeros(shape), "scale": np.ones(shape), "varied": np.zeros(shape, dtype=bool)}
        try:
            saved = read_rows(folder / results.MODELS, owners[nodes], nodes)
            for name, rows in figures.items() if len(nodes) else ():
                rows[origins != NEW] = saved[results.NODE_SCALING + name]
            return list(earlier.growth.scaling(Scaling(False, **figures)).arrays.values())
        except (OSError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(f"start_from: cannot read the nodes' scaling in {folder}: {error}") from error

    def _blank_notes(self, is_blank: Array) -> list[str]:
        return self._notes(is_blank[self._raw.lengths > 0], "has no value, so it has no mean there and counts as 0")

    def _notes(self, applies: Array, what: str) -> list[str]:
        (count,) = counts_on_root(self._masked, [applies.any(axis=1).sum()])
        return [f"at {counted(count, 'node')}, some feature {what}"] * bool(count)


def _refuse_new_sites(nodes: Array) -> None:
    if len(nodes):
        raise InputError(
            f"node {nodes[0]} has joined, but under privacy.epsilon it cannot be scaled by its own rows; "
            "let it join in a run without that key, on rows that need no guarantee"
        )
