"""Sizes, diversity and reproducibility of clones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from .._checks import counted, listing
from .._types import Bools, Floats, Ints, Labels
from .lineage import Lineage

NO_STATE = "no state"
ALL_FATES = "all fates"


def barcoding(cells: Lineage, by_state: bool) -> pd.DataFrame:
    """The cells of each library, and those with a clone."""
    states = np.append(cells.states, NO_STATE)
    state = cells.state % len(states) if by_state else np.zeros_like(cells.state)
    library, shape = _library(cells), (int(np.prod(_shape(cells))), len(states))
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
        labels = [name for name in ("sample", "arm", "clone") if name in table]
        table = table.groupby(labels, as_index=False, dropna=False)["cells"].sum()
    dish = np.zeros(len(table)) if cells.arms is None else pd.Index(cells.arms.names).get_indexer(table["arm"])
    order = np.lexsort([-table["cells"], dish, *([table["time"]] if by_time else [])])
    return _whole(table.iloc[order].reset_index(drop=True))


def clone_overlap(cells: Lineage) -> pd.DataFrame:
    """The clones that each two libraries of a sample share."""
    seen = (_sizes(cells) > 0).astype(np.int64)
    libraries = np.flatnonzero(seen.sum(axis=1))
    shared = (seen[libraries] @ seen[libraries].T).toarray()
    sample = np.unravel_index(libraries, _shape(cells))[0]
    first, second = np.nonzero(sample[:, None] == sample)
    ends = {
        name if name == "sample" else f"{name}{number}": labels
        for number, end in ((1, first), (2, second))
        for name, labels in _libraries(cells, libraries[end]).items()
    }
    both, one, other = shared[first, second], shared[first, first], shared[second, second]
    return pd.DataFrame(ends).assign(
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


def sister_agreement(cells: Lineage, used: Bools, well: Ints, wells: Labels, min_cells: int) -> pd.DataFrame:
    """How often the ``used`` cells of a clone have the same main fate in two wells."""
    cells = replace(cells, arms=None, arm=None)  # the wells may be the arms
    library = np.where(used & (well >= 0) & (cells.clone >= 0), _library(cells), -1)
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
            f"No clone has at least {counted(min_cells, 'cell')} in two of the wells ({listing(wells)}) at one time. "
            "`well_key` must name the parts into which clones were split; check `time`, `fates` and `min_cells` too."
        )
    table = pd.DataFrame(rows, columns=["at", "fate", "clones", "agreement", "ci_low", "ci_high", "chance", "ceiling"])
    return pd.DataFrame(_libraries(cells, table.pop("at").to_numpy())).join(table)


def _shape(cells: Lineage) -> tuple[int, int, int]:
    """Samples, times and dishes: the first dish, then each arm's."""
    return len(cells.samples), len(cells.times), 1 if cells.arms is None else 1 + len(cells.arms.names)


def _library(cells: Lineage) -> Ints:
    (_, n_times, n_dishes), dish = _shape(cells), 0 if cells.arm is None else cells.arm + 1
    return np.where(cells.time >= 0, (cells.sample * n_times + cells.time) * n_dishes + dish, -1)


def _libraries(cells: Lineage, library: Ints) -> dict[str, Any]:
    sample, time, dish = np.unravel_index(library, _shape(cells))
    labels = {"sample": cells.samples[sample]} if len(cells.samples) > 1 else {}
    labels |= {} if cells.arms is None else {"arm": np.array([None, *cells.arms.names])[dish]}
    return labels | {"time": cells.times[time]}


def _sizes(cells: Lineage) -> sparse.csr_array:
    """Libraries × clones."""
    sizes = cells_by(cells, _library(cells), cells.clone, (int(np.prod(_shape(cells))), len(cells.clones)))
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
