"""Damped Gauss-Newton steps on all groups at once, for one experiment or for many side by side.

Arrays have a row for each group; an experiment is ``prior.n_groups`` rows in a run. Its groups are tied by the prior,
so they step together, but each has its own damping, so a hard one holds no other back.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from .._types import Bools, Floats, Ints
from .linalg import invert, invert_in_place
from .linearised import Objective, Point
from .prior import Prior

MAX_STEP = 2.0  # trial rates far beyond this would overflow or take long to propagate
MOST_FORGONE = 0.5  # of a step's gain, by leaving converged groups where they are


@dataclass(frozen=True)
class Solution:
    """The end of one experiment's descent."""

    theta: Floats
    point: Point  # the last one evaluated, at most a small step away
    damping: Floats
    converged: Bools  # by group
    iterations: int


@np.errstate(all="ignore")  # a trial step may overflow; it is then rejected
def solve(
    objective: Objective, prior: Prior, centre: Floats, theta: Floats, *, damping: Floats, tolerance: float, limit: int
) -> list[Solution]:
    """Minimise each experiment's objective plus prior, until no group's next step would gain ``tolerance``."""
    descent, n = _Descent(objective, prior, centre, theta, damping, tolerance), prior.n_groups
    running, solutions = np.arange(len(theta) // n), {}
    for iteration in range(1, limit + 1):
        step = descent.propose()
        done = step.converged.reshape(-1, n).all(axis=1)
        descent.attempt(step, step.moves & ~done.repeat(n))
        last = descent.here.theta + (step.straight + step.turn) * done.repeat(n)[:, None]
        for i in np.flatnonzero(done | (iteration == limit)):
            rows = slice(i * n, (i + 1) * n)
            end = (last[rows], descent.here.take(rows), descent.damping[rows], step.converged[rows], iteration)
            solutions[running[i]] = Solution(*end)
        if done.all():
            break
        if done.any():
            running = running[~done]
            descent.keep(np.flatnonzero(~done.repeat(n)))
    return [solutions[i] for i in sorted(solutions)]


class _Step(NamedTuple):
    """Valleys of the objective are narrow and curved, so a Newton step is bent by a second solve that follows them."""

    straight: Floats
    turn: Floats
    bend: Floats  # twice what the objective's curvature adds along the straight step
    gain: Floats  # as expected
    converged: Bools
    moves: Bools


class _Descent:
    """What the solver knows of each group."""

    def __init__(
        self, objective: Objective, prior: Prior, centre: Floats, theta: Floats, damping: Floats, tolerance: float
    ) -> None:
        self.objective, self.prior, self.centre, self.tolerance = objective, prior, centre, tolerance
        self.here, self.damping = objective(theta.copy()), damping.copy()
        self.missed = np.zeros_like(self.here.curvature)  # what Gauss-Newton lacks where the model fits badly
        self.inverses = np.empty_like(self.missed)
        self.changed = np.ones(len(theta), dtype=bool)  # since its inverse was taken

    def keep(self, rows: Ints) -> None:
        """Forget the other rows."""
        self.objective, self.here = self.objective.take(rows), self.here.take(rows)
        self.centre, self.damping, self.changed = self.centre[rows], self.damping[rows], self.changed[rows]
        self.missed, self.inverses = self.missed[rows], self.inverses[rows]

    def propose(self) -> _Step:
        here, prior, changed = self.here, self.prior, np.flatnonzero(self.changed)
        _assemble(here.curvature, self.missed, prior.own_precision, self.damping, changed, self.inverses)
        invert_in_place(self.inverses, changed)
        newton = _Newton(self.inverses, prior)

        step = self._shortened(newton(here.gradient + prior.pull(here.theta - self.centre)), MAX_STEP)
        bend = np.vecdot(step, np.matvec(here.curvature, step) + np.matvec(self.missed, step))
        braked = self.damping * np.vecdot(step, step)
        gain = (bend + np.vecdot(step, prior.pull(step)).clip(min=0)) / 2 + braked
        converged = gain + 3 * braked < self.tolerance
        forgone = (bend + np.vecdot(step, step @ prior.own_precision)) / 2 + braked
        moves = ~self._resting(converged, forgone, gain)

        miss, rows = np.zeros_like(step), _rows(moves)
        miss[rows] = self.objective.miss(here, step, rows)
        turn = self._shortened(newton(miss), np.abs(step).max(axis=1) / 2)
        return _Step(step * moves[:, None], turn * moves[:, None], bend, gain, converged, moves)

    def attempt(self, step: _Step, tried: Bools) -> None:
        """Evaluate the step of the ``tried`` groups, adapt their damping, and move those for which it pays."""
        self.changed = tried
        if not tried.any():
            return
        here, prior, rows = self.here, self.prior, _rows(tried)
        theta, value = here.theta + step.straight + step.turn, here.value.copy()
        there = self.objective.take(rows)(theta[rows])
        value[rows] = there.value
        surprise = value - here.value - np.vecdot(here.gradient, step.straight) - step.bend / 2
        surprise += np.vecdot(step.turn, prior.pull(theta - step.turn / 2 - self.centre))
        quality = 1 - surprise / (step.gain + self.tolerance / 10)
        self._learn(rows, there)

        before, accepted, failed = self._totals(here.theta, here.value), np.zeros_like(tried), tried.copy()
        for chosen in (np.isfinite(value), quality > 0):
            if failed.any():
                after = self._totals(np.where(chosen[:, None], theta, here.theta), np.where(chosen, value, here.value))
                accepted |= failed & chosen & (after < before)
                failed &= ~(after < before)
        damping = np.where(quality > 0.6, self.damping / 4, self.damping)
        self.damping = np.where(tried, np.where(failed | ~(quality > 0.2), 4 * damping + 0.5, damping), self.damping)
        if accepted.all():
            self.here = there
        else:
            for old, new in zip(here, there.take(_rows(accepted[rows])), strict=True):
                old[accepted] = new

    def _shortened(self, step: Floats, most: Floats | float) -> Floats:
        """Each group's step is cut by its own factor, but for the sequencing depths, which all groups share."""
        cut = step * (1 - most / (np.abs(step).max(axis=1) + 1e-300)).clip(min=0)[:, None]
        depths = cut.reshape(-1, self.prior.n_groups, step.shape[1])[..., self.objective.design.depths]
        depths[...] = depths.mean(axis=1, keepdims=True)
        return step - cut

    def _resting(self, converged: Bools, forgone: Floats, gain: Floats) -> Bools:
        """The converged groups that need no evaluation while the others of their experiment catch up."""
        n = self.prior.n_groups
        if self.objective.penalties.tie_groups:
            return np.zeros_like(converged)
        cost = np.where(converged, forgone, np.inf).reshape(-1, n)
        ranked = np.sort(cost, axis=1)
        affordable = ranked.cumsum(axis=1) < MOST_FORGONE * gain.reshape(-1, n).sum(axis=1, keepdims=True)
        affordable &= np.isinf(ranked[:, -1:])  # the last step is taken by all
        return (cost < np.where(affordable, np.inf, ranked).min(axis=1, keepdims=True)).ravel()

    def _totals(self, theta: Floats, value: Floats) -> Floats:
        """For each group, the objective plus prior of its whole experiment."""
        offsets, n = theta - self.centre, self.prior.n_groups
        return (value + np.vecdot(offsets, self.prior.pull(offsets)) / 2).reshape(-1, n).sum(axis=1).repeat(n)

    def _learn(self, rows: Ints | slice, there: Point) -> None:
        """Update ``missed`` from the change in the gradient along the last step (BFGS)."""
        here, every = self.here, np.zeros_like(self.here.theta)  # steps of all rows, so that no matrix is copied
        step = every[rows] = there.theta - here.theta[rows]
        explained = (np.matvec(here.curvature, every)[rows] + np.matvec(there.curvature, step)) / 2
        lacking, known = there.gradient - here.gradient[rows] - explained, np.matvec(self.missed, every)[rows]
        along, is_local = np.vecdot(step, lacking), np.abs(step).max(axis=1) < MAX_STEP / 4
        is_sound = is_local & (along > 0.05 * np.sqrt(np.vecdot(step, step) * np.vecdot(lacking, lacking)))
        old = known * (is_local / np.sqrt(np.abs(np.vecdot(step, known)) + 1e-9))[:, None]
        new = np.where(is_sound[:, None], lacking / np.sqrt(along)[:, None], 0)
        _exchange(self.missed, np.arange(len(every))[rows], old, new)


class _Newton:
    """Newton steps. The common mean is eliminated by its Schur complement, so the cost is linear in the groups."""

    def __init__(self, inverses: Floats, prior: Prior) -> None:
        self._inverses = inverses.reshape(-1, prior.n_groups, *inverses.shape[1:])
        self._to_shared = invert(prior.coupling - self._inverses.sum(axis=1))

    def __call__(self, gradient: Floats) -> Floats:
        alone = -np.matvec(self._inverses, gradient.reshape(self._inverses.shape[:-1]))
        shared = np.matvec(self._to_shared, alone.sum(axis=1))
        return (alone + np.matvec(self._inverses, shared[:, None])).reshape(gradient.shape)


def _rows(chosen: Bools) -> Ints | slice:
    """An index that copies nothing when all rows are chosen."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


# These two work in place: fresh arrays of this size cost more to map than to fill.
@numba.njit(cache=True, nogil=True)
def _assemble(curvature: Floats, missed: Floats, precision: Floats, damping: Floats, rows: Ints, out: Floats) -> None:
    for row in rows:
        for i in range(len(precision)):
            for j in range(len(precision)):
                out[row, i, j] = curvature[row, i, j] + precision[i, j] + missed[row, i, j]
            out[row, i, i] += damping[row]


@numba.njit(cache=True, nogil=True)
def _exchange(matrices: Floats, rows: Ints, old: Floats, new: Floats) -> None:
    """Add each outer square of ``new``, and take away that of ``old``."""
    for k in range(len(rows)):
        matrix = matrices[rows[k]]
        for i in range(len(matrix)):
            added, removed = new[k, i], old[k, i]
            for j in range(len(matrix)):
                matrix[i, j] += added * new[k, j] - removed * old[k, j]
