from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._cells import membership
from .._checks import whole_number
from .._docs import documented
from .._store import layout
from .._store.memberships import N_NEIGHBORS, learn_groups
from .._types import Data, Seed


@documented
def assign_meta_clones(
    adata: Data,
    *,
    groupby: str = layout.META_CLONE,
    use_rep: str | None = None,
    n_neighbors: int = N_NEIGHBORS,
    key_added: str = layout.DEFAULT_KEY,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Give each cell without a meta-clone its probability of belonging to each, from its expression.

    A logistic regression and the cell's neighbours learn from barcoded cells of the same state. Each counts as far as
    it predicts held-out clones, so where expression says nothing, a cell gets the make-up of its state and time.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.meta_clones`, or with a clone-level column of your own.
    groupby
        The column of the groups.
    use_rep
        An embedding in ``obsm``, or ``"X"`` for the 2,000 most variable genes. By default ``X_pca`` or another of a
        usual name, or else the genes; with neither, only state and time are used.
    n_neighbors
        How many neighbours in the embedding vote, at most.
    %(key_added)s
    rng
        Seeds the split of clones into folds.
    %(copy)s

    Notes
    -----
    Writes ``obsm["meta_clone_probabilities"]`` (cells × groups; a barcoded cell has its clone's memberships),
    ``obs["meta_clone_assigned"]`` (the likeliest group) and ``uns["clades"]["assignment"]``. Read them with
    :func:`clades.get.meta_clone_probabilities` and :func:`clades.get.assignment_accuracy`.

    These predict the group that the cell's clone would be put in. A clone too small to show its type may be put in the
    wrong one, so for a mixture, ``obsm["type_probabilities"]`` holds the chance of truly being of each type. It is
    learned from the clones' memberships, and fate probabilities and the CellRank kernel use it.
    """
    adata = adata.copy() if copy else adata
    whole_number("n_neighbors", n_neighbors, 1, 500)
    cells = _store.lineage(adata)
    group, groups, use_rep, (learned, *of_types) = learn_groups(adata, cells, groupby, use_rep, n_neighbors, rng)
    own, time = group[learned.tested], cells.time[learned.tested]

    def tally(values: Any) -> np.ndarray:
        table = np.zeros((len(cells.times) + 1, len(groups)), dtype=np.result_type(values, np.int64))
        np.add.at(table, (time, own), values)
        return table[:-1]  # the last row took the cells without a time

    guesses = learned.held_out, learned.baseline
    right = (guess.argmax(axis=1) == own for guess in guesses)
    loss, baseline_loss = (-np.log(guess[np.arange(len(own)), own]) for guess in guesses)
    scores = map(tally, (1, *right, learned.held_out.max(axis=1), baseline_loss - loss, loss))
    fields = {layout.META_CLONE_PROBABILITIES: learned.probabilities}
    for types in of_types:
        learned.probabilities[group >= 0] = types.probabilities[group >= 0]
        fields[layout.TYPE_PROBABILITIES] = types.probabilities
    likeliest = np.where(group >= 0, group, learned.probabilities.argmax(axis=1))
    _store.save(
        adata,
        (layout.ASSIGNMENT, key_added),
        membership.Assignment(groupby, groups, use_rep, cells.times, *scores),
        params={"groupby": groupby, "use_rep": use_rep, "n_neighbors": n_neighbors, "rng": rng},
        parents=[layout.SETUP, layout.META_CLONES] if groupby == layout.META_CLONE else [layout.SETUP],
        columns=[groupby],
        obs={layout.keyed(layout.ASSIGNED_META_CLONE, key_added): pd.Categorical.from_codes(likeliest, groups)},
        obsm={layout.keyed(field, key_added): values for field, values in fields.items()},
    )
    return adata if copy else None
