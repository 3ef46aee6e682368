from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import _store, get
from .._checks import listing, positions, time_positions
from .._types import Data
from . import _style
from ._embedding import embedding, without_frames
from ._legend import side_legend

MAX_CLONES = 20
_LONGEST_NAME = 28


def clones(
    adata: Data, clones: Any = None, *, basis: str | None = None, time: Any = None, size: float = 14, ax: Any = None
) -> Axes | list[Axes]:
    """One clone, or a few, on an embedding, with a panel for each time.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    clones
        Their names. By default the three largest of those seen at the most times.
    basis
        An entry of ``obsm``, with or without ``X_``. By default the UMAP, or another usual embedding.
    time
        One sampled time or several. By default all.
    size
        The area of a clone's points.
    ax
        Axes for each time. With one for several times, they are drawn together, later times as larger points.
    """
    cells = _store.lineage(adata)
    name, points = embedding(adata, basis)
    x, y = points.T
    if clones is None:
        sizes = get.clone_sizes(adata).groupby("clone")["cells"].agg(["size", "sum"])
        clones = sizes.nlargest(3, ["size", "sum"]).index
    chosen = list(dict.fromkeys(positions("clone", clones, cells.clones)))
    if not 0 < len(chosen) <= MAX_CLONES:
        raise ValueError(f"Name from 1 to {MAX_CLONES} clones, not {len(chosen):,}: more could not be told apart.")
    times = np.arange(len(cells.times))
    if time is not None:
        times = np.unique(time_positions(_store.read_times(adata, time), cells.times))
    groups = [times] if isinstance(ax, Axes) else [times[[i]] for i in range(len(times))]
    ncols = 3 if len(groups) in (5, 6) else 4
    panels = _style.panels(len(groups), ax, size=(2.7, 2.5), ncols=ncols, sharex=True, sharey=True)
    colours, handles = _style.palette(cells.clones[chosen]), {}
    dots: dict[str, Any] = {"s": min(8, 20_000 / len(points) + 0.4), "linewidths": 0, "rasterized": True}
    for panel, group in zip(panels, groups, strict=True):
        now = np.isin(cells.time, group)
        panel.scatter(x[~now], y[~now], color="#f0f0f0", **dots)
        panel.scatter(x[now], y[now], color="#c8c8c8", **dots)
        for clone in chosen:
            own, label = now & (cells.clone == clone), cells.clones[clone]
            area = size * (1 + np.searchsorted(group, cells.time[own])) / (len(group) + 1) * 2
            panel.scatter(x[own], y[own], s=area, color=colours[label], edgecolors="black", linewidths=0.3)
            [handles[label]] = panel.plot([], [], "o", color=colours[label], markersize=4)
        panel.set_title(f"Time {listing(cells.times[group])}", fontsize=9)
    without_frames(panels, name)
    side_legend(panels, [(handle, _short(label)) for label, handle in handles.items()], "Clone")
    return panels[0] if len(panels) == 1 else panels


def _short(label: str) -> str:
    """Clones that are named by their barcodes can have very long names."""
    return label if len(label) <= _LONGEST_NAME else f"{label[:18]}…{label[-8:]}"
