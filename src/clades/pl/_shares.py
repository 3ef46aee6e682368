"""A table of shares as small bars, each on a track that stands for the whole."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._types import Ints
from . import _style

GAP, TRACK = 0.08, 0.84  # of a column's width


def share_bars(
    ax: Axes, column: Ints, row: Ints, colors: list[str], shares: Any, *, marks: Any = None, ends: Any = None
) -> list[tuple[Any, str]]:
    """Bars of real clones with ``marks`` for simulated ones, and their legend; or bars with whiskers to ``ends``."""
    start = column + GAP
    ax.hlines(row, start, start + TRACK, color="#e0e0e0", linewidth=5, capstyle="butt")
    ax.hlines(row, start, start + TRACK * np.asarray(shares), color=colors, linewidth=5, capstyle="butt")
    if ends is not None:
        ax.hlines(row, *(start + TRACK * np.asarray(ends)), color="black", linewidth=0.7)
        return []
    ax.plot(start + TRACK * np.asarray(marks), row, "|", color="black", markersize=6.5, markeredgewidth=0.8)
    real = Line2D([], [], color=_style.GREY, linewidth=5, solid_capstyle="butt"), "share of real clones"
    simulated = Line2D([], [], color="black", marker="|", linestyle=""), "simulated clones"
    return [real, simulated] if np.isfinite(marks).any() else [real]
