"""An exact test of whether a clone has more cells of a fate than a random draw of its size would.

Cells are drawn within each library, so a clone that was seen only late is not thereby biased to mature fates. The
null is then a sum of hypergeometric counts; with one library, this is Fisher's exact test.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaln

from .._types import Floats, Ints, Labels
from .fate_counts import FateCounts

ALTERNATIVES = ("greater", "less", "two-sided")
MAX_CELLS = 20_000_000
MAX_TESTS = 20_000_000

_BLOCK = 2_000_000


@dataclass(frozen=True)
class FateBias:
    """Clones × fates results, for the clones that have cells."""

    clones: Labels
    fates: Labels
    size: Ints
    cells: Ints
    expected: Floats
    pval: Floats


def fate_bias(counts: FateCounts, fates: Ints, alternative: str) -> FateBias:
    """Test every clone for each of ``fates``, which index the states."""
    cells = counts.whole_cells(MAX_CELLS, "Load the counts of sequenced cells.")
    present, clone = np.unique(counts.clone, return_inverse=True)
    if len(present) * len(fates) > MAX_TESTS:
        raise ValueError(f"{len(present):,} clones × {len(fates)} fates is over {MAX_TESTS:,} tests. Select `fates=`.")
    library = np.unique(counts.library, return_inverse=True)[1]
    column = np.full(len(counts.states), len(fates))
    column[fates] = np.arange(len(fates))
    drawn = _sums(clone, library, cells, library.max() + 1)
    observed = _sums(clone, column[counts.state], cells, len(fates) + 1)[:, :-1]
    in_fate = _sums(library, column[counts.state], cells, len(fates) + 1)[:, :-1]
    total, size = drawn.sum(axis=0), drawn.sum(axis=1)
    log_factorial = gammaln(np.arange(total.max() + 1) + 1)

    # Clones of like size are tested together, so that little of each array is padding.
    pval, order_of_size = np.empty(observed.shape), np.frexp(size)[1]
    for power in np.unique(order_of_size):
        rows = np.flatnonzero(order_of_size == power)
        for block in np.array_split(rows, min(len(rows), 1 + len(rows) * len(fates) * 2 ** int(power) // _BLOCK)):
            null: Floats = np.ones((len(block), len(fates), 1))
            for lib in np.flatnonzero(drawn[block].any(axis=0)):
                sizes, index = np.unique(drawn[block, lib], return_inverse=True)
                pmf = _hypergeometric(sizes, in_fate[lib], total[lib], log_factorial)[index]
                null = _convolve(null, pmf)[..., : size[block].max() + 1]
            pval[block] = _tail(null, observed[block], alternative)
    expected = (drawn @ (in_fate / total[:, None])).astype(np.float32)
    labels = counts.clones[present], counts.states[fates]
    return FateBias(*labels, size.astype(np.int32), observed.astype(np.int32), expected, pval.clip(0, 1))


def _sums(row: Ints, column: Ints, cells: Ints, width: int) -> Ints:
    return np.bincount(row * width + column, cells, (row.max() + 1) * width).reshape(-1, width).astype(np.int64)


def _hypergeometric(sizes: Ints, in_fate: Ints, total: int, log_factorial: Floats) -> Floats:
    """Sizes × fates × counts probabilities."""

    def log_choose(n: Ints, k: Ints) -> Floats:
        possible = (k >= 0) & (k <= n)
        k = np.where(possible, k, 0)
        return np.where(possible, log_factorial[n] - log_factorial[k] - log_factorial[n - k], -np.inf)

    n, good, k = sizes[:, None, None], in_fate[:, None], np.arange(sizes.max() + 1)
    pmf = np.exp(log_choose(good, k) + log_choose(total - good, n - k) - log_choose(np.array(total), n))
    return pmf / pmf.sum(axis=2, keepdims=True)


def _convolve(first: Floats, second: Floats) -> Floats:
    """Along the last axis, term by term: a Fourier transform would lose the small tails."""
    long, short = sorted((first, second), key=lambda pmf: -pmf.shape[2])
    width = short.shape[2]
    windows = sliding_window_view(np.pad(long, ((0, 0), (0, 0), (width - 1, width - 1))), width, axis=2)
    return np.einsum("cfkj,cfj->cfk", windows, np.ascontiguousarray(short[..., ::-1]))


def _tail(null: Floats, observed: Ints, alternative: str) -> Floats:
    observed, count = observed[..., None], np.arange(null.shape[2])
    if alternative == "two-sided":
        return (null * (null <= np.take_along_axis(null, observed, axis=2) * (1 + 1e-7))).sum(axis=2)
    return (null * (count >= observed if alternative == "greater" else count <= observed)).sum(axis=2)
