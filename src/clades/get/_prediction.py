from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import _store
from .._checks import as_list, one_of, positions
from .._docs import documented
from .._sequence.records import FATE_MODELS, AppliedPrediction, EncoderFit, ExpressionPrediction, FatePrediction, Table
from .._store import layout
from .._types import Data
from ._tidy import grid

MAX_ROWS = 50_000_000


@documented
def fate_predictions(adata: Data, *, model: str = "final", key: str = "default") -> pd.DataFrame:
    """Each clone's probability of each fate, from the model that did not see it.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` or :func:`clades.tl.apply_fate_model`.
    model
        ``"final"``, or one that it is compared with: ``"network"``, ``"linear"``, ``"majority"`` or ``"shuffled"``.
    %(key)s

    Returns
    -------
    ``clone, fate, probability, observed, fold``. ``observed`` is true on the row of the clone's real fate. A model
    applied to new data gives the first three.
    """
    _, record = _fate_result(adata, key)
    one_of("model", model, FATE_MODELS if isinstance(record, FatePrediction) else ["final"])
    table = grid({"clone": record.clones}, {"fate": record.fates})
    if isinstance(record, AppliedPrediction):
        return table.assign(probability=record.probabilities.ravel())
    return table.assign(
        probability=record.probabilities[model].ravel(),
        observed=(record.observed[:, None] == np.arange(len(record.fates))).ravel(),
        fold=record.fold.repeat(len(record.fates)),
    )


