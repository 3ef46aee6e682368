from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, warn
from .._rates import readout
from .._rates.fit import RateFit
from .._rates.objective import deviance
from .._rates.scale import EVERY_SAMPLE, Amounts
from .._rates.uncertainty import Draws
from .._store import layout
from .._types import Data, Floats
from ._tidy import grid, rate_columns

NO_FLOW = 0.03  # share of a state's cells that take an edge during the whole experiment


def rates(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each group's rates, per cell and unit of time.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates`.
    times
        Any times from barcoding to the last sample. By default, the sampled times.
    key
        The name of the fit.

    Returns
    -------
    Columns ``group, time, source, target, rate, supported, relative``, and ``ci_low, ci_high`` after
    :func:`clades.tl.bootstrap`. Where ``source == target`` the rate is net growth. ``supported`` is false where fewer
    than 4 cells of the source were sequenced at the nearest sampled time. ``relative`` is true on growth that was
    fitted without scale factors: it is the excess over the mean growth of the culture.
    """
    fit, draws = load_fit(adata, key)
    times = fit_times(adata, fit, times)
    table = grid({"group": fit.groups}, {"time": times}, rate_columns(fit.network))
    table["rate"], table["supported"] = fit.curves.at(times).ravel(), fit.supported(times).ravel()
    table["relative"] = fit.relative & (table["source"] == table["target"])
    if draws is not None:
        bounds = [draws.interval(draws.curves.at(times[[i]])) for i in range(len(times))]
        low, high = np.concatenate(bounds, axis=2)
        # Fitted as logs, edges never quite reach zero; an interval that comes this close includes it.
        edges = low[..., : fit.network.n_edges]
        edges[edges < NO_FLOW / (fit.times[-1] - fit.start_time)] = 0
        table["ci_low"], table["ci_high"] = _around(table["rate"], low, high)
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
    fit, draws = load_fit(adata, key)
    times = fit_times(adata, fit, times)
    table = grid({"group": fit.groups}, {"sample": fit.data.samples}, {"time": times}, {"state": fit.network.states})
    table["observed"], table["predicted"] = (
        readout.observed(fit, times).ravel(),
        readout.predicted(fit, fit, times).ravel(),
    )
    table["relative"] = fit.relative
    if draws is not None:
        bounds = [draws.interval(readout.predicted(fit, draws.of_group(g), times)) for g in range(len(fit.groups))]
        table["ci_low"], table["ci_high"] = _around(table["predicted"], *np.concatenate(bounds, axis=1).clip(min=0))
    return _without_lone_sample(table, fit)


def metrics(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """How closely the fit follows the counts that it was fitted to. For new clones, see ``tl.cross_validate``.

    Returns
    -------
    Columns ``group, time, recovery, correlation, deviance, cells``: the paper's recovery rate in percent (Eq. 9) and
    correlation over states (Eq. 10), the Poisson deviance, and the sequenced cells.
    """
    fit = load_fit(adata, key)[0]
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
    sequenced. After :func:`clades.tl.bootstrap`, ``replicates`` converged and ``failed_replicates`` did not.
    """
    fit, draws = load_fit(adata, key)
    clones = np.bincount(fit.clone_group + 1, fit.data.founders, len(fit.groups))
    table = pd.DataFrame(
        {
            "group": fit.groups,
            "converged": fit.converged,
            "iterations": fit.iterations,
            "clones": np.append(clones[1:], clones.sum()).round().astype(int),
            "founders": fit.founders.sum(axis=1),
            "cells": fit.observed.sum(axis=(1, 2)),
        }
    )
    return table if draws is None else table.assign(replicates=len(draws.initial), failed_replicates=draws.n_failed)


def scale_factors(adata: Data) -> pd.DataFrame:
    """The stored scale factors: ``time, scale_factor``, and ``sample`` if they differ between samples."""
    stored = _store.load(adata, layout.SCALE_FACTORS, Amounts)
    table = pd.DataFrame({"sample": stored.sample, "time": stored.time, "scale_factor": stored.value})
    table = table.sort_values(["sample", "time"], ignore_index=True)
    return table if len(set(stored.sample) - {EVERY_SAMPLE}) > 1 else table.drop(columns="sample")


def load_fit(adata: Data, key: str) -> tuple[RateFit, Draws | None]:
    """A fit, and its bootstrap draws if there are any."""
    fit = _store.load(adata, (layout.RATES, key), RateFit)
    if _store.is_subset(adata, (layout.RATES, key)):
        warn("These rates were fitted before cells were dropped. Run `cl.tl.fit_rates` again for this subset's own.")
    has_draws = _store.exists(adata, (layout.BOOTSTRAP, key))
    return fit, _store.load(adata, (layout.BOOTSTRAP, key), Draws) if has_draws else None


def fit_times(adata: Data, fit: RateFit, times: Any) -> Floats:
    """The times that a user asks for, within the range that was fitted."""
    if times is None:
        return fit.times
    times = _store.read_times(adata, times)
    outside = (times < fit.start_time - 1e-9) | (times > fit.times[-1] + 1e-9)
    if outside.any() or not len(times):
        raise ValueError(
            f"The fit covers the times from {fit.start_time:g} to {fit.times[-1]:g}, not [{listing(times[outside])}]. "
            "Ask for times in that range."
        )
    return times.clip(fit.start_time, fit.times[-1])


def _around(estimate: pd.Series, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """An interval stretched, if need be, to hold its estimate."""
    return np.minimum(low.ravel(), estimate), np.maximum(high.ravel(), estimate)


def _without_lone_sample(table: pd.DataFrame, fit: RateFit) -> pd.DataFrame:
    return table if len(fit.data.samples) > 1 else table.drop(columns="sample")
