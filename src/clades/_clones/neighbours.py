"""Exact nearest neighbours, with nothing to compile."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Ints

TREE_DIMENSIONS = 6  # beyond this, a k-d tree is no faster than comparing every pair
BLOCK_ENTRIES = 1_000_000
BUNDLE = 16


def nearest(queries: Floats, points: Floats, k: int) -> tuple[Ints, Floats]:
    """Queries × k: the nearest ``points`` and their distances, nearest first."""
    if points.shape[1] <= TREE_DIMENSIONS and len(queries) * len(points) > BLOCK_ENTRIES:
        from scipy.spatial import KDTree

        distance, index = KDTree(points).query(queries, k=np.arange(1, k + 1))
        return index, distance
    centre = points.mean(axis=0, dtype=float)
    points, queries = points - centre, queries - centre
    # |q - p|² less |q|², which is the same along a row, as one matrix product.
    right = np.vstack([-2 * points.T, (points**2).sum(axis=1)])
    left = np.column_stack([queries, np.ones(len(queries))])
    index, squared = np.empty((len(queries), k), dtype=np.int64), np.empty((len(queries), k))
    step = max(BLOCK_ENTRIES // len(points), 16)
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        block = left[rows] @ right
        index[rows] = _smallest(block, k)
        squared[rows] = np.take_along_axis(block, index[rows], axis=1)
    order = np.argsort(squared, axis=1)
    squared = np.take_along_axis(squared, order, axis=1) + (queries**2).sum(axis=1, keepdims=True)
    return np.take_along_axis(index, order, axis=1), np.sqrt(squared.clip(min=0))


def _smallest(block: Floats, k: int) -> Ints:
    """The columns of each row's ``k`` smallest values, in no order."""
    n_bundles, spare = divmod(block.shape[1], BUNDLE)
    if n_bundles < 5 * k:
        return np.argpartition(block, k - 1, axis=1)[:, :k]
    # Minima are far cheaper than a partition, and the k smallest values lie in the k bundles of the lowest minima.
    minima = block[:, spare:].reshape(len(block), BUNDLE, n_bundles).min(axis=1)
    members = spare + _smallest(minima, k)[:, :, None] + n_bundles * np.arange(BUNDLE)
    candidates = np.hstack([np.tile(np.arange(spare), (len(block), 1)), members.reshape(len(block), -1)])
    return np.take_along_axis(candidates, _smallest(np.take_along_axis(block, candidates, axis=1), k), axis=1)
