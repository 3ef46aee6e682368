from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching import study
from .._branching.scenario import read_death
from .._branching.trials import Settings
from .._cells.fates import MEANINGS, fate_probabilities
from .._checks import listing, one_of, positions, warn, whole_number
from .._clones.lineage import Lineage
from .._docs import documented
from .._estimators.simulated import simulated_clones
from .._parallel import seeds, threads
from .._rates.fit import RateFit
from .._store import layout
from .._store.fits import load_fit
from .._store.memberships import needs_assignment, stored_assignment, typed_cells
from .._types import Data, Seed
from ._assign_meta_clones import assign_meta_clones

MAX_OUTCOMES = 200_000_000  # groups × starts × trials × states, at 7 bytes each
DEFAULT_MAX_CELLS = 10_000
MAX_SEQUENCED = 2_000_000  # cells of the simulated clones that are set beside the real ones
MAX_SEEN = 20_000  # such clones


@documented
def simulate(
    adata: Data,
    *,
    n_trials: int = 1000,
    start: Any = None,
    min_cells: int = 40,
    death: float | Mapping[Any, float] | None = None,
    end_time: Any = None,
    max_cells: int | None = None,
    per_cell: str = "share",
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
    per_cell
        What a cell's fate probabilities mean. ``"share"``: of its descendants that are sequenced at the end, the share
        that is expected in each state, so that they sum to 1. ``"ever"``: the chance that it or any descendant is ever
        in that state, sequenced or not.
    n_draws
        How many draws of :func:`clades.tl.bootstrap`, if it was run, are carried through to intervals. 0 for none.
    n_jobs
        Workers; by default every core, or what ``joblib.parallel_config`` says. The result does not depend on it.
    %(rng)s
    key, key_added
        The name of the fit, and of this result (by default the same).
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["simulation"]``, read by :func:`clades.get.fates` and its neighbours, and
    ``obsm["fate_probabilities"]``, which :func:`clades.get.fate_probabilities` has with labels. If some cells are in
    no group, :func:`clades.tl.assign_meta_clones` is run first, unless it has been.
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
    one_of("per_cell", per_cell, MEANINGS)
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
        assignment = _assignment(adata, cells, fit, key_added)
        fates = fate_probabilities(
            fit, typed_cells(adata, cells, fit, assignment), per_cell, settings.end_time, settings.death
        )
        _store.save(
            adata,
            (layout.SIMULATION, key_added),
            replace(result, per_cell=per_cell),
            params=params | {"per_cell": per_cell, "n_draws": n_draws, "rng": rng, "key": key},
            parents=parents + ([] if assignment is None else [(layout.ASSIGNMENT, assignment)]),
            obsm={layout.keyed(layout.FATE_PROBABILITIES, key_added): fates},
        )
    if not fit.converged.all():
        warn(f"The fit did not converge for {listing(fit.groups[~fit.converged])}; do not rely on those fates.")
    return adata if copy else None


def _settings(
    adata: Data, fit: RateFit, n_trials: int, start: Any, min_cells: int, death: Any, end_time: Any, max_cells: Any
) -> Settings:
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
    return Settings(starts, n_trials, min_cells, max_cells, float(end[0]), read_death(death, states, np.nan))


def _assignment(adata: Data, cells: Lineage, fit: RateFit, key: str) -> str | None:
    """The name of the stored assignment from which cells without a group take theirs. It is made if there is none."""
    if not needs_assignment(adata, cells, fit):
        return None
    if (name := stored_assignment(adata, fit.groupby, key)) is None:
        name = key
        while (
            _store.exists(adata, (layout.ASSIGNMENT, name))
            and _store.params(adata, (layout.ASSIGNMENT, name))["groupby"] != fit.groupby
        ):
            name += "+"
        assign_meta_clones(adata, groupby=fit.groupby, key_added=name)
    return name
