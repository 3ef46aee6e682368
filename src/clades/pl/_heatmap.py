"""A small labelled matrix, as coupling, overlap and barcoding draw it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from . import _style

MAX_WRITTEN_ROWS = 30


def heatmap(ax: Axes, table: pd.DataFrame, notes: pd.DataFrame | None = None, **colours: Any) -> Any:
    """Draw ``table`` with its labels, and ``notes`` in its cells where there is room. Returns the image."""
    image = ax.imshow(table.to_numpy(dtype=float), interpolation="nearest", **colours)
    size = min(_style.SMALL, 260 / max(table.shape))
    across = [f"{label:g}" if isinstance(label, float) else _style.text(label) for label in table.columns]
    down = [f"{label:g}" if isinstance(label, float) else _style.text(label) for label in table.index]
    ax.set_xticks(range(len(across)), across, rotation=90 if max(map(len, across)) > 4 else 0, fontsize=size)
    ax.set_yticks(range(len(down)), down, fontsize=size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if notes is not None and max(table.shape) <= MAX_WRITTEN_ROWS:
        rgba = image.to_rgba(np.ma.masked_invalid(table.to_numpy(dtype=float)))
        is_dark = (rgba[..., :3] @ [0.3, 0.59, 0.11] < 0.5) & (rgba[..., 3] > 0)
        for (row, column), note in np.ndenumerate(notes.to_numpy(dtype=object)):
            if isinstance(note, str) and note:
                colour = "white" if is_dark[row, column] else "black"
                ax.text(column, row, note, ha="center", va="center", color=colour)
    return image
