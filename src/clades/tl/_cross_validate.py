from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import as_list, counted, time_positions, warn, whole_number
from .._docs import documented
from .._estimators import Estimator, Fold, estimator
from .._parallel import run_batches, threads
from .._rates.experiment import Experiment
from .._rates.graph import build_graph
from .._rates.options import FitOptions
from .._store import layout
from .._store.experiments import INPUTS, read_experiment
from .._store.fits import stored_fit
from .._types import Data, Seed
from ._fit_rates import default_likelihood, fit_of

STORED_GRAPH = "current"


@documented
def cross_validate(
    adata: Data,
    *,
    modes: str | Sequence[str] = ("constant", "smooth"),
    graphs: Mapping[str, Iterable[tuple[str, str]] | pd.DataFrame] | None = None,
    hold_out: Any = "clones",
    n_folds: int = 5,
    groupby: str | None = None,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Score fit modes and state graphs on data that they were not fitted to.

    Use it to tell whether rates change over time, and whether an edge is needed.

    Parameters
    ----------
    adata
        Data that is ready for :func:`clades.tl.fit_rates`. If it holds a fit under ``key``, its settings are used.
    modes
        The modes to score.
    graphs
        Candidate graphs by name, as pairs of states or tables with ``source`` and ``target``. They take the roots and
        priors of the stored graph, which is scored too, as ``"current"``.
    hold_out
        ``"clones"``, in ``n_folds`` folds; ``"time"``, each sampled time but the first and last in turn; or the times
        to leave out, one at a time.
    n_folds
        The number of folds of clones.
    groupby
        By default that of the fit, or ``"meta_clone"``.
    n_jobs
        Workers for joblib; by default every core.
    rng
        Seeds the folds.
    key
        The name of the fit, and of this result.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["cross_validation"][key]``; read it with :func:`clades.get.cross_validation`.
    """
    adata = adata.copy() if copy else adata
    ref, modes = (layout.RATES, key), list(dict.fromkeys(as_list(modes)))
    fit, neural = (
        (stored_fit(adata, key), _store.params(adata, ref)["neural"]) if _store.exists(adata, ref) else (None, None)
    )
    groupby = groupby or (layout.META_CLONE if fit is None else fit.groupby)
    cells = _store.lineage(adata)
    options = FitOptions(likelihood=default_likelihood(adata, cells, groupby)) if fit is None else fit.options
    options = replace(options, likelihood="totals") if "neural" in modes else options
    by_mode, n_founders = (
        [replace(options, mode=mode) for mode in modes],
        None if fit is None else fit.handling.n_founders,
    )
    if not by_mode or STORED_GRAPH in (graphs or {}):
        raise ValueError(f"Name at least one mode in `modes`, and no graph {STORED_GRAPH!r}, which is the stored one.")
    n_folds = whole_number("n_folds", n_folds, 2)
    with _store.all_or_nothing(adata):
        if fit is None or fit.groupby != groupby or _store.is_subset(adata, ref):
            with threads(n_jobs):
                fit = fit_of(adata, cells, groupby, replace(options, mode="smooth"), n_founders, rng)
        stored = read_experiment(adata, cells, groupby, options, n_founders)
        candidates = {STORED_GRAPH: stored} | {str(n): _with_edges(stored, e) for n, e in (graphs or {}).items()}
        held_out = _held_out(adata, stored, hold_out, n_folds, rng)
        names, folds = [], []
        for name, experiment in candidates.items():
            for choice in by_mode:
                names += [(choice.mode, name, i) for i in range(len(held_out))]
                method = estimator(choice, fit, neural)
                folds += [(method, Fold(replace(experiment, options=choice), **part)) for part in held_out]
        in_threads = "neural" not in modes
        scores = run_batches(_scores, folds, size=1, n_jobs=n_jobs, label="Cross-validation", in_threads=in_threads)
        rows = [(*name, *scored) for name, scored in zip(names, scores, strict=True)]
        table = pd.DataFrame(rows, columns=["mode", "graph", "fold", "deviance", "recovery", "converged"])
        params = {"modes": modes, "hold_out": hold_out, "n_folds": len(held_out), "groupby": groupby, "rng": rng}
        ref = (layout.CROSS_VALIDATION, key)
        _store.save(adata, ref, table, params=params, parents=INPUTS, columns=[groupby])
    if not table["converged"].all():
        warn(f"{(~table['converged']).sum()} of {len(table)} fits did not converge, and may score too poorly.")
    return adata if copy else None


def _scores(folds: list[tuple[Estimator, Fold]]) -> list[tuple[float, float, bool]]:
    return [method.score(fold) for method, fold in folds]


def _with_edges(stored: Experiment, edges: Iterable[tuple[str, str]] | pd.DataFrame) -> Experiment:
    graph, states = stored.graph, stored.graph.network.states
    pairs = zip(edges["source"], edges["target"], strict=True) if isinstance(edges, pd.DataFrame) else edges
    network = build_graph(pairs, list(states), root=states[graph.roots]).network
    return replace(stored, graph=replace(graph, network=network))


def _held_out(adata: Data, stored: Experiment, hold_out: Any, n_folds: int, rng: Seed) -> list[dict[str, Any]]:
    kind, sampled = hold_out if isinstance(hold_out, str) else None, stored.data.times
    if kind == "clones":
        if stored.data.totals:
            raise ValueError('These data are group totals, so there are no clones to hold out. Pass `hold_out="time"`.')
        if n_folds > (n_clones := (stored.clone_group >= 0).sum()):
            raise ValueError(f"{n_folds} folds cannot be made of only {counted(n_clones, 'clone')}. Lower `n_folds`.")
        return [{"clones": clones} for clones in stored.deal(n_folds, np.random.default_rng(rng))]
    if len(sampled) < 3:
        raise ValueError('Holding out a time needs at least three sampled times. Pass `hold_out="clones"`.')
    times = sampled[1:-1] if kind == "time" else sampled[time_positions(_store.read_times(adata, hold_out), sampled)]
    return [{"time": time} for time in times]
