"""The user's choices for a fit."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._checks import one_of
from .._types import Floats
from .objective import PenaltyWeights


@dataclass(frozen=True)
class FitOptions:
    """See ``tl.fit_rates``."""

    mode: str = "smooth"
    founders: str = "fit"
    initial: str = "root"
    start_time: float = 0.0
    shrinkage: float | None = None  # None: chosen from the data
    smoothing: float | None = None
    penalties: PenaltyWeights = field(default_factory=PenaltyWeights)
    max_iterations: int = 300
    likelihood: str = "totals"

    @property
    def step_limit(self) -> str:
        """The argument to raise when a fit does not converge."""
        return '`neural={"epochs": ...}`' if self.mode == "neural" else "`max_iterations`"

    def __post_init__(self) -> None:
        one_of("mode", self.mode, ("smooth", "constant", "neural"))
        one_of("founders", self.founders, ("fit", "observed"))
        one_of("initial", self.initial, ("root", "first_time", "fit"))
        for name, strength in (("shrinkage", self.shrinkage), ("smoothing", self.smoothing)):
            if strength is not None and not 0 <= strength < np.inf:
                raise ValueError(
                    f"`{name}` must be zero or more, or None to choose it from the data, not {strength!r}."
                )


def usual_start(times: Floats) -> float:
    """The time of barcoding where the user names none: 0, unless cells were sampled before, or only then."""
    start = min(0.0, float(times[0]))
    return start - (times[-1] == start)
