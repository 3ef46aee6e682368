"""The counts that a repeat of the experiment might have given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._checks import listing
from .._types import Floats, Ints
from .experiment import Experiment
from .tally import Tally


@dataclass(frozen=True)
class Replicates:
    """Mice, wells or other units that hold whole clones. Those linked by a shared group form a stratum."""

    of_clone: Ints
    stratum: Ints  # by replicate
    group_stratum: Ints  # by group

    @classmethod
    def checked(cls, experiment: Experiment, replicate: Ints, name: str) -> Replicates:
        """From each clone's replicate, refusing a group that has nothing to be resampled against."""
        if (lacking := (replicate < 0) & (experiment.data.sizes > 0)).any():
            raise ValueError(f"Some clones have no value in {name!r}: {listing(experiment.data.clones[lacking], 3)}.")
        n_groups, grouped = len(experiment.groups), experiment.clone_group >= 0
        size = n_groups + replicate.max() + 1
        pairs = (experiment.clone_group[grouped], n_groups + replicate[grouped])
        links = sparse.csr_array((np.ones(grouped.sum()), pairs), (size, size))
        stratum = connected_components(links, directed=False)[1]
        self = cls(replicate, stratum[n_groups:], stratum[:n_groups])
        if (alone := self.degrees_of_freedom() < 1).any():
            raise ValueError(
                f"There is a single replicate of {name!r} for {listing(experiment.groups[alone])}, so variation "
                "between replicates cannot be measured. Leave out `replicate_key` to resample clones."
            )
        return self

    def degrees_of_freedom(self) -> Ints:
        """By group: the replicates of its stratum, less one."""
        return np.bincount(self.stratum, minlength=self.group_stratum.max() + 1)[self.group_stratum] - 1

    def pair_freedom(self, first: Ints, second: Ints) -> Ints:
        """The same for the difference between two groups. The background, past the last group, adds none."""
        second = np.where(second < len(self.group_stratum), second, first)
        own = self.degrees_of_freedom()
        return own[first] + own[second] * (self.group_stratum[first] != self.group_stratum[second])

    def weights(self, rng: np.random.Generator) -> Floats:
        """By clone. Dirichlet weights whose variance is that of a mean of so few; none is ever quite zero."""
        n = np.bincount(self.stratum)[self.stratum]
        gamma = rng.gamma(np.maximum((n - 2) / n, 0.02)) + 1e-30
        share = gamma / np.bincount(self.stratum, gamma)[self.stratum]
        return (0.98 * share * n + 0.02)[self.of_clone]


def resample_clones(
    experiment: Experiment, rng: np.random.Generator, replicates: Replicates | None = None
) -> list[Tally]:
    """Draw each group's clones with replacement, or reweight whole replicates; the background follows suit."""
    data, group, (groups, everyone) = experiment.data, experiment.clone_group, experiment.tallies
    weight = _multiplicities(experiment.strata, rng) if replicates is None else replicates.weights(rng)
    counts = data.by_group(group + 1, len(experiment.groups) + 1, weight)  # clones in no group come first
    seen = data.founders_by_group(group, len(experiment.groups), weight)
    ratio = (counts.sum(axis=0) + 1) / (experiment.barcoded + 1)
    background = counts.sum(axis=0) + rng.poisson((data.background - experiment.barcoded).clip(min=0) * ratio)
    return [replace(groups, counts=counts[1:], seen=seen), replace(everyone, counts=background[None])]


def resample_entries(experiment: Experiment, rng: np.random.Generator) -> list[Tally]:
    """The paper's Eq. 8: draw the (time, state) entries of each group's table with replacement."""
    tallies = []
    for tally in experiment.tallies:
        n_groups, n_entries = len(tally.counts), tally.counts[0].size
        times_drawn = rng.multinomial(n_entries, np.full(n_entries, 1 / n_entries), n_groups)
        tallies.append(replace(tally, weight=tally.weight * times_drawn.reshape(tally.counts.shape)))
    return tallies


def _multiplicities(strata: Ints, rng: np.random.Generator) -> Floats:
    """How often each item is drawn, when every stratum is refilled to its size from its own items."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    first, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    return np.bincount(order[first + rng.integers(size)], minlength=len(strata)).astype(float)
