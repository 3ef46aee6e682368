"""Sizes, diversity and reproducibility of clones."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from .._checks import listing
from .._types import Bools, Floats, Ints, Labels
from .lineage import Lineage

NO_STATE = "no state"
ALL_FATES = "all fates"


def barcoding(cells: Lineage, by_state: bool) -> pd.DataFrame:
    """The cells of each library, and those with a clone."""
    states = np.append(cells.states, NO_STATE)
    state = cells.state % len(states) if by_state else np.zeros_like(cells.state)
    library, shape = _library(cells), (len(cells.samples) * len(cells.times), len(states))
    everyone = cells_by(cells, library, state, shape).tocoo()
    barcoded = cells_by(cells, np.where(cells.clone >= 0, library, -1), state, shape).toarray()
    table = _libraries(cells, everyone.row) | ({"state": states[everyone.col]} if by_state else {})
    table |= {"cells": everyone.data, "barcoded": barcoded[everyone.row, everyone.col]}
    return _whole(pd.DataFrame(table).assign(fraction=table["barcoded"] / table["cells"]))


def clone_sizes(cells: Lineage, by_time: bool) -> pd.DataFrame:
    """The cells of each clone, largest first."""
    sizes = _sizes(cells).tocoo()
    table = pd.DataFrame(_libraries(cells, sizes.row) | {"clone": cells.clones[sizes.col], "cells": sizes.data})
    if not by_time:
        table = table.groupby([c for c in ("sample", "clone") if c in table], as_index=False)["cells"].sum()
    order = ["time", "cells"] if by_time else ["cells"]
    return _whole(table.sort_values(order, ascending=[c == "time" for c in order], kind="stable", ignore_index=True))


def clone_overlap(cells: Lineage) -> pd.DataFrame:
    """The clones that each two libraries of a sample share."""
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


def diversity(cells: Lineage, depth: int | None) -> pd.DataFrame:
    """The diversity of each library, rarefied to ``depth`` or to the smallest."""
    sizes = _sizes(cells)
    totals = sizes.sum(axis=1)
    libraries = np.flatnonzero(totals)
    common = totals[libraries].min() if depth is None else depth
    table = pd.DataFrame([_measures(sizes[[i]].data, min(common, totals[i])) for i in libraries])
    table = table.assign(rarefied=table["rarefied"].where(totals[libraries] >= common), depth=common)
    return _whole(pd.DataFrame(_libraries(cells, libraries)).join(table))


def sister_agreement(cells: Lineage, counted: Bools, well: Ints, wells: Labels, min_cells: int) -> pd.DataFrame:
    """How often the ``counted`` cells of a clone have the same main fate in two wells."""
    library = np.where(counted & (well >= 0) & (cells.clone >= 0), _library(cells), -1)
    rows = []
    for one in np.unique(library[library >= 0]):
        parts, part = np.unique(np.where(library == one, cells.clone * len(wells) + well, -1), return_inverse=True)
        counts = cells_by(cells, part, np.where(library == one, cells.state, -1), (len(parts), len(cells.states)))
        enough = np.flatnonzero(counts.sum(axis=1) >= min_cells)
        has, both = sister_votes(counts[enough], parts[enough] // len(wells))
        if not len(has):
            continue
        share = has.mean(axis=0)
        cases = [(ALL_FATES, has.sum(axis=1), both.sum(axis=1), share @ share)]
        cases += [(cells.states[i], has[:, i], both[:, i], share[i]) for i in np.flatnonzero(share)]
        for i, (fate, seen, agreed, chance) in enumerate(cases):
            agreement, low, high = ratio_with_interval(agreed, seen)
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


def _sizes(cells: Lineage) -> sparse.csr_array:
    """Libraries × clones."""
    shape = (len(cells.samples) * len(cells.times), len(cells.clones))
    sizes = cells_by(cells, _library(cells), cells.clone, shape)
    if not sizes.nnz:
        raise ValueError("None of these cells has both a clone and a time. Select other cells.")
    return sizes


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    """Counts as integers, unless they came from a table with fractions."""
    counts = [name for name in ("cells", "barcoded", "depth") if name in table and (table[name] % 1 == 0).all()]
    return table.astype(dict.fromkeys(counts, np.int64))


def cells_by(cells: Lineage, row: Ints, column: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Cells for each pair of codes. Unlike ``Lineage.counts``, it needs no state, and so keeps cells without one."""
    known = (row >= 0) & (column >= 0) & (cells.weight > 0)
    return sparse.csr_array((cells.weight[known], (row[known], column[known])), shape)


def _measures(sizes: Floats, depth: float) -> dict[str, float]:
    """Measures of one sample of clone sizes. ``rarefied`` is the clones expected among ``depth`` of its cells."""
    n = sizes.sum()
    share, rest = sizes / n, n - sizes
    can_miss = rest[rest >= depth]
    missed = np.exp(gammaln(can_miss + 1) - gammaln(can_miss - depth + 1) - gammaln(n + 1) + gammaln(n - depth + 1))
    return {
        "cells": n,
        "clones": len(sizes),
        "rarefied": len(sizes) - missed.sum(),
        "shannon": np.exp(-share @ np.log(share)),
        "simpson": 1 / (share @ share),
        "largest_share": share.max(),
        "coverage": 1 - (np.rint(sizes) == 1).sum() / n,
    }


def sister_votes(counts: sparse.csr_array, clone: Ints) -> tuple[Floats, Floats]:
    """For clones seen in several wells: how often a well has each main fate, and how often two wells both have it.

    ``counts`` has a row of cells by fate for each clone and well, and ``clone`` gives each row's clone. A tie for
    the commonest fate is split evenly, as a draw by lot would on average.
    """
    _, clone, wells = np.unique(clone, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(wells[clone] > 1)
    table, (_, clone, wells) = counts[rows].toarray(), np.unique(clone[rows], return_inverse=True, return_counts=True)
    votes = (table == table.max(axis=1, keepdims=True)).astype(float)
    votes /= votes.sum(axis=1, keepdims=True)
    member = sparse.csr_array((np.ones(len(rows)), (clone, np.arange(len(rows)))), (len(wells), len(rows)))
    sums, wells = member @ votes, wells[:, None]
    return sums / wells, (sums**2 - member @ votes**2) / (wells * (wells - 1))


def ratio_with_interval(top: Floats, bottom: Floats) -> tuple[float, float, float]:
    """A ratio of sums over clones, and Wilson's 95% interval at the sample size that its variance implies."""
    p = top.sum() / bottom.sum()
    variance = ((top - p * bottom) ** 2).sum() / bottom.sum() ** 2
    n = p * (1 - p) / variance if variance > 1e-12 else bottom.sum()
    pull = 1.96**2 / n
    half = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return p, max((p + pull / 2 - half) / (1 + pull), 0), min((p + pull / 2 + half) / (1 + pull), 1)
