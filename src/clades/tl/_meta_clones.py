from __future__ import annotations

from dataclasses import asdict
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from .. import _store
from .._checks import one_of, whole_number
from .._clones.meta import TRANSFORMS, Clustering, describe
from .._parallel import progress
from .._store import layout
from .._types import Data, Seed


def meta_clones(
    adata: Data,
    *,
    resolution: float = 1.0,
    min_cells: int = 3,
    min_clones: int = 15,
    n_neighbors: int = 15,
    n_pcs: int = 50,
    transform: Literal["none", "sqrt", "log1p"] = "none",
    n_resamples: int = 10,
    key_added: str = layout.DEFAULT_KEY,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Group clones that made similar numbers of cells, of each state at each time, into meta-clones.

    The clones × (time, state) counts go through PCA, a neighbour graph and Leiden clustering. Clones with the same
    counts always share a meta-clone, and the order of the cells does not matter.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    resolution
        Leiden's resolution. Higher values give more meta-clones.
    min_cells
        Clones with fewer sequenced cells, over all times, are in no meta-clone.
    min_clones
        A cluster of fewer clones joins the most similar one.
    n_neighbors, n_pcs
        The size of a clone's neighbourhood and the number of principal components, as in scanpy.
    transform
        Applied to the counts first. ``"sqrt"`` and ``"log1p"`` weigh a clone's fates more, and its size less.
    n_resamples
        How often a random 80% of the clones is clustered anew, to score each meta-clone's stability.
    key_added
        The name of this result.
    rng
        Seed or generator.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``obs["meta_clone"]`` (``obs["meta_clone_<key_added>"]`` for another key): ``"0"``, ``"1"``, ... by
    falling number of clones, and NaN for cells in none. Writes the embedding and stability to
    ``uns["clades"]["meta_clones"]``; read them with :func:`clades.get.clone_embedding` and
    :func:`clades.get.meta_clones`.
    """
    one_of("transform", transform, TRANSFORMS)
    if not isinstance(resolution, Real) or not 0 < resolution < np.inf:
        raise ValueError(f"`resolution` must be a number above zero, such as 1, not {resolution!r}.")
    settings = Clustering(
        min_cells=whole_number("min_cells", min_cells, 1),
        min_clones=whole_number("min_clones", min_clones, 1),
        n_pcs=whole_number("n_pcs", n_pcs, 1, 500),
        n_neighbors=whole_number("n_neighbors", n_neighbors, 2, 200),
        resolution=float(resolution),
        transform=transform,
    )
    resamples = range(whole_number("n_resamples", n_resamples, 0, 1000))
    adata = adata.copy() if copy else adata
    cells = _store.lineage(adata)
    counts = cells.counts()
    if counts.totals:
        raise ValueError(
            "These data are totals of groups, not single clones, so there is nothing to cluster. "
            "Pass the column of the groups as `groupby` to `cl.tl.fit_rates`."
        )
    by_time = counts.by_time()
    large = by_time.sum(axis=1) >= min_cells
    if large.sum() < min_clones:
        raise ValueError(
            f"Only {large.sum():,} of {len(large):,} clones have at least {min_cells} cells, and a meta-clone needs "
            f"{min_clones}. Lower `min_cells` or `min_clones` in `cl.tl.meta_clones`, or group the clones by a column "
            "of your own with `cl.tl.fit_rates(adata, groupby=...)`."
        )

    result = describe(by_time, counts.clones, settings, progress(resamples, "Scoring stability"), rng)
    of_clone = np.full(len(large) + 1, -1)  # the last entry serves the cells without a clone
    of_clone[np.flatnonzero(large)] = result.label
    labels = pd.Categorical.from_codes(of_clone[cells.clone], [str(i) for i in range(len(result.stability))])
    _store.save(
        adata,
        (layout.META_CLONES, key_added),
        result,
        params={**asdict(settings), "n_resamples": n_resamples, "rng": rng},
        parents=[layout.SETUP],
        obs={layout.keyed(layout.META_CLONE, key_added): labels},
    )
    return adata if copy else None
