"""Bootstrap draws of a mixture, each one Newton step from the fit.

A draw weights the clones, or the mice, anew and moves the prior's centre by a draw from the prior. Each clone's
gradient is already known, so the step costs no pass over the likelihood. That gradient is the one of the whole mixture,
so the draws carry the uncertainty of the memberships.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.special import expit

from .._rates.resampling import Replicates
from .._types import Floats
from .fitting import Fitted
from .space import Theta

# Real cells divide on a clock, and the model's at random. Resampling cannot show the error that this makes, so every
# draw adds one of its size, as measured on simulated clocks: to log differentiation, and to growth in typical rates.
EDGE_ERROR = 0.08
GROWTH_ERROR = 0.055


def steps(fitted: Fitted, replicates: Replicates | None, seeds: list[np.random.SeedSequence]) -> Floats:
    """Draws × parameters: the departures from the fit."""
    clones, scores, constraints = fitted.clones, fitted.scores, fitted.posterior.constraints()
    rows, unit = clones.problem.clones, clones.problem.units[2]
    deviations, weights, pulls = np.sqrt(fitted.variances.flat()), [], []
    for rng in map(np.random.default_rng, seeds):
        weight = rng.exponential(size=len(rows)) if replicates is None else replicates.weights(rng)[rows]
        weights.append(weight / (np.bincount(unit, weight) / np.bincount(unit))[unit] - 1)
        pulls.append(
            rng.standard_normal(len(deviations)) / deviations + rng.standard_normal(len(constraints)) @ constraints
        )
    totals, n_groups, weight = clones.totals, clones.problem.n_groups, np.array(weights)
    gradients = scores.summed(weight @ clones.patterns.of_clones, n_groups) + pulls
    gradients += fitted.total_scores.summed(weight @ totals.patterns.of_clones / totals.dispersion, n_groups)
    return linalg.cho_solve((fitted.factor(), True), gradients.T, check_finite=False).T


def profiles(fitted: Fitted, centre: Floats, steps: Theta, rng: np.random.Generator) -> Floats:
    """Draws × groups × types × profile, around ``centre``.

    The likelihood of a rate is about normal in its cube root, so that is where a step is taken. In the log, a rate that
    is near zero would now and then be drawn as a large one.
    """
    space = fitted.space
    change = space.profiles(steps) - space.centre
    edges, growth, _ = space.split(change)
    edges += EDGE_ERROR * rng.standard_normal((len(change), 1, 1, 1, space.n_moves))
    growth += GROWTH_ERROR * rng.standard_normal((len(change), 1, 1, 1, space.n_places))
    share = expit(space.split(centre)[0])
    edges[:] = np.where(share < 0.1, 3 * np.log((1 + edges / 3).clip(min=0.01)), edges)
    return centre + change
