"""How well predicted totals match those that were held out."""

from __future__ import annotations

import numpy as np

from .._rates.objective import deviance
from .._rates.readout import recovery
from .._types import Floats
from . import Fold

STRAY_SHARE = 1e-4  # of a group's cells, expected anywhere: one mislabelled cell must not decide the comparison


def score_totals(fold: Fold, counts: Floats, predicted: Floats, scale: Floats, relative: bool) -> tuple[float, float]:
    """The Poisson deviance and the mean recovery rate, from groups × libraries × states."""
    if fold.time is not None:
        tested = fold.experiment.data.library_time == fold.time
        counts, predicted, scale = counts[:, tested], predicted[:, tested], scale[:, tested]
        if relative:  # the depth of a library that was left out is unknown
            predicted = predicted * (counts.sum(axis=(0, 2)) / predicted.sum(axis=(0, 2)).clip(min=1e-300))[:, None]
    floor: Floats = STRAY_SHARE * predicted.sum(axis=2, keepdims=True)
    by_library = recovery(counts * scale[..., None], predicted * scale[..., None], axis=(0, 2))
    mean_recovery = by_library[np.isfinite(by_library)].mean() if np.isfinite(by_library).any() else np.nan
    return float(deviance(counts, predicted + floor).sum()), float(mean_recovery)
