"""What a config would send, and how long that would take, without making the run."""

from dog_mpi.experiments.projection.plan import forecast
from dog_mpi.experiments.projection.timing import projected_seconds

__all__ = ["forecast", "projected_seconds"]
