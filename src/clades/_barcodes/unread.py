"""Completing barcodes of which some bases were not read."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from .._types import Bools, Floats, Ints, Labels

# TREX writes a dash for a base that no read covers, and a zero for a deleted one.
_SEQUENCE = re.compile(r"[ACGTN.-]{8,}|(?=(?:0*[ACGT-]){8})[ACGTN0-]+")
_BASES = np.frombuffer(b"ACGT", dtype=np.uint8)
_BLOCK = 5
_CHANCE = 0.01  # that an unrelated barcode fits as well


def whole_barcodes(barcodes: Labels, total: Floats, max_distance: int) -> Ints:
    """The barcode that each one is a part of, itself, or -1 where too little was read to tell.

    A part joins the one better read barcode that agrees with it wherever both were read, or that differs at up to
    ``max_distance`` of those bases and has about twice its reads.
    """
    parent = np.arange(len(barcodes))
    length = np.zeros(len(barcodes), dtype=np.int64)
    length[total > 0] = [len(barcode) if _SEQUENCE.fullmatch(barcode) else 0 for barcode in barcodes[total > 0]]
    for n in np.unique(length[length > 0]):
        members = np.flatnonzero(length == n)
        letters = barcodes[members].astype(f"S{n}")
        bases = letters.view(np.uint8).reshape(-1, n)
        is_read = np.isin(bases, _BASES)
        if not is_read.all():
            order = np.lexsort((letters, -total[members], -is_read.sum(axis=1)))
            found = _complete(bases[order], is_read[order], total[members[order]], max_distance)
            parent[members[order]] = np.append(members[order], -1)[found]
    return parent


def _complete(bases: Ints, is_read: Bools, total: Floats, max_distance: int) -> Ints:
    """The same for barcodes of one length, the best read first."""
    n, length = bases.shape
    parent, n_read = np.arange(n), is_read.sum(axis=1)
    size = min(_BLOCK, length // 4)
    starts = range(0, length - size + 1, size)
    kept: dict[tuple[int, bytes], list[int]] = defaultdict(list)  # by each block of bases that was read in full
    n_kept = 0
    for b in range(n):
        text = bases[b].tobytes()
        blocks = [(i, text[i : i + size]) for i in starts if not text[i : i + size].strip(b"ACGT")]
        if 2 * n_read[b] < length:
            parent[b] = -1
        elif n_read[b] < length:
            # A barcode within the distance shares one of any `max_distance + 1` blocks, so the rarest will do.
            lists = sorted((kept[block] for block in blocks if block in kept), key=len)[: max_distance + 2]
            others = np.unique(np.concatenate([[], *lists])).astype(np.int64)
            both = is_read[others] & is_read[b]
            wrong = (both & (bases[others] != bases[b])).sum(axis=1)
            fits = (wrong <= max_distance * (total[others] >= 2 * total[b] - 1)) & (3 * both.sum(axis=1) >= length)
            best = np.flatnonzero(fits & (wrong == wrong[fits].min(initial=length)))
            if len(best):
                shared, errors = both[best[0]].sum(), wrong[best[0]]
                is_sure = len(best) == 1 and n_kept * (3.0 * shared) ** errors * 0.25**shared < _CHANCE
                parent[b] = others[best[0]] if is_sure else -1
        if parent[b] == b:
            n_kept += 1
            for block in blocks:
                kept[block].append(b)
    return parent
