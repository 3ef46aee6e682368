"""Differences in rates between groups, and whether chance would give them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from .._rates.model import Network
from .._rates.uncertainty import Draws
from .._types import Bools, Floats, Ints

TAIL = 0.1  # beyond this share of a simulated null, its tail is continued as an exponential


@dataclass(frozen=True)
class Comparisons:
    """Arrays of pairs × times × rates; a difference is the first group's rate less the second's.

    Groups count on through the arms.
    """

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
    called: Bools | None = None  # format 1 has none, and sets `pval_adj` to 1 instead
    over_time: pd.DataFrame | None = None  # the same columns for pairs × rates, over all times
    kinds: pd.DataFrame | None = None


@dataclass(frozen=True)
class Pairs:
    """The rates that are compared, as groups × times × rates, and their draws."""

    network: Network
    first: Ints
    second: Ints
    rates: Floats
    drawn: Floats
    enough: Bools  # whether the rate rests on enough cells
    draws: Draws
    n_groups: int  # of one arm, with the background

    def table(self, weights: Floats) -> dict[str, np.ndarray]:
        """Pairs × outputs × rates, where ``weights`` (pairs × outputs × times × rates) average over the times.

        A p-value is the difference over its bootstrap standard error, so it has no floor set by the number of draws.
        """
        rows = []
        for a, b, weight in zip(self.first, self.second, weights, strict=True):
            rates, drawn = ((v[..., [a, b], None, :, :] * weight).sum(axis=-2) for v in (self.rates, self.drawn))
            contrast, drawn_contrast = (self.network.contrast_scale(v) for v in (rates, drawn))
            error = np.std(drawn_contrast[:, 0] - drawn_contrast[:, 1], axis=0, ddof=1)
            z = np.divide(np.abs(contrast[0] - contrast[1]), error, np.zeros_like(error), where=error > 0)
            rows.append((*rates, *self.draws.interval(drawn[:, 0] - drawn[:, 1]), z))
        one, other, low, high, z = np.reshape(rows, (len(rows), 5, weights.shape[1], self.network.n_rates)).swapaxes(
            0, 1
        )
        freedom = np.full(len(z), self.draws.n_draws - 1)
        if (replicates := self.draws.replicates) is not None:
            pair = np.sort([self.first % self.n_groups, self.second % self.n_groups], axis=0)
            freedom = np.minimum(freedom, replicates.pair_freedom(pair[0] % (self.n_groups - 1), pair[1]))
        return {
            "one": one,
            "other": other,
            "ci_low": np.minimum(low, one - other),
            "ci_high": np.maximum(high, one - other),
            "pval": 2 * stdtr(freedom[:, None, None], -z),
        }

    @property
    def supported(self) -> Bools:
        """Pairs × times × rates."""
        return self.enough[self.first] & self.enough[self.second]

    def at_each_time(self) -> dict[str, np.ndarray]:
        n_times = self.rates.shape[1]
        each = np.broadcast_to(np.eye(n_times)[..., None], (len(self.first), n_times, n_times, 1))
        return self.table(each) | {"supported": self.supported}

    def over_time(self) -> dict[str, np.ndarray]:
        """Of the mean over the times at which both groups support the rate, and differ at all."""
        differs = self.supported & (self.rates[self.first] != self.rates[self.second])
        counted = differs | ~differs.any(axis=1, keepdims=True)
        weights = (counted / counted.sum(axis=1, keepdims=True))[:, None]
        return self.table(weights) | {"supported": self.supported.max(axis=1, keepdims=True)}


@dataclass(frozen=True)
class Calling:
    """When a difference counts as one."""

    alpha: float
    min_ratio: float
    min_difference: float
    duration: float  # of the experiment

    def is_large(self, one: Floats, other: Floats, is_edge: Bools | bool) -> Bools:
        """Whether two rates differ enough. The ratio of two growth rates is that of the cells that they make."""
        in_edges = np.log(one.clip(min=1e-300)) - np.log(other.clip(min=1e-300))
        log_ratio = np.where(is_edge, in_edges, (one - other) * self.duration)
        return (np.abs(log_ratio) >= np.log(self.min_ratio)) & (np.abs(one - other) >= self.min_difference)

    def finish(self, table: dict[str, np.ndarray], network: Network) -> dict[str, np.ndarray]:
        """Add the adjusted p and the call."""
        from scipy.stats import false_discovery_control

        one, other, pval = table["one"], table["other"], table["pval"]
        is_large = self.is_large(one, other, np.arange(network.n_rates) < network.n_edges)
        adjusted = false_discovery_control(pval.ravel()).reshape(pval.shape) if pval.size else pval
        called = (adjusted < self.alpha) & is_large & table["supported"]
        kept = {name: values for name, values in table.items() if name not in ("one", "other")}
        return {"difference": one - other, **kept, "pval_adj": adjusted, "called": called}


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
