"""Damped Gauss-Newton steps on all groups at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._types import Bools, Floats
from .design import Design
from .linalg import gram, invert
from .model import RateCurves
from .objective import STRAY_CELLS, likelihood
from .prior import Prior
from .tally import Tally

MAX_STEP = 2.0  # trial rates far beyond this would overflow or take long to propagate


class Point(NamedTuple):
    """The objective at one set of parameters, by group."""

    theta: Floats
    value: Floats
    gradient: Floats
    curvature: Floats  # the Gauss-Newton matrix
    expected: Floats  # flattened counts
    jacobian: Floats
    information: Floats  # the likelihood's curvature in each expected count


class Objective:
    """Likelihood and penalties of each group as a function of its parameters."""

    def __init__(self, design: Design, tally: Tally, background: RateCurves | None, dispersion: float) -> None:
        self.design, self.tally, self.weight = design, tally, tally.weight / dispersion
        self.observed = tally.counts * ~design.absent
        self._penalties = design.penalties(tally, design.knots, background)

    def __call__(self, theta: Floats) -> Point:
        n_groups, rates = len(theta), self.design.rates
        expected, jacobian = self.design.linearised(theta, self.tally)
        values = self.design.rate_values(theta)
        fit, penalty = likelihood(self.observed, expected, self.weight), self._penalties(values)
        jacobian, information = jacobian.reshape(n_groups, -1, self.design.size), fit.curvature.reshape(n_groups, -1)
        gradient = np.vecmat(fit.gradient.reshape(n_groups, -1), jacobian)
        curvature = gram(jacobian * np.sqrt(information)[..., None])
        slopes = self.design.rate_slopes(values)
        gradient[:, rates] += penalty.gradient.reshape(n_groups, -1) * slopes
        _diagonals(curvature)[:, rates] += penalty.curvature.reshape(n_groups, -1) * slopes**2
        value = fit.value + penalty.value
        value[~np.isfinite(value)] = np.inf
        return Point(theta, value, gradient, curvature, expected.reshape(n_groups, -1), jacobian, information)

    def miss(self, here: Point, step: Floats) -> Floats:
        """The gradient that arises because log counts do not move along ``step`` as their linear model says."""
        before = here.expected.clip(min=0) + STRAY_CELLS
        after = self.design.expected(here.theta + step, self.tally).reshape(before.shape).clip(min=0) + STRAY_CELLS
        error = before * np.log(after / before) - np.matvec(here.jacobian, step)
        return np.nan_to_num(np.vecmat(here.information * error, here.jacobian), posinf=0, neginf=0)


@dataclass(frozen=True)
class Solution:
    theta: Floats
    point: Point  # the last one evaluated, at most a small step away
    damping: Floats
    converged: Bools  # by group
    iterations: int


@np.errstate(all="ignore")  # a trial step may overflow; it is then rejected
def solve(
    objective: Objective, prior: Prior, centre: Floats, theta: Floats, *, damping: Floats, tolerance: float, limit: int
) -> Solution:
    """Minimise objective plus prior from ``theta``, until no group's next step would gain ``tolerance``.

    Groups are tied by the prior, so they step together; each has its own damping, so a hard one holds no other back.
    Valleys of this objective are narrow and curved, so each step is bent by a second solve that follows them.
    """
    here, pull = objective(theta), prior.pull(theta - centre)
    converged, iteration = np.zeros(len(theta), dtype=bool), 0
    missed = np.zeros_like(here.curvature)
    while iteration < limit:
        iteration += 1
        curvature = here.curvature + missed
        newton = _Newton(curvature, damping, prior)
        step = _shortened(newton(here.gradient + pull), MAX_STEP)
        bend, step_pull = np.vecdot(step, np.matvec(curvature, step)), prior.pull(step)
        braked = damping * np.vecdot(step, step)
        gain = (bend + np.vecdot(step, step_pull).clip(min=0)) / 2 + braked
        converged = gain + 3 * braked < tolerance
        turn = _shortened(newton(objective.miss(here, step)), np.abs(step).max(axis=1) / 2)
        if converged.all():
            return Solution(here.theta + step + turn, here, damping, converged, iteration)

        there = objective(here.theta + step + turn)
        surprise = there.value - here.value - np.vecdot(here.gradient, step) - bend / 2
        surprise += np.vecdot(turn, pull + step_pull + prior.pull(turn) / 2)
        quality = 1 - surprise / (gain + tolerance / 10)
        damping = np.where(quality > 0.6, damping / 4, np.where(quality > 0.2, damping, 4 * damping + 0.5))
        _learn(missed, here, there)
        total = here.value.sum() + np.vdot(here.theta - centre, pull) / 2
        for accepted in (np.isfinite(there.value), quality > 0):
            offsets = np.where(accepted[:, None], there.theta, here.theta) - centre
            new_pull = prior.pull(offsets)
            if np.where(accepted, there.value, here.value).sum() + np.vdot(offsets, new_pull) / 2 < total:
                for old, new in zip(here, there, strict=True) if not accepted.all() else ():
                    new[~accepted] = old[~accepted]
                here, pull = there, new_pull
                break
        else:
            damping = np.where(quality > 0.2, 4 * damping + 0.5, damping)
    return Solution(here.theta, here, damping, converged, iteration)


class _Newton:
    """Newton steps. The common mean is eliminated by its Schur complement, so the cost is linear in the groups."""

    def __init__(self, curvature: Floats, damping: Floats, prior: Prior) -> None:
        self._own = prior.own_precision
        matrices = curvature + self._own
        _diagonals(matrices)[...] += damping[:, None]
        self._inverses = invert(matrices)
        self._of_mean = invert((prior.mean_precision - self._own @ self._inverses.sum(axis=0) @ self._own)[None])[0]

    def __call__(self, gradient: Floats) -> Floats:
        alone = -np.matvec(self._inverses, gradient)
        return alone + self._inverses @ (self._own @ (self._of_mean @ (self._own @ alone.sum(axis=0))))


def _learn(missed: Floats, here: Point, there: Point) -> None:
    """Add to ``missed`` the curvature along the last step that Gauss-Newton lacks where the model fits badly (BFGS)."""
    step = there.theta - here.theta
    lacking = there.gradient - here.gradient - (np.matvec(here.curvature, step) + np.matvec(there.curvature, step)) / 2
    known = np.matvec(missed, step)
    along, is_local = np.vecdot(step, lacking), np.abs(step).max(axis=1) < MAX_STEP / 4
    is_sound = is_local & (along > 0.05 * np.sqrt(np.vecdot(step, step) * np.vecdot(lacking, lacking)))
    old = known * (is_local / np.sqrt(np.abs(np.vecdot(step, known)) + 1e-9))[:, None]
    new = np.where(is_sound[:, None], lacking / np.sqrt(along)[:, None], 0)
    missed += np.stack([new, -old], axis=2) @ np.stack([new, old], axis=1)


def _shortened(step: Floats, most: Floats | float) -> Floats:
    return step * np.minimum(1, most / (np.abs(step).max(axis=1) + 1e-300))[:, None]


def _diagonals(matrices: Floats) -> Floats:
    """A writable view."""
    return np.einsum("gii->gi", matrices)
