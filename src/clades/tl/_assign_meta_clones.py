from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching import membership
from .._checks import whole_number
from .._clones.labels import encode
from .._clones.lineage import Lineage
from .._store import layout
from .._store.embeddings import find_embedding
from .._types import Data, Floats, Ints, Labels, Seed

MAX_GROUPS = 500


def assign_meta_clones(
    adata: Data,
    *,
    groupby: str = layout.META_CLONE,
    use_rep: str | None = None,
    n_neighbors: int = 30,
    key_added: str = layout.DEFAULT_KEY,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Give each cell without a meta-clone its probability of belonging to each, from its neighbours in expression.

    Neighbours are grouped cells of the same state and time. Their votes are blended with the make-up of that state
    and time, at the weight that best predicts held-out clones, so uninformative expression gives no false certainty.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.meta_clones`, or with a clone-level column of your own.
    groupby
        The column of the groups.
    use_rep
        The ``obsm`` embedding in which to find neighbours. By default ``X_pca`` or another of a usual name; with
        none, only state and time are used.
    n_neighbors
        How many neighbours vote, at most.
    key_added
        The name of this result.
    rng
        Seeds the split of clones into folds.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``obsm["meta_clone_probabilities"]`` (cells × groups; 1 for a cell's own group where that is known),
    ``obs["meta_clone_assigned"]`` (the likeliest group) and ``uns["clades"]["assignment"]``. Read them with
    :func:`clades.get.meta_clone_probabilities` and :func:`clades.get.assignment_accuracy`.
    """
    adata = adata.copy() if copy else adata
    whole_number("n_neighbors", n_neighbors, 1, 500)
    record, probabilities = _compute(adata, _store.lineage(adata), groupby, use_rep, n_neighbors, rng)
    likeliest = pd.Categorical.from_codes(probabilities.argmax(axis=1), record.groups)
    _store.save(
        adata,
        (layout.ASSIGNMENT, key_added),
        record,
        params={"groupby": groupby, "use_rep": record.use_rep, "n_neighbors": n_neighbors, "rng": rng},
        parents=[layout.SETUP, layout.META_CLONES] if groupby == layout.META_CLONE else [layout.SETUP],
        columns=[groupby],
        obs={layout.keyed(layout.ASSIGNED_META_CLONE, key_added): likeliest},
        obsm={layout.keyed(layout.META_CLONE_PROBABILITIES, key_added): probabilities},
    )
    return adata if copy else None


def _compute(
    adata: Data, cells: Lineage, groupby: str, use_rep: str | None, n_neighbors: int, rng: Seed
) -> tuple[membership.Assignment, Floats]:
    """The record of an assignment, and its cells × groups probabilities."""
    group, groups = cell_groups(adata, cells, groupby)
    if not 1 <= len(groups) <= MAX_GROUPS:
        raise ValueError(f"The clones have {len(groups):,} values in {groupby!r}; from 1 to {MAX_GROUPS} are needed.")
    use_rep, points = find_embedding(adata, use_rep)
    known = membership.Cells(group, cells.clone, cells.time, cells.state, points, len(groups))
    probabilities, weight, tested, held_out, prior = membership.assign(known, n_neighbors, np.random.default_rng(rng))

    def tally(values: Any) -> np.ndarray:
        table = np.zeros((len(cells.times) + 1, len(groups)), dtype=np.result_type(values, np.int64))
        np.add.at(table, (cells.time[tested], group[tested]), values)
        return table[:-1]  # the last row took the cells without a time

    scores = (1, held_out.argmax(axis=1) == group[tested], prior.argmax(axis=1) == group[tested], held_out.max(axis=1))
    return membership.Assignment(groupby, groups, use_rep, weight, cells.times, *map(tally, scores)), probabilities


def cell_groups(adata: Data, cells: Lineage, groupby: str, groups: Labels | None = None) -> tuple[Ints, Labels]:
    """Each cell's place in ``groups`` (by default those that have clones) or -1: its own value, else its clone's."""
    clone_group, with_clones = _store.clone_groups(adata, cells, groupby)
    groups = with_clones if groups is None else groups
    code, labels = encode(_store.column(adata, groupby))
    own, of_clone = (np.append(pd.Index(groups).get_indexer(names), -1) for names in (labels, with_clones))
    return np.where(code >= 0, own[code], of_clone[np.append(clone_group, -1)[cells.clone]]), groups
