"""Joining cells into clones by the overlap of their sets of barcodes.

Each clone forms around one set, its centre, and cells are compared with centres and never with each other. A cell
that bridges two clones therefore cannot chain them together.
"""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy import sparse

from .._types import Bools, Floats, Ints

NO_BARCODE = -1
SEVERAL_CLONES = -2
LENIENT = 0.5  # up to this Jaccard index, a clone also takes the cells that hold only a part of its barcodes

Index = tuple[Ints, Ints, Ints, Ints]  # the barcodes of each set, then the sets of each barcode, both compressed


def stray_barcodes(has: sparse.csr_array, min_consistency: float) -> Bools:
    """Barcodes in unrelated cells: too few of their cells agree on another barcode, or on having no other."""
    cells = has.sum(axis=0)
    together = (has.T @ has).tocoo()
    partners = together.row != together.col
    agreeing = has.T @ (np.diff(has.indptr) == 1).astype(together.dtype)
    np.maximum.at(agreeing, together.row[partners], together.data[partners])
    return agreeing < min_consistency * cells


def join_cells(has: sparse.csr_array, min_jaccard: float) -> tuple[Ints, sparse.csr_array]:
    """Each cell's clone, ``NO_BARCODE`` or ``SEVERAL_CLONES``, and clones × barcodes centres, from cells × barcodes."""
    has.sort_indices()
    rows = np.flatnonzero(np.diff(has.indptr))
    barcodes = has.indices.astype(">u4")  # sorts by barcode, so that the order of the cells does not matter
    keys = np.array([barcodes[has.indptr[i] : has.indptr[i + 1]].tobytes() for i in rows], dtype=object)
    _, first, inverse, cells = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    sets = has[rows[first]]
    by_barcode = sets.tocsc()
    index = tuple(a.astype(np.int64) for a in (sets.indptr, sets.indices, by_barcode.indptr, by_barcode.indices))
    order = np.argsort(-_typicality(index, cells).round(9), kind="stable")
    centre = _assign(index, _claim(index, cells, order, float(min_jaccard)), float(min_jaccard))
    centres = np.unique(centre[centre >= 0])
    clone = np.full(has.shape[0], NO_BARCODE)
    clone[rows] = np.where(centre >= 0, np.searchsorted(centres, centre), SEVERAL_CLONES)[inverse]
    return clone, sets[centres]


@njit(cache=True, nogil=True)
def _overlapping(index: Index, s: int, scratch: Ints) -> tuple[Ints, Ints, Floats]:
    """The sets that overlap set ``s``, the barcodes that each shares with it, and their Jaccard index."""
    start, barcodes, set_start, sets = index
    n = 0
    for b in barcodes[start[s] : start[s + 1]]:
        for other in sets[set_start[b] : set_start[b + 1]]:
            if scratch[0, other] == 0:
                scratch[1, n] = other
                n += 1
            scratch[0, other] += 1
    others, shared, jaccard = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        other = others[i] = scratch[1, i]
        shared[i], scratch[0, other] = scratch[0, other], 0
        jaccard[i] = shared[i] / (start[s + 1] - start[s] + start[other + 1] - start[other] - shared[i])
    return others, shared, jaccard


@njit(cache=True, nogil=True)
def _typicality(index: Index, cells: Ints) -> Floats:
    """How many cells resemble each set. Squaring keeps a doublet below the two clones that it is made of."""
    scratch, score = np.zeros((2, len(cells)), np.int64), np.zeros(len(cells))
    for s in range(len(cells)):
        others, _, jaccard = _overlapping(index, s, scratch)
        for i in range(len(others)):
            score[s] += cells[others[i]] * jaccard[i] ** 2
    return score


@njit(cache=True, nogil=True)
def _is_doublet(index: Index, centre: Ints, others: Ints, shared: Ints) -> bool:
    """Whether a set holds most of the barcodes of two centres that have none in common."""
    start, barcodes = index[0], index[1]
    held = [o for i, o in enumerate(others) if centre[o] == o and 2 * shared[i] > start[o + 1] - start[o]]
    for first in held:
        for second in held:
            common = 0
            for a in barcodes[start[first] : start[first + 1]]:
                for b in barcodes[start[second] : start[second + 1]]:
                    common += a == b
            if common == 0:
                return True
    return False


@njit(cache=True, nogil=True)
def _claim(index: Index, cells: Ints, order: Ints, min_jaccard: float) -> Ints:
    """The centre that first claims each set. Unclaimed sets become centres, the most typical first."""
    start, barcodes, set_start, _ = index
    scratch, centre = np.zeros((2, len(cells)), np.int64), np.full(len(cells), -1)
    # A clone also owns a barcode that its centre lacks, if the cells with it hold most of the centre on average.
    owner, support = np.full(len(set_start) - 1, -1), np.zeros(len(set_start) - 1, np.int64)
    total = np.zeros(len(owner), np.int64)
    for s in range(len(cells)):
        for b in barcodes[start[s] : start[s + 1]]:
            total[b] += cells[s]
    for last_round in (False, True):
        for s in order:
            if centre[s] >= 0:
                continue
            mine = barcodes[start[s] : start[s + 1]]
            for a in mine:
                owned = 0
                for b in mine:
                    owned += owner[b] == owner[a]
                if owner[a] >= 0 and 2 * owned > len(mine) and min_jaccard <= LENIENT:
                    centre[s] = owner[a]
            if centre[s] >= 0:
                continue
            others, shared, jaccard = _overlapping(index, s, scratch)
            # A set that holds a whole centre may be a doublet with a clone that has yet to form, so it waits.
            waits = False
            for i, other in enumerate(others):
                waits |= centre[other] == other and shared[i] == start[other + 1] - start[other]
            # Doublets are rare. Where only the overlap counts, a set that outnumbers one of its parts is a clone.
            common = cells[others] >= (0 if min_jaccard <= LENIENT else cells[s])
            if (waits and not last_round) or _is_doublet(index, centre, others[common], shared[common]):
                continue
            for i, other in enumerate(others):
                is_part = min_jaccard <= LENIENT and shared[i] == start[other + 1] - start[other]
                if centre[other] < 0 and (jaccard[i] >= min_jaccard or is_part):
                    centre[other] = s
                for b in barcodes[start[other] : start[other + 1]]:
                    support[b] += cells[other] * (len(mine) if centre[other] == s else shared[i])
            for other in others:
                for b in barcodes[start[other] : start[other + 1]]:
                    if owner[b] < 0 and 2 * support[b] > total[b] * len(mine):
                        owner[b] = s
                    support[b] = 0
    return centre


@njit(cache=True, nogil=True)
def _assign(index: Index, centre: Ints, min_jaccard: float) -> Ints:
    """With all centres known, each set's nearest, or -1 where it fits several."""
    start = index[0]
    scratch, result = np.zeros((2, len(centre)), np.int64), centre.copy()
    for s in range(len(centre)):
        if centre[s] == s:
            continue
        others, shared, jaccard = _overlapping(index, s, scratch)
        best, tied, inside = 0.0, False, 0
        for i, other in enumerate(others):
            if centre[other] == other:
                inside += shared[i] == start[s + 1] - start[s]
                if jaccard[i] >= min_jaccard and jaccard[i] >= best:
                    best, tied, result[s] = jaccard[i], jaccard[i] == best, other
        if tied or inside > 1 or _is_doublet(index, centre, others, shared):
            result[s] = -1
    return result
