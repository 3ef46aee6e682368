"""How much clones differ, as single numbers that a null distribution can be built for."""

from __future__ import annotations

import numpy as np
from scipy.special import xlogy

from .._types import Floats, Ints
from .lineage import CloneCounts


def fate_agreement(data: CloneCounts) -> float:
    """The chance that two sister cells of one library share a state, less the chance for any two of its cells."""
    n_libraries, n_states = data.background.shape
    cells = data.matrix.tocoo()
    units, unit = np.unique(cells.row.astype(np.int64) * n_libraries + cells.col // n_states, return_inverse=True)
    size, same = np.bincount(unit, cells.data), np.bincount(unit, cells.data * (cells.data - 1))
    shares = data.barcoded / data.barcoded.sum(axis=1, keepdims=True).clip(min=1)
    by_chance, pairs = (shares**2).sum(axis=1)[units % n_libraries], size * (size - 1)
    return float(np.mean(same[size > 1] / pairs[size > 1] - by_chance[size > 1])) if (size > 1).any() else 0.0


def size_inequality(data: CloneCounts) -> float:
    """The squared coefficient of variation of clone sizes, beyond what sampling adds."""
    sizes = data.sizes[data.sizes > 0]
    return float(np.mean(sizes * (sizes - 1)) / np.mean(sizes) ** 2 - 1) if len(sizes) else 0.0


def size_profile(data: CloneCounts) -> Floats:
    """The mean and spread of log clone size, and the libraries that a clone is seen in: nothing about states."""
    cells, sizes = data.matrix.tocoo(), np.log(data.sizes[data.sizes > 0])
    if not len(sizes):
        return np.zeros(3)
    sightings = np.unique(cells.row.astype(np.int64) * len(data.background) + cells.col // len(data.states))
    return np.array([sizes.mean(), sizes.std(), len(sightings) / len(sizes)])


def between_groups(data: CloneCounts, group: Ints, *, sizes: bool = True) -> float:
    """The deviance, for each cell, of the groups' totals from what the average clone would give.

    Shares of the states are compared within a time and, with ``sizes``, numbers of cells within a library.
    """
    n_groups = group.max() + 1
    counts = data.by_group(group, n_groups)
    clones, cells = data.founders_by_group(group, n_groups)[:, data.library_sample], counts.sum(axis=2)
    by_time = data.at_nearest_time(counts, data.times)
    shares = by_time.sum(axis=0) / by_time.sum(axis=(0, 2)).clip(min=1)[:, None]
    in_size = _log_ratio(cells, cells.sum(axis=0) * clones / clones.sum(axis=0).clip(min=1))
    return (
        2 * (sizes * in_size + _log_ratio(by_time, by_time.sum(axis=2, keepdims=True) * shares)) / float(counts.sum())
    )


def _log_ratio(observed: Floats, expected: Floats) -> float:
    return float(xlogy(observed, observed / expected.clip(min=1e-300)).sum())
