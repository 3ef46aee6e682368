from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from .. import _store
from .._branching.study import Simulation
from .._checks import one_of, positions, time_positions
from .._clones.lineage import Lineage
from .._docs import documented
from .._store import layout
from .._types import Bools, Data
from ..get import _fates as tables
from ..get._progeny import clone_size_check as size_table
from . import _style
from ._embedding import embedding, without_frames
from ._fitted import NOT_SPLIT, Fitted, group_labels
from ._legend import legend_below
from ._shares import share_bars

MAX_PANELS = 60
MAX_DOTS = 150_000  # more would only cover each other
MAX_GREY_DOTS = 30_000


def realisation(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    among: Literal["seen", "founders"] | None = None,
    start: Any = None,
    arm: Any = None,
    key: str = "default",
    ax: Any = None,
) -> FigureBase:
    """The fates of each group: a bar for each of ``states``, which are by default the fates.

    ``among="seen"`` gives the share of the real clones that have a sequenced cell in the state, with the same share
    of the simulated clones as a mark. This is the default, unless you name a ``start`` or the data are totals.

    ``among="founders"`` gives the chance that any founder, seen or not, realises the state, with a panel for each
    starting state. Whiskers are the bootstrap's intervals, or else two Monte Carlo errors.
    """
    result, fitted = _simulated(adata, key, arm)
    table, rows, colors = fitted.table(tables.fates, key=key), fitted.rows(groups), fitted.state_colors()
    states, can_check = _states(fitted, result, states), "observed" in table and table["observed"].notna().any()
    among = among or ("seen" if can_check and start is None else "founders")
    one_of("among", among, ("seen", "founders"))
    if among == "seen" and not can_check:
        raise ValueError(
            'This simulation holds no shares of single clones. Pass `among="founders"`, or, if the data are not '
            "totals, run `cl.tl.simulate` again."
        )
    starts = _choose("start", start, table["start"].unique())[: 1 if among == "seen" else None]
    if "ci_low" not in table:
        table["ci_low"], table["ci_high"] = ((table["probability"] + k * table["se"]).clip(0, 1) for k in (-2, 2))
    labels = [fitted.label(*row) for row in rows]
    width = np.clip(0.06 * max(map(len, labels)) + 0.3 + 0.7 * len(states), _style.COLUMN, _style.PAGE)
    panels = _style.panels(len(starts), ax, size=(width - 1, 0.8 + 0.15 * len(rows)), ncols=1)
    y, left = np.indices((len(rows), len(states))).reshape(2, -1)
    fill = [colors[states[i]] for i in left]
    for panel, founder in zip(panels, starts, strict=True):
        one = table[table["start"] == founder].set_index(["group", "arm", "state"])
        one = one.loc[[(*row, state) for row in rows for state in states]]
        if among == "seen":
            entries = share_bars(panel, left, y, fill, one["observed"], marks=one["simulated"])
            panel.set_xlabel("Clones seen with the fate\n(0 to 100%)")
        else:
            top = max(np.ceil(10 * one["ci_high"].max()) / 10, 0.1)
            ends = one["ci_low"] / top, one["ci_high"] / top
            entries = share_bars(panel, left, y, fill, one["probability"] / top, ends=ends)
            cells = "one cell" if result.settings.min_cells == 1 else f"{result.settings.min_cells:,} cells"
            panel.set_xlabel(
                _style.title(
                    f"Chance that one {founder} ever gives {cells}, from 0 to {top:g}", max(10 * len(states), 24)
                )
            )
        is_crowded = max(map(len, states)) > 8
        tilt: dict[str, Any] = {"rotation": 35, "ha": "left", "rotation_mode": "anchor"} if is_crowded else {}
        panel.xaxis.tick_top()
        panel.set_xticks(
            np.arange(len(states)) + 0.5 - 0.25 * is_crowded, [_style.text(state) for state in states], **tilt
        )
        panel.set_yticks(range(len(rows)), [_style.text(label) for label in labels])
        panel.set(xlim=(0, len(states)), ylim=(len(rows) - 0.4, -0.6))
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    if entries:
        legend_below(panels, entries)
    fitted.finish(panels)
    return panels[0].figure


