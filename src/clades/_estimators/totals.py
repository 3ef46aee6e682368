"""The paper's fit to each group's totals, and its neural mode."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._branching.observed import as_experiment, seen_clones
from .._clones.lineage import CloneCounts
from .._clones.meta import Clustering
from .._rates import bootstrap
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.readout import expected
from .._rates.resampling import resample_clones, resample_entries
from .._rates.uncertainty import Draws
from .._types import Seed
from . import Fold, NullClones, Resampling
from .scoring import score_totals


class Totals:
    def fit(self, experiment: Experiment, rng: Seed) -> RateFit:
        return experiment.fit()

    def draws(self, fit: RateFit, resampling: Resampling) -> Draws:
        redrawer = bootstrap.Redrawer(Experiment.of(fit), resampling.method, resampling.replicates, self._refine(fit))
        return bootstrap.bootstrap(redrawer, resampling.n_boot, resampling.level, resampling.n_jobs, resampling.rng)

    def score(self, fold: Fold) -> tuple[float, float, bool]:
        whole, data = fold.experiment, fold.experiment.data
        everything, group = whole.tallies[0], whole.clone_group.copy()
        group[[] if fold.clones is None else fold.clones] = -1
        training = replace(whole, clone_group=group, held_out_time=fold.time)
        fit = self.fit(training, 0)
        counts, predicted, trained = everything.counts * ~whole.design.absent, expected(fit)[:-1], training.tallies[0]
        if fold.clones is not None:
            counts = counts - trained.counts * ~whole.design.absent
            predicted *= ((everything.seen - trained.seen) / trained.seen.clip(min=1))[:, data.library_sample, None]
        scores = score_totals(fold, counts, predicted, fit.model.scale[:-1], fit.relative)
        return *scores, bool(fit.converged[:-1].all())

    def null_clones(self, fit: RateFit, rng: Seed) -> tuple[NullClones, NullClones] | None:
        if fit.relative:
            return None
        pooled = replace(
            Experiment.of(fit),
            groups=fit.groups[-1:],
            clone_group=np.where(fit.data.sizes > 0, 0, -1),
            options=replace(fit.options, mode="smooth"),  # so that misfit is not mistaken for heterogeneity
        )
        null = _SharedRates(pooled, pooled.fit())
        return null, null

    def gains_of_types(self, fit: RateFit, rng: Seed) -> None:
        return None

    def _refine(self, fit: RateFit) -> bootstrap.Refine | None:
        return None


@dataclass(frozen=True)
class Neural(Totals):
    settings: Any
    device: str

    def fit(self, experiment: Experiment, rng: Seed) -> RateFit:
        from .._neural.fitting import fit_neural

        return fit_neural(experiment, self.settings, device=self.device, rng=rng)

    def _refine(self, fit: RateFit) -> bootstrap.Refine:
        from .._neural.replicates import refit_replicates
        from .._neural.settings import Settings

        assert fit.weights is not None
        return partial(refit_replicates, settings=Settings.from_array(fit.weights["settings"]), device=self.device)


@dataclass(frozen=True)
class _SharedRates:
    """As many clones as were seen, from the pooled rates drawn from their uncertainty."""

    pooled: Experiment
    fit: RateFit

    def __call__(self, rng: np.random.Generator) -> CloneCounts:
        data, optimum, sampling = self.pooled.data, self.pooled.optima[0], self.fit.sampling
        tally = (resample_entries if data.totals else resample_clones)(self.pooled, rng)[0]
        (theta,) = self._refit([tally], [rng])
        model = self.pooled.model_of(self.pooled.design.estimate(optimum.theta if theta is None else theta, tally))
        assert sampling is not None
        sampling = replace(sampling, smallest=Clustering().min_cells) if data.totals else sampling
        wanted = self.pooled.tallies[0].seen[0].round().astype(int)
        return as_experiment(data, *seen_clones([model], sampling, data, 0, wanted, rng))

    @cached_property
    def _refit(self) -> bootstrap.Refitter:
        return bootstrap.Refitter(self.pooled.design, self.pooled.optima[0])
