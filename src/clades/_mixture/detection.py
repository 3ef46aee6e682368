"""Cells that the clones lack: those whose barcode was not read, and those of clones too small to be kept."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from .._clones.lineage import CloneCounts
from .._types import Floats
from . import lattice
from .likelihood import solve
from .posterior import Posterior

DROPPED_ERROR = 0.3  # of the log number of cells in dropped clones, which only the model tells
CHANCE_LEVEL = 1e-3  # a change in the share of barcoded cells counts if chance would give it more rarely than this


def dropped_cells(posterior: Posterior, by_type: bool = False) -> Floats:
    """Units × types × libraries: the cells that are expected in clones under the smallest size.

    One more chance of sequencing lifts exactly those clones over a size that lie just under it. So the derivative of
    the chance of at least ``j`` cells counts the cells in clones of exactly ``j``.
    """
    clones, problem, rates = posterior.clones, posterior.problem, posterior.rates
    (stop, places), masks = problem.library_places, np.eye(posterior.n_types) if by_type else np.ones((1, 1))
    cells = np.zeros((len(clones.in_unit), len(masks), len(stop)))
    filters = [lattice.of_filter(clones.course, len(cells), size) for size in range(1, problem.smallest)]
    for kind, mask in enumerate(masks[: len(masks) * bool(filters)]):
        tables = clones.tables(rates._replace(weight=rates.weight * mask), *posterior.sampling)
        for batches in filters:
            found = solve(clones.course, batches, tables, posterior.n_types, np.ones(len(cells)))
            by_log = (found.by_dish[:, 0, stop[:, None], places] * posterior.sampling[0]).sum(axis=2)
            cells[:, kind] += by_log * (found.chances.sum(axis=1) * clones.in_unit / posterior.seen)[:, None]
    return cells.clip(min=0) * (clones.sample[:, None] == problem.data.library_sample)[:, None]


def barcoded_shares(data: CloneCounts, dropped: Floats) -> Floats:
    """By library: the share of cells with a barcode, or its sample's mean where they differ only as chance would."""
    in_clones, everyone = data.barcoded.sum(axis=1), data.background.sum(axis=1)
    dropped = np.minimum(dropped, (everyone - in_clones).clip(min=0))
    shares = ((in_clones + dropped + 0.5) / (everyone + 0.5)).clip(max=1)
    sizes = data.matrix @ np.repeat(np.eye(len(shares)), len(data.states), axis=0)
    variance = (1 - shares + 0.01) * ((sizes**2).sum(axis=0) + 1) / (in_clones + 1) ** 2
    variance += (DROPPED_ERROR * dropped / (in_clones + dropped + 1)) ** 2
    for sample in np.unique(data.library_sample):
        own = data.library_sample == sample
        mean = np.average(np.log(shares[own]), weights=1 / variance[own])
        if not chdtrc(own.sum() - 1, ((np.log(shares[own]) - mean) ** 2 / variance[own]).sum()) < CHANCE_LEVEL:
            shares[own] = np.exp(mean)
    return shares


def highest_by_sample(data: CloneCounts, shares: Floats) -> Floats:
    """The share of founders with a barcode: the best that any of a sample's libraries shows."""
    highest = np.full(len(data.samples), 1e-9)
    np.maximum.at(highest, data.library_sample, shares)
    return highest
