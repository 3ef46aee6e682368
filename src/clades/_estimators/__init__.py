"""The estimators, behind one interface. Only what must fit again asks which one made a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._clones.lineage import CloneCounts
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.options import FitOptions
from .._rates.resampling import Replicates
from .._rates.uncertainty import Draws
from .._types import Floats, Ints, Seed

NullClones = Callable[[np.random.Generator], CloneCounts]


@dataclass(frozen=True)
class Resampling:
    """See ``tl.bootstrap``."""

    n_boot: int
    method: str
    replicates: Replicates | None
    level: float
    n_jobs: int | None
    rng: Seed


@dataclass(frozen=True)
class Fold:
    """One model, and what is kept from it: the clones of one fold, or one time."""

    experiment: Experiment
    clones: Ints | None = None
    time: float | None = None


class Estimator(Protocol):
    def fit(self, experiment: Experiment, rng: Seed) -> RateFit: ...

    def draws(self, fit: RateFit, resampling: Resampling) -> Draws: ...

    def score(self, fold: Fold) -> tuple[float, float, bool]:
        """The deviance and the recovery rate of what is held out, and whether the fit converged."""

    def null_clones(self, fit: RateFit, rng: Seed) -> tuple[NullClones, NullClones] | None:
        """Makers of experiments whose clones share one set of rates: the null of their fates, and of their sizes."""

    def gains_of_types(self, fit: RateFit, rng: Seed) -> Floats | None:
        """By held-out clone: its log likelihood under two types, less that under one."""


def estimator(options: FitOptions, start: RateFit | None = None, neural: Any = None, device: str = "cpu") -> Estimator:
    """The estimator that ``options`` name. It may build on the earlier fit ``start``."""
    if options.likelihood == "clones":
        from .clones import SingleClones

        return SingleClones(start)
    from .totals import Neural, Totals

    return Neural(neural, device) if options.mode == "neural" else Totals()
