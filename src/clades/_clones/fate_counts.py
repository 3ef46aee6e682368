"""The barcoded cells of chosen times and states, for the statistics that compare clones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._checks import listing, positions, time_positions
from .._types import Floats, Ints, Labels
from .lineage import Lineage


@dataclass(frozen=True)
class FateCounts:
    """An entry for each clone, library and state that has cells."""

    clone: Ints
    library: Ints
    state: Ints
    cells: Floats
    clones: Labels  # all of them, with cells here or not
    states: Labels
    times: Floats

    def whole_cells(self, limit: int, mend: str) -> Ints:
        """The counts as integers, for tests that treat cells as draws."""
        cells = np.rint(self.cells)
        if not np.allclose(cells, self.cells, rtol=0, atol=1e-6):
            raise ValueError(f"This test needs sequenced cells, but some counts are not whole numbers. {mend}")
        if cells.sum() > limit:
            raise ValueError(f"This test takes at most {limit:,} barcoded cells, not {cells.sum():,.0f}. {mend}")
        return cells.astype(np.int64)


def require_clones(cells: Lineage) -> Lineage:
    """Refuse data that holds only totals by group."""
    if cells.founders is not None:
        raise ValueError("This needs single clones, but the data holds only totals by group. Load counts by clone.")
    return cells


def fate_counts(cells: Lineage, times: Floats | None, states: object = None) -> FateCounts:
    """The counts at ``times`` (None for all) of ``states``, by default those that have cells then."""
    counts = require_clones(cells).counts()
    sampled = counts.times if times is None else counts.times[np.unique(time_positions(times, counts.times))]
    libraries = np.isin(counts.library_time, sampled)
    chosen = np.flatnonzero(counts.background[libraries].sum(axis=0))
    if states is not None:
        chosen = np.array(list(dict.fromkeys(positions("state", states, counts.states))), dtype=np.int64)
    code = np.full(len(counts.states), -1)
    code[chosen] = np.arange(len(chosen))
    entries = counts.matrix.tocoo()
    library, state = np.divmod(entries.col.astype(np.int64), len(counts.states))
    keep = libraries[library] & (code[state] >= 0)
    clone = entries.row[keep].astype(np.int64)
    if len(np.unique(clone)) < 2:
        raise ValueError(f"Fewer than two clones have cells in these states at time {listing(sampled)}. Choose others.")
    states = counts.states[chosen]
    return FateCounts(clone, library[keep], code[state[keep]], entries.data[keep], counts.clones, states, sampled)
