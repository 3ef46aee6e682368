"""A finished fit: the one stored form of every estimator."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Bools, Floats, Ints, Labels
from .handling import Handling, Sampling
from .means import group_curves
from .model import Model, Network, RateCurves, StateGraph
from .options import FitOptions

MIN_SUPPORT = 4  # sequenced cells
FIRM = 0.6  # stability


@dataclass(frozen=True)
class Types:
    """The types that all groups share, by falling number of clones."""

    memberships: Floats  # clones × types; NaN for a clone without a counted cell
    of_model: Ints  # by type of the model: the shared type that it is, or is a group's version of
    group: Ints | None  # by type, where the groups are the types themselves, perhaps renamed or merged
    stability: Floats  # by type: its mean Jaccard index with the best match that other starts found
    shortfalls: Floats  # by other start: how far below the best it ended, in log likelihood
    is_turnover_known: Bools | None = None  # dishes × states: whether the data, not the prior, part division from death
    are_shifted: bool = True  # whether groups may differ in the rates of a type, beside its weight

    @property
    def do_starts_agree(self) -> bool:
        """Whether the other starts put about the same clones together."""
        return bool(self.stability.min() >= FIRM)


@dataclass(frozen=True)
class RateFit:
    """The model of each group, the background last, with the counts that it was fitted to."""

    graph: StateGraph
    groupby: str
    groups: Labels
    models: list[Model]  # one for each arm, from barcoding on; one alone if the culture was not split
    relative: bool  # whether growth is known only relative to the culture's mean
    sampling: Sampling | None  # None where the fit does not tell how single clones were sampled
    given_scale: Floats | None  # by library: the user's scale factors
    handling: Handling
    data: CloneCounts  # its states are the network's
    clone_group: Ints  # by clone of `data`; -1 for a clone in no group
    observed: Floats  # groups × libraries × states, sequenced cells
    options: FitOptions
    converged: Bools  # by group
    iterations: Ints  # by group
    types: Types | None = None
    split_time: float | None = None  # kept by ``in_arm``
    weights: dict[str, np.ndarray] | None = None  # the neural mode's networks and settings

    @property
    def model(self) -> Model:
        """Of a split culture, take ``in_arm`` first."""
        (model,) = self.models
        return model

    @cached_property
    def curves(self) -> RateCurves:
        """Groups × knots × rates."""
        return group_curves(self.model, self.times)

    @property
    def start_time(self) -> float:
        return self.models[0].start_time

    @property
    def network(self) -> Network:
        return self.graph.network

    @property
    def times(self) -> Floats:
        """The sampled times."""
        return self.data.times

    @property
    def are_types(self) -> bool:
        """Whether the groups are the fit's own types, so that a clone's group is only its likeliest one."""
        return self.types is not None and self.types.group is not None

    def supported(self, times: Floats) -> Bools:
        """Groups × times × rates: whether the rate rests on enough cells."""
        return supported(self.network, self.data, self.observed, times)

    def in_arm(self, arm: int) -> RateFit:
        """The fit as if the whole culture had gone on as this arm did. Its clones cannot be sampled again."""
        if self.data.arms is None:
            return self
        kept = self.data.libraries_of(arm)
        return replace(
            self,
            models=[self.models[arm]],
            sampling=None,
            split_time=self.data.arms.split_time,
            given_scale=None if self.given_scale is None else self.given_scale[kept],
            handling=self.handling.take(kept),
            data=self.data.on_libraries(kept),
            observed=self.observed[:, kept],
        )


def supported(network: Network, data: CloneCounts, counts: Floats, times: Floats) -> Bools:
    """Groups × times × rates: whether enough cells of the rate's source were sequenced at the nearest time."""
    return data.at_nearest_time(counts, times)[..., network.rate_source] >= MIN_SUPPORT - 0.01
