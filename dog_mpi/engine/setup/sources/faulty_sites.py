"""Notes that name the sites with a wild value or another unit. Each rank judges its own sites."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.survey import Survey, survey_sites
from dog_mpi.data.survey.units import Crowd, Sizes, lies_outside
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import listing

MOST_NOTES = 10
MOST_COLUMNS = 8  # In one note.


class Kind(IntEnum):
    WILD_CELL, WILD_LABEL, UNIT, LABEL_UNIT, CHANGED_UNIT = range(5)


class Fault(NamedTuple):
    """All that rank 0 hears of it."""

    node: int
    kind: Kind
    columns: list[int]  # One more than a note names, if there are more.


WORDING = {
    Kind.WILD_CELL: "node {node} has a wild value in {columns}; mend it or, if it stands for a missing value, list it "
    "in data.missing_values{shelter}",
    Kind.WILD_LABEL: "node {node} has a wild value in the label {columns}; mend it or list it in data.missing_values, "
    "or shield the other sites with gossip.rule=trust",
    Kind.UNIT: "node {node} seems to have another unit than the other sites in {columns}; convert it{shelter}",
    Kind.LABEL_UNIT: "node {node} seems to have another unit than the other sites in the label {columns}; convert it, "
    "or shield the other sites with gossip.rule=trust",
    Kind.CHANGED_UNIT: "node {node} seems to have another unit in {columns} than the scaling of {earlier} was made "
    "for; convert it or, if that run's rows were at fault, begin again without start_from",
}
DIVIDED = (
    "the sites seem to have different units in {columns}, and too few agree to tell which of them is wrong; compare "
    "their units{shelter}"
)
UNFIT = (
    "the scaling of {earlier} does not fit the sites' values in {columns}; if that run had a faulty site, begin again "
    "without start_from"
)


class SiteCheck:
    """All ranks use it together. `earlier` is the folder of the run whose scaling goes on, if any."""

    def __init__(self, team: Team, masked: MaskedSum, rows: StagedRows, scaling: Scaling, earlier: str | None) -> None:
        self._team, self._masked, self._rows, self._earlier = team, masked, rows, earlier
        self._schema = rows.shards.manifest.schema
        self._label = self._schema.width  # Its column.
        self._is_pooled = scaling.centre is not None and not scaling.is_per_node
        self._stored = np.array([scaling.centre, scaling.scale]) if earlier and scaling.centre is not None else None

    def notes(self, labels: Labels) -> list[str]:
        """On rank 0."""
        survey = survey_sites(self._rows.shards, labels)
        varying = survey.of(survey.varies)
        columns = self._shared_columns(varying, labels)
        crowd, outvoted = self._compare(varying.of(np.isin(varying.columns, columns)), columns)
        changed = self._changed(varying.of(varying.columns != self._label))
        outvoted = outvoted.of(~np.isin(self._keys(outvoted), self._keys(changed)))
        own = [
            *self._faults(survey.of(survey.has_wild), Kind.WILD_CELL, Kind.WILD_LABEL),
            *self._faults(outvoted, Kind.UNIT, Kind.LABEL_UNIT),
            *self._faults(changed, Kind.CHANGED_UNIT, Kind.LABEL_UNIT),
        ]
        faults = sorted(fault for part in self._team.gather(sorted(own)[: MOST_NOTES + 1]) for fault in part)
        if not self._team.is_root:
            return []
        notes = [self._note(WORDING[kind], found, node) for node, kind, found in faults[:MOST_NOTES]]
        if len(faults) > MOST_NOTES:
            return [*notes, f"there are more such faults, from node {faults[MOST_NOTES].node} on"]
        return notes + self._notes_on_all({fault.kind for fault in faults}, columns, crowd)

    def _shared_columns(self, own: Survey, labels: Labels) -> Array:
        """Those in which several sites can be compared. Features are pooled only if the scaling is."""
        first = 0 if self._is_pooled and self._rows.options.standardize else self._label
        columns = np.arange(first, self._label + (labels.kind == "numbers"))
        return columns[self._total(np.bincount(own.columns, minlength=self._label + 1)[columns]) > 1]

    def _compare(self, own: Survey, columns: Array) -> tuple[Crowd, Survey]:
        """All sites in these columns, and the hosted entries that the other sites outvote."""
        places, sizes = np.searchsorted(columns, own.columns), Sizes.of(own.mean, own.deviation)
        sums = self._total(np.array([np.bincount(places, terms, len(columns)) for terms in sizes.terms()]))
        return Crowd(sums), own.of(Crowd(sums[:, places] - sizes.terms()).outvotes(sizes))

    def _total(self, own: Array) -> Array:
        if not own.size:
            return own
        return self._masked.on_all(Tally(own.size, COMPACT).add(own[None]), "the columns' sizes").reshape(own.shape)

    def _changed(self, own: Survey) -> Survey:
        """The features that do not fit the earlier scaling."""
        if self._stored is None:
            return own.of(np.empty(0, dtype=int))
        centre, scale = self._stored[:, own.columns] if self._is_pooled else self._stored[:, own.sites, own.columns]
        is_changed = Sizes.of(own.mean, own.deviation).differ_from(Sizes.of(centre, scale))
        return own.of(is_changed & (lies_outside(own.mean, own.deviation, centre, scale) | (not self._is_pooled)))

    def _keys(self, found: Survey) -> Array:
        return found.sites * (self._label + 1) + found.columns

    def _faults(self, found: Survey, of_feature: Kind, of_label: Kind) -> list[Fault]:
        """Those of the first few sites."""
        faults = []
        for kind, own in ((of_feature, found.columns != self._label), (of_label, found.columns == self._label)):
            for site in np.unique(found.sites[own])[: MOST_NOTES + 1]:
                columns = np.sort(found.columns[own & (found.sites == site)])[: MOST_COLUMNS + 1]
                faults.append(Fault(int(self._rows.nodes[site]), kind, columns.tolist()))
        return faults

    def _notes_on_all(self, named: set[Kind], columns: Array, crowd: Crowd) -> list[str]:
        """Unless a site was named for its unit, since that site alone would explain them."""
        is_feature = columns != self._label
        is_open = np.where(is_feature, not named & {Kind.UNIT, Kind.CHANGED_UNIT}, Kind.LABEL_UNIT not in named)
        is_divided, is_unfit = crowd.is_divided(), np.zeros_like(is_feature)
        if self._stored is not None and is_feature.any():
            stored = Sizes.of(*self._stored.take(columns, axis=1, mode="clip"))
            is_unfit = is_feature & ~is_divided & crowd.sizes.differ_from(stored)
        found = {DIVIDED: columns[is_open & is_divided], UNFIT: columns[is_open & is_unfit]}
        return [self._note(wording, own.tolist()) for wording, own in found.items() if len(own)]

    def _note(self, wording: str, columns: list[int], node: int | None = None) -> str:
        schema = self._schema
        names = [schema.label.name if at == self._label else schema.feature_name(at) for at in columns[:MOST_COLUMNS]]
        shown = listing(map(repr, names)) + " and more" * (len(columns) > MOST_COLUMNS)
        can_shelter = self._is_pooled and not self._earlier and columns != [self._label]
        shelter = ", or let each site scale its own rows with data.standardize=node" * can_shelter
        return wording.format(node=node, columns=shown, earlier=self._earlier, shelter=shelter)
