"""The known rates behind a simulated experiment, from the forms in which users give them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._checks import listing, positions
from .._clones.labels import BACKGROUND, as_text, parse_times
from .._rates.model import Network, RateCurves
from .._types import Floats, Ints, Labels

Pair = tuple[str, str]  # (source, target); a state with itself stands for its net growth
Rates = dict[str, dict[Pair, Any]]

FUNCTION_KNOTS = 65
DEATH = ("death", "death")  # among an arm's rates

DEMO_EDGES = [("HSC", "MEP"), ("HSC", "GMP"), ("MEP", "Ery"), ("MEP", "Meg"), ("GMP", "Neu"), ("GMP", "Mono")]
DEMO_STATES = ["HSC", "MEP", "GMP", "Ery", "Meg", "Neu", "Mono"]
DEMO_RATES = {  # the edges, then each state's net growth
    "erythroid": [0.60, 0.08, 0.80, 0.25, 0.25, 0.25, 1.00, 1.30, 0.70, 0.00, -0.10, -0.15, -0.05],
    "myeloid": [0.08, 0.55, 0.30, 0.20, 0.70, 0.35, 1.00, 0.70, 1.35, 0.00, -0.10, -0.15, -0.05],
    "self-renewing": [0.10, 0.10, 0.20, 0.35, 0.15, 0.35, 0.80, 0.70, 0.70, 0.00, -0.10, -0.15, -0.05],
}


@dataclass(frozen=True)
class Truth:
    """What an experiment was simulated from."""

    network: Network
    groups: Labels
    curves: RateCurves  # values: groups × knots × rates
    founders: Ints  # by group: barcoded clones, seen or not
    start_time: float
    times: Floats
    arms: Labels | None = None
    split_time: float | None = None
    in_arms: Floats | None = None  # arms × groups × knots × rates

    @property
    def by_dish(self) -> Floats:
        """The rates of the first dish, then of each arm's."""
        return np.array([self.curves.values, *([] if self.in_arms is None else self.in_arms)])


def demo_rates() -> Rates:
    """Three types of blood stem cell."""
    pairs = [*DEMO_EDGES, *((state, state) for state in DEMO_STATES)]
    return {group: dict(zip(pairs, values, strict=True)) for group, values in DEMO_RATES.items()}


def random_rates(edges: list[Pair], groups: list[str], duration: float, rng: np.random.Generator) -> Rates:
    """Rates at which clones grow to some tens of cells in ``duration``, and states without exits slowly die."""
    exits = pd.Series([source for source, _ in edges]).value_counts()
    rates: Rates = {}
    for group in groups:
        moves = {edge: rng.uniform(0.6, 6.0) / exits[edge[0]] for edge in edges}
        growth = {(s, s): rng.uniform(4.5, 7.0) if s in exits else -rng.uniform(0, 1) for e in edges for s in e}
        rates[group] = {pair: rate / duration for pair, rate in (moves | growth).items()}
    return rates


def read_rates(rates: Any) -> Rates:
    """Rates by group and (source, target), from nested dicts or a table like that of ``get.rates``."""
    if isinstance(rates, pd.DataFrame):
        positions("column of `rates`", ["group", "source", "target", "rate"], rates.columns)
        table = rates[rates["group"] != BACKGROUND]
        table, rates = table if "time" in table else table.assign(time=0), {}
        for (group, *pair), rows in table.groupby(["group", "source", "target"], sort=False, observed=True):
            rates.setdefault(group, {})[tuple(pair)] = dict(zip(rows["time"], rows["rate"], strict=True))
    if not isinstance(rates, Mapping) or not rates or not all(isinstance(one, Mapping) for one in rates.values()):
        raise ValueError("Give `rates` by clone type, as in {'fast': {('HSC', 'GMP'): 0.3, 'HSC': 1.0}}.")
    return {as_text(group): {_pair(name): rate for name, rate in one.items()} for group, one in rates.items()}


