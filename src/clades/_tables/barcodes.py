"""Barcode tables and matrices as arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._barcodes.calling import Reads
from .._barcodes.names import Name
from .._checks import listing
from .._clones.labels import as_text, no_clones
from .._parallel import progress
from .._types import Ints
from .barcode_columns import Keys, Matrix, as_matrix, columns_by_role
from .reading import (
    CULTURES,
    TOTAL,
    Source,
    clone_label,
    column_names,
    describe,
    named_like,
    numbers,
    read_chunks,
    read_table,
    refuse_merged,
    say_read,
)

_LIST = re.compile(r"\s*[;,|]\s*")
_JOINED = re.compile(r"[\s;,|_+:/-]+")
_DNA = re.compile(r"[ACGTN]{6,}")


def read_barcode_tables(
    sources: Source | Mapping[Any, Source],
    keys: Keys,
    batch_key: str | None,
    n_known: Callable[[list[str]], int],
    *,
    counts: bool,
) -> tuple[Reads, list[Name]]:
    """The rows that have a barcode, and the cells that they index. A mapping has one table for each batch.

    ``keys`` names columns by their role. Without ``counts``, only cells and barcodes are read. ``n_known`` says how
    many of some names are cells of the data, which tells the sides of a matrix apart.
    """
    tables = {as_text(b): table for b, table in sources.items()} if isinstance(sources, Mapping) else {"": sources}
    batches, cells, barcodes = _Numbering(), _Numbering(), _Numbering()
    parts: dict[str, list[np.ndarray]] = {name: [] for name in ("batch", "cell", "barcode", "count", "umi")}
    for batch, source in tables.items():
        if matrix := as_matrix(source, keys, n_known):
            pieces = _matrix_rows(source, matrix)
        else:
            pieces = _table_rows(source, keys, batch_key, has_batch=bool(batch), counts=counts)
        for chunk in progress(pieces, f"Reading {describe(source)}"):
            if "batch" in chunk:
                parts["batch"].append(batches.codes(chunk["batch"]))
            else:
                parts["batch"].append(np.full(len(chunk["cell"]), batches.code(batch), dtype=np.int32))
            parts["cell"].append(cells.codes(chunk["cell"]))
            parts["barcode"].append(barcodes.codes(chunk["barcode"]))
            parts["count"].append(np.asarray(chunk.get("count", np.ones(len(chunk["cell"]))), dtype=np.float32))
            if "umi" in chunk:
                parts["umi"].append(_hashes(chunk["umi"].tolist()).view(np.uint64))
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
    return _with_barcodes(_one_barcode_a_row(reads, raw=counts)), names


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


def _table_rows(
    source: Source, keys: Keys, batch_key: str | None, *, has_batch: bool, counts: bool
) -> Iterator[dict[str, Any]]:
    """The columns of a long table by their role, a piece at a time."""
    columns = columns_by_role(source, keys, None if has_batch else batch_key, counts=counts)
    if found := {role: name for role, name in columns.items() if name not in (role, keys.get(role), batch_key)}:
        say_read(source, {f"{role} from": name or "the row labels" for role, name in found.items()})
    others = [name for name in column_names(source) if name not in columns.values()]
    # Without batches, any two runs could be fused. Within a batch, only those that share a cell.
    within = [columns[role] for role in ("cell", "batch") if role in columns and (has_batch or "batch" in columns)]
    runs: dict[str, list[pd.DataFrame]] = {name: [] for name in named_like(others, CULTURES)}
    for i, chunk in enumerate(read_chunks(source, [*columns.values(), *runs])):
        if i == 0:
            _refuse_merged(chunk, columns)
        for name, seen in runs.items():
            pairs = chunk[[*within, name]].drop_duplicates()
            seen.append(pairs.apply(lambda values: _hashes(values.astype(str).tolist())))
        if "count" in columns:
            chunk = _one_count_a_row(chunk, columns["barcode"], columns["count"])
        yield {role: numbers(chunk, name) if role == "count" else chunk[name] for role, name in columns.items()}
    for name, seen in runs.items():
        pairs = pd.concat(seen).drop_duplicates()
        if pairs.duplicated(within).any() if within else len(pairs) > 1:
            raise ValueError(
                f"The column {name!r} of {describe(source)} has several values. If they were barcoded separately, "
                f"pass `sample_key={name!r}`; if they share clones, `batch_key={name!r}`; if they are the same cells "
                "sequenced again, drop the column."
            )


def _refuse_merged(chunk: pd.DataFrame, columns: Mapping[str, str]) -> None:
    """Blanks are usual here. They look merged only where no label stands twice, and several have blanks below."""
    for role in ("cell", "barcode", "batch"):
        if role in columns:
            labels = chunk[columns[role]]
            blank = (labels.isna() | (labels == "")).to_numpy()
            if (blank[1:] & ~blank[:-1]).sum() >= (3 if role == "barcode" else 1) and labels[~blank].is_unique:
                refuse_merged(labels)


def _one_count_a_row(chunk: pd.DataFrame, barcode: str, count: str) -> pd.DataFrame:
    """Rows that list barcodes and their counts side by side, as ``A;B`` and ``12;3``, taken apart."""
    if (
        chunk[count].dtype != object
        or chunk[barcode].dtype != object
        or not re.search("[;,|]", "".join(chunk[barcode].tolist()))
    ):
        return chunk
    listed = chunk[barcode].str.split(_LIST)
    counts = chunk[count].str.split(_LIST)
    n, n_counts = listed.str.len(), counts.str.len()
    if (uneven := (n > 1) & (n_counts > 1) & (n != n_counts)).any():
        raise ValueError(f"The row {listing(chunk[uneven].iloc[0])} does not have one count for each barcode.")
    paired = (n > 1) & (n == n_counts)
    lists = {barcode: listed.where(paired, chunk[barcode]), count: counts.where(paired, chunk[count])}
    return chunk.assign(**lists).explode([barcode, count])


def _matrix_rows(source: Source, matrix: Matrix) -> Iterator[dict[str, Any]]:
    """The entries of a matrix that are not zero, a piece at a time."""
    across = "cell" if matrix.rows == "barcode" else "barcode"
    say_read(source, {f"a matrix with {across}s such as": matrix.columns[0]})
    for chunk in read_chunks(source):
        values = chunk[matrix.columns].to_numpy()
        is_zero = (values == "0") | (values == "") if values.dtype == object else values == 0
        row, column = np.nonzero(~(is_zero | pd.isna(values)))
        sides = {matrix.rows: chunk[matrix.label].to_numpy()[row], across: pd.Index(matrix.columns)[column]}
        entries = pd.DataFrame(sides | {"count": values[row, column]})
        entries.attrs = chunk.attrs
        yield {"cell": entries["cell"], "barcode": entries["barcode"], "count": numbers(entries, "count")}


def _one_barcode_a_row(reads: Reads, *, raw: bool) -> Reads:
    """A field that lists several barcodes becomes a row for each. Among called clones, only a list of DNA does."""
    fields = [i for i, label in enumerate(reads.barcodes) if not label.isalnum()]
    if not fields:
        return reads
    lengths = {len(label) for label in reads.barcodes if label.isalpha()}
    parts = {i: found for i in fields if (found := _parts(reads.barcodes[i], lengths, raw)) != [reads.barcodes[i]]}
    if not parts:
        return reads
    listed = pd.Series([parts.get(i, label) for i, label in enumerate(reads.barcodes)]).explode()
    n = np.bincount(listed.index)
    times = n[reads.barcode]
    row = np.repeat(np.arange(len(times)), times)
    within = np.arange(len(row)) - np.repeat(times.cumsum() - times, times)
    barcode = (n.cumsum() - n)[reads.barcode[row]] + within
    return replace(reads.take(row), barcode=barcode, barcodes=listed.to_numpy(dtype=object))


def _parts(label: str, lengths: Collection[int], raw: bool) -> list[str]:
    parts = (_JOINED if raw else _LIST).split(label)
    # A dash may also be an unread base. It joins only barcodes that are as long as whole ones.
    is_joined = "-" not in label or (len(label) not in lengths and all(len(part) in lengths for part in parts))
    if is_joined and all(_DNA.fullmatch(part.upper()) for part in parts):
        return list(dict.fromkeys(parts))
    return list(dict.fromkeys(_LIST.split(label))) if raw else [label]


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
    if totals := [label for label in labels if len(label) < 14 and (TOTAL.fullmatch(label) or label == "All")]:
        raise ValueError(f"The barcode {totals[0]!r} is a total of the others. Delete it.")
    missing = no_clones(labels)
    keep = ~np.array([barcode in missing for barcode in labels], dtype=bool)[reads.barcode] & (reads.count > 0)
    return reads if keep.all() else reads.take(keep)
