from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .. import get
from .._docs import documented
from .._store import layout
from .._types import Data
from . import _style
from ._fitted import UNSUPPORTED, Fitted
from ._legend import legend_below

DIVISION, DEATH = "#c8553d", "#3d7ab8"


@documented
def turnover(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    time: Any = None,
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | FigureBase:
    """Division (to the right), death (to the left) and net growth (a dot) of each group, in a panel for each state.

    Bars are hollow where the prior, and not the data, decides how net growth is split; the dot still holds there.
    Whiskers appear after a bootstrap. The arms of a split culture stand one under another in each group. Without
    scale factors only relative growth is known, so there are no bars.

    Parameters
    ----------
    %(after_fit)s
    groups, states, arm
        One or several. By default all, less the states that have too few cells in every group.
    time
        Any time in the fitted range. By default the mean over the sampled times with enough cells, after any split.
    %(fit_key)s
    ax
        Axes to draw in: one for each state.

    Returns
    -------
    The axes for one state, or the figure for several.
    """
    fitted = Fitted(adata, key, arm)
    rows = fitted.rows(groups)
    table, when = mean_turnover(fitted, time)
    table = table[table["group"].isin([group for group, _ in rows])]
    shown = fitted.states(states)
    if states is None:
        shown = [state for state in shown if state in set(table["state"][table["supported"]])] or shown
    axes, ncols = _style.row_panels(len(shown), [fitted.label(*row) for row in rows], ax, sharex=True)
    for i, (panel, state) in enumerate(zip(axes, shown, strict=True)):
        _draw(panel, table[table["state"] == state].set_index(["group", "arm"]).loc[rows], not fitted.fit.relative)
        panel.set_title(_style.title(state, 18), fontsize=_style.NORMAL)
        if i >= len(shown) - ncols:
            panel.tick_params(labelbottom=True)
            panel.set_xlabel(f"Rate {fitted.clock.per}")
    entries = [
        (Patch(color=DEATH), "death"),
        (Patch(color=DIVISION), "division"),
        (Patch(facecolor="white", edgecolor=_style.GREY), "decided by the prior"),
        (Line2D([], [], color="black", marker="o", markersize=3, ls=""), fitted.growth.lower()),
        (Line2D([], [], color=_style.GREY, marker="x", markersize=3, ls=""), UNSUPPORTED),
    ]
    if fitted.fit.types is None:
        entries[2] = entries[2][0], "the least that growth allows"
    if fitted.fit.relative:
        entries, when = entries[3:], f"{when}. Division and death need scale factors."
    legend_below(axes, entries, when[0].upper() + when[1:])
    return fitted.finish(axes)


def mean_turnover(fitted: Fitted, time: Any) -> tuple[pd.DataFrame, str]:
    """Net growth, division and death together. ``known`` is the share of the times at which the data part them."""
    times = fitted.one_time(time)
    rates = fitted.table(get.rates, times=times).query("source == target").rename(columns={"source": "state"})
    split = fitted.table(get.turnover, times=times).rename(columns={"supported": "known"})
    return fitted.averaged(rates.merge(split, on=["group", "arm", "time", "state"]), ["state"], times)


def _draw(ax: Axes, rows: pd.DataFrame, has_bars: bool) -> None:
    y, backed = np.arange(len(rows)), rows["supported"].to_numpy()
    ax.axvline(0, color=_style.GREY, linewidth=0.6)
    ax.plot(0 * y[~backed], y[~backed], "x", color=_style.GREY, markersize=3, markeredgewidth=0.6)
    rows, y = rows[backed], y[backed]
    for name, sign, color in (("division", 1, DIVISION), ("death", -1, DEATH)) if has_bars else ():
        known = (rows["known"] == 1).to_numpy()
        fill = [color if one else "white" for one in known]
        ax.barh(y, sign * rows[name], 0.66, color=fill, edgecolor=color, linewidth=0.7)
        if f"{name}_ci_low" in rows and known.any():
            ends = (sign * rows[f"{name}_ci_{end}"][known] for end in ("low", "high"))
            ax.hlines(y[known] + 0.2, *ends, color="black", linewidth=0.5)
    if "ci_low" in rows:
        ax.hlines(y, rows["ci_low"], rows["ci_high"], color="black", linewidth=0.8, zorder=3)
    ax.plot(rows["rate"], y, "o", color="black", markersize=2.5, zorder=3)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=4)
