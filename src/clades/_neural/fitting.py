"""Fitting an experiment in the neural mode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import listing
from .._rates.bootstrap import Redraw
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._torch import find_device
from .._types import Seed
from .settings import Settings
from .training import train


def fit_neural(experiment: Experiment, settings: Mapping[str, Any] | str | None, *, device: str, rng: Seed) -> RateFit:
    """The smooth fit with the networks' rates in place of its own, and their weights and settings."""
    chosen, where = Settings.read(settings), find_device(device)
    smooth = experiment.fit()
    counts = Redraw(experiment.tallies, experiment.estimate)
    trained = train(experiment.design, experiment.optima, [counts], chosen, np.random.default_rng(rng), where)
    if (lost := ~np.isfinite(trained.curves.values).all(axis=(1, 2))).any():
        raise RuntimeError(
            f"The networks' equation could not be solved for {listing(smooth.groups[lost])}. "
            'Try another "solver" in `neural`, or `mode="smooth"`.'
        )
    return replace(
        smooth,
        models=[experiment.model_of(replace(experiment.estimate, curves=trained.curves))],
        weights=trained.networks.as_arrays() | {"settings": chosen.as_array()},
        converged=trained.converged & smooth.converged,
        iterations=trained.iterations,
    )
