"""What clones would look like if they all shared one set of rates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._branching.sampling import sample_clones
from .._clones.heterogeneity import between_groups, fate_agreement, size_inequality, size_profile
from .._clones.lineage import CloneCounts
from .._clones.meta import Clustering, cluster
from .._parallel import one_blas_thread
from .._rates.bootstrap import Refitter
from .._rates.experiment import Experiment
from .._rates.fit import RateFit, supported
from .._rates.fitting import Optimum, fit_groups, starting_point
from .._rates.model import RateCurves
from .._rates.resampling import resample_clones, resample_entries
from .._rates.tally import MAX_SIZE_FILTER, tally_groups
from .._types import Floats, Ints

MAX_BATCHES = 20  # of founders, in search of as many clones as the real experiment saw


@dataclass(frozen=True)
class NullExperiment:
    """The statistics of one simulated experiment."""

    fates: float
    sizes: float
    profile: Floats
    groups: float = np.nan  # between its meta-clones
    contrasts: Floats | None = None  # meta-clones × times × rates, NaN where unsupported


@dataclass(frozen=True)
class NullModel:
    """Simulates experiments from the rates of all clones together, then clusters and fits them like the real one."""

    fit: RateFit
    pooled: Experiment
    optimum: Optimum
    clustering: Clustering | None  # None for groups that the user gave
    times: Floats

    @classmethod
    def of(cls, fit: RateFit, clustering: Clustering | None, times: Floats) -> NullModel:
        """The shared rates may always change with time, so that misfit is not mistaken for heterogeneity."""
        pooled = replace(
            Experiment.of(fit),
            groups=fit.groups[-1:],
            clone_group=np.where(fit.data.sizes > 0, 0, -1),
            options=replace(fit.options, mode="smooth"),
        )
        with one_blas_thread():
            return cls(fit, pooled, fit_groups(pooled.design, pooled.tallies[0]), clustering, times)

    def __call__(self, batch: list[np.random.SeedSequence]) -> list[NullExperiment]:
        with one_blas_thread():
            return [self._statistics(np.random.default_rng(seed)) for seed in batch]

    @cached_property
    def _refit_pooled(self) -> Refitter:
        return Refitter(self.pooled.design, self.optimum)

    def _statistics(self, rng: np.random.Generator) -> NullExperiment:
        data = self._simulate(rng)
        result = NullExperiment(fate_agreement(data), size_inequality(data), size_profile(data))
        if self.clustering is None:
            return result
        group = cluster(data.by_time(), self.clustering, rng)
        if (n_groups := group.max(initial=-1) + 1) < 2:
            return replace(result, groups=0.0)
        return replace(result, groups=between_groups(data, group), contrasts=self._contrasts(data, group, n_groups))

    def _simulate(self, rng: np.random.Generator) -> CloneCounts:
        """As many clones as were seen, from rates drawn from their uncertainty."""
        real, design = self.fit.data, self.pooled.design
        tally = (resample_entries if real.totals else resample_clones)(self.pooled, rng)[0]
        (theta,) = self._refit_pooled([tally], [rng])
        rates = design.estimate(self.optimum.theta if theta is None else theta, tally)
        curves, blocks = RateCurves(design.knots, rates.curves.values[0]), []
        for sample, n_seen in enumerate(self.pooled.tallies[0].seen[0].round().astype(int)):
            own = real.library_sample == sample
            found = np.zeros((0, own.sum(), len(real.states)), dtype=np.int32)
            for _ in range(MAX_BATCHES):
                if len(found) >= n_seen:
                    break
                experiment = (self.fit.start_time, real.library_time[own], rates.scale[0, own])
                clones = sample_clones(self.fit.network, curves, rates.initial[0], n_seen, *experiment, rng=rng)
                found = np.concatenate([found, clones[clones.sum(axis=(1, 2)) >= self._smallest_clone]])[:n_seen]
            clone, library, state = np.nonzero(found)
            columns = np.flatnonzero(own)[library] * len(real.states) + state
            entries = (found[clone, library, state].astype(float), (clone, columns))
            blocks.append(sparse.csr_array(entries, (len(found), real.matrix.shape[1])))
        sample_of = np.repeat(np.arange(len(blocks)), [block.shape[0] for block in blocks])
        return replace(
            real,
            matrix=sparse.vstack(blocks, format="csr"),
            clones=np.empty(len(sample_of), dtype=object),
            clone_sample=sample_of,
            founders=np.ones(len(sample_of)),
            totals=False,
        )

    @cached_property
    def _smallest_clone(self) -> float:
        """Data often arrive with their small clones already dropped."""
        if self.fit.data.totals:
            return (self.clustering or Clustering()).min_cells
        smallest = self.fit.data.sizes[self.fit.data.sizes > 0].min()
        return smallest if smallest <= MAX_SIZE_FILTER else 1

    @cached_property
    def _real(self) -> Experiment:
        return Experiment.of(self.fit)

    def _contrasts(self, data: CloneCounts, group: Ints, n_groups: int) -> Floats | None:
        design, tally = self._real.design, tally_groups(data, group, n_groups)
        start = replace(self.fit.optima[0], theta=starting_point(design, tally))
        (theta,) = Refitter(design, start)([tally])
        if theta is None:
            return None
        values = self.fit.network.contrast_scale(design.estimate(theta, tally).curves.at(self.times))
        return np.where(supported(self.fit.network, data, tally.counts, self.times), values, np.nan)
