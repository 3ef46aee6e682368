"""Barcode tables and matrices as arrays."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._barcodes.calling import Reads
from .._barcodes.names import Name
from .._checks import listing
from .._clones.labels import as_text, is_no_clone
from .._parallel import progress
from .._types import Ints
from .reading import Source, clone_label, column_names, describe, find_column, numbers, read_chunks, read_table

USUAL_NAMES = {
    "cell": ("cell", "cell_id", "cell_barcode", "cell_bc", "cell_name", "cb", "cbc", "obs_names", ""),
    "barcode": (
        *("clone", "clone_id", "clone_barcode", "lineage_barcode", "celltag", "tag", "lineage", "lbc", "barcode"),
        *("bc", "clones"),
    ),
    "umi": ("umi", "ub"),
    "count": ("count", "counts", "umis", "umi_count", "n_umis", "reads", "read_count", "n_reads", "n"),
}
_CULTURES = ("sample", "replicate", "library")


def read_barcode_tables(
    sources: Source | Mapping[Any, Source], keys: Mapping[str, str | None], batch_key: str | None, *, counts: bool
) -> tuple[Reads, list[Name]]:
    """The rows that have a barcode, and the cells that they index. A mapping has one table for each batch.

    ``keys`` names columns by their role. Without ``counts``, only cells and barcodes are read.
    """
    tables = {as_text(b): table for b, table in sources.items()} if isinstance(sources, Mapping) else {"": sources}
    batches, cells, barcodes = _Numbering(), _Numbering(), _Numbering()
    parts: dict[str, list[np.ndarray]] = {name: [] for name in ("batch", "cell", "barcode", "count", "umi")}
    for batch, source in tables.items():
        columns = _columns(source, keys, None if batch else batch_key, counts)
        suspect = None if batch or "batch" in columns else find_column(column_names(source), _CULTURES)
        cultures: set[str] = set()
        wanted = list(dict.fromkeys([*columns.values(), *([suspect] if suspect else [])]))
        for chunk in progress(read_chunks(source, wanted), f"Reading {describe(source)}"):
            if "batch" in columns:
                parts["batch"].append(batches.codes(chunk[columns["batch"]]))
            else:
                parts["batch"].append(np.full(len(chunk), batches.code(batch), dtype=np.int32))
            parts["cell"].append(cells.codes(chunk[columns["cell"]]))
            parts["barcode"].append(barcodes.codes(chunk[columns["barcode"]]))
            count = numbers(chunk, columns["count"]) if "count" in columns else np.ones(len(chunk))
            parts["count"].append(count.astype(np.float32))
            if "umi" in columns:
                parts["umi"].append(_hashes(chunk[columns["umi"]].tolist()).view(np.uint64))
            if suspect and len(cultures := cultures | set(chunk[suspect].unique())) > 1:
                raise ValueError(
                    f"The column {suspect!r} of {describe(source)} has several values. If they were barcoded "
                    f"separately, pass `sample_key={suspect!r}`; if they share clones, `batch_key={suspect!r}`."
                )
    if 0 < len(parts["umi"]) < len(parts["cell"]):
        raise ValueError("Some of the tables have a column of UMIs and some do not. Give them all the same columns.")
    rows = {name: np.concatenate(parts.pop(name)) for name in list(parts) if parts[name]}
    cell, pairs = pd.factorize(rows["cell"].astype(np.int64) * len(batches.labels) + rows["batch"])
    batch_names, cell_names = list(batches.labels), list(cells.labels)
    names = [
        (batch_names[pair % len(batches.labels)], cell_names[pair // len(batches.labels)]) for pair in pairs.tolist()
    ]
    labels = np.array(list(barcodes.labels), dtype=object)
    reads = Reads(cell.astype(np.int32), rows["barcode"], rows["count"], rows.get("umi"), labels, len(names))
    return _with_barcodes(reads), names


def read_barcode_matrix(matrix: Any, barcodes: Sequence[Any] | None = None) -> Reads:
    """The entries of a cells × barcodes matrix. Columns without names are ``clone_0``, ``clone_1``, ..."""
    if isinstance(matrix, pd.DataFrame):
        barcodes = list(matrix.columns)
        matrix = matrix.sparse.to_coo() if hasattr(matrix, "sparse") else matrix.to_numpy()
    if getattr(matrix, "ndim", 0) != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError("Barcodes must be a cells × barcodes matrix of numbers. For labels, use a column of `obs`.")
    entries = sparse.coo_array(matrix)
    labels = [f"clone_{i}" for i in range(entries.shape[1])] if barcodes is None else map(as_text, barcodes)
    count = np.nan_to_num(entries.data.astype(np.float32))
    return _with_barcodes(
        Reads(entries.row, entries.col, count, None, np.array(list(labels), dtype=object), entries.shape[0])
    )


def read_allow_list(source: Source | Iterable[str]) -> set[str]:
    """The barcodes of a list, or of a table with or without a header."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        return {clone_label(barcode) for barcode in source}
    return {clone_label(value) for value in read_table(source, header=False).to_numpy().ravel()}


