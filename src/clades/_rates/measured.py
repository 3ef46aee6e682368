"""What the counts do not show: states and libraries that were not measured, and reads that are not cells."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._checks import say, warn
from .._clones.lineage import CloneCounts
from .._types import Bools, Floats, Ints, Labels
from .model import StateGraph

SURELY_SEEN = 20  # cells that would be expected between two libraries that have them, where there is none
LIKELY_SEEN = 100  # likewise, where only one neighbour has them
MOST_CELLS = 100  # in the mean count of a clone, time and state; larger counts are reads
CELLS_OF_A_CLONE = 3.0  # that reads are thinned to, in the mean count of a library
KEPT_OF_A_CELL = 0.5  # and in the median one


def is_measured(data: CloneCounts, graph: StateGraph, unobserved: list[str], given: Bools) -> Bools:
    """Libraries × states: ``given``, without hidden states and the gaps that a lost sort leaves.

    A state without any cell is hidden if the user says so, or if cells pass through it.
    """
    passed = np.isin(np.arange(len(data.states)), graph.network.source)
    measured = given & (data.background.any(axis=0) | ~(passed | np.isin(data.states, unobserved)))
    open_to_doubt = measured.copy()
    for state, time in zip(graph.absent_state, graph.absent_time, strict=True):
        open_to_doubt[np.isclose(data.library_time, time), state] = False
    before, after = _expected(data, data.background) * open_to_doubt
    for library, state in np.argwhere(is_gap := np.minimum(before, after) >= SURELY_SEEN):
        say(f"{data.states[state]!r} has no cell at {data.describe(library)}, so it is taken as not measured then.")
    # Progenitors run out, and a drug may wipe out a state, so only an end state that stops is a surprise.
    for library, state in np.argwhere((before >= LIKELY_SEEN) & np.isnan(after) & ~passed)[:1]:
        warn(
            f"{data.states[state]!r} has no cell at {data.describe(library)}, and is taken to have died out. If it was "
            "not sorted then, give `cl.pp.scale_factors` numbers for each state, and leave that one out."
        )
    return measured & ~is_gap


def check_groups(data: CloneCounts, group: Ints, groups: Labels, groupby: str, are_clusters: bool) -> None:
    """Refuse a group that vanishes from a library and comes back: its cells were sampled apart, and lost."""
    cells = data.by_group(group, len(groups)).sum(axis=2).T
    before, after = _expected(data, cells)
    mend = (
        "If its sample of that time is missing, name the separate cultures with "
        f"`cl.pp.setup(..., sample_key=...)`, which may be {groupby!r} itself."
    )
    for library, lost in np.argwhere(np.minimum(before, after) >= SURELY_SEEN)[:1]:
        raise ValueError(
            f"The group {groups[lost]!r} has no cell at {data.describe(library)}, but many before and after. {mend}"
        )
    for library, lost in np.argwhere((np.fmin(before, after) >= LIKELY_SEEN) & (not are_clusters))[:1]:
        warn(f"The group {groups[lost]!r} has no cell at {data.describe(library)}, which is taken as a fact. {mend}")


def as_cells(data: CloneCounts) -> tuple[CloneCounts, Floats]:
    """Reads, thinned until few are copies of one cell, and the share of each library's reads that is kept.

    The seed is fixed, since the thinned counts stand for the data.
    """
    matrix, n_states = data.matrix, len(data.states)
    library, kept = matrix.indices // n_states, np.ones(len(data.background))
    for one in np.unique(library):
        reads = matrix.data[library == one]
        kept[one] = min(CELLS_OF_A_CLONE / reads.mean(), KEPT_OF_A_CELL / np.median(reads))
    # The median count may be one cell. Rounding to that unit first keeps a cell from being drawn twice.
    rng = np.random.default_rng(0)
    units = matrix.data * kept[library] / KEPT_OF_A_CELL + rng.random(len(library))
    cells = rng.binomial(units.astype(np.int64), KEPT_OF_A_CELL)
    thinned = sparse.csr_array((cells.astype(float), matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    thinned.eliminate_zeros()
    without_clone = np.rint((data.background - data.barcoded).clip(min=0) * kept[:, None])
    background = thinned.sum(axis=0).reshape(without_clone.shape) + without_clone
    return replace(data, matrix=thinned, background=background), kept


def _expected(data: CloneCounts, cells: Floats) -> Floats:
    """Where libraries × kinds has no cell: those expected from the dish's last and next library that has any.

    Zero where there are cells, or where the dish's other libraries on that side have none; NaN if it has no other.
    """
    shares, expected = cells / cells.sum(axis=1, keepdims=True).clip(min=1), np.full((2, *cells.shape), np.nan)
    for library in np.flatnonzero((cells == 0).any(axis=1)):
        own = (data.library_sample == data.library_sample[library]) & data.libraries_of(data.library_dish[library] - 1)
        earlier, later = np.flatnonzero(own[:library])[::-1], library + 1 + np.flatnonzero(own[library + 1 :])
        for side, rows in enumerate((earlier, later)):
            if len(rows):
                nearest = (rows[(cells[rows] > 0).argmax(axis=0)], np.arange(cells.shape[1]))
                expected[side, library] = np.minimum(shares[nearest] * cells[library].sum(), 4 * cells[nearest])
    return np.where(cells == 0, expected, 0)
