from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, positions, time_positions, whole_number
from .._clones import quality
from .._clones.fate_counts import require_clones
from .._clones.labels import encode
from .._clones.lineage import Lineage
from .._types import Data, Ints

NO_STATE = "no state"
ALL_FATES = "all fates"


def barcoding(adata: Data, *, by_state: bool = True) -> pd.DataFrame:
    """The share of cells that have a clone, by time and state.

    Returns
    -------
    ``time``, ``state`` (unless ``by_state=False``), ``cells``, ``barcoded`` and ``fraction``. Cells without a state
    are listed as ``"no state"``. With several samples, here and in the other quality tables, ``sample`` comes first.
    """
    cells = require_clones(_store.lineage(adata))
    states = np.append(cells.states, NO_STATE)
    state = cells.state % len(states) if by_state else np.zeros_like(cells.state)
    library, shape = _library(cells), (len(cells.samples) * len(cells.times), len(states))
    everyone = quality.cells_by(cells, library, state, shape).tocoo()
    barcoded = quality.cells_by(cells, np.where(cells.clone >= 0, library, -1), state, shape).toarray()
    table = _libraries(cells, everyone.row) | ({"state": states[everyone.col]} if by_state else {})
    table |= {"cells": everyone.data, "barcoded": barcoded[everyone.row, everyone.col]}
    return _whole(pd.DataFrame(table).assign(fraction=table["barcoded"] / table["cells"]))


def clone_sizes(adata: Data, *, by_time: bool = True) -> pd.DataFrame:
    """The sequenced cells of each clone, with or without a state, largest first.

    Returns
    -------
    ``time`` (unless ``by_time=False``), ``clone`` and ``cells``, for each clone that has cells then.
    """
    cells = require_clones(_store.lineage(adata))
    sizes = _sizes(cells).tocoo()
    table = pd.DataFrame(_libraries(cells, sizes.row) | {"clone": cells.clones[sizes.col], "cells": sizes.data})
    if not by_time:
        table = table.groupby([c for c in ("sample", "clone") if c in table], as_index=False)["cells"].sum()
    order = ["time", "cells"] if by_time else ["cells"]
    return _whole(table.sort_values(order, ascending=[c == "time" for c in order], kind="stable", ignore_index=True))


def clone_overlap(adata: Data) -> pd.DataFrame:
    """The clones that two times have in common, for every ordered pair of times.

    Returns
    -------
    ``time1``, ``time2``, the clones seen at each (``clones1``, ``clones2``) and at both (``shared``), the
    ``fraction`` of those at ``time1`` that are seen at ``time2``, and their ``jaccard`` index.
    """
    cells = require_clones(_store.lineage(adata))
    seen = (_sizes(cells) > 0).astype(np.int64)
    libraries = np.flatnonzero(seen.sum(axis=1))
    shared = (seen[libraries] @ seen[libraries].T).toarray()
    sample, time = np.divmod(libraries, len(cells.times))
    first, second = np.nonzero(sample[:, None] == sample)
    table = pd.DataFrame(_libraries(cells, libraries[first])).rename(columns={"time": "time1"})
    both, one, other = shared[first, second], shared[first, first], shared[second, second]
    return table.assign(
        time2=cells.times[time[second]],
        clones1=one,
        clones2=other,
        shared=both,
        fraction=both / one,
        jaccard=both / (one + other - both),
    )


def diversity(adata: Data, *, depth: int | None = None) -> pd.DataFrame:
    """How many clones make up the barcoded cells of each time.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    depth
        The number of cells to rarefy to. By default those of the smallest time; smaller times get NaN.

    Returns
    -------
    ``time``, barcoded ``cells``, ``clones`` seen, ``rarefied`` (clones expected among ``depth`` cells, the one
    measure that does not grow with sequencing), ``shannon`` and ``simpson`` (as numbers of equally large clones),
    the ``largest_share``, Good's ``coverage`` (the chance that one more cell is of a clone seen then) and ``depth``.
    """
    cells = require_clones(_store.lineage(adata))
    sizes = _sizes(cells)
    totals = sizes.sum(axis=1)
    libraries = np.flatnonzero(totals)
    common = totals[libraries].min() if depth is None else whole_number("depth", depth, 1)
    table = pd.DataFrame([quality.diversity(sizes[[i]].data, min(common, totals[i])) for i in libraries])
    table = table.assign(rarefied=table["rarefied"].where(totals[libraries] >= common), depth=common)
    return _whole(pd.DataFrame(_libraries(cells, libraries)).join(table))


