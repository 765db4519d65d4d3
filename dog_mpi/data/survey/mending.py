"""Replaces a site's wild values in its own shards, before anything else reads them."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.survey import Survey


def replace_wild_values(shards: Shards, wild: Survey, largest: float) -> None:
    """Features' values beyond the `largest` size are left as they are."""
    is_label = wild.columns == shards.manifest.schema.width
    for entry in np.flatnonzero(is_label).tolist():
        rows = _rows_of(shards, wild.sites[entry])
        shards.labels[rows] = _mended(shards.labels[rows], wild.of(entry), np.inf)
    for site in np.unique(wild.sites[~is_label]):
        own, rows = wild.of(~is_label & (wild.sites == site)), _rows_of(shards, site)
        own = own.of(np.argsort(own.columns))
        if shards.manifest.sparse:
            values, columns, starts = shards.csr
            entries = np.arange(starts[rows.start], starts[rows.stop])
            entries = entries[np.isin(columns[entries], own.columns)]
            values[entries] = _mended(values[entries], own.of(np.searchsorted(own.columns, columns[entries])), largest)
        else:
            shards.features[rows, own.columns] = _mended(shards.features[rows, own.columns], own, largest)


def _rows_of(shards: Shards, site: int) -> slice:
    return slice(shards.offsets[site], shards.offsets[site + 1])


def _mended(values: Array, found: Survey, largest: float) -> Array:
    """A wild value says nothing of the true one, so it becomes the others' mean."""
    is_wild = ((values < found.low) | (values > found.high)) & (np.abs(values) <= largest)
    return np.where(is_wild, found.mean, values)
