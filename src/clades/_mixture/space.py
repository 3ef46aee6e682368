"""The parameters of a mixture, and the Gaussian prior on them.

Each type of each group has a *profile*: at every knot its log differentiation rates, net growth and turnover; then the
spread of its pace, how far pace acts on differentiation, the log weights of its starting states, and its own log
weight. A profile is a centre, plus components that all types share, plus those of its type, plus those of its group.
A component is a wave in time (level, trend, bend) on one rate or on a family of rates.

Turnover is the geometric mean of division and death. Beside net growth, which the data fix well, it holds what they
say little about, and it keeps both positive.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from .._types import Bools, Floats, Ints
from .problem import Problem

# In multiples of the problem's typical rate. An end state has no way out.
TYPICAL_EDGE, MOST_EDGE = 0.25, 4.0  # or as many moves in the shortest interval, if that is faster
TURNOVER = {"usual": 0.3, "end": 0.1}
MOST_TURNOVER = {"usual": 3.0, "end": 1.0}
TYPICAL_SPREAD, MOST_SPREAD = 0.1, 0.33  # a wider spread would stand in for types
# How far growth may have a sign that the user does not expect. It is held firmly, unless the data clearly want it.
FIRM_SIGN, CLEARLY_WRONG, LOOSE_SIGN = 0.04, 0.25, 0.3
NOT_ROOT = -3.0  # log weight of the founders of another state
MANY_STATES = 60  # past this, cells are too few for each rate to take its own course in each type
MAX_PARAMETERS = 6_000

# Prior deviations. A pair is a first guess that the data revise, and the value that they are drawn to.
Deviation = float | tuple[float, float]
COMMON: dict[str, dict[str, Deviation]] = {
    "level": {
        "edges": (1.5, 0.8),
        "all edges": 1.0,
        "growth": (0.5, 0.2),
        "all growth": 0.5,
        "end growth": (0.3, 0.07),
        "all end growth": 0.15,
        "turnover": 0.3,
        "all turnover": 0.4,
    },
    "wave": {
        "edges": (0.6, 0.04),
        "all edges": (0.6, 0.04),
        "growth": (0.3, 0.02),
        "all growth": (0.3, 0.02),
        "end growth": (0.3, 0.01),
    },
}
OWN: dict[str, dict[str, Deviation]] = {
    "level": {"edges": (1.5, 0.25), "growth": (0.4, 0.05), "end growth": (0.2, 0.02), "turnover": 0.15},
    "wave": {"edges": (0.4, 0.04), "all edges": (0.4, 0.04), "growth": (0.25, 0.02)},
}
SHIFT: dict[str, dict[str, Deviation]] = {
    "level": {"edges": (0.7, 0.1), "growth": (0.2, 0.03), "end growth": (0.1, 0.02), "turnover": 0.1},
    "wave": {"edges": (0.2, 0.02), "growth": (0.1, 0.01)},
}
IN_ARM: dict[str, dict[str, Deviation]] = {
    "level": {"edges": (1.0, 0.3), "growth": (1.0, 0.5), "end growth": (0.5, 0.2), "turnover": 0.7},
    "wave": {"growth": (0.2, 0.05)},
}
GROUP_WEIGHT = (2.0, 0.3)
# With many states, the rates of a kind rise and fall together, and all states have one turnover.
LEAN = [
    {
        "level": {kind: deviation for kind, deviation in table["level"].items() if kind != "turnover"},
        "wave": {f"all {kind.removeprefix('all ')}": deviation for kind, deviation in table["wave"].items()},
    }
    for table in (COMMON, OWN, SHIFT)
]


class Components(NamedTuple):
    basis: sparse.csr_array  # components × profile
    first: Floats  # the prior variances to begin with
    resting: Floats  # the variance that its family is drawn to; 0 where it is fixed
    family: Ints

    @property
    def size(self) -> int:
        return self.basis.shape[0]

    def summed(self, values: Floats) -> Floats:
        """... × profile, from ... × components."""
        return _applied(self.basis.T, values)

    def along(self, by_profile: Floats) -> Floats:
        """Derivatives as ... × components, from ... × profile."""
        return _applied(self.basis, by_profile)

    def with_weights(self, n: int) -> Components:
        """With the priors of a group's log weight of ``n`` types after its own."""
        added = {"first": GROUP_WEIGHT[0] ** 2, "resting": GROUP_WEIGHT[1] ** 2, "family": -2}
        return self._replace(**{name: np.append(getattr(self, name), np.full(n, v)) for name, v in added.items()})


