"""Network files as releases before 0.7.0 read them, so that their runs resume on the same networks.

They refused none of today's doubts, knew three titles, took bare numbers for seconds or km, routed every pair of
nodes, and matched the nodes to the graph's by their ids and never by their labels.
"""

import re

import numpy as np

from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.graphs.from_files import are_numbers
from dog_mpi.graphs.network.file import NetworkFile, NetworkReader, numbered, read_links, read_network_file
from dog_mpi.graphs.network.link_values import (
    QUANTITIES,
    SECONDS_PER_KM,
    LinkValues,
    is_adjacency,
    quantity_of_unit,
    read_cell,
    unit_of,
)
from dog_mpi.graphs.readers.base import UNNAMED, GraphFile
from dog_mpi.graphs.readers.lines import is_missing

BARE_UNITS = {"latency": "s", "distance": "km", "bandwidth": "B/s"}
TITLE = re.compile(rf"({'|'.join(BARE_UNITS)})[\s_(\[]*([^)\]]*)[)\]]?", re.IGNORECASE)  # As in "Latency (ms)".


def network_reader(is_guarded: bool) -> NetworkReader:
    """A run is guarded unless a release before 0.7.0 began it."""
    return read_network_file if is_guarded else _read_as_before


def _read_as_before(path: str, keys: NetworkKeys, nodes: int | None, graph_names: list[str] | None) -> NetworkFile:
    file = read_links(path, keys, nodes)
    if file.labels and graph_names and not are_numbers(graph_names):
        graph_names = None
    return numbered(file, _link_values(file), nodes, graph_names)


def _link_values(file: GraphFile) -> LinkValues:
    values = {name: np.full(len(file.ends), np.nan) for name in BARE_UNITS}
    for title, cells in file.attributes().items():
        links = [link for link, cell in enumerate(cells) if not is_missing(cell)]
        if title == UNNAMED and links and not is_adjacency(file, cells):
            title = quantity_of_unit(unit_of(cells[links[0]])) or "distance"
        parts = TITLE.fullmatch(title)
        if parts and parts[2] in ("", *QUANTITIES[name := parts[1].lower()].units):
            unit = parts[2] or BARE_UNITS[name]
            values[name][links] = [read_cell(file, link, name, cells[link], unit) for link in links]
    by_distance = SECONDS_PER_KM * np.nan_to_num(values["distance"])
    latency = np.where(np.isnan(values["latency"]), by_distance, values["latency"])
    return LinkValues(latency, values["bandwidth"], np.zeros(len(latency), dtype=bool))
