"""What a config would send, and how long that would take, without making the run."""

from dog_mpi.experiments.projection.links import AssumedLinks
from dog_mpi.experiments.projection.plan import forecast
from dog_mpi.experiments.projection.timing import projected_seconds

__all__ = ["AssumedLinks", "forecast", "projected_seconds"]