def divisions(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    start: Any = None,
    value: Literal["divisions", "arrival"] = "divisions",
    arm: Any = None,
    key: str = "default",
    ax: Any = None,
) -> FigureBase:
    """Histograms of the divisions before each state's first cell, or of its ``"arrival"`` time, a row for each group.

    ``states`` are by default the fates, and ``start`` the first that was simulated. Black marks are the means. Unless
    ``groups`` names it, a group's row is empty where the state appeared in under 2% of its trials.
    """
    one_of("value", value, ("divisions", "arrival"))
    result, fitted = _simulated(adata, key, arm)
    founder = _choose("start", start, result.states[result.settings.starts])[0]
    table, rows, colors = fitted.table(tables.divisions, key=key), fitted.rows(groups), fitted.group_colors()
    least = 1 if groups is not None else 0.02 * result.settings.n_trials
    found = table[table["start"] == founder].groupby(["state", "group", "arm"])[value]
    trials = {name: one.to_numpy() for name, one in found if len(one) >= least and name[1:] in rows}
    shown = _states(fitted, result, states)
    if states is None:
        shown = [state for state in shown if any(name[0] == state for name in trials)] or shown
    panels, ncols = _style.row_panels(len(shown), [fitted.label(*row) for row in rows], ax, sharex=True)
    values = np.concatenate([np.zeros(0), *(one for name, one in trials.items() if name[0] in shown)])
    edges = np.arange(values.max(initial=0) + 2) - 0.5 if value == "divisions" else np.histogram_bin_edges(values, 20)
    for i, (panel, state) in enumerate(zip(panels, shown, strict=True)):
        drawn = {y: trials[state, *row] for y, row in enumerate(rows) if (state, *row) in trials}
        for y, one in drawn.items():
            counts, floor = np.histogram(one, edges)[0], y + 0.4
            steps = StepPatch(
                floor - 0.85 * counts / counts.max(), edges, baseline=floor, color=colors[rows[y][0]], lw=0
            )
            panel.add_artist(steps)  # `stairs` would trace every step for limits that are known
        panel.set_xlim(edges[0], edges[-1])
        means = [one.mean() for one in drawn.values()]
        panel.plot(means, list(drawn), "|", color="black", markersize=8, markeredgewidth=0.8)
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=value == "divisions"))
        panel.set_title(_style.title(state, 18), fontsize=_style.NORMAL)
        if i >= len(shown) - ncols:
            panel.tick_params(labelbottom=True)
            panel.set_xlabel(("Divisions" if value == "divisions" else fitted.clock.axis) + "\nto the first cell")
    if value == "divisions" and len(values):
        panels[0].set_xlim(-0.5, np.quantile(values, 0.995) + 1)
    fitted.finish(panels)
    return panels[0].figure


