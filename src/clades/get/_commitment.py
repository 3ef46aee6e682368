from __future__ import annotations

from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from .._branching.commitment import destinies, open_fates, progenitor_cells, shares, without_background
from .._branching.study import fate_states
from .._docs import documented
from .._rates.fit import RateFit
from .._rates.graph import reachable
from .._rates.model import StateGraph
from .._rates.uncertainty import Draws
from .._store import NoResultError, layout
from .._store.fits import fit_times, load_fit
from .._types import Bools, Data, Floats, Ints
from ._described import Order
from ._fates import POTENCIES
from ._tidy import grid, swept

MANY = "three or more"
MAX_WORK = 3 * 10**7  # draws × types × times × progenitors × states; beyond it, fewer draws are used
MIN_DRAWS = 40


@documented
def commitment(
    adata: Data, times: Any = None, *, threshold: float = 0.9, by_fate: bool = False, key: str = layout.DEFAULT_KEY
) -> pd.DataFrame:
    """The share of each progenitor state's cells that are committed to one fate, or to two.

    A cell is committed to the fewest fates in which at least ``threshold`` of its lines of descent will end, under the
    rates of its type. Cells of one type, state and time count alike, so a choice that no clone reveals is missed.
    A progenitor from which no edge leads on to a fate is left out.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates`. Scale factors are not needed.
    times
        By default the sampled ones.
    threshold
        Above 0.5 and at most 1.
    by_fate
        Give a row for each fate, or pair of fates, to which cells are committed.
    %(fit_key)s

    Returns
    -------
    Columns ``group`` (``"background"`` is all groups together), (``arm``,) ``time``, ``state``, ``potency``
    (``"unipotent"``, ``"bipotent"`` or ``"multipotent"``), (``fates``,) ``share``, and ``supported``: whether enough
    cells of the state were sequenced. After :func:`clades.tl.bootstrap`, also ``ci_low, ci_high``.
    """
    if not isinstance(threshold, Real) or not 0.5 < threshold <= 1:
        raise ValueError(f"`threshold` is a share above 0.5 and at most 1, such as 0.9, not {threshold!r}.")
    fit, draws = load_fit(adata, key)
    is_fate = fate_states(fit.graph)
    if not fates_within_reach(fit.graph).any():
        raise NoResultError(
            "Commitment needs a graph with progenitors and terminal states. Give `cl.pp.state_graph` their `edges`."
        )
    tables = []
    for arm in range(fit.data.n_arms):
        one, own = fit.in_arm(arm), None if draws is None else draws.in_arm(arm)
        tables.append(_table(one, own, fit_times(adata, one, times), is_fate, float(threshold), by_fate))
        if fit.data.arms is not None:
            tables[-1].insert(1, "arm", fit.data.arms.names[arm])
    table = pd.concat(tables, ignore_index=True)
    table = table[table["state"].isin(fit.network.states[fates_within_reach(fit.graph) > 0])]
    return Order.of_fit(fit).rows(table, "arm group time state")


def fates_within_reach(graph: StateGraph) -> Ints:
    """By state: how many fates a progenitor can reach, and 0 for a fate."""
    is_fate = fate_states(graph)
    return np.array([reachable(graph.network, np.array([i]))[is_fate].sum() for i in range(len(is_fate))]) * ~is_fate


def _table(
    fit: RateFit, draws: Draws | None, times: Floats, is_fate: Bools, threshold: float, by_fate: bool
) -> pd.DataFrame:
    models, states = [without_background(fit.model)], fit.network.states
    if draws is not None:
        n_draws = max(MAX_WORK // (len(models[0].group) * len(times) * (~is_fate).sum() * len(states)), MIN_DRAWS)
        models.append(without_background(draws.model.each(itemgetter(slice(n_draws)))))
    fates = [open_fates(destinies(model, times, is_fate), threshold) for model in models]
    if by_fate:
        classes = np.unique(np.vstack([fates[0].reshape(-1, 2), [-1, -1]]), axis=0)
        classes = classes[np.argsort(_potency(classes), kind="stable")]
        names = [", ".join(states[is_fate][pair[pair >= 0]]) or MANY for pair in classes]
        columns = {"potency": POTENCIES[_potency(classes)], "fates": np.array(names, dtype=object)}
        members = [[(own == pair).all(axis=-1) for pair in classes] for own in fates]
    else:
        columns = {"potency": POTENCIES[1:]}
        members = [[_potency(own) == n for n in (1, 2, 3)] for own in fates]
    cells = [progenitor_cells(model, times, is_fate) for model in models]
    share, *drawn = (
        np.stack([shares(model, n, one) for one in own], axis=-1)
        for model, n, own in zip(models, cells, members, strict=True)
    )
    share = swept(share)
    table = grid({"group": fit.groups}, {"time": times}, {"state": states[~is_fate]}, columns)
    table["share"] = share.ravel()
    if draws is not None:
        low, high = swept(draws.interval(drawn[0]).clip(0, 1))
        table["ci_low"], table["ci_high"] = np.minimum(low, share).ravel(), np.maximum(high, share).ravel()
    supported = fit.supported(times)[..., fit.network.n_edges :][..., ~is_fate]
    return table.assign(supported=np.repeat(supported.ravel(), share.shape[-1]))


def _potency(fates: Ints) -> Ints:
    return np.where(fates[..., 0] < 0, 3, (fates >= 0).sum(axis=-1))
