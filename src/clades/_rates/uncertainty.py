"""Bootstrap replicates of a fit."""

from __future__ import annotations

from dataclasses import dataclass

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
