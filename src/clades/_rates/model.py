"""The state graph, and the branching process that every estimator fits on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Bools, Floats, Ints, Labels

# A clone's pace multiplies its rates. Its log is normal, which these five points stand for.
PACE_DEVIATES = np.array([-2.1, -1.05, 0.0, 1.05, 2.1])
PACE_SHARES = np.array([0.053, 0.242, 0.41, 0.242, 0.053])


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
        """Rates on the scale on which their errors are about symmetric: growth, and differentiation's cube root.

        In the log, a lineage that is all but lost would have so large an error that its loss could not be shown.
        """
        return np.concatenate([np.cbrt(rates[..., : self.n_edges]), rates[..., self.n_edges :]], axis=-1)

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


@dataclass(frozen=True)
class Model:
    """The branching process of every group: what each estimator produces, and all that follows a fit reads.

    A group's founders are of one or more types. A fit to totals has one type for each group, no spread of pace, and no
    death beyond what negative growth demands. Bootstrap draws add a first axis to the arrays of floats after ``knots``.
    """

    network: Network
    start_time: float
    group: Ints  # by type, ascending
    knots: Floats
    differentiation: Floats  # types × knots × edges
    growth: Floats  # types × knots × states: division less death
    death: Floats
    initial: Floats  # types × states: share of the founders in each state at start_time
    spread: Floats  # types × 2: the log standard deviation of pace, in differentiation and in division and death
    weight: Floats  # by type: its share of its group's founders
    founders: Floats  # groups × samples
    scale: Floats  # groups × libraries: cells in the culture for each sequenced cell
    is_level_open: bool = False  # whether the data leave open how fast the culture grows as a whole

    @classmethod
    def of_groups(
        cls, network: Network, start_time: float, curves: RateCurves, initial: Floats, founders: Floats, scale: Floats
    ) -> Model:
        """The model with one type for each group."""
        edges, growth = np.split(curves.values, [network.n_edges], axis=-1)
        types, zeros = initial.shape[:-1], np.zeros_like(growth)
        rest = (np.zeros((*types, 2), zeros.dtype), np.ones(types, zeros.dtype), founders, scale)
        return cls(network, start_time, np.arange(types[-1]), curves.knots, edges, growth, zeros, initial, *rest)

    @property
    def type_curves(self) -> RateCurves:
        """The rates of each type's median clone."""
        return RateCurves(self.knots, np.concatenate([self.differentiation, self.growth], axis=-1))

    def pace(self) -> tuple[Floats, Floats]:
        """Types × points × 2: the factors on the rates of slow to fast clones. Also each point's share of them."""
        deviates, shares = (PACE_DEVIATES, PACE_SHARES) if self.spread.any() else (np.zeros(1), np.ones(1))
        return np.exp(self.spread[..., None, :] * deviates[:, None]), shares

    def by_group(self, values: Floats, axis: int) -> Floats:
        """The sum of ``values`` over the types of each group."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.group, prepend=-1)), axis=axis)

    def of_group(self, group: int) -> Model:
        """The model of one group, which keeps its axis."""
        own, first = self.group == group, (slice(None),) * (self.weight.ndim - 1)
        rows = {name: [group] if name in ("founders", "scale") else own for name in DRAWN}
        return replace(self, group=self.group[own] * 0, **{n: getattr(self, n)[(*first, rows[n])] for n in DRAWN})

    def each(self, change: Callable[[Floats], Floats]) -> Model:
        """The model with ``change`` made to every array that has draws."""
        changed: dict[str, Any] = {name: change(getattr(self, name)) for name in DRAWN}
        return replace(self, **changed)

    @classmethod
    def stacked(cls, models: Sequence[Model]) -> Model:
        """The models as draws, in single precision."""
        draws: dict[str, Any] = {name: np.array([getattr(m, name) for m in models], dtype=np.float32) for name in DRAWN}
        return replace(models[0], **draws)


DRAWN = ("differentiation", "growth", "death", "initial", "spread", "weight", "founders", "scale")
