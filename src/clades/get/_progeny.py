from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching import backward, study, tree
from .._checks import listing, positions, whole_number
from .._rates.fit import RateFit
from .._store import layout
from .._types import Data, Floats, Seed
from ._fates import load_simulation
from ._tidy import grid

TREE_TRIES = 500
MAX_TREE_EVENTS = 200_000


def expected_progeny(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The exact mean number of cells in the culture from one founder: ``group, start, time, state, cells``.

    ``times`` are by default the sampled ones.
    """
    result, fit = _load(adata, key)
    times, starts = _times(adata, result, fit, times), result.settings.starts
    cells = _exactly(backward.expected_progeny, result, fit, times)
    table = grid({"group": fit.groups}, {"start": result.states[starts]}, {"time": times}, {"state": result.states})
    return table.assign(cells=cells.ravel())


def extinction(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The exact chance that a founder's clone has died out: ``group, start, time, probability``.

    ``times`` are by default the sampled ones. Without known death rates this is a lower bound. A living clone can
    also be missed by the sampling: see size 0 in :func:`clone_size_check`.
    """
    result, fit = _load(adata, key)
    times, starts = _times(adata, result, fit, times), result.settings.starts
    table = grid({"group": fit.groups}, {"start": result.states[starts]}, {"time": times})
    return table.assign(probability=1 - _exactly(backward.survival, result, fit, times).ravel())


def clone_size_check(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Observed clone sizes beside those of clones that were simulated, and sequenced as in the experiment.

    Simulated clones count only if they would have been seen, and be large enough for a meta-clone.

    Returns
    -------
    Columns ``group, time, size`` (sequenced cells; 0 for a clone that is seen only at other times), and the
    ``observed`` and ``simulated`` shares of the group's clones. ``observed`` is NaN for data that are group totals.
    """
    result, fit = _load(adata, key)
    data, keys = fit.data, ["group", "time", "size"]
    table = result.sizes.set_index(keys)["share"].to_frame("simulated").assign(observed=np.nan)
    if not data.totals:
        n_libraries = len(data.library_time)
        sizes = data.matrix @ np.repeat(np.eye(n_libraries), len(data.states), axis=0)
        sizes[data.clone_sample[:, None] != data.library_sample] = np.nan
        members = [*(fit.clone_group == group for group in range(len(fit.groups) - 1)), slice(None)]
        shares = [
            study.size_shares(sizes[rows], data.library_time, 1).assign(group=g) for g, rows in enumerate(members)
        ]
        both = {"simulated": table["simulated"], "observed": pd.concat(shares).set_index(keys)["share"]}
        table = pd.DataFrame(both).fillna(0.0)
    table = table.sort_index().reset_index()
    return table.assign(group=fit.groups[table["group"]])[[*keys, "observed", "simulated"]]


def lineage_tree(
    adata: Data,
    *,
    group: Any = "background",
    start: Any = None,
    max_events: int = 100,
    surviving: bool = True,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
) -> pd.DataFrame:
    """One simulated clone, cell by cell.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.simulate`, whose death rates and end time apply.
    group, start
        Whose rates to follow, and the founder's state (by default the simulation's first).
    max_events
        The tree is cut at the time of this event, if the simulation has not ended by then.
    surviving
        Pass over clones that die out, as often most do, for up to 500 tries. ``False`` gives an unbiased draw.
    rng
        Each seed gives another clone.
    key
        The name of the simulation.

    Returns
    -------
    A row for each stretch of a cell's life in one state: ``node``, ``parent`` (-1 for the founder), ``state``,
    ``start``, ``end``, the ``event`` that ended it (``"division"``, ``"differentiation"``, ``"death"``, or
    ``"alive"``) and the ``divisions`` since the founder.
    """
    result, fit = _load(adata, key)
    founder = result.settings.starts[0] if start is None else positions("state", str(start), result.states)[0]
    end = np.array([result.settings.end_time])
    process = study.group_process(fit, positions("group", str(group), fit.groups)[0], end, result.settings.death)
    max_events = whole_number("max_events", max_events, 1, MAX_TREE_EVENTS)
    generator = np.random.default_rng(rng)
    for _ in range(TREE_TRIES if surviving else 1):
        clone = tree.grow(process, result.states, founder, max_events, generator)
        if (clone["event"] == "alive").any():
            break
    return clone


def newick(
    adata: Data,
    *,
    group: Any = "background",
    start: Any = None,
    max_events: int = 100,
    surviving: bool = True,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
) -> str:
    """The clone that :func:`clades.get.lineage_tree` gives for the same arguments, as Newick text.

    Nodes are named ``'<state>_<node>'``, branch lengths are times, and a differentiation is a node with one child.
    """
    return tree.to_newick(
        lineage_tree(adata, group=group, start=start, max_events=max_events, surviving=surviving, rng=rng, key=key)
    )


def _load(adata: Data, key: str) -> tuple[study.Simulation, RateFit]:
    result = load_simulation(adata, key)
    return result, _store.load(adata, (layout.RATES, result.fit_key), RateFit)


def _times(adata: Data, result: study.Simulation, fit: RateFit, times: Any) -> Floats:
    last = max(result.settings.end_time, fit.times[-1])
    times = fit.times if times is None else _store.read_times(adata, times)
    if not len(times) or times.min() < fit.start_time or times.max() > last:
        raise ValueError(
            f"The simulation covers the times from {fit.start_time:g} to {last:g}, not [{listing(times)}]. "
            "Ask for times in that range, or give `cl.tl.simulate` a later `end_time`."
        )
    return times


def _exactly(answer: Any, result: study.Simulation, fit: RateFit, times: Floats) -> Floats:
    """Groups × starts × times × ...: an exact answer by starting state, for a process that ends at each time."""
    settings, groups = result.settings, range(len(fit.groups))
    values = [[answer(study.group_process(fit, g, t, settings.death)) for t in times[:, None]] for g in groups]
    return np.array(values)[:, :, settings.starts].swapaxes(1, 2)
