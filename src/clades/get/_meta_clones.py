from __future__ import annotations

import numpy as np
import pandas as pd

from .. import _store
from .._clones.lineage import Lineage
from .._clones.meta import MetaClones
from .._store import layout
from .._types import Data


def meta_clones(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The size and stability of each meta-clone.

    Returns
    -------
    A row for each meta-clone: ``meta_clone``, ``clones``, ``cells`` and ``stability``. Stability is the mean Jaccard
    index with the best match when a random 80% of the clones is clustered anew. Near 1, the meta-clone is a group of
    its own; under about 0.6 it is one of many ways to cut a continuum. It is NaN once a meta-clone is merged or
    split by hand.
    """
    result, clones = _clustered(adata, key)
    table = clones.groupby("meta_clone", observed=True).agg(
        clones=("clone", "size"), cells=("cells", "sum"), made_as=("made_as", "first"), parts=("made_as", "nunique")
    )
    shares = clones.groupby("made_as")["meta_clone"].nunique()
    intact = (table.pop("parts") == 1) & (table["made_as"].map(shares) == 1)
    table["stability"] = np.where(intact, result.stability[table.pop("made_as")], np.nan)
    return table.reset_index().astype({"meta_clone": str})


def clone_embedding(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Two coordinates for each clustered clone. Clones with the same counts lie on one point.

    Returns
    -------
    A row for each clone: ``clone``, ``meta_clone``, ``cells``, ``x`` and ``y``.
    """
    return _clustered(adata, key)[1].drop(columns="made_as").astype({"meta_clone": str})


def clone_counts(adata: Data, *, groupby: str | None = None) -> pd.DataFrame:
    """Each clone's sequenced cells by time and state.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    groupby
        A clone-level column, such as ``"meta_clone"``. It is added as ``group``, and clones in no group are left out.

    Returns
    -------
    A row for each count above zero: ``clone``, ``time``, ``state`` and ``cells``.
    """
    cells = _store.lineage(adata)
    counts = cells.counts()
    entries = counts.by_time().tocoo()
    time, state = np.divmod(entries.col, len(counts.states))
    table = pd.DataFrame(
        {
            "clone": counts.clones[entries.row],
            "time": counts.times[time],
            "state": counts.states[state],
            "cells": _whole_if_possible(entries.data),
        }
    )
    if groupby is None:
        return table
    if groupby == layout.META_CLONE and groupby not in adata.obs:
        _store.load(adata, layout.META_CLONES, MetaClones)  # its error says what to run
    group, groups = _store.clone_groups(adata, cells, groupby)
    grouped = np.flatnonzero(group[entries.row] >= 0)
    grouped = grouped[np.argsort(group[entries.row[grouped]], kind="stable")]
    table = table.iloc[grouped].reset_index(drop=True)
    table.insert(0, "group", groups[group[entries.row[grouped]]])
    return table


def _clustered(adata: Data, key: str) -> tuple[MetaClones, pd.DataFrame]:
    """The clustered clones that still have cells, under the names that ``obs`` now gives their meta-clones."""
    result = _store.load(adata, (layout.META_CLONES, key), MetaClones)
    cells = _store.lineage(adata)
    counts = cells.counts()
    group, groups = _store.clone_groups(adata, cells, layout.keyed(layout.META_CLONE, key))
    row = _stored_rows(result, cells, counts.samples[counts.clone_sample])
    shown = (row >= 0) & (group >= 0)
    table = pd.DataFrame(
        {
            "clone": cells.clones[shown],
            "meta_clone": pd.Categorical.from_codes(group[shown], list(groups)),
            "cells": _whole_if_possible(counts.sizes[shown]),
            "x": result.embedding[row[shown], 0],
            "y": result.embedding[row[shown], 1],
            "made_as": result.label[row[shown]],
        }
    )
    return result, table


def _stored_rows(result: MetaClones, cells: Lineage, samples: np.ndarray) -> np.ndarray:
    """A clone's name has its sample in front only while another sample shares it, which subsetting can end."""
    stored = pd.Index(result.clones)
    plain = stored.get_indexer(cells.clones)
    return np.where(plain >= 0, plain, stored.get_indexer(samples + ":" + cells.clones))


def _whole_if_possible(cells: np.ndarray) -> np.ndarray:
    return cells.astype(np.int64) if (cells % 1 == 0).all() else cells
