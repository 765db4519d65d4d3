"""What a config would send, and how long that would take, without making the run."""

from dog_mpi.experiments.projection.links import AssumedLinks
from dog_mpi.experiments.projection.plan import forecast
from dog_mpi.experiments.projection.rehearsal import ModelSize
from dog_mpi.experiments.projection.timing import projected_seconds
from dog_mpi.experiments.projection.usage import model_of

__all__ = ["AssumedLinks", "ModelSize", "forecast", "model_of", "projected_seconds"]
