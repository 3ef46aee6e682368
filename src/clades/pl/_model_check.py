from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from .. import get
from .._clones.labels import BACKGROUND
from .._docs import documented
from .._store import layout
from .._types import Data, Seed
from . import _style
from ._fitted import Fitted
from ._legend import legend_below

MAX_NAMED_MISSES = 4


@documented
def model_check(
    adata: Data, *, arm: Any = None, rng: Seed = 0, key: str = layout.DEFAULT_KEY, ax: Any = None
) -> FigureBase:
    """Whether the model reproduces the clones: their sizes, their fates, and which fates come together.

    Dots are the real clones, and lines and bars the simulated ones. In the middle panel, each point is one state in
    one group; it lies on the diagonal if the model is right, and is named if it is clearly missed.
    :func:`clades.get.model_check` has the numbers.

    Parameters
    ----------
    %(after_fit)s
    arm
        An arm of a split culture, or several. By default all, each in a row.
    %(rng)s
    %(fit_key)s
    ax
        Axes to draw in: three for each arm. One state needs only the first, and one fate the first two.
    """
    fitted = Fitted(adata, key, arm)
    return draw_check(fitted, fitted.table(get.model_check, rng=rng), ax)


def draw_check(fitted: Fitted, table: pd.DataFrame, ax: Any = None) -> FigureBase:
    draw = {"size": _sizes, "fate": _fates, "combination": _combinations}
    checks = list(table["check"].unique()) if len(fitted.states(None)) > 1 else ["size"]
    ncols = len(checks) if len(checks) > 1 else min(len(fitted.arms), 3)
    axes = _style.panels(len(checks) * len(fitted.arms), ax, size=(_style.panel_width(ncols), 2.1), ncols=ncols)
    for i, panel in enumerate(axes):
        name, check = fitted.arms[i // len(checks)], checks[i % len(checks)]
        heading = draw[check](panel, table[(table["arm"] == name) & (table["check"] == check)], fitted)
        panel.set_title(_style.title(f"{heading}, {name}" if name else heading))
    entries: list[tuple[Any, str]] = [
        (_dot("black"), "real clones"),
        (Line2D([], [], color=_style.GREY, linewidth=1.5), "simulated clones"),
    ]
    entries += [
        (Patch(color=color), fitted.clock.at(time)) for time, color in _style.time_colors(fitted.fit.times).items()
    ]
    if "fate" in checks:
        colors = fitted.group_colors()
        entries += [(_dot(colors[g], "D"), fitted.label(g)) for g in fitted.groups(None) if g != BACKGROUND]
    legend_below(axes, entries)
    fitted.finish(axes)
    return axes[0].figure


def _sizes(ax: Axes, table: pd.DataFrame, fitted: Fitted) -> str:
    for time, rows in table[table["group"] == BACKGROUND].groupby("time"):
        color = _style.time_colors(fitted.fit.times)[time]
        simulated, observed = (rows[name].where(rows[name] > 0) for name in ("simulated", "observed"))
        ax.plot(rows["size"], simulated, color=color, linewidth=1.2)
        ax.plot(rows["size"], observed, "o", color=color, markersize=2.5)
    ax.set(xscale="log", yscale="log", xlabel="Sequenced cells", ylabel="Share of clones this large")
    _style.plain_numbers(ax.xaxis, ax.yaxis)
    return "Clone sizes"


def _fates(ax: Axes, table: pd.DataFrame, fitted: Fitted) -> str:
    rows, colors = table[table["group"] != BACKGROUND].dropna(subset="simulated"), fitted.group_colors()
    ax.plot([0, 1], [0, 1], color=_style.FAINT, linewidth=1, zorder=0)
    fill = [colors[group] for group in rows["group"]]
    ax.scatter(rows["observed"], rows["simulated"], 9, fill, marker="D", linewidths=0, clip_on=False)
    missed = rows[rows["missed"]].assign(gap=lambda one: (one["observed"] - one["simulated"]).abs())
    clear = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    worst = missed.nlargest(MAX_NAMED_MISSES, "gap").sort_values("simulated", ascending=False)
    for is_above, part in worst.groupby(worst["simulated"] > worst["observed"]):  # names go in the empty corners
        for i, row in enumerate(part.itertuples()):
            corner = (0.04, 0.95 - 0.09 * i) if is_above else (0.98, 0.05 + 0.09 * (len(part) - 1 - i))
            line = {"arrowstyle": "-", "color": _style.GREY, "linewidth": 0.4, "relpos": (is_above, 0.5), "shrinkB": 1}
            name, side = _style.text(_style.shortened(row.states, 18)), "left" if is_above else "right"
            ax.annotate(name, (row.observed, row.simulated), corner, ha=side, va="center", arrowprops=line, bbox=clear)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Real clones", ylabel="Simulated clones")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks([0, 0.5, 1], ["0", "50%", "100%"])
    return "Clones with each state"


def _combinations(ax: Axes, table: pd.DataFrame, _: Fitted) -> str:
    rows = table[table["group"] == BACKGROUND]
    y = np.arange(len(rows))
    ax.barh(y, rows["simulated"], 0.7, color="#cfcfcf")
    ax.plot(rows["observed"], y, "o", color="black", markersize=3, clip_on=False)
    ends = np.fmax(rows["observed"], rows["simulated"])
    for place, end, name in zip(y, ends, rows["states"], strict=True):
        start = end if end < 0.6 * ends.max() else 0  # a long bar holds its own name
        label = _style.text(_style.shortened(name, 38))
        ax.annotate(label, (start, place), (4, 0), textcoords="offset points", va="center_baseline")
    ax.set(yticks=[], ylim=(len(rows) - 0.5, -0.5), xlabel="Share of clones")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.locator_params(axis="x", nbins=3)
    return "Fates together"


def _dot(color: str, marker: str = "o") -> Line2D:
    return Line2D([], [], color=color, marker=marker, markersize=3.5, linestyle="")
