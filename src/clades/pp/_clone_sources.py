"""What ``add_clones``, ``call_clones`` and ``setup`` share: finding barcodes, and tying them to the cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import _store
from .._barcodes.calling import Reads, Steps, separate_samples
from .._barcodes.names import Name, count_known, match_cells
from .._checks import counted, listing, warn
from .._clones.labels import encode
from .._store import layout
from .._tables.barcode_columns import Keys
from .._tables.barcodes import read_barcode_matrix, read_barcode_tables
from .._tables.reading import Source
from .._types import Data, Ints, Labels

Barcodes: TypeAlias = Source | Mapping[Any, Source]


def matrices(adata: Data) -> dict[str, Any]:
    """The names under which a cells × barcodes matrix may be held, each with the object that holds it."""
    mods = _store.modalities(adata)
    return {name: holder for holder in (*mods.values(), adata) for name in holder.obsm} | mods


class Tied:
    """The barcodes of a table or matrix, tied to the cells of the data."""

    def __init__(
        self,
        adata: Data,
        source: Barcodes,
        keys: Keys,
        *,
        sample_key: str | None,
        batch_key: str | None,
        counts: bool,
    ) -> None:
        self.steps = Steps()
        is_batch_named, batch_key = batch_key is not None, batch_key or sample_key
        if isinstance(source, Mapping) and batch_key is None:
            raise ValueError("With a table for each batch, pass `batch_key=`, the `obs` column that holds their names.")
        reads, names = _read(adata, source, keys, batch_key, counts)
        if is_batch_named and not any(batch for batch, _ in names or ()):
            raise ValueError(f"The barcodes have no column {batch_key!r}. Add it, or pass `{{batch: table}}`.")
        self.steps.note("input", reads)
        self.unmatched: list[str] = []
        batches = np.full(adata.n_obs, "", dtype=object)
        if names is not None:
            present = np.flatnonzero(np.bincount(reads.cell))
            names = [names[i] for i in present]
            place = _places(adata, names, batch_key)
            self.unmatched = [names[i][1] for i in np.flatnonzero(place < 0)]
            batches[place[place >= 0]] = np.array([batch for batch, _ in names], dtype=object)[place >= 0]
            to_place = np.full(reads.n_cells, -1, dtype=np.int32)
            to_place[present] = place
            reads = replace(reads, cell=to_place[reads.cell], n_cells=adata.n_obs)
            reads = self.steps.note("cells in the data", reads.take(reads.cell >= 0) if self.unmatched else reads)
        self.reads = reads
        self.samples = None
        if sample_key is not None:
            from_table = batch_key == sample_key and batches.any() and not _store.has_column(adata, sample_key)
            self.samples = _samples(batches if from_table else _store.column(adata, sample_key), reads, sample_key)

    def by_sample(self, reads: Reads) -> Reads:
        """These reads with each sample's barcodes kept apart."""
        return reads if self.samples is None else separate_samples(reads, *self.samples)

    def warn_of_unmatched(self) -> None:
        warn(
            f"{len(self.unmatched):,} of {counted(self.steps.rows[0][3], 'cell')} with a barcode "
            f"{'is' if len(self.unmatched) == 1 else 'are'} not in the data, such as {listing(self.unmatched[:3])}. "
            "That is expected only of cells that were filtered out."
        )


def result_key(column: str) -> str:
    """The key of the stored steps that go with a column of clones."""
    return layout.DEFAULT_KEY if column == layout.CLONE else column


def is_free(adata: Data, column: str) -> bool:
    """Whether clones can be written to a column without losing the user's own."""
    return _store.exists(adata, (layout.CLONE_CALLS, result_key(column))) or not _store.has_column(adata, column)


def require_free(adata: Data, column: str) -> None:
    if not is_free(adata, column):
        raise ValueError(f"`obs` already has a column {column!r}. Delete it, or choose another name with `key_added=`.")


def save_clones(adata: Data, column: str, clones: pd.Categorical, steps: Steps, params: dict[str, Any]) -> None:
    """Write the clones to ``obs``, with the steps that led to them."""
    ref = (layout.CLONE_CALLS, result_key(column))
    _store.save(adata, ref, steps.record(), params=params, obs={column: clones})


def _read(
    adata: Data, source: Barcodes, keys: Keys, batch_key: str | None, counts: bool
) -> tuple[Reads, list[Name] | None]:
    """The reads and their cells' names; no names where the rows are the cells of the data."""
    held = matrices(adata)
    if not isinstance(source, str) or source not in held:
        if isinstance(source, str) and not Path(source).expanduser().exists():
            raise FileNotFoundError(f"{source!r} is neither a file nor one of the matrices: {listing(held) or 'none'}.")
        return read_barcode_tables(source, keys, batch_key, partial(count_known, known=adata.obs_names), counts=counts)
    holder = held[source]
    if source in _store.modalities(adata):
        reads = read_barcode_matrix((holder.to_memory() if holder.isbacked else holder).X, holder.var_names)
    else:
        matrix, labels = holder.obsm[source], holder.uns.get("clone_id", ())  # CoSpar's names for X_clone
        reads = read_barcode_matrix(matrix, labels if source == "X_clone" and len(labels) == matrix.shape[-1] else None)
    return reads, None if holder.obs_names.equals(adata.obs_names) else [("", name) for name in holder.obs_names]


def _places(adata: Data, names: list[Name], batch_key: str | None) -> Ints:
    known = [name.strip() for name in adata.obs_names]
    if batch_key is None or not any(batch for batch, _ in names):
        return match_cells(names, [("", name) for name in known])
    if _store.has_column(adata, batch_key):
        code, batches = encode(_store.column(adata, batch_key))
        return match_cells(names, list(zip(np.append(batches, "")[code], known, strict=True)))
    # Only the table has batches. Its names must then tell the cells apart, with the batch as a prefix if need be.
    is_unique = len({name for _, name in names}) == len(names)
    plain = [("", name if is_unique else f"{batch}_{name}") for batch, name in names]
    return match_cells(plain, [("", name) for name in known])


def _samples(values: Any, reads: Reads, key: str) -> tuple[Ints, Labels]:
    code, labels = encode(values)
    if lacking := len(np.unique(reads.cell[code[reads.cell] < 0])):
        raise ValueError(f"{counted(lacking, 'barcoded cell', 'have')} no sample in {key!r}. Name or drop such cells.")
    return code, labels