def _columns(source: Source, keys: Mapping[str, str | None], batch_key: str | None, counts: bool) -> dict[str, str]:
    names = column_names(source)
    columns = {role: find_column(names, (), given=key) for role, key in keys.items() if key is not None}
    for role in USUAL_NAMES if counts else ("cell", "barcode"):
        if role not in columns:
            argument = {"cell": "cell_key", "barcode": "barcode_key" if counts else "clone_key"}.get(role)
            free = [name for name in names if name not in columns.values()]
            usual = USUAL_NAMES[role]
            if role == "cell" and find_column(free, USUAL_NAMES["barcode"]) != find_column(free, ["barcode"]):
                usual = (*usual[:-1], "barcode", "")  # beside a column of clones, this is the cell's barcode
            columns[role] = find_column(free, usual, argument=argument)
    if batch_key is not None:
        columns["batch"] = find_column(names, [batch_key])
    if counts and columns.get("umi") and keys.get("umi") is None and _holds_numbers(source, columns["umi"]):
        raise ValueError(
            f"The column {columns['umi']!r} holds numbers. If they count UMIs, pass `count_key={columns['umi']!r}`; "
            f"if they name UMIs, `umi_key={columns['umi']!r}`."
        )
    found = {role: name for role, name in columns.items() if name is not None}
    if len(set(found.values())) < len(found):
        raise ValueError(f"One column cannot serve twice, but the columns to read are {listing(found.values())}.")
    return found


def _holds_numbers(source: Source, column: Any) -> bool:
    head = next(read_chunks(source, [column]))[column].head(1000)
    return bool(pd.to_numeric(head, errors="coerce").notna().all())


class _Numbering:
    """Codes for labels that hold across the pieces of a table."""

    def __init__(self) -> None:
        self.labels: dict[str, int] = {}
        # Looking up hashes in bulk is much faster than a dict. They are renewed as new labels pile up.
        self._hashes, self._missed = pd.Index(_hashes([])), 0

    def code(self, label: str) -> int:
        return self.labels.setdefault(label, len(self.labels))

    def codes(self, values: pd.Series) -> Ints:
        if values.dtype != object:
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            return np.array([self.code("" if pd.isna(v) else as_text(v)) for v in distinct], dtype=np.int32)[codes]
        codes = self._hashes.get_indexer(_hashes(values.tolist())).astype(np.int32)
        missed = np.flatnonzero(codes < 0)
        known = self.labels
        codes[missed] = [known.setdefault(label, len(known)) for label in values.to_numpy()[missed].tolist()]
        self._missed += len(missed)
        if self._missed > len(self.labels) / 2:
            self._hashes, self._missed = pd.Index(_hashes(self.labels)), 0
        return codes


def _hashes(values: Collection[Any]) -> Ints:
    return np.fromiter(map(hash, values), np.int64, len(values))


def _with_barcodes(reads: Reads) -> Reads:
    if (reads.count < 0).any():
        raise ValueError(f"Barcode counts must be zero or more, but one is {reads.count.min():g}.")
    code, labels = pd.factorize(np.array([clone_label(barcode) for barcode in reads.barcodes], dtype=object))
    reads = replace(reads, barcode=code.astype(np.int32)[reads.barcode], barcodes=labels)
    keep = ~np.array([is_no_clone(barcode) for barcode in reads.barcodes], dtype=bool)[reads.barcode] & (
        reads.count > 0
    )
    return reads if keep.all() else reads.take(keep)
