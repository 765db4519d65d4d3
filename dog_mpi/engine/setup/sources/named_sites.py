"""Gives each node of a graph or a network the rows that data.split_column labels with its name."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.spelling import canonical
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import InputError, listing


def places_by_name(opening: Opening, groups: list[str]) -> Array:
    """Each node's number within shards that hold these groups, in this order."""
    from dog_mpi.graphs.from_files import is_whole  # Workers are spared SciPy.
    from dog_mpi.graphs.overlay import node_names

    names = node_names(opening.network, opening.topology, opening.nodes)
    found = {canonical(group): place % opening.nodes for place, group in enumerate(groups)}
    places = [found.get(canonical(name)) for name in names]
    if set(places) == set(range(opening.nodes)):
        return np.array(places)
    # Whole numbers may match by chance, as when the graph counts from 1 and the column from 0.
    if any(place not in (None, node) and not is_whole(names[node]) for node, place in enumerate(places)):
        keys = " and ".join(f"{key}.path" for key in ("topology", "network") if getattr(opening, key).path)
        own = "data.sites" if opening.keys.sites else "data.split_column"
        raise InputError(
            f"the graph has the nodes {listing(names)} and {own} has the values {listing(groups)}, so a "
            f"node would get another's rows; give {keys} and {own} the same names"
        )
    return np.arange(opening.nodes)
