from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching.study import Simulation, mean_and_error
from .._cells.membership import Assignment
from .._checks import positions
from .._store import layout
from .._store.fits import load_simulation, stored_fit
from .._types import Data, Floats
from ._described import Order
from ._tidy import grid, swept

MIN_REALISED = 0.01
POTENCIES = np.array(["none", "unipotent", "bipotent", "multipotent"], dtype=object)


def fates(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """What one founding cell of each group gives rise to.

    Returns
    -------
    A row for each ``group``, ``start`` and ``state``, with:

    - ``observed``: the share of the group's real clones that have a sequenced cell in that state, and ``simulated``,
      the same among simulated clones that were sampled and filtered like them, whatever the ``start``;
    - ``probability``: the share of all founders, seen or not, whose clone ever held ``min_cells`` cells of the state,
      and ``se``, its Monte Carlo standard error;
    - ``mean_divisions`` and ``mean_arrival``: divisions along the lineage of the state's first cell, and when it
      appeared, over the trials in which it did (NaN if in none);
    - ``reached``: the exact chance of at least one such cell;
    - ``capped``: the share of the group's trials in which a state outgrew ``max_cells``;
    - ``ci_low, ci_high`` for ``probability``, where :func:`clades.tl.bootstrap` was run before the simulation.
    """
    result = load_simulation(adata, key)
    table = _by_state(result)
    n, appeared = result.settings.n_trials, result.divisions >= 0
    probability = result.realised.mean(axis=2)
    for name, shares in (("observed", result.observed), ("simulated", result.seen)):
        if shares is not None:
            table[name] = np.broadcast_to(shares[:, None], probability.shape).ravel()
    table["probability"] = probability.ravel()
    table["mean_divisions"] = mean_and_error(result.divisions, appeared, axis=2)[0].ravel()
    table["se"] = np.sqrt(probability * (1 - probability) / n).ravel()
    table["mean_arrival"] = mean_and_error(result.arrival, appeared, axis=2)[0].ravel()
    table["reached"] = result.reached.ravel()
    table["capped"] = np.repeat(result.capped.ravel(), len(result.states))
    if result.interval is not None:
        low, high = swept(result.interval)
        table["ci_low"], table["ci_high"] = np.fmin(low, probability).ravel(), np.fmax(high, probability).ravel()
    return order_of(adata, result).rows(table, "arm group start state")


def potency(adata: Data, *, threshold: float = 0.1, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How many fates each group realises: terminal states, and states without exits that are not progenitors.

    Returns
    -------
    A row for each ``group`` and ``start``. ``productive`` is the share of trials that realise any fate. ``fates``
    lists those realised in at least ``threshold`` of these (and in 1% of all trials), ``n_fates`` counts them, and
    ``potency`` names that number. Different clones of a group may realise different fates, so ``mean_fates`` is the
    number per trial, and ``multilineage`` the share of trials with two or more.
    """
    if not 0 < threshold <= 1:
        raise ValueError(f"`threshold` is a share of the trials, above 0 and at most 1, not {threshold!r}.")
    result = load_simulation(adata, key)
    order = order_of(adata, result)
    along = [i for i in positions("state", order.states, result.states) if result.is_fate[i]]
    realised, names = result.realised[..., along], result.states[along]
    table = grid(group_columns(result), {"start": result.states[result.settings.starts]})
    # How many founders come to nothing is the least certain part of a fit, so potency does not rest on it.
    productive = realised.any(axis=3).mean(axis=2)
    common = realised.mean(axis=2) >= np.maximum(threshold * productive, MIN_REALISED)[..., None]
    common = common.reshape(len(table), len(names))
    table["potency"], table["n_fates"] = POTENCIES[common.sum(axis=1).clip(max=3)], common.sum(axis=1)
    table["fates"] = [", ".join(names[row]) for row in common]
    table["productive"] = productive.ravel()
    table["mean_fates"] = realised.sum(axis=3).mean(axis=2).ravel()
    table["multilineage"] = (realised.sum(axis=3) >= 2).mean(axis=2).ravel()
    return order.rows(table, "arm group start")


def divisions(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The first cell of each state in each trial: ``group, start, trial, state, divisions, arrival``.

    ``divisions`` counts those on the line from the founder to that cell. States that never appeared have no row.
    """
    result = load_simulation(adata, key)
    appeared = result.divisions >= 0
    group, start, trial, state = np.nonzero(appeared)
    table = pd.DataFrame(
        {
            **{name: labels[group] for name, labels in group_columns(result).items()},
            "start": result.states[result.settings.starts][start],
            "trial": trial,
            "state": result.states[state],
            "divisions": result.divisions[appeared].astype(np.int64),
            "arrival": result.arrival[appeared].astype(float),
        }
    )
    return order_of(adata, result).rows(table, "arm group start trial state")


def division_comparisons(adata: Data, *, reference: Any = None, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How groups differ on the way to the first cell of each state: every pair, or each against ``reference``.

    There is no p-value, since more trials would make any difference significant. The interval, which needs
    :func:`clades.tl.bootstrap` before the simulation, says whether the data support a difference.

    Returns
    -------
    Columns ``group1, group2, start, state``; ``difference`` in mean divisions (first less second), its Monte Carlo
    ``se`` and ``log2_fold_change``; ``arrival_difference`` and ``arrival_se``; and ``ci_low, ci_high``.
    """
    result = load_simulation(adata, key)
    groups = pd.unique(result.groups)
    first, second = np.triu_indices(len(groups), 1)
    if reference is not None:
        fixed = positions("group", str(reference), groups)[0]
        first = np.delete(np.arange(len(groups)), fixed)
        second = np.full_like(first, fixed)
    first, second = (
        np.add.outer(np.arange(0, len(result.groups), len(groups)), end).ravel() for end in (first, second)
    )
    arms = {} if result.arms is None else {"arm": result.arms[first]}
    table = _by_state(result, {"group1": result.groups[first], "group2": result.groups[second], **arms})
    mean, error = mean_and_error(result.divisions, result.divisions >= 0, axis=2)
    table["difference"] = (mean[first] - mean[second]).ravel()
    table["se"] = np.hypot(error[first], error[second]).ravel()
    logged = np.log2(np.where(mean > 0, mean, np.nan))
    table["log2_fold_change"] = (logged[first] - logged[second]).ravel()
    mean, error = mean_and_error(result.arrival, result.divisions >= 0, axis=2)
    table["arrival_difference"] = (mean[first] - mean[second]).ravel()
    table["arrival_se"] = np.hypot(error[first], error[second]).ravel()
    if (draws := result.division_draws) is not None:
        table["ci_low"], table["ci_high"] = _interval(result, draws[:, first] - draws[:, second]).reshape(2, -1)
    table = table[(table["state"] != table["start"]) & table["difference"].notna()]
    return order_of(adata, result).rows(table, "arm group1 group2 start state")


def fate_probabilities(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Cells × states: of a cell's descendants that are sequenced at the end, the share expected in each state.

    Rows sum to 1. A cell is followed from its own state and time to the end of the simulation, but for at least the
    last interval between samples. After ``tl.simulate(per_cell="ever")``, and in files from version 0.1, the table
    holds the chance that the cell or any descendant is ever in each state. The columns are those of ``obsm``.
    """
    states = _store.load(adata, (layout.SIMULATION, key), Simulation).states  # a cell's own values hold in any subset
    return _per_cell(adata, layout.keyed(layout.FATE_PROBABILITIES, key), states, layout.SIMULATION)


def meta_clone_probabilities(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Cells × groups: the probabilities that :func:`clades.tl.assign_meta_clones` gave."""
    groups = _store.load(adata, (layout.ASSIGNMENT, key), Assignment).groups
    return _per_cell(adata, layout.keyed(layout.META_CLONE_PROBABILITIES, key), groups, layout.ASSIGNMENT)


def assignment_accuracy(adata: Data, *, by_group: bool = False, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How often cells of held-out clones were assigned to their own group, at each time.

    Returns
    -------
    Columns ``time``, (``group``,) ``n_cells``, and:

    - ``accuracy``: the share of cells assigned to their clone's group, and ``baseline``, from state and time alone;
    - ``confidence``: the mean probability of the assigned group, which should be near the accuracy;
    - ``log_loss`` of the clone's group, and ``gain``, by how much that is lower than from state and time alone. The
      gain is 0 where expression says nothing.
    """
    result = _store.load(adata, (layout.ASSIGNMENT, key), Assignment)
    table = grid({"time": result.times}, {"group": result.groups})
    table["n_cells"] = result.held_out.ravel()
    sums = {"accuracy": result.correct, "baseline": result.correct_baseline, "confidence": result.confidence}
    sums |= {name: sum_ for name, sum_ in (("gain", result.gain), ("log_loss", result.loss)) if sum_ is not None}
    table = table.assign(**{name: values.ravel() for name, values in sums.items()}).query("n_cells > 0")
    if not by_group:
        table = table.drop(columns="group").groupby("time", as_index=False).sum()
    table = table.assign(**{name: table[name] / table["n_cells"] for name in sums})
    groupby = _store.params(adata, (layout.ASSIGNMENT, key))["groupby"] if by_group else None
    return Order.of_groups(adata, groupby).rows(table, "time group")


def order_of(adata: Data, result: Simulation) -> Order:
    return Order.of_fit(stored_fit(adata, result.fit_key))


def group_columns(result: Simulation) -> dict[str, np.ndarray]:
    return {"group": result.groups} | ({} if result.arms is None else {"arm": result.arms})


def _by_state(result: Simulation, groups: dict[str, np.ndarray] | None = None) -> pd.DataFrame:
    starts = result.states[result.settings.starts]
    return grid(groups or group_columns(result), {"start": starts}, {"state": result.states})


def _interval(result: Simulation, draws: Floats) -> Floats:
    tail = (1 - (result.level or 0)) / 2
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")  # a state that appeared under no draw
        return np.nanquantile(draws, [tail, 1 - tail], axis=0, method="weibull")


def _per_cell(adata: Data, field: str, columns: np.ndarray, slot: layout.Slot) -> pd.DataFrame:
    if field not in adata.obsm:
        raise ValueError(f"`obsm[{field!r}]` has been deleted. Run `{slot.made_by}` again.")
    return pd.DataFrame(np.array(adata.obsm[field]), index=adata.obs_names, columns=columns)
