"""The same summaries of real and of simulated clones, so that they can be set side by side."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._clones.lineage import CloneCounts
from .._types import Floats, Ints


def fate_shares(clones: CloneCounts, group: Ints, n_groups: int) -> Floats:
    """Arms × (groups, then all clones) × states: the share of clones with a cell in that state, at any time."""
    members = np.vstack([group == np.arange(n_groups)[:, None], clones.sizes > 0]).astype(float)
    shares = []
    for arm in range(clones.n_arms):
        by_state = np.kron(clones.libraries_of(arm)[:, None], np.eye(len(clones.states)))
        shares.append(
            members
            @ (clones.matrix @ by_state > 0)
            / np.where(members.any(axis=1), members.sum(axis=1), np.nan)[:, None]
        )
    return np.array(shares)


def size_shares(clones: CloneCounts, group: Ints, n_groups: int) -> pd.DataFrame:
    """The share of clones with each number of cells at each time. ``group`` counts on through the arms."""
    sizes = clones.matrix @ np.repeat(np.eye(len(clones.library_time)), len(clones.states), axis=0)
    is_sampled = (clones.clone_sample[:, None] == clones.library_sample) & (clones.sizes > 0)[:, None]
    tables = []
    for arm in range(clones.n_arms):
        clone, library = np.nonzero(is_sampled & clones.libraries_of(arm))
        rows = pd.DataFrame(
            {"time": clones.library_time[library], "size": np.rint(sizes[clone, library]).astype(np.int64)}
        )
        first = arm * (n_groups + 1)
        tables += [rows.assign(group=first + group[clone])[group[clone] >= 0], rows.assign(group=first + n_groups)]
    shares = pd.concat(tables).groupby(["group", "time"])["size"].value_counts(normalize=True)
    return shares.rename("share").reset_index()
