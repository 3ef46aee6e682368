"""Bootstrap replicates of a fit, and the intervals that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from .._types import Floats
from .model import RateCurves
from .resampling import Replicates


@dataclass(frozen=True)
class Draws:
    """The parameters of each replicate that converged, along a first axis."""

    curves: RateCurves  # values: draws × groups × knots × rates
    initial: Floats  # draws × groups × states
    founders: Floats  # draws × groups × samples
    scale: Floats  # draws × groups × libraries
    level: float  # of the intervals
    n_failed: int
    method: str = "clones"
    replicates: Replicates | None = None  # if whole mice or wells were resampled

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

    def of_group(self, group: int) -> Draws:
        """The draws of one group, which keeps its axis."""
        curves = RateCurves(self.curves.knots, self.curves.values[:, [group]])
        initial, founders, scale = (array[:, [group]] for array in (self.initial, self.founders, self.scale))
        return replace(self, curves=curves, initial=initial, founders=founders, scale=scale)
