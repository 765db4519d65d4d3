"""What the pooled scaling and the nodes' own have in common."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling, Statistics
from dog_mpi.data.columns.schema import Unscaled
from dog_mpi.data.fit_scaling import measure_each_node
from dog_mpi.data.streams.node_rows import NodeRows
from dog_mpi.data.streams.stored import RawStream
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import InputError


class FoundScaling(NamedTuple):
    scaling: Scaling
    unscaled: dict[str, Unscaled]  # As in the schema.
    notes: list[str]


class Scaler:
    """All ranks call each method together.

    Only the `training` rows are measured. `may_miss` says that missing values must be filled in.
    """

    def __init__(
        self, team: Team, masked: MaskedSum, rows: StagedRows, training: NodeRows, labels: Labels, may_miss: bool
    ) -> None:
        self._team, self._masked, self._rows, self._may_miss = team, masked, rows, may_miss
        self._raw = RawStream(rows.shards, rows.nodes, training, labels, Scaling())
        self._schema = rows.shards.manifest.schema
        self.shielding: list[str] = []  # Notes on what it has left out or rounded, to hide samples.

    def fitted(self) -> FoundScaling:
        raise NotImplementedError

    def continued(self, earlier: Preparation, may_measure: bool) -> FoundScaling:
        """The earlier scaling, completed from these rows where the earlier ones told nothing."""
        raise NotImplementedError

    def with_own_units(self, shared: Scaling, is_apart: Array) -> Scaling:
        """A scaling for each hosted node: the shared one, but by the node's own rows in the flagged features."""
        own = self._each_nodes()
        centre, scale, fill = (
            None if theirs is None else np.where(is_apart, ours, theirs)
            for ours, theirs in ((own.mean, shared.centre), (own.scale, shared.scale), (own.mean, shared.fill))
        )
        varied = own.deviation > 0 if shared.varied is None else shared.varied
        return Scaling(shared.intercept, centre, scale, fill, varied=varied)

    def _each_nodes(self) -> Statistics:
        def measure() -> Statistics:
            with np.errstate(over="ignore", invalid="ignore"):
                found = measure_each_node(self._raw, self._rows.longest)
            if not np.isfinite(found.deviation).all():
                raise self._too_large("its square overflows; rescale the data", *self._raw.largest_value())
            return found

        return self._team.on_all(measure)

    def _too_large(self, consequence: object, value: float, row: int, column: int) -> InputError:
        return InputError(
            f"{self._rows.source_of(row)}, column {self._schema.feature_name(column)!r}: {value:g} is so large that "
            f"{consequence}, or list it in data.missing_values"
        )
