from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, positions
from .._comparing.compare import Comparisons
from .._rates.fit import RateFit
from .._rates.model import RateCurves
from .._rates.uncertainty import Draws
from .._store import layout
from .._store.fits import load_fit, stored_draws, stored_fit
from .._types import Data, Floats, Ints
from ._described import Order
from ._rates import by_arm
from ._tidy import grid, rate_columns, with_unit


def comparisons(adata: Data, *, over_time: bool = False, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Differences in rates between groups, from :func:`clades.tl.compare_rates`.

    With ``over_time``, one test for each rate: of its mean over the times at which both groups support it.

    Returns
    -------
    Columns ``group1, group2, time, source, target, difference, ci_low, ci_high, pval, pval_adj, supported, called``,
    with ``arm`` and ``arm2`` for a split culture. The difference is the first less the second. ``pval_adj`` is
    Benjamini-Hochberg's over the whole table. A difference is ``called`` if it is significant, large enough, and
    ``supported`` by 4 cells in both groups. For clusters the p-values allow for the clustering; the interval does not.
    Meta-clones add ``description1, description2``.
    """
    stored, fit = _store.load(adata, (layout.COMPARISONS, key), Comparisons), load_fit(adata, key)[0]
    pairs, names = (
        _pair_columns(fit, stored.first, stored.second),
        ["difference", "ci_low", "ci_high", "pval", "pval_adj", "supported"],
    )
    if over_time:
        if stored.over_time is None:
            raise _store.NoResultError(
                "These comparisons have no test over all times. Run `cl.tl.compare_rates` again."
            )
        table = grid(pairs, rate_columns(fit.network)).join(stored.over_time[[*names, "called"]])
    else:
        table = grid(pairs, {"time": stored.times}, rate_columns(fit.network))
        called = stored.pval_adj < 0.05 if stored.called is None else stored.called
        table = table.assign(**{name: getattr(stored, name).ravel() for name in names}, called=called.ravel())
    return with_unit(adata, Order.of_fit(fit).rows(table, "group1 group2 arm arm2 time source target"))


def group_differences(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Whether the groups that you gave differ in their mix of types, or in the rates within a type.

    Returns
    -------
    For each pair of :func:`clades.tl.compare_rates`: ``group1, group2``; ``mix_difference``, the share of one group's
    founders that would have to change type to give the other's mix; ``mix_pval_adj`` and ``rates_pval_adj``; and
    ``differ_in``: ``"mix"``, ``"rates"``, ``"both"`` or ``"neither"``.
    """
    from scipy.stats import false_discovery_control

    stored, fit = _store.load(adata, (layout.COMPARISONS, key), Comparisons), load_fit(adata, key)[0]
    if (kinds := stored.kinds) is None:
        raise _store.NoResultError(
            "This needs pairs of your own groups. Fit single clones with `groupby=`, and compare them."
        )
    mix, rates = (false_discovery_control(kinds[f"{name}_pval"]) for name in ("mix", "rates"))
    alpha = _store.params(adata, (layout.COMPARISONS, key))["alpha"]
    table = pd.DataFrame({"group1": fit.groups[kinds["first"]], "group2": fit.groups[kinds["second"]]})
    words = np.array(["neither", "mix", "rates", "both"], dtype=object)[(mix < alpha) + 2 * (rates < alpha)]
    table = table.assign(mix_difference=kinds["mix_difference"], mix_pval_adj=mix, rates_pval_adj=rates)
    return Order.of_fit(fit).rows(table.assign(differ_in=words), "group1 group2")


def heterogeneity(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Whether clones differ by more than chance branching would produce, from :func:`clades.tl.compare_rates`.

    Returns
    -------
    Columns ``question, observed, null_mean, null_high, pval``; ``null_high`` is the null's 95th percentile. The row
    ``"clones"`` is the overall answer. It joins ``"fates"`` (how often sister cells share a state) and ``"sizes"``
    (how unequal clones are), which need single clones, with ``"types"`` (what two types gain over one on held-out
    clones). ``"groups"`` asks whether the groups' totals differ by more than those of shuffled groups, or of the
    clusters of simulated experiments.
    """
    return _store.load(adata, (layout.COMPARISONS, key), Comparisons).overall


def rate_draws(
    adata: Data, source: str, target: str | None = None, *, times: Any = None, key: str = layout.DEFAULT_KEY
) -> pd.DataFrame:
    """The bootstrap draws of one rate: ``draw, group, time, rate``. Without ``target``, ``source``'s growth."""
    fit = stored_fit(adata, key)
    network, n_draws = fit.network, stored_draws(adata, key, fit).n_draws
    a, b = positions("state", [source, source if target is None else target], network.states)
    rate = np.flatnonzero((network.rate_source == a) & (network.rate_target == b))
    if not len(rate):
        onward = listing(network.states[network.target[network.source == a]]) or "no state"
        raise ValueError(f"The graph has no edge from {source!r} to {target!r}. From there it leads to {onward}.")

    def of_arm(fit: RateFit, draws: Draws | None, times: Floats, _: int) -> pd.DataFrame:
        assert draws is not None
        table = grid({"draw": np.arange(n_draws)}, {"group": fit.groups}, {"time": times})
        return table.assign(rate=RateCurves(draws.curves.knots, draws.curves.values[..., rate]).at(times).ravel())

    return with_unit(adata, by_arm(adata, key, times, of_arm))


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


def _pair_columns(fit: RateFit, first: Ints, second: Ints) -> dict[str, np.ndarray]:
    (arm, group), (arm2, group2) = (np.divmod(end, len(fit.groups)) for end in (first, second))
    arms = {} if fit.data.arms is None else {"arm": fit.data.arms.names[arm], "arm2": fit.data.arms.names[arm2]}
    return {"group1": fit.groups[group], "group2": fit.groups[group2], **arms}
