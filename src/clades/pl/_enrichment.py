from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import _store
from .._checks import positions
from .._clones.labels import as_text
from .._comparing.enrichment import Enrichment
from .._store import layout
from .._types import Data
from . import _style
from ._legend import legend_above

COLORS = {"enriched": "#d55e00", "depleted": "#0072b2"}


def clone_enrichment(
    adata: Data, *, arm: Any = None, alpha: float = 0.05, key: str = layout.DEFAULT_KEY, ax: Axes | None = None
) -> Axes:
    """Each clone's cells in one ``arm`` (by default the first) against those in the reference.

    Clones with ``pval_adj`` below ``alpha`` in :func:`clades.tl.clone_enrichment` are coloured, and the line is the
    typical clone. Points are moved by up to a third of a cell, so that equal clones do not hide each other.
    """
    result = _store.load(adata, (layout.CLONE_ENRICHMENT, key), Enrichment)
    row = 0 if arm is None else positions("arm", [as_text(arm)], result.arms)[0]
    cells = np.array([result.reference_cells, result.cells[row]])
    x, y = cells + np.random.default_rng(0).uniform(-1 / 3, 1 / 3, cells.shape)
    is_called, is_higher = result.pval_adj[row] < alpha, result.log2_ratio[row] > 0
    ax = _style.axes(ax, (_style.COLUMN, 3.4))
    quiet = ~is_called & cells.any(axis=0)
    ax.scatter(x[quiet], y[quiet], s=5, color=_style.GREY, alpha=0.35, linewidths=0, rasterized=True)
    entries: list[tuple[Any, str]] = []
    for (name, color), side in zip(COLORS.items(), (is_called & is_higher, is_called & ~is_higher), strict=True):
        points = ax.scatter(x[side], y[side], s=8, color=color, linewidths=0, rasterized=True)
        entries.append((points, f"{name} ({side.sum():,})"))
    top, usual = 1.5 * max(cells.max(), 10), np.median(result.usual[row])
    along = np.append(0, np.geomspace(0.1, top, 100))
    entries.append((ax.plot(along, along * usual / (1 - usual), color="0.2", linewidth=0.8)[0], "typical clone"))
    ticks = [0, *10 ** np.arange(np.log10(top))]
    for axis, scale, name in ((ax.xaxis, ax.set_xscale, result.reference), (ax.yaxis, ax.set_yscale, result.arms[row])):
        scale("asinh", linear_width=1.5)
        axis.set_ticks(ticks, [f"{tick:,.0f}" for tick in ticks])
        axis.set_ticks([], minor=True)
        axis.set_label_text(f"Cells in {_style.text(name)}")
    ax.set(xlim=(-0.6, top), ylim=(-0.6, top))
    legend_above(ax, entries)
    return ax
