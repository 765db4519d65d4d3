"""What the user says. `schema` is light enough for workers; only rank 0 imports `load`."""

from dog_mpi.config.schema import Config, ResolvedConfig

__all__ = ["Config", "ResolvedConfig"]