class Theta(NamedTuple):
    """Parameters, or their prior variances. Leading axes are allowed."""

    dish: Floats
    common: Floats
    own: Floats  # types × components
    shift: Floats  # groups × components; the last are the group's log weight of each type

    def flat(self) -> Floats:
        return np.concatenate([part.reshape(*self.dish.shape[:-1], -1) for part in self], axis=-1)

    def like(self, flat: Floats) -> Theta:
        pieces = np.split(flat, np.cumsum([part.size for part in self[:-1]]), axis=-1)
        return Theta(*(piece.reshape(flat.shape[:-1] + part.shape) for piece, part in zip(pieces, self, strict=True)))


class Rates(NamedTuple):
    """Profiles in natural terms, as ... × groups × types × ...."""

    values: Floats  # knots × (edges, growth, death)
    spread: Floats  # in edges, and in growth and death
    initial: Floats  # by starting place
    weight: Floats


@dataclass(frozen=True)
class Freedom:
    """What may differ."""

    pace: bool = True
    shifts: bool = True  # whether groups differ in their rates, beside their weights
    waves: int = 2  # for each type, beyond its level


class Space:
    """The map from parameters to rates, for any number of types."""

    def __init__(self, problem: Problem, freedom: Freedom) -> None:
        self.problem, self.freedom, graph, n_dishes = problem, freedom, problem.graph, problem.n_dishes
        n_edges, n_states = graph.network.n_edges, len(graph.network.states)
        self.n_knots, self.n_moves, self.n_places = len(problem.knots), n_edges * n_dishes, n_states * n_dishes
        self.n_rates = self.n_moves + 2 * self.n_places
        self.spread = self.n_knots * self.n_rates
        self.starts = slice(self.spread + 2, self.spread + 2 + len(problem.starts))
        self.size = self.starts.stop + 1

        self.is_end = ~graph.progenitors
        self.is_end[graph.network.source] = self.is_end[graph.roots] = False
        usual, self.most_turnover = (
            np.tile(np.where(self.is_end, by_kind["end"], by_kind["usual"]), n_dishes)
            for by_kind in (TURNOVER, MOST_TURNOVER)
        )
        growth = np.tile(~self.is_end, n_dishes) * problem.folds / problem.duration / problem.typical
        if problem.drift:  # clone sizes alone cannot tell balance from a growth that keeps slowing
            balanced = min(problem.drift / problem.duration / problem.typical, MOST_TURNOVER["usual"] / 2)
            usual, growth = np.maximum(usual, balanced * np.tile(~self.is_end, n_dishes)), 0 * growth
        shortest = np.diff(np.union1d(problem.stops, [problem.options.start_time])).min()
        self.most_edge = MOST_EDGE * max(1, 1 / shortest / problem.typical)
        at_a_knot = [
            np.full(self.n_moves, logit(TYPICAL_EDGE / self.most_edge)),
            growth,
            logit(usual / self.most_turnover),
        ]
        starts = np.where(np.isin(problem.starts, graph.roots), 0, NOT_ROOT)
        self.centre = np.concatenate([*at_a_knot * self.n_knots, [logit(TYPICAL_SPREAD / MOST_SPREAD), 0], starts, [0]])
        self.sign = np.tile(graph.progenitors.astype(float) - graph.terminal, n_dishes) / LOOSE_SIGN

        options, several_starts = problem.options, len(problem.starts) > 1
        pace = [(self.spread, 1.2), (self.spread + 1, 0.5)] * freedom.pace
        starts_by = [
            [(i, deviation) for i in range(self.starts.start, self.starts.stop)] * several_starts
            for deviation in (2.0, 1.0)
        ]
        tables = (COMMON, OWN, SHIFT) if n_states <= MANY_STATES else LEAN
        self.common = self._components(tables[0], self.n_knots - 1, None, pace + starts_by[0])
        own = [(self.spread, 0.3)] * freedom.pace + starts_by[1] + [(self.size - 1, 2.0)]
        self.own = self._components(tables[1], freedom.waves, options.shrinkage, own)
        has_shifts = freedom.shifts and problem.n_groups > 1
        self.shift = self._components(
            tables[2] if has_shifts else {}, 1, options.shrinkage, [], in_arms=0.3 * has_shifts
        )

    def with_firm_signs(self, profiles: Floats) -> Space:
        """The space in which growth keeps its expected sign, wherever these profiles about do."""
        sign, firm = np.sign(self.sign), copy(self)
        is_wrong = (-sign * self.split(profiles)[1].mean(axis=(0, 2))).max(axis=0) > CLEARLY_WRONG
        firm.sign = sign / np.where(is_wrong, LOOSE_SIGN, FIRM_SIGN)
        return firm

    def prior(self, n_types: int) -> Theta:
        """The variances to begin with."""
        weights = np.full(n_types * (self.problem.n_groups > 1), GROUP_WEIGHT[0] ** 2)
        shift = np.tile(np.append(self.shift.first, weights), (self.problem.n_groups, 1))
        return Theta(self.problem.dishes.deviations**2, self.common.first, np.tile(self.own.first, (n_types, 1)), shift)

    @property
    def most_types(self) -> int:
        """That stay within the limit on parameters."""
        one, two = (len(self.prior(n).flat()) for n in (1, 2))
        return 1 + (MAX_PARAMETERS - one) // (two - one)

    def of_types(self, theta: Theta) -> Floats:
        """... × types × profile, before any group's shift."""
        return (self.centre + self.common.summed(theta.common))[..., None, :] + self.own.summed(theta.own)

    def profiles(self, theta: Theta) -> Floats:
        """... × groups × types × profile."""
        n = self.shift.size
        profiles = self.of_types(theta)[..., None, :, :] + self.shift.summed(theta.shift[..., :n])[..., None, :]
        if theta.shift.shape[-1] > n:
            profiles[..., -1] += theta.shift[..., n:]
        return profiles

    def by_parameter(self, by_profile: Floats) -> tuple[Floats, Floats, Floats]:
        """Derivatives by the common, own and group's parameters, from those by ... × types × profile of one group."""
        summed = by_profile.sum(axis=-2)
        weights = by_profile[..., -1] if self.problem.n_groups > 1 else by_profile[..., :0, -1]
        shift = np.concatenate([self.shift.along(summed), weights], axis=-1)
        return self.common.along(summed), self.own.along(by_profile), shift

    def split(self, profiles: Floats) -> list[Floats]:
        """Views of the edges, growth and turnover, each ... × knots × rates."""
        rates = profiles[..., : self.spread].reshape(*profiles.shape[:-1], self.n_knots, self.n_rates)
        return np.split(rates, [self.n_moves, self.n_moves + self.n_places], axis=-1)

    def growth(self, unbounded: Floats) -> Floats:
        """Growth and leaving that rise together only make cells clump, so growth has the bound that edges have."""
        return np.where(unbounded > 0, self.most_edge * np.tanh(unbounded / self.most_edge), unbounded.clip(min=-30))

    def rates(self, profiles: Floats) -> Rates:
        edges, growth, turnover = self.split(profiles)
        growth = self.growth(growth)
        death = (np.hypot(growth, 2 * self.most_turnover * expit(turnover)) - growth) / 2
        values = np.concatenate([self.most_edge * expit(edges), growth, death], axis=-1) * self.problem.typical
        spread = MOST_SPREAD * expit(profiles[..., self.spread]) * self.freedom.pace
        spreads = np.stack([spread * 2 * expit(profiles[..., self.spread + 1]), spread], axis=-1)
        return Rates(values, spreads, softmax(profiles[..., self.starts], axis=-1), softmax(profiles[..., -1], axis=-1))

    def by_profile(self, profiles: Floats, rates: Rates, by_type: Floats, shares: Floats) -> Floats:
        """Derivatives by the profiles, from those that the recursion gives and each type's share of the chance."""
        result = np.empty((*by_type.shape[:-1], self.size))
        (edges, growth, death), (fast, at, turnover) = self.split(by_type), self.split(profiles)
        speed, mean, typical = expit(turnover), self.most_turnover * expit(turnover), self.problem.typical
        at = self.growth(at)
        root = np.hypot(at, 2 * mean).clip(min=1e-300)
        by_edges, by_growth, by_turnover = self.split(result)
        by_edges[:] = edges * (rates.values[..., : self.n_moves] * expit(-fast))
        by_growth[:] = typical * growth + death * (typical * (at / root - 1) / 2)
        by_growth *= 1 - (at.clip(min=0) / self.most_edge) ** 2
        by_turnover[:] = death * (typical * 2 * mean**2 * (1 - speed) / root)
        by_spread = by_type[..., self.spread : self.spread + 2]
        result[..., self.spread] = (by_spread * rates.spread).sum(axis=-1) * expit(-profiles[..., self.spread])
        result[..., self.spread + 1] = by_spread[..., 0] * rates.spread[..., 0] * expit(-profiles[..., self.spread + 1])
        by_start = by_type[..., self.starts] * rates.initial
        result[..., self.starts] = by_start - rates.initial * by_start.sum(axis=-1, keepdims=True)
        result[..., -1] = shares - rates.weight * shares.sum(axis=-1, keepdims=True)
        return result

    def _components(
        self,
        table: dict[str, dict[str, Deviation]],
        n_waves: int,
        shrinkage: float | None,
        single: list[tuple[int, float]],
        in_arms: float = 1.0,
    ) -> Components:
        """``shrinkage`` and the options' ``smoothing``, where given, fix what the data would revise."""
        waves = _waves(self.problem.knots)[: n_waves + 1]
        rows = []
        tables = [(table, None, 1.0), *((IN_ARM, arm, in_arms) for arm in range(1, self.problem.n_dishes) if in_arms)]
        for wave, shape in enumerate(waves):
            for kinds, arm, factor in tables:
                for family, (kind, deviation) in enumerate(kinds.get("wave" if wave else "level", {}).items()):
                    first, resting = (
                        np.square(deviation if isinstance(deviation, tuple) else (deviation, 0)) * factor**2
                    )
                    for strength in (shrinkage, self.problem.options.smoothing if wave else None):
                        if strength is not None and isinstance(deviation, tuple):
                            first, resting = first / max(strength, 0.01), 0
                    name = family + 10 * (wave > 0) + 20 * (arm is not None)
                    for rates in self._members(kind, arm):
                        rows.append(
                            (np.append(np.outer(shape, rates), np.zeros(self.size - self.spread)), first, resting, name)
                        )
        rows += [(np.arange(self.size) == i, deviation**2, 0, -1) for i, deviation in single]
        basis, first, resting, families = (np.array([row[i] for row in rows], dtype=float) for i in range(4))
        return Components(sparse.csr_array(basis.reshape(-1, self.size)), first, resting, families.astype(np.int64))

    def _members(self, kind: str, arm: int | None) -> Iterator[Bools]:
        """The rates of each component of a kind, in one arm's dish or in all."""
        n_dishes = self.problem.n_dishes
        n_edges, n_states, name = self.n_moves // n_dishes, len(self.is_end), kind.removeprefix("all ")
        chosen = {"edges": np.ones(n_edges, dtype=bool), "growth": ~self.is_end, "end growth": self.is_end}
        members = np.diag(mask := chosen.get(name, np.ones(n_states, dtype=bool)))[mask]
        if name != kind:
            members = members.any(axis=0, keepdims=True)[: len(members) > 1]
        first = {"edges": 0, "turnover": self.n_moves + self.n_places}.get(name, self.n_moves)
        for member in members:
            rates = np.zeros(self.n_rates, dtype=bool)
            rates[first : first + n_dishes * len(member)] = np.outer(
                (np.arange(n_dishes) == arm) | (arm is None), member
            ).ravel()
            yield rates


def _applied(matrix: sparse.sparray, values: Floats) -> Floats:
    """``matrix`` times each vector along the last axis."""
    leading = values.shape[:-1]
    return (matrix @ values.reshape(prod(leading), values.shape[-1]).T).T.reshape(*leading, matrix.shape[0])


def _waves(knots: Floats) -> Floats:
    """Level, trend, bend and so on, as polynomials that shrink with the square of their order.

    Counts fix only a rate's integral between samples, and there is one knot more than intervals. The last wave would
    be a zigzag that no count sees, so it is left out.
    """
    if len(knots) == 1:
        return np.ones((1, 1))
    position = (knots - knots[0]) / np.ptp(knots) + np.linspace(-1, 0, len(knots))
    waves = np.linalg.qr(np.vander(position, max(len(knots) - 1, 2), increasing=True))[0].T
    return waves / waves[:, :1] / np.arange(len(waves)).clip(min=1)[:, None] ** 2
