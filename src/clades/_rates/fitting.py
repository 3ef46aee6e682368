"""Fitting a set of groups: rates and the strengths of the prior, in turn."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._types import Bools, Floats
from .design import Design
from .linearised import Objective, Point
from .model import RateCurves
from .objective import deviance
from .prior import END_GROWTH, TYPICAL_EDGE, Prior, Strengths, centre, kinds
from .solver import Solution, solve
from .strengths import first_guess, loosened, reestimate
from .tally import Tally

MAX_ROUNDS = 12
SETTLED = 0.6  # the largest change of a log variance in the last round; a typical one is a fifth of that
ROUGH, FINE = 0.3, 3e-3  # tolerances in log likelihood; FINE is a step of under a tenth of a standard error
FIRST_DAMPING = 100.0
MIN_DISPERSION = 1e-3


@dataclass(frozen=True)
class Optimum:
    """Where the solver ended for a set of groups; replicates start from here."""

    theta: Floats
    strengths: Strengths
    converged: Bools
    iterations: int


def fit_groups(design: Design, tally: Tally, background: RateCurves | None = None) -> Optimum:
    """Fit every group of ``tally``, choosing the strengths that the user has not fixed."""
    n_groups, middle = len(tally.counts), centre(design, tally)
    theta, damping, iterations = starting_point(design, tally), np.full(n_groups, FIRST_DAMPING), 0

    def descend(strengths: Strengths, tolerance: float, limit: int) -> tuple[Prior, Solution]:
        nonlocal theta, damping, iterations
        objective = Objective.of(design, tally, background, strengths.dispersion)
        prior = Prior(design, strengths, n_groups)
        limit = min(limit, design.options.max_iterations)
        (found,) = solve(objective, prior, middle, theta, damping=damping, tolerance=tolerance, limit=limit)
        theta, damping, iterations = found.theta, found.damping, iterations + found.iterations
        return prior, found

    least, most = _dispersion_limits(design)
    for dispersion in np.unique(np.geomspace(1, least, 4))[::-1]:  # steady counts are approached by degrees
        strengths = replace(first_guess(design), dispersion=float(dispersion))
        prior, found = descend(strengths, ROUGH, 15)
    for _ in range(MAX_ROUNDS):
        before = strengths
        strengths, n_determined = reestimate(design, prior, theta - middle, found.point.curvature)
        dispersion = min(most, max(least, _dispersion(tally, found.point, before.dispersion, n_determined)))
        strengths = replace(strengths, dispersion=dispersion)
        change = np.log([*(strengths.own / before.own), *(strengths.common / before.common)])
        if np.abs(change).max() < SETTLED and abs(np.log(strengths.dispersion / before.dispersion)) < SETTLED / 2:
            break
        prior, found = descend(strengths, ROUGH, 3)
    strengths = loosened(design, strengths, n_groups)
    converged = descend(strengths, FINE, design.options.max_iterations)[1].converged
    return Optimum(theta, strengths, converged, iterations)


def starting_point(design: Design, tally: Tally) -> Floats:
    """Rates that about meet each group's totals, with end states filled by inflow.

    A start where they grow leads to a worse local optimum, in which they expand from a trickle.
    """
    theta = centre(design, tally)
    exposure = (tally.seen * (1 + tally.unseen[:, None]))[:, design.library_sample] / design.scale
    log_size = np.log((tally.counts.sum(axis=2) + 0.5) / exposure.clip(min=1e-9))
    elapsed = design.unit * (design.times[design.library_time] - design.options.start_time)
    elapsed = elapsed * (tally.weight.any(axis=2) & (exposure > 0))
    growth = (elapsed * log_size).sum(axis=1) / (elapsed**2).sum(axis=1).clip(min=1e-9)
    network = design.network
    outflow = TYPICAL_EDGE * np.bincount(network.source, minlength=len(network.states))
    by_state = (growth[:, None] + outflow) * (kinds(design)[network.n_edges : -2] != END_GROWTH)
    theta[:, np.flatnonzero(np.tile(design.is_growth, len(design.knots)))] = np.tile(by_state, len(design.knots))
    return theta


def _dispersion_limits(design: Design) -> tuple[float, float]:
    """Sequenced counts are never steadier than Poisson; computed ones, known by fractions of a cell, may be.

    Residuals show more noise than Poisson's only where counts outnumber parameters, which is with constant rates.
    """
    has_fractions = (design.data.matrix.data < 0.5).any()
    return MIN_DISPERSION if has_fractions else 1.0, np.inf if len(design.knots) == 1 else 1.0


def _dispersion(tally: Tally, point: Point, before: float, n_determined: float) -> float:
    """What the fit leaves unexplained, for each degree of freedom. A count with next to no cells is none."""
    expected = point.expected.reshape(tally.counts.shape)
    n_counts = (tally.weight * np.minimum(np.maximum(expected, tally.counts) / min(before, 1), 1)).sum()
    left = (tally.weight * deviance(tally.counts, expected)).sum()
    return float(left / max(n_counts - n_determined, n_counts / 4))
