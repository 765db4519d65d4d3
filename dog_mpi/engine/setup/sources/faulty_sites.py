"""Keeps a site's wild value or other unit from harming the other sites. Each rank judges its own sites."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, WIDE, Tally
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.survey import Survey, survey_sites
from dog_mpi.data.survey.mending import replace_wild_values
from dog_mpi.data.survey.units import SLIGHT_FACTOR, SURE_FACTOR, Change, Crowd, Sizes
from dog_mpi.engine.setup.coverage import FEWEST_SAMPLES
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.site_faults import MOST_NOTES, FaultReport
from dog_mpi.engine.setup.sources.staged_rows import StagedRows

FEWEST_SITES = 3  # Of two, each could work out the other's level and spread.


class SiteCheck:
    """All ranks make it together. It replaces the wild values at once, and compares the sites' units.

    With `pools_features`, the sites share one scaling. Otherwise only a numeric label is compared.
    """

    def __init__(self, opening: Opening, rows: StagedRows, labels: Labels, pools_features: bool) -> None:
        self._opening, self._team, self._masked, self._rows = opening, opening.team, opening.masked, rows
        self._goes_on = opening.earlier is not None  # Then the scaling is an earlier run's.
        self._label = rows.shards.manifest.schema.width  # Its column.
        self._survey = survey_sites(rows.shards, labels)
        self._spared = self._columns_to_spare()
        if len(self._spared):
            self._survey = survey_sites(rows.shards, labels, self._spared.tolist())
            self._spared = self._spared[self._counts(self._survey.has_code, self._spared) == 0]
        survey = self._survey
        # A first pooled scaling refuses a value that is too large for its sums, and names the row.
        largest = WIDE.limit**0.5 if pools_features and not self._goes_on else np.inf
        replace_wild_values(rows.shards, survey.of(survey.has_wild), largest)
        columns = np.arange(0 if pools_features else self._label, self._label + labels.are_measured)
        self._columns, self._crowd, self._is_outvoted = self._compare(columns)
        is_settled = self._counts(self._is_outvoted, self._columns) > 0
        self._divided = self._columns[self._crowd.is_divided(self._goes_on) & ~is_settled]

    def _columns_to_spare(self) -> Array:
        """The columns in which most sites have far values, and some many. That is data, as from a switch."""
        survey, columns = self._survey, np.arange(self._label + 1)
        if not self._team.largest(bool(survey.has_code.any())):
            return columns[:0]
        columns = columns[self._counts(survey.has_code, columns) > 0]
        return columns[2 * self._counts(survey.has_wild, columns) > self._counts(survey.non_zeros > 0, columns)]

    @property
    def is_divided(self) -> bool:
        """Whether the sites have no common unit in some feature, so that no scaling suits all."""
        return bool((self._divided != self._label).any())

    @property
    def outvoted(self) -> Array | None:
        """The features that stay out of the pooled scaling."""
        return self._by_site(self._is_outvoted)

    def scaled_apart(self, scaling: Scaling) -> Array | None:
        """The features that a site scales by its own rows, and not by the run's `scaling`."""
        is_divided = np.isin(self._survey.columns, self._divided)
        return self._by_site(self._is_outvoted | is_divided | self._changed(scaling))

    def _by_site(self, entries: Array) -> Array | None:
        """Flags with a row for each hosted site, and a column for each feature. None if no rank has any."""
        survey = self._survey.of(entries & (self._survey.columns != self._label))
        if not self._team.largest(bool(len(survey.sites))):
            return None
        flags = np.zeros((len(self._rows.nodes), self._label), dtype=bool)
        flags[survey.sites, survey.columns] = True
        return flags

    def _compare(self, columns: Array) -> tuple[Array, Crowd, Array]:
        """Those of these columns that enough sites have, all sites in them, and which entries the others outvote."""
        survey, has_enough = self._survey, self._survey.non_zeros >= FEWEST_SAMPLES
        varying = self._counts(has_enough & survey.varies, columns)
        # A constant has no unit, but a sensor may be stuck at a code. So it makes up the number where one is lacking.
        has_vote = has_enough & (survey.varies | np.isin(survey.columns, columns[varying == FEWEST_SITES - 1]))
        columns = columns[self._counts(has_vote, columns) >= FEWEST_SITES]
        is_compared = np.isin(survey.columns, columns)
        own = survey.of(is_compared)
        places, sizes = np.searchsorted(columns, own.columns), Sizes.of(own.mean, own.deviation, own.level)
        votes = sizes.terms(own.is_episode) * has_vote[is_compared]
        sums = self._total(np.array([np.bincount(places, terms, len(columns)) for terms in votes]))
        others, is_outvoted = Crowd(sums[:, places] - votes), is_compared.copy()
        is_stuck_at_a_code = sizes.level - others.sizes.level > np.log(SURE_FACTOR)
        stands_apart = others.outvotes(sizes, own.level_error, own.is_episode)
        is_outvoted[is_compared] = stands_apart & (own.varies | is_stuck_at_a_code)
        return columns, Crowd(sums), is_outvoted

    def _counts(self, flags: Array, columns: Array) -> Array:
        """For each of these columns, the flagged entries of all ranks."""
        return self._total(np.bincount(self._survey.columns[flags], minlength=self._label + 1)[columns])

    def _total(self, own: Array) -> Array:
        if not own.size:
            return own
        return self._masked.on_all(Tally(own.size, COMPACT).add(own[None]), "the columns' sizes").reshape(own.shape)

    def report(self, scaling: Scaling) -> FaultReport:
        """Only rank 0's is whole. `scaling` is the run's, before any site departs from it."""
        survey = self._survey
        kinds = {
            "wild": survey.has_wild & ~survey.has_code,
            "code": survey.has_code,
            "stuck": self._is_outvoted & ~survey.varies,
            "unit": self._is_outvoted & survey.varies,
            "changed unit": self._changed(scaling) & ~self._is_outvoted,
        }
        report = FaultReport(self._rows.shards.manifest.schema, self._opening)
        nodes = self._rows.nodes[survey.sites]
        own = [
            one for kind, flags in kinds.items() for one in report.of_sites(kind, nodes[flags], survey.columns[flags])
        ]
        faults = [fault for part in self._team.gather(report.foremost(own)[: MOST_NOTES + 1]) for fault in part]
        changed = [column for fault in faults if fault.kind == "changed unit" for column in fault.columns]
        faults += report.of_all("divided", np.setdiff1d(self._divided, changed)) + report.of_all("kept", self._spared)
        report.faults = report.foremost(faults)
        if self._goes_on and scaling.centre is not None and not scaling.is_per_node and not changed:
            report.faults += report.of_all("unfit", self._unfit(scaling))
        return report

    def _changed(self, stored: Scaling) -> Array:
        """Flags the features that do not fit the run's scaling, if that is an earlier run's.

        Its rows may have been those of one quiet day. So a change must be beyond any weather, or pass most sites by.
        """
        survey, is_earlier = self._survey, self._goes_on and stored.centre is not None
        flags = survey.varies & (survey.columns != self._label) & is_earlier
        if is_earlier:
            own, figures = survey.of(flags), np.array([stored.centre, stored.scale])
            centre, scale = figures[:, own.sites, own.columns] if stored.is_per_node else figures[:, own.columns]
            change = Change(own, centre, scale)
            is_fresh = np.abs(own.mean - centre) < 1e-9 * scale  # The scaling has only now been fitted to these rows.
            is_large = change.is_large & (change.leaves_the_scaling | stored.is_per_node)
            is_alone = is_large & ~change.is_beyond_weather & change.is_hardly_local
            if self._team.largest(bool(is_alone.any())):
                is_alone &= self._most_stayed_behind(own, change.rise, is_fresh)
            flags[flags] = (is_large & change.is_beyond_weather) | is_alone
        return flags

    def _most_stayed_behind(self, entries: Survey, rise: Array, is_fresh: Array) -> Array:
        """For each entry, whether at least half of the sites have hardly moved its way in that column."""
        has_vote, slight = (entries.non_zeros >= FEWEST_SAMPLES) & ~is_fresh, np.log(SLIGHT_FACTOR)
        votes = has_vote, has_vote & (rise < slight), has_vote & (rise > -slight)
        counts = self._total(np.array([np.bincount(entries.columns, flags, self._label) for flags in votes]))
        sites, not_risen, not_fallen = counts[:, entries.columns]
        return 2 * np.where(rise > 0, not_risen, not_fallen) >= np.maximum(sites, 1)

    def _unfit(self, stored: Scaling) -> Array:
        """The features in which the sites agree with each other, and not with the earlier scaling."""
        sizes = Sizes.of(*np.take([stored.centre, stored.scale], self._columns, axis=1, mode="clip"))
        are_united = (self._columns != self._label) & ~self._crowd.is_divided()
        return self._columns[are_united & self._crowd.is_dwarfed_by(sizes)]
