"""What the prediction tools read from an AnnData: a matrix, times and clone sequences."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _matrices, _store
from .._checks import as_list, listing, one_of, time_positions, unknown
from .._clones.labels import encode, is_no_clone
from .._clones.lineage import Lineage
from .._matrices import Matrix
from .._sequence.records import Source
from .._sequence.sequences import Sequences, build_sequences
from .._store import layout
from .._types import Data, Floats, Ints, Labels

MAX_FOLDS = 20
MAX_INPUT_TIMES = 20


def read_source(adata: Data, use_rep: str | None, layer: str | None, preprocessing: str) -> tuple[Source, Matrix]:
    """The matrix to train on, transformed, and its description."""
    one_of("preprocessing", preprocessing, _matrices.PREPROCESSING)
    if use_rep is not None and layer is not None:
        raise ValueError("Pass `use_rep` for an embedding or `layer` for genes, not both.")
    use_rep = None if use_rep == "X" else use_rep
    matrix, names, scale = _read_matrix(adata, use_rep, layer)
    return Source(names, use_rep, layer, scale, preprocessing), _matrices.transform(matrix, scale, preprocessing)


def read_like(
    adata: Data, source: Source, needed: Ints, *, layer: str | None, missing_genes: str | None
) -> tuple[Matrix, Ints]:
    """The matrix as a trained model expects it, matched by name, and which of its ``needed`` columns are absent.

    ``missing_genes`` is None where the caller has no such option.
    """
    if missing_genes is not None:
        one_of("missing_genes", missing_genes, ("error", "mean"))
    if layer is None and source.layer is not None and source.layer in _store.expression(adata).layers:
        layer = source.layer
    matrix, names, scale = _read_matrix(adata, source.use_rep, layer)
    if source.use_rep is not None and len(names) != len(source.names):
        raise ValueError(
            f"The number of columns of {source.use_rep!r} was {len(source.names)} in training, but is now "
            f"{len(names)}. Project the cells into the embedding that the model was trained on."
        )
    both_normalised = source.preprocessing == "normalize" and scale in _matrices.UNLOGGED
    if scale != source.scale and not both_normalised:
        raise ValueError(
            f"The model was trained on {_matrices.SCALE_WORDS[source.scale]}, but {_place(None, layer)} now holds "
            f"{_matrices.SCALE_WORDS[scale]}. Give it the same kind of values (see `layer`), or train it again."
        )
    at = pd.Index(names).get_indexer(pd.Index(source.names))
    absent = needed[at[needed] < 0]
    few = 2 * len(absent) <= len(needed)
    if len(absent) and not (few and missing_genes == "mean"):
        mend = 'or apply it with `missing_genes="mean"`' if few and missing_genes else "and check `var_names`"
        raise ValueError(
            f"{len(absent):,} of the model's {len(needed):,} genes {'is' if len(absent) == 1 else 'are'} missing: "
            f"{listing(source.names[absent], 5)}. Train the model on the genes that both data sets have, {mend}."
        )
    matrix = _matrices.transform(matrix, scale, source.preprocessing)
    if np.array_equal(at, np.arange(len(names))):
        return matrix, absent
    return matrix[:, at.clip(min=0)], absent


def read_sequences(adata: Data, tags: Iterable[str] | None) -> tuple[Lineage, Sequences, Labels]:
    """The cells, their sequences, and the columns of nested tags, outermost first."""
    setup, cells = _store.load(adata, layout.SETUP, _store.Setup), _store.lineage(adata)
    if setup.count_key is not None or setup.founders_key is not None:
        raise ValueError(
            "Prediction needs one row for each cell, but these rows are counts of cells (`count_key` or "
            "`founders_key` in `cl.pp.setup`). Use the AnnData that holds the single cells."
        )
    keys = list(dict.fromkeys([] if tags is None else as_list(tags)))
    keys = keys if setup.clone_key in keys else [setup.clone_key, *keys]
    codes = [(cells.clone, cells.clones) if key == setup.clone_key else _tag(adata, key, cells) for key in keys]
    if not any(len(labels) for _, labels in codes):
        raise ValueError(f"None of these cells has a clone in {listing(keys)}.")
    return cells, build_sequences(codes, cells.time), np.array(keys, dtype=object)


def sampled_times(adata: Data, times: Any, sampled: Floats) -> Ints:
    """``input_positions`` of times as the user gave them."""
    return input_positions(_store.read_times(adata, times), sampled)


def input_positions(times: Floats, sampled: Floats) -> Ints:
    """Where the input times stand among the sampled ones, ascending."""
    at = np.unique(time_positions(times, sampled))
    if not 1 <= len(at) <= MAX_INPUT_TIMES:
        raise ValueError(f"`times` must name from 1 to {MAX_INPUT_TIMES} of the times {listing(sampled)}.")
    return at


def model_steps(times: Floats, sampled: Floats) -> Ints:
    """Where a trained model's times stand among the sampled ones. One that was not sampled gets a place past them."""
    same = np.isclose(times[:, None], sampled)
    if not same.any():
        raise ValueError(f"The model reads cells of time {listing(times)}, but these are of time {listing(sampled)}.")
    return np.where(same.any(axis=1), same.argmax(axis=1), len(sampled) + np.arange(len(times)))


