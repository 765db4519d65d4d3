"""What the pooled scaling and the nodes' own have in common."""

from typing import NamedTuple

from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Unscaled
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

    def fitted(self) -> FoundScaling:
        raise NotImplementedError

    def continued(self, earlier: Preparation, may_measure: bool) -> FoundScaling:
        """The earlier scaling, completed from these rows where the earlier ones told nothing."""
        raise NotImplementedError

    def _too_large(self, consequence: object, value: float, row: int, column: int) -> InputError:
        return InputError(
            f"{self._rows.source_of(row)}, column {self._schema.feature_name(column)!r}: {value:g} is so large that "
            f"{consequence}, or list it in data.missing_values"
        )
