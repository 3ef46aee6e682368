"""Legends that stand beside a plot, however many entries they have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from . import _style

ROWS_PER_INCH = 5.5


def side_legend(axes: Axes | Sequence[Axes], entries: Sequence[tuple[Artist, str]], title: str | None = None) -> None:
    """A legend to the right of one plot, or of a grid of panels, in as many columns as its height asks for."""
    axes = [axes] if isinstance(axes, Axes) else list(axes)
    figure = axes[0].figure
    is_own_grid = len(axes) > 1 and len(figure.axes) == len(axes) and figure.get_constrained_layout()
    inches = (figure if is_own_grid else axes[-1]).bbox.height / figure.dpi
    options = {
        "handles": [handle for handle, _ in entries],
        "labels": [_style.text(label) for _, label in entries],
        "title": title,
        "ncols": 1 + len(entries) // max(int(inches * ROWS_PER_INCH) + 1, 8),
        "alignment": "left",
        "handlelength": 1.6,
    }
    if is_own_grid:
        figure.legend(loc="outside right center", **options)
    else:
        axes[-1].legend(loc="center left", bbox_to_anchor=(1.01, 0.5), **options)


def legend_below(axes: Sequence[Axes], entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """A legend under the panels, which then keep the whole width of the page. In the user's axes it stands beside."""
    figure = axes[0].figure
    if not isinstance(figure, _style.JournalFigure):
        return side_legend(axes, entries, title)
    handles, labels = [handle for handle, _ in entries], [_style.text(label) for _, label in entries]
    width, height = figure.get_size_inches()
    for nrows in range(1, len(labels) + 1):
        ncols = -(-len(labels) // nrows)
        if sum(0.4 + 0.056 * max(map(len, column)) for column in np.array_split(labels, ncols)) < width:
            break
    figure.set_size_inches(width, height + 0.14 * (nrows + bool(title)))
    spacing = {"handlelength": 1.4, "columnspacing": 1.2, "handletextpad": 0.5, "labelspacing": 0.35}
    figure.legend(handles, labels, loc="outside lower center", ncols=ncols, title=title, **spacing)


def legend_above(ax: Axes, entries: Sequence[tuple[Any, str]], ncols: int = 2) -> None:
    """A few entries above a plot without a title, which then keeps the whole width of a column."""
    handles, labels = [handle for handle, _ in entries], [_style.text(label) for _, label in entries]
    ax.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=ncols, borderaxespad=0, columnspacing=1)
