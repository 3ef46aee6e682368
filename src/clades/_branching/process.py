"""Fitted rates as the events that can befall one cell."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._rates.model import Network, RateCurves
from .._types import Bools, Floats, Ints

DEATH = -1  # the target of a death; a division's target is the cell's own state
MAX_LIFETIMES = 5_000  # events along one line of descent; real cultures have under 200


class Process(NamedTuple):
    """Rates of events per cell, linear between the times of a grid.

    Events are listed by state: its division, its death, then its edges.
    """

    grid: Floats
    rates: Floats  # grid × events
    first: Ints  # the events of state s are first[s] : first[s + 1]
    target: Ints  # by event

    @property
    def n_states(self) -> int:
        return len(self.first) - 1

    @property
    def source(self) -> Ints:
        return np.repeat(np.arange(self.n_states), np.diff(self.first))

    def position(self, times: Floats) -> Ints:
        """Where times that the grid was built with stand in it."""
        return np.searchsorted(self.grid, times)

    def refined(self, events_per_step: float) -> Process:
        """The same process on a grid so fine that a cell expects at most this many events in a step."""
        fastest = np.add.reduceat(self.rates, self.first[:-1], axis=1).max(axis=1)
        return self.divided(np.maximum(fastest[1:], fastest[:-1]) * np.diff(self.grid) / events_per_step)

    def divided(self, parts: Floats) -> Process:
        """The same process with each step of the grid cut into at least so many ``parts``."""
        steps = np.ceil(parts).clip(min=1).astype(np.int64)
        old = np.repeat(np.arange(len(steps)), steps)
        part = (np.arange(len(old)) - (np.cumsum(steps) - steps)[old]) / steps[old]
        grid = np.append(self.grid[old] + part * np.diff(self.grid)[old], self.grid[-1])
        rates = np.vstack([self.rates[old] + part[:, None] * np.diff(self.rates, axis=0)[old], self.rates[-1:]])
        return self._replace(grid=grid, rates=rates)

    def feeds(self) -> Bools:
        """States × states: whether cells of the first can ever give rise to the second, or are it."""
        used = (self.target != DEATH) & (self.rates > 0).any(axis=0)
        return descendants(self.n_states, self.source[used], self.target[used])


def descendants(n_states: int, source: Ints, target: Ints) -> Bools:
    """States × states: whether a path of these edges leads from the first to the second, or they are the same."""
    reach = np.eye(n_states, dtype=bool)
    reach[source, target] = True
    for via in range(n_states):
        reach |= reach[:, via, None] & reach[via]
    return reach


def process(
    network: Network, curves: RateCurves, start_time: float, times: Floats, death: Floats | None = None
) -> Process:
    """The process of one group from ``start_time`` to the last of ``times``, all of which are on its grid.

    Net growth is division less death. A state dies at its rate in ``death`` (by state, or knots × states; zero by
    default), or faster where its net growth demands it, and divides at the rate that then gives its net growth.
    """
    n_states, n_edges = len(network.states), network.n_edges
    death = np.broadcast_to(0.0 if death is None else np.asarray(death, dtype=float), (len(curves.knots), n_states))
    inner = np.concatenate([curves.knots, _sign_changes(curves.knots, curves.values[:, n_edges:] + death)])
    inner = inner[(inner > start_time) & (inner < np.max(times))]
    grid = np.unique(np.concatenate([[float(start_time)], times, inner]))
    values = curves.at(grid)
    growth = values[:, n_edges:]
    division = np.maximum(growth + RateCurves(curves.knots, death).at(grid), 0)
    states = np.arange(n_states)
    source = np.concatenate([states, states, network.source])
    order = np.argsort(source, kind="stable")
    rates = np.hstack([division, division - growth, values[:, :n_edges]]).clip(min=0)
    result = Process(
        grid=grid,
        rates=np.ascontiguousarray(rates[:, order]),
        first=np.searchsorted(source[order], np.arange(n_states + 1)),
        target=np.concatenate([states, np.full(n_states, DEATH), network.target]).astype(np.int64)[order],
    )
    lifetimes = np.trapezoid(np.add.reduceat(result.rates, result.first[:-1], axis=1).max(axis=1), grid)
    if not lifetimes <= MAX_LIFETIMES:
        raise ValueError(
            f"At these rates a cell would divide, die or change state {lifetimes:,.0f} times between times "
            f"{grid[0]:g} and {grid[-1]:g}; the limit is {MAX_LIFETIMES:,}. Are the rates and times in the same unit?"
        )
    return result


def _sign_changes(knots: Floats, values: Floats) -> Floats:
    """The times at which any column crosses zero: division turns into death there, so both have a kink."""
    knot, column = np.nonzero(values[:-1] * values[1:] < 0)
    before, after = values[knot, column], values[knot + 1, column]
    return knots[knot] + np.diff(knots)[knot] * before / (before - after)
