"""Exact nearest neighbours."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Ints

TREE_DIMENSIONS = 6  # beyond this, a k-d tree is no faster than comparing every pair


def nearest(queries: Floats, points: Floats, k: int) -> tuple[Ints, Floats]:
    """Queries × k: the nearest ``points`` and their distances, nearest first."""
    from sklearn.neighbors import NearestNeighbors

    if not len(queries):
        return np.empty((0, k), dtype=np.int64), np.empty((0, k))
    centre = points.mean(axis=0, dtype=float)  # far from the origin, distances from products lose their digits
    search = NearestNeighbors(n_neighbors=k, algorithm="kd_tree" if points.shape[1] <= TREE_DIMENSIONS else "brute")
    distance, index = search.fit(points - centre).kneighbors(queries - centre)
    return index, distance
