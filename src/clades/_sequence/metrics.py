"""How good predictions are, with intervals from resampling families of clones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from .._types import Bools, Floats, Ints, Labels

N_DRAWS = 500
COLUMNS = ["model", "metric", "value", "ci_low", "ci_high"]


def resamples(family: Ints, rng: np.random.Generator) -> Floats:
    """(1 + ``N_DRAWS``) × clones: how often each clone counts, first in the data and then in each resample."""
    family = np.unique(family, return_inverse=True)[1]
    n = family.max() + 1
    draws = [np.ones(n), *(np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(N_DRAWS))]
    return np.array(draws, dtype=np.float32)[:, family]


def with_interval(values: Floats) -> tuple[float, float, float]:
    """The first value, and the 95% interval of those after it."""
    draws = values[1:][np.isfinite(values[1:])]
    low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (np.nan, np.nan)
    return float(values[0]), float(low), float(high)


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    """The mean of ``values`` under each row of ``weights``."""
    return _ratio(np.einsum("dn,n->d", weights, values.astype(np.float64)), weights.sum(axis=1))


def auroc(weights: Floats, score: Floats, positive: Bools) -> Floats:
    """The area under the ROC curve for each row of ``weights``; ties count half."""
    order = np.argsort(score, kind="stable")
    starts = np.flatnonzero(np.diff(score[order], prepend=-np.inf))
    ordered = weights[:, order]
    hits, misses = (np.add.reduceat(ordered * side[order], starts, axis=1) for side in (positive, ~positive))
    pairs = (hits * (misses.cumsum(axis=1) - misses / 2)).sum(axis=1, dtype=np.float64)
    return _ratio(pairs, hits.sum(axis=1, dtype=np.float64) * misses.sum(axis=1))


def fate_metrics(
    probabilities: Mapping[str, Floats], label: Ints, family: Ints, rng: np.random.Generator
) -> pd.DataFrame:
    """Accuracy, AUROC (the mean over fates of one against the rest) and log loss of each model."""
    weights, rows = resamples(family, rng), []
    for model, p in probabilities.items():
        fates = range(1 if p.shape[1] == 2 else p.shape[1])
        scores = {
            "accuracy": weighted_mean(weights, p.argmax(axis=1) == label),
            "auroc": np.mean([auroc(weights, p[:, fate], label == fate) for fate in fates], axis=0),
            "log_loss": weighted_mean(weights, -np.log(p[np.arange(len(p)), label].clip(min=1e-12))),
        }
        rows += [(model, metric, *with_interval(values)) for metric, values in scores.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def correlation(a: Floats, b: Floats) -> Floats:
    """Pearson's r along the last axis; zero where either side is constant."""
    a, b = a - a.mean(axis=-1, keepdims=True), b - b.mean(axis=-1, keepdims=True)
    return (a * b).sum(axis=-1) / (np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1)) + 1e-12)


def expression_metrics(
    predictions: Mapping[str, Floats], observed: Floats, state: Labels, family: Ints, rng: np.random.Generator
) -> pd.DataFrame:
    """How each prediction of clones × genes agrees with what was seen, in all clones (state "") and by state."""
    columns = ["state", *COLUMNS, "n_clones"]
    if not len(observed):
        return pd.DataFrame({name: np.zeros(0, dtype=object if name in columns[:3] else float) for name in columns})
    weights, mean = resamples(family, rng), predictions["time_mean"]
    groups = {"": np.ones(len(state), dtype=bool)} | {name: state == name for name in np.unique(state) if name}

    def rows() -> Iterator[tuple]:
        for model, predicted in predictions.items():
            by_clone = {
                "correlation": correlation(predicted, observed),
                "centred_correlation": correlation(predicted - mean, observed - mean),
                "rmse": np.sqrt(np.square(predicted - observed).mean(axis=1)),
            }
            for name, inside in groups.items():
                for metric, values in by_clone.items():
                    estimate = with_interval(weighted_mean(weights[:, inside], values[inside]))
                    yield name, model, metric, *estimate, inside.sum()
                # Resampling adds noise to both means, so it would give an interval that lies below this value.
                r2 = correlation(predicted[inside].mean(axis=0), observed[inside].mean(axis=0)) ** 2
                yield name, model, "mean_r2", float(r2), np.nan, np.nan, inside.sum()

    return pd.DataFrame(rows(), columns=columns)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
