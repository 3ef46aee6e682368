"""The likelihood and the paper's penalties, written once for every mode.

Each term gives its value, its gradient and a non-negative curvature, so that Gauss-Newton can use it directly and
torch can take the gradient from here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from .._checks import one_of
from .._types import Bools, Floats

STRAY_CELLS = 1e-6  # keeps the likelihood finite where the model expects no cells at all
CORNER = 0.01  # norms are rounded off over this share of a typical rate
# The defaults follow from the sampled times, so that the unit of time changes nothing.
WEIGHTS = {"too_fast": 1.0, "terminal_growth": 1.0, "death": 0.1, "progenitor_death": 0.7}  # over a typical rate
MOST_EVENTS = 15.0  # for a cell, in the shortest interval between samples; counts cannot tell faster rates apart


class Term(NamedTuple):
    value: Floats  # by group
    gradient: Floats
    curvature: Floats


def deviance(observed: Floats, expected: Floats) -> Floats:
    """The Poisson deviance of each count."""
    expected = np.maximum(expected, 0) + STRAY_CELLS
    return 2 * (xlogy(observed, observed / expected) - observed + expected)


def likelihood(observed: Floats, expected: Floats, weight: Floats) -> Term:
    """Half the weighted Poisson deviance of groups × libraries × states, as a function of ``expected``."""
    mean = np.maximum(expected, 0) + STRAY_CELLS
    value = (weight * deviance(observed, expected)).sum(axis=(-2, -1)) / 2
    return Term(value, weight * (1 - observed / mean), weight / mean)


@dataclass(frozen=True)
class PenaltyWeights:
    """The weights of the paper's Eq. 5, in its order and in the user's unit of time. None stands for the default."""

    too_fast: float | None = None  # l0: any rate above max_rate
    terminal_growth: float | None = None  # l1: growth of terminal states
    empty_state: float = 0.0  # l2: rates of states without cells
    background: float = 0.0  # l3: the groups' weighted mean against the background
    death: float | None = None  # l4: negative growth
    progenitor_death: float | None = None  # l5: negative growth of progenitors
    max_rate: float | None = None

    @classmethod
    def read(cls, given: Mapping[str, float] | str | None) -> PenaltyWeights:
        """The defaults with the user's changes, or the paper's own weights for ``"paper"``."""
        if isinstance(given, str):
            one_of("set of penalties", given, ["paper"])
            return cls(1.0, 0.5, 0.5, 0.5, 0.1, 1.0, 6.0)
        for name, weight in (given or {}).items():
            one_of("penalty", name, [field.name for field in fields(cls)])
            if not 0 <= weight < np.inf:
                raise ValueError(f"The penalty {name!r} must be a number that is zero or more, not {weight!r}.")
        return cls(**{name: float(weight) for name, weight in (given or {}).items()})

    def in_units_of(self, unit: float, interval: float) -> dict[str, float]:
        """Each value, for rates in multiples of ``unit`` and samples that are at least ``interval`` apart."""
        given = {name: value * unit for name, value in vars(self).items() if value is not None}
        fastest = MOST_EVENTS / interval if self.max_rate is None else self.max_rate
        return WEIGHTS | given | {"max_rate": fastest / unit}


@dataclass(frozen=True)
class Penalties:
    """Eq. 5 on rates of shape groups × times × rates, averaged over the times.

    A curvature is that of the lowest parabola that lies above the term, so that a Newton step cannot overshoot.
    """

    weights: Mapping[str, float]  # for rates in multiples of `unit`
    growth: Bools  # by rate
    terminal: Bools  # by rate
    progenitor: Bools  # by rate
    empty: Bools  # groups × times × rates: no cell of the rate's source was sequenced
    share: Floats  # by group: its share of the cells
    background: Floats | None = None  # times × rates
    unit: float = 1.0  # a typical rate

    def __call__(self, rates: Floats) -> Term:
        w, rates = self.weights, rates / self.unit
        parts = [self._hinges(rates), _length(rates, self.growth & (rates < 0), w["death"])]
        if w["empty_state"]:
            parts.append(_length(rates, self.empty, w["empty_state"]))
        if self.background is not None and self.tie_groups:
            share = self.share[:, None, None]
            gap = (share * rates).sum(axis=0) - self.background / self.unit
            size = np.hypot(gap, CORNER)
            parts.append(Term(*(w["background"] * share * x for x in (size, gap / size, 1 / size))))
        value, gradient, curvature = (sum(part[i] for part in parts) / rates.shape[1] for i in range(3))
        return Term(value.sum(axis=(1, 2)), gradient / self.unit, curvature / self.unit**2)

    @property
    def tie_groups(self) -> bool:
        """Whether one group's penalty depends on the rates of the others."""
        return self.weights["background"] > 0 and self.background is not None

    @cached_property
    def _limits(self) -> tuple[Floats, Floats, Floats]:
        """For each one-sided penalty: its threshold, the side that is penalised, and its weight by rate."""
        w = self.weights
        weight = [
            np.full(len(self.growth), w["too_fast"]),
            w["terminal_growth"] * self.terminal,
            w["progenitor_death"] * self.progenitor,
        ]
        threshold, side = np.array([[w["max_rate"], 0, 0], [1, 1, -1]])[..., None, None, None]
        return threshold, side, np.array(weight)[:, None, None] / 2

    def _hinges(self, rates: Floats) -> Term:
        threshold, side, half_weight = self._limits
        excess = side * (rates - threshold)
        size = np.sqrt(excess * excess + CORNER**2)
        curvature = half_weight / size
        slope = curvature * (excess + size)
        return Term((slope * size).sum(axis=0), (side * slope).sum(axis=0), curvature.sum(axis=0))


def _length(rates: Floats, chosen: Bools, weight: float) -> Term:
    """The Euclidean norm of the chosen rates of each group and time, spread evenly over that group's rates."""
    picked = rates * chosen
    size = np.sqrt((picked * picked).sum(axis=-1, keepdims=True) + CORNER**2)
    return Term(weight * (size - CORNER) / rates.shape[-1], weight * picked / size, weight * chosen / size)
