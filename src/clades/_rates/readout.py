"""Counts that a fit predicts, and how well they match."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .._types import Floats
from .fit import RateFit
from .model import RateCurves
from .propagate import trajectories


class Parameters(Protocol):
    """A fit, or its bootstrap draws along a leading axis."""

    @property
    def curves(self) -> RateCurves: ...
    @property
    def initial(self) -> Floats: ...
    @property
    def founders(self) -> Floats: ...
    @property
    def scale(self) -> Floats: ...


def predicted(fit: RateFit, of: Parameters, times: Floats) -> Floats:
    """... × groups × samples × times × states, in cells in the culture; in sequenced cells if growth is relative."""
    per_founder = trajectories(fit.network, of.curves, of.initial, fit.start_time, times)
    cells = of.founders[..., None, None] * per_founder[..., None, :, :]
    if fit.relative:
        for sample in np.unique(fit.data.library_sample):
            own = fit.data.library_sample == sample
            log_scale = RateCurves(fit.data.library_time[own], np.log(of.scale[..., own, None]))
            cells[..., sample, :, :] /= np.exp(log_scale.at(times))
    return cells


def observed(fit: RateFit, times: Floats) -> Floats:
    """Groups × samples × times × states, in the unit of ``predicted``; NaN where nothing was sampled."""
    cells = np.full((len(fit.groups), len(fit.data.samples), len(times), len(fit.network.states)), np.nan)
    counts = fit.observed if fit.relative else fit.observed * fit.scale[..., None]
    library, time = np.nonzero(np.isclose(fit.data.library_time[:, None], times))
    cells[:, fit.data.library_sample[library], time] = counts[:, library]
    return cells


def expected(fit: RateFit) -> Floats:
    """Groups × libraries × states, in sequenced cells."""
    per_founder = trajectories(fit.network, fit.curves, fit.initial, fit.start_time, fit.data.library_time)
    return per_founder * (fit.founders[:, fit.data.library_sample] / fit.scale)[..., None]


def recovery(truth: Floats, prediction: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The paper's recovery rate (Eq. 9), in percent; NaN where there are no cells."""
    total = truth.sum(axis=axis)
    return 100 * (1 - np.abs(truth - prediction).sum(axis=axis) / np.where(total > 0, total, np.nan))


def correlation(truth: Floats, prediction: Floats) -> Floats:
    """Pearson's correlation along the last axis (Eq. 10); NaN where either is level."""
    a, b = (x - x.mean(axis=-1, keepdims=True) for x in (truth, prediction))
    spread = np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))
    return (a * b).sum(axis=-1) / np.where(spread > 0, spread, np.nan)
