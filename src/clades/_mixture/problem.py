"""An experiment in the terms of the likelihood: clones as counts by stop and place, and how they were sampled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._clones.lineage import CloneCounts
from .._rates.handling import Handling
from .._rates.model import StateGraph
from .._rates.options import FitOptions
from .._rates.tally import unseen_per_clone
from .._types import Floats, Ints
from .course import Course, plan
from .dish import Dish, Dishes

MAX_KNOTS = 5
MAX_FILTER = 50  # where no clone is smaller than this, few are missing for their size
FOUNDER_SLACK = 1.5
USUAL_FOLDS = 6.0  # the log of a clone's expansion, where no scale factors tell it


@dataclass(frozen=True)
class Problem:
    """The clones of ``data`` that have cells are fitted; ``group`` is 0 for all where there are no groups."""

    graph: StateGraph
    data: CloneCounts
    scale: Floats | None
    handling: Handling
    options: FitOptions
    group: Ints  # by clone
    n_groups: int
    smallest: int
    detection: Floats  # by library: the chance that a barcode is read, over the best library's

    @classmethod
    def of(
        cls, graph: StateGraph, data: CloneCounts, scale: Floats | None, handling: Handling, options: FitOptions
    ) -> Problem:
        """Without groups. Cells that are unmeasured, or known to be absent, are left out."""
        measured = handling.measured * data.labelled[:, None]
        for state, time in zip(graph.absent_state, graph.absent_time, strict=True):
            measured[np.isclose(data.library_time, time), state] = 0
        smallest = int(min(data.sizes[data.sizes > 0].min(), MAX_FILTER))
        group = np.zeros(len(data.clones), dtype=np.int64)
        return cls(
            graph,
            _measured_only(data, measured, smallest),
            scale,
            replace(handling, measured=measured),
            options,
            group,
            1,
            smallest,
            np.ones(len(measured)),
        )

    def with_clones(self, clones: CloneCounts) -> Problem:
        """Other clones of the same experiment, in no groups."""
        other = replace(self, data=clones, group=np.zeros(len(clones.clones), dtype=np.int64), n_groups=1)
        vars(other)["typical"] = self.typical
        return other

    def without_time(self, time: float) -> Problem:
        """The cells of one time were taken, but are not known. Clones that are then too small are left out."""
        measured = self.handling.measured * (self.data.library_time != time)[:, None]
        data = _measured_only(self.data, measured, self.smallest)
        return replace(self, data=data, handling=replace(self.handling, measured=measured))

    def reached(self, dish: Floats) -> Floats:
        """By library: the chance that a line of cells ends there, under these parameters of the dishes."""
        _, kept, reached = self.dishes.chances(dish)
        if (arms := self.data.arms) is None:
            return reached
        first, sample = self.data.library_dish == 0, self.data.library_sample
        replated = np.exp(np.bincount(sample, np.log(kept.clip(min=1e-300)) * first))[sample]
        return reached * np.where(first, 1, replated * arms.shares[self.data.library_dish - 1])

    @cached_property
    def measured(self) -> Floats:
        """Libraries × states: the chance that a cell that is taken for sequencing ends up in a clone's counts."""
        return self.handling.measured * self.detection[:, None]

    @cached_property
    def clones(self) -> Ints:
        """The rows of ``data`` that are fitted."""
        return np.flatnonzero((self.data.sizes > 0) & (self.group >= 0))

    @cached_property
    def units(self) -> tuple[Ints, Ints, Ints]:
        """The pairs of a group and a sample that have clones: their groups, their samples, and each fitted clone's."""
        n = len(self.data.samples)
        pairs, unit = np.unique((self.group * n + self.data.clone_sample)[self.clones], return_inverse=True)
        return pairs // n, pairs % n, unit

    @cached_property
    def stops(self) -> Floats:
        return np.union1d(self.data.times, [] if self.data.arms is None else [self.data.arms.split_time])

    @cached_property
    def knots(self) -> Floats:
        ends = np.union1d(self.stops, [self.options.start_time])
        n = 1 if self.options.mode == "constant" else min(len(ends), MAX_KNOTS)
        knots = ends[np.linspace(0, len(ends) - 1, n).round().astype(int)]
        return knots if n == 1 or self.data.arms is None else np.union1d(knots, [self.data.arms.split_time])

    @property
    def duration(self) -> float:
        return float(self.stops[-1] - self.options.start_time)

    @cached_property
    def folds(self) -> float:
        """The log of the cells that a clone that is seen would have at its largest."""
        if self.scale is None:
            return USUAL_FOLDS - 1.5
        clones = np.bincount(self.data.clone_sample[self.clones], minlength=len(self.data.samples))
        cells = self.data.barcoded.sum(axis=1) * self.scale / clones[self.data.library_sample].clip(min=1)
        return float(np.log(cells.max()))

    @cached_property
    def drift(self) -> float:
        """Divisions along a line of cells, where they seem to balance death; else 0.

        In a tissue in balance, the clones that are left grow in proportion to time, by one cell for each division.
        """
        data = self.data
        if self.scale is None or self.smallest > 1 or data.arms is not None:
            return 0.0
        sizes = data.matrix @ np.repeat(np.eye(len(self.scale)), len(data.states), axis=0)
        present, elapsed = (sizes > 0).sum(axis=0), data.library_time - self.options.start_time
        gained = (sizes.sum(axis=0) - present) / present.clip(min=1) * self.scale
        used = (gained > 0) & (elapsed > 0) & (present >= 10)
        if not used.any() or elapsed[used].max() < 2 * elapsed[used].min():
            return 0.0
        power = np.polyfit(np.log(elapsed[used]), np.log(gained[used]), 1)[0]
        return float(gained[used].max()) * bool(0.7 < power < 1.25)

    @cached_property
    def typical(self) -> float:
        """A typical rate. Every prior is a multiple of it, so the unit of time changes nothing."""
        return float(np.clip(max(self.folds + 1.5, self.drift), 4, 15) / self.duration)

    @cached_property
    def most_founders_per_clone(self) -> float:
        """How many founders there may be for each clone seen, before the prior objects.

        Clones that were never seen can stand in for almost any fault of the model. Two rough estimates bound them: the
        falling numbers of small clones, continued back to size zero; and the culture's growth, continued back to the
        start, which allows for the many clones that die out in a tissue in balance.
        """
        data, sizes = self.data, self.data.sizes[self.data.sizes > 0]
        rough = [1 + unseen_per_clone(sizes, np.zeros(len(sizes), dtype=np.int64), np.array([len(sizes)]))[0]]
        if self.scale is not None:
            clones = np.bincount(data.clone_sample[data.sizes > 0], minlength=len(data.samples))[data.library_sample]
            cells = np.log((data.barcoded.sum(axis=1) + 1) * self.scale / clones.clip(min=1))
            early = data.library_time <= data.times[:2].max()
            elapsed = data.library_time[early] - self.options.start_time
            rough.append(np.exp(np.polyfit(elapsed, cells[early], min(len(data.times) - 1, 1))[-1]))
            if self.drift:  # a founder for each cell there is
                rough.append(np.average(np.exp(cells), weights=clones))
        return FOUNDER_SLACK * float(max(rough))

    @cached_property
    def library_places(self) -> tuple[Ints, Ints]:
        """Each library's stop, and the places of its states."""
        n = len(self.data.states)
        return np.searchsorted(self.stops, self.data.library_time), self.data.library_dish[:, None] * n + np.arange(n)

    @cached_property
    def n_dishes(self) -> int:
        return 1 if self.data.arms is None else 1 + len(self.data.arms.names)

    def counts(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Clones × (stop, place), from clones × (library, state)."""
        (stop, places), n_places = self.library_places, self.n_dishes * len(self.data.states)
        column = (stop[:, None] * n_places + places).ravel()
        return sparse.csr_array(
            (matrix.data, column[matrix.indices], matrix.indptr), (matrix.shape[0], len(self.stops) * n_places)
        )

    @cached_property
    def starts(self) -> Ints:
        if self.options.initial == "root":
            return self.graph.roots
        barred = self.graph.absent_state[np.isclose(self.graph.absent_time, self.options.start_time)]
        return np.setdiff1d(np.arange(len(self.data.states)), barred)

    def course(self, events_in_a_step: float) -> Course:
        arms = () if self.data.arms is None else (self.data.arms.split_time, self.data.arms.shares)
        times = (self.options.start_time, self.stops, self.knots, events_in_a_step / self.typical)
        return plan(self.graph.network, self.starts, *times, *arms)

    @cached_property
    def dishes(self) -> Dishes:
        data, handling = self.data, self.handling
        growth = self.folds * (data.library_time - self.options.start_time) / self.duration
        guess = (data.barcoded.sum(axis=1) + 1) * np.exp(-growth)
        owner = data.library_sample * self.n_dishes + data.library_dish
        rows = [np.flatnonzero(owner == one) for one in np.unique(owner)]
        scales = [None if self.scale is None else self.scale[own] for own in rows]
        return Dishes(
            [
                Dish.of(own, scale, handling.sequenced[own], handling.replated[own], guess[own])
                for own, scale in zip(rows, scales, strict=True)
            ]
        )


def _measured_only(data: CloneCounts, measured: Floats, smallest: int) -> CloneCounts:
    matrix = sparse.csr_array(data.matrix * (measured.ravel() > 0))
    matrix = sparse.csr_array(matrix * (matrix.sum(axis=1) >= smallest)[:, None])
    matrix.eliminate_zeros()
    return replace(data, matrix=matrix)
