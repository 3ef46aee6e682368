from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .. import _store
from .._checks import as_list, positions
from .._signatures.records import RankedGenes, RateGenes
from .._store import layout
from .._store.signatures import read_cells
from .._types import Data, Floats
from ._described import Order
from ._tidy import grid


def ranked_genes(adata: Data, *, group: Any = None, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The result of :func:`clades.tl.rank_genes`, for one ``group``, several or all, highest ``score`` first.

    Returns
    -------
    Columns ``group, reference, gene, score, log2_fold_change, pval, pval_adj`` (Benjamini–Hochberg within the group),
    ``fraction`` and ``fraction_reference`` (of cells that express the gene), and the group's ``n_clones, n_cells``.
    """
    result = _store.load(adata, (layout.RANKED_GENES, key), RankedGenes)
    rows = np.arange(len(result.groups)) if group is None else positions("group", group, result.groups)
    reference = np.full(len(rows), result.reference or "rest", dtype=object)
    table = grid({"group": result.groups[rows], "reference": reference}, {"gene": result.genes})
    for name in ("score", "log2_fold_change", "pval", "pval_adj", "fraction", "fraction_reference"):
        table[name] = (_adjust(result.pval[rows]) if name == "pval_adj" else getattr(result, name)[rows]).ravel()
    for name in ("n_clones", "n_cells"):
        table[name] = np.repeat(getattr(result, name)[rows], len(result.genes))
    groupby = result.selection.groupby if result.selection.outcome is None else None
    return Order.of_groups(adata, groupby).rows(_by_score(table, result.score[rows]), "group")


def rate_genes(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The result of :func:`clades.tl.rank_genes_by_rate`, highest ``score`` first within each rate.

    Returns
    -------
    Columns ``source, target, gene, score, slope, correlation, pval, pval_adj`` over clones, and ``n_groups,
    group_correlation, group_pval`` over the groups' means. Clones of a group share one rate, so any gene that marks a
    group can pass the first test; the second asks whether it follows the rate from group to group, and needs three.
    A split culture adds ``arm``.
    """
    result = _store.load(adata, (layout.RATE_GENES, key), RateGenes)
    arm = {} if result.arm is None else {"arm": result.arm}
    table = grid({**arm, "source": result.source, "target": result.target}, {"gene": result.genes})
    for name in ("score", "slope", "correlation", "pval"):
        table[name] = getattr(result, name).ravel()
    table["pval_adj"] = _adjust(result.pval).ravel()
    table["n_groups"] = np.repeat(result.n_groups, len(result.genes))
    table["group_correlation"] = result.group_correlation.ravel()
    table["group_pval"] = special.betainc(table["n_groups"] / 2 - 1, 0.5, 1 - table["group_correlation"] ** 2)
    order = Order.of_states(adata, np.append(result.source, result.target))
    return order.rows(_by_score(table, result.score), "arm source target")


def signature_expression(adata: Data, genes: Any, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The values that :func:`clades.tl.rank_genes` tested, for some genes: ``gene, group, clone, expression``."""
    selection = _store.load(adata, (layout.RANKED_GENES, key), RankedGenes).selection
    chosen = read_cells(adata, selection)
    names = np.array([str(gene) for gene in as_list(genes)], dtype=object)
    values = chosen.values[:, positions("gene", names, chosen.genes)].toarray()
    cells = {"group": chosen.groups[chosen.clone_group[chosen.clone]], "clone": chosen.clones[chosen.clone]}
    table = grid({"gene": names}, cells).assign(expression=values.T.ravel())
    order = Order.of_groups(adata, selection.groupby if selection.outcome is None else None)
    return order.rows(table, "gene group")


def _adjust(pval: Floats) -> Floats:
    from scipy.stats import false_discovery_control

    return false_discovery_control(pval, axis=1)


def _by_score(table: pd.DataFrame, score: Floats) -> pd.DataFrame:
    order = np.argsort(-score, axis=1, kind="stable") + np.arange(len(score))[:, None] * score.shape[1]
    return table.iloc[order.ravel()].reset_index(drop=True)
