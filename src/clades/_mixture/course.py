"""Where a cell can be and when, and the steps of time in which the likelihood is solved."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._branching.process import descendants
from .._rates.model import Network, knot_weights
from .._types import Bools, Floats, Ints


class Course(NamedTuple):
    """A place is a state in one dish: the first dish, or that of an arm after the culture is split.

    A stop is a time at which cells are sequenced or split, and interval ``j`` ends at stop ``j``.
    """

    source: Ints  # by edge: each dish's differentiation, then the ways from the first dish into the arms
    target: Ints
    share: Floats  # by way into an arm
    exits: Ints  # edges by source: those of place s are exits[first_exit[s] : first_exit[s + 1]]
    first_exit: Ints
    order: Ints  # places, the roots first
    rank: Ints  # by place: where it stands in `order`
    is_open: Bools  # intervals × places
    starts: Ints  # places that founders can be in
    first_step: Ints  # the steps of interval j are first_step[j] : first_step[j + 1]
    length: Floats  # by step
    knot: Ints  # by step: the rates in its middle are those of this knot and the next
    onward: Floats  # by step: the next knot's share in them
    n_knots: int

    @property
    def n_places(self) -> int:
        return len(self.order)

    @property
    def n_moves(self) -> int:
        return len(self.exits)

    def reach(self) -> Bools:
        """Places × places: whether a cell in the first can leave one in the second."""
        return descendants(self.n_places, self.source, self.target)

    def at_steps(self, values: Floats) -> Floats:
        """... × steps × rates, from ... × knots × rates."""
        after, onward = np.minimum(self.knot + 1, self.n_knots - 1), self.onward[:, None]
        return values[..., self.knot, :] * (1 - onward) + values[..., after, :] * onward


def plan(
    network: Network,
    starts: Ints,
    start_time: float,
    stops: Floats,
    knots: Floats,
    longest_step: float,
    split_time: float = np.inf,
    shares: Floats | None = None,
) -> Course:
    """The course of a culture that is split at ``split_time`` into arms with these ``shares``, or never."""
    shares = np.zeros(0) if shares is None else shares
    n_states, dishes = len(network.states), np.arange(1 + len(shares))
    source, target = ((dishes[:, None] * n_states + end).ravel() for end in (network.source, network.target))
    in_arms = np.arange(n_states, len(dishes) * n_states)
    generations = descendants(n_states, network.source, network.target).sum(axis=0)
    order = np.argsort(np.tile(generations, len(dishes)), kind="stable")

    ends = np.append(start_time, stops)
    n_steps = np.ceil(np.diff(ends) / longest_step - 1e-6).astype(np.int64)
    grid = np.concatenate([*map(np.linspace, ends[:-1], ends[1:], n_steps, [False] * len(stops)), stops[-1:]])
    position = knot_weights(knots, (grid[1:] + grid[:-1]) / 2) @ np.arange(len(knots))
    return Course(
        source=np.concatenate([source, in_arms % n_states]).astype(np.int64),
        target=np.concatenate([target, in_arms]).astype(np.int64),
        share=np.repeat(shares, n_states).astype(float),
        exits=np.argsort(source, kind="stable"),
        first_exit=np.searchsorted(np.sort(source), np.arange(len(order) + 1)),
        order=order,
        rank=np.argsort(order),
        is_open=(stops[:, None] <= split_time) == (np.arange(len(order)) < n_states),
        starts=starts.astype(np.int64),
        first_step=np.append(0, np.cumsum(n_steps)),
        length=np.diff(grid),
        knot=position.astype(np.int64),
        onward=position % 1,
        n_knots=len(knots),
    )