def read_arms(arms: Any, rates: Rates) -> dict[str, Rates]:
    """By arm and group, the rates that differ from those before the split. ``DEATH`` may be among them."""
    if not isinstance(arms, Mapping) or len(arms) < 2 or not all(isinstance(one, Mapping) for one in arms.values()):
        raise ValueError("Give two or more `arms` with the rates that change, as in {'ctrl': {}, 'drug': {'HSC': 0}}.")
    changes = {}
    for arm, given in arms.items():
        of_groups = {as_text(name): one for name, one in given.items() if as_text(name) in rates}
        of_groups = {name: one for name, one in of_groups.items() if isinstance(one, Mapping)}
        shared = {name: rate for name, rate in given.items() if as_text(name) not in of_groups}
        changes[as_text(arm)] = read_rates({group: {**shared, **of_groups.get(group, {})} for group in rates})
    return changes


def build(
    rates: list[dict[Pair, Any]], edges: list[Pair] | None, span: tuple[float, float]
) -> tuple[Network, RateCurves]:
    """The network and groups × knots × rates. Rates that are left out are zero."""
    named = list(dict.fromkeys(pair for one in rates for pair in one))
    edges = list(dict.fromkeys(edges or [pair for pair in named if pair[0] != pair[1]]))
    states = list(dict.fromkeys(state for edge in edges or named for state in edge))
    if not edges and len(states) != 1:
        raise ValueError("There are no edges. Give `edges`, or a rate for a pair of states, as in {('A', 'B'): 0.3}.")
    source, target = (positions("state", [edge[end] for edge in edges], states) for end in (0, 1))
    pairs = [*edges, *((state, state) for state in states)]
    positions("state", [state for pair in named for state in pair], states)
    if strays := [f"{a} → {b}" for a, b in named if (a, b) not in pairs]:
        raise ValueError(f"`rates` has {listing(strays)}, which `edges` lacks. Add the edge or drop the rate.")
    points = [[_points(pair, one.get(pair, 0.0), span) for pair in pairs] for one in rates]
    varying = [times for one in points for times, _ in one if len(times) > 1]
    knots = np.unique(np.concatenate(varying)) if varying else np.array(span[:1])
    values = np.array([[np.interp(knots, *curve) for curve in one] for one in points]).transpose(0, 2, 1)
    return Network(np.array(states, dtype=object), source, target), RateCurves(knots, np.ascontiguousarray(values))


def read_death(death: Any, states: Labels, default: float = 0.0) -> Floats:
    """Death rates by state, from none, one number for all states, or ``{state: rate}``."""
    rates, is_given = np.zeros(len(states)), np.full(len(states), death is not None)
    if isinstance(death, Mapping | pd.Series):
        given = dict(death.items())
        is_given = np.isin(np.arange(len(states)), positions("state", list(given), states))
        rates[positions("state", list(given), states)] = [v if isinstance(v, Real) else np.nan for v in given.values()]
    elif death is not None:
        rates[:] = death if isinstance(death, Real) else np.nan
    if not (np.isfinite(rates) & (rates >= 0)).all():
        raise ValueError(f"`death` must be a rate of zero or more, or such rates by state, not {death!r}.")
    return np.where(is_given, rates, default)


def _pair(name: Any) -> Pair:
    source, target = name if isinstance(name, tuple) and len(name) == 2 else (name, name)
    return as_text(source), as_text(target)


def _points(pair: Pair, rate: Any, span: tuple[float, float]) -> tuple[Floats, Floats]:
    """A rate as ascending times and its values at them."""
    if callable(rate):
        rate = {time: float(rate(time)) for time in np.linspace(*span, FUNCTION_KNOTS)}
    by_time = dict(rate.items()) if isinstance(rate, Mapping | pd.Series) else {span[0]: rate}
    times = parse_times(by_time)
    values = np.array([value if isinstance(value, Real) else np.nan for value in by_time.values()], dtype=float)
    if not len(values) or not np.isfinite(values).all():
        raise ValueError(f"The rate of {pair} must be a finite number, {{time: number}} or a function of time.")
    if pair[0] != pair[1] and (values < 0).any():
        raise ValueError(f"The rate of the edge {pair} is negative. Only net growth can be.")
    return np.sort(times), values[np.argsort(times)]
