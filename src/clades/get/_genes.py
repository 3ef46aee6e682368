from __future__ import annotations

import numpy as np
import pandas as pd

from .. import _store
from .._docs import documented
from .._sequence.records import Drivers, Perturbation, Table
from .._store import layout
from .._types import Data
from ._tidy import grid


@documented
def fate_drivers(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """How much the fate model relies on each gene at each time, the most important first.

    Parameters
    ----------
    adata
        After :func:`clades.tl.fate_drivers`.
    %(key)s

    Returns
    -------
    ``gene, time, fate, importance, effect``. ``importance`` is the mean absolute SHAP value on the fate's log odds;
    with two fates it is the same for both. ``effect`` is positive where higher expression favours the fate, and near
    zero for a gene that matters only together with others.
    """
    record = _store.load(adata, (layout.DRIVERS, key), Drivers)
    table = grid({"time": record.times}, {"gene": record.genes}, {"fate": record.fates})[["gene", "time", "fate"]]
    table = table.assign(importance=record.importance.ravel(), effect=record.effect.ravel())
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


@documented
def driver_enrichment(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """Gene sets among the top drivers, the most significant first.

    Parameters
    ----------
    adata
        After :func:`clades.tl.enrich_drivers`.
    %(key)s

    Returns
    -------
    ``term, overlap, set_size, fold_enrichment, pval, pval_adj, genes``. Sizes count only genes that the model read.
    ``pval_adj`` is Benjamini-Hochberg's, over all sets.
    """
    return _store.load(adata, (layout.ENRICHMENT, key), Table).table


@documented
def perturbation(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """The shift in each clone's fate under a perturbation.

    Parameters
    ----------
    adata
        After :func:`clades.tl.perturb`.
    %(key)s

    Returns
    -------
    ``clone, fate, observed, before, after, shift, control_shift``: probabilities, their difference, and its mean
    under random genes of like expression. ``observed`` is true on the row of the clone's real fate.
    """
    record = _store.load(adata, (layout.PERTURBATION, key), Perturbation)
    return grid({"clone": record.clones}, {"fate": record.fates}).assign(
        observed=(record.observed[:, None] == np.arange(len(record.fates))).ravel(),
        before=record.before.ravel(),
        after=record.after.ravel(),
        shift=(record.after - record.before).ravel(),
        control_shift=record.control.ravel(),
    )


@documented
def perturbation_tests(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """The mean shift toward each fate, against random genes of like expression.

    Parameters
    ----------
    adata
        After :func:`clades.tl.perturb`.
    %(key)s

    Returns
    -------
    A row for each ``fate``. ``shift, ci_low, ci_high``: the mean over clones and its 95% interval. ``control_shift,
    control_low, control_high``: the mean and the middle 95% of the control sets. ``pval``: the share of all sets that
    shift the fate as far, either way. ``switched``: the share of clones whose likeliest fate became this one.
    ``resemblance_before, resemblance_after``: the correlation of the generated expression at the outcome's time with
    that of the fate's real clones, across genes.
    """
    return _store.load(adata, (layout.PERTURBATION, key), Perturbation).tests


@documented
def perturbed_expression(adata: Data, *, key: str = "default") -> pd.DataFrame:
    """How a perturbation changes the generated expression at later times.

    Parameters
    ----------
    adata
        After :func:`clades.tl.perturb`.
    %(key)s

    Returns
    -------
    ``time, gene, change``: the mean over the perturbed clones, on the log scale.
    """
    record = _store.load(adata, (layout.PERTURBATION, key), Perturbation)
    return grid({"time": record.later_times}, {"gene": record.genes}).assign(change=record.expression_change.ravel())
