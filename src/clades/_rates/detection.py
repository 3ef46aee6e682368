"""The chance that a cell's barcode is read, which may change with time without any change in growth."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from .._clones.lineage import CloneCounts
from .._types import Floats
from .tally import MAX_SIZE_FILTER, ratio_of_small_clones

DROPPED_ERROR = 0.3  # of the log number of cells in dropped clones, as a fitted mixture gives it
ROUGH_ERROR = 1.0  # and as the sizes of the other clones do
CHANCE_LEVEL = 1e-3  # a change in the share of barcoded cells counts if chance would give it more rarely than this


def barcoded_shares(data: CloneCounts, dropped: Floats, error: float = DROPPED_ERROR) -> Floats:
    """By library: the share of cells with a barcode, or its sample's mean where they differ only as chance would."""
    in_clones, everyone = data.barcoded.sum(axis=1), data.background.sum(axis=1)
    dropped = np.minimum(dropped, (everyone - in_clones).clip(min=0))
    shares = ((in_clones + dropped + 0.5) / (everyone + 0.5)).clip(max=1)
    sizes = data.matrix @ np.repeat(np.eye(len(shares)), len(data.states), axis=0)
    variance = (1 - shares + 0.01) * ((sizes**2).sum(axis=0) + 1) / (in_clones + 1) ** 2
    variance += (error * dropped / (in_clones + dropped + 1)) ** 2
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


def detection(data: CloneCounts, shares: Floats) -> Floats:
    """By library: the chance that a barcode is read, over that in the best library of its sample."""
    return shares / highest_by_sample(data, shares)[data.library_sample]


def dropped_by_size(data: CloneCounts) -> Floats:
    """By library: the cells of clones too small to be kept, taken to be spread as the smallest that were kept are."""
    sizes = np.rint(data.sizes)
    smallest = sizes[sizes > 0].min(initial=np.inf)
    if smallest > MAX_SIZE_FILTER:
        return np.zeros(len(data.background))
    smaller = np.arange(1, smallest)
    cells = smaller @ ratio_of_small_clones(sizes, smallest) ** (smallest - smaller) / smallest
    return cells * data.take(sizes == smallest).barcoded.sum(axis=1)