@documented
def fate_scores(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """Each cell's probability that its clone takes each fate.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` or :func:`clades.tl.apply_fate_model`.
    %(key)s

    Returns
    -------
    Cells × fates, indexed like ``obs``. Cells that are not of an input time have NaN.
    """
    key, record = _fate_result(adata, key)
    field = layout.keyed(layout.FATE_SCORES, key)
    if field not in adata.obsm:
        raise ValueError(f"`obsm[{field!r}]` is gone. Run `cl.tl.predict_fate` or `cl.tl.apply_fate_model` again.")
    return pd.DataFrame(np.array(adata.obsm[field]), index=adata.obs_names, columns=record.fates)


def fate_metrics(adata: Data, *, key: str | Sequence[str] | None = "default") -> pd.DataFrame:
    """Out-of-fold accuracy, AUROC and log loss, beside the baselines.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate`.
    key
        One result or several; ``None`` for all.

    Returns
    -------
    ``key, times, model, metric, value, ci_low, ci_high, n_clones``, where ``times`` lists the input times as text.
    The models are ``final`` (the one that predicts), ``network`` (the recurrent networks alone), ``linear`` (ridge
    logistic regression), ``majority`` and ``shuffled`` (the whole method, with the clones' cells swapped at random).
    The 95% intervals resample clones. AUROC is the mean over fates of one against the rest.
    """
    keys = (_store.keys(adata, layout.FATE_PREDICTION) or [layout.DEFAULT_KEY]) if key is None else as_list(key)
    records = {name: _store.load(adata, (layout.FATE_PREDICTION, name), FatePrediction) for name in keys}
    tables = [
        record.metrics.assign(key=name, times=", ".join(f"{t:g}" for t in record.times), n_clones=len(record.clones))
        for name, record in sorted(records.items(), key=lambda item: item[1].times[::-1].tolist())
    ]
    columns = ["key", "times", "model", "metric", "value", "ci_low", "ci_high", "n_clones"]
    return pd.concat(tables, ignore_index=True)[columns]


@documented
def expression_predictions(
    adata: Data, *, genes: str | Sequence[str] | None = None, key: str = "default"
) -> pd.DataFrame:
    """Each clone's predicted and real mean expression at the held-out time.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_expression`.
    genes
        Some of the predicted genes; by default all.
    %(key)s

    Returns
    -------
    ``clone, time, state, fold, gene, predicted, observed``, on the log scale and to three digits. ``state`` is the
    clone's commonest at that time. Clones without cells then have NaN for ``observed`` and ``state``, and fold -1.
    """
    record = _store.load(adata, (layout.EXPRESSION_PREDICTION, key), ExpressionPrediction)
    at = np.arange(len(record.genes)) if genes is None else positions("predicted gene", genes, record.genes)
    if len(at) * len(record.clones) > MAX_ROWS:
        raise ValueError(f"That table would have more than {MAX_ROWS:,} rows. Choose some `genes`.")
    clone = np.arange(len(record.clones)).repeat(len(at))

    return pd.DataFrame(
        {
            "clone": pd.Categorical(record.clones)[clone],
            "time": record.time,
            "state": pd.Categorical(pd.Series(record.states).mask(record.states == ""))[clone],
            "fold": record.fold[clone],
            "gene": pd.Categorical(record.genes[at])[np.tile(np.arange(len(at)), len(record.clones))],
            "predicted": record.predicted[:, at].astype(np.float32).ravel(),
            "observed": record.observed[:, at].astype(np.float32).ravel(),
        }
    )


@documented
def expression_metrics(adata: Data, *, by_state: bool = False, key: str = "default") -> pd.DataFrame:
    """How predicted expression agrees with the real, beside two guesses that need no model.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_expression`.
    by_state
        Report clones by their commonest state at the predicted time, in a column ``state``.
    %(key)s

    Returns
    -------
    ``model, metric, value, ci_low, ci_high, n_clones``. The models are ``final``, ``time_mean`` (the mean of the
    training clones at that time) and ``nearest_time`` (the clone's own nearest input time). ``correlation`` is across
    genes within a clone, ``centred_correlation`` the same after subtracting ``time_mean``, and ``rmse`` the error, all
    averaged over clones. ``mean_r2`` is the squared correlation across genes of the means over clones, and
    has no interval.
    """
    table = _store.load(adata, (layout.EXPRESSION_PREDICTION, key), ExpressionPrediction).metrics
    table = table[(table["state"] != "") == by_state].reset_index(drop=True)
    return table if by_state else table.drop(columns="state")


def encoder_metrics(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """How well the autoencoder of :func:`clades.tl.encode` describes cells that it did not learn from, beside PCA.

    Returns
    -------
    One row: ``error`` and ``pca_error`` (mean squared errors with as many dimensions, on the cells that decided when
    training stopped), their ``ratio``, and ``stayed_pca``.
    """
    encoder = _store.load(adata, (layout.ENCODER, key), EncoderFit).encoder
    pca, error = encoder.losses[[0, -1]].astype(float)
    ratio = error / pca if pca else 1.0
    return pd.DataFrame([{"error": error, "pca_error": pca, "ratio": ratio, "stayed_pca": encoder.is_pca}])


@documented
def model_search(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """The settings that were tried, the best first.

    Parameters
    ----------
    adata
        After :func:`clades.tl.search_models`.
    %(key)s

    Returns
    -------
    ``preprocessing, n_genes, network, depth, width, activation`` (arguments of the prediction tools),
    ``validation_loss`` (which ranks them) and ``test_loss`` (on clones that took no part in training or ranking).
    """
    return _store.load(adata, (layout.MODEL_SEARCH, key), Table).table


def _fate_result(adata: Data, key: str) -> tuple[str, FatePrediction | AppliedPrediction]:
    """A trained or an applied prediction. Data with just one, applied, needs no key."""
    applied = _store.keys(adata, layout.APPLIED_PREDICTION)
    if key == layout.DEFAULT_KEY and len(applied) == 1 and not _store.keys(adata, layout.FATE_PREDICTION):
        key = applied[0]
    if key in applied:
        return key, _store.load(adata, (layout.APPLIED_PREDICTION, key), AppliedPrediction)
    return key, _store.load(adata, (layout.FATE_PREDICTION, key), FatePrediction)
