"""Fitting a set of groups: rates and the strengths of the prior, in turn."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._types import Bools, Floats
from .design import Design
from .model import RateCurves
from .objective import deviance
from .prior import Prior, Strengths, first_guess, reestimate
from .solver import Objective, solve
from .tally import MIN_DISPERSION, Tally

MAX_ROUNDS = 15


@dataclass(frozen=True)
class Optimum:
    """Where the solver ended for a set of groups; replicates start from here."""

    theta: Floats
    strengths: Strengths
    converged: Bools
    iterations: int


def fit_groups(design: Design, tally: Tally, background: RateCurves | None = None) -> Optimum:
    """Fit every group of ``tally``, choosing the strengths that the user has not fixed."""
    guess = strengths = first_guess(design, tally)
    if not tally.noise_known:
        strengths = replace(guess, dispersion=10.0)
    prior = Prior(design, tally, strengths)
    theta, damping = _starting_point(design, tally, prior.centre), np.full(len(tally.counts), 100.0)
    limit, iterations = design.options.max_iterations, 0
    for round_ in range(MAX_ROUNDS):
        objective = Objective(design, tally, background, strengths.dispersion)
        rough = solve(
            objective, prior, prior.centre, theta, damping=damping, tolerance=0.3, limit=min(limit, 4 if round_ else 40)
        )
        theta, damping, iterations = rough.theta, rough.damping, iterations + rough.iterations
        updated, n_determined = reestimate(design, prior, guess, theta, rough.at.curvature)
        if not tally.noise_known:
            updated = replace(updated, dispersion=_residual_dispersion(objective, theta, n_determined))
        ratios = np.log([*(updated.own / strengths.own), *(updated.common / strengths.common)])
        settled = np.abs(ratios).max() < 0.2 and abs(np.log(updated.dispersion / strengths.dispersion)) < 0.1
        strengths, prior = updated, Prior(design, tally, updated)
        if settled:
            break
    objective = Objective(design, tally, background, strengths.dispersion)
    final = solve(objective, prior, prior.centre, theta, damping=damping, tolerance=1e-3, limit=limit)
    return Optimum(final.theta, strengths, final.converged, iterations + final.iterations)


def _starting_point(design: Design, tally: Tally, centre: Floats) -> Floats:
    """Equal growth in every state, such that each group's totals are met."""
    theta = centre.copy()
    theta[:, design.starts] += 0.01
    exposure = (tally.seen * np.exp(tally.unseen)[:, None])[:, design.library_sample] / design.scale
    counted = (tally.weight.sum(axis=2) > 0) & (exposure > 0)
    log_size = np.log((tally.counts.sum(axis=2) + 0.5) / exposure.clip(min=1e-9))
    elapsed = counted * (design.times[design.library_time] - design.options.start_time)
    growth = (elapsed * log_size).sum(axis=1) / (elapsed**2).sum(axis=1).clip(min=1e-9)
    theta[:, design.rates] += np.tile(growth[:, None] * design.is_growth, len(design.knots))
    return theta


def _residual_dispersion(objective: Objective, theta: Floats, n_determined: float) -> float:
    """Without clones to compare, noise is measured by what the fit leaves unexplained."""
    tally, expected = objective.tally, objective.design.expected(theta, objective.tally)[0]
    # A count with next to no cells, seen or expected, is no degree of freedom.
    n_counts = ((tally.weight > 0) * np.minimum(np.maximum(expected, objective.observed), 1)).sum()
    estimate = (tally.weight * deviance(objective.observed, expected)).sum() / max(n_counts - n_determined, 1)
    is_whole = np.allclose(tally.counts, np.rint(tally.counts), atol=0.02, rtol=0)
    return max(estimate, 1.0 if is_whole else MIN_DISPERSION)  # real counts are never steadier than Poisson
