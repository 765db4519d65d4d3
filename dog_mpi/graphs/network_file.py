"""The file of a physical network: numbers its nodes, and reads each link's latency and bandwidth."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Topology
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.from_files import is_whole
from dog_mpi.graphs.readers import read_graph_file
from dog_mpi.graphs.readers.base import UNNAMED, GraphFile
from dog_mpi.graphs.readers.lines import NUMBER, is_number
from dog_mpi.support.units import BYTES_PER_SECOND, KILOMETRES, SECONDS, read_quantity

SECONDS_PER_KM = 8.5e-6  # Marfoq, Xu, Neglia and Vidal, NeurIPS 2020.


class Quantity(NamedTuple):
    units: Mapping[str, float]
    least: float
    wording: str


QUANTITIES = {
    "distance": Quantity(KILOMETRES, 0, "a number of km of at least 0"),
    "latency": Quantity(SECONDS, 0, "a time of at least 0, such as 20ms"),
    "bandwidth": Quantity(BYTES_PER_SECOND, 1e-9, "a rate above 0, such as 100Mbit/s"),
}
TITLE = re.compile(rf"({'|'.join(QUANTITIES)})[\s_(\[]*([^)\]]*)[)\]]?", re.IGNORECASE)  # As in "Latency (ms)".


class NetworkFile(NamedTuple):
    """A link that works both ways stands twice."""

    names: list[str]  # Of the nodes, in the order of their numbers.
    senders: Array
    receivers: Array
    latency: Array
    seconds_per_byte: Array
    notes: list[str]


def read_network_file(path: str, keys: NetworkKeys, nodes: int | None, graph_names: list[str] | None) -> NetworkFile:
    """`graph_names` are those that topology.path gives the nodes, if it gives any."""
    try:
        file = read_graph_file(path, Topology(format=keys.format, header=keys.header, weights="metropolis"), nodes)
    except InputError as error:
        raise InputError(f"network.path: {_with_network_keys(str(error))}") from error
    notes = [_with_network_keys(note) for note in file.notes if "topology.directed" not in note]
    names = _in_order(file, nodes, graph_names, notes)
    numbers = {name: number for number, name in enumerate(names)}
    senders, receivers = np.array([numbers[name] for name in file.names])[file.ends].T
    distance, latency, bandwidth = _quantities(file, notes)
    latency = np.where(np.isnan(latency), SECONDS_PER_KM * np.nan_to_num(distance), latency)
    seconds_per_byte = 1 / np.where(np.isnan(bandwidth), keys.bandwidth or np.inf, bandwidth)
    lacks_reverse = ~np.isin(receivers * len(names) + senders, senders * len(names) + receivers) & (not file.directed)
    forward = senders, receivers, latency, seconds_per_byte
    backward = receivers, senders, latency, seconds_per_byte
    senders, receivers, latency, seconds_per_byte = (
        np.append(there, back[lacks_reverse]) for there, back in zip(forward, backward, strict=True)
    )
    return NetworkFile(names, senders, receivers, latency, seconds_per_byte, notes)


def _with_network_keys(message: str) -> str:
    """The readers advise on topology.format and topology.header, which have their like under `network`."""
    return re.sub(r"topology\.(?=format\b|header\b)", "network.", message)


def _are_numbers(names: list[str]) -> bool:
    return all(map(is_whole, names))


def _in_order(file: GraphFile, nodes: int | None, graph_names: list[str] | None, notes: list[str]) -> list[str]:
    names = file.names
    if nodes not in (None, len(names)):
        raise InputError(
            f"the network {file.path} has {len(names):,} nodes and the run has {nodes:,}; set nodes={len(names)}"
        )
    own = sorted(names, key=int) if _are_numbers(names) else names
    if not graph_names or graph_names == own:
        return own
    if not (strangers := sorted(set(graph_names) - set(own))):
        notes.append(f"the nodes of {file.path} were matched by name to those of topology.path, and have their numbers")
        return graph_names
    if _are_numbers(graph_names) == _are_numbers(own):
        raise InputError(f"topology.path names {listing(map(repr, strangers))}, which the network {file.path} lacks")
    notes.append(f"{file.path} and topology.path call the nodes differently, so they were matched by their order")
    return own


def _quantities(file: GraphFile, notes: list[str]) -> Array:
    """A row for each of QUANTITIES, with a value for each link. It is NaN where the link gives none."""
    values, unused = np.full((len(QUANTITIES), len(file.ends)), np.nan), []
    for title, cells in file.attributes().items():
        if title == UNNAMED and any(cells):
            title = _title_by_unit(file.path, next(filter(None, cells)), notes)
        name, unit = (parts[1].lower(), parts[2]) if (parts := TITLE.fullmatch(title)) else ("", "")
        if name and (not unit or unit in QUANTITIES[name].units):
            row = values[list(QUANTITIES).index(name)]
            for link in (link for link, cell in enumerate(cells) if cell):
                if not np.isnan(row[link]):
                    raise InputError(f"{_place(file, link)} gives its {name} twice")
                row[link] = _value(file, link, name, cells[link], unit)
        elif name or any(map(NUMBER.match, cells)):
            unused.append(title)
    is_bare, is_instant = np.isnan(values).all(axis=0), np.isnan(values[:2]).all(axis=0)
    if is_bare.any() and (unused or not is_bare.all()):
        others = f"; the file has {listing(unused)}, so rename what you mean, to latency_ms say" if unused else ""
        raise InputError(f"{_place(file, int(is_bare.argmax()))} has no distance, latency or bandwidth{others}")
    if unused:
        notes.append(f"{file.path}: only distance, latency and bandwidth count, and not {listing(unused)}")
    if is_instant.any():
        notes.append(
            f"{_place(file, int(is_instant.argmax()))} has no distance or latency, so it adds no latency; "
            f"that holds for {is_instant.sum():,} of the {len(is_instant):,} links"
        )
    return values


def _title_by_unit(path: str, cell: str, notes: list[str]) -> str:
    """For a column without a title, given its first cell."""
    unit = NUMBER.sub("", cell, count=1).strip()
    if not unit:
        notes.append(f"{path} does not name its numbers, so they were taken for distances in km")
    return next((name for name, quantity in QUANTITIES.items() if unit in quantity.units), "distance")


def _value(file: GraphFile, link: int, name: str, cell: str, unit: str) -> float:
    """`unit` is that of the column's title."""
    quantity = QUANTITIES[name]
    may_be_thousands = re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", cell)
    text = (cell if may_be_thousands else cell.replace(",", ".")) + unit * is_number(cell)
    try:
        if quantity.least <= (value := read_quantity(text, quantity.units)) < 1e30:
            return value
    except (ValueError, OverflowError):
        pass
    hint = " (write decimals with a point, and no thousands separator)" if may_be_thousands else ""
    raise InputError(f"{_place(file, link)}: its {name} must be {quantity.wording}, not {cell!r}{hint}")


def _place(file: GraphFile, link: int) -> str:
    sender, receiver = (file.names[end] for end in file.ends[link])
    return f"{file.path}: the link {sender} - {receiver}"
