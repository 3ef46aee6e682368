"""Finding the clones that have many barcodes, of which each cell shows only a few.

Two cells of such a clone often share no barcode, so their sets cannot be compared. Its barcodes still give it away:
each is found with the others, and every pair about as often as if they were drawn at random.
"""

from __future__ import annotations

from math import exp
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from .._types import Ints
from .joining import Index

_MIN_BARCODES = 4
_MAX_BARCODES = 300
_MIN_CELLS = 2
_SELDOM = 0.6  # where cells show more of their clone's barcodes than this, their sets can be compared


class _Scratch(NamedTuple):
    """Room to work in. The kernels are plain loops over it, since numba takes seconds to compile array expressions."""

    cells: Ints  # a list: those with a member
    in_cell: Ints  # by cell: how many members it has
    members: Ints  # a list of barcodes
    near: Ints  # a list: the barcodes that are found with a member
    place: Ints  # by barcode: 1 + where it stands among the members, or 0
    tally: Ints  # by barcode: in how many cells it is found with a member
    done: Ints  # by barcode: whether it is in a clone


def linked_barcodes(has: sparse.csr_array) -> Ints:
    """For each barcode of such a clone, the first of that clone's; for others, itself. ``has`` is cells × barcodes."""
    by_barcode = has.tocsc()
    index = tuple(a.astype(np.int64) for a in (has.indptr, has.indices, by_barcode.indptr, by_barcode.indices))
    n_cells, first = np.diff(by_barcode.indptr), np.arange(has.shape[1])
    seeds = np.argsort(-n_cells, kind="stable")[: (n_cells >= 2 * _MIN_CELLS).sum()]
    _link(index, seeds, _Scratch(*np.zeros((2, has.shape[0]), np.int64), *np.zeros((5, len(first)), np.int64)), first)
    return first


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
def _link(index: Index, seeds: Ints, scratch: _Scratch, first: Ints) -> None:
    members = scratch.members
    for seed in seeds:
        k = 0 if scratch.done[seed] else _grow(index, seed, scratch)
        if k < _MIN_BARCODES:
            continue
        k, seen = _mixing(index, k, scratch)
        if k < _MIN_BARCODES:
            continue
        lowest = members[0]
        for i in range(k):
            scratch.done[members[i]], lowest = 1, min(lowest, members[i])
        for i in range(k if seen < _SELDOM else 0):
            first[members[i]] = lowest


@njit(cache=True, nogil=True)
def _mark(index: Index, k: int, scratch: _Scratch) -> int:
    """Fill in ``place``, ``in_cell`` and ``cells`` for the first ``k`` members, and return the number of cells."""
    cell_start, cells, n = index[2], index[3], 0
    for i in range(k):
        b = scratch.members[i]
        scratch.place[b] = i + 1
        for j in range(cell_start[b], cell_start[b + 1]):
            if scratch.in_cell[cells[j]] == 0:
                scratch.cells[n] = cells[j]
                n += 1
            scratch.in_cell[cells[j]] += 1
    return n


@njit(cache=True, nogil=True)
def _unmark(k: int, n_cells: int, scratch: _Scratch) -> None:
    for i in range(k):
        scratch.place[scratch.members[i]] = 0
    for i in range(n_cells):
        scratch.in_cell[scratch.cells[i]] = 0


@njit(cache=True, nogil=True)
def _grow(index: Index, seed: int, scratch: _Scratch) -> int:
    """Make members of the barcodes around ``seed`` that are each found with the others about as often as the rest are.

    Returns their number, or 0 if they do not settle.
    """
    start, barcodes, cell_start, _ = index
    cells, in_cell, members, near, place, tally, done = scratch
    members[0], k = seed, 1
    for _ in range(8):
        n_cells, n_near = _mark(index, k, scratch), 0
        for i in range(n_cells):
            for j in range(start[cells[i]], start[cells[i] + 1]):
                b = barcodes[j]
                if not done[b] and in_cell[cells[i]] > (place[b] > 0):
                    if tally[b] == 0:
                        near[n_near] = b
                        n_near += 1
                    tally[b] += 1
        usual, total = 0.0, 0
        for i in range(n_near):
            b = near[i]
            usual, total = usual + tally[b] * tally[b] / (cell_start[b + 1] - cell_start[b]), total + tally[b]
        n_grown, n_kept = 0, 0
        for i in range(n_near):
            b = near[i]
            if tally[b] >= _MIN_CELLS and tally[b] / (cell_start[b + 1] - cell_start[b]) >= 0.6 * usual / total:
                near[n_grown] = b
                n_grown, n_kept = n_grown + 1, n_kept + (place[b] > 0)
            tally[b] = 0
        _unmark(k, n_cells, scratch)
        if k == 1:
            near[n_grown] = seed
            n_grown, n_kept = n_grown + 1, 1
        if n_grown == n_kept == k:
            return k
        if not 2 < n_grown <= _MAX_BARCODES:
            break
        k = n_grown
        for i in range(k):
            members[i] = near[i]
    return 0


@njit(cache=True, nogil=True)
def _mixing(index: Index, k: int, scratch: _Scratch) -> tuple[int, float]:
    """Keep the members that mix freely with the others. Returns their number, and the share that a cell shows.

    Barcodes of two clones that merely share a third are hardly ever found together, and so fail.
    """
    start, barcodes, place = index[0], index[1], scratch.place
    n_cells, together = _mark(index, k, scratch), np.zeros((k + 1, k + 1), np.int64)
    for i in range(n_cells):
        cell = scratch.cells[i]
        for a in range(start[cell], start[cell + 1]):
            for b in range(start[cell], start[cell + 1]):
                together[place[barcodes[a]], place[barcodes[b]]] += 1
    _unmark(k, n_cells, scratch)
    shown, pairs, chance = 0, 0, 0
    for a in range(1, k + 1):
        shown += together[a, a]
        for b in range(1, a):
            pairs, chance = pairs + together[a, b], chance + together[a, a] * together[b, b]
    n_mixing, all_met, all_should = 0, 0, 0.0
    for a in range(1, k + 1):
        met, should = 0, 0.0
        for b in range(1, k + 1):
            if a != b:
                expected = together[a, a] * together[b, b] * (pairs / chance)
                met, should = met + (together[a, b] >= max(1.0, expected / 3)), should + 1 - exp(-expected)
        if met >= 0.7 * should - 0.5:
            scratch.members[n_mixing] = scratch.members[a - 1]
            n_mixing += 1
        all_met, all_should = all_met + met, all_should + should
    return n_mixing * (all_met >= 0.75 * all_should), shown / (n_cells * k)
