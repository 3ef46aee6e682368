from __future__ import annotations

from typing import Literal

from matplotlib.axes import Axes

from .. import _store
from .._checks import one_of
from .._planning.power import Power
from .._store import layout
from .._types import Data
from . import _style
from ._legend import side_legend

AXES = {
    "n_clones": "Clones seen in each group",
    "founders": "Barcoded founders in each group",
    "cells": "Barcoded cells sequenced in each group",
}


def power(
    adata: Data,
    *,
    x: Literal["n_clones", "founders", "cells"] = "n_clones",
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """The chance of finding the change of :func:`clades.tl.power`, against the size of the experiment.

    There is a line for each depth of sequencing. A ring marks where it reaches the power that is wanted. ``x`` is a
    column of :func:`clades.get.power`.
    """
    one_of("x", x, AXES)
    result = _store.load(adata, (layout.POWER, key), Power)
    ax, entries = _style.axes(ax, (_style.COLUMN + 0.8, 2.6)), []
    ax.axhline(result.wanted, color=_style.FAINT, linewidth=0.8)
    for depth, color in _style.time_colors(result.needed["depth"].to_numpy()).items():
        tried, needed = (table[table["depth"] == depth] for table in (result.chances, result.needed))
        (line,) = ax.plot(tried[x], tried["power"], color=color, marker="o", markersize=2.5, linewidth=1.2)
        ax.scatter(needed[x], [result.wanted], s=24, facecolor="white", edgecolor=color, zorder=3)
        entries.append((line, f"{depth:g} × the pilot's"))
    change = f"{result.source} → {result.target}, × {result.size:g}"
    if result.source == result.target:
        change = f"Growth of {result.source}, {result.size:+g} {_style.Clock.of(adata).per}"
    ax.set(xscale="log", ylim=(0, 1.03), xlabel=AXES[x], ylabel="Chance of finding it", title=_style.title(change, 45))
    ax.yaxis.set_major_formatter("{x:.0%}")
    _style.plain_numbers(ax.xaxis)
    low, high = ax.get_xlim()
    ticks = [step * 10**digits for digits in range(9) for step in (1, 3) if low <= step * 10**digits <= high]
    ax.set_xticks(ticks or list(result.chances[x]))
    side_legend(ax, entries[::-1], "Sequencing")
    return ax
