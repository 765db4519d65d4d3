"""Has the ranks agree on the step of a run that was given none, from the sizes of their samples."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.comm.sums.agreement import masked_maxima
from dog_mpi.data.dataset import Dataset
from dog_mpi.engine.setup.coverage import pooled_nodes
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.learning.default_step import USUAL_ROUNDS, DefaultStep, rounded

if TYPE_CHECKING:
    from dog_mpi.data.survey.sample_sizes import SampleSizes

PREVIEW_ROUNDS = 32  # Of data that is not stored.
SPANS_FOR_CLASSES = 8  # Their loss cannot explode, so a few stretches of a long file tell enough.
GRID = 8 / math.log(2)  # A site's means and peaks leave it only as whole eighths of a doubling.
WIDEST_GRID = 1 << 11
KEPT_FACTOR = 2  # A run keeps the step of the one that it starts from, unless its own is further away than this.
WIDTH_FACTOR = 10  # By which the features' deviation may miss the 1 that the default model.width is made for.


class StepChoice:
    """All ranks use it together."""

    def __init__(self, opening: Opening, dataset: Dataset, rule: DefaultStep, block_rounds: int | None) -> None:
        self._opening, self._team, self._masked, self._dataset = opening, opening.team, opening.masked, dataset
        self._rule, self._block_rounds = rule, block_rounds

    def size(self) -> float:
        """Some algorithms keep their state only with the same step, so a day's rows should not move it for nothing."""
        wanted, limit = self._wanted_and_limit()
        size, kept = min(wanted, limit), self._opening.earlier and self._opening.earlier.step_size
        is_near = kept and size / KEPT_FACTOR <= kept <= min(KEPT_FACTOR * size, limit)
        return self._team.broadcast(kept if is_near else rounded(size))

    def _wanted_and_limit(self) -> tuple[float, float]:
        rounds = self._dataset.rounds or self._opening.rounds or USUAL_ROUNDS
        rounds += self._opening.earlier.rounds_so_far if self._opening.earlier else 0
        if self._means is None:
            return self._rule.size(rounds), math.inf
        squares, label_squares = self._means
        if not self._rule.takes_numbers:
            return self._rule.size(rounds, squares), math.inf
        own = [
            np.clip(np.ceil(GRID * logs.max(initial=-np.inf)), -WIDEST_GRID, WIDEST_GRID) for logs in self._sizes[3:]
        ]
        peaks = np.exp(np.array(masked_maxima(self._masked, own, -WIDEST_GRID, WIDEST_GRID)) / GRID)
        return self._rule.size(rounds, squares, math.sqrt(label_squares)), self._rule.limit(*peaks.tolist())

    def check_default_width(self) -> None:
        """That of `fourier`."""
        if self._dataset.scaling.centre is not None or self._means is None:
            return
        intercept = self._dataset.scaling.intercept
        size = math.sqrt(max(self._means[0] - intercept, 0) / (self._dataset.stream.width - intercept))
        if size > WIDTH_FACTOR:
            raise on_every_rank(
                InputError(
                    f"the default model.width suits standardised features, but these are of the size {size:.2g}; "
                    "standardise them, or set model.width to the distance over which the score should change"
                )
            )

    @cached_property
    def _means(self) -> list[float] | None:
        """Of the squared lengths of the features and of the label. None under privacy, where no row has a say."""
        if not self._opening.privacy.rows_have_a_say:
            return None
        counts, squares, label_squares = self._sizes[:3]
        sums = np.column_stack([squares, label_squares * self._rule.takes_numbers])
        with np.errstate(all="ignore"):  # From exact sums, the squares that the scaling tells could be subtracted.
            means = np.exp(np.round(GRID * np.log(sums / np.maximum(counts, 1)[:, None])) / GRID)
        terms = np.column_stack([counts, counts[:, None] * means])
        count, *totals = self._masked(np.vstack([terms, np.zeros(3)]), "the sums of the samples' squares").tolist()
        return [total / count for total in totals] if count else None

    @cached_property
    def _sizes(self) -> "SampleSizes":
        """Of the hosted nodes that have a say."""
        sizes = self._team.on_all(self._measure)
        if not self._opening.shields_samples:
            return sizes
        flags = pooled_nodes(self._team, self._masked, sizes.counts)
        return type(sizes)(*(part[flags] for part in sizes))

    def _measure(self) -> "SampleSizes":
        from dog_mpi.data.survey.sample_sizes import measure_samples  # Synthetic data needs no survey.

        stream, rule = self._dataset.stream, self._rule
        rounds = stream.pass_rounds or self._dataset.rounds
        if rounds is None:  # A slow source is not asked for more than its first block.
            slow = self._block_rounds if stream.is_open_ended else None
            rounds = min(PREVIEW_ROUNDS, self._opening.rounds or PREVIEW_ROUNDS, slow or PREVIEW_ROUNDS)
        groups = stream.preview(rounds).groups(rounds, 1, None if rule.takes_numbers else SPANS_FOR_CLASSES)
        return measure_samples(groups, rule.sharpness if rule.takes_numbers else None)
