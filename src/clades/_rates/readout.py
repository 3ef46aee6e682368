"""Counts that a fit predicts, and how well they match."""

from __future__ import annotations

import numpy as np

from .._types import Floats
from .fit import RateFit
from .means import cells_per_founder
from .model import Model, RateCurves


def predicted(fit: RateFit, model: Model, times: Floats) -> Floats:
    """... × groups × samples × times × states, in cells in the culture; in sequenced cells if growth is relative."""
    cells = model.founders[..., None, None] * cells_per_founder(model, times)[..., None, :, :]
    if fit.relative:
        for sample in np.unique(fit.data.library_sample):
            own = fit.data.library_sample == sample
            log_scale = RateCurves(fit.data.library_time[own], np.log(model.scale[..., own, None]))
            cells[..., sample, :, :] /= np.exp(log_scale.at(times))
    return cells


def observed(fit: RateFit, times: Floats) -> Floats:
    """Groups × samples × times × states, in the unit of ``predicted``; NaN where nothing was measured."""
    cells = np.full((len(fit.groups), len(fit.data.samples), len(times), len(fit.network.states)), np.nan)
    counts = fit.observed / np.where(fit.handling.measured > 0, fit.handling.measured, np.nan)
    counts = counts if fit.relative else counts * fit.model.scale[..., None]
    library, time = np.nonzero(np.isclose(fit.data.library_time[:, None], times))
    cells[:, fit.data.library_sample[library], time] = counts[:, library]
    return cells


def expected(fit: RateFit) -> Floats:
    """Groups × libraries × states, in sequenced cells."""
    model = fit.model
    exposure = (model.founders[:, fit.data.library_sample] / model.scale)[..., None] * fit.handling.measured
    return cells_per_founder(model, fit.data.library_time) * exposure


def recovery(truth: Floats, prediction: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The paper's recovery rate (Eq. 9), in percent; NaN where there are no cells."""
    total = truth.sum(axis=axis)
    return 100 * (1 - np.abs(truth - prediction).sum(axis=axis) / np.where(total > 0, total, np.nan))


def correlation(truth: Floats, prediction: Floats) -> Floats:
    """Pearson's correlation along the last axis (Eq. 10); NaN where either is level."""
    a, b = (x - x.mean(axis=-1, keepdims=True) for x in (truth, prediction))
    spread = np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))
    return (a * b).sum(axis=-1) / np.where(spread > 0, spread, np.nan)
