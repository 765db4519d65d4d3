"""A config, resolved for a job of so many ranks."""

from pathlib import Path

from dog_mpi import results
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.resolve import resolve
from dog_mpi.data.shards.format import read_manifest
from dog_mpi.errors import InputError


def resolve_for_job(config: Config, ranks: int) -> ResolvedConfig:
    def default_nodes(config: Config) -> int:
        if config.data.source == "shards":
            return read_manifest(Path(config.data.paths[0])).nodes
        return results.read_summary(Path(config.start_from))["nodes"] if config.start_from else ranks

    resolved = resolve(config, default_nodes)
    if resolved.nodes < ranks:
        raise InputError(f"nodes={resolved.nodes} is fewer than the {ranks} ranks; every rank must host a node")
    return resolved
