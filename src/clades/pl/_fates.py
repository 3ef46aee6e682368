from __future__ import annotations

from typing import Any, Literal

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .. import _store
from .._checks import one_of, positions
from .._store import layout
from .._types import Data
from ..get import _fates as tables
from ..get._progeny import clone_size_check as size_table
from . import _style
from ._embedding import embedding, without_frames
from ._legend import side_legend

MAX_PANELS = 60
MAX_DOTS = 150_000  # more would only cover each other


def realisation(
    adata: Data, *, groups: Any = None, states: Any = None, start: Any = None, key: str = "default", ax: Any = None
) -> FigureBase:
    """Bars of the chance that a founder realises each state, by group, with a panel for each starting state.

    ``states`` are by default the fates. Whiskers are the bootstrap's intervals, or else two Monte Carlo errors.
    """
    result = tables.load_simulation(adata, key)
    table = tables.fates(adata, key=key)
    groups, starts = _choose("group", groups, result.groups), _choose("start", start, table["start"].unique())
    states = _choose("state", states, result.states, result.is_fate)
    if "ci_low" not in table:
        table["ci_low"], table["ci_high"] = ((table["probability"] + k * table["se"]).clip(0, 1) for k in (-2, 2))
    colors, width = _state_colors(adata, result.states), 0.84 / len(states)
    size = (float(np.clip(len(groups) * (0.09 * len(states) + 0.25), 3.8, 16)) + _style.label_room(states), 2.6)
    panels = _style.panels(len(starts), ax, size=size, ncols=1, sharex=True, sharey=True)
    for panel, founder in zip(panels, starts, strict=True):
        rows = table[table["start"] == founder].set_index(["state", "group"])
        for i, state in enumerate(states):
            one, x = rows.loc[state].loc[groups], np.arange(len(groups)) + (i + 0.5) * width - 0.42
            panel.bar(x, one["probability"], width, color=colors[state], label=_style.text(state))
            panel.vlines(x, one["ci_low"], one["ci_high"], color="0.2", linewidth=0.7)
        label_groups(panel, groups)
        panel.set(title=_style.title(f"From one {founder}", 34), ylabel=f"P(≥ {result.settings.min_cells} cells)")
    panels[-1].set_ylim(bottom=0)
    panels[0].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return panels[0].figure


def divisions(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    start: Any = None,
    value: Literal["divisions", "arrival"] = "divisions",
    key: str = "default",
    ax: Any = None,
) -> FigureBase:
    """Histograms of the divisions before each state's first cell, or of its ``"arrival"`` time, by group.

    ``states`` are by default the fates, and ``start`` the first that was simulated. Triangles mark the means. Unless
    ``groups`` names it, a group is left out of a panel if the state appeared in under 2% of its trials.
    """
    one_of("value", value, ("divisions", "arrival"))
    result = tables.load_simulation(adata, key)
    founder = _choose("start", start, result.states[result.settings.starts])[0]
    table = tables.divisions(adata, key=key)
    table = table[table["start"] == founder]
    least = 1 if groups is not None else 0.02 * result.settings.n_trials
    groups, colors = _choose("group", groups, result.groups), _group_colors(adata, result)
    states = _choose("state", states, result.states, result.is_fate & np.isin(result.states, table["state"]))
    panels = _style.panels(len(states), ax)
    for panel, state in zip(panels, states, strict=True):
        rows = table[(table["state"] == state) & table["group"].isin(groups)]
        whole = np.arange(max(rows[value], default=0) + 2) - 0.5
        edges = whole if value == "divisions" else np.histogram_bin_edges(rows[value], 20)
        for group, one in rows.groupby("group", sort=False)[value]:
            if len(one) >= least:
                shares = np.histogram(one, edges)[0] / len(one)
                panel.stairs(shares, edges, color=colors[group], linewidth=1.3, label=_style.text(group))
                on_axis: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "clip_on": False}
                panel.plot(one.mean(), 0.98, "v", color=colors[group], markersize=5, **on_axis)
        panel.margins(y=0.12)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=value == "divisions"))
        label = "Divisions before first cell" if value == "divisions" else "Time of first cell"
        panel.set(title=_style.title(state), xlabel=label)
    panels[0].set_ylabel("Share of trials")
    side_legend(panels, [(Line2D([], [], color=colors[group]), group) for group in groups])
    return panels[0].figure


