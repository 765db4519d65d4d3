"""Gives each node of a graph the rows that data.split_column labels with its name."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.columns.spelling import canonical
from dog_mpi.errors import InputError, listing


def places_by_name(config: ResolvedConfig, groups: list[str]) -> Array:
    """Each node's number within shards that hold these groups, in this order."""
    from dog_mpi.graphs.from_files import is_whole, read_graphs  # Workers are spared SciPy.

    names = read_graphs(config.topology, config.nodes).node_names or []
    found = {canonical(group): place % config.nodes for place, group in enumerate(groups)}
    places = [found.get(canonical(name)) for name in names]
    if set(places) == set(range(config.nodes)):
        return np.array(places)
    # Whole numbers may match by chance, as when the graph counts from 1 and the column from 0.
    if any(place not in (None, node) and not is_whole(names[node]) for node, place in enumerate(places)):
        raise InputError(
            f"the graph has the nodes {listing(names)} and the split column has the values {listing(groups)}, so a "
            "node would get another's rows; give topology.path and data.split_column the same names"
        )
    return np.arange(config.nodes)
