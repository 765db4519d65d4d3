"""With `start_from`: which earlier node each node continues, when sites join, leave or change places. On rank 0."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.data.columns.spelling import canonical, canonical_among
from dog_mpi.engine.storage.identity import read_beginning
from dog_mpi.errors import InputError, listing
from dog_mpi.results.preparation import read_preparation
from dog_mpi.support.units import counted
from dog_mpi.support.unnamed_files import is_made_up

if TYPE_CHECKING:
    from dog_mpi.results.reading import Result

NEW = -1
JOINED = " + "  # Between the values of a split column that share a node.


class Roster(NamedTuple):
    """A run's sites, in the order of its nodes."""

    names: list[str]
    named_by: Literal["data.sites", "data.split_column", "number"]

    @classmethod
    def of(cls, config: Config, nodes: int, groups: list[str] | None) -> "Roster | None":
        """None where rows are dealt or drawn, so that a node is no site. `groups` are as `groups_of_nodes` gives."""
        if config.data.sites:
            return cls(config.data.sites, "data.sites")
        if groups:
            return cls(groups, "data.split_column")
        return cls(list(map(str, range(nodes))), "number") if config.data.is_per_site else None


class Succession(NamedTuple):
    origins: Array  # For each node, the earlier node that it continues, or NEW.
    notes: list[str]  # There are none if each node continues itself, and none has left.


def groups_of_nodes(groups: list[str], places: Array) -> list[str]:
    """Each node's values of the split column, given the nodes' numbers within the shards."""
    return [JOINED.join(groups[place :: len(places)]) for place in places.tolist()]


def find_succession(config: ResolvedConfig, groups: list[str] | None) -> Succession:
    from dog_mpi.results.reading import Result

    earlier = Result(Path(config.start_from or ""))
    count = earlier.summary["nodes"]
    before, now = Roster.of(earlier.config, count, _earlier_groups(earlier)), Roster.of(config, config.nodes, groups)
    if before and now and {before.named_by, now.named_by} != {"data.split_column", "number"}:
        return _by_name(config, earlier, before, now)
    if before and now and (count != config.nodes or _are_other_numbers(before, now)):
        raise _unclear(config, before, f"knew its sites by {before.named_by}, and this run does by {now.named_by}")
    origins = np.where(np.arange(config.nodes) < count, np.arange(config.nodes), NEW)
    note = f"{earlier.folder} had {counted(count, 'node')}, and the first {min(count, config.nodes):,} went on"
    return Succession(origins, [note] * (count != config.nodes))


def _are_other_numbers(before: Roster, now: Roster) -> bool:
    """Values such as 1 to 4 may be the files 0 to 3, or may be sites of which one has left and one has joined."""
    first, second = (list(map(canonical, roster.names)) for roster in (before, now))
    return first != second and all(map(str.isdecimal, first + second))


def _by_name(config: ResolvedConfig, earlier: "Result", before: Roster, now: Roster) -> Succession:
    key = _without_padding if config.data.is_per_site else canonical_among(now.names)
    places = {key(name): node for node, name in enumerate(before.names)}
    origins = np.array([places.get(key(name), NEW) for name in now.names])
    left = [before.names[node] for node in np.setdiff1d(np.arange(len(before.names)), origins).tolist()]
    doubt = _doubt_of_numbers(config, earlier, before) if now.named_by == "number" else None
    if len(left) == len(before.names):
        doubt = "had none of this run's sites"
    if not config.data.is_per_site and _values(left) & _values(now.names):
        doubt = "dealt the values of data.split_column to its nodes in other groups"
    if doubt:
        raise _unclear(config, before, doubt)
    pairs = list(enumerate(zip(now.names, origins.tolist(), strict=True)))
    changes = {
        "joined": [name for _, (name, origin) in pairs if origin == NEW],
        "left": left,
        "are other nodes": [f"{name} is node {node}" for node, (name, origin) in pairs if origin not in (node, NEW)],
    }
    notes = [
        f"since {earlier.folder}, these sites {verb}: {listing(names)}" for verb, names in changes.items() if names
    ]
    return Succession(origins, notes)


def _without_padding(name: object) -> str:
    """Files such as 1.1.csv and 1.10.csv are two sites', though a column would take their names for one number."""
    return str(name).lstrip("0")


def _values(names: list[str]) -> set[str]:
    return {canonical(value) for name in names for value in name.split(JOINED)}


def _doubt_of_numbers(config: ResolvedConfig, earlier: "Result", before: Roster) -> str | None:
    """Why sites that have only their numbers may have been numbered anew."""
    count = len(before.names)
    if before.names != list(map(str, range(count))):
        return "named its sites, and this run does not"
    had = f"had {counted(count, 'site')} and this run has {config.nodes:,}"
    if count > config.nodes:
        return f"{had}, but their numbers do not show which have left"
    if count < config.nodes and any(map(is_made_up, config.data.paths)):
        return f"{had}, but a list of tables does not show which have joined"
    if config.topology.path and earlier.config.topology.path and "id" in earlier.nodes:
        from dog_mpi.graphs.from_files import read_graphs

        numbers = {canonical(name): node for node, name in enumerate(earlier.nodes["id"].tolist())}
        names = list(map(canonical, read_graphs(config.topology, config.nodes).node_names or []))
        if set(names) != set(numbers) and any(numbers.get(name, node) != node for node, name in enumerate(names)):
            return "had other names in its graph, and some that remain had other numbers"
    return None


def _unclear(config: Config, before: Roster, doubt: str) -> InputError:
    return InputError(
        f"start_from: {config.start_from} {doubt}. List this run's sites in data.sites, one for each node; "
        f"those that go on keep their names, which were {listing(before.names)}"
    )


def _earlier_groups(earlier: "Result") -> list[str] | None:
    if "site" in earlier.nodes:
        return earlier.nodes["site"].tolist()
    preparation, config = read_preparation(str(earlier.folder)), earlier.config
    groups = preparation and preparation.schema and preparation.schema.groups
    if not groups or not (config.data.split == "column" or config.data.source == "shards"):
        return None
    # The run did not record its sites. They went to the nodes in order, or to those of their names in the graph.
    names = earlier.nodes["id"].tolist() if "id" in earlier.nodes and config.topology.path else []
    if read_beginning(earlier.folder).is_guarded and sorted(map(canonical, names)) == sorted(map(canonical, groups)):
        return names
    return groups_of_nodes(groups, np.arange(earlier.summary["nodes"]))
