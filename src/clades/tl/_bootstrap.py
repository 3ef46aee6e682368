from __future__ import annotations

from typing import Literal

import numpy as np

from .. import _store
from .._checks import one_of, warn, whole_number
from .._docs import documented
from .._estimators import Resampling, estimator
from .._parallel import threads
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.resampling import Replicates
from .._store import layout
from .._store.fits import load_whole_fit
from .._types import Data, Seed

MAX_STORED_RATES = 5 * 10**8


@documented
def bootstrap(
    adata: Data,
    *,
    n_boot: int = 200,
    method: Literal["clones", "entries"] | None = None,
    replicate_key: str | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
    device: str = "cpu",
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Put intervals on every rate and trajectory of a fit.

    They carry the noise between clones, and the uncertainty of their types, of the founders and of the shrinkage: a
    rate that the data cannot determine gets a wide interval.

    Parameters
    ----------
    %(after_fit)s
    n_boot
        The number of replicates.
    method
        Resample ``"clones"``, or the ``"entries"`` of each group's table as the paper does for a fit to totals
        (Eq. 8). By default clones, unless only group totals exist.
    replicate_key
        An ``obs`` column of mice, wells or other units that hold whole clones. They are resampled instead of clones.
    level
        The coverage of the intervals.
    n_jobs
        Processes for joblib, or -1 for every core; by default a few threads. The result does not depend on it.
    device
        The torch device, for a neural fit.
    %(rng)s
    %(fit_key)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["bootstrap"][key]``, which adds ``ci_low`` and ``ci_high`` to :func:`clades.get.rates` and
    :func:`clades.get.counts`, and the number of failed replicates to :func:`clades.get.convergence`.
    """
    adata = adata.copy() if copy else adata
    n_boot = whole_number("n_boot", n_boot, 2)
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    fit = load_whole_fit(adata, key)
    chosen = method or ("entries" if fit.data.totals else "clones")
    one_of("method", chosen, ("clones", "entries"))
    if chosen == "clones" and fit.data.totals:
        raise ValueError('These data are group totals, so there are no clones to resample. Pass `method="entries"`.')
    if chosen == "entries" and replicate_key is not None:
        raise ValueError('`replicate_key` resamples the clones of each replicate, so it needs `method="clones"`.')
    replicates = None if replicate_key is None else _replicates(adata, fit, replicate_key)
    if n_boot > (most := MAX_STORED_RATES // sum(m.type_curves.values.size + m.death.size for m in fit.models)):
        raise ValueError(f"`n_boot` can be at most {most:,} for a fit of this size; the draws are kept in memory.")
    with threads(n_jobs):
        draws = estimator(fit.options, device=device).draws(
            fit, Resampling(n_boot, chosen, replicates, level, n_jobs, rng)
        )
    _store.save(
        adata,
        (layout.BOOTSTRAP, key),
        draws,
        params={"n_boot": n_boot, "method": chosen, "replicate_key": replicate_key, "level": level, "rng": rng},
        parents=[(layout.RATES, key)],
        columns=[]
        if replicate_key is None
        else [_store.load(adata, layout.SETUP, _store.Setup).clone_key, replicate_key],
    )
    if draws.n_failed:
        warn(f"{draws.n_failed} of {n_boot} replicates did not converge. The intervals rest on the others.")
    return adata if copy else None


def _replicates(adata: Data, fit: RateFit, replicate_key: str) -> Replicates:
    replicate = _store.clone_groups(adata, _store.lineage(adata), replicate_key)[0]
    return Replicates.checked(Experiment.of(fit), np.asarray(replicate), replicate_key)
