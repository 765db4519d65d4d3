"""What rank 0 says of the sites' faults: notes on those that were dealt with, or a refusal."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import Config
from dog_mpi.data.columns.schema import Schema
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import ShowableError
from dog_mpi.learning.algorithms import algorithm_class

MOST_NOTES = 10
MOST_COLUMNS = 8  # In one note.

WILD = "node {node} has a wild value in {columns}"
APART = "it was scaled by that site's own rows"
IF_TRUE = "; data.check_sites=false keeps it"
AGAIN = "begin again without start_from"
# For each kind of fault: what was found, what was done about it in a feature, and what mends it.
WORDING = {
    "wild": (
        WILD,
        "it was replaced by the mean of that site's other values",
        f"mend it or list it in data.missing_values{IF_TRUE}",
    ),
    "code": (
        WILD,
        "it fills many rows, and was replaced by the mean of that site's other values",
        f"list it in data.missing_values{IF_TRUE}",
    ),
    "kept": (
        "most sites have a far value in many rows of {columns}",
        "it was kept",
        "if it is a code for a missing value, list it in data.missing_values",
    ),
    "stuck": (WILD, "it fills every row, so that site ignored the column", "list it in data.missing_values"),
    "unit": (
        "node {node} seems to have another unit than the other sites in {columns}",
        APART,
        "convert it",
    ),
    "divided": (
        "the sites seem to have different units in {columns}, and too few agree to tell which of them is wrong",
        "each site scaled it by its own rows",
        "compare their units",
    ),
    "changed unit": (
        "node {node} seems to have another unit in {columns} than the scaling of {earlier} was made for",
        APART,
        f"convert it or, if that run's rows were at fault, {AGAIN}",
    ),
    "unfit": (
        "the scaling of {earlier} does not fit the sites' values in {columns}",
        "",
        f"if that run had a faulty site, {AGAIN}",
    ),
}


def spreads_faults(config: Config) -> bool:
    """Whether a site's wrong labels would spoil the other sites' models."""
    talks = algorithm_class(config.algorithm.name).talks_to != "nobody" and config.topology.name != "disconnected"
    return talks and config.nodes != 1 and config.gossip.rule != "trust"


class Fault(NamedTuple):
    """All that rank 0 hears of it."""

    node: int | None  # None if it is no single site's.
    kind: str
    columns: list[int]  # Either features or the label. If a note cannot name all, there is one more than it names.


class FaultReport:
    def __init__(self, schema: Schema, opening: Opening) -> None:
        self._schema, self._opening, self._label = schema, opening, [schema.width]
        self.faults: list[Fault] = []

    def of_sites(self, kind: str, nodes: Array, columns: Array) -> list[Fault]:
        """Given each entry's node and column: those of the first few sites, among the features and in the label."""
        return [
            Fault(node, kind, np.sort(columns[part & (nodes == node)])[: MOST_COLUMNS + 1].tolist())
            for part in (columns != self._schema.width, columns == self._schema.width)
            for node in np.unique(nodes[part])[: MOST_NOTES + 1].tolist()
        ]

    def of_all(self, kind: str, columns: Array) -> list[Fault]:
        return [fault._replace(node=None) for fault in self.of_sites(kind, 0 * columns, columns)]

    def foremost(self, faults: list[Fault]) -> list[Fault]:
        """In the order in which they are told."""
        return sorted(faults, key=lambda one: (not self._is_harmful(one), one.node is None, one.node or 0, *one[1:]))

    def _is_harmful(self, fault: Fault) -> bool:
        """A site's labels cannot be converted for it, since they may be right. Its model would carry them to all."""
        return fault.columns == self._label and fault.kind not in ("wild", "kept")

    @property
    def mended(self) -> list[Fault]:
        return [fault for fault in self.faults if self._done(fault)]

    def notes(self) -> list[str]:
        """Or a refusal, unless the other sites can ignore the faulty one."""
        faults = self.faults
        if faults and self._is_harmful(faults[0]) and self._opening.spreads_faults:
            remedy = WORDING[faults[0].kind][2].removesuffix(IF_TRUE)
            raise ShowableError(
                f"{self._found(faults[0])}, which would spoil the other sites' models; {remedy}. "
                "To go on, set gossip.rule=trust, by which each site judges the others' models or, if the labels are "
                "right, data.check_sites=false"
            )
        notes = [
            "; ".join(filter(None, [self._found(fault), self._done(fault), WORDING[fault.kind][2]]))
            for fault in faults[:MOST_NOTES]
        ]
        if len(faults) > MOST_NOTES:
            node = faults[MOST_NOTES].node
            notes.append("there are more such faults" + ("" if node is None else f", from node {node} on"))
        return notes

    def _done(self, fault: Fault) -> str:
        is_handled = fault.columns != self._label or fault.kind in ("wild", "code", "kept")
        return WORDING[fault.kind][1] if is_handled else ""

    def _found(self, fault: Fault) -> str:
        if fault.columns == self._label:
            shown = f"the label {self._schema.label.name!r}"
        else:
            shown = ", ".join(repr(self._schema.feature_name(at)) for at in fault.columns[:MOST_COLUMNS])
            shown += " and more" * (len(fault.columns) > MOST_COLUMNS)
        sites = self._opening.keys.sites
        node = f"{fault.node} (site {sites[fault.node]})" if sites and fault.node is not None else fault.node
        return WORDING[fault.kind][0].format(node=node, columns=shown, earlier=self._opening.earlier)
