"""Scoring a model on clones or a time that it was not fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._rates.experiment import Experiment
from .._rates.objective import deviance
from .._rates.readout import expected, recovery
from .._types import Floats, Ints

STRAY_SHARE = 1e-4  # of a group's cells, expected anywhere: one mislabelled cell must not decide the comparison


@dataclass(frozen=True)
class Fold:
    """One model, and what is kept from it: the clones of one fold, or one time."""

    experiment: Experiment
    clones: Ints | None = None
    time: float | None = None
    neural: Any = None  # the settings of that mode


def deal(experiment: Experiment, n_folds: int, rng: np.random.Generator) -> list[Ints]:
    """The clones of each fold, dealt in turn within each group and sample."""
    order = np.lexsort((rng.random(len(experiment.strata)), experiment.strata))
    order = order[np.bincount(experiment.strata)[experiment.strata[order]] > 1]  # a lone clone is always trained on
    return [order[fold::n_folds] for fold in range(n_folds)]


def score(folds: list[Fold]) -> list[tuple[float, float, bool]]:
    """The deviance and the recovery rate of each fold's held-out totals, and whether its fit converged."""
    return [_score(fold) for fold in folds]


def _score(fold: Fold) -> tuple[float, float, bool]:
    whole, data = fold.experiment, fold.experiment.data
    everything = whole.tallies[0]
    if fold.clones is None:
        training, counts = replace(whole, held_out_time=fold.time), everything.counts
    else:
        training = replace(whole, clone_group=_without(whole.clone_group, fold.clones))
        counts = everything.counts - training.tallies[0].counts
    if training.options.mode == "neural":
        from .._neural.fitting import fit_neural

        fit = fit_neural(training, fold.neural, device="cpu", rng=0)
    else:
        fit = training.fit()
    predicted, scale = expected(fit)[:-1], fit.scale[:-1, :, None]
    if fold.clones is None:
        tested = data.library_time == fold.time
        counts, predicted, scale = counts[:, tested], predicted[:, tested], scale[:, tested]
        if fit.relative:  # the depth of a library that was left out is unknown
            predicted *= (counts.sum(axis=(0, 2)) / predicted.sum(axis=(0, 2)).clip(min=1e-300))[:, None]
    else:
        trained = training.tallies[0].seen
        predicted *= ((everything.seen - trained) / trained.clip(min=1))[:, data.library_sample, None]
        tested = np.ones(len(data.library_time), dtype=bool)
    counts = counts * ~whole.design.absent[tested]
    floor: Floats = STRAY_SHARE * predicted.sum(axis=2, keepdims=True)
    by_library = recovery(counts * scale, predicted * scale, axis=(0, 2))
    mean_recovery = by_library[np.isfinite(by_library)].mean() if np.isfinite(by_library).any() else np.nan
    return float(deviance(counts, predicted + floor).sum()), float(mean_recovery), bool(fit.converged[:-1].all())


def _without(clone_group: Ints, clones: Ints) -> Ints:
    kept = clone_group.copy()
    kept[clones] = -1
    return kept
