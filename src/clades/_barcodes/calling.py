"""The steps from reads to clones, and the record of what each one dropped."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from .._types import Bools, Floats, Ints, Labels


@dataclass(frozen=True)
class Reads:
    """Rows of cell, barcode and count. With ``umi``, counts are reads of a molecule; without, they are molecules."""

    cell: Ints
    barcode: Ints
    count: Floats
    umi: Ints | None
    barcodes: Labels
    n_cells: int
    sequence: Ints | None = None  # once samples are apart, the barcode that each label was made from

    def take(self, rows: Ints | Bools) -> Reads:
        umi = None if self.umi is None else self.umi[rows]
        return replace(self, cell=self.cell[rows], barcode=self.barcode[rows], count=self.count[rows], umi=umi)

    def matrix(self, values: Floats | Ints) -> sparse.csr_array:
        """Cells × barcodes sums of a value for each row."""
        return sparse.csr_array((values, (self.cell, self.barcode)), (self.n_cells, len(self.barcodes)))

    def summed(self) -> tuple[Reads, Ints]:
        """One row for each cell, barcode and UMI, and the row that each of the present rows went into."""
        key = self.cell.astype(np.uint64) * np.uint64(len(self.barcodes)) + self.barcode.astype(np.uint64)
        if self.umi is not None:
            key = key * np.uint64(0x9E3779B97F4A7C15) ^ self.umi
        _, first, row = np.unique(key, return_index=True, return_inverse=True)
        return replace(self.take(first), count=np.bincount(row, self.count, len(first)).astype(float)), row


@dataclass(frozen=True)
class Thresholds:
    """The arguments of ``pp.call_clones`` that decide which barcodes count."""

    min_reads: int
    min_umis: int
    min_fraction: float
    max_distance: int
    max_barcodes: int
    min_consistency: float


@dataclass(frozen=True)
class CloneCalls:
    """What was left after each step: ``step``, ``counts``, ``barcodes`` and ``cells``."""

    steps: pd.DataFrame


class Steps:
    """Collects what is left after each step, and refuses a step that leaves nothing."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, float, int, int]] = []

    def note(self, step: str, reads: Reads) -> Reads:
        if not len(reads.cell):
            if not self.rows:
                raise ValueError("No cell has a barcode: every one is missing, or has a count of zero.")
            raise ValueError(f"No barcode is left after the step {step!r}. Check or relax that setting.")
        barcode = reads.barcode if reads.sequence is None else reads.sequence[reads.barcode]
        distinct = [int(np.count_nonzero(np.bincount(codes))) for codes in (barcode, reads.cell)]
        self.rows.append((step, float(reads.count.sum(dtype=float)), distinct[0], distinct[1]))
        return reads

    def record(self) -> CloneCalls:
        return CloneCalls(pd.DataFrame(self.rows, columns=["step", "counts", "barcodes", "cells"]))


def filter_barcodes(reads: Reads, limits: Thresholds, allowed: set[str] | None, steps: Steps) -> Reads:
    """One row for each barcode that a cell is trusted to carry."""
    from .merging import true_barcodes
    from .unread import whole_barcodes

    listed = np.array([allowed is not None and barcode in allowed for barcode in reads.barcodes], dtype=bool)
    parent = true_barcodes(reads.barcodes, reads.matrix(reads.count).tocsc(), listed, limits.max_distance)
    reads = steps.note("max_distance", replace(reads, barcode=parent[reads.barcode]).summed()[0])
    total = np.bincount(reads.barcode, reads.count, len(listed)).astype(float)
    parent = whole_barcodes(reads.barcodes, total, limits.max_distance)
    if (parent != np.arange(len(parent)))[~listed].any():
        barcode = np.where(listed, np.arange(len(parent)), parent)[reads.barcode]
        reads = steps.note("unread bases", replace(reads, barcode=barcode).take(barcode >= 0).summed()[0])
    if allowed is not None:
        reads = steps.note("allow_list", reads.take(listed[reads.barcode]))
    umis = reads.count
    if reads.umi is not None:
        reads, row = replace(steps.note("min_reads", reads.take(reads.count >= limits.min_reads)), umi=None).summed()
        umis = np.bincount(row).astype(float)
    most = np.zeros(reads.n_cells)
    np.maximum.at(most, reads.cell, umis)
    keep = umis >= limits.min_umis
    steps.note("min_umis", reads.take(keep))
    reads = steps.note("min_fraction", reads.take(keep & (umis >= limits.min_fraction * most[reads.cell])))
    return steps.note("max_barcodes", reads.take(np.bincount(reads.cell)[reads.cell] <= limits.max_barcodes))


def separate_samples(reads: Reads, sample: Ints, samples: Labels) -> Reads:
    """Barcodes named ``sample:barcode``, so that cells of different samples have none in common."""
    pairs, barcode = np.unique(reads.barcode.astype(np.int64) * len(samples) + sample[reads.cell], return_inverse=True)
    names = samples[pairs % len(samples)] + ":" + reads.barcodes[pairs // len(samples)]
    return replace(reads, barcode=barcode, barcodes=names, sequence=pairs // len(samples))


def drop_strays(reads: Reads, min_consistency: float, steps: Steps) -> Reads:
    """Without the barcodes that turn up in unrelated cells."""
    from .joining import stray_barcodes
    from .linking import as_one, linked_barcodes

    has = reads.matrix(np.ones(len(reads.cell), dtype=np.int32))
    first = linked_barcodes(has)
    stray = stray_barcodes(as_one(has, first), min_consistency) & (np.bincount(first)[first] == 1)
    return steps.note("min_consistency", reads.take(~stray[reads.barcode]))


def assign_clones(reads: Reads, min_jaccard: float, steps: Steps) -> pd.Categorical:
    """Each cell's clone, named by its barcodes. ``reads`` has one row for each cell and barcode."""
    used, barcode = np.unique(reads.barcode, return_inverse=True)
    order = np.argsort(reads.barcodes[used])  # by name, so that ties do not depend on the order of the rows
    names = reads.barcodes[used][order]
    has = replace(reads, barcode=np.argsort(order)[barcode], barcodes=names).matrix(np.ones(len(barcode), np.int32))
    if np.diff(has.indptr).max() == 1:
        clone = np.full(reads.n_cells, -1)
        clone[np.diff(has.indptr) > 0] = has.indices
    else:
        from .joining import LENIENT, join_cells
        from .linking import as_one, linked_barcodes

        first = linked_barcodes(has) if min_jaccard <= LENIENT else np.arange(len(names))
        for linked in np.flatnonzero(np.bincount(first) > 1):
            names[linked] = "+".join(names[first == linked])
        clone, centres = join_cells(as_one(has, first), min_jaccard)
        names = np.array(["+".join(names[own]) for own in np.split(centres.indices, centres.indptr[1:-1])])
    steps.note("one clone for each cell", reads.take(clone[reads.cell] >= 0))
    return pd.Categorical.from_codes(clone.clip(min=-1), pd.Index(names, dtype=object))
