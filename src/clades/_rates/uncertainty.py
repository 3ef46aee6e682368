"""Bootstrap replicates of a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Floats
from .model import RateCurves


@dataclass(frozen=True)
class Draws:
    """The parameters of each replicate that converged, along a first axis."""

    curves: RateCurves  # values: draws × groups × knots × rates
    initial: Floats  # draws × groups × states
    founders: Floats  # draws × groups × samples
    scale: Floats  # draws × groups × libraries
    level: float  # of the intervals
    n_failed: int

    def interval(self, values: Floats) -> Floats:
        """The lower and upper ends, along a first axis, of ``values`` (draws × ...)."""
        return np.quantile(values, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0, method="weibull")

    def of_group(self, group: int) -> Draws:
        """The draws of one group, which keeps its axis."""
        curves = RateCurves(self.curves.knots, self.curves.values[:, [group]])
        arrays = (array[:, [group]] for array in (self.initial, self.founders, self.scale))
        return Draws(curves, *arrays, level=self.level, n_failed=self.n_failed)
