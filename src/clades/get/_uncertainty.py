from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, positions
from .._comparing.compare import Comparisons
from .._rates.model import RateCurves
from .._rates.uncertainty import Draws
from .._store import layout
from .._types import Data
from ._rates import fit_times, load_fit
from ._tidy import grid, rate_columns


def comparisons(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Differences in rates between groups, from :func:`clades.tl.compare_rates`.

    Returns
    -------
    Columns ``group1, group2, time, source, target, difference, ci_low, ci_high, pval, pval_adj, supported``. The
    difference is group 1 less group 2. ``pval_adj`` is Benjamini-Hochberg's, or 1 where the difference is too small or
    is not ``supported`` by 4 cells in both groups. For meta-clones the p-values allow for the clustering; the interval
    describes the groups as they are, and does not.
    """
    stored, fit = _store.load(adata, (layout.COMPARISONS, key), Comparisons), load_fit(adata, key)[0]
    pairs = {"group1": fit.groups[stored.first], "group2": fit.groups[stored.second]}
    columns = ("difference", "ci_low", "ci_high", "pval", "pval_adj", "supported")
    table = grid(pairs, {"time": stored.times}, rate_columns(fit.network))
    return table.assign(**{name: getattr(stored, name).ravel() for name in columns})


def heterogeneity(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Whether clones differ by more than chance branching would produce, from :func:`clades.tl.compare_rates`.

    Returns
    -------
    Columns ``question, observed, null_mean, null_high, pval``; ``null_high`` is the null's 95th percentile. The row
    ``"clones"`` is the overall answer. It joins ``"fates"`` (how often sister cells share a state) and ``"sizes"``
    (how unequal clones are), which need single clones and scale factors. ``"groups"`` asks whether the groups' totals
    differ by more than those of shuffled groups, or of the meta-clones of simulated experiments.
    """
    return _store.load(adata, (layout.COMPARISONS, key), Comparisons).overall


def rate_draws(
    adata: Data, source: str, target: str | None = None, *, times: Any = None, key: str = layout.DEFAULT_KEY
) -> pd.DataFrame:
    """The bootstrap draws of one rate: ``draw, group, time, rate``. Without ``target``, ``source``'s growth."""
    draws, fit = _store.load(adata, (layout.BOOTSTRAP, key), Draws), load_fit(adata, key)[0]
    network, times = fit.network, fit_times(adata, fit, times)
    a, b = positions("state", [source, source if target is None else target], network.states)
    rate = np.flatnonzero((network.rate_source == a) & (network.rate_target == b))
    if not len(rate):
        onward = listing(network.states[network.target[network.source == a]]) or "no state"
        raise ValueError(f"The graph has no edge from {source!r} to {target!r}. From there it leads to {onward}.")
    table = grid({"draw": np.arange(len(draws.initial))}, {"group": fit.groups}, {"time": times})
    return table.assign(rate=RateCurves(draws.curves.knots, draws.curves.values[..., rate]).at(times).ravel())


def cross_validation(adata: Data, *, by_fold: bool = False, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Scores on held-out data from :func:`clades.tl.cross_validate`, best first.

    Returns
    -------
    Columns ``mode, graph, deviance, recovery, excess, excess_se``: means over the folds, and by how much the deviance
    exceeds the best model's, with the standard error of that paired difference. A model within about two standard
    errors is as good as the best. With ``by_fold``: ``mode, graph, fold, deviance, recovery, converged``.
    """
    folds = _store.load(adata, (layout.CROSS_VALIDATION, key), pd.DataFrame)
    if by_fold:
        return folds
    table = folds.groupby(["mode", "graph"])[["deviance", "recovery"]].mean().sort_values("deviance")
    deviance = folds.pivot(index=["mode", "graph"], columns="fold", values="deviance")
    excess = deviance - deviance.loc[table.index[0]]
    return table.assign(excess=excess.mean(axis=1), excess_se=excess.sem(axis=1)).reset_index()
