from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from .. import _store
from .._checks import listing, one_of, warn, whole_number
from .._clones.lineage import Lineage
from .._docs import documented
from .._estimators import estimator
from .._parallel import threads
from .._rates.fit import RateFit
from .._rates.objective import PenaltyWeights
from .._rates.options import FitOptions
from .._store import layout
from .._store.experiments import INPUTS, is_fit_of, meta_clone_key, mixture_for, read_experiment, stored_mixture
from .._types import Data, Seed
from . import _meta_clones


@documented
def fit_rates(
    adata: Data,
    *,
    groupby: str = layout.META_CLONE,
    likelihood: Literal["clones", "totals"] | None = None,
    mode: Literal["smooth", "constant", "neural"] = "smooth",
    founders: Literal["fit", "observed"] = "fit",
    n_founders: float | None = None,
    initial: Literal["root", "first_time", "fit"] = "root",
    start_time: float = 0,
    shrinkage: float | None = None,
    smoothing: float | None = None,
    penalties: Mapping[str, float] | Literal["paper"] | None = None,
    max_iterations: int = 300,
    neural: Mapping[str, Any] | Literal["paper"] | None = None,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Fit how fast each group of clones divides and dies in each state, and differentiates along each edge.

    Parameters
    ----------
    adata
        Data prepared by :func:`clades.pp.setup`, :func:`clades.pp.state_graph` and, for absolute growth,
        :func:`clades.pp.scale_factors`.
    groupby
        An ``obs`` column that is constant within a clone. Meta-clones are computed if they are missing. All cells
        together are fitted too, as the group ``"background"``.
    likelihood
        ``"clones"`` fits each clone's own counts, with division, death and a mixture of types. ``"totals"`` fits each
        group's totals, as the paper does. By default clones, unless the data are totals, the meta-clones come from
        Leiden clustering, or an argument is given that only the fit to totals has.
    mode
        ``"smooth"``: rates are piecewise linear in time. ``"constant"``: they do not change. ``"neural"``: the paper's
        dynamic mode for totals, in which small networks map the current counts to the rates.
    founders
        ``"fit"`` the number of barcoded cells, at least the barcodes seen; or take the barcodes ``"observed"``, as the
        paper does with totals, which overstates early growth where many clones are never sequenced.
    n_founders
        The number of barcoded cells in all samples together, if you know it. Only for single clones.
    initial
        The founders' states: the graph's ``"root"``; the composition at the ``"first_time"``, the paper's day-0 rule
        for totals; or ``"fit"``.
    start_time
        The time of barcoding.
    shrinkage, smoothing
        How strongly groups are drawn to their mean, and rates to a constant, as multiples of a moderate prior.
        ``None`` chooses from the data; ``0`` turns it off.
    penalties
        For totals: the weights of the paper's Eq. 5, by name:
        ``too_fast``, ``terminal_growth``, ``empty_state``, ``background``,
        ``death``, ``progenitor_death``, and the threshold ``max_rate``. ``"paper"`` takes the paper's.
    max_iterations
        The limit on the solver's steps.
    neural, device
        Settings of the neural mode (see :doc:`/neural`), and the torch device that it runs on.
    %(threads)s
    rng
        Seeds the starts, the thinning of large clones and the neural mode.
    key_added
        The name of this fit, which later calls take as ``key``.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["rates"][key_added]``; read it with :func:`clades.get.rates`, :func:`clades.get.turnover`,
    :func:`clades.get.counts`, :func:`clades.get.metrics` and :func:`clades.get.convergence`.
    """
    adata = adata.copy() if copy else adata
    options = FitOptions(
        mode=mode,
        founders=founders,
        initial=initial,
        start_time=float(_store.read_times(adata, start_time)[0]),
        shrinkage=shrinkage,
        smoothing=smoothing,
        penalties=PenaltyWeights.read(penalties),
        max_iterations=whole_number("max_iterations", max_iterations, 1),
    )
    if neural is not None and mode != "neural":
        raise ValueError('`neural` holds settings for `mode="neural"`. Pass that mode, or leave it out.')
    if n_founders is not None and not (isinstance(n_founders, Real) and 0 < n_founders < np.inf):
        raise ValueError(f"`n_founders` must be a positive number, not {n_founders!r}.")
    only_for_totals = {
        'mode="neural"': mode == "neural",
        'founders="observed"': founders == "observed",
        'initial="first_time"': initial == "first_time",
        "penalties": penalties is not None,
    }
    cells, wishes = _store.lineage(adata), [name for name, is_given in only_for_totals.items() if is_given]
    chosen = likelihood or ("totals" if wishes else default_likelihood(adata, cells, groupby))
    one_of("likelihood", chosen, ("clones", "totals"))
    if chosen == "clones" and wishes:
        raise ValueError(f'`{wishes[0]}` belongs to the fit to totals. Leave it out, or pass `likelihood="totals"`.')
    if chosen == "clones" and not cells.has_single_clones:
        raise ValueError('These counts are totals, or not whole cells. Pass `likelihood="totals"`.')
    if chosen == "totals" and (n_founders is not None or cells.arms is not None):
        what = "A culture that is split into arms" if n_founders is None else "`n_founders`"
        raise ValueError(
            f'{what} needs the fit to single clones. Pass `likelihood="clones"`, without `penalties` or the like.'
        )
    if n_founders is not None and n_founders < len(cells.clones):
        raise ValueError(
            f"`n_founders` ({n_founders:,g}) is fewer than the {len(cells.clones):,} clones. Count every barcoded cell."
        )
    options = replace(options, likelihood=chosen)
    with _store.all_or_nothing(adata), threads(n_jobs):
        fit = fit_of(adata, cells, groupby, options, n_founders, rng, neural, device)
        params = {"groupby": groupby, **asdict(options), "n_founders": n_founders, "neural": neural, "device": device}
        _store.save(
            adata, (layout.RATES, key_added), fit, params=params | {"rng": rng}, parents=INPUTS, columns=[groupby]
        )
    if not fit.converged.all():
        warn(
            f"The fit did not converge for {listing(fit.groups[~fit.converged])}; do not rely on those rates. "
            f"Raise {options.step_limit}, or check the state graph and the scale factors."
        )
    return adata if copy else None


def default_likelihood(adata: Data, cells: Lineage, groupby: str) -> str:
    key = meta_clone_key(adata, groupby)
    is_leiden = key is not None and stored_mixture(adata, key) is None and cells.arms is None
    return "clones" if cells.has_single_clones and not is_leiden else "totals"


def fit_of(
    adata: Data,
    cells: Lineage,
    groupby: str,
    options: FitOptions,
    n_founders: float | None,
    rng: Seed,
    neural: Any = None,
    device: str = "cpu",
) -> RateFit:
    """The fit, after the meta-clones if they are wanted and missing."""
    if not _store.exists(adata, layout.STATE_GRAPH) and len(cells.states) == 1:
        _meta_clones.ensure_graph(adata, cells)
    is_missing = groupby == layout.META_CLONE and not _store.has_column(adata, groupby)
    if options.likelihood == "totals":
        if is_missing:
            read_experiment(adata, cells, None, options)  # its errors come first
            _meta_clones.meta_clones(adata, method="leiden", rng=rng)
        return estimator(options, None, neural, device).fit(read_experiment(adata, cells, groupby, options), rng)
    if is_missing:
        return _meta_clones.store_types(adata, cells, options, n_founders, None, rng, layout.DEFAULT_KEY)

    from .._estimators.clones import SingleClones

    experiment, key = read_experiment(adata, cells, groupby, options, n_founders), meta_clone_key(adata, groupby)
    start = mixture_for(adata, key or layout.DEFAULT_KEY, experiment.data)
    if key is None:
        return SingleClones(start).fit(experiment, rng)
    return SingleClones(start).fit_meta_clones(
        experiment, rng, unchanged=start is not None and is_fit_of(start, experiment)
    )
