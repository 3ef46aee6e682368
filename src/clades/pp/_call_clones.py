from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from numbers import Real
from typing import Literal

from .._barcodes.calling import Thresholds, assign_clones, drop_strays, filter_barcodes
from .._checks import whole_number
from .._docs import documented
from .._store import layout
from .._tables.barcode_columns import Keys
from .._tables.barcodes import read_allow_list
from .._tables.reading import Source
from .._types import Data
from ._add_clones import MAX_CLONES_PER_CELL, MIN_JACCARD
from ._clone_sources import Barcodes, Tied, require_free, save_clones


@documented
def call_clones(
    adata: Data,
    source: Barcodes,
    *,
    cell_key: str | None = None,
    barcode_key: str | None = None,
    umi_key: str | None = None,
    count_key: str | Literal[False] | None = None,
    sample_key: str | None = None,
    batch_key: str | None = None,
    max_distance: int = 1,
    allow_list: Source | Iterable[str] | None = None,
    min_reads: int = 1,
    min_umis: int = 1,
    min_fraction: float = 0.25,
    max_barcodes: int = 20,
    min_consistency: float = 0.25,
    min_jaccard: float = MIN_JACCARD,
    key_added: str = layout.CLONE,
    copy: bool = False,
) -> Data | None:
    """Call each cell's clone from barcode reads or counts.

    The steps run in the order of the arguments from ``max_distance`` on.

    Parameters
    ----------
    adata
        AnnData or MuData.
    source
        A file or DataFrame of cell, barcode and UMI, with a row for each read or a count of reads; one of cell,
        barcode and a count of UMIs; a matrix of cells and barcodes; ``{batch: table}``; or the name of a cells ×
        barcodes matrix in ``obsm`` or of a modality. A field may list several barcodes, as ``A;B``.
    cell_key, barcode_key, umi_key, count_key
        The table's columns, where their names are not the usual ones. Cell names match as in :func:`add_clones`.
        ``count_key=False`` counts each row once.
    sample_key
        A column, of ``obs`` or the table, of replicates or libraries that were barcoded separately. The same
        barcode in two of them is two clones.
    batch_key
        A column, of both, of sequencing runs within which cell names are matched. By default ``sample_key``.
    max_distance
        A barcode merges into one that differs at no more positions and has twice its reads. Where barcodes are so
        short that true ones are often that close, the two must also share their cells. 0 merges nothing.
        A barcode with unread bases (``-``, ``N``) joins the one barcode that it fits, or else is dropped.
    allow_list
        The barcodes of the library, as a list or a file. Others are dropped unless they merge into one of these.
    min_reads
        Reads that a UMI needs.
    min_umis
        UMIs that a barcode needs in a cell.
    min_fraction
        The share of the UMIs of a cell's commonest barcode that another needs. This removes ambient barcodes.
    max_barcodes
        Cells with more barcodes than this get no clone.
    min_consistency
        The share of a barcode's cells that must agree on another barcode, or on having no other. This removes
        barcodes that are spread over unrelated cells.
    min_jaccard
        A cell joins a clone if its barcodes overlap this much with the clone's most typical set, or are mostly found
        in that clone alone. Above 0.5, only the overlap counts. Cells that fit several clones, such as doublets, get
        none.
    key_added
        The column to write.
    %(copy)s

    Notes
    -----
    Writes ``obs[key_added]``, with clones named by their barcodes, and ``uns["clades"]["clone_calls"]``.
    :func:`clades.get.clone_calls` says what each step dropped.
    """
    limits = Thresholds(
        min_reads=whole_number("min_reads", min_reads, 1),
        min_umis=whole_number("min_umis", min_umis, 1),
        min_fraction=_share("min_fraction", min_fraction),
        max_distance=whole_number("max_distance", max_distance, 0, 4),
        max_barcodes=whole_number("max_barcodes", max_barcodes, 1, MAX_CLONES_PER_CELL),
        min_consistency=_share("min_consistency", min_consistency),
    )
    min_jaccard = _share("min_jaccard", min_jaccard)
    require_free(adata, key_added)
    allowed = None if allow_list is None else read_allow_list(allow_list)
    keys: Keys = {"cell": cell_key, "barcode": barcode_key, "umi": umi_key, "count": count_key}
    tied = Tied(adata, source, keys, sample_key=sample_key, batch_key=batch_key, counts=True)
    if min_reads > 1 and tied.reads.umi is None:
        raise ValueError("`min_reads` needs a column of UMIs. Name it with `umi_key=`, or filter with `min_umis=`.")
    reads = tied.by_sample(filter_barcodes(tied.reads, limits, allowed, tied.steps))
    clones = assign_clones(drop_strays(reads, limits.min_consistency, tied.steps), min_jaccard, tied.steps)
    # Reads from empty droplets are normal; most reads being lost is not.
    if tied.reads.count.sum() < tied.steps.rows[0][1] / 2:
        tied.warn_of_unmatched()
    adata = adata.copy() if copy else adata
    params = asdict(limits) | {"min_jaccard": min_jaccard, "sample_key": sample_key, "batch_key": batch_key}
    save_clones(adata, key_added, clones, tied.steps, params | {"allow_list": allowed is not None})
    return adata if copy else None


def _share(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= value <= 1:
        raise ValueError(f"`{name}` must be a number from 0 to 1, not {value!r}.")
    return float(value)
