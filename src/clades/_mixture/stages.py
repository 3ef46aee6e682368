"""From an experiment to fitted parameters: a rough search for the types, then a close fit of their rates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._rates.detection import barcoded_shares, detection
from .._rates.fit import RateFit
from .._types import Floats
from . import models
from .detection import dropped_cells
from .fitting import Fitted, optimise, with_new_variances
from .lattice import n_pairs
from .posterior import Clones, Detail
from .problem import Problem
from .search import Search, find_types, one_type
from .space import MAX_PARAMETERS, Freedom, Space

ROUGH = Detail(n_cells=5, n_thinnings=1, events_in_a_step=1.0)
CLOSE = [Detail(*cells, 0.5) for cells in ((8, 6), (7, 6), (7, 4), (6, 4), (6, 3), (6, 2), (6, 1), (5, 1), (4, 1))]
WORK = 1e7  # of one gradient in the close fit, in pairs × steps × passes: about 30 ms on one core
ROUGH_WORK, MOST_ROUGH_WORK = 1.1e6, 5e6
TYPES_IN_A_PASS = 3
FEWEST_SEARCHED, MOST_SEARCHED = 3_000, 6_000  # clones
FINE = 0.02  # tolerance in log likelihood: a step of a fifth of a standard error
ROUGH_TOLERANCE = 0.2
LEADS = (0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)  # of the first interval

MAX_PLACES = 500


def check_size(problem: Problem, n_types: int = 1) -> None:
    """Refuse what would take more than minutes."""
    if (n_places := problem.n_dishes * len(problem.data.states)) > MAX_PLACES:
        raise ValueError(
            f"The fit to single clones takes up to {MAX_PLACES} states in all arms together, not {n_places}. "
            "Merge states, or fit fewer arms at a time."
        )
    if (size := len(Space(problem, Freedom()).prior(n_types).flat())) > MAX_PARAMETERS:
        totals = ', or pass `likelihood="totals"` to `cl.tl.fit_rates`' * (problem.n_dishes == 1)
        raise ValueError(
            f"The fit to single clones would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}. "
            f'Choose fewer groups, types or edges, or `mode="constant"`{totals}.'
        )


def rough_clones(problem: Problem, rng: np.random.Generator) -> Clones:
    """Of very many clones, or very varied ones, a sample is enough to find the types."""
    order, details = rng.permutation(problem.clones), [replace(ROUGH, n_cells=n) for n in (7, 6, 5)]

    def first(n: int, details: list[Detail]) -> Clones:
        group = problem.group.copy()
        group[order[n:]] = -1
        return _within(ROUGH_WORK, details, replace(problem, group=group), 1, rng)

    clones = first(MOST_SEARCHED, details)
    n = len(clones.problem.clones)
    fewer = max(int(n * MOST_ROUGH_WORK / clones.work), FEWEST_SEARCHED)
    return clones if fewer >= n else first(fewer, details[-1:])


def close_clones(problem: Problem, n_types: int, rng: np.random.Generator, work: float | None = None) -> Clones:
    return _within(work or WORK, CLOSE, problem, n_types, rng)


def _within(work: float, details: list[Detail], problem: Problem, n_types: int, rng: np.random.Generator) -> Clones:
    """As much of each clone as the ``work`` allows."""
    for detail in details:
        clones = Clones.thinned(problem, _no_smaller(detail, problem), rng)
        most = work / -(-n_types // TYPES_IN_A_PASS)
        if n_pairs(clones.patterns.cells).sum() / 3 * len(clones.course.length) <= most and clones.work <= most:
            break
    return clones


def single(problem: Problem, rng: np.random.Generator, freedom: Freedom | None = None) -> Fitted:
    """The rough fit with one type."""
    if problem.stops[0] == problem.options.start_time:
        problem = replace(problem, options=replace(problem.options, start_time=_earlier_start(problem)))
    fitted = one_type(Space(problem, freedom or Freedom()), rough_clones(problem, rng))
    return optimise(with_detection(fitted), 0.1, 3)


def _earlier_start(problem: Problem) -> float:
    """One cell cannot be sequenced at its barcoding and live on, so barcoding was earlier than ``start_time`` says.

    This is the likeliest of a few times, under constant rates: rates that change could make up for any of them.
    """

    def value(start: float) -> float:
        one = replace(problem, options=replace(problem.options, start_time=start, mode="constant"))
        return one_type(Space(one, Freedom()), Clones.thinned(one, ROUGH, np.random.default_rng(0))).value

    return max((problem.stops[0] - lead * (problem.stops[1] - problem.stops[0]) for lead in LEADS), key=value)


def search(problem: Problem, n_types: int | None, rng: np.random.Generator) -> Search:
    return find_types(single(problem, rng), n_types, rng)


def with_detection(fitted: Fitted) -> Fitted:
    """The same parameters, with the chance of reading a barcode in each library's chance of being sampled."""
    problem = fitted.space.problem
    if problem.handling.barcoded_only or problem.scale is None:
        return fitted
    problem = replace(problem, detection=detection(problem.data, barcoded(fitted)))
    clones = fitted.clones
    clones = Clones(replace(clones.problem, detection=problem.detection), clones.detail, clones.patterns)
    return Fitted(Space(problem, fitted.space.freedom), clones, fitted.theta, fitted.variances)


def barcoded(fitted: Fitted) -> Floats:
    """By library: the share of cells with a barcode."""
    data = fitted.space.problem.data
    fitted_share = fitted.clones.counts.sum() / (data.sizes > 0).sum()
    return barcoded_shares(data, dropped_cells(fitted.posterior).sum(axis=(0, 1)) / fitted_share)


def begin(space: Space, clones: Clones, profiles: Floats, dish: Floats) -> Fitted:
    theta = models.as_theta(space, profiles, dish)
    return Fitted(space.with_firm_signs(profiles), clones, theta, space.prior(len(theta.own)))


def resumed(fit: RateFit, space: Space, clones: Clones) -> Fitted:
    """Parameters that give the model of ``fit``, as nearly as ``space`` can."""
    profiles = models.as_profiles(space, models.rates_of(fit, space.problem))
    return begin(space, clones, profiles, models.dish_theta(fit, space.problem))


def settle(fitted: Fitted, tolerance: float = FINE) -> Fitted:
    """Choose how far rates vary in time, between types and between groups, and climb to the optimum."""
    fitted = optimise(fitted, 1.0, 3)
    fitted = with_new_variances(fitted, 0.3)
    return optimise(with_new_variances(fitted, tolerance), tolerance, 10, unless_converged=True)


def _no_smaller(detail: Detail, problem: Problem) -> Detail:
    """A pattern should have the cells that the size filter asks for, or it could come from a clone that was dropped."""
    return replace(detail, n_cells=max(detail.n_cells, min(problem.smallest, 7)))
