"""Which clones do better or worse in one arm than in another, beyond what the split and drift would give.

Under the null, every clone answers an arm as the typical clone does. Clones are simulated from that model, split and
sampled as the real ones were. A real clone's p-value is the share of them whose cells are divided as unevenly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import rel_entr
from scipy.stats import binom, false_discovery_control

from .._branching.observed import seen_clones
from .._clones.lineage import CloneCounts
from .._rates.fit import RateFit
from .._rates.means import median_cells
from .._rates.model import Model
from .._types import Floats, Ints, Labels

NULL_CLONES = 60_000
DEPTH = 100  # cells of the mean clone, beyond which drift outweighs sampling, and counts are thinned
CLONES_IN_A_BIN = 400
TAIL = 100  # the most extreme null clones, beyond which p-values follow a fitted tail


@dataclass(frozen=True)
class Enrichment:
    """Arrays run over arms × clones."""

    reference: str
    arms: Labels
    clones: Labels
    cells: Floats
    reference_cells: Floats  # by clone
    usual: Floats  # the share of the cells in both arms that the typical clone of its sample has in this one
    pval: Floats

    @property
    def log2_ratio(self) -> Floats:
        """Over the typical clone's. Two cells, divided as usual, are added, so that no ratio is infinite."""
        return np.log2((self.cells / self.usual + 2) / (self.reference_cells / (1 - self.usual) + 2))

    @property
    def pval_adj(self) -> Floats:
        """Within each arm, over the clones with a cell in it or in the reference."""
        adjusted = np.ones_like(self.pval)
        for arm, tested in enumerate(self.cells + self.reference_cells > 0):
            adjusted[arm, tested] = false_discovery_control(self.pval[arm, tested])
        return adjusted


def enrichment(fit: RateFit, reference: int, rng: np.random.Generator) -> Enrichment:
    """Every clone that has a cell, in every other arm."""
    assert fit.data.arms is not None and fit.sampling is not None
    data, names = fit.data.take(fit.data.sizes > 0), fit.data.arms.names
    cells, others = _by_arm(data, data.matrix), np.delete(np.arange(len(names)), reference)
    kept = min(1, DEPTH / data.sizes.mean())
    thinned = rng.binomial(cells.astype(np.int64), kept)
    smallest = max(1, round(fit.sampling.smallest * kept))
    sampling = replace(fit.sampling, sequenced=fit.sampling.sequenced * kept, smallest=smallest)
    wanted = np.ceil(np.bincount(data.clone_sample) * NULL_CLONES / len(data.clones)).astype(np.int64)
    matrix, sample = seen_clones(alike(fit, reference), sampling, data, len(fit.groups) - 1, wanted, rng)
    null = _by_arm(data, matrix)
    usual, pval = np.empty((2, len(others), len(data.clones)))
    for row, arm in enumerate(others.tolist()):
        inside, outside = (np.bincount(sample, null[one], len(wanted)) + 0.5 for one in (arm, reference))
        share = inside / (inside + outside)
        usual[row] = share[data.clone_sample]
        pval[row] = _pvalues((*thinned[[arm, reference]], usual[row]), (*null[[arm, reference]], share[sample]))
    return Enrichment(names[reference], names[others], data.clones, cells[others], cells[reference], usual, pval)


def alike(fit: RateFit, reference: int) -> list[Model]:
    """The fit's models, changed so that an arm does to every type what it does to the median clone's type."""
    assert fit.types is not None
    base = fit.models[reference]
    rows = np.flatnonzero(base.group == base.group[-1])
    kind, weight = fit.types.of_model[rows], base.weight[rows] + 1e-30
    clones = np.nansum(fit.types.memberships, axis=0)[kind] * weight / np.bincount(kind, weight)[kind]
    models = []
    for model in fit.models:
        inside, outside = (median_cells(one, fit.times[-1:])[rows].sum(axis=(1, 2)) for one in (model, base))
        order = np.argsort(inside / outside)
        typical = rows[order[np.searchsorted(np.cumsum(clones[order]), clones.sum() / 2)]]
        edges = base.differentiation * model.differentiation[typical] / base.differentiation[typical].clip(min=1e-300)
        growth = base.growth + model.growth[typical] - base.growth[typical]
        death = (base.death + model.death[typical] - base.death[typical]).clip(min=0)
        models.append(replace(model, differentiation=np.minimum(edges, _fastest(fit)), growth=growth, death=death))
    return models


def _fastest(fit: RateFit) -> float:
    return max(model.differentiation.max(initial=0) for model in fit.models)


def _by_arm(data: CloneCounts, matrix: sparse.csr_array) -> Floats:
    """Arms × clones: the cells of all times after the split."""
    dish = np.repeat(data.library_dish, len(data.states))
    return (matrix @ (dish[:, None] == 1 + np.arange(data.n_arms)).astype(float)).T


def _pvalues(real: tuple[Floats, ...], null: tuple[Floats, ...]) -> Floats:
    """Two-sided, from each clone's cells in the arm and in the reference, and the usual share of the first.

    The score is a binomial one, for as many independent cells as null clones of that size are worth. It only has to
    order the clones well: the p-value comes from the scores of the null clones.
    """
    inside, outside, usual = (part[null[0] + null[1] > 0] for part in null)
    size = inside + outside
    if len(size) < 10 * TAIL:  # hardly a clone reaches these arms
        return np.ones(len(real[0]))
    edges = np.unique(np.quantile(size, 1 - np.geomspace(1, CLONES_IN_A_BIN / len(size), 40), method="lower"))

    def bins(sizes: Floats) -> Ints:
        return (np.searchsorted(edges, sizes, side="right") - 1).clip(min=0)

    def mean(values: Floats) -> Floats:
        return np.bincount(bins(size), values) / np.bincount(bins(size))

    shift = mean(inside / size - usual)

    def expected(sizes: Floats, shares: Floats) -> Floats:
        return (shares + shift[bins(sizes)]).clip(shares / 10, 1 - (1 - shares) / 10)

    centre = expected(size, usual)
    spread = mean((inside / size - centre) ** 2 / (centre * (1 - centre))).clip(min=1e-6)

    def scores(inside: Floats, outside: Floats, usual: Floats) -> Floats:
        sizes = (inside + outside).clip(min=1)
        share, centre = inside / sizes, expected(sizes, usual)
        surprise = rel_entr(share, centre) + rel_entr(1 - share, 1 - centre)
        return np.sign(share - centre) * surprise / spread[bins(sizes)]

    found, by_chance = scores(*real), scores(inside, outside, usual)
    tails = np.minimum(_upper_tail(found, by_chance), _upper_tail(-found, -by_chance))
    # Large clones are rare, and so are their scores, even where sampling alone would explain them.
    sizes = real[0] + real[1]
    chance = expected(sizes, real[2])
    by_sampling = np.minimum(binom.cdf(real[0], sizes, chance), binom.sf(real[0] - 1, sizes, chance))
    return (2 * np.maximum(tails, by_sampling)).clip(1e-300, 1)


def _upper_tail(found: Floats, by_chance: Floats) -> Floats:
    """The share of the null's scores that are as high. Scores are log likelihoods, so their tail is exponential."""
    ordered = np.sort(by_chance)
    counted = (len(ordered) - np.searchsorted(ordered, found - 1e-9) + 1) / (len(ordered) + 1)
    length = max(ordered[-TAIL:].mean() - ordered[-TAIL], 1)
    return counted * np.exp(-(found - ordered[-1]).clip(min=0) / length)