def single_time(adata: Data, name: str, time: Any) -> float:
    """An argument that names one time, as a number."""
    values = _store.read_times(adata, time)
    if len(values) != 1:
        raise ValueError(f"`{name}` must be one time, not {time!r}.")
    return float(values[0])


def _tag(adata: Data, key: str, cells: Lineage) -> tuple[Ints, Labels]:
    """A tag that two samples share names two clones."""
    code, labels = encode(_store.column(adata, key), is_no_clone, natural=False)
    if len(cells.samples) == 1:
        return code, labels
    return np.where(code >= 0, cells.sample * len(labels) + code, -1), (cells.samples[:, None] + ":" + labels).ravel()


def _place(use_rep: str | None, layer: str | None) -> str:
    return f"`obsm[{use_rep!r}]`" if use_rep is not None else "`X`" if layer is None else f"`layers[{layer!r}]`"


def _read_matrix(adata: Data, use_rep: str | None, layer: str | None) -> tuple[Matrix, Labels, str]:
    holder = _store.expression(adata)
    if use_rep is not None:
        embeddings = {**dict.fromkeys(holder.obsm, holder), **dict.fromkeys(adata.obsm, adata)}
        if use_rep not in embeddings:
            raise ValueError(unknown("`obsm` entry", use_rep, embeddings))
        values = embeddings[use_rep].obsm[use_rep]
    elif layer is not None and layer not in holder.layers:
        raise ValueError(unknown("layer", layer, [name for name in holder.layers if name]))
    else:
        values = holder.X if layer is None else holder.layers[layer]
        if values is None or not holder.n_vars:
            others = f", or pass `use_rep=` one of {listing(holder.obsm)}" if len(holder.obsm) else ""
            raise ValueError(f"There are no genes in `X`. Use data with expression{others}.")
    values = _matrices.in_memory(values)
    matrix = _matrices.as_matrix(values if sparse.issparse(values) else np.asarray(values).reshape(adata.n_obs, -1))
    scale = _matrices.scale_of(matrix, _place(use_rep, layer))
    if use_rep is not None:
        return matrix, np.array([f"{use_rep}_{i + 1}" for i in range(matrix.shape[1])], dtype=object), "embedding"
    if len(twice := holder.var_names[holder.var_names.duplicated()].unique()):
        raise ValueError(
            f"Genes are matched by name, but there is more than one {listing(twice, 3)}. "
            "Run `adata.var_names_make_unique()`."
        )
    return matrix, holder.var_names.to_numpy(dtype=object), scale
