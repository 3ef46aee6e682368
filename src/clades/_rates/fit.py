"""A finished fit: the one stored form of every mode."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Bools, Floats, Ints, Labels
from .fitting import Optimum
from .model import Network, RateCurves, StateGraph
from .options import FitOptions

MIN_SUPPORT = 4  # sequenced cells


@dataclass(frozen=True)
class RateFit:
    """Rates of each group, the background last, with the counts that they were fitted to."""

    graph: StateGraph
    groupby: str
    groups: Labels
    curves: RateCurves  # values: groups × knots × rates
    initial: Floats  # groups × states: share of the founders in each state at start_time
    founders: Floats  # groups × samples
    scale: Floats  # groups × libraries: cells in the culture for each sequenced cell
    given_scale: Floats | None  # by library: the user's scale factors
    data: CloneCounts  # its states are the network's
    clone_group: Ints  # by clone of `data`; -1 for a clone in no group
    observed: Floats  # groups × libraries × states, sequenced cells
    options: FitOptions
    optima: list[Optimum]  # of the groups together, then of the background
    converged: Bools  # by group
    iterations: Ints  # by group
    weights: dict[str, np.ndarray] | None = None  # the neural mode's networks and settings

    @property
    def start_time(self) -> float:
        return self.options.start_time

    @property
    def relative(self) -> bool:
        """Without scale factors, growth is known only relative to the culture's mean."""
        return self.given_scale is None

    @property
    def network(self) -> Network:
        return self.graph.network

    @property
    def times(self) -> Floats:
        """The sampled times."""
        return self.data.times

    def supported(self, times: Floats) -> Bools:
        """Groups × times × rates: whether the rate rests on enough cells."""
        return supported(self.network, self.data, self.observed, times)


def supported(network: Network, data: CloneCounts, counts: Floats, times: Floats) -> Bools:
    """Groups × times × rates: whether enough cells of the rate's source were sequenced at the nearest time."""
    return data.at_nearest_time(counts, times)[..., network.rate_source] >= MIN_SUPPORT - 0.01
