"""With `start_from`: which earlier node each node continues, when sites join, leave or change places. On rank 0."""

from typing import Literal, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data, Topology
from dog_mpi.data.columns.spelling import canonical, canonical_among
from dog_mpi.errors import InputError, listing
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.support.units import counted
from dog_mpi.support.unnamed_files import is_made_up

NEW = -1
JOINED = " + "  # Between the values of a split column that share a node.


class Roster(NamedTuple):
    """A run's sites, in the order of its nodes."""

    names: list[str]
    named_by: Literal["data.sites", "data.split_column", "number"]

    @classmethod
    def of(cls, keys: Data, nodes: int, groups: list[str] | None) -> "Roster | None":
        """None where rows are dealt or drawn, so that a node is no site. `groups` are as `groups_of_nodes` gives."""
        if keys.sites:
            return cls(keys.sites, "data.sites")
        if groups:
            return cls(groups, "data.split_column")
        return cls(list(map(str, range(nodes))), "number") if keys.is_per_site else None


class Succession(NamedTuple):
    origins: Array  # For each node, the earlier node that it continues, or NEW.
    notes: list[str]  # There are none if each node continues itself, and none has left.


def groups_of_nodes(groups: list[str], places: Array) -> list[str]:
    """Each node's values of the split column, given the nodes' numbers within the shards."""
    return [JOINED.join(groups[place :: len(places)]) for place in places.tolist()]


def find_succession(
    earlier: EarlierRun, keys: Data, topology: Topology, nodes: int, groups: list[str] | None
) -> Succession:
    count = earlier.nodes
    before, now = Roster.of(earlier.result.config.data, count, earlier.sites), Roster.of(keys, nodes, groups)
    if before and now and {before.named_by, now.named_by} != {"data.split_column", "number"}:
        return _by_name(earlier, keys, topology, before, now)
    if before and now and (count != nodes or _are_other_numbers(before, now)):
        raise _unclear(earlier, before, f"knew its sites by {before.named_by}, and this run does by {now.named_by}")
    origins = np.where(np.arange(nodes) < count, np.arange(nodes), NEW)
    note = f"{earlier} had {counted(count, 'node')}, and the first {min(count, nodes):,} went on"
    return Succession(origins, [note] * (count != nodes))


def _are_other_numbers(before: Roster, now: Roster) -> bool:
    """Values such as 1 to 4 may be the files 0 to 3, or may be sites of which one has left and one has joined."""
    first, second = (list(map(canonical, roster.names)) for roster in (before, now))
    return first != second and all(map(str.isdecimal, first + second))


def _by_name(earlier: EarlierRun, keys: Data, topology: Topology, before: Roster, now: Roster) -> Succession:
    key = _without_padding if keys.is_per_site else canonical_among(now.names)
    places = {key(name): node for node, name in enumerate(before.names)}
    origins = np.array([places.get(key(name), NEW) for name in now.names])
    left = [before.names[node] for node in np.setdiff1d(np.arange(len(before.names)), origins).tolist()]
    doubt = _doubt_of_numbers(earlier, keys, topology, len(now.names), before) if now.named_by == "number" else None
    if len(left) == len(before.names):
        doubt = "had none of this run's sites"
    if not keys.is_per_site and _values(left) & _values(now.names):
        doubt = "dealt the values of data.split_column to its nodes in other groups"
    if doubt:
        raise _unclear(earlier, before, doubt)
    pairs = list(enumerate(zip(now.names, origins.tolist(), strict=True)))
    changes = {
        "joined": [name for _, (name, origin) in pairs if origin == NEW],
        "left": left,
        "are other nodes": [f"{name} is node {node}" for node, (name, origin) in pairs if origin not in (node, NEW)],
    }
    notes = [f"since {earlier}, these sites {verb}: {listing(names)}" for verb, names in changes.items() if names]
    return Succession(origins, notes)


def _without_padding(name: object) -> str:
    """Files such as 1.1.csv and 1.10.csv are two sites', though a column would take their names for one number."""
    return str(name).lstrip("0")


def _values(names: list[str]) -> set[str]:
    return {canonical(value) for name in names for value in name.split(JOINED)}


def _doubt_of_numbers(earlier: EarlierRun, keys: Data, topology: Topology, nodes: int, before: Roster) -> str | None:
    """Why sites that have only their numbers may have been numbered anew."""
    count = len(before.names)
    if before.names != list(map(str, range(count))):
        return "named its sites, and this run does not"
    had = f"had {counted(count, 'site')} and this run has {nodes:,}"
    if count > nodes:
        return f"{had}, but their numbers do not show which have left"
    if count < nodes and any(map(is_made_up, keys.paths)):
        return f"{had}, but a list of tables does not show which have joined"
    if topology.path and earlier.result.config.topology.path and "id" in earlier.result.nodes:
        from dog_mpi.graphs.from_files import graph_names

        numbers = {canonical(name): node for node, name in enumerate(earlier.result.nodes["id"].tolist())}
        names = list(map(canonical, graph_names(topology, nodes) or []))
        if set(names) != set(numbers) and any(numbers.get(name, node) != node for node, name in enumerate(names)):
            return "had other names in its graph, and some that remain had other numbers"
    return None


def _unclear(earlier: EarlierRun, before: Roster, doubt: str) -> InputError:
    return InputError(
        f"start_from: {earlier} {doubt}. List this run's sites in data.sites, one for each node; "
        f"those that go on keep their names, which were {listing(before.names)}"
    )
