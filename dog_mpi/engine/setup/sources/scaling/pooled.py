"""The scaling of a run's features: fitted to the rows of all nodes, or taken over from the run before."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import masked_maxima
from dog_mpi.comm.sums.masked import Tally
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling, Statistics
from dog_mpi.data.columns.schema import Unscaled
from dog_mpi.data.fit_scaling import measure_features, require_room_to_scale
from dog_mpi.engine.setup.coverage import pooled_nodes
from dog_mpi.engine.setup.sources.scaling.base import FoundScaling, Scaler
from dog_mpi.engine.setup.sources.scaling.lone_values import LoneValuesRounded
from dog_mpi.errors import InputError, OutOfRangeError, listing, on_every_rank

WIDE_FEATURES = 1 << 16
LARGEST_EXPONENT = 1024


class PooledScaler(Scaler):
    def __init__(self, *parts: Any, outvoted: Array | None, shields_samples: bool) -> None:
        """`outvoted` flags, for each hosted node, the features in which it has no say."""
        super().__init__(*parts)
        self._outvoted, self._shields_samples = outvoted, shields_samples

    def fitted(self) -> FoundScaling:
        options = self._rows.options
        if not options.standardize and not self._may_miss:
            return FoundScaling(Scaling(options.intercept), {}, [])
        found = self._statistics
        scaling = Scaling(options.intercept, fill=found.mean if self._may_miss else None)
        if options.standardize:
            scaling = scaling._replace(centre=found.mean, scale=found.scale)
        unscaled = {name: kind for at, name in enumerate(self._schema.numbers) if (kind := found.lack_at(at))}
        return FoundScaling(scaling, unscaled, _blank_notes(unscaled))

    def continued(self, earlier: Preparation, may_measure: bool) -> FoundScaling:
        scaling, unscaled = earlier.scaling, earlier.unscaled_columns()
        if self._may_miss and scaling.fill is None:
            fill = self._own_means(earlier, may_measure) if scaling.centre is None else scaling.centre
            scaling = scaling._replace(fill=fill)
        if unscaled and may_measure:
            return self._completed(scaling, unscaled, earlier.folder)
        note = f"{listing(unscaled)} did not vary in {earlier.folder}, and under privacy it cannot be scaled now"
        return FoundScaling(scaling, {}, [note] * bool(unscaled))

    def _own_means(self, earlier: Preparation, may_measure: bool) -> Array:
        took_none = f"data.missing=mean: {earlier.folder} took no means"
        if not may_measure:
            raise on_every_rank(InputError(f"{took_none}, and privacy.epsilon forbids taking them of these rows"))
        found = self._statistics
        if not found.counts.all():
            name = self._schema.feature_name(int(found.counts.argmin()))
            raise on_every_rank(InputError(f"{took_none}, and {name!r} has no value in these rows to take one of"))
        return found.mean

    def _completed(self, scaling: Scaling, unscaled: dict[str, Unscaled], folder: str) -> FoundScaling:
        """Scaled, such a column was 0 in every sample so far, so no weight depends on its centre and scale."""
        found, names = self._statistics, self._schema.numbers
        places = {name: at for at, name in enumerate(names)}
        with_values = [at for name, at in places.items() if name in unscaled and found.counts[at]]
        changed = []
        if scaling.centre is not None:
            changed = [names[at] for at in with_values if found.deviation[at] or found.mean[at] != scaling.centre[at]]

        def renewed(part: Array | None, values: Array) -> Array | None:
            if part is not None:
                part = part.copy()
                part[with_values] = values[with_values]
            return part

        centre, scale = renewed(scaling.centre, found.mean), renewed(scaling.scale, found.scale)
        completed = Scaling(scaling.intercept, centre, scale, renewed(scaling.fill, found.mean))
        lacks = {
            name: found.lack_at(places[name]) if found.counts[places[name]] else lack for name, lack in unscaled.items()
        }
        left = {name: lack for name, lack in lacks.items() if lack}
        notes = [f"{listing(changed)} did not vary in {folder}, and got its scaling from these rows"] * bool(changed)
        return FoundScaling(completed, left, notes + _blank_notes(left))

    @cached_property
    def _statistics(self) -> Statistics:
        def total(groups: Iterator[Array], size: int) -> Array:
            tally, first = Tally(size), 0
            with np.errstate(over="ignore"):
                for terms in groups:
                    tally.add(terms if is_whole else np.where(has_say[first : first + len(terms), None], terms, 0))
                    first += len(terms)
            return self._masked.on_all(tally, "the sums of the features' squares")

        raw, shards, used, has_say = self._raw, self._rows.shards, None, self._has_say()
        is_whole = has_say.all()
        # Every rank sees all of a single file's shards, so all find the same features in use.
        is_shared_and_wide = (
            not self._rows.options.has_node_files and raw.has_sparse_tiles and raw.width > WIDE_FEATURES
        )
        if is_shared_and_wide and 0 < len(shards.csr[1]) < raw.width:
            used = np.unique(shards.csr[1])
        self._team.on_all(lambda: require_room_to_scale(raw.width if used is None else len(used)))
        shielded = LoneValuesRounded(raw) if self._shields_samples else None
        try:
            found = measure_features(shielded or raw, self._rows.longest, total, used)
        except OutOfRangeError as error:
            self._blame_largest_value(error)
            raise
        if shielded and self._team.largest(shielded.has_rounded):
            self.shielding.append(
                "the scaling rounds values that stand alone in a site's column, since it would disclose them"
            )
        return found

    def _has_say(self) -> Array:
        """Flags, with a row for each hosted node, and one column or one for each feature."""
        lengths = self._raw.lengths
        flags = pooled_nodes(self._team, self._masked, lengths) if self._shields_samples else lengths >= 0
        if self._shields_samples and self._team.largest(not flags[lengths > 0].all()):
            self.shielding = ["the scaling leaves out sites with so few rows that it would disclose them"]
        return flags[:, None] if self._outvoted is None else flags[:, None] & ~self._outvoted

    def _blame_largest_value(self, error: OutOfRangeError) -> None:
        """The rank that has it says where it is."""
        value, row, column = self._raw.largest_value()
        own = max(int(np.frexp(value)[1]), 0)
        (largest,) = masked_maxima(self._masked, [own], 0, LARGEST_EXPONENT)

        def refuse() -> None:
            if own == largest:
                raise self._too_large(error, value, row, column)

        self._team.on_all(refuse)


def _blank_notes(unscaled: dict[str, Unscaled]) -> list[str]:
    blank = [name for name, lack in unscaled.items() if lack == "blank"]
    return [f"no row has a value for {listing(blank)}, so it has no mean and counts as 0"] * bool(blank)
