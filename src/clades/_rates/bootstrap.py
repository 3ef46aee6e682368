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
from .solver import Objective, solve
from .tally import Tally
from .uncertainty import Draws

TOLERANCE = 0.1  # in log likelihood; the error that it leaves is small beside the spread of the replicates
DAMPING = 1.0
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
        self.prior = Prior(self.design, optimum.strengths, len(optimum.theta))

    def __call__(self, tally: Tally, rng: np.random.Generator | None) -> Floats | None:
        """The parameters, or None if a group does not converge. With ``rng``, the prior's centre is drawn."""
        middle = centre(self.design, tally) + (0 if rng is None else self.prior.draw(rng))
        objective = Objective(self.design, tally, self.background, self.optimum.strengths.dispersion)
        damping, limit = np.full(len(middle), DAMPING), self.design.options.max_iterations
        found = solve(
            objective, self.prior, middle, self.optimum.theta, damping=damping, tolerance=TOLERANCE, limit=limit
        )
        return found.point.theta if found.converged.all() else None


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
        with one_blas_thread():
            made = [replicate for seed in batch if (replicate := self._replicate(np.random.default_rng(seed)))]
        if self.fit.options.mode != "neural" or not made:
            return [replicate.estimate for replicate in made]
        from .._neural.replicates import refit_replicates

        return refit_replicates(self.fit, made, device=self.device)

    def _replicate(self, rng: np.random.Generator) -> Replicate | None:
        if self.method == "clones":
            tallies = resample_clones(self.experiment, rng, self.replicates)
        else:
            tallies = resample_entries(self.experiment, rng)
        thetas = [refit(tally, rng) for refit, tally in zip(self.refitters, tallies, strict=True)]
        found = [theta for theta in thetas if theta is not None]
        return Replicate(tallies, self.experiment.join(found, tallies)) if len(found) == len(thetas) else None


def bootstrap(replicator: Replicator, n_boot: int, level: float, n_jobs: int | None, rng: Seed) -> Draws:
    """Draws of every parameter, the same for one seed however the work is spread."""
    fit = replicator.fit
    if n_boot > (most := MAX_STORED_RATES // fit.curves.values.size):
        raise ValueError(f"`n_boot` can be at most {most:,} for a fit of this size; the draws are kept in memory.")
    estimates = run_batches(replicator, seeds(rng, n_boot), size=25, n_jobs=n_jobs, label="Bootstrap")
    if (n_failed := n_boot - len(estimates)) > MAX_FAILED * n_boot:
        raise RuntimeError(
            f"{n_failed} of {n_boot} replicates did not converge, too many for intervals. "
            "Run `cl.tl.fit_rates` with a higher `max_iterations`, or with fewer and larger groups."
        )
    columns = zip(*((e.curves.values, e.initial, e.founders, e.scale) for e in estimates), strict=True)
    values, initial, founders, scale = (np.array(column, dtype=np.float32) for column in columns)
    curves = RateCurves(estimates[0].curves.knots, values)
    return Draws(curves, initial, founders, scale, level, n_failed, replicator.method, replicator.replicates)
