"""What a fit needs to know of each group's clones: counts, founders and noise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Floats, Ints

MAX_SIZE_FILTER = 5  # if no clone is this small, few are unseen


@dataclass(frozen=True)
class Tally:
    """Totals by group."""

    counts: Floats  # groups × libraries × states, sequenced cells
    weight: Floats  # the same shape: how many times each count enters the likelihood
    seen: Floats  # groups × samples: barcodes seen
    unseen: Floats  # by group: expected barcodes that were never seen, for each that was
    read: Floats  # groups × libraries: the chance that a sequenced cell's barcode is read

    @classmethod
    def stacked(cls, tallies: list[Tally]) -> Tally:
        """The groups of one after those of another."""
        return cls(*map(np.concatenate, zip(*(vars(tally).values() for tally in tallies), strict=True)))

    def take(self, rows: Ints | slice) -> Tally:
        return Tally(*(part[rows] for part in vars(self).values()))


def tally_groups(data: CloneCounts, group: Ints, n_groups: int) -> Tally:
    """Sum the clones of each group."""
    counts, seen = data.by_group(group, n_groups), data.founders_by_group(group, n_groups)
    members = np.bincount(group[group >= 0], minlength=n_groups)
    return Tally(
        counts,
        np.ones_like(counts),
        seen,
        np.zeros(n_groups) if data.totals else unseen_per_clone(data.sizes, group, members),
        np.ones(counts.shape[:2]),
    )


def tally_background(data: CloneCounts) -> Tally:
    """All cells as one group. Unbarcoded cells are taken to come from clones like the barcoded ones."""
    clones = tally_groups(data, np.zeros(len(data.clones), dtype=np.int64), 1)
    return replace(clones, counts=data.background[None], seen=data.background_founders()[None])


def unseen_per_clone(sizes: Floats, group: Ints, members: Ints) -> Floats:
    """Continue the falling numbers of small clones back to size zero, as the geometric law of a birth process does."""
    sizes, group = np.rint(sizes[group >= 0]), group[group >= 0]
    smallest = sizes.min()
    if not 1 <= smallest <= MAX_SIZE_FILTER:
        return np.zeros(len(members))
    at_edge = np.bincount(group[sizes == smallest], minlength=len(members))
    missing = at_edge * (ratio_of_small_clones(sizes, smallest) ** np.arange(1, smallest + 1)).sum()
    return missing / np.maximum(members, 1)


def ratio_of_small_clones(sizes: Floats, smallest: float) -> float:
    """How many times commoner a small clone is than one with another cell."""
    return float(np.clip(((sizes == smallest).sum() + 5) / ((sizes == smallest + 1).sum() + 5), 1, 4))
