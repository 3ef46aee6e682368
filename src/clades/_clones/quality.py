"""Sizes, diversity and reproducibility of clones."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from .._types import Floats, Ints
from .lineage import Lineage


def cells_by(cells: Lineage, row: Ints, column: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Cells for each pair of codes. Unlike ``Lineage.counts``, it needs no state, and so keeps cells without one."""
    known = (row >= 0) & (column >= 0) & (cells.weight > 0)
    return sparse.csr_array((cells.weight[known], (row[known], column[known])), shape)


def diversity(sizes: Floats, depth: float) -> dict[str, float]:
    """Measures of one sample of clone sizes. ``rarefied`` is the clones expected among ``depth`` of its cells."""
    n = sizes.sum()
    share, rest = sizes / n, n - sizes
    can_miss = rest[rest >= depth]
    missed = np.exp(gammaln(can_miss + 1) - gammaln(can_miss - depth + 1) - gammaln(n + 1) + gammaln(n - depth + 1))
    return {
        "cells": n,
        "clones": len(sizes),
        "rarefied": len(sizes) - missed.sum(),
        "shannon": np.exp(-share @ np.log(share)),
        "simpson": 1 / (share @ share),
        "largest_share": share.max(),
        "coverage": 1 - (np.rint(sizes) == 1).sum() / n,
    }


def sister_votes(counts: sparse.csr_array, clone: Ints) -> tuple[Floats, Floats]:
    """For clones seen in several wells: how often a well has each main fate, and how often two wells both have it.

    ``counts`` has a row of cells by fate for each clone and well, and ``clone`` gives each row's clone. A tie for
    the commonest fate is split evenly, as a draw by lot would on average.
    """
    _, clone, wells = np.unique(clone, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(wells[clone] > 1)
    table, (_, clone, wells) = counts[rows].toarray(), np.unique(clone[rows], return_inverse=True, return_counts=True)
    votes = (table == table.max(axis=1, keepdims=True)).astype(float)
    votes /= votes.sum(axis=1, keepdims=True)
    member = sparse.csr_array((np.ones(len(rows)), (clone, np.arange(len(rows)))), (len(wells), len(rows)))
    sums, wells = member @ votes, wells[:, None]
    return sums / wells, (sums**2 - member @ votes**2) / (wells * (wells - 1))


def ratio_with_interval(top: Floats, bottom: Floats) -> tuple[float, float, float]:
    """A ratio of sums over clones, and Wilson's 95% interval at the sample size that its variance implies."""
    p = top.sum() / bottom.sum()
    variance = ((top - p * bottom) ** 2).sum() / bottom.sum() ** 2
    n = p * (1 - p) / variance if variance > 1e-12 else bottom.sum()
    pull = 1.96**2 / n
    half = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return p, max((p + pull / 2 - half) / (1 + pull), 0), min((p + pull / 2 + half) / (1 + pull), 1)
