from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._clones.labels import BACKGROUND
from .._types import Data
from ..get._commitment import MANY, fates_within_reach
from ..get._commitment import commitment as commitment_table
from . import _style
from ._fitted import UNSUPPORTED, Fitted, chosen
from ._legend import legend_below

MAX_PANELS = 24
SHADES = {"unipotent": "#08519c", "bipotent": "#6baed6", "multipotent": "#999999"}
NAMES = {"unipotent": "one fate", "bipotent": "two fates", "multipotent": MANY}


def commitment(
    adata: Data,
    *,
    states: Any = None,
    group: Any = BACKGROUND,
    times: Any = None,
    threshold: float = 0.9,
    by_fate: bool = False,
    arm: Any = None,
    key: str = "default",
    ax: Any = None,
) -> FigureBase:
    """The share of a progenitor state's cells that are committed to one fate, to two, or to neither, over time.

    There is a panel for each of ``states``, by default those that can reach several fates, and for each ``arm`` of a
    split culture. Whiskers are the bootstrap's intervals, and a hollow point or pale bar rests on few cells.
    ``by_fate`` stacks the shares by the fates themselves. See :func:`clades.get.commitment` for the rest.
    """
    fitted = Fitted(adata, key, arm)
    table = fitted.table(commitment_table, times=times, threshold=threshold, by_fate=by_fate)
    [group], known = chosen("group", str(group), list(table["group"].unique())), list(table["state"].unique())
    shown = (with_a_choice(fitted) or known) if states is None else chosen("progenitor state", states, known)
    table = table[(table["group"] == group) & table["state"].isin(shown)].sort_values("time", kind="stable")
    parts = [(state, name) for state in shown for name in fitted.arms]
    if len(parts) > MAX_PANELS:
        raise ValueError(f"This plot has from 1 to {MAX_PANELS} panels, not {len(parts)}. Choose the `states`.")
    fills = _fills(adata, table) if by_fate else {NAMES[name]: {"color": color} for name, color in SHADES.items()}
    ncols = fitted.columns(len(parts))
    panels = _style.panels(
        len(parts), ax, size=(_style.panel_width(ncols), 1.6 if len(parts) > ncols else 1.9), ncols=ncols, sharey=True
    )
    for i, (panel, (state, name)) in enumerate(zip(panels, parts, strict=True)):
        rows = table[(table["state"] == state) & (table["arm"] == name)]
        if by_fate:
            _stack(panel, rows, fills)
        else:
            _lines(panel, rows)
        panel.set_title(_style.title(f"{state}, {name}" if name else state), fontsize=_style.NORMAL)
        panel.set_xlabel(fitted.clock.axis if i >= len(parts) - ncols else "")
        panel.set_ylabel("" if i % ncols else "Share of its cells")
        if rows["time"].nunique() <= 7:
            panel.set_xticks(rows["time"].unique(), [f"{time:g}" for time in rows["time"].unique()])
    entries: list[tuple[Any, str]] = [(Patch(**fill), name) for name, fill in fills.items()]
    if not table["supported"].all() and not by_fate:
        entries.append((Line2D([], [], color=_style.GREY, marker="o", markersize=4, mfc="white", ls=""), UNSUPPORTED))
    elif not table["supported"].all():
        entries.append((Patch(visible=False), f"pale: {UNSUPPORTED}"))
    whose = "" if group == BACKGROUND else f"{_style.text(fitted.label(group))}. "
    legend_below(panels, entries, f"{whose}Committed to")
    fitted.finish(panels)
    return panels[0].figure


def with_a_choice(fitted: Fitted) -> list[str]:
    """The progenitor states that can reach several fates, along the graph."""
    open_to = fitted.fit.network.states[fates_within_reach(fitted.fit.graph) > 1]
    return [state for state in fitted.states(None) if state in open_to]


def _lines(panel: Any, table: Any) -> None:
    for i, (name, color) in enumerate(SHADES.items()):
        rows = table[table["potency"] == name]
        time = rows["time"] + 0.025 * (i - 1) * np.ptp(table["time"])  # so that whiskers do not hide each other
        panel.plot(time, rows["share"], color=color, linewidth=1.3)
        if "ci_low" in rows:
            panel.vlines(time, rows["ci_low"], rows["ci_high"], color=color, linewidth=0.8)
        faces = np.where(rows["supported"], color, "#ffffff")
        panel.scatter(time, rows["share"], s=12, facecolors=faces, edgecolors=color, zorder=3)
    panel.set_ylim(-0.04, 1.04)


def _stack(panel: Any, table: Any, fills: dict[str, dict[str, Any]]) -> None:
    shares = table.pivot_table("share", "time", "fates").reindex(columns=list(fills), fill_value=0)
    width = 0.7 * (np.diff(shares.index).min() if len(shares) > 1 else 1)
    bottoms = shares.cumsum(axis=1) - shares
    for name, fill in fills.items():
        panel.bar(shares.index, shares[name], width, bottoms[name], **fill)
    if len(thin := table.loc[~table["supported"], "time"].unique()):
        panel.bar(thin, 1, width, color="white", alpha=0.65, linewidth=0)
    panel.set_ylim(0, 1)


def _fills(adata: Data, table: Any) -> dict[str, dict[str, Any]]:
    """A fate has its state's colour, and a pair is striped in both."""
    colors, shown = _style.state_colors(adata), table[table["share"] > 0]
    fills: dict[str, dict[str, Any]] = {}
    for name in shown.loc[shown["potency"] == "unipotent", "fates"]:
        fills[name] = {"facecolor": colors.get(name, _style.GREY)}
    pairs = {f"{one}, {other}": (colors[one], colors[other]) for one in colors for other in colors}
    for name in shown.loc[shown["potency"] == "bipotent", "fates"]:
        face, stripes = pairs.get(name, (_style.GREY, "white"))
        fills[name] = {"facecolor": face, "edgecolor": stripes, "hatch": "//////", "linewidth": 0}
    return fills | {MANY: {"facecolor": _style.FAINT}}
