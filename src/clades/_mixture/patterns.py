"""Clones as patterns: lists of a few sequenced cells, each named by its stop and place.

The cost of a pattern's likelihood grows as up to 3ⁿ in its ``n`` cells, so large clones are thinned. Each cell gets a
uniform mark, and those with the ``n`` smallest are kept. If the last of these marks is ``q``, the likelihood of what is
kept is that of a clone whose cells were sequenced with ``q`` times the chance. So ``q`` carries the clone's size.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaincinv

from .._types import Floats, Ints

NO_CELL = -1
LEVELS_IN_A_HALVING = 2  # q is rounded, so that clones share the parts of their patterns


@dataclass(frozen=True)
class Patterns:
    """Distinct patterns, ordered so that neighbours have much in common."""

    cells: Ints  # patterns × n, descending and padded with NO_CELL; a cell is stop × places + place
    kept: Floats  # q
    unit: Ints  # the group and sample of its clones
    of_clones: sparse.csr_array  # clones × patterns: each of a clone's thinnings has an equal share

    def take(self, rows: Ints) -> Patterns:
        return Patterns(self.cells[rows], self.kept[rows], self.unit[rows], self.of_clones[:, rows])


def thin(
    counts: sparse.csr_array, unit: Ints, n_places: int, n_cells: int, n_thinnings: int, rng: np.random.Generator
) -> Patterns:
    """The patterns of clones × (stop, place) ``counts``; those of ``n_cells`` or more are thinned several times."""
    ends = np.cumsum(counts.data.astype(np.int64))
    bounds = np.append(0, ends)[counts.indptr]
    copies = np.where(np.diff(bounds) >= n_cells, n_thinnings, 1)
    clone = np.repeat(np.arange(len(copies)), copies)
    size, turn = np.diff(bounds)[clone], np.arange(len(clone)) - (np.cumsum(copies) - copies)[clone]
    large = size >= n_cells

    picked, level = np.tile(np.arange(n_cells), (len(clone), 1)), np.zeros(len(clone), dtype=np.int64)
    picked[large] = _without_replacement(size[large], n_cells, rng)
    quantile = (turn[large] + rng.random(large.sum())) / n_thinnings
    level[large] = np.rint(-LEVELS_IN_A_HALVING * np.log2(betaincinv(n_cells, size[large] - n_cells + 1, quantile)))
    entry = np.searchsorted(ends, bounds[clone, None] + picked, side="right").clip(max=len(ends) - 1)
    cells = -np.sort(-np.where(picked < size[:, None], counts.indices[entry], NO_CELL), axis=1)

    # Patterns with the same places at the last stop share the most parts.
    keys = np.column_stack([unit[clone], level, np.where(cells < 0, cells, cells % n_places)[:, 0], cells])
    order = np.lexsort(keys.T[::-1])
    is_new = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
    first = order[is_new]
    of_clones = sparse.csr_array((1 / copies[clone[order]], (clone[order], np.cumsum(is_new) - 1)))
    return Patterns(cells[first], 0.5 ** (level[first] / LEVELS_IN_A_HALVING), unit[clone[first]], of_clones)


def _without_replacement(size: Ints, n: int, rng: np.random.Generator) -> Ints:
    """For each ``size``, ``n`` different numbers below it, by Floyd's method."""
    picked = np.empty((len(size), n), dtype=np.int64)
    for i in range(n):
        top = size - n + i
        drawn = rng.integers(top + 1)
        picked[:, i] = np.where((picked[:, :i] == drawn[:, None]).any(axis=1), top, drawn)
    return picked
