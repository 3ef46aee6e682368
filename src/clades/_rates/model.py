"""What every fit mode produces, and all that simulation, tables and plots need to know of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Bools, Floats, Ints, Labels


@dataclass(frozen=True)
class Network:
    """States and the edges between them.

    A vector of rates lists the edges' differentiation rates first, then each state's net growth.
    """

    states: Labels
    source: Ints  # by edge
    target: Ints

    @property
    def n_edges(self) -> int:
        return len(self.source)

    @property
    def n_rates(self) -> int:
        return len(self.source) + len(self.states)

    @property
    def rate_source(self) -> Ints:
        """The state that each rate acts on."""
        return np.concatenate([self.source, np.arange(len(self.states))])

    @property
    def rate_target(self) -> Ints:
        """The state that each rate feeds; its source, for net growth."""
        return np.concatenate([self.target, np.arange(len(self.states))])

    def contrast_scale(self, rates: Floats) -> Floats:
        """Rates on the scale on which their errors are about symmetric: the log of differentiation, and growth."""
        return np.concatenate([np.log(rates[..., : self.n_edges].clip(min=1e-12)), rates[..., self.n_edges :]], axis=-1)

    def generator(self, rates: Floats) -> Floats:
        """The matrix ``A`` of ``dx/dt = x A``, for rates of any leading shape."""
        n = len(self.states)
        matrix = np.zeros((*rates.shape[:-1], n, n))
        matrix[..., self.source, self.target] = rates[..., : self.n_edges]
        matrix[..., np.arange(n), np.arange(n)] = rates[..., self.n_edges :] - matrix.sum(axis=-1)
        return matrix


@dataclass(frozen=True)
class StateGraph:
    """A network with what the user knows of its states."""

    network: Network
    roots: Ints  # states that founders start in
    terminal: Bools  # by state: growth is expected to be at most zero
    progenitors: Bools  # by state: growth is expected to be at least zero
    absent_state: Ints  # state absent_state[i] has no cells at absent_time[i]
    absent_time: Floats


@dataclass(frozen=True)
class RateCurves:
    """Rates that are linear in time between knots and level beyond them. One knot means constant rates."""

    knots: Floats
    values: Floats  # ... × knots × rates

    def at(self, times: Floats) -> Floats:
        """Rates as ... × times × rates."""
        return knot_weights(self.knots, times) @ self.values


def knot_weights(knots: Floats, times: Floats) -> Floats:
    """Times × knots: each knot's share in the rate at each time."""
    return np.stack([np.interp(times, knots, unit) for unit in np.eye(len(knots))], axis=-1)
