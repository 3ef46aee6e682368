"""An exact test of whether a clone has more cells of a fate than a random draw of its size would.

Cells are drawn within each library, so a clone that was seen only late is not thereby biased to mature fates. The
null is then a sum of hypergeometric counts; with one library, this is Fisher's exact test.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit
from scipy import sparse

from .._parallel import progress
from .._types import Floats, Ints, Labels
from .fate_counts import FateCounts

ALTERNATIVES = ("greater", "less", "two-sided")
MAX_CELLS = 20_000_000
MAX_TESTS = 20_000_000

CELLS_AT_ONCE = 200_000  # between two chances to interrupt
# Counts that are less likely than a floor, beside the likeliest, are left out. Only tiny p-values need the second.
FLOORS = (1e-30, 1e-300)
NEGLIGIBLE = 1e-13  # of a sum
PEAK = 1e150  # the weight of the likeliest count, so that no product of two weights underflows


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
    drawn = sparse.csr_array((cells, (clone, library)))
    observed = _sums(clone, column[counts.state], cells, len(fates) + 1)
    in_fate = _sums(library, column[counts.state], cells, len(fates) + 1)
    observed, in_fate = observed[:, :-1].copy(), in_fate[:, :-1].copy()
    total, size = drawn.sum(axis=0), drawn.sum(axis=1)
    pval, first = np.empty(observed.shape), drawn.indptr.astype(np.int64)
    work = (drawn.indices.astype(np.int64), drawn.data, total, in_fate, ALTERNATIVES.index(alternative))
    buffers = np.empty((3, size.max() + 1))
    blocks = np.unique([0, *np.flatnonzero(np.diff(size.cumsum() // CELLS_AT_ONCE)) + 1, len(size)])
    for start, end in progress(pairwise(blocks), "Testing clones", len(blocks) - 1):
        _test(first[start : end + 1], observed[start:end], *work, *buffers, pval[start:end])
    expected = (drawn @ (in_fate / total[:, None])).astype(np.float32)
    labels = counts.clones[present], counts.states[fates]
    return FateBias(*labels, size.astype(np.int32), observed.astype(np.int32), expected, pval.clip(0, 1))


def _sums(row: Ints, column: Ints, cells: Ints, width: int) -> Ints:
    return np.bincount(row * width + column, cells, (row.max() + 1) * width).reshape(-1, width).astype(np.int64)


@njit(cache=True, nogil=True, error_model="numpy")
def _test(
    first: Ints,
    observed: Ints,
    library: Ints,
    drawn: Ints,
    total: Ints,
    in_fate: Ints,
    alternative: int,
    null: Floats,
    others: Floats,
    spare: Floats,
    pval: Floats,
) -> None:
    """Fill ``pval``. A clone has ``drawn`` cells in ``library`` at the entries from its ``first`` to the next's."""
    for clone in range(len(observed)):
        for fate in range(observed.shape[1]):
            seen = observed[clone, fate]
            for floor in FLOORS:
                low = high = first[0] * 0  # a literal 0 would compile `_add` twice
                null[0] = PEAK
                for entry in range(first[clone], first[clone + 1]):
                    n, cells = drawn[entry], total[library[entry]]
                    few, many = _hypergeometric(n, cells - in_fate[library[entry], fate], cells, floor, others)
                    low, high, largest = _add(null, low, high, others, few, many, n, floor, spare)
                    for k in range(low, high + 1):
                        null[k] = spare[k] * (PEAK / largest)
                level = null[seen] * (1 + 1e-7) if low <= seen <= high else 0.0
                tail = whole = 0.0
                for k in range(low, high + 1):
                    whole += null[k]
                    tail += null[k] * (k >= seen, k <= seen, null[k] <= level)[alternative]
                pval[clone, fate] = tail / whole
                if tail / whole * NEGLIGIBLE > floor:
                    break


@njit(cache=True, error_model="numpy")
def _hypergeometric(n: int, good: int, total: int, floor: float, out: Floats) -> tuple[int, int]:
    """Weigh each number of good cells among ``n`` that are drawn. Returns the least and the most that count."""
    low = high = (n + 1) * (good + 1) // (total + 2)
    out[low], rest = PEAK, total - good - n
    while high < n and high < good and out[high] > floor * PEAK:
        out[high + 1] = out[high] * ((good - high) * (n - high) / ((high + 1) * (rest + high + 1)))
        high += 1
    while low > 0 and low > -rest and out[low] > floor * PEAK:
        out[low - 1] = out[low] * (low * (rest + low) / ((good - low + 1) * (n - low + 1)))
        low -= 1
    return low, high


@njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _add(
    before: Floats, low: int, high: int, others: Floats, few: int, many: int, n: int, floor: float, out: Floats
) -> tuple[int, int, float]:
    """Weigh the sum of the count ``before`` and that of ``n`` more cells, of which ``others`` are not of the fate.

    A Fourier transform would lose the small tails. But the terms of each sum have one peak, which moves only
    forward from one sum to the next, so only a narrow band around it is added up. Returns the least and the most that
    count, and the largest weight.
    """
    least, most, largest = high + n + 1, low, 0.0
    left = peak = right = low
    for k in range(low + n - many, high + n - few + 1):
        shift = n - k
        left, end = max(left, few - shift), min(high, many - shift)
        peak = max(peak, left)
        while peak < end and before[peak + 1] * others[peak + 1 + shift] > before[peak] * others[peak + shift]:
            peak += 1
        top = before[peak] * others[peak + shift]
        if top < floor * PEAK * PEAK:
            continue
        while before[left] * others[left + shift] < NEGLIGIBLE * top:
            left += 1
        right = max(right, peak)
        while right < end and before[right] * others[right + shift] > NEGLIGIBLE * top:
            right += 1
        weight, own, other = 0.0, np.uint64(left), np.uint64(left + shift)  # unsigned, or the loop is not vectorised
        for i in range(np.uint64(right - left + 1)):
            weight += before[own + i] * others[other + i]
        out[k], least, most, largest = weight, min(least, k), k, max(largest, weight)
    return least, most, largest
