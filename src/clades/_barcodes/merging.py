"""Merging barcodes that are misread copies of another."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from numba import njit
from scipy import sparse

from .._types import Bools, Floats, Ints, Labels

_SEQUENCE = re.compile(r"[ACGTN]{4,}", re.IGNORECASE)
_RARE = 0.01


def true_barcodes(barcodes: Labels, reads: sparse.csc_array, listed: Bools, max_distance: int) -> Ints:
    """The barcode that each one is a misreading of, or itself. ``reads`` is cells × barcodes.

    A barcode merges into one within ``max_distance`` substitutions that has about twice its reads or more, or that
    is ``listed`` while it is not. Listed barcodes, and labels that are no DNA, never merge. Nothing merges into a
    barcode that has itself been merged, so merges do not chain.
    """
    parent = np.arange(len(barcodes))
    if max_distance == 0:
        return parent
    reads.sort_indices()
    total = reads.sum(axis=0).astype(float)
    length = np.array([len(barcode) if _SEQUENCE.fullmatch(barcode) else 0 for barcode in barcodes]) * (total > 0)
    for n in np.unique(length[length > max_distance]):
        members = np.flatnonzero(length == n)
        letters = barcodes[members].astype(f"S{n}")
        order = np.lexsort((letters, -total[members], ~listed[members]))
        members, bases = members[order], letters[order].view(np.uint8).reshape(-1, n)
        same = np.array([_agreement(position) for position in bases.T])
        # Among short tags, true barcodes are often neighbours. A misreading then also has to share its cells.
        crowded = len(members) * _chance_of_neighbours(same, max_distance) > _RARE
        cells = reads[:, members]
        buckets = _buckets(bases, np.argsort(same, kind="stable"), max_distance + 1)
        where = (cells.indptr.astype(np.int64), cells.indices.astype(np.int64))
        parent[members] = members[
            _merge(bases, buckets, total[members], listed[members], *where, max_distance, crowded)
        ]
    return parent


def _agreement(bases: Ints) -> float:
    """How often two barcodes agree at a position. A few made-up barcodes keep a small library from looking fixed."""
    counts = np.sort(np.bincount(bases, minlength=4))[-4:] + 5
    return float(((counts / counts.sum()) ** 2).sum())


def _chance_of_neighbours(same: Floats, distance: int) -> float:
    """How often two unrelated barcodes are that close, from how often they agree at each position."""
    mismatches = np.ones(1)
    for agree in same:
        mismatches = np.convolve(mismatches, [agree, 1 - agree])
    return float(mismatches[: distance + 1].sum())


def _buckets(bases: Ints, positions: Ints, n_parts: int) -> Ints:
    """Codes of the parts of each barcode: two that differ in fewer places than there are parts share a part."""
    buckets = np.empty((n_parts, len(bases)), dtype=np.int64)
    for part in range(n_parts):
        key = np.zeros(len(bases), dtype=np.uint64)
        for position in positions[part::n_parts]:
            key = key * np.uint64(1_000_003) + bases[:, position].astype(np.uint64)
        buckets[part] = pd.factorize(key)[0]
    return buckets


@njit(cache=True, nogil=True)
def _merge(
    bases: Ints, buckets: Ints, total: Floats, listed: Bools, indptr: Ints, cells: Ints, distance: int, crowded: bool
) -> Ints:
    n_parts, n = buckets.shape
    parent = np.arange(n)
    # The unmerged barcodes of each bucket, as linked lists.
    head, following = np.full((n_parts, n), -1), np.full((n_parts, n), -1)
    for b in range(n):
        for part in range(0 if listed[b] else n_parts):
            a = head[part, buckets[part, b]]
            while a >= 0:
                if a < parent[b] and (listed[a] or total[a] >= 2 * total[b] - 1):
                    differences = 0
                    for position in range(bases.shape[1]):
                        differences += bases[a, position] != bases[b, position]
                    if differences <= distance and (not crowded or _mostly_with(indptr, cells, b, a)):
                        parent[b] = a
                a = following[part, a]
        if parent[b] == b:
            for part in range(n_parts):
                following[part, b] = head[part, buckets[part, b]]
                head[part, buckets[part, b]] = b
    return parent


@njit(cache=True, nogil=True)
def _mostly_with(indptr: Ints, cells: Ints, b: int, a: int) -> bool:
    """Whether at least half of the cells that have barcode ``b`` also have ``a``."""
    shared, at = 0, indptr[a]
    for i in range(indptr[b], indptr[b + 1]):
        while at < indptr[a + 1] - 1 and cells[at] < cells[i]:
            at += 1
        shared += cells[at] == cells[i]
    return 2 * shared >= indptr[b + 1] - indptr[b]
