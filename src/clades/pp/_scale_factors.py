from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, one_of, positions
from .._clones.labels import as_text
from .._clones.lineage import CloneCounts
from .._rates.scale import EVERY_SAMPLE, Amounts, dilution, smallest_kept
from .._store import layout
from .._tables.amounts import read_amounts
from .._types import Data, Floats

ByTime: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | os.PathLike[str]


def scale_factors(
    adata: Data,
    factors: ByTime | None = None,
    *,
    total_cells: ByTime | None = None,
    fold_expansion: ByTime | None = None,
    initial_cells: float | None = None,
    replated: ByTime | None = None,
    sequenced: ByTime = "all",
    copy: bool = False,
) -> Data | None:
    """Say how many cells in the culture each sequenced cell stands for.

    Give one of ``factors``, ``total_cells`` and ``fold_expansion``. Each is ``{time: number}``, or
    ``{sample: {time: number}}``, or a table or file with the columns (sample,) time and number. Without scale factors,
    differentiation rates are still fitted, but growth is only relative.

    Parameters
    ----------
    adata
        Data prepared by :func:`clades.pp.setup`.
    factors
        The scale factors themselves.
    total_cells
        Cells counted in the dish at each time.
    fold_expansion
        Size of the culture at each time over its size at barcoding.
    initial_cells
        Size of the culture at barcoding, for ``fold_expansion``. By default, the barcodes seen over the share of
        cells that carry one.
    replated
        Cells put back after counting, at the times when the culture was split (the paper's Eq. 3).
    sequenced
        The sequenced cells that the dish counts correspond to: ``"all"``; ``"barcoded"`` if only barcoded cells were
        counted, as in the paper; or the numbers themselves, if cells have been dropped from ``adata``.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["scale_factors"]``; read it with :func:`clades.get.scale_factors`.
    """
    adata = adata.copy() if copy else adata
    sources = {"factors": factors, "total_cells": total_cells, "fold_expansion": fold_expansion}
    given = {name: source for name, source in sources.items() if source is not None}
    if len(given) != 1:
        raise ValueError("Give exactly one of `factors`, `total_cells` and `fold_expansion`.")
    if replated is not None and total_cells is None:
        raise ValueError("`replated` needs the counts of the dish in `total_cells`.")
    if initial_cells is not None and (fold_expansion is None or not 0 < initial_cells < np.inf):
        raise ValueError("`initial_cells` must be a positive number, and goes with `fold_expansion`.")
    data = _store.lineage(adata).counts()
    [(name, source)] = given.items()
    record = _amounts(adata, data, name, source)
    values = record.by_library(data, "scale factor" if name == "factors" else f"value in `{name}`")
    if name != "factors":
        samples = data.samples[data.library_sample]
        cells, kept_share = _sequenced(adata, data, sequenced), np.full(len(values), np.nan)
        shares = (cells / values, kept_share) if total_cells is not None else ()
        if replated is not None:
            kept = _amounts(adata, data, "replated", replated)
            for library, (sample, time) in enumerate(zip(samples, data.library_time, strict=True)):
                kept_share[library] = kept.of_sample(sample).get(time, np.nan) / values[library]
                values[library] *= dilution(record.of_sample(sample), kept.of_sample(sample), time)
        if fold_expansion is not None:
            values *= initial_cells or data.background_founders()[data.library_sample]
        record = Amounts(samples, data.library_time, values / cells, *shares)
        record = replace(record, barcoded_only=isinstance(sequenced, str) and sequenced == "barcoded")
    _refuse_fewer_than_sequenced(record, name)
    _store.save(adata, layout.SCALE_FACTORS, record, params={"source": name, "split": replated is not None})
    return adata if copy else None


def _refuse_fewer_than_sequenced(record: Amounts, name: str) -> None:
    share = 1 / record.value if record.sequenced_share is None else record.sequenced_share
    if share.max() > 1 + 1e-6:
        mend = {
            "factors": "If this is the share of the cells that were sequenced, give 1 divided by it.",
            "total_cells": "Give numbers of cells, not thousands or millions.",
            "fold_expansion": "Give the culture's size at barcoding as `initial_cells`.",
        }
        raise ValueError(
            f"At time {record.time[share.argmax()]:g}, `{name}` says that each sequenced cell stands for "
            f"{1 / share.max():.3g} cells, so more were sequenced than exist. {mend[name]}"
        )


def _sequenced(adata: Data, data: CloneCounts, sequenced: ByTime) -> Floats:
    if not isinstance(sequenced, str) or "." in sequenced:
        return _amounts(adata, data, "sequenced", sequenced).by_library(data, "value in `sequenced`")
    one_of("sequenced", sequenced, ("all", "barcoded"))
    cells = (data.background if sequenced == "all" else data.barcoded).sum(axis=1)
    if not cells.all():
        raise ValueError(f"No barcoded cells were sequenced at time {listing(data.library_time[cells == 0])}.")
    # Small clones may only have lost their label. Their cells are then still among all cells.
    only_clones = sequenced == "barcoded" or np.allclose(data.background, data.barcoded)
    if only_clones and not data.totals and (smallest := smallest_kept(data.sizes)):
        raise ValueError(
            f"Many clones have {smallest} cells and none has fewer, so small clones seem to have been dropped, and the "
            "cells left are fewer than were sequenced. Give the numbers sequenced at each time, as "
            f"`sequenced={{time: cells}}`. The data hold {listing(cells)}."
        )
    return cells / data.labelled


def _amounts(adata: Data, data: CloneCounts, name: str, source: ByTime) -> Amounts:
    sample, time, raw = (list(column) for column in _columns(adata, name, source))
    value = pd.to_numeric(pd.Series(raw, dtype=object), errors="coerce").to_numpy(dtype=float)
    record = Amounts(np.array([as_text(s) for s in sample], dtype=object), _store.read_times(adata, time), value)
    for at, typed, number in zip(record.time, raw, value, strict=True):
        if not 0 < number < np.inf:
            raise ValueError(f"`{name}` must be a positive number at every time, but is {typed!r} at time {at:g}.")
    named = record.sample[record.sample != EVERY_SAMPLE]
    if len(named) and len(data.samples) == 1 and not set(named) & set(data.samples):
        raise ValueError(f"`{name}` names samples. Name their column with `cl.pp.setup(..., sample_key=...)` first.")
    positions("sample", named, data.samples)
    repeated = pd.MultiIndex.from_arrays([record.sample, record.time]).duplicated()
    if repeated.any():
        raise ValueError(f"`{name}` gives time {listing(record.time[repeated])} more than once. Keep one value.")
    return record


def _columns(adata: Data, name: str, source: ByTime) -> list[Any]:
    """Samples, times and numbers, from any form that ``ByTime`` allows."""
    if isinstance(source, Mapping | pd.Series):
        nested = len(source) > 0 and all(isinstance(inner, Mapping) for _, inner in source.items())
        by_sample: Any = source if nested else {EVERY_SAMPLE: source}
        rows = [(sample, *pair) for sample, inner in by_sample.items() for pair in inner.items()]
        return [[row[i] for row in rows] for i in range(3)]
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise TypeError(f"`{name}` must say which time each number belongs to, as in {{2: 1.08, 4: 3.16}}.")
    return read_amounts(
        source, name, _store.load(adata, layout.SETUP, _store.Setup).sample_key, _store.time_unit(adata)
    )
