"""Bootstrap replicates of a fit, and the intervals that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from .._types import Floats
from .means import group_curves
from .model import Model, RateCurves
from .resampling import Replicates


@dataclass(frozen=True)
class Draws:
    """The model of each replicate that converged, along a first axis."""

    models: list[Model]  # by arm
    times: Floats  # the sampled ones
    level: float  # of the intervals
    n_failed: int
    method: str = "clones"
    replicates: Replicates | None = None  # if whole mice or wells were resampled

    @property
    def model(self) -> Model:
        (model,) = self.models
        return model

    @property
    def n_draws(self) -> int:
        return len(self.models[0].weight)

    @cached_property
    def curves(self) -> RateCurves:
        """Draws × groups × knots × rates."""
        return group_curves(self.model, self.times)

    def in_arm(self, arm: int) -> Draws:
        return replace(self, models=[self.models[arm]])

    def interval(self, values: Floats) -> Floats:
        """The lower and upper ends, along a first axis, of ``values`` (draws × ...).

        A spread measured on a few replicates is itself uncertain, so it is widened as Student's t would be.
        """
        tail = (1 - self.level) / 2
        low, middle, high = np.quantile(values, [tail, 0.5, 1 - tail], axis=0, method="weibull")
        if self.replicates is None:
            return np.array([low, high])
        widening = stdtrit(self.replicates.degrees_of_freedom().min(), tail) / ndtri(tail)
        return middle + widening * (np.array([low, high]) - middle)
