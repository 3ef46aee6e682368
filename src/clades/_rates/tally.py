"""What a fit needs to know of each group's clones: counts, founders and noise."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Floats, Ints

MIN_DISPERSION = 1e-3
MAX_SIZE_FILTER = 5  # if no clone is this small, few are unseen


@dataclass(frozen=True)
class Tally:
    """Totals by group."""

    counts: Floats  # groups × libraries × states, sequenced cells
    weight: Floats  # same shape: one over the dispersion; zero for what must not count
    seen: Floats  # groups × samples: barcodes seen
    unseen: Floats  # by group: expected log of founders over barcodes seen
    noise_known: bool  # whether the dispersion was measured between clones


def tally_groups(data: CloneCounts, group: Ints, n_groups: int) -> Tally:
    """Sum the clones of each group."""
    counts, seen = data.by_group(group, n_groups), seen_founders(data, group, n_groups)
    members = np.bincount(group[group >= 0], minlength=n_groups)
    if data.totals or members.max() < 2:
        return Tally(counts, np.ones_like(counts), seen, np.zeros(n_groups), noise_known=False)
    squares = replace(data, matrix=data.matrix.power(2)).by_group(group, n_groups)
    weight = 1 / _dispersion(counts, squares, seen[:, data.library_sample])
    return Tally(counts, weight, seen, _unseen(data.sizes, group, members), noise_known=True)


def tally_background(data: CloneCounts) -> Tally:
    """All cells as one group, whose unbarcoded cells are taken to come from clones like the barcoded ones."""
    clones = tally_groups(data, np.zeros(len(data.clones), dtype=np.int64), 1)
    return replace(clones, counts=data.background[None], seen=data.background_founders()[None])


def seen_founders(data: CloneCounts, group: Ints, n_groups: int, weight: Floats | float = 1.0) -> Floats:
    """Groups × samples: the barcodes seen, each counted ``weight`` times."""
    n_samples = len(data.samples)
    seen = np.bincount((group + 1) * n_samples + data.clone_sample, data.founders * weight, (n_groups + 1) * n_samples)
    return seen[n_samples:].reshape(n_groups, n_samples)


def _dispersion(counts: Floats, squares: Floats, clones: Floats) -> Floats:
    """Variance over mean of each total. Sister cells come in lumps, so it is often far above Poisson's 1."""
    n = clones[..., None]
    usable = counts * (n > 1)
    variance = (squares - counts**2 / np.maximum(n, 1)).clip(min=0) * n / np.maximum(n - 1, 1) * (n > 1)
    how = os.environ.get("DISP", "gl")
    overall = variance.sum() / usable.sum()
    by_library = (variance.sum(axis=(0, 2)) + overall) / (usable.sum(axis=(0, 2)) + 1)
    k = 5
    by_group = (variance.sum(axis=2) + k * by_library**2) / (usable.sum(axis=2) + k * by_library + 1e-12)
    by_state = (variance.sum(axis=0) + k * by_library[:, None]) / (usable.sum(axis=0) + k)
    if how == "one":
        result = overall
    elif how == "l":
        result = by_library[:, None]
    elif how == "gl":
        result = by_group[..., None]
    elif how == "ls":
        result = by_state
    else:
        factor = ((variance / (by_state + 1e-12)).sum(axis=2) + 20) / (usable.sum(axis=2) + 20)
        result = by_state * factor[..., None]
    return np.broadcast_to(np.maximum(result, MIN_DISPERSION), counts.shape)


def _unseen(sizes: Floats, group: Ints, members: Ints) -> Floats:
    """Continue the falling numbers of small clones back to size zero, as the geometric law of a birth process does."""
    sizes, group = np.rint(sizes[group >= 0]), group[group >= 0]
    smallest = sizes.min()
    if not 1 <= smallest <= MAX_SIZE_FILTER:
        return np.zeros(len(members))
    at_edge = np.bincount(group[sizes == smallest], minlength=len(members))
    ratio = np.clip((at_edge.sum() + 5) / ((sizes == smallest + 1).sum() + 5), 1, 4)
    missing = at_edge * (ratio ** np.arange(1, smallest + 1)).sum()
    return np.log1p(missing / np.maximum(members, 1))
