"""Fixed-point sums, and the counts behind each node's metrics."""

import numpy as np

from dog_mpi.arrays import Array, first_places, joined_ranges

# Scores are binned by their floating-point bits: 16 bins for each doubling of their size, and 128 more where most lie.
# Each entry is the smallest size, the largest size, and the bits that are dropped.
BINNINGS = ((2.0**-44, 2.0**10, 48), (2.0**-4, 2.0**6, 45))
SCORE_BINS = 2 * (54 * 16 + 10 * 128) + 1
SCORE_RANGE = (-745, 37)  # Beyond it, the probability is exactly 0 or 1.


def add_digits(totals: Array, terms: Array, units: Array, limit: float) -> bool:
    """Add each row of `terms` to `totals` (digits, values) as signed whole multiples of the descending `units`.

    Adds nothing, and returns False, unless every term is smaller than `limit`.
    """
    if not (np.abs(terms) < limit).all():
        return False
    rest = terms
    for total, unit in zip(totals, units, strict=True):
        digits = np.rint(rest / unit)
        total += digits.astype(np.int64).sum(axis=0)
        rest = rest - digits * unit
    return True


def count_classes(table: Array, labels: Array, scores: Array, counts: Array) -> None:
    """Add to `table` (nodes, 3, classes) how often each class was the label, the prediction, and both."""
    nodes, labels, scores = _real_samples(labels, scores, counts)
    is_binary = scores.shape[1] == 1
    truths = (labels > 0 if is_binary else labels).astype(int)
    guesses = (scores[:, 0] > 0).astype(int) if is_binary else scores.argmax(axis=1)
    for row, (classes, amounts) in enumerate([(truths, 1), (guesses, 1), (truths, truths == guesses)]):
        np.add.at(table[:, row], (nodes, classes), amounts)


def count_scores(bins: Array, earliest: Array, seen: Array, labels: Array, scores: Array, counts: Array) -> None:
    """Add binary samples to a histogram of scores for each node and class, (nodes, 2, SCORE_BINS).

    `seen` counts them, and `earliest` keeps as many of the first scores as it has room for.
    """
    nodes, labels, scores = _real_samples(labels, scores, counts)
    clipped = np.clip(scores[:, 0], *SCORE_RANGE)
    sizes = np.abs(np.nan_to_num(clipped, nan=np.inf))
    away = sum(
        (np.clip(sizes, low, high).view(np.int64) - np.float64(low).view(np.int64)) >> shift
        for low, high, shift in BINNINGS
    )
    places = SCORE_BINS // 2 + np.where(clipped > 0, away, -away)
    for label in (0, 1):
        chosen = (labels > 0) == label
        own, added = nodes[chosen], np.bincount(nodes[chosen], minlength=len(counts))
        np.add.at(bins[:, label], (own, places[chosen]), 1)
        numbers = joined_ranges(seen[:, label], added)
        kept = numbers < earliest.shape[2]
        earliest[own[kept], label, numbers[kept]] = clipped[chosen][kept]
        seen[:, label] += added


def _real_samples(labels: Array, scores: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Their nodes, labels and scores, whether they are padded or packed."""
    places = joined_ranges(first_places(labels, counts), counts)
    return np.repeat(np.arange(len(counts)), counts), labels.ravel()[places], scores.reshape(labels.size, -1)[places]
