from __future__ import annotations

from dataclasses import asdict
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import _store
from .._checks import counted, listing, one_of, say, whole_number
from .._clones.lineage import Lineage
from .._clones.meta import TRANSFORMS, Clustering, describe
from .._docs import documented
from .._parallel import progress, threads
from .._rates.fit import RateFit
from .._rates.options import FitOptions, usual_start
from .._store import layout
from .._store.experiments import Mixture, read_experiment
from .._types import Data, Ints, Labels, Seed

MAX_TYPES = 30


@documented
def meta_clones(
    adata: Data,
    *,
    method: Literal["mixture", "leiden"] | None = None,
    n_types: int | None = None,
    start_time: float | None = None,
    resolution: float | None = None,
    min_cells: int | None = None,
    min_clones: int | None = None,
    n_neighbors: int | None = None,
    n_pcs: int | None = None,
    transform: Literal["none", "sqrt", "log1p"] | None = None,
    n_resamples: int | None = None,
    n_jobs: int | None = None,
    key_added: str = layout.DEFAULT_KEY,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find the kinds of clone that there are, and give each clone its likeliest one.

    By default a meta-clone is a type of a mixture of branching processes, with its own rates. There may be just one.
    Without a state graph, one is proposed from the state that is seen earliest, and stored.

    Parameters
    ----------
    %(after_setup)s
    method
        ``"mixture"``, or ``"leiden"``: the paper's clustering of the clones' counts, which also divides clones that
        differ only by chance. Giving one of its arguments, from ``resolution`` to ``n_resamples``, selects it.
    n_types
        The number of types of the mixture. By default it is chosen from the data, up to 12.
    start_time
        The time of barcoding, for the mixture. By default 0.
    resolution
        Leiden's resolution (1). Higher values give more meta-clones.
    min_cells
        Clones with fewer sequenced cells (3), over all times, are in no cluster.
    min_clones
        A cluster of fewer clones (15) joins the most similar one.
    n_neighbors, n_pcs
        The size of a clone's neighbourhood (15) and the number of principal components (50), as in scanpy.
    transform
        Applied to the counts first. ``"sqrt"`` and ``"log1p"`` weigh a clone's fates more, and its size less.
    n_resamples
        How often (10) a random 80% of the clones is clustered anew, to score each cluster's stability.
    %(threads)s
    %(key_added)s
    %(rng)s
    %(copy)s

    Notes
    -----
    Writes ``obs["meta_clone"]`` (``obs["meta_clone_<key_added>"]`` for another key): ``"0"``, ``"1"``, ... by
    falling number of clones, and NaN for cells in none. Read the rest with :func:`clades.get.meta_clones`,
    :func:`clades.get.memberships` and :func:`clades.get.clone_embedding`.
    """
    given: dict[str, Any] = {"resolution": resolution, "min_cells": min_cells, "min_clones": min_clones, "n_pcs": n_pcs}
    given |= {"n_neighbors": n_neighbors, "transform": transform, "n_resamples": n_resamples}
    given = {name: value for name, value in given.items() if value is not None}
    adata = adata.copy() if copy else adata
    cells = _store.lineage(adata)
    if cells.founders is not None:
        raise ValueError(
            "These data are totals of groups, not single clones, so there is nothing to cluster. "
            "Pass the column of the groups as `groupby` to `cl.tl.fit_rates`."
        )
    chosen = method or ("leiden" if given or not cells.has_single_clones else "mixture")
    one_of("method", chosen, ("mixture", "leiden"))
    others = {"n_types": n_types, "start_time": start_time} if chosen == "leiden" else given
    if strays := [name for name, value in others.items() if value is not None]:
        raise ValueError(f'`method="{chosen}"` has no use for {listing(strays)}. Leave that out, or change the method.')
    if chosen == "leiden":
        _store_clusters(adata, cells, given, rng, key_added)
        return adata if copy else None
    if not cells.has_single_clones:
        raise ValueError('The mixture needs counts of whole cells. Pass `method="leiden"`.')
    n_types = None if n_types is None else whole_number("n_types", n_types, 1, MAX_TYPES)
    start = _store.read_times(adata, start_time)[0] if start_time is not None else usual_start(cells.times)
    with _store.all_or_nothing(adata), threads(n_jobs):
        is_proposed = ensure_graph(adata, cells)
        options = FitOptions(start_time=float(start), likelihood="clones")
        store_types(adata, cells, options, None, n_types, rng, key_added, is_proposed=is_proposed)
    return adata if copy else None


def ensure_graph(adata: Data, cells: Lineage) -> bool:
    """Store a proposed graph if there is none, and tell whether that was so."""
    from ..pp import state_graph

    if _store.exists(adata, layout.STATE_GRAPH):
        return False
    root = cells.counts().earliest_state()
    state_graph(adata, edges=[] if len(cells.states) == 1 else None, root=root)
    if len(cells.states) > 1:
        say(f"No state graph was given, so one was proposed with {root!r} as its root. See `cl.get.state_graph`.")
    return True


def store_types(
    adata: Data,
    cells: Lineage,
    options: FitOptions,
    n_founders: float | None,
    n_types: int | None,
    rng: Seed,
    key: str,
    *,
    is_proposed: bool = False,
) -> RateFit:
    """Find the types, store them as meta-clones, and return their fit."""
    from .._estimators.clones import SingleClones

    fit = SingleClones().find_types(read_experiment(adata, cells, None, options, n_founders), n_types, rng)
    params = {"method": "mixture", "n_types": n_types, "graph": "proposed" if is_proposed else "given", "rng": rng}
    _save(adata, cells, Mixture(fit), fit.clone_group, fit.groups[:-1], params, key)
    if fit.types is not None and not fit.types.do_starts_agree:
        say("Other starts found other types. `stability` in `cl.get.meta_clones` shows which of these are firm.")
    return fit


def _store_clusters(adata: Data, cells: Lineage, given: dict[str, Any], rng: Seed, key: str) -> None:
    chosen = {**asdict(Clustering()), "n_resamples": 10, **given}
    one_of("transform", chosen["transform"], TRANSFORMS)
    if not isinstance(resolution := chosen["resolution"], Real) or not 0 < float(resolution) < np.inf:
        raise ValueError(f"`resolution` must be a number above zero, such as 1, not {resolution!r}.")
    settings = Clustering(
        min_cells=whole_number("min_cells", chosen["min_cells"], 1),
        min_clones=whole_number("min_clones", chosen["min_clones"], 1),
        n_pcs=whole_number("n_pcs", chosen["n_pcs"], 1, 500),
        n_neighbors=whole_number("n_neighbors", chosen["n_neighbors"], 2, 200),
        resolution=float(resolution),
        transform=chosen["transform"],
    )
    resamples, counts = range(whole_number("n_resamples", chosen["n_resamples"], 0, 1000)), cells.counts()
    by_time = counts.by_time()
    large = by_time.sum(axis=1) >= settings.min_cells
    if large.sum() < settings.min_clones:
        raise ValueError(
            f"Only {large.sum():,} of {counted(len(large), 'clone')} {'has' if large.sum() == 1 else 'have'} at least "
            f"{counted(settings.min_cells, 'cell')}, and a meta-clone needs {settings.min_clones}. "
            "Lower `min_cells` or `min_clones` in "
            "`cl.tl.meta_clones`, or group the clones by a column of your own with "
            "`cl.tl.fit_rates(adata, groupby=...)`."
        )
    result = describe(by_time, counts.clones, settings, progress(resamples, "Scoring stability"), rng)
    of_clone = np.full(len(large), -1)
    of_clone[large] = result.label
    params = {"method": "leiden", **asdict(settings), "n_resamples": len(resamples), "rng": rng}
    _save(adata, cells, result, of_clone, np.arange(len(result.stability)).astype(str), params, key)


def _save(adata: Data, cells: Lineage, record: Any, of_clone: Ints, names: Labels, params: dict, key: str) -> None:
    labels = pd.Categorical.from_codes(np.append(of_clone, -1)[cells.clone], names.tolist())
    obs = {layout.keyed(layout.META_CLONE, key): labels}
    _store.save(adata, (layout.META_CLONES, key), record, params=params, parents=[layout.SETUP], obs=obs)
