"""From a group's parameters to its expected sequenced counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._clones.lineage import CloneCounts
from .._types import Floats
from .model import RateCurves, StateGraph, knot_weights
from .objective import Penalties
from .options import FitOptions
from .propagate import Propagator
from .tally import Tally

MAX_KNOTS = 8


@dataclass(frozen=True)
class Estimate:
    """Parameters in the terms of the model, by group."""

    curves: RateCurves
    initial: Floats
    founders: Floats
    scale: Floats


class Design:
    """The layout of one group's parameter vector, and the model that it feeds.

    In order: the rates at each knot, in units of a typical rate and differentiation as its log; by sample, the log
    of unseen over seen barcodes; by library, the log of an unknown sequencing depth; the log weights of the states
    that founders may start in. Blocks not needed are empty. No parameter has a bound.
    """

    def __init__(
        self, graph: StateGraph, data: CloneCounts, scale: Floats | None, options: FitOptions, measured: Floats
    ) -> None:
        self.graph, self.network, self.options, self.relative = graph, graph.network, options, scale is None
        self.data, self.times, self.library_sample, self.measured = data, data.times, data.library_sample, measured
        self.library_time = np.searchsorted(self.times, data.library_time)
        level = data.background_founders()[self.library_sample] / data.background.sum(axis=1).clip(min=1)
        self.scale = level if scale is None else scale / data.labelled
        self.unit = 6 / (self.times[-1] - options.start_time)  # a typical rate, whatever the unit of time

        stops = np.unique([options.start_time, *self.times])
        self._weights = options.penalties.in_units_of(self.unit, np.diff(stops).min())
        picked = np.linspace(0, len(stops) - 1, 1 if options.mode == "constant" else min(len(stops), MAX_KNOTS))
        self.knots = stops[picked.round().astype(int)]
        self._propagate = Propagator(self.network, self.knots, options.start_time, self.times)

        self.absent = np.zeros(data.background.shape, dtype=bool)
        for state, time in zip(graph.absent_state, graph.absent_time, strict=True):
            self.absent[np.isclose(data.library_time, time), state] = True
        self.may_start = np.ones(len(self.network.states), dtype=bool)
        self.may_start[graph.absent_state[np.isclose(graph.absent_time, options.start_time)]] = False
        candidates = {"root": graph.roots, "fit": np.flatnonzero(self.may_start)}.get(options.initial, graph.roots[:0])
        self.start_states = candidates if len(candidates) > 1 else candidates[:0]

        sizes = (
            len(self.knots) * self.network.n_rates,
            len(data.samples) * (options.founders == "fit"),
            len(self.scale) * self.relative,
            len(self.start_states),
        )
        ends = np.cumsum(sizes).tolist()
        self.rates, self.founders, self.depths, self.starts = (
            slice(e - n, e) for e, n in zip(ends, sizes, strict=True)
        )
        self.size = ends[-1]
        self.is_growth = np.arange(self.network.n_rates) >= self.network.n_edges

    def rate_values(self, theta: Floats) -> Floats:
        """Groups × knots × rates."""
        values = theta[:, self.rates].reshape(len(theta), len(self.knots), -1)
        return np.where(self.is_growth, self.unit * values, self.unit * np.exp(values))

    def rate_slopes(self, values: Floats) -> Floats:
        """Groups × (knots, rates): the derivative of each rate with respect to its parameter."""
        return np.where(self.is_growth, self.unit, values).reshape(len(values), -1)

    def expected(self, theta: Floats, tally: Tally) -> Floats:
        """Expected counts: groups × libraries × states."""
        cells = self._propagate(self.rate_values(theta), self._initial(theta, tally)[..., None])
        return cells[..., 0][:, self.library_time] * self._exposure(theta, tally)

    def linearised(self, theta: Floats, tally: Tally) -> tuple[Floats, Floats]:
        """Expected counts and their derivatives (... × parameters)."""
        initial, n_starts = self._initial(theta, tally), len(self.start_states)
        columns = initial[..., None]
        if n_starts:
            towards = (np.eye(initial.shape[1])[:, self.start_states] - columns) * initial[:, None, self.start_states]
            columns = np.concatenate([columns, towards], axis=2)
        values = self.rate_values(theta)
        cells = self._propagate(values, columns, derivatives=True)[:, self.library_time]
        cells *= self._exposure(theta, tally)[..., None]
        expected = cells[..., 0]
        jacobian = np.empty((*expected.shape, self.size))
        jacobian[..., self.rates], jacobian[..., self.starts] = cells[..., 1 + n_starts :], cells[..., 1 : 1 + n_starts]
        jacobian[..., self.rates] *= self.rate_slopes(values)[:, None, None]
        for block, owner in ((self.founders, self.library_sample), (self.depths, np.arange(len(self.scale)))):
            jacobian[..., block] = (
                expected[..., None] * (owner[:, None] == np.arange(block.stop - block.start))[:, None]
            )
        jacobian[..., self.founders] *= expit(theta[:, None, None, self.founders])
        return expected, jacobian

    def penalties(self, tally: Tally, times: Floats, background: RateCurves | None) -> Penalties:
        """The paper's penalties on these groups' rates at ``times``.

        Without scale factors, free depths can shift all growth at once, so the signs then only order the states.
        """
        source = self.network.rate_source
        is_constant = self.options.mode == "constant"
        counts = tally.counts + (self.measured == 0)  # a state that was not measured is not known to be empty
        cells = counts.sum(axis=1, keepdims=True) if is_constant else self.data.at_nearest_time(counts, times)
        in_culture = tally.counts.sum(axis=2) @ self.scale
        return Penalties(
            self._weights,
            growth=self.is_growth,
            terminal=self.is_growth & self.graph.terminal[source],
            progenitor=self.is_growth & self.graph.progenitors[source],
            empty=cells[..., source] == 0,
            share=in_culture / in_culture.sum(),
            background=None if background is None else background.at(times),
            unit=self.unit,
        )

    def estimate(self, theta: Floats, tally: Tally) -> Estimate:
        """Read a parameter vector. Relative growth is set to average zero over the sequenced cells."""
        values, scale = self.rate_values(theta).copy(), self._scale(theta, tally)
        if self.relative:
            shares = tally.counts / tally.counts.sum(axis=(0, 2), keepdims=True).clip(min=1e-9)
            reach = knot_weights(self.knots, self.times[self.library_time])
            reach[0] += 1e-9  # the knot at the start, where nothing is sequenced, takes the first library's cells
            weights = np.einsum("gls,lk->gks", shares, reach)
            growth = values[..., self.network.n_edges :]
            mean = (weights * growth).sum(axis=(0, 2)) / weights.sum(axis=(0, 2)).clip(min=1e-300)
            growth -= mean[:, None]
            stops = np.unique([self.options.start_time, *self.times])
            at_stops = np.interp(stops, self.knots, mean)
            removed = np.append(0, np.cumsum(np.diff(stops) * (at_stops[1:] + at_stops[:-1]) / 2))
            scale = scale * np.exp(-removed[np.searchsorted(stops, self.times)][self.library_time])
        return Estimate(
            RateCurves(self.knots, values), self._initial(theta, tally), self._founders(theta, tally), scale
        )

    def first_composition(self, tally: Tally) -> Floats:
        """The paper's day-0 rule: each group's shares of the states at the first time that it has cells."""
        cells = tally.counts * self.may_start / np.where(self.measured > 0, self.measured, np.inf)
        cells = cells[np.arange(len(cells)), (cells.sum(axis=2) > 0).argmax(axis=1)]
        cells[:, self.graph.roots] += 1e-12
        return cells / cells.sum(axis=1, keepdims=True)

    def _initial(self, theta: Floats, tally: Tally) -> Floats:
        if self.options.initial == "first_time":
            return self.first_composition(tally)
        initial = np.zeros((len(theta), len(self.network.states)))
        if len(self.start_states):
            initial[:, self.start_states] = np.exp(theta[:, self.starts])
        else:
            initial[:, self.graph.roots] = 1
        return initial / initial.sum(axis=1, keepdims=True)

    def _founders(self, theta: Floats, tally: Tally) -> Floats:
        return tally.seen * (1 + np.exp(theta[:, self.founders])) if self.options.founders == "fit" else tally.seen

    def _exposure(self, theta: Floats, tally: Tally) -> Floats:
        by_library = self._founders(theta, tally)[:, self.library_sample] / self._scale(theta, tally)
        return by_library[..., None] * self.measured

    def _scale(self, theta: Floats, tally: Tally) -> Floats:
        return self.scale / tally.read * np.exp(-theta[:, self.depths] if self.relative else np.zeros((len(theta), 1)))
