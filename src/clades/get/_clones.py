from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _store
from .._checks import one_of, time_positions
from .._clones.fate_counts import require_clones
from .._clones.lineage import Lineage
from .._docs import documented
from .._matrices import as_matrix
from .._store import layout
from .._types import Data, Ints
from ._described import states_in_order

if TYPE_CHECKING:
    from anndata import AnnData


@documented
def clone_adata(
    adata: Data, *, values: Literal["counts", "expression"] = "counts", time: Any = None, layer: str | None = None
) -> AnnData:
    """A new AnnData with a row for each clone, for use with scanpy.

    Parameters
    ----------
    %(after_setup)s
    values
        What ``X`` holds: the clone's cells in each time and state, or their mean expression.
    time
        One sampled time or several whose cells are used. By default all. Clones without cells then are left out.
    layer
        The layer to average, instead of ``X``.

    Returns
    -------
    ``obs`` has ``n_cells``, ``n_times``, ``first_time``, ``last_time``, and each column of labels that is the same
    for all cells of a clone, such as ``meta_clone``, with its colours. For counts, ``var`` has ``time`` and ``state``.
    """
    from anndata import AnnData

    one_of("`values`", values, ("counts", "expression"))
    cells = require_clones(_store.lineage(adata))
    times: Ints = np.arange(len(cells.times))
    if time is not None:
        times = time_positions(_store.read_times(adata, time), cells.times)
    used = np.flatnonzero((cells.clone >= 0) & np.isin(cells.time, times) & (cells.weight > 0))
    if not len(used):
        raise ValueError("No cell of that time has a clone. Choose another `time`.")
    clones, row = np.unique(cells.clone[used], return_inverse=True)
    by_clone = pd.DataFrame({"time": cells.times[cells.time[used]], "cells": cells.weight[used]}).groupby(row)
    obs = by_clone.agg(
        n_cells=("cells", "sum"), n_times=("time", "nunique"), first_time=("time", "min"), last_time=("time", "max")
    )
    if values == "counts":
        matrix, var = _counts(cells, clones, cells.times[times], states_in_order(adata, cells.states))
    else:
        share = cells.weight[used] / obs["n_cells"].to_numpy()[row]
        matrix, var = _means(
            adata, sparse.csr_array((share.astype(np.float32), (row, used)), (len(clones), adata.n_obs)), layer
        )
    labels = _clone_labels(adata, cells.clone, clones)
    obs = obs.assign(**{name: column for name, column in labels.items() if name not in obs})
    result = AnnData(sparse.csr_matrix(matrix, dtype=np.float32), obs=obs.set_axis(cells.clones[clones]), var=var)
    result.uns.update({key: np.array(adata.uns[key]) for key in map(layout.colors, labels) if key in adata.uns})
    return result


def _counts(cells: Lineage, clones: Ints, times: Any, states: list[str]) -> tuple[Any, pd.DataFrame]:
    counts = cells.counts()
    matrix = counts.by_time()[clones]
    var = pd.MultiIndex.from_product([counts.times, counts.states], names=["time", "state"]).to_frame(index=False)
    var.index = pd.Index([f"{time:g}_{state}" for time, state in zip(var["time"], var["state"], strict=True)])
    keep = np.flatnonzero(var["time"].isin(times) & (matrix.sum(axis=0) > 0))
    keep = keep[np.lexsort([pd.Index(states).get_indexer(var["state"].iloc[keep]), var["time"].iloc[keep]])]
    return matrix[:, keep], var.iloc[keep].copy()


def _means(adata: Data, weights: sparse.csr_array, layer: str | None) -> tuple[Any, pd.DataFrame]:
    genes = _store.expression(adata)
    if layer is not None:
        one_of("layer", layer, [name for name in genes.layers if name is not None])
    if not genes.n_vars or (layer is None and genes.X is None):
        raise ValueError("The data has no genes to average. Use `values='counts'`.")
    return weights @ as_matrix(genes.X if layer is None else genes.layers[layer]), genes.var.copy()


def _clone_labels(adata: Data, clone: Ints, clones: Ints) -> dict[str, pd.Categorical]:
    """The columns of labels on which the cells of every clone agree, apart from those of the setup."""
    setup = _store.load(adata, layout.SETUP, _store.Setup)
    tables = {f"{name}:": mod.obs for name, mod in _store.modalities(adata).items()} | {"": adata.obs}
    names = {f"{prefix}{name}" for prefix, table in tables.items() for name in table}
    found = {}
    for name in sorted(names - {setup.clone_key, setup.time_key, setup.state_key}):
        values = _store.column(adata, name)
        if pd.api.types.is_float_dtype(values) or name.partition(":")[2] == setup.clone_key:
            continue
        labels = pd.Categorical(values)
        known = (clone >= 0) & (labels.codes >= 0)
        code = np.full(clone.max() + 1, -1)
        code[clone[known]] = labels.codes[known]
        if known.any() and (code[clone[known]] == labels.codes[known]).all():
            found[name] = pd.Categorical.from_codes(code[clones], dtype=labels.dtype)
    return found
