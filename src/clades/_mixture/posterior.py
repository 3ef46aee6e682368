"""How well parameters explain the clones: the log likelihood, its gradient, and each pattern's own share of that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._parallel import side_by_side
from .._types import Floats, Ints
from . import lattice
from .course import Course
from .likelihood import solve, tabulate
from .patterns import Patterns, thin
from .problem import Problem
from .recursion import FLOOR, Results, Tables
from .space import Rates, Space, Theta
from .totals import NEXT_TO_NONE, Totals

SHARED_BATCH = 800  # parts of patterns; larger batches share more, until their tape outgrows the processor's cache
BUILT_AT_ONCE = 1_024
N_RUNS, RUN = 8, 100  # of patterns, from which the work of all is judged
SCORED_AT_ONCE = 128  # patterns, whose gradients then stay in the cache
# A fault of the model gains more the more clones there are, so the price of unlikely founders rises with them too.
CLONES_IN_A_FOLD = 10  # this many clones make an e-fold excess of founders one error
FOUNDERS_ERROR = 0.05  # of the log of a number of barcoded cells that the user gives


@dataclass(frozen=True)
class Detail:
    """How closely the likelihood is followed."""

    n_cells: int  # of a pattern
    n_thinnings: int
    events_in_a_step: float


class Clones:
    """A problem's clones as patterns, ready to be solved for any rates."""

    def __init__(self, problem: Problem, detail: Detail, patterns: Patterns) -> None:
        self.problem, self.detail, self.patterns = problem, detail, patterns
        self.course, (self.group, self.sample, _) = problem.course(detail.events_in_a_step), problem.units
        self.counts = patterns.of_clones.sum(axis=0)
        self.in_unit = np.bincount(patterns.unit, self.counts, len(self.group))
        self.filter = lattice.of_filter(self.course, len(self.group), problem.smallest)

    @classmethod
    def thinned(cls, problem: Problem, detail: Detail, rng: np.random.Generator) -> Clones:
        counts, n_places = (
            problem.counts(problem.data.matrix[problem.clones]),
            problem.n_dishes * len(problem.data.states),
        )
        return cls(problem, detail, thin(counts, problem.units[2], n_places, detail.n_cells, detail.n_thinnings, rng))

    @cached_property
    def shared(self) -> lattice.Lattice:
        return lattice.of_patterns(self.course, self.patterns, SHARED_BATCH)

    @cached_property
    def work(self) -> float:
        """Of one pass, in pairs × steps. It is judged on a few runs of neighbours, since building all costs as much."""
        n, pairs = len(self.counts), lattice.n_pairs(self.patterns.cells)
        rows = np.flatnonzero(np.arange(n) % max(n // N_RUNS, RUN) < RUN)
        some = lattice.of_patterns(self.course, self.patterns.take(rows), SHARED_BATCH)
        return some.work * pairs.sum() / pairs[rows].sum() * len(self.course.length)

    @cached_property
    def apart(self) -> list[lattice.Lattice]:
        return _apart(self.course, self.patterns)

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.problem)

    @cached_property
    def shared_totals(self) -> lattice.Lattice:
        return lattice.of_patterns(self.course, self.totals.patterns, SHARED_BATCH)

    @cached_property
    def totals_apart(self) -> list[lattice.Lattice]:
        return _apart(self.course, self.totals.patterns)

    def tables(self, rates: Rates, sequenced: Floats, kept: Floats) -> Tables:
        """``sequenced`` is libraries × states, and ``kept`` is by library."""
        (stop, places), data = self.problem.library_places, self.problem.data
        chances = np.zeros((2, len(data.samples), *self.course.is_open.shape))
        chances[1] = 1
        at = (data.library_sample[:, None], stop[:, None], places)
        chances[0][at], chances[1][at] = sequenced, kept[:, None]
        return tabulate(self.course, rates, chances, self.group, self.sample)

    def log_chances(self, rates: Rates, sequenced: Floats, kept: Floats) -> Floats:
        """Clones × types: the log chance of that type and that clone."""
        tables, n_types = self.tables(rates, sequenced, kept), rates.weight.shape[1]
        pieces = _in_pieces(self.course, self.patterns, SHARED_BATCH)
        chances = np.vstack([solve(self.course, piece, tables, n_types, None).chances for piece in pieces])
        return self.patterns.of_clones @ np.log(chances + FLOOR)

    def log_likelihoods(self, rates: Rates, sequenced: Floats, kept: Floats) -> Floats:
        """By clone."""
        tables, n_types = self.tables(rates, sequenced, kept), rates.weight.shape[1]
        chance, seen = (
            solve(self.course, one, tables, n_types, None).chances.sum(axis=1) + FLOOR
            for one in (self.shared, self.filter)
        )
        return self.patterns.of_clones @ np.log(chance / seen[self.patterns.unit])


def _apart(course: Course, patterns: Patterns) -> list[lattice.Lattice]:
    """A batch for each pattern, which gives each its own gradient."""
    return [
        piece.of_batches(i, i + SCORED_AT_ONCE)
        for piece in _in_pieces(course, patterns, 1)
        for i in range(0, len(piece.unit), SCORED_AT_ONCE)
    ]


def _in_pieces(course: Course, patterns: Patterns, n_parts: int) -> Iterator[lattice.Lattice]:
    """Building a lattice takes several times the memory that it keeps."""
    n = len(patterns.unit)
    for first in range(0, n, BUILT_AT_ONCE):
        yield lattice.of_patterns(course, patterns.take(np.arange(first, min(first + BUILT_AT_ONCE, n))), n_parts)


class Scores(NamedTuple):
    """Gradients of single terms of the log likelihood, whose squares sum to its curvature."""

    shared: Floats  # terms × (dish, common and own parameters)
    shift: Floats  # terms × the parameters of its own group
    group: Ints  # by term, ascending
    chances: Floats  # patterns × types, given that the clone is seen; the patterns are the terms

    def summed(self, weights: sparse.csr_array | Floats, n_groups: int) -> Floats:
        """Rows × parameters: sums of the terms' gradients."""
        bounds = np.searchsorted(self.group, np.arange(n_groups + 1))
        shifts = (weights[:, a:b] @ self.shift[a:b] for a, b in pairwise(bounds))
        return np.hstack([weights @ self.shared, *shifts])

    def add_squares(self, weights: Floats, matrix: Floats) -> None:
        """Add the weighted outer products of the terms' gradients to a ``matrix`` of parameters × parameters."""
        root, n_shared, n_own = np.sqrt(weights)[:, None], self.shared.shape[1], self.shift.shape[1]
        shared, shift = self.shared * root, self.shift * root
        matrix[:n_shared, :n_shared] += shared.T @ shared
        bounds = np.searchsorted(self.group, np.arange(self.group[-1] + 2))
        for group, rows in enumerate(map(slice, bounds, bounds[1:])):
            own = slice(n_shared + group * n_own, n_shared + (group + 1) * n_own)
            matrix[own, own] += shift[rows].T @ shift[rows]
            matrix[own, :n_shared] += (across := shift[rows].T @ shared[rows])
            matrix[:n_shared, own] += across.T


class Posterior:
    """The likelihood of ``clones``, with those terms of the prior that are not Gaussian."""

    def __init__(self, space: Space, clones: Clones, theta: Theta) -> None:
        self.space, self.clones, self.theta, self.problem = space, clones, theta, clones.problem
        self.profiles = space.profiles(theta)
        self.rates, self.n_types = space.rates(self.profiles), len(theta.own)
        sequenced, kept, _ = self.problem.dishes.chances(theta.dish)
        self.sampling = (sequenced[:, None] * self.problem.measured, kept)
        self.tables = clones.tables(self.rates, *self.sampling)
        self.filter = self._solve(clones.filter, np.ones(len(clones.in_unit)))
        self.seen = self.filter.chances.sum(axis=1).clip(min=FLOOR)  # by unit

    def value_and_gradient(self) -> tuple[float, Floats]:
        clones = self.clones
        of_totals, by_log_total = clones.totals.term(self.expected_totals)
        chance, of_patterns = self._by_unit(clones.shared, clones.counts)
        by_unit = [
            a + b for a, b in zip(of_patterns, self._by_unit(clones.shared_totals, by_log_total)[1], strict=True)
        ]
        miss, by_log_seen = self._founders()
        times: Floats = clones.in_unit + miss * by_log_seen + np.bincount(clones.totals.patterns.unit, by_log_total)
        shared, shift = self._by_parameter(self._less_filter(by_unit, slice(None), times), slice(None))
        first = np.searchsorted(clones.group, np.arange(self.problem.n_groups))
        gradient, (excess, slopes) = np.append(shared.sum(axis=0), np.add.reduceat(shift, first)), self._wrong_signs()
        gradient[: shared.shape[1]] -= excess @ slopes
        value = clones.counts @ np.log(chance) - clones.in_unit @ np.log(self.seen) + of_totals
        return float(value - (miss**2 + excess @ excess) / 2), gradient

    @cached_property
    def expected_totals(self) -> Floats:
        clones, unit = self.clones, self.clones.totals.patterns.unit
        mean = self._solve(clones.shared_totals, None).chances.sum(axis=1) / NEXT_TO_NONE
        return mean * (clones.in_unit / self.seen)[unit]

    def scores(self, patterns: Patterns, apart: list[lattice.Lattice]) -> Scores:
        pieces: list[tuple[Floats, ...]] = [()] * len(apart)

        def work(thread: int, n_threads: int) -> None:
            for i in range(thread, len(apart), n_threads):
                unit, ones = apart[i].unit, np.ones(len(apart[i].unit))
                found = solve(self.clones.course, apart[i], self.tables, self.n_types, ones, in_threads=False)
                shares = found.chances / (found.chances.sum(axis=1, keepdims=True) + FLOOR)
                by_pattern = self._less_filter([shares, *found[1:]], unit, ones)
                pieces[i] = (*self._by_parameter(by_pattern, unit), found.chances / self.seen[unit, None])

        side_by_side(work, len(apart))
        shared, shift, chances = map(np.concatenate, zip(*pieces, strict=True))
        return Scores(shared, shift, self.clones.group[patterns.unit], chances)

    def by_being_seen(self) -> Floats:
        """Units × types × own parameters: the derivatives of each type's log chance of being seen."""
        own = self.by_log_seen().shared[:, -self.theta.own.size :].reshape(-1, *self.theta.own.shape)
        return own / (self.filter.chances / self.seen[:, None] + FLOOR)[..., None]

    def constraints(self) -> Floats:
        """Rows × parameters, whose squares are the curvature that known signs and numbers of founders add."""
        rows = np.pad(self._wrong_signs()[1], ((0, 0), (0, self.theta.shift.size)))
        return np.vstack([rows, self.by_log_seen().summed(self._founders()[1][None], self.problem.n_groups)])

    def by_log_seen(self) -> Scores:
        """For each unit, the gradient of its log chance of being seen."""
        parts = self._less_filter([0.0] * 3, slice(None), -np.ones(len(self.seen)))
        return Scores(*self._by_parameter(parts, slice(None)), self.clones.group, self.filter.chances)

    def _solve(self, batches: lattice.Lattice, counts: Floats | None) -> Results:
        return solve(self.clones.course, batches, self.tables, self.n_types, counts)

    def _by_unit(self, batches: lattice.Lattice, counts: Floats) -> tuple[Floats, list[Floats]]:
        """Each pattern's chance, and each unit's derivatives of its sum of ``counts`` × log chance."""
        found = self._solve(batches, counts)
        chance = found.chances.sum(axis=1) + FLOOR
        shares = np.add.reduceat(found.chances * (counts / chance)[:, None], batches.first_pattern[:-1])
        first = np.searchsorted(batches.unit, np.arange(len(self.seen)))
        return chance, [np.add.reduceat(part, first) for part in (shares, *found[1:])]

    def _founders(self) -> tuple[float, Floats]:
        """By how many errors the founders miss the number given, or pass the likely one; and the derivatives of that
        by each unit's log chance of being seen.
        """
        known, founders = self.problem.handling.n_founders, self.clones.in_unit / self.seen
        if known is None:
            miss = np.log(founders.sum() / len(self.problem.clones) / self.problem.most_founders_per_clone)
            weight = np.sqrt(self.clones.in_unit.sum() / CLONES_IN_A_FOLD) * (miss > 0)
        else:
            miss = np.log(founders.sum() / self.clones.in_unit.sum() * (self.problem.data.sizes > 0).sum() / known)
            weight = 1 / FOUNDERS_ERROR
        return float(weight * miss), -weight * founders / founders.sum()

    def _wrong_signs(self) -> tuple[Floats, Floats]:
        """By how many errors growth has a sign that the user does not expect, and the derivatives of these numbers."""
        space, theta = self.space, self.theta
        unit = -space.sign / np.sqrt(space.n_knots)
        excess = space.split(space.of_types(theta))[1] * unit
        kind, knot, place = np.nonzero(excess > 0)
        by_profile = np.zeros((len(kind), self.n_types, space.size))
        space.split(by_profile)[1][np.arange(len(kind)), kind, knot, place] = unit[place]
        common, own, _ = space.by_parameter(by_profile)
        return excess[kind, knot, place], np.hstack(
            [np.zeros((len(kind), len(theta.dish))), common, own.reshape(len(kind), theta.own.size)]
        )

    def _less_filter(self, parts: list, unit: Ints | slice, times: Floats) -> list[Floats]:
        """Derivatives of log chances, less ``times`` those of the log chance of being seen."""
        of_filter = (self.filter.chances / self.seen[:, None], *self.filter[1:])
        return [part - (own[unit].T * times).T for part, own in zip(parts, of_filter, strict=True)]

    def _by_parameter(self, parts: list[Floats], unit: Ints | slice) -> tuple[Floats, Floats]:
        """Derivatives by the shared parameters and by the group's own, for terms of these units."""
        (shares, by_type, by_dish), data = parts, self.problem.data
        group = self.clones.group[unit] if self.problem.n_groups > 1 else slice(None)
        rates = Rates(*(part[group] for part in self.rates))
        common, own, shift = self.space.by_parameter(
            self.space.by_profile(self.profiles[group], rates, by_type, shares)
        )
        stop, places = self.problem.library_places
        by_library = (
            by_dish[:, :, stop[:, None], places]
            * (self.clones.sample[unit, None] == data.library_sample)[:, None, :, None]
        )
        by_library[:, 0] *= self.problem.measured
        dish = np.tensordot(by_library.sum(axis=3), self._dish_slopes[:, :2], axes=((1, 2), (1, 2)))
        return np.hstack([dish, common, own.reshape(len(own), -1)]), shift

    @cached_property
    def _dish_slopes(self) -> Floats:
        return self.problem.dishes.slopes(self.theta.dish)
