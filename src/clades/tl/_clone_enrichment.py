from __future__ import annotations

from typing import Any

import numpy as np

from .. import _store
from .._checks import positions
from .._clones.labels import as_text
from .._comparing.enrichment import enrichment
from .._docs import documented
from .._parallel import seeds, threads
from .._store import layout
from .._store.cells import require_arms
from .._store.fits import load_whole_fit
from .._types import Data, Seed
from ._fit_rates import fit_rates
from ._meta_clones import ensure_graph


@documented
def clone_enrichment(
    adata: Data,
    *,
    reference: Any,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Test which clones do better or worse in an arm than the typical clone does.

    A clone's few cells fall unevenly at the split, and then drift. So each clone is set against clones that are
    simulated from the fit, in which all answer the treatment alike. A drug that slows every clone singles out none.

    Parameters
    ----------
    adata
        Data after :func:`clades.pp.arms`. :func:`clades.tl.fit_rates` is run if it is missing.
    reference
        The arm that the others are compared with, such as the untreated one.
    %(threads)s
    %(rng)s
    key, key_added
        The name of the fit, and of this result (by default the same).
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["clone_enrichment"]``; read it with :func:`clades.get.clone_enrichment`.
    """
    adata = adata.copy() if copy else adata
    cells = _store.lineage(adata)
    control = int(positions("arm", [as_text(reference)], (arms := require_arms(cells)).names)[0])
    if len(arms.names) < 2:
        raise ValueError(f"Only the arm {arms.names[0]!r} is left, so there is nothing to compare it with.")
    with _store.all_or_nothing(adata), threads(n_jobs):
        if key == layout.DEFAULT_KEY and not _store.exists(adata, layout.RATES):
            ensure_graph(adata, cells)
            fit_rates(adata, start_time=min(0, cells.times[0]), n_jobs=n_jobs, rng=rng)
        result = enrichment(load_whole_fit(adata, key), control, np.random.default_rng(seeds(rng, 1)[0]))
        ref, params = (layout.CLONE_ENRICHMENT, key_added or key), {"reference": reference, "rng": rng, "key": key}
        _store.save(adata, ref, result, params=params, parents=[(layout.RATES, key)])
    return adata if copy else None