def clone_size_check(adata: Data, *, groups: Any = None, key: str = "default", ax: Any = None) -> FigureBase:
    """Observed (points) against simulated (lines) clone sizes at each time, with a panel for each group.

    Curves give the share of clones with at least so many sequenced cells. Points that fall off later than their line
    mean that clones differ more than one set of rates can explain.
    """
    table = size_table(adata, key=key)
    groups, times = _choose("group", groups, table["group"].unique()), np.unique(table["time"])
    colors = dict(zip(times, matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(times))), strict=True))
    panels = _style.panels(len(groups), ax, ncols=4 if len(groups) < 13 else 5)
    for panel, group in zip(panels, groups, strict=True):
        for time, rows in table[(table["group"] == group) & (table["size"] > 0)].groupby("time"):
            simulated, observed = (_tail(rows, column) for column in ("simulated", "observed"))
            panel.plot(*simulated, color=colors[time], drawstyle="steps-pre", linewidth=1.2)
            panel.plot(*observed, "o", color=colors[time], markersize=2.5)
        panel.set(title=_style.title(group), xscale="log", yscale="log", ylim=(5e-4, 1.4))
        panel.set_xlim(0.8, max(panel.get_xlim()[1], 12))
        panel.set_xlabel("Sequenced cells")
        if ax is not None or panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            panel.set_ylabel("Share this large or more")
    handles = [Line2D([], [], color=color, linewidth=5, label=f"time {time:g}") for time, color in colors.items()]
    handles += [Line2D([], [], color="0.2", label="simulated")]
    if table["observed"].notna().any():
        handles += [Line2D([], [], color="0.2", marker="o", markersize=3, linestyle="", label="observed")]
    side_legend(panels, [(handle, str(handle.get_label())) for handle in handles])
    return panels[0].figure


def fate_probabilities(
    adata: Data,
    *,
    states: Any = None,
    groups: Any = None,
    basis: str | None = None,
    key: str = "default",
    ax: Any = None,
    **scatter: Any,
) -> FigureBase:
    """Each cell's chance of giving rise to each of ``states`` (by default the fates), on an embedding.

    With ``groups`` (labels, or ``"all"``), its probability of belonging to those meta-clones instead. ``basis`` is
    a key of ``obsm``, with or without ``X_``. Further arguments go to matplotlib's ``scatter``. Of more than 150,000
    cells, a random sample is drawn.
    """
    if groups is None:
        table, result = tables.fate_probabilities(adata, key=key), tables.load_simulation(adata, key)
        columns, label = _choose("state", states, result.states, result.is_fate), "Chance of reaching the state"
    elif states is None:
        table, label = tables.meta_clone_probabilities(adata, key=key), "Probability of the group"
        columns = _choose("group", None if isinstance(groups, str) and groups == "all" else groups, table.columns)
    else:
        raise ValueError("Pass `states` for fates or `groups` for meta-clones, not both.")
    name, points = embedding(adata, basis)
    size = min(30_000 / min(len(points), MAX_DOTS), 20)
    style = {"s": size, "cmap": "viridis", "vmin": 0, "vmax": 1, "linewidths": 0}
    scatter = {"rasterized": True, **style, **scatter}
    # Drawing the highest values last would overstate them wherever cells of different fates lie together.
    order = np.random.default_rng(0).permutation(len(points))[:MAX_DOTS]
    panels = _style.panels(len(columns), ax, size=(2.6, 2.4))
    for panel, column in zip(panels, columns, strict=True):
        dots = panel.scatter(points[order, 0], points[order, 1], c=table[column].to_numpy()[order], **scatter)
        panel.set_title(_style.title(column))
    without_frames(panels, name)
    panels[0].figure.colorbar(dots, ax=panels, label=label, shrink=0.8 if len(panels) < 5 else 0.4, aspect=25)
    return panels[0].figure


def label_groups(ax: Axes, groups: list[str]) -> None:
    """Name the positions 0, 1, ... of the x axis, tilting the names that are too long to stand side by side."""
    ax.set_xticks(range(len(groups)), [_style.text(group) for group in groups])
    for label in ax.get_xticklabels():
        if len(label.get_text()) > 3:
            label.set(rotation=35, ha="right", rotation_mode="anchor")


def _choose(what: str, wanted: Any, known: Any, default: Any = None) -> list[str]:
    known = np.asarray(known, dtype=object)
    if wanted is not None:
        known = known[pd.unique(positions(what, wanted, known))]
    elif default is not None and default.any():
        known = known[default]
    if not 1 <= len(known) <= MAX_PANELS:
        raise ValueError(f"This plot shows from 1 to {MAX_PANELS} of each {what}, not {len(known)}. Choose which.")
    return list(known)


def _state_colors(adata: Data, states: Any) -> dict[str, str]:
    return dict.fromkeys(states, _style.GREY) | _style.state_colors(adata)


def _group_colors(adata: Data, result: Any) -> dict[str, str]:
    groupby = _store.params(adata, (layout.RATES, result.fit_key))["groupby"]
    return dict.fromkeys(result.groups, _style.GREY) | _style.colors(adata, groupby)


def _tail(rows: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    rows = rows[rows[column] > 0]
    return rows["size"].to_numpy(), rows[column].to_numpy()[::-1].cumsum()[::-1]
