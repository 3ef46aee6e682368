"""What clones would look like if they all shared one set of rates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._clones.heterogeneity import between_groups, fate_agreement, size_inequality, size_profile
from .._clones.lineage import CloneCounts
from .._clones.meta import Clustering, cluster
from .._estimators import NullClones
from .._parallel import one_blas_thread
from .._rates.bootstrap import Refitter
from .._rates.experiment import Experiment
from .._rates.fit import supported
from .._rates.fitting import starting_point
from .._rates.tally import Tally, tally_groups
from .._types import Floats, Ints


@dataclass(frozen=True)
class NullExperiment:
    """The statistics of one simulated experiment."""

    fates: float
    sizes: float
    profile: Floats
    groups: float = np.nan  # between its meta-clones
    contrasts: Floats | None = None  # meta-clones × times × rates, NaN where unsupported


@dataclass(frozen=True)
class Clusters:
    """Groups that were clustered on the counts. The real and the simulated ones are measured alike, by their totals."""

    real: Experiment
    settings: Clustering
    times: Floats

    def observed(self) -> Floats:
        return self._contrasts(self.real.data, self.real.optima[0].theta, self.real.tallies[0])

    def simulated(self, data: CloneCounts, group: Ints) -> Floats | None:
        design, tally = self.real.design, tally_groups(data, group, group.max() + 1)
        (theta,) = Refitter(design, replace(self.real.optima[0], theta=starting_point(design, tally)))([tally])
        return None if theta is None else self._contrasts(data, theta, tally)

    def _contrasts(self, data: CloneCounts, theta: Floats, tally: Tally) -> Floats:
        network = self.real.graph.network
        values = network.contrast_scale(self.real.design.estimate(theta, tally).curves.at(self.times))
        return np.where(supported(network, data, tally.counts, self.times), values, np.nan)


@dataclass(frozen=True)
class NullModel:
    """Simulates experiments from the rates of all clones together, and clusters them if the real ones were."""

    for_fates: NullClones
    for_sizes: NullClones
    clusters: Clusters | None

    def __call__(self, batch: list[np.random.SeedSequence]) -> list[NullExperiment]:
        with one_blas_thread():
            return [self._statistics(np.random.default_rng(seed)) for seed in batch]

    def _statistics(self, rng: np.random.Generator) -> NullExperiment:
        data = self.for_fates(rng)
        sizes = size_inequality(data if self.for_sizes is self.for_fates else self.for_sizes(rng))
        result = NullExperiment(fate_agreement(data), sizes, size_profile(data))
        if self.clusters is None:
            return result
        group = cluster(data.by_time(), self.clusters.settings, rng)
        if group.max(initial=-1) < 1:
            return replace(result, groups=0.0)
        return replace(result, groups=between_groups(data, group), contrasts=self.clusters.simulated(data, group))
