"""Refitting to resampled counts, with the prior's centre drawn afresh each time.

Resampling alone leaves a rate that the data cannot determine at the prior's point in every replicate. Moving that
point by a draw from the prior spreads such a rate as widely as the prior does, and leaves a well-measured one alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._parallel import one_blas_thread, run_batches, seeds
from .._types import Floats, Seed
from .design import Design, Estimate
from .experiment import Experiment
from .fitting import Optimum
from .linearised import Objective
from .model import Model, RateCurves
from .prior import Prior, centre
from .resampling import Replicates, resample_clones, resample_entries
from .solver import Solution, solve
from .tally import Tally
from .uncertainty import Draws

TOLERANCE = 0.1  # in log likelihood; the error that it leaves is small beside the spread of the replicates
DAMPING = 0.3
SIDE_BY_SIDE = 10**6  # matrix entries; small problems share the cost of calling numpy
MAX_FAILED = 0.5


@dataclass(frozen=True)
class Redraw:
    """One resampling of the counts, and the fit to it."""

    tallies: list[Tally]
    estimate: Estimate


Refine = Callable[[Experiment, list[Redraw]], list[Estimate]]


class Refitter:
    """Fits new counts from an optimum, keeping its strengths."""

    def __init__(self, design: Design, optimum: Optimum, background: RateCurves | None = None) -> None:
        self.design, self.optimum, self.background = design, optimum, background
        self.prior = Prior(design, optimum.strengths, len(optimum.theta))

    def __call__(self, tallies: list[Tally], rngs: list[np.random.Generator] | None = None) -> list[Floats | None]:
        """The parameters for each tally, or None if a group does not converge. ``rngs`` draw the prior's centres."""
        n = max(1, SIDE_BY_SIDE // (self.optimum.theta.size * self.design.size))
        if self.design.options.penalties.background:  # it ties all groups of an objective together
            n = 1
        shifts = [np.zeros_like(self.optimum.theta)] * len(tallies) if rngs is None else [*map(self.prior.draw, rngs)]
        found = (s for i in range(0, len(tallies), n) for s in self._solve(tallies[i : i + n], shifts[i : i + n]))
        return [solution.theta if solution.converged.all() else None for solution in found]

    def _solve(self, tallies: list[Tally], shifts: list[Floats]) -> list[Solution]:
        tally, start = Tally.stacked(tallies), np.tile(self.optimum.theta, (len(tallies), 1))
        objective = Objective.of(self.design, tally, self.background, self.optimum.strengths.dispersion)
        middle = centre(self.design, tally) + np.vstack(shifts)
        damping, limit = np.full(len(start), DAMPING), self.design.options.max_iterations
        return solve(objective, self.prior, middle, start, damping=damping, tolerance=TOLERANCE, limit=limit)


@dataclass(frozen=True)
class Redrawer:
    """Makes replicates from seeds; it is what is sent to each worker."""

    experiment: Experiment
    method: str
    replicates: Replicates | None
    refine: Refine | None = None  # what the neural mode adds to the smooth refits

    @cached_property
    def refitters(self) -> list[Refitter]:
        (groups, background), design = self.experiment.optima, self.experiment.design
        return [Refitter(design, groups, self.experiment.curves_of(background)), Refitter(design, background)]

    def __call__(self, batch: list[np.random.SeedSequence]) -> list[Estimate]:
        rngs = [np.random.default_rng(seed) for seed in batch]
        resampled = [self._resample(rng) for rng in rngs]
        with one_blas_thread():
            fits = [refit([tallies[i] for tallies in resampled], rngs) for i, refit in enumerate(self.refitters)]
            made = [
                Redraw(tallies, self.experiment.join([groups, everyone], tallies))
                for tallies, groups, everyone in zip(resampled, *fits, strict=True)
                if groups is not None and everyone is not None
            ]
        return (
            self.refine(self.experiment, made) if self.refine and made else [replicate.estimate for replicate in made]
        )

    def _resample(self, rng: np.random.Generator) -> list[Tally]:
        if self.method == "clones":
            return resample_clones(self.experiment, rng, self.replicates)
        return resample_entries(self.experiment, rng)


def bootstrap(redrawer: Redrawer, n_boot: int, level: float, n_jobs: int | None, rng: Seed) -> Draws:
    """Draws of every parameter, the same for one seed however the work is spread."""
    experiment = redrawer.experiment
    _ = experiment.optima  # solved once, before it is sent to the workers
    size, in_threads = 50 if experiment.options.mode == "constant" else 25, redrawer.refine is None
    with one_blas_thread():  # so that no thread lifts the limit while another works
        estimates = run_batches(
            redrawer, seeds(rng, n_boot), size=size, n_jobs=n_jobs, label="Bootstrap", in_threads=in_threads
        )
    if (n_failed := n_boot - len(estimates)) > MAX_FAILED * n_boot:
        raise RuntimeError(
            f"{n_failed} of {n_boot} replicates did not converge, too many for intervals. "
            f"Run `cl.tl.fit_rates` with a higher {experiment.options.step_limit}, or with fewer and larger groups."
        )
    model = Model.stacked([experiment.model_of(estimate) for estimate in estimates])
    return Draws([model], experiment.data.times, level, n_failed, redrawer.method, redrawer.replicates)