def sister_agreement(
    adata: Data, *, well_key: str = "well", time: Any = None, fates: Any = None, min_cells: int = 1
) -> pd.DataFrame:
    """How often a clone that was split between wells has the same main fate in both.

    Nothing measured before the split can predict what sisters do not share. If wells are alike, the best possible
    accuracy for a well's main fate lies between ``agreement`` and ``ceiling``, its square root.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    well_key
        The ``obs`` column of wells, animals or other parts into which clones were split.
    time
        One sampled time or several. By default each at which a clone is in two wells.
    fates
        The states that count, such as the mature ones. By default all.
    min_cells
        The cells of those states that a clone needs in a well.

    Returns
    -------
    For each ``time``, a row for ``"all fates"`` and one for each ``fate``: the ``clones`` that have it in some well,
    the ``agreement`` of a sister well with its 95% interval (``ci_low``, ``ci_high``), the agreement by ``chance``
    with an unrelated clone, and, for all fates, the ``ceiling``.
    """
    cells = require_clones(_store.lineage(adata))
    min_cells = whole_number("min_cells", min_cells, 1)
    well, wells = encode(_store.column(adata, well_key))
    counted = cells.state >= 0 if fates is None else np.isin(cells.state, positions("fate", fates, cells.states))
    if time is not None:
        counted &= np.isin(cells.time, time_positions(_store.read_times(adata, time), cells.times))
    library = np.where(counted & (well >= 0) & (cells.clone >= 0), _library(cells), -1)
    rows = []
    for one in np.unique(library[library >= 0]):
        parts, part = np.unique(np.where(library == one, cells.clone * len(wells) + well, -1), return_inverse=True)
        counts = quality.cells_by(
            cells, part, np.where(library == one, cells.state, -1), (len(parts), len(cells.states))
        )
        enough = np.flatnonzero(counts.sum(axis=1) >= min_cells)
        has, both = quality.sister_votes(counts[enough], parts[enough] // len(wells))
        if not len(has):
            continue
        share = has.mean(axis=0)
        cases = [(ALL_FATES, has.sum(axis=1), both.sum(axis=1), share @ share)]
        cases += [(cells.states[i], has[:, i], both[:, i], share[i]) for i in np.flatnonzero(share)]
        for i, (fate, seen, agreed, chance) in enumerate(cases):
            agreement, low, high = quality.ratio_with_interval(agreed, seen)
            ceiling = np.nan if i else np.sqrt(agreement)
            rows.append((one, fate, np.count_nonzero(seen), agreement, low, high, chance, ceiling))
    if not rows:
        raise ValueError(
            f"No clone has {min_cells} or more cells in two of the wells {listing(wells)} at one time. `well_key` "
            "must name the parts into which clones were split; check `time`, `fates` and `min_cells` too."
        )
    table = pd.DataFrame(rows, columns=["at", "fate", "clones", "agreement", "ci_low", "ci_high", "chance", "ceiling"])
    return pd.DataFrame(_libraries(cells, table.pop("at").to_numpy())).join(table)


def _library(cells: Lineage) -> Ints:
    return np.where(cells.time >= 0, cells.sample * len(cells.times) + cells.time, -1)


def _libraries(cells: Lineage, library: Ints) -> dict[str, Any]:
    sample, time = np.divmod(library, len(cells.times))
    return ({"sample": cells.samples[sample]} if len(cells.samples) > 1 else {}) | {"time": cells.times[time]}


def _sizes(cells: Lineage) -> Any:
    """Libraries × clones."""
    shape = (len(cells.samples) * len(cells.times), len(cells.clones))
    sizes = quality.cells_by(cells, _library(cells), cells.clone, shape)
    if not sizes.nnz:
        raise ValueError("None of these cells has both a clone and a time. Select other cells.")
    return sizes


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    """Counts as integers, unless they came from a table with fractions."""
    counts = [name for name in ("cells", "barcoded", "depth") if name in table and (table[name] % 1 == 0).all()]
    return table.astype(dict.fromkeys(counts, np.int64))
