"""Differences in rates between groups, and whether chance would give them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from .._rates.fit import RateFit
from .._rates.uncertainty import Draws
from .._types import Bools, Floats, Ints

TAIL = 0.1  # beyond this share of a simulated null, its tail is continued as an exponential


@dataclass(frozen=True)
class Comparisons:
    """Arrays of pairs × times × rates; a difference is the first group's rate less the second's."""

    first: Ints
    second: Ints
    times: Floats
    difference: Floats
    ci_low: Floats
    ci_high: Floats
    pval: Floats
    pval_adj: Floats
    supported: Bools
    overall: pd.DataFrame


def intervals(draws: Draws, first: Ints, second: Ints, times: Floats) -> Floats:
    """Lower and upper ends × pairs × times × rates."""
    rates = draws.curves.at(times)
    return np.stack([draws.interval(rates[:, a] - rates[:, b]) for a, b in zip(first, second, strict=True)], axis=1)


def direct_pvalues(fit: RateFit, draws: Draws, first: Ints, second: Ints, times: Floats) -> Floats:
    """The difference over its bootstrap standard error, so that p has no floor set by the number of draws."""
    estimate, drawn = (fit.network.contrast_scale(curves.at(times)) for curves in (fit.curves, draws.curves))
    error = np.array([np.std(drawn[:, a] - drawn[:, b], axis=0, ddof=1) for a, b in zip(first, second, strict=True)])
    z = np.abs(estimate[first] - estimate[second]) / error.clip(min=1e-12)
    freedom = np.full(len(first), len(drawn) - 1)
    if draws.replicates is not None:
        freedom = np.minimum(freedom, draws.replicates.pair_freedom(first, second))
    return 2 * stdtr(freedom[:, None, None], -z)


def clustered_pvalues(observed: Floats, first: Ints, second: Ints, null: list[Floats]) -> Floats:
    """How often two meta-clones of a simulated experiment differ as much in the same rate at the same time.

    ``observed`` and each of ``null`` are groups × times × rates; a ``second`` past the last group means their mean.
    """
    gaps = [_gaps(observed, first, second)]
    for values in null:
        a, b = np.triu_indices(len(values), 1) if second.max() < len(observed) else _against_mean(len(values))
        gaps.append(_gaps(values, a, b))
    simulated, pvalues = np.concatenate([gaps[0][:0], *gaps[1:]]), np.ones_like(gaps[0])
    for time, rate in np.ndindex(observed.shape[1:]):
        column = simulated[:, time, rate]
        pvalues[:, time, rate] = _exceedance(gaps[0][:, time, rate], np.sort(column[np.isfinite(column)]))
    return pvalues


def adjusted(pvalues: Floats, supported: Bools, large: Bools) -> Floats:
    """Benjamini-Hochberg over the supported rates; 1 for a difference that either guard keeps from being called."""
    from scipy.stats import false_discovery_control

    result = np.ones_like(pvalues)
    if supported.any():
        result[supported] = false_discovery_control(pvalues[supported])
    return np.where(large, result, 1.0)


def _against_mean(n_groups: int) -> tuple[Ints, Ints]:
    return np.arange(n_groups), np.full(n_groups, n_groups)


def _gaps(values: Floats, first: Ints, second: Ints) -> Floats:
    mean = np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0).clip(min=1)
    return np.abs(values[first] - np.concatenate([values, mean[None]])[second])


def _exceedance(values: Floats, null: Floats) -> Floats:
    """The share of the sorted ``null`` above each value; 1 where there is nothing to compare."""
    share = (len(null) - np.searchsorted(null, values) + 1) / (len(null) + 1)
    tail = null[len(null) - int(TAIL * len(null)) :]
    if len(tail) >= 20 and tail[-1] > tail[0]:
        continued = TAIL * np.exp(-(values - tail[0]).clip(min=0) / np.mean(tail - tail[0]))
        share = np.where(values > tail[-1], np.minimum(share, continued), share)
    return np.where(np.isfinite(values), share, 1.0)
