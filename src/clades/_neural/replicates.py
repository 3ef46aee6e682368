"""Bootstrap replicates of a neural fit."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from .._rates.bootstrap import Redraw
from .._rates.design import Estimate
from .._rates.experiment import Experiment
from .._rates.model import RateCurves
from .._torch import find_device
from .settings import Settings
from .training import train

MAX_NETWORKS = 500  # groups in one batch, which bounds the memory
LOOSER = 3  # the error that this leaves is small beside the spread of the replicates


def refit_replicates(experiment: Experiment, made: list[Redraw], *, settings: Settings, device: str) -> list[Estimate]:
    """Train each replicate as the fit was trained, side by side, and leave out those that do not converge.

    Each starts from and is tethered to its own smooth refit, never the fit's weights, which would hold a rate that the
    counts do not determine at the same value in all of them.
    """
    settings = replace(settings, tolerance=LOOSER * settings.tolerance)
    # The resampled counts are random already, and give the same seed on whichever worker they arrive.
    rng = np.random.default_rng([zlib.crc32((one.tallies[0].counts * one.tallies[0].weight).tobytes()) for one in made])
    design, where, size = experiment.design, find_device(device), max(1, MAX_NETWORKS // (len(experiment.groups) + 1))
    estimates = []
    for batch in (made[first : first + size] for first in range(0, len(made), size)):
        trained = train(design, experiment.optima, batch, settings, rng, where)
        values, converged = np.split(trained.curves.values, len(batch)), np.split(trained.converged, len(batch))
        estimates += [
            replace(one.estimate, curves=RateCurves(trained.curves.knots, values[i]))
            for i, one in enumerate(batch)
            if converged[i].all()
        ]
    return estimates
