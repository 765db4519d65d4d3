"""What a resumed run keeps from the job that began it, so that it goes on as it began."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import RowType
from dog_mpi.config.schema import ModelKeys
from dog_mpi.results.migration import data_as_read

if TYPE_CHECKING:  # Forecasts load no MPI.
    from dog_mpi.engine.setup.sources.opening import Opening
    from dog_mpi.graphs.mixing_graph import MixingGraph


class Beginning(NamedTuple):
    is_now: bool = True
    rho: float | None = None  # Its last bit depends on the CPU, and the theory's step depends on it.
    is_guarded: bool = True  # Whether 0.7.0 or a later release began the run. The methods say what else differs.
    row_type: RowType | None = None  # Of its models. Before 0.7.0, every module's were float64.

    @classmethod
    def of(cls, folder: Path) -> "Beginning":
        if not (identity := results.read_identity(folder)):
            return cls()
        return cls(False, identity["rho"], identity["is_guarded"], np.dtype(identity["row_type"]))

    def opening(self, now: "Opening") -> "Opening":
        """Short sites counted in the scaling like any other, and a column split ignored the graph's names."""
        if self.is_guarded:
            return now
        return now._replace(keys=data_as_read(now.keys, is_guarded=False), shields_samples=False, goes_by_names=False)

    def model(self, now: ModelKeys) -> ModelKeys:
        return now if self.is_guarded else replace(now, mix_statistics=False)

    def rho_of(self, graph: "MixingGraph") -> float | None:
        """The kept one, unless that is wrong: 0.2.0 lost that of a long cycle of graphs in rounding errors."""
        is_kept = self.rho is not None and (
            len(graph.matrices) == 1 or (graph.rho is not None and math.isclose(self.rho, graph.rho))
        )
        return self.rho if is_kept else graph.rho
