"""Damped Gauss-Newton steps on all groups at once, with rates kept above their bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Bools, Floats
from .design import Design
from .linalg import invert
from .model import RateCurves
from .objective import Term, likelihood
from .prior import Prior
from .tally import Tally

PINNED = 1e14  # a curvature that holds a parameter where it is put
MAX_STEP = 4.0  # in typical values; trial rates far beyond this would overflow or take many steps to propagate


class Objective:
    """Likelihood and penalties of each group as a function of its parameters."""

    def __init__(self, design: Design, tally: Tally, background: RateCurves | None, dispersion: float = 1.0) -> None:
        self.design, self.tally, self.weight = design, tally, tally.weight / dispersion
        self.observed = tally.counts * ~design.absent
        self._penalties = design.penalties(tally, design.knots, background)

    def __call__(self, theta: Floats) -> Term:
        """Value, gradient and Gauss-Newton matrix, by group."""
        n_groups, rates = len(theta), self.design.rates
        with np.errstate(all="ignore"):  # a trial step may overflow; it is then rejected
            expected, jacobian = self.design.expected(theta, self.tally)
            fit, penalty = (
                likelihood(self.observed, expected, self.weight),
                self._penalties(self.design.rate_values(theta)),
            )
            jacobian = jacobian.reshape(n_groups, -1, self.design.size)
            gradient = (fit.gradient.reshape(n_groups, 1, -1) @ jacobian)[:, 0]
            jacobian *= np.sqrt(fit.curvature).reshape(n_groups, -1, 1)
            curvature = jacobian.transpose(0, 2, 1) @ jacobian
        gradient[:, rates] += penalty.gradient.reshape(n_groups, -1)
        _diagonals(curvature)[:, rates] += penalty.curvature.reshape(n_groups, -1)
        return Term(np.nan_to_num(fit.value + penalty.value, nan=np.inf, posinf=np.inf), gradient, curvature)


@dataclass(frozen=True)
class Solution:
    theta: Floats
    at: Term  # the objective there
    damping: Floats
    converged: Bools  # by group
    iterations: int


def solve(
    objective: Objective, prior: Prior, centre: Floats, theta: Floats, *, damping: Floats, tolerance: float, limit: int
) -> Solution:
    """Minimise objective plus prior from ``theta``, until no group's next step would gain ``tolerance``.

    Groups are tied by the prior, so they step together; each has its own damping, so a hard one holds no other back.
    """
    design = objective.design
    typical = np.ones(design.size)
    typical[design.rates] = design.unit
    here, (prior_value, prior_gradient) = objective(theta), prior(theta - centre)
    converged, iteration = np.zeros(len(theta), dtype=bool), 0
    while iteration < limit:
        iteration += 1
        brake = damping[:, None] / typical**2
        step = _bounded_step(here.curvature, brake, here.gradient + prior_gradient, design.lower - theta, prior)
        reach = np.abs(step / typical).max(axis=1)
        step *= np.minimum(1, MAX_STEP / reach.clip(min=1e-300))[:, None]
        bend = np.einsum("gi,gi->g", step, (here.curvature @ step[..., None])[..., 0])
        braked = (brake * step**2).sum(axis=1)
        gain = (bend + (prior(step)[1] * step).sum(axis=1).clip(min=0)) / 2 + braked
        converged = gain + 3 * braked < tolerance
        if converged.all():
            break

        moved = np.maximum(theta + step, design.lower)
        there = objective(moved)
        surprise = there.value - here.value - (here.gradient * step).sum(axis=1) - bend / 2
        quality = 1 - surprise / (gain + tolerance / 10)
        damping = np.where(quality > 0.6, damping / 4, np.where(quality > 0.2, damping, 4 * damping + 0.5))
        for accepted in (np.isfinite(there.value), quality > 0):
            candidate = np.where(accepted[:, None], moved, theta)
            candidate_prior = prior(candidate - centre)
            if np.where(accepted, there.value, here.value).sum() + candidate_prior[0] < here.value.sum() + prior_value:
                for old, new in zip(here, there, strict=True):
                    new[~accepted] = old[~accepted]
                theta, here, (prior_value, prior_gradient) = candidate, there, candidate_prior
                break
        else:
            damping = np.where((quality > 0.2).all(), 16 * damping + 0.5, damping)
    return Solution(theta, here, damping, converged, iteration)


def _bounded_step(curvature: Floats, brake: Floats, gradient: Floats, floor: Floats, prior: Prior) -> Floats:
    """The Newton step that goes no lower than ``floor``. Parameters that would are pinned there, and it is solved again.

    The shared mean is eliminated by its Schur complement, so the cost grows linearly with the number of groups.
    """
    own = prior.own_precision
    matrices = curvature + own
    _diagonals(matrices)[...] += brake
    pinned = np.zeros(gradient.shape, dtype=bool)
    new, stale = (floor == 0) & (gradient > 0), np.ones(len(gradient), dtype=bool)
    inverses, pull = np.empty_like(matrices), -gradient
    for _ in range(4):
        pinned |= new
        hold = _diagonals(matrices)[new] * PINNED
        _diagonals(matrices)[new] += hold
        pull[new] += hold * floor[new]
        inverses[stale] = invert(matrices[stale])
        alone = (inverses @ pull[..., None])[..., 0]
        schur = prior.mean_precision - own @ inverses.sum(axis=0) @ own
        step = alone + inverses @ (own @ np.linalg.solve(schur, own @ alone.sum(axis=0)))
        new = (step < floor) & ~pinned
        stale = new.any(axis=1)
        if not stale.any():
            break
    return np.where(pinned, floor, np.maximum(step, floor))


def _diagonals(matrices: Floats) -> Floats:
    """A writable view."""
    return np.einsum("gii->gi", matrices)
