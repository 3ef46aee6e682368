from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _store
from .._checks import listing, one_of
from .._clones.lineage import CloneCounts
from .._docs import documented
from .._rates.scale import Amounts, dilution, smallest_kept
from .._store import layout
from .._types import Data, Floats
from ._amounts import ByTime, amounts


@documented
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
    ``{label: {time: number}}``, or a table or file with the columns (label,) time and number. A label is a sample, an
    arm or a state, and labels may be nested. Without scale factors, differentiation rates are still fitted, but growth
    is only relative.

    An arm's numbers are those of its own dish. Numbers up to the split go under any other label, or none. Where states
    were sorted apart, one that has no number at a time was not measured then.

    Parameters
    ----------
    adata
        Data prepared by :func:`clades.pp.setup`.
    factors
        The scale factors themselves.
    total_cells
        Cells counted in the dish at each time.
    fold_expansion
        Size of the culture at each time over its size at barcoding, had no cells been taken. In an arm, had all
        cells gone into it.
    initial_cells
        Size of the culture at barcoding, for ``fold_expansion``. By default, the barcodes seen over the share of
        cells that carry one.
    replated
        Cells put back after counting, at the times when the culture was split (the paper's Eq. 3).
    sequenced
        The sequenced cells that the dish counts correspond to: ``"all"``; ``"barcoded"`` if only barcoded cells were
        counted, as in the paper; or the numbers themselves, if cells have been dropped from ``adata``.
    %(copy)s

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
    lineage = _store.lineage(adata)
    data = lineage.counts()
    [(name, source)] = given.items()
    record = amounts(adata, data, name, source)
    values = record.by_state(data, "scale factor" if name == "factors" else f"value in `{name}`")
    if record.state is not None and (replated is not None or fold_expansion is not None):
        raise ValueError("Numbers for each state must be `factors`, or `total_cells` without `replated`.")
    if name != "factors":
        cells = _sequenced(adata, data, sequenced, record.state is not None, lineage.are_reads)
        shares = [cells / values, np.full(values.shape, np.nan)] if total_cells is not None else []
        if replated is not None:
            shares[1][:], diluted = _replating(data, record, amounts(adata, data, "replated", replated))
            values *= diluted
        if fold_expansion is not None:
            values *= initial_cells or data.background_founders()[data.library_sample, None]
            values *= _share_of_culture(data, cells[:, 0] / values[:, 0])[:, None]
        record = _by_library(data, [values / cells, *shares], by_state=record.state is not None)
        record = replace(record, barcoded_only=isinstance(sequenced, str) and sequenced == "barcoded")
    if not lineage.are_reads:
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
            f"{1 / share.max():.3g} cells, so more were sequenced than exist. {mend[name]} If the counts are bulk "
            "reads, pass `reads=True` to `cl.pp.setup` or `cl.io.from_counts`."
        )


def _replating(data: CloneCounts, counted: Amounts, replated: Amounts) -> tuple[Floats, Floats]:
    """Libraries × 1: the share of the dish that was put back, and how far earlier splits have diluted it."""
    shares, diluted = np.empty((2, len(data.library_time), 1))
    for library, time in enumerate(data.library_time):
        cells, kept = (
            dict(zip(one.time[rows].tolist(), one.value[rows].tolist(), strict=True))
            for one in (counted, replated)
            for rows in [one.of_dish(data, library)]
        )
        diluted[library] = dilution(cells, kept, time)
        shares[library] = kept[time] / cells[time] if time in kept else np.nan
    return shares, diluted


def _share_of_culture(data: CloneCounts, taken: Floats) -> Floats:
    """By library: the share of the culture that went into its dish, after the shares ``taken`` for sequencing."""
    if data.arms is None:
        return np.ones(len(taken))
    is_early = data.library_dish == 0
    left = 1 - np.bincount(data.library_sample, taken * is_early)[data.library_sample]
    return np.where(is_early, 1, left.clip(min=1e-9) * data.arms.shares[data.library_dish - 1])


def _by_library(data: CloneCounts, numbers: list[Floats], by_state: bool) -> Amounts:
    """A row for each library, or for each of its sorted states, from arrays of libraries × states."""
    library, state = np.nonzero(np.isfinite(numbers[0][:, : None if by_state else 1]))
    fields: list[Any] = [values[library, state] for values in numbers]
    return replace(
        Amounts(data.samples[data.library_sample[library]], data.library_time[library], *fields),
        arm=None if data.arms is None else data.library_arm_name[library],
        state=data.states[state] if by_state else None,
        split_time=None if data.arms is None else data.arms.split_time,
    )


def _sequenced(adata: Data, data: CloneCounts, sequenced: ByTime, by_state: bool, are_reads: bool) -> Floats:
    """Libraries × states, or × 1 where the states were sequenced together. NaN for a sorted state without a cell."""
    if not isinstance(sequenced, str) or "." in sequenced:
        given = amounts(adata, data, "sequenced", sequenced)
        if (given.state is not None) != by_state:
            raise ValueError("Give both `total_cells` and `sequenced` for each state, or neither.")
        return given.by_state(data, "value in `sequenced`")
    one_of("sequenced", sequenced, ("all", "barcoded"))
    of_states = data.background if sequenced == "all" else data.barcoded
    if not (cells := of_states.sum(axis=1)).all():
        raise ValueError(f"No barcoded cells were sequenced at time {listing(data.library_time[cells == 0])}.")
    # Small clones may only have lost their label. Their cells are then still among all cells.
    only_clones = sequenced == "barcoded" or np.allclose(data.background, data.barcoded)
    if only_clones and not (data.totals or are_reads) and (smallest := smallest_kept(data.sizes)):
        raise ValueError(
            f"Many clones have {smallest} cells and none has fewer, so small clones seem to have been dropped, and the "
            "cells left are fewer than were sequenced. Give the numbers sequenced at each time, as "
            f"`sequenced={{time: cells}}`. The data hold {listing(cells)}."
        )
    return (np.where(of_states > 0, of_states, np.nan) if by_state else cells[:, None]) / data.labelled[:, None]
