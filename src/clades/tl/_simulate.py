from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching import study
from .._branching.membership import Assignment
from .._branching.scenario import read_death
from .._checks import listing, positions, warn, whole_number
from .._clones.lineage import Lineage
from .._estimators.simulated import simulated_clones
from .._parallel import seeds, threads
from .._rates.fit import RateFit
from .._store import layout
from .._store.experiments import stored_rows
from .._store.fits import load_fit
from .._types import Data, Floats, Seed
from . import _assign_meta_clones as assignment

MAX_OUTCOMES = 200_000_000  # groups × starts × trials × states, at 7 bytes each
DEFAULT_MAX_CELLS = 10_000
MAX_SEQUENCED = 2_000_000  # cells of the simulated clones that are set beside the real ones
MAX_SEEN = 20_000  # such clones


def simulate(
    adata: Data,
    *,
    n_trials: int = 1000,
    start: Any = None,
    min_cells: int = 40,
    death: float | Mapping[Any, float] | None = None,
    end_time: Any = None,
    max_cells: int | None = None,
    n_draws: int = 100,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Simulate single clones under each group's fitted rates, and give every cell its fate probabilities.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates`, with scale factors.
    n_trials
        Clones to simulate for each group and starting state.
    start
        The state, or states, of the founding cell at the time of barcoding. By default the graph's roots.
    min_cells
        A state is realised in a trial if it ever holds this many cells at once.
    death
        Known death rates, as one number or ``{state: rate}``. Divisions rise to keep the fitted net growth. By default
        the fitted ones. A fit to totals has none, so its counts of divisions are a lower bound.
    end_time
        When the trials end. By default the last sampled time, beyond which rates stay as they were then.
    max_cells
        The most cells of one state that are followed singly. A random half of them then stands for all, which keeps
        their expected number and output. By default 10,000, or ten times ``min_cells`` if that is more.
    n_draws
        How many draws of :func:`clades.tl.bootstrap`, if it was run, are carried through to intervals. 0 for none.
    n_jobs
        Workers; by default every core, or what ``joblib.parallel_config`` says. The result does not depend on it.
    rng
        Seed or generator.
    key, key_added
        The name of the fit, and of this result (by default the same).
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["simulation"]``, read by :func:`clades.get.fates` and its neighbours, and
    ``obsm["fate_probabilities"]``: the exact chance that each cell, or a descendant, reaches each state
    (:func:`clades.get.fate_probabilities` has it with labels). If some cells are in no group,
    :func:`clades.tl.assign_meta_clones` is run first, unless it has been.
    """
    adata = adata.copy() if copy else adata
    key_added = key if key_added is None else key_added
    fit, draws = load_fit(adata, key)
    if fit.relative:
        raise ValueError(
            "These rates were fitted without scale factors, so growth is only relative, and how often cells divide, "
            "how large clones get and what they produce are unknown. Give `cl.pp.scale_factors`, then fit again. "
            "`cl.kernels.RateKernel` needs only differentiation rates, and works without them."
        )
    settings = _settings(adata, fit, n_trials, start, min_cells, death, end_time, max_cells)
    if n_draws != 0:
        whole_number("n_draws", n_draws, 10, 10_000)
    draws = draws if n_draws else None
    clone_seed, trial_seed = seeds(rng, 2)
    n_seen = np.clip(MAX_SEQUENCED * fit.data.founders.sum() / fit.data.sizes.sum(), 200, MAX_SEEN)
    with threads(n_jobs):
        clones = simulated_clones(fit, int(n_seen), np.random.default_rng(clone_seed), settings.death)
    result = study.run_study(fit, key, settings, clones, draws, n_draws, n_jobs, trial_seed)
    parents: list[_store.Ref] = [(layout.RATES, key), *([] if draws is None else [(layout.BOOTSTRAP, key)])]
    params = {"n_trials": n_trials, "start": fit.network.states[settings.starts], "min_cells": min_cells}
    params |= {
        "death": [None if np.isnan(rate) else rate for rate in settings.death],
        "end_time": settings.end_time,
        "max_cells": settings.max_cells,
    }
    with _store.all_or_nothing(adata):
        cells = _store.lineage(adata)
        shares, sources = _group_shares(adata, cells, fit, key_added)
        _store.save(
            adata,
            (layout.SIMULATION, key_added),
            result,
            params=params | {"n_draws": n_draws, "rng": rng, "key": key},
            parents=parents + sources,
            obsm={layout.keyed(layout.FATE_PROBABILITIES, key_added): _per_cell(cells, fit, settings, shares)},
        )
    if not fit.converged.all():
        warn(f"The fit did not converge for {listing(fit.groups[~fit.converged])}; do not rely on those fates.")
    return adata if copy else None


def _settings(
    adata: Data, fit: RateFit, n_trials: int, start: Any, min_cells: int, death: Any, end_time: Any, max_cells: Any
) -> study.Settings:
    states = fit.network.states
    starts = fit.graph.roots if start is None else pd.unique(positions("starting state", start, states))
    if not len(starts):
        raise ValueError(f"`start` is empty. Choose from: {listing(states)}.")
    n_trials = whole_number(
        "n_trials", n_trials, 1, MAX_OUTCOMES // (len(fit.groups) * fit.data.n_arms * len(starts) * len(states))
    )
    min_cells = whole_number("min_cells", min_cells, 1, 1_000_000)
    max_cells = max(DEFAULT_MAX_CELLS, 10 * min_cells) if max_cells is None else max_cells
    max_cells = whole_number("max_cells", max_cells, max(2 * min_cells, 100), 10_000_000)
    end = fit.times[-1:] if end_time is None else _store.read_times(adata, end_time)
    if len(end) != 1 or end[0] <= fit.start_time:
        raise ValueError(f"`end_time` must be one time after barcoding ({fit.start_time:g}), not {end_time!r}.")
    return study.Settings(starts, n_trials, min_cells, max_cells, float(end[0]), read_death(death, states, np.nan))


def _group_shares(adata: Data, cells: Lineage, fit: RateFit, key: str) -> tuple[Floats, list[_store.Ref]]:
    """Cells × the fit's groups: whose rates each cell follows. Also the stored assignment that this rests on."""
    group = assignment.cell_groups(adata, cells, fit.groupby, fit.groups)[0]
    shares = np.eye(len(fit.groups), dtype=np.float32)[group]  # a cell in no group follows the background
    unknown = group < 0
    if fit.types is not None and fit.types.group is not None:
        of_clone = (
            fit.types.memberships[stored_rows(fit.data.clones, cells.counts())]
            @ np.eye(len(fit.groups))[fit.types.group]
        )
        known = np.flatnonzero(~unknown & (cells.clone >= 0))
        shares[known] = of_clone[cells.clone[known]]
    if unknown.all() or not unknown.any() or fit.data.totals or len(fit.groups) > assignment.MAX_GROUPS:
        return shares, []
    taken = _store.keys(adata, layout.ASSIGNMENT)
    records = {name: _store.load(adata, (layout.ASSIGNMENT, name), Assignment) for name in taken}
    fitting = sorted((name for name in taken if records[name].groupby == fit.groupby), key=lambda name: name != key)
    name = fitting[0] if fitting else key
    while not fitting and name in taken:
        name += "+"
    field = layout.keyed(layout.META_CLONE_PROBABILITIES, name)
    if not fitting or field not in adata.obsm:
        assignment.assign_meta_clones(adata, groupby=fit.groupby, key_added=name)
    groups = _store.load(adata, (layout.ASSIGNMENT, name), Assignment).groups
    to_fit = np.eye(len(fit.groups), dtype=np.float32)[pd.Index(fit.groups).get_indexer(groups)]
    shares[unknown] = np.asarray(adata.obsm[field])[unknown] @ to_fit
    return shares, [(layout.ASSIGNMENT, name)]


def _per_cell(cells: Lineage, fit: RateFit, settings: study.Settings, shares: Floats) -> Floats:
    """Cells × states; NaN for a cell without a state or a time. Before a split, a cell may enter any arm."""
    state = np.append(pd.Index(fit.network.states).get_indexer(cells.states), -1)[cells.state]
    result = np.zeros((len(state), len(fit.network.states)), dtype=np.float32)
    weight = np.zeros((len(state), 1), dtype=np.float32)
    for arm, share in enumerate([1.0] if cells.arms is None else cells.arms.shares):
        one = fit.in_arm(arm)
        chances, time = (
            study.reach_by_time(one, settings),
            np.append(pd.Index(one.times).get_indexer(cells.times), -1)[cells.time],
        )
        time = time if cells.arm is None else np.where(np.isin(cells.arm, (-1, arm)), time, -1)
        for (at, own), rows in pd.DataFrame({"time": time, "state": state}).groupby(["time", "state"]).indices.items():
            if at >= 0 and own >= 0:
                reached = shares[rows] @ chances[:, at, own]
                reached[:, own] = 1
                result[rows] += np.float32(share) * reached
                weight[rows] += np.float32(share)
    return (result / np.where(weight > 0, weight, np.nan)).clip(0, 1)
