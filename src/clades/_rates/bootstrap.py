"""Refitting to resampled counts, with the prior's centre drawn afresh each time.

Resampling alone leaves a rate that the data cannot determine at the prior's point in every replicate. Moving that
point by a draw from the prior spreads such a rate as widely as the prior does, and leaves a well-measured one alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._parallel import one_blas_thread, run_batches, seeds
from .._types import Floats, Seed
from .design import Design, Estimate
from .experiment import Experiment
from .fit import RateFit
from .fitting import Optimum
from .model import RateCurves
from .prior import Prior, centre
from .resampling import Replicates, resample_clones, resample_entries
from .solver import Objective, Solution, solve
from .strengths import independent
from .tally import Tally
from .uncertainty import Draws

TOLERANCE = 0.1  # in log likelihood; the error that it leaves is small beside the spread of the replicates
DAMPING = 0.3
MAX_FAILED = 0.5
MAX_STORED_RATES = 5 * 10**8


@dataclass(frozen=True)
class Replicate:
    """One resampling of the counts, and the fit to it."""

    tallies: list[Tally]
    estimate: Estimate


class Refitter:
    """Fits new counts from an optimum, keeping its strengths."""

    def __init__(self, design: Design, optimum: Optimum, background: RateCurves | None = None) -> None:
        self.design, self.optimum, self.background = design, optimum, background
        self.prior = Prior(design, optimum.strengths, len(optimum.theta))

    def __call__(self, tally: Tally, rng: np.random.Generator | None) -> Floats | None:
        """The parameters, or None if a group does not converge. With ``rng``, the prior's centre is drawn."""
        found = self._solve(tally, self.prior, 0.0 if rng is None else self.prior.draw(rng), self.optimum.theta)
        return found.theta if found.converged.all() else None

    def each(self, tallies: list[Tally], rngs: list[np.random.Generator]) -> list[Floats | None]:
        """The same for many tallies of one group. Side by side as unrelated groups, they cost little more than one."""
        stacked = Tally(*map(np.concatenate, zip(*(vars(tally).values() for tally in tallies), strict=True)))
        unrelated = Prior(self.design, independent(self.optimum.strengths), len(tallies))
        shifts = np.concatenate([self.prior.draw(rng) for rng in rngs])
        found = self._solve(stacked, unrelated, shifts, self.optimum.theta.repeat(len(tallies), axis=0))
        return [theta[None] if ok else None for theta, ok in zip(found.theta, found.converged, strict=True)]

    def _solve(self, tally: Tally, prior: Prior, shift: Floats | float, start: Floats) -> Solution:
        objective = Objective(self.design, tally, self.background, self.optimum.strengths.dispersion)
        damping, limit = np.full(len(start), DAMPING), self.design.options.max_iterations
        middle = centre(self.design, tally) + shift
        return solve(objective, prior, middle, start, damping=damping, tolerance=TOLERANCE, limit=limit)


@dataclass(frozen=True)
class Replicator:
    """Makes replicates from seeds; it is what is sent to each worker."""

    fit: RateFit
    method: str
    replicates: Replicates | None
    device: str

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment.of(self.fit)

    @cached_property
    def refitters(self) -> list[Refitter]:
        (groups, background), design = self.fit.optima, self.experiment.design
        return [Refitter(design, groups, self.experiment.curves_of(background)), Refitter(design, background)]

    def __call__(self, batch: list[np.random.SeedSequence]) -> list[Estimate]:
        rngs, (groups, background) = [np.random.default_rng(seed) for seed in batch], self.refitters
        resampled, made = [self._resample(rng) for rng in rngs], []
        with one_blas_thread():
            backgrounds = background.each([tallies[1] for tallies in resampled], rngs)
            for tallies, rng, everyone in zip(resampled, rngs, backgrounds, strict=True):
                if everyone is not None and (theta := groups(tallies[0], rng)) is not None:
                    made.append(Replicate(tallies, self.experiment.join([theta, everyone], tallies)))
        if self.fit.options.mode != "neural" or not made:
            return [replicate.estimate for replicate in made]
        from .._neural.replicates import refit_replicates

        return refit_replicates(self.fit, made, device=self.device)

    def _resample(self, rng: np.random.Generator) -> list[Tally]:
        if self.method == "clones":
            return resample_clones(self.experiment, rng, self.replicates)
        return resample_entries(self.experiment, rng)


def bootstrap(replicator: Replicator, n_boot: int, level: float, n_jobs: int | None, rng: Seed) -> Draws:
    """Draws of every parameter, the same for one seed however the work is spread."""
    fit = replicator.fit
    if n_boot > (most := MAX_STORED_RATES // fit.curves.values.size):
        raise ValueError(f"`n_boot` can be at most {most:,} for a fit of this size; the draws are kept in memory.")
    estimates = run_batches(replicator, seeds(rng, n_boot), size=25, n_jobs=n_jobs, label="Bootstrap")
    if (n_failed := n_boot - len(estimates)) > MAX_FAILED * n_boot:
        raise RuntimeError(
            f"{n_failed} of {n_boot} replicates did not converge, too many for intervals. "
            f"Run `cl.tl.fit_rates` with a higher {fit.options.step_limit}, or with fewer and larger groups."
        )
    columns = zip(*((e.curves.values, e.initial, e.founders, e.scale) for e in estimates), strict=True)
    values, initial, founders, scale = (np.array(column, dtype=np.float32) for column in columns)
    curves = RateCurves(estimates[0].curves.knots, values)
    return Draws(curves, initial, founders, scale, level, n_failed, replicator.method, replicator.replicates)
