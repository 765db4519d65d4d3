"""The lengths of links, from the places of their nodes on the Earth."""

import re

import numpy as np
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import spsolve

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.readers.base import GraphFile
from dog_mpi.graphs.weights import undirected

EARTH_KM = 6371.0088  # Its mean radius.
COORDINATES = {"latitude": ("lat(itude)?", 90), "longitude": ("lon(g|gitude)?|lng", 360)}  # Titles, and most degrees.


def link_lengths(file: GraphFile, wanted: Array, may_estimate: bool) -> Array:
    """The km along a great circle for the links that `wanted` flags. They are NaN if no node has coordinates."""
    latitude, longitude = (np.radians(_degrees(file, name)) for name in COORDINATES)
    points = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    is_placed, ends = ~np.isnan(points).any(axis=1), file.ends[wanted]
    if is_placed.any() and (unplaced := [file.called(node) for node in np.unique(ends[~is_placed[ends]])]):
        if not may_estimate:
            raise InputError(
                f"{file.path} has no latitude and longitude for {listing(unplaced)}, and no distance for their links; "
                "add either, or set network.estimate_places=true to put such a node amid its neighbours"
            )
        points = _amid_neighbours(points, is_placed, file.ends)
        file.notes.append(
            f"{file.path} has no coordinates for {listing(unplaced)}, so each was put amid its neighbours"
        )
    first, second = points[ends.T]
    return EARTH_KM * np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), (first * second).sum(axis=1))


def _degrees(file: GraphFile, name: str) -> Array:
    pattern, most = COORDINATES[name]
    degrees = np.full(len(file.names), np.nan)
    for title, cells in file.node_attributes().items():
        for node, cell in enumerate(cells if re.fullmatch(pattern, title, re.IGNORECASE) else []):
            try:
                degrees[node] = float(cell or degrees[node])
            except ValueError:
                degrees[node] = np.inf
            if abs(degrees[node]) > most:
                raise InputError(f"{file.path}: the {name} of {file.called(node)} must be in degrees, not {cell!r}")
    return degrees


def _amid_neighbours(points: Array, is_placed: Array, ends: Array) -> Array:
    """Each point that is not known is the mean of its neighbours', of which some may be unknown too."""
    links = undirected(len(points), *ends.T).astype(float)
    parts = connected_components(links)[1]
    sought = ~is_placed & np.isin(parts, parts[is_placed])
    rows, points = laplacian(links).tocsr()[sought], np.where(is_placed[:, None], points, 0)
    points[sought] = spsolve(rows[:, sought], -rows @ points)
    return points
