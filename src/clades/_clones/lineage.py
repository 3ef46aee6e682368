"""Which clone, time, state and sample each cell has, and the counts that follow."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._types import Bools, Floats, Ints, Labels


@dataclass(frozen=True)
class Arms:
    """A split of the culture into dishes under different conditions."""

    key: str  # the column that names each cell's arm
    split_time: float
    names: Labels
    shares: Floats  # of the replated cells

    def is_after(self, times: Floats) -> Bools:
        """Whether times that a user typed, perhaps rounded, follow the split."""
        return (times > self.split_time) & ~np.isclose(times, self.split_time, 1e-6, 0)


@dataclass(frozen=True)
class CloneCounts:
    """Sequenced cells by clone, library and state. A library is one dish of one sample at one time."""

    matrix: sparse.csr_array  # clones × (library, state), library-major
    background: Floats  # libraries × states: every cell, barcoded or not
    clones: Labels
    clone_sample: Ints
    founders: Floats  # barcodes that each row stands for: 1, unless the rows are group totals
    totals: bool
    states: Labels
    samples: Labels
    library_time: Floats  # ascending
    library_sample: Ints
    labelled: Floats  # share of each library's cells that have a state
    background_seen: Floats | None = None  # by sample: the background's founders, where group totals give them
    arms: Arms | None = None
    library_arm: Ints | None = None  # -1 up to the split

    @property
    def n_arms(self) -> int:
        """A culture that was not split is its own one arm."""
        return 1 if self.arms is None else len(self.arms.names)

    @property
    def library_dish(self) -> Ints:
        """0 for the first dish, then each arm's."""
        return np.zeros_like(self.library_sample) if self.library_arm is None else self.library_arm + 1

    @property
    def library_arm_name(self) -> Labels:
        """Empty up to the split."""
        return np.array(["", *([] if self.arms is None else self.arms.names)], dtype=object)[self.library_dish]

    @property
    def times(self) -> Floats:
        """The sampled times, ascending."""
        return np.unique(self.library_time)

    @property
    def sizes(self) -> Floats:
        """Sequenced cells of each clone."""
        return self.matrix.sum(axis=1)

    @property
    def barcoded(self) -> Floats:
        """Libraries × states: the cells that have a barcode."""
        return self.matrix.sum(axis=0).reshape(self.background.shape)

    def describe(self, library: int) -> str:
        """A library, for a message."""
        arm, sample = self.library_arm_name[library], self.samples[self.library_sample[library]]
        where = f" in arm {arm!r}" * bool(arm) + f" of sample {sample!r}" * (len(self.samples) > 1)
        return f"time {self.library_time[library]:g}{where}"

    def background_founders(self) -> Floats:
        """By sample, the founders of all cells: the barcodes seen, over the share of cells that carry one."""
        n = len(self.samples)
        cells, barcoded = (np.bincount(self.library_sample, x.sum(axis=1), n) for x in (self.background, self.barcoded))
        seen = np.bincount(self.clone_sample, self.founders * (self.sizes > 0), n)
        founders = np.divide(seen * cells, barcoded, out=np.ones(n), where=barcoded > 0)
        return (
            founders
            if self.background_seen is None
            else np.where(self.background_seen > 0, self.background_seen, founders)
        )

    def take(self, rows: Ints | Bools) -> CloneCounts:
        """The same experiment with only these clones."""
        return replace(
            self,
            matrix=self.matrix[rows],
            clones=self.clones[rows],
            clone_sample=self.clone_sample[rows],
            founders=self.founders[rows],
        )

    def earliest_state(self) -> str:
        """The state whose share of the cells falls most over time; with one time, that which most clones have."""
        if len(self.times) == 1:
            return self.states[(self.by_time() > 0).sum(axis=0).argmax()]
        cells = self.at_nearest_time(self.background, self.times) + 1
        shares = cells / cells.sum(axis=1, keepdims=True)
        fall = np.log(shares[0] / shares[1:].mean(axis=0))
        return self.states[(fall - 2 * np.sqrt(1 / cells[0] + 1 / cells[1:].sum(axis=0))).argmax()]

    def libraries_of(self, arm: int) -> Bools:
        """The libraries up to the split, and those of one arm."""
        return np.isin(self.library_dish, (0, arm + 1))

    def on_libraries(self, kept: Bools) -> CloneCounts:
        """These libraries alone, as a culture that was never split."""
        arrays = {
            name: getattr(self, name)[kept] for name in ("background", "library_time", "library_sample", "labelled")
        }
        matrix = self.matrix[:, np.repeat(kept, len(self.states))]
        return replace(self, matrix=matrix, arms=None, library_arm=None, **arrays)

    def on_states(self, states: Labels) -> CloneCounts:
        """The same counts with these states as columns; they must include the present ones."""
        index = {state: i for i, state in enumerate(states)}
        moved, n_libraries = np.array([index[state] for state in self.states]), len(self.background)
        background = np.zeros((n_libraries, len(states)))
        background[:, moved] = self.background
        cells = self.matrix.tocoo()
        columns = cells.col // len(moved) * len(states) + moved[cells.col % len(moved)]
        matrix = sparse.csr_array((cells.data, (cells.row, columns)), (len(self.clones), background.size))
        return replace(self, matrix=matrix, background=background, states=states)

    def by_group(self, group: Ints, n_groups: int, weight: Floats | None = None) -> Floats:
        """Groups × libraries × states. Clones of group -1 are left out; ``weight`` counts a clone that many times."""
        rows = np.repeat(np.arange(len(group)), np.diff(self.matrix.indptr))
        cells = self.matrix.data if weight is None else self.matrix.data * weight[rows]
        width = self.matrix.shape[1]
        sums = _sums((group[rows] + 1) * width + self.matrix.indices, cells, (n_groups + 1) * width)
        return sums[width:].reshape(n_groups, *self.background.shape)

    def founders_by_group(self, group: Ints, n_groups: int, weight: Floats | float = 1.0) -> Floats:
        """Groups × samples: the barcodes seen, each counted ``weight`` times."""
        n = len(self.samples)
        seen = _sums((group + 1) * n + self.clone_sample, self.founders * weight, (n_groups + 1) * n)
        return seen[n:].reshape(n_groups, n)

    def at_nearest_time(self, counts: Floats, times: Floats) -> Floats:
        """Groups × times × states, from groups × libraries × states: the cells of the nearest sampled time."""
        nearest = self.times[np.abs(times[:, None] - self.times).argmin(axis=1)]
        return (nearest[:, None] == self.library_time) @ counts

    def by_time(self) -> sparse.csr_array:
        """Clones × (time, state), time-major: samples that share a time share its columns."""
        n_states, time = len(self.states), np.searchsorted(self.times, self.library_time)
        cells = self.matrix.tocoo()
        columns = time[cells.col // n_states] * n_states + cells.col % n_states
        return sparse.csr_array((cells.data, (cells.row, columns)), (len(self.clones), len(self.times) * n_states))


@dataclass(frozen=True)
class Lineage:
    """Per-cell codes, -1 where missing, with the labels that they index."""

    clone: Ints
    time: Ints
    state: Ints
    sample: Ints
    weight: Floats  # cells that each row stands for: 1, unless the data came as a table of counts
    clones: Labels
    times: Floats  # ascending
    states: Labels
    samples: Labels
    founders: Floats | None = None  # by clone, where each "clone" is a group's total
    background_rows: Bools | None = None  # rows that give the background, where it is not the sum of all rows
    background_seen: Floats | None = None  # by sample
    arms: Arms | None = None
    arm: Ints | None = None  # -1 up to the split
    are_reads: bool = False  # whether the weights are bulk reads, which fits thin to about single cells

    @property
    def has_single_clones(self) -> bool:
        """Whether the counts are whole cells of single clones, and not totals or computed numbers."""
        return self.founders is None and (self.are_reads or not (self.weight % 1).any())

    @property
    def cell_times(self) -> Floats:
        """NaN for a cell without one."""
        return np.append(self.times, np.nan)[self.time]

    def counts(self) -> CloneCounts:
        """Count the cells that have a time and a state."""
        n_states, n_samples = len(self.states), len(self.samples)
        timed = self.time >= 0
        shape = (len(self.times), n_samples, 1 if self.arms is None else 1 + len(self.arms.names))
        dish = 0 if self.arm is None else self.arm + 1
        pair = np.where(timed, (self.time * n_samples + self.sample) * shape[2] + dish, 0)
        sequenced = np.bincount(pair[timed], self.weight[timed], np.prod(shape))
        known = timed & (self.state >= 0)
        labelled = np.bincount(pair[known], self.weight[known], len(sequenced))
        pairs = np.flatnonzero(labelled > 0)
        known &= labelled[pair] > 0
        column = np.searchsorted(pairs, pair) * n_states + self.state
        width = len(pairs) * n_states

        barcoded = known & (self.clone >= 0) & (self.weight > 0)
        entries = (self.weight[barcoded], (self.clone[barcoded], column[barcoded]))
        everyone = known if self.background_rows is None else known & self.background_rows
        clone_sample = np.zeros(len(self.clones), dtype=np.int64)
        clone_sample[self.clone[self.clone >= 0]] = self.sample[self.clone >= 0]
        time, sample, library_dish = np.unravel_index(pairs, shape)
        return CloneCounts(
            matrix=sparse.csr_array(entries, (len(self.clones), width)),
            background=_sums(column[everyone], self.weight[everyone], width).reshape(-1, n_states),
            clones=self.clones,
            clone_sample=clone_sample,
            founders=np.ones(len(self.clones)) if self.founders is None else self.founders,
            totals=self.founders is not None,
            states=self.states,
            samples=self.samples,
            library_time=self.times[time],
            library_sample=sample.copy(),
            labelled=labelled[pairs] / sequenced[pairs],
            background_seen=self.background_seen,
            arms=self.arms,
            library_arm=None if self.arms is None else library_dish - 1,
        )


def _sums(index: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(index, values, size).astype(float, copy=False)  # of nothing, bincount gives integers
