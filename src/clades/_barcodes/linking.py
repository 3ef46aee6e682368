"""Finding the clones that have many barcodes, of which each cell shows only a few.

Two cells of such a clone often share no barcode, so their sets cannot be compared. Its barcodes still give it away:
each is found with the others, and every pair about as often as if they were drawn at random.
"""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy import sparse

from .._types import Ints
from .joining import Index

_MIN_BARCODES = 4
_MAX_BARCODES = 300
_MIN_CELLS = 2
_SELDOM = 0.6  # where cells show more of their clone's barcodes than this, their sets can be compared


def linked_barcodes(has: sparse.csr_array) -> Ints:
    """For each barcode of such a clone, the first of that clone's; for others, itself. ``has`` is cells × barcodes."""
    by_barcode = has.tocsc()
    index = tuple(a.astype(np.int64) for a in (has.indptr, has.indices, by_barcode.indptr, by_barcode.indices))
    return _link(index, np.argsort(-np.diff(by_barcode.indptr), kind="stable"))


def as_one(has: sparse.csr_array, first: Ints) -> sparse.csr_array:
    """Cells × barcodes, with the linked barcodes of a clone as one. A cell with little of a clone has none of it."""
    held = sparse.csr_array((has.data, first[has.indices], has.indptr), has.shape, copy=True)
    held.sum_duplicates()
    in_cell = np.repeat(np.diff(has.indptr), np.diff(held.indptr))
    is_linked = np.bincount(first, minlength=len(first))[held.indices] > 1
    held.data = (~is_linked | (3 * held.data > in_cell) | (held.data > 1)).astype(has.dtype)
    held.eliminate_zeros()
    return held


@njit(cache=True, nogil=True)
def _link(index: Index, order: Ints) -> Ints:
    n_cells = np.diff(index[2])
    first, done = np.arange(len(order)), np.zeros(len(order), np.bool_)
    in_cell, tally = np.zeros(len(index[0]) - 1, np.int64), np.zeros(len(order), np.int64)
    for seed in order:
        if done[seed] or n_cells[seed] < 2 * _MIN_CELLS:
            continue
        members = _grow(index, seed, done, in_cell, tally)
        if len(members) < _MIN_BARCODES:
            continue
        members, seen = _mixing(index, members, in_cell, tally)
        if len(members) >= _MIN_BARCODES:
            done[members] = True
            if seen < _SELDOM:
                first[members] = members.min()
    return first


@njit(cache=True, nogil=True)
def _cells_with(index: Index, members: Ints, in_cell: Ints) -> Ints:
    """The cells that have a member. It leaves in ``in_cell`` how many each has, for the caller to clear."""
    cell_start, cells = index[2], index[3]
    found = []
    for b in members:
        for cell in cells[cell_start[b] : cell_start[b + 1]]:
            if in_cell[cell] == 0:
                found.append(cell)
            in_cell[cell] += 1
    return np.array(found)


@njit(cache=True, nogil=True)
def _grow(index: Index, seed: int, done: Ints, in_cell: Ints, tally: Ints) -> Ints:
    """The barcodes around ``seed`` that are each found with the others about as often as the rest are."""
    start, barcodes, cell_start, _ = index
    members = np.array([seed])
    for _ in range(8):
        cells = _cells_with(index, members, in_cell)
        near = []
        for cell in cells:
            for b in barcodes[start[cell] : start[cell + 1]]:
                if not done[b] and in_cell[cell] > (members[min(np.searchsorted(members, b), len(members) - 1)] == b):
                    if tally[b] == 0:
                        near.append(b)
                    tally[b] += 1
        in_cell[cells] = 0
        others = np.sort(np.array(near))
        together = tally[others]
        tally[others] = 0
        share = together / (cell_start[others + 1] - cell_start[others])
        usual = (share * together).sum() / max(together.sum(), 1)
        grown = others[(together >= _MIN_CELLS) & (share >= 0.6 * usual)]
        if len(members) == 1:
            grown = np.sort(np.append(grown, seed))
        if len(grown) == len(members) and (grown == members).all():
            return members
        if not 2 < len(grown) <= _MAX_BARCODES:
            break
        members = grown
    return members[:0]


@njit(cache=True, nogil=True)
def _mixing(index: Index, members: Ints, in_cell: Ints, place: Ints) -> tuple[Ints, float]:
    """The members that mix freely with the others, and the share of them that a cell shows.

    Barcodes of two clones that merely share a third are hardly ever found together, and so fail.
    """
    start, barcodes = index[0], index[1]
    cells = _cells_with(index, members, in_cell)
    in_cell[cells] = 0
    k = len(members)
    place[members] = np.arange(1, k + 1)
    together = np.zeros((k + 1, k + 1))
    for cell in cells:
        for a in barcodes[start[cell] : start[cell + 1]]:
            for b in barcodes[start[cell] : start[cell + 1]]:
                together[place[a], place[b]] += 1
    place[members] = 0
    together = together[1:, 1:].copy()
    n = np.diag(together).copy()
    apart = 1 - np.eye(k)
    chance = np.outer(n, n) * apart
    expected = chance * (together * apart).sum() / chance.sum()
    met, should = (together >= np.maximum(1, expected / 3)) * apart, 1 - np.exp(-expected)
    mixes = met.sum(axis=1) >= 0.7 * should.sum(axis=1) - 0.5
    if met.sum() < 0.75 * should.sum():
        mixes[:] = False
    return members[mixes], n.sum() / (len(cells) * k)
