"""Legends that stand beside a plot, however many entries they have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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


def legend_above(ax: Axes, entries: Sequence[tuple[Any, str]], ncols: int = 2) -> None:
    """A few entries above a plot without a title, which then keeps the whole width of a column."""
    handles, labels = [handle for handle, _ in entries], [_style.text(label) for _, label in entries]
    ax.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=ncols, borderaxespad=0, columnspacing=1)
