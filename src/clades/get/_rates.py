from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._docs import documented
from .._rates import readout
from .._rates.fit import RateFit
from .._rates.means import over_cells
from .._rates.model import Model
from .._rates.objective import deviance
from .._rates.scale import EVERY_SAMPLE, Amounts
from .._rates.uncertainty import Draws
from .._store import layout
from .._store.fits import fit_times, load_fit
from .._types import Data, Floats
from ._described import Order
from ._tidy import grid, rate_columns, with_unit

NO_FLOW = 0.03  # share of a state's cells that take an edge during the whole experiment
NO_CELLS = 1e-3


@documented
def rates(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each group's rates, per cell and unit of time.

    Parameters
    ----------
    %(after_fit)s
    times
        Any times from barcoding to the last sample. By default, the sampled times.
    %(fit_key)s

    Returns
    -------
    Columns ``group, time, source, target, rate, supported, relative``, and ``ci_low, ci_high`` after
    :func:`clades.tl.bootstrap`. Where ``source == target`` the rate is net growth. A type's rates are those of its
    median clone, and a group's are the mean over its cells. ``supported`` is false where fewer
    than 4 cells of the source were sequenced at the nearest sampled time. ``relative`` is true on growth that was
    fitted without scale factors: it is the excess over the mean growth of the culture.

    ``unit``, such as "per day", is there if the unit of time is known, and ``description`` for meta-clones.
    """
    return with_unit(adata, by_arm(adata, key, times, _rates))


def _rates(fit: RateFit, draws: Draws | None, times: Floats, _: int) -> pd.DataFrame:
    table = grid({"group": fit.groups}, {"time": times}, rate_columns(fit.network))
    table["rate"], table["supported"] = fit.curves.at(times).ravel(), fit.supported(times).ravel()
    table["relative"] = fit.relative & (table["source"] == table["target"])
    if draws is not None:
        bounds = [draws.interval(draws.curves.at(times[[i]])) for i in range(len(times))]
        low, high = np.concatenate(bounds, axis=2)
        low[..., : fit.network.n_edges] = _without_dust(low[..., : fit.network.n_edges], fit)
        table["ci_low"], table["ci_high"] = _around(table["rate"], low, high)
    return table


def turnover(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each group's division and death apart, per cell and unit of time. Their difference is net growth.

    Takes the arguments of :func:`rates`.

    Returns
    -------
    Columns ``group, time, state, division, death, supported``, and after :func:`clades.tl.bootstrap` the intervals
    ``division_ci_low, division_ci_high, death_ci_low, death_ci_high``. ``supported`` is false where the prior decides
    how net growth is split, or where the state has too few cells. A fit to totals supports none, and gives the least
    division and death that its growth allows.
    """
    return with_unit(adata, by_arm(adata, key, times, _turnover))


def _turnover(fit: RateFit, draws: Draws | None, times: Floats, arm: int) -> pd.DataFrame:
    def both(model: Model) -> dict[str, Floats]:
        states = np.arange(len(fit.network.states))
        growth, death = (
            over_cells(model, values, states, fit.times).at(times) for values in (model.growth, model.death)
        )
        death = np.maximum(death, -growth)
        return {"division": growth + death, "death": death}

    table = grid({"group": fit.groups}, {"time": times}, {"state": fit.network.states})
    table = table.assign(**{name: values.ravel() for name, values in both(fit.model).items()})
    is_known = np.zeros(1, dtype=bool)
    if fit.types is not None and fit.types.is_turnover_known is not None and not fit.relative:
        is_known = fit.types.is_turnover_known[
            (times > (np.inf if fit.split_time is None else fit.split_time)) * (arm + 1)
        ]
    table["supported"] = (fit.supported(times)[..., fit.network.n_edges :] & is_known).ravel()
    for name, drawn in ({} if draws is None else both(draws.model)).items():
        low, high = draws.interval(drawn)  # type: ignore[union-attr]
        table[f"{name}_ci_low"], table[f"{name}_ci_high"] = _around(table[name], _without_dust(low, fit), high)
    return table


def counts(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each group's observed and predicted cells in the culture.

    Takes the arguments of :func:`rates`.

    Returns
    -------
    Columns ``group, time, state, observed, predicted, relative``, with ``sample`` if there are several and
    ``ci_low, ci_high`` after :func:`clades.tl.bootstrap`. ``observed`` is NaN at times that were not sampled. Without
    scale factors ``relative`` is true, and both counts are in sequenced cells.
    """
    return by_arm(adata, key, times, _counts)


def counts_alone(adata: Data, times: Any, key: str) -> pd.DataFrame:
    """``counts`` without the intervals, which take most of its time."""
    return by_arm(adata, key, times, lambda fit, _, *rest: _counts(fit, None, *rest))


def _counts(fit: RateFit, draws: Draws | None, times: Floats, _: int) -> pd.DataFrame:
    table = grid({"group": fit.groups}, {"sample": fit.data.samples}, {"time": times}, {"state": fit.network.states})
    table["observed"], table["predicted"] = (
        readout.observed(fit, times).ravel(),
        readout.predicted(fit, fit.model, times).ravel(),
    )
    table["relative"] = fit.relative
    if draws is not None:
        bounds = [
            draws.interval(readout.predicted(fit, draws.model.of_group(g), times)) for g in range(len(fit.groups))
        ]
        low, high = np.concatenate(bounds, axis=1).clip(min=0)
        table["ci_low"], table["ci_high"] = _around(table["predicted"], np.where(low < NO_CELLS, 0, low), high)
    return _without_lone_sample(table, fit)


def metrics(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How closely the fit follows the counts that it was fitted to. For new clones, see ``tl.cross_validate``.

    Returns
    -------
    Columns ``group, time, recovery, correlation, deviance, cells``: the paper's recovery rate in percent (Eq. 9) and
    correlation over states (Eq. 10), the Poisson deviance, and the sequenced cells.
    """
    return by_arm(adata, key, None, _metrics)


def _metrics(fit: RateFit, *_: Any) -> pd.DataFrame:
    expected, libraries = readout.expected(fit), fit.data
    table = grid(
        {"group": fit.groups}, {"sample": libraries.samples[libraries.library_sample], "time": libraries.library_time}
    )
    table["recovery"] = readout.recovery(fit.observed, expected, axis=2).ravel()
    table["correlation"] = readout.correlation(fit.observed, expected).ravel()
    table["deviance"] = deviance(fit.observed, expected).sum(axis=2).ravel()
    table["cells"] = fit.observed.sum(axis=2).ravel()
    return _without_lone_sample(table, fit)


def convergence(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How each group's fit ended: ``group, converged, iterations, clones, founders, cells``.

    ``clones`` are the barcodes seen, ``founders`` the cells that the group is taken to start from, and ``cells`` those
    sequenced. A fit to single clones adds the number of ``starts``, and whether they found the same types.
    After :func:`clades.tl.bootstrap`, ``replicates`` converged and ``failed_replicates`` did not.
    """
    fit, draws = load_fit(adata, key)
    clones = np.bincount(fit.clone_group + 1, fit.data.founders, len(fit.groups))
    table = pd.DataFrame(
        {
            "group": fit.groups,
            "converged": fit.converged,
            "iterations": fit.iterations,
            "clones": np.append(clones[1:], clones.sum()).round().astype(int),
            "founders": fit.models[0].founders.sum(axis=1),
            "cells": fit.observed.sum(axis=(1, 2)),
        }
    )
    if fit.types is not None:
        table = table.assign(starts=1 + len(fit.types.shortfalls), starts_agree=fit.types.do_starts_agree)
    if draws is not None:
        table = table.assign(replicates=draws.n_draws, failed_replicates=draws.n_failed)
    return Order.of_fit(fit).rows(table, "group")


def scale_factors(adata: Data) -> pd.DataFrame:
    """The stored scale factors: ``time, scale_factor``, and ``sample``, ``arm`` and ``state`` where they differ."""
    stored = _store.load(adata, layout.SCALE_FACTORS, Amounts)
    labels = {name: getattr(stored, name) for name in ("sample", "arm", "state") if getattr(stored, name) is not None}
    table = pd.DataFrame({**labels, "time": stored.time, "scale_factor": stored.value})
    table = table.sort_values([*labels, "time"], ignore_index=True)
    if "state" in table:
        table = Order.of_states(adata, table["state"].unique()).rows(table, "sample arm state")
    return table if len(set(stored.sample) - {EVERY_SAMPLE}) > 1 else table.drop(columns="sample")


def by_arm(
    adata: Data, key: str, times: Any, table: Callable[[RateFit, Draws | None, Floats, int], pd.DataFrame]
) -> pd.DataFrame:
    """One ``table`` for each arm, with the column ``arm`` if the culture was split. Up to the split they agree."""
    fit, draws = load_fit(adata, key)
    times = fit_times(adata, fit, times)
    tables = [table(fit.in_arm(arm), draws and draws.in_arm(arm), times, arm) for arm in range(fit.data.n_arms)]
    for one, name in zip(tables, [] if fit.data.arms is None else fit.data.arms.names, strict=False):
        one.insert(list(one).index("group") + 1, "arm", name)
    return Order.of_fit(fit).rows(
        pd.concat(tables, ignore_index=True), "arm draw group sample time source target state"
    )


def _without_dust(values: Floats, fit: RateFit) -> Floats:
    """Fitted as logs, rates never quite reach zero. The end of an interval that comes this close includes it."""
    return np.where(values < NO_FLOW / (fit.times[-1] - fit.start_time), 0, values)


def _around(estimate: pd.Series, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """An interval stretched, if need be, to hold its estimate."""
    return np.minimum(low.ravel(), estimate), np.maximum(high.ravel(), estimate)


def _without_lone_sample(table: pd.DataFrame, fit: RateFit) -> pd.DataFrame:
    return table if len(fit.data.samples) > 1 else table.drop(columns="sample")
