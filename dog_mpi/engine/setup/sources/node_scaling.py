"""`data.standardize=node`: each node's scaling, fitted to its own rows or taken over from the run before."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.engine.setup.roster import NEW
from dog_mpi.engine.setup.sources.scaler import FoundScaling, Scaler
from dog_mpi.engine.storage.checkpoints import read_rows
from dog_mpi.errors import InputError
from dog_mpi.support.units import counted


class NodeScaler(Scaler):
    """No figure of a node is sent. For the notes, rank 0 learns only how many nodes they concern."""

    def __init__(self, *parts: Any, origins: Array) -> None:
        """`origins` has, for each hosted node, the node of `start_from` that it continues."""
        super().__init__(*parts)
        self._origins, self._stays = origins, origins != NEW

    def fitted(self) -> FoundScaling:
        found = self._each_nodes()
        scaling = Scaling(self._rows.options.intercept, found.mean, found.scale, varied=found.deviation > 0)
        return self._with_fill(scaling, self._blank_notes(found.counts == 0))

    def continued(self, earlier: Preparation, may_measure: bool) -> FoundScaling:
        intercept, (centre, scale, varied) = earlier.scaling.intercept, self._stored(earlier)
        if not may_measure:
            self._team.on_all(self._refuse_new_sites)
            note = f"did not vary in {earlier.folder}, and under privacy it cannot be scaled now"
            return self._with_fill(Scaling(intercept, centre, scale, varied=varied), self._notes(~varied, note))
        # Scaled, a feature that has not varied was 0 in all of the node's samples, so nothing rests on its figures.
        found = self._each_nodes()
        varies, is_blank = found.deviation > 0, found.counts == 0
        is_new = ~varied & ~is_blank & (varies | (found.mean != centre))
        centre, scale = np.where(is_new, found.mean, centre), np.where(is_new, found.scale, scale)
        notes = self._notes(
            is_new[self._stays], f"did not vary in {earlier.folder}, and got its scaling from these rows"
        )
        notes += self._blank_notes(is_blank & ~varied & (centre == 0))
        return self._with_fill(Scaling(intercept, centre, scale, varied=varied | varies), notes)

    def _refuse_new_sites(self) -> None:
        if not self._stays.all():
            raise InputError(
                f"node {self._rows.nodes[self._stays.argmin()]} has joined, but under privacy.epsilon it cannot be "
                "scaled by its own rows; let it join in a run without that key, on rows that need no guarantee"
            )

    def _with_fill(self, scaling: Scaling, notes: list[str]) -> FoundScaling:
        return FoundScaling(scaling._replace(fill=scaling.centre if self._may_miss else None), {}, notes)

    def _stored(self, earlier: Preparation) -> list[Array]:
        """Each rank reads its own nodes' figures. At a site that has joined, no feature has varied yet."""
        folder, nodes = Path(earlier.folder), self._origins[self._stays]
        shape = len(self._stays), self._schema.width - len(earlier.growth.inserted)
        figures = {"centre": np.zeros(shape), "scale": np.ones(shape), "varied": np.zeros(shape, dtype=bool)}

        def read_owners() -> Array:
            from dog_mpi.results.reading import Result

            return Result(folder).nodes["rank"]

        def read() -> list[Array]:
            try:
                saved = read_rows(folder / results.MODELS, owners[nodes], nodes)
                for name, rows in figures.items() if len(nodes) else ():
                    rows[self._stays] = saved[results.NODE_SCALING + name]
                return list(earlier.growth.scaling(Scaling(False, **figures)).arrays.values())
            except (OSError, ValueError, KeyError, BadZipFile) as error:
                raise InputError(f"start_from: cannot read the nodes' scaling in {folder}: {error}") from error

        owners = self._team.from_root(read_owners)
        return self._team.on_all(read)

    def _blank_notes(self, is_blank: Array) -> list[str]:
        return self._notes(is_blank[self._raw.lengths > 0], "has no value, so it has no mean there and counts as 0")

    def _notes(self, applies: Array, what: str) -> list[str]:
        (count,) = counts_on_root(self._masked, [applies.any(axis=1).sum()])
        return [f"at {counted(count, 'node')}, some feature {what}"] * bool(count)
