"""A finished fit: the one stored form of every mode."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Bools, Floats, Ints, Labels
from .model import Network, RateCurves, StateGraph

MIN_SUPPORT = 4  # sequenced cells


@dataclass(frozen=True)
class RateFit:
    """Rates of each group, the background last, with the counts that they were fitted to."""

    graph: StateGraph
    groupby: str
    groups: Labels
    curves: RateCurves  # values: groups × knots × rates
    start_time: float
    initial: Floats  # groups × states: share of the founders in each state at start_time
    founders: Floats  # groups × samples
    scale: Floats  # groups × libraries: cells in the culture for each sequenced cell
    relative: bool  # no scale factors: growth is known only relative to the culture's mean
    data: CloneCounts  # its states are the network's
    clone_group: Ints  # by clone of `data`; -1 for a clone in no group
    observed: Floats  # groups × libraries × states, sequenced cells

    @property
    def network(self) -> Network:
        return self.graph.network

    @property
    def times(self) -> Floats:
        """The sampled times."""
        return self.data.times

    def supported(self, times: Floats) -> Bools:
        """Groups × times × rates: whether enough cells of the rate's source were sequenced at the nearest time."""
        cells = np.einsum("gls,lt->gts", self.observed, self.data.library_time[:, None] == self.times)
        nearest = np.abs(times[:, None] - self.times).argmin(axis=1)
        return cells[:, nearest][..., self.network.rate_source] >= MIN_SUPPORT
