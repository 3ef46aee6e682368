from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching import backward, checking, study, tree
from .._branching.observed import processes
from .._checks import listing, positions, whole_number
from .._docs import documented
from .._estimators import simulated
from .._parallel import threads
from .._rates.fit import RateFit
from .._store import layout
from .._store.fits import load_fit, load_simulation, stored_fit
from .._types import Data, Floats, Seed
from ._described import Order
from ._fates import group_columns
from ._tidy import grid

TREE_TRIES = 500
MAX_TREE_EVENTS = 200_000
MAX_SIMULATED_CELLS = 50_000_000


@documented
def simulated_clones(
    adata: Data, n_clones: int | None = None, *, rng: Seed = 0, key: str = layout.DEFAULT_KEY
) -> pd.DataFrame:
    """Clones from the fit, sampled and filtered as the real ones were. Set them beside :func:`clone_counts`.

    Parameters
    ----------
    %(after_fit)s
    n_clones
        How many, in all groups together. By default as many as there are real ones.
    %(rng)s
    %(fit_key)s

    Returns
    -------
    A row for each count above zero: ``group, clone, time, state, cells``, with ``sample`` and ``arm`` if there are
    several. Like a real one, a clone is put in its likeliest meta-clone, whichever type it came from.
    """
    fit = load_fit(adata, key)[0]
    n_real = fit.data.founders[fit.clone_group >= 0].sum()
    most = int(MAX_SIMULATED_CELLS * n_real / fit.data.sizes[fit.clone_group >= 0].sum()) + 1
    n_clones = min(round(n_real), most) if n_clones is None else whole_number("n_clones", n_clones, 1, most)
    with threads(None):
        clones, group = simulated.simulated_clones(fit, n_clones, np.random.default_rng(rng))
    entries = clones.matrix.tocoo()
    library, state = np.divmod(entries.col, len(clones.states))
    table = pd.DataFrame({"group": fit.groups[group[entries.row]], "clone": entries.row})
    if len(clones.samples) > 1:
        table["sample"] = clones.samples[clones.library_sample[library]]
    if clones.arms is not None:
        table["arm"] = np.array([None, *clones.arms.names])[clones.library_dish[library]]
    table = table.assign(
        time=clones.library_time[library], state=clones.states[state], cells=entries.data.astype(np.int64)
    )
    table = table.sort_values(["clone", "time"], kind="stable")
    return Order.of_fit(fit).rows(table, "group clone arm time state")


def expected_progeny(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The exact mean number of cells in the culture from one founder: ``group, start, time, state, cells``.

    ``times`` are by default the sampled ones.
    """
    result, fit = _load(adata, key)
    times, starts = _times(adata, result, fit, times), result.settings.starts
    cells = _exactly(backward.expected_progeny, result, fit, times)
    table = grid(group_columns(result), {"start": result.states[starts]}, {"time": times}, {"state": result.states})
    return Order.of_fit(fit).rows(table.assign(cells=cells.ravel()), "arm group start time state")


def extinction(adata: Data, times: Any = None, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The exact chance that a founder's clone has died out: ``group, start, time, probability``.

    ``times`` are by default the sampled ones. For a fit to totals this is a lower bound. A living clone can
    also be missed by the sampling: see size 0 in :func:`clone_size_check`.
    """
    result, fit = _load(adata, key)
    times, starts = _times(adata, result, fit, times), result.settings.starts
    table = grid(group_columns(result), {"start": result.states[starts]}, {"time": times})
    table["probability"] = 1 - _exactly(backward.survival, result, fit, times).ravel()
    return Order.of_fit(fit).rows(table, "arm group start")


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
        real = checking.size_shares(data, fit.clone_group, len(fit.groups) - 1)
        both = {"simulated": table["simulated"], "observed": real.set_index(keys)["share"]}
        table = pd.DataFrame(both).fillna(0.0)
    table = table.sort_index().reset_index()
    labels = {name: values[table["group"]] for name, values in group_columns(result).items()}
    return Order.of_fit(fit).rows(
        table.assign(**labels)[[*labels, "time", "size", "observed", "simulated"]], "arm group"
    )


def lineage_tree(
    adata: Data,
    *,
    group: Any = "background",
    start: Any = None,
    arm: Any = None,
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
    group, start, arm
        Whose rates to follow, the founder's state (by default the simulation's first), and the arm of a split culture.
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
    model = fit.models[
        0 if arm is None else positions("arm", arm, [] if fit.data.arms is None else fit.data.arms.names)[0]
    ]
    shares, _, kinds = zip(
        *processes([model], positions("group", str(group), fit.groups)[0], end, result.settings.death), strict=True
    )
    max_events = whole_number("max_events", max_events, 1, MAX_TREE_EVENTS)
    generator = np.random.default_rng(rng)
    for _ in range(TREE_TRIES if surviving else 1):
        process = kinds[generator.choice(len(kinds), p=np.divide(shares, sum(shares))) if len(kinds) > 1 else 0]
        clone = tree.grow(process, result.states, founder, max_events, generator)
        if (clone["event"] == "alive").any():
            break
    return clone


def newick(
    adata: Data,
    *,
    group: Any = "background",
    start: Any = None,
    arm: Any = None,
    max_events: int = 100,
    surviving: bool = True,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
) -> str:
    """The clone that :func:`clades.get.lineage_tree` gives for the same arguments, as Newick text.

    Nodes are named ``'<state>_<node>'``, branch lengths are times, and a differentiation is a node with one child.
    """
    return tree.to_newick(
        lineage_tree(
            adata, group=group, start=start, arm=arm, max_events=max_events, surviving=surviving, rng=rng, key=key
        )
    )


def _load(adata: Data, key: str) -> tuple[study.Simulation, RateFit]:
    result = load_simulation(adata, key)
    return result, stored_fit(adata, result.fit_key)


def _times(adata: Data, result: study.Simulation, fit: RateFit, times: Any) -> Floats:
    last = max(result.settings.end_time, fit.times[-1])
    times = fit.times if times is None else _store.read_times(adata, times)
    if not len(times) or times.min() < fit.start_time or times.max() > last:
        raise ValueError(
            f"The simulation covers the times from {fit.start_time:g} to {last:g}, not {listing(times) or 'none'}. "
            "Ask for times in that range, or give `cl.tl.simulate` a later `end_time`."
        )
    return times


def _exactly(answer: Any, result: study.Simulation, fit: RateFit, times: Floats) -> Floats:
    """Groups × starts × times × ...: an exact answer by starting state, for a process that ends at each time."""
    values = [study.exactly(answer, fit.models, time, result.settings.death) for time in times[:, None]]
    return np.moveaxis(np.array(values)[:, :, result.settings.starts], 0, 2)
