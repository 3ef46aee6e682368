from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from .. import _matrices, _store
from .._checks import as_list, positions, time_positions, unknown
from .._signatures.records import RankedGenes, RateGenes, Selection
from .._store import layout
from .._types import Data, Floats, Ints, Labels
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
    return _by_score(table, result.score[rows])


def rate_genes(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The result of :func:`clades.tl.rank_genes_by_rate`, highest ``score`` first within each rate.

    Returns
    -------
    Columns ``source, target, gene, score, slope, correlation, pval, pval_adj`` over clones, and ``n_groups,
    group_correlation, group_pval`` over the groups' means. Clones of a group share one rate, so any gene that marks a
    group can pass the first test; the second asks whether it follows the rate from group to group, and needs three.
    """
    result = _store.load(adata, (layout.RATE_GENES, key), RateGenes)
    table = grid({"source": result.source, "target": result.target}, {"gene": result.genes})
    for name in ("score", "slope", "correlation", "pval"):
        table[name] = getattr(result, name).ravel()
    table["pval_adj"] = _adjust(result.pval).ravel()
    table["n_groups"] = np.repeat(result.n_groups, len(result.genes))
    table["group_correlation"] = result.group_correlation.ravel()
    table["group_pval"] = special.betainc(table["n_groups"] / 2 - 1, 0.5, 1 - table["group_correlation"] ** 2)
    return _by_score(table, result.score)


def signature_expression(adata: Data, genes: Any, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The values that :func:`clades.tl.rank_genes` tested, for some genes: ``gene, group, clone, expression``."""
    selection = _store.load(adata, (layout.RANKED_GENES, key), RankedGenes).selection
    chosen = read_cells(adata, selection)
    names = np.array([str(gene) for gene in as_list(genes)], dtype=object)
    values = chosen.values[:, positions("gene", names, chosen.genes)].toarray()
    cells = {"group": chosen.groups[chosen.clone_group[chosen.clone]], "clone": chosen.clones[chosen.clone]}
    return grid({"gene": names}, cells).assign(expression=values.T.ravel())


@dataclass(frozen=True)
class ChosenCells:
    """The grouped cells of one state and time, with their logged expression."""

    selection: Selection
    values: sparse.csr_array
    genes: Labels
    clone: Ints  # by cell, coded without gaps
    clones: Labels
    clone_group: Ints
    groups: Labels


def read_cells(adata: Data, selection: Selection) -> ChosenCells:
    """The cells that ``selection`` names. Where its ``scale`` is empty, the kind of values is found out."""
    cells = _store.lineage(adata)
    clone_group, groups = _store.clone_groups(adata, cells, selection.groupby)
    state = positions("state", selection.state, cells.states)[0]
    time = time_positions(np.array([selection.time]), cells.times)[0]
    rows = np.flatnonzero(
        (cells.state == state) & (cells.time == time) & (np.append(clone_group, -1)[cells.clone] >= 0)
    )
    if not len(rows):
        raise ValueError(
            f"No cell of {selection.state!r} at time {selection.time:g} has both a clone and a value in "
            f"{selection.groupby!r}. Choose another `state` or `time`."
        )
    selection, values, genes = _logged(adata, selection, rows)
    clones, clone = np.unique(cells.clone[rows], return_inverse=True)
    return ChosenCells(selection, values, genes, clone, cells.clones[clones], clone_group[clones], groups)


def _logged(adata: Data, selection: Selection, rows: Ints) -> tuple[Selection, sparse.csr_array, Labels]:
    holder, layer = _store.expression(adata), selection.layer
    if layer is not None and layer not in holder.layers:
        raise ValueError(unknown("layer", layer, [name for name in holder.layers if name]))
    source = holder.raw if selection.use_raw else holder
    if source is None:
        raise ValueError("`use_raw=True`, but there is no `adata.raw`. Leave it out, or name a `layer`.")
    stored = source.X if layer is None else holder.layers[layer]
    if stored is None or not source.n_vars:
        raise ValueError("There are no genes in `X`. Gene signatures need data with expression.")
    where = "`raw.X`" if selection.use_raw else "`X`" if layer is None else f"`layers[{layer!r}]`"
    pieces = [sparse.csr_array(_matrices.as_matrix(stored[some])) for some in _batches(stored, rows)]
    values = sparse.vstack(pieces, format="csr")
    found = _matrices.scale_of(values, where)
    if found == "scaled":
        if layer is None and not selection.use_raw and holder.raw is not None:
            return _logged(adata, replace(selection, use_raw=True), rows)
        raise ValueError(
            f"{where} holds {_matrices.SCALE_WORDS[found]}, from which no fold change follows. "
            "Pass the `layer` that holds counts or logged values."
        )
    values = values.astype(float)
    depth = np.maximum(values.sum(axis=1), 1e-9)
    if found == "logged" and np.ptp(depth) < 1e-4 * depth.max():
        found = "normalised"  # too shallow to pass 20, but logging would have made the totals differ
    scale = selection.scale or found
    if scale in _matrices.UNLOGGED:
        values = (sparse.diags_array(np.median(depth) / depth) @ values).log1p()
    elif base := holder.uns.get("log1p", {}).get("base"):
        values = values * np.log(base)
    return replace(selection, scale=scale), values, source.var_names.to_numpy(dtype=object)


def _batches(stored: Any, rows: Ints) -> list[Ints]:
    return [rows] if sparse.issparse(stored) else list(_matrices.batches(rows, stored.shape[1]))


def _adjust(pval: Floats) -> Floats:
    from scipy.stats import false_discovery_control

    return false_discovery_control(pval, axis=1)


def _by_score(table: pd.DataFrame, score: Floats) -> pd.DataFrame:
    order = np.argsort(-score, axis=1, kind="stable") + np.arange(len(score))[:, None] * score.shape[1]
    return table.iloc[order.ravel()].reset_index(drop=True)
