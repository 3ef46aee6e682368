from __future__ import annotations

import numpy as np
import pandas as pd

from .. import _store
from .._clones.meta import MetaClones, embed_groups
from .._docs import documented
from .._rates.fit import RateFit
from .._store import layout
from .._store.experiments import stored_mixture, stored_rows
from .._types import Data, Floats, Ints, Labels
from ._described import Order, named


def meta_clones(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """What each meta-clone makes, its size and its stability.

    Returns
    -------
    A row for each meta-clone: ``meta_clone``, ``clones``, ``cells``, ``stability`` and ``description``. That names the
    fates that many of its clones show, and whether they come earlier or later than in the others, such as
    "Meg/Ery, early". Rows are in the order of those fates. Stability is the mean Jaccard
    index with the best match from other starts of the mixture, or when a random 80% of the clones is clustered anew.
    Near 1, the meta-clone is a group of its own; under about 0.6 it is one of many ways to cut a continuum.

    The types of a mixture also have ``weight``, their share of all founders; ``pace_spread``, the log standard
    deviation of their clones' speed; and ``certainty``, the mean probability that their clones are of that type.
    What was fitted is NaN once a meta-clone is merged or split by hand.
    """
    fit, (clones, label, stability) = stored_mixture(adata, key), _stored(adata, key)
    members = _members(adata, key, clones, label)
    table = members.groupby("meta_clone", observed=True).agg(
        clones=("clone", "size"), cells=("cells", "sum"), made_as=("made_as", "first"), parts=("made_as", "nunique")
    )
    shares = members.groupby("made_as")["meta_clone"].nunique()
    intact = (table.pop("parts") == 1) & (table["made_as"].map(shares) == 1)
    made_as = table.pop("made_as")
    for name, values in ({"stability": stability} | ({} if fit is None else _of_types(fit))).items():
        table[name] = np.where(intact, values[made_as], np.nan)
    return _order(adata, key).rows(table.reset_index().astype({"meta_clone": str}), "meta_clone")


def memberships(adata: Data, *, described: bool = False, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Clones × meta-clones: the probability that a clone is of each type. Clusters from Leiden give 0 or 1.

    Columns are in the order of their fates; with ``described`` they read "3: Meg/Ery, early". Renamed meta-clones have
    their new names, and merged ones their sum.
    """
    fit, (clones, label, stability) = stored_mixture(adata, key), _stored(adata, key)
    members, shares = _members(adata, key, clones, label), np.eye(len(stability))[label]
    if fit is not None and fit.types is not None:
        shares = fit.types.memberships.astype(float) @ np.eye(len(stability))[fit.types.group]
    moved = pd.crosstab(members["made_as"], members["meta_clone"], normalize="index")
    shares = shares[members["row"]][:, moved.index] @ moved.to_numpy()
    names = pd.Index(moved.columns.astype(str), name="meta_clone")
    table = pd.DataFrame(shares / shares.sum(axis=1, keepdims=True), pd.Index(members["clone"]), names)
    words = _order(adata, key).words
    table = table[[name for name in words if name in names]]
    return table.rename(columns=lambda name: named(name, words[name])) if described else table


def clone_embedding(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Two coordinates for each clone of a meta-clone. Clones with the same counts lie on one point.

    Returns
    -------
    A row for each clone: ``clone``, ``meta_clone``, ``cells``, ``x``, ``y`` and ``description``.
    """
    fit, (clones, label, _) = stored_mixture(adata, key), _stored(adata, key)
    table = _members(adata, key, clones, label)
    if fit is None:
        places = _store.load(adata, (layout.META_CLONES, key), MetaClones).embedding[table["row"]]
    else:
        places = embed_groups(fit.data.by_time()[table["row"].to_numpy()], table["made_as"].to_numpy())
    table = table.drop(columns=["made_as", "row"]).assign(x=places[:, 0], y=places[:, 1]).astype({"meta_clone": str})
    return _order(adata, key).rows(table, "meta_clone")


@documented
def clone_counts(adata: Data, *, groupby: str | None = None) -> pd.DataFrame:
    """Each clone's sequenced cells by time and state.

    Parameters
    ----------
    %(after_setup)s
    groupby
        A clone-level column, such as ``"meta_clone"``. It is added as ``group``, and clones in no group are left out.

    Returns
    -------
    A row for each count above zero: ``clone``, ``time``, ``state`` and ``cells``. A split culture adds ``arm``, which
    is missing up to the split.
    """
    cells = _store.lineage(adata)
    counts = cells.counts()
    entries = counts.matrix.tocoo()
    library, state = np.divmod(entries.col, len(counts.states))
    table = pd.DataFrame(
        {
            "clone": counts.clones[entries.row],
            "time": counts.library_time[library],
            "state": counts.states[state],
            "cells": _whole_if_possible(entries.data),
        }
    )
    if counts.arms is not None:
        table.insert(1, "arm", np.array([None, *counts.arms.names])[counts.library_dish[library]])
    if groupby is None:
        return Order.of_states(adata, counts.states).rows(table, "clone arm time state")
    if groupby == layout.META_CLONE and groupby not in adata.obs:
        _store.load(adata, layout.META_CLONES, MetaClones)  # its error says what to run
    group, groups = _store.clone_groups(adata, cells, groupby)
    grouped = np.flatnonzero(group[entries.row] >= 0)
    grouped = grouped[np.argsort(group[entries.row[grouped]], kind="stable")]
    table = table.iloc[grouped].reset_index(drop=True)
    table.insert(0, "group", groups[group[entries.row[grouped]]])
    return Order.of_groups(adata, groupby, counts.states).rows(table, "group clone arm time state")


def _order(adata: Data, key: str) -> Order:
    return Order.of_groups(adata, layout.keyed(layout.META_CLONE, key))


def _stored(adata: Data, key: str) -> tuple[Labels, Ints, Floats]:
    """The stored clones, the meta-clone that each was given, and the meta-clones' stability."""
    if (fit := stored_mixture(adata, key)) is None or fit.types is None:
        result = _store.load(adata, (layout.META_CLONES, key), MetaClones)
        return result.clones, result.label, result.stability
    return fit.data.clones, fit.clone_group, fit.types.stability[: len(fit.groups) - 1]


def _of_types(fit: RateFit) -> dict[str, Floats]:
    assert fit.types is not None
    model, known = fit.models[0], fit.clone_group >= 0
    founders, group = model.founders[:-1].sum(axis=1), fit.clone_group[known]
    return {
        "weight": founders / founders.sum(),
        "pace_spread": model.by_group(model.weight * model.spread[:, 1], axis=0),
        "certainty": np.bincount(group, fit.types.memberships[known].max(axis=1)) / np.bincount(group),
    }


def _members(adata: Data, key: str, stored: Labels, label: Ints) -> pd.DataFrame:
    """The stored clones that still have cells, under the names that ``obs`` now gives their meta-clones."""
    cells = _store.lineage(adata)
    counts = cells.counts()
    group, groups = _store.clone_groups(adata, cells, layout.keyed(layout.META_CLONE, key))
    row = stored_rows(stored, counts)
    shown = (row >= 0) & (group >= 0) & (label[row] >= 0)
    return pd.DataFrame(
        {
            "clone": cells.clones[shown],
            "meta_clone": pd.Categorical.from_codes(group[shown], list(groups)),
            "cells": _whole_if_possible(counts.sizes[shown]),
            "made_as": label[row[shown]],
            "row": row[shown],
        }
    )


def _whole_if_possible(cells: np.ndarray) -> np.ndarray:
    return cells.astype(np.int64) if (cells % 1 == 0).all() else cells
