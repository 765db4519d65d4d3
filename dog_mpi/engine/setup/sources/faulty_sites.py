"""Notes that name the sites with a wild value or another unit. Each rank judges its own sites."""

from typing import Literal, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.survey import Survey, survey_sites
from dog_mpi.data.survey.units import SURE_FACTOR, Crowd, Sizes, lies_outside
from dog_mpi.engine.setup.sources.staged_rows import StagedRows

MOST_NOTES = 10
MOST_COLUMNS = 8  # In one note.

Kind = Literal["wild", "unit", "changed unit"]
WORDING = {
    "wild": "node {node} has a wild value in {columns}; mend it, list it in data.missing_values, or {remedy}",
    "unit": "node {node} seems to have another unit than the other sites in {columns}; convert it, or {remedy}",
    "changed unit": "node {node} seems to have another unit in {columns} than the scaling of {earlier} was made for; "
    "convert it or, if that run's rows were at fault, begin again without start_from",
    "divided": "the sites seem to have different units in {columns}, and too few agree to tell which of them is wrong; "
    "compare their units, or {remedy}",
    "unfit": "the scaling of {earlier} does not fit the sites' values in {columns}; if that run had a faulty site, "
    "begin again without start_from",
}


class Fault(NamedTuple):
    """All that rank 0 hears of it."""

    node: int
    kind: Kind
    columns: list[int]  # Either features or the label. If a note cannot name all, there is one more than it names.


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
        crowd, outvoted = self._compare(survey.of(np.isin(survey.columns, columns)), columns)
        changed = self._changed(varying.of(varying.columns != self._label))
        is_apart = np.isin(self._keys(survey), np.setdiff1d(self._keys(outvoted), self._keys(changed)))
        own = self._faults(survey.of(survey.has_wild | (is_apart & ~survey.varies)), "wild")
        own += self._faults(survey.of(is_apart & survey.varies), "unit") + self._faults(changed, "changed unit")
        faults = sorted(fault for part in self._team.gather(sorted(own)[: MOST_NOTES + 1]) for fault in part)
        if not self._team.is_root:
            return []
        notes = [self._note(kind, found, node) for node, kind, found in faults[:MOST_NOTES]]
        if len(faults) > MOST_NOTES:
            return [*notes, f"there are more such faults, from node {faults[MOST_NOTES].node} on"]
        return notes + self._notes_on_all(faults, columns, crowd)

    def _shared_columns(self, own: Survey, labels: Labels) -> Array:
        """Those in which several sites can be compared. Features are pooled only if the scaling is."""
        first = 0 if self._is_pooled and self._rows.options.standardize else self._label
        columns = np.arange(first, self._label + (labels.kind == "numbers"))
        return columns[self._total(np.bincount(own.columns, minlength=self._label + 1)[columns]) > 1]

    def _compare(self, own: Survey, columns: Array) -> tuple[Crowd, Survey]:
        """All sites in these columns, and the hosted entries that the other sites outvote."""
        places, sizes = np.searchsorted(columns, own.columns), Sizes.of(own.mean, own.deviation)
        votes = sizes.terms() * own.varies
        sums = self._total(np.array([np.bincount(places, terms, len(columns)) for terms in votes]))
        others = Crowd(sums[:, places] - votes)
        is_stuck_at_a_code = sizes.level - others.sizes.level > np.log(SURE_FACTOR)
        return Crowd(sums), own.of(others.outvotes(sizes) & (own.varies | is_stuck_at_a_code))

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

    def _faults(self, found: Survey, kind: Kind) -> list[Fault]:
        """Those of the first few sites."""
        faults = []
        for site in np.unique(found.sites)[: MOST_NOTES + 1]:
            parts = self._features_and_label(np.sort(found.columns[found.sites == site]))
            faults += [Fault(int(self._rows.nodes[site]), kind, columns) for columns in parts]
        return faults

    def _features_and_label(self, columns: Array) -> list[list[int]]:
        """They get a note each, since the advice differs."""
        parts = columns[columns != self._label][: MOST_COLUMNS + 1], columns[columns == self._label]
        return [part.tolist() for part in parts if len(part)]

    def _notes_on_all(self, faults: list[Fault], columns: Array, crowd: Crowd) -> list[str]:
        """Unless a site was named for its unit, since that site alone would explain them."""
        is_label = columns == self._label
        is_open = ~np.isin(is_label, [fault.columns == [self._label] for fault in faults if fault.kind != "wild"])
        found = {"divided": crowd.is_divided()}
        if self._stored is not None and self._is_pooled:
            stored = Sizes.of(*self._stored.take(columns, axis=1, mode="clip"))
            found["unfit"] = ~is_label & ~found["divided"] & crowd.sizes.differ_from(stored)
        parts = {kind: self._features_and_label(columns[is_open & marks]) for kind, marks in found.items()}
        return [self._note(kind, own) for kind in parts for own in parts[kind]]

    def _note(self, kind: str, columns: list[int], node: int | None = None) -> str:
        remedy = "rely on gossip.rule=trust to shield the other sites"
        if columns == [self._label]:
            shown = f"the label {self._schema.label.name!r}"
        else:
            shown = ", ".join(repr(self._schema.feature_name(at)) for at in columns[:MOST_COLUMNS])
            shown += " and more" * (len(columns) > MOST_COLUMNS)
            if self._is_pooled and not self._earlier:
                remedy = "let each site scale its own rows with data.standardize=node"
        return WORDING[kind].format(node=node, columns=shown, earlier=self._earlier, remedy=remedy)
