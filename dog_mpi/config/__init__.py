"""What the user says. `schema` is light enough for workers; only rank 0 imports `load`."""

from dog_mpi.config.schema import Config

__all__ = ["Config"]
