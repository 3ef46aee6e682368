from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal

from .. import _store
from .._checks import listing, warn, whole_number
from .._parallel import threads
from .._rates.experiment import Experiment, check_times
from .._rates.graph import check_graph
from .._rates.model import StateGraph
from .._rates.objective import PenaltyWeights
from .._rates.options import FitOptions
from .._rates.scale import Amounts
from .._store import layout
from .._types import Data, Seed

INPUTS = (layout.SETUP, layout.SCALE_FACTORS, layout.STATE_GRAPH)


def fit_rates(
    adata: Data,
    *,
    groupby: str = layout.META_CLONE,
    mode: Literal["smooth", "constant", "neural"] = "smooth",
    founders: Literal["fit", "observed"] = "fit",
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
    """Fit how fast each group of clones grows in each state and differentiates along each edge.

    Parameters
    ----------
    adata
        Data prepared by :func:`clades.pp.setup`, :func:`clades.pp.state_graph` and, for absolute growth,
        :func:`clades.pp.scale_factors`.
    groupby
        An ``obs`` column that is constant within a clone. Meta-clones are computed if they are missing. All cells
        together are fitted too, as the group ``"background"``.
    mode
        ``"smooth"``: rates are piecewise linear in time. ``"constant"``: they do not change. ``"neural"``: the paper's
        dynamic mode, in which small networks map the current counts to the rates.
    founders
        ``"fit"`` the number of barcoded cells, at least the barcodes seen; or take the barcodes ``"observed"``, as the
        paper does, which overstates early growth where many clones are never sequenced.
    initial
        The founders' states: the graph's ``"root"``; the composition at the ``"first_time"``, the paper's day-0 rule;
        or ``"fit"``.
    start_time
        The time of barcoding.
    shrinkage, smoothing
        How strongly groups are drawn to their mean, and rates to a constant, as multiples of a moderate prior.
        ``None`` chooses from the data; ``0`` turns it off.
    penalties
        Weights for the paper's Eq. 5, by name: ``too_fast``, ``terminal_growth``, ``empty_state``, ``background``,
        ``death``, ``progenitor_death``, and the threshold ``max_rate``. ``"paper"`` takes the paper's.
    max_iterations
        The limit on Gauss-Newton steps.
    neural, device
        Settings of the neural mode (see :doc:`/neural`), and the torch device that it runs on.
    n_jobs
        Threads; by default one for each core. The result does not depend on it.
    rng
        Seeds the meta-clones and the neural mode.
    key_added
        The name of this fit, which later calls take as ``key``.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["rates"][key_added]``; read it with :func:`clades.get.rates`, :func:`clades.get.counts`,
    :func:`clades.get.metrics` and :func:`clades.get.convergence`.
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
    with _store.all_or_nothing(adata), threads(n_jobs):
        experiment = read_experiment(adata, groupby, options, rng)
        if mode == "neural":
            from .._neural.fitting import fit_neural

            fit = fit_neural(experiment, neural, device=device, rng=rng)
        else:
            fit = experiment.fit()
        params = {"groupby": groupby, **asdict(options), "neural": neural, "device": device, "rng": rng}
        _store.save(adata, (layout.RATES, key_added), fit, params=params, parents=INPUTS, columns=[groupby])
    if not fit.converged.all():
        warn(
            f"The fit did not converge for {listing(fit.groups[~fit.converged])}; do not rely on those rates. "
            f"Raise {options.step_limit}, or check the state graph and the scale factors."
        )
    return adata if copy else None


def read_experiment(adata: Data, groupby: str, options: FitOptions, rng: Seed) -> Experiment:
    """Gather what a fit starts from, computing the meta-clones if they are wanted and missing."""
    cells = _store.lineage(adata)
    data = cells.counts()
    check_times(data.times, options.start_time)
    graph = _store.load(adata, layout.STATE_GRAPH, StateGraph)
    check_graph(graph, data.states)
    scale = None
    if _store.exists(adata, layout.SCALE_FACTORS):
        scale = _store.load(adata, layout.SCALE_FACTORS, Amounts).by_library(data, "scale factor")
    if groupby == layout.META_CLONE and not _store.has_column(adata, groupby):
        from ._meta_clones import meta_clones

        meta_clones(adata, rng=rng)
    clone_group, groups = _store.clone_groups(adata, cells, groupby)
    return Experiment.checked(graph, data, scale, groupby, groups, clone_group, options)