def clone_size_check(
    adata: Data, *, groups: Any = None, arm: Any = None, key: str = "default", ax: Any = None
) -> FigureBase:
    """Observed (points) against simulated (lines) clone sizes at each time, with a panel for each group and arm.

    Curves give the share of clones with at least so many sequenced cells. Points that fall off later than their line
    mean that clones differ more than one set of rates can explain.
    """
    _, fitted = _simulated(adata, key, arm)
    table, chosen = fitted.table(size_table, key=key), fitted.rows(groups)
    times, ncols = np.unique(table["time"]), fitted.columns(len(chosen))
    colors = _style.time_colors(times)
    panels = _style.panels(len(chosen), ax, size=(_style.panel_width(ncols), 1.5 if ncols > 2 else 2), ncols=ncols)
    for i, (panel, (group, name)) in enumerate(zip(panels, chosen, strict=True)):
        own = table[(table["group"] == group) & (table["arm"] == name) & (table["size"] > 0)]
        for time, rows in own.groupby("time"):
            simulated, observed = (_tail(rows, column) for column in ("simulated", "observed"))
            panel.plot(*simulated, color=colors[time], drawstyle="steps-pre", linewidth=1)
            panel.plot(*observed, "o", color=colors[time], markersize=2)
        panel.set(xlim=(0.8, max(1.2 * table["size"].max(), 12)), ylim=(5e-4, 1.4), xscale="log", yscale="log")
        _style.plain_numbers(panel.xaxis, panel.yaxis)
        panel.minorticks_off()
        panel.set_title(fitted.title(group, name, 22), fontsize=_style.NORMAL)
        panel.set_xlabel("Sequenced cells" if i >= len(panels) - ncols else "")
        panel.set_ylabel("" if i % ncols else "Share this large")
    entries = [(Line2D([], [], color=color, linewidth=4), fitted.clock.at(time)) for time, color in colors.items()]
    entries += [(Line2D([], [], color="0.2", linewidth=1), "simulated")]
    if table["observed"].notna().any():
        entries += [(Line2D([], [], color="0.2", marker="o", markersize=3, linestyle=""), "observed")]
    legend_below(panels, entries)
    fitted.finish(panels)
    return panels[0].figure


@documented
def fate_probabilities(
    adata: Data,
    *,
    states: Any = None,
    groups: Any = None,
    time: Any = None,
    among: Any = None,
    arm: Any = None,
    basis: str | None = None,
    key: str = "default",
    ax: Any = None,
    **scatter: Any,
) -> FigureBase:
    """Each progenitor's :func:`clades.get.fate_probabilities`, on an embedding. The other cells are grey.

    Parameters
    ----------
    adata
        AnnData or MuData after :func:`clades.tl.simulate`, or any subset of its cells.
    states
        The states to be reached. By default the fates.
    groups
        Labels, or ``"all"``, to draw each cell's probability of belonging to those meta-clones instead.
    time
        Colour only the cells of this time, or of several.
    among
        Colour only the cells in these states, or ``"all"``. By default, those that are not yet a fate.
    arm
        Colour only the cells of this arm, or of several, and those from before the split.
    basis
        A key of ``obsm``, with or without ``X_``.
    %(key)s
    ax
        Axes to draw in: one for each state or group.
    scatter
        Passed to matplotlib's ``scatter``. Of more than 150,000 cells, a random sample is drawn.
    """
    if groups is not None and states is not None:
        raise ValueError("Pass `states` for fates or `groups` for meta-clones, not both.")
    cells = _store.lineage(adata)
    if groups is None:
        table, (result, fitted) = tables.fate_probabilities(adata, key=key), _simulated(adata, key, None)
        names, label = {state: state for state in _states(fitted, result, states)}, _cell_meaning(result)
        usual = ~np.isin(cells.states, result.states[result.is_fate])
    else:
        table, label = tables.meta_clone_probabilities(adata, key=key), "Probability of the group"
        is_all, usual = isinstance(groups, str) and groups == "all", np.ones(len(cells.states), dtype=bool)
        known = group_labels(adata, _store.params(adata, (layout.ASSIGNMENT, key))["groupby"], table.columns)
        names = {group: known[group] for group in _choose("group", None if is_all else groups, list(known))}
    coloured = _coloured_cells(adata, cells, usual, among, time, arm)
    name, points = embedding(adata, basis)
    # Drawing the highest values last would overstate them wherever cells of different fates lie together.
    order = np.random.default_rng(0).permutation(len(points))
    front, back = order[coloured[order]][:MAX_DOTS], order[~coloured[order]][:MAX_GREY_DOTS]
    ncols = _style.balanced(len(names), 5)
    side = _style.panel_width(ncols)
    style: dict[str, Any] = {
        "s": min(4_000 * side**2 / len(front), 2.5 * side**2),
        "cmap": "viridis",
        "linewidths": 0,
        "rasterized": True,
    }
    style |= ({} if "norm" in scatter else {"vmin": 0, "vmax": 1}) | scatter
    panels = _style.panels(len(names), ax, size=(side, side + 0.1), ncols=ncols)
    for panel, (column, heading) in zip(panels, names.items(), strict=True):
        dots = panel.scatter(points[front, 0], points[front, 1], c=table[column].to_numpy()[front], **style)
        panel.plot(*points[back].T, "o", color="#e3e3e3", markersize=side, mew=0, rasterized=True, zorder=0)
        panel.set_title(_style.title(heading, int(13 * side)))
    when = "" if time is None else f", {_times_in_words(adata, time)}"
    without_frames(panels, name + when)
    panels[0].figure.colorbar(dots, ax=panels, label=label, shrink=0.8 if len(panels) == ncols else 0.6, aspect=25)
    return panels[0].figure


