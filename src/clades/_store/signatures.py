"""The cells whose genes are ranked, and the groups of their clones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import _matrices
from .._checks import positions, time_positions, unknown
from .._clones.lineage import Lineage
from .._sequence.outcomes import CLASSES, growth_labels
from .._signatures.ranking import ChosenCells
from .._signatures.records import Selection
from .._types import Data, Ints, Labels
from .cells import arm_cells, clone_groups, expression, lineage


def read_cells(adata: Data, selection: Selection) -> ChosenCells:
    """The cells that ``selection`` names. Where its ``scale`` is empty, the kind of values is found out."""
    cells = lineage(adata)
    state = positions("state", selection.state, cells.states)[0]
    time = time_positions(np.array([selection.time]), cells.times)[0]
    chosen = (cells.state == state) & (cells.time == time)
    if selection.outcome is not None:
        clone_group, groups = _outcomes(cells, selection.outcome, selection.arm, time)
    else:
        clone_group, groups = clone_groups(adata, cells, selection.groupby)
        chosen &= True if selection.arm is None else arm_cells(cells, selection.arm)
    rows = np.flatnonzero(chosen & (np.append(clone_group, -1)[cells.clone] >= 0))
    if not len(rows):
        raise ValueError(
            f"No cell of {selection.state!r} at time {selection.time:g} has both a clone and a value in "
            f"{selection.outcome or selection.groupby!r}. Choose another `state` or `time`."
        )
    selection, values, genes = _logged(adata, selection, rows)
    clones, clone = np.unique(cells.clone[rows], return_inverse=True)
    return ChosenCells(selection, values, genes, clone, cells.clones[clones], clone_group[clones], groups)


def _outcomes(cells: Lineage, outcome: str, arm: str | None, time: int) -> tuple[Ints, Labels]:
    """What each clone that has cells at ``time`` had come to when its arm, or the culture, was last sampled."""
    is_late = (cells.time > time) & (True if arm is None else arm_cells(cells, arm))
    if not is_late.any():
        raise ValueError(f"No cells were sampled after time {cells.times[time]:g}. Choose an earlier `time`.")
    is_late &= (cells.time == cells.time[is_late].max()) & (cells.clone >= 0)
    n = len(cells.clones)
    if outcome == "fate":
        known = is_late & (cells.state >= 0)
        votes = sparse.coo_array(
            (cells.weight[known], (cells.clone[known], cells.state[known])), (n, len(cells.states))
        )
        is_most = (counts := votes.toarray()) == counts.max(axis=1, keepdims=True)
        return np.where((is_most.sum(axis=1) == 1) & counts.any(axis=1), is_most.argmax(axis=1), -1), cells.states
    is_early = (cells.time == time) & (cells.clone >= 0)
    early, late = (np.bincount(cells.clone[some], minlength=n) for some in (is_early, is_late))
    label = growth_labels(outcome, early, late, cells.counts().clone_sample)
    return label, np.array(CLASSES[outcome], dtype=object)


def _logged(adata: Data, selection: Selection, rows: Ints) -> tuple[Selection, sparse.csr_array, Labels]:
    holder, layer = expression(adata), selection.layer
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
