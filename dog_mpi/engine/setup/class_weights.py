"""From loss.class_weights to a weighted loss."""

from collections.abc import Callable

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import LossKeys
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.spelling import canonical_among
from dog_mpi.data.streams.base import Stream
from dog_mpi.errors import InputError, listing
from dog_mpi.learning.losses import Loss, Weighted, class_indices


def weighted(loss: Loss, keys: LossKeys, labels: Labels, counts: Array | None = None) -> Loss:
    """`counts` are all nodes' samples of each class, where they can be known beforehand."""
    if keys.class_weights is None:
        return loss
    if labels.kind == "numbers":
        raise InputError("loss.class_weights needs classes, and this loss takes numbers")
    if keys.class_weights == "balanced":
        if counts is None:
            raise InputError(
                "loss.class_weights=balanced needs files, whose labels can be counted; give each class's weight"
            )
        return Weighted(loss, max(counts.sum(), 1) / (max(np.count_nonzero(counts), 1) * np.maximum(counts, 1)))
    targets, key = labels.class_targets(), canonical_among(labels.classes)
    places = dict(zip(map(key, labels.classes), class_indices(targets, labels.kind).tolist(), strict=True))
    if labels.classes in (["-1", "1"], ["0", "1"]):  # A stream or a site under privacy may spell the first either way.
        places |= dict.fromkeys(["-1", "0"], places[labels.classes[0]])
    weights = np.ones(max(labels.outputs, 2))
    for name, weight in keys.class_weights.items():
        if key(name) not in places:
            raise InputError(f"loss.class_weights names {name!r}, but the classes are {listing(labels.classes)}")
        weights[places[key(name)]] = weight
    return Weighted(loss, weights)


def class_frequencies(stream: Stream, rounds: int, labels: Labels, total: Callable[[Array], Array]) -> Array:
    """Each row counts once, however many passes there are."""
    counts = np.zeros(max(labels.outputs, 2))
    for tiles in stream.groups(stream.pass_rounds or rounds, 1):
        for _, tile in tiles:
            counts += np.bincount(class_indices(tile.labels[tile.real], labels.kind), minlength=len(counts))
    return total(counts[None])