def _cell_meaning(result: Simulation) -> str:
    """What each cell's fate probabilities are."""
    return "Share of its descendants" if result.per_cell == "share" else "Chance of reaching the state"


def _times_in_words(adata: Data, time: Any) -> str:
    return ", ".join(map(_style.Clock.of(adata).at, _store.read_times(adata, time)))


def _coloured_cells(adata: Data, cells: Lineage, usual: Bools, among: Any, time: Any, arm: Any) -> Bools:
    """By cell. ``usual`` marks the states that are coloured by default, if any cell of theirs is left."""
    chosen = np.ones(len(cells.state), dtype=bool)
    if time is not None:
        chosen &= np.isin(cells.time, time_positions(_store.read_times(adata, time), cells.times))
    if arm is not None:
        if cells.arms is None or cells.arm is None:
            raise ValueError(NOT_SPLIT)
        chosen &= np.isin(cells.arm, [-1, *positions("arm", arm, cells.arms.names)])
    if among is None:
        in_usual = chosen & np.isin(cells.state, np.flatnonzero(usual))
        return in_usual if in_usual.any() else chosen
    if not (isinstance(among, str) and among == "all" and among not in cells.states):
        chosen &= np.isin(cells.state, positions("state", among, cells.states))
    if not chosen.any():
        raise ValueError("No cell is in those states at that time. Widen `among` or `time`.")
    return chosen


def label_groups(ax: Axes, groups: list[str]) -> None:
    """Name the positions 0, 1, ... of the x axis, tilting the names that are too long to stand side by side."""
    ax.set_xticks(range(len(groups)), [_style.text(group) for group in groups])
    for label in ax.get_xticklabels():
        if len(label.get_text()) > 3:
            label.set(rotation=35, ha="right", rotation_mode="anchor")


def _simulated(adata: Data, key: str, arm: Any) -> tuple[Simulation, Fitted]:
    result = _store.load(adata, (layout.SIMULATION, key), Simulation)
    return result, Fitted(adata, result.fit_key, arm)


def _states(fitted: Fitted, result: Simulation, wanted: Any) -> list[str]:
    """The states asked for; by default the fates, along the graph."""
    fates = [state for state in fitted.states(None) if state in result.states[result.is_fate]]
    return _choose("state", None, (fates or fitted.states(None)) if wanted is None else fitted.states(wanted))


def _choose(what: str, wanted: Any, known: Any) -> list[str]:
    known = np.asarray(known, dtype=object)
    if wanted is not None:
        known = known[pd.unique(positions(what, wanted, known))]
    if not 1 <= len(known) <= MAX_PANELS:
        raise ValueError(f"This plot shows from 1 to {MAX_PANELS} of each {what}, not {len(known)}. Choose which.")
    return list(known)


def _tail(rows: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    rows = rows[rows[column] > 0]
    return rows["size"].to_numpy(), rows[column].to_numpy()[::-1].cumsum()[::-1]
