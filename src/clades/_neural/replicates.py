"""Bootstrap replicates of a neural fit."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from .._rates.bootstrap import Replicate
from .._rates.design import Estimate
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.model import RateCurves
from .._sequence.training import find_device
from .settings import Settings
from .training import train

LOOSER = 3  # the error that this leaves is small beside the spread of the replicates


def refit_replicates(fit: RateFit, made: list[Replicate], *, device: str) -> list[Estimate]:
    """Train each replicate as the fit was trained, all in one batch, and leave out those that do not converge.

    Each starts from and is tethered to its own smooth refit, never the fit's weights, which would hold a rate that the
    counts do not determine at the same value in all of them.
    """
    assert fit.weights is not None
    settings = Settings.from_array(fit.weights["settings"])
    settings = replace(settings, tolerance=LOOSER * settings.tolerance)
    # The resampled counts are random already, and give the same seed on whichever worker they arrive.
    rng = np.random.default_rng([zlib.crc32((one.tallies[0].counts * one.tallies[0].weight).tobytes()) for one in made])
    trained = train(Experiment.of(fit).design, fit.optima, made, settings, rng, find_device(device))
    results = zip(made, np.split(trained.curves.values, len(made)), np.split(trained.converged, len(made)), strict=True)
    return [
        replace(one.estimate, curves=RateCurves(trained.curves.knots, values))
        for one, values, converged in results
        if converged.all()
    ]
