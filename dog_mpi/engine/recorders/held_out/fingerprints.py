"""Checksums that tell one test file from another. None of them is sent."""

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data, as_list
from dog_mpi.support.files import digest


def shared_fingerprint(data: Data) -> str | None:
    """Of a test file that all nodes share. Only rank 0 may read it."""
    if not data.test or data.has_node_test_files:
        return None
    from dog_mpi.data.shards.origin import file_checksum

    return digest(list(map(file_checksum, as_list(data.test))))


def own_fingerprints(data: Data, nodes: Array) -> Array:
    """For each of these nodes, a checksum of its own test files, or 0 if it has none."""
    if not data.has_node_test_files:
        return np.zeros(len(nodes), dtype=int)
    from dog_mpi.data.shards.node_files import summed_marks

    files = replace(data, path=data.test)
    return np.array([summed_marks(files, [node]) for node in nodes.tolist()])
