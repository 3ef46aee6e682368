from __future__ import annotations

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import _store, get
from .._checks import listing, positions, time_positions, whole_number
from .._docs import documented
from .._types import Data
from . import _style
from ._embedding import embedding, without_frames
from ._legend import side_legend
from ._quality import by_part, one_or_all, parts

MAX_CLONES = 20
_LONGEST_NAME = 28
_BAR = 0.4  # of the distance from one time to the next


@documented
def clones(
    adata: Data, clones: Any = None, *, basis: str | None = None, time: Any = None, size: float = 9, ax: Any = None
) -> Axes | list[Axes]:
    """One clone, or a few, on an embedding, with a panel for each time.

    Parameters
    ----------
    %(after_setup)s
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
        sizes = get.clone_sizes(adata).groupby("clone").agg({"time": "nunique", "cells": "sum"})
        clones = sizes.nlargest(3, ["time", "cells"]).index
    chosen = _named(clones, cells.clones)
    times = np.arange(len(cells.times))
    if time is not None:
        times = np.unique(time_positions(_store.read_times(adata, time), cells.times))
    groups = [times] if isinstance(ax, Axes) else [times[[i]] for i in range(len(times))]
    ncols = 3 if len(groups) in (5, 6) else 4
    side = _style.panel_width(min(len(groups), ncols))
    panels = _style.panels(len(groups), ax, size=(side, side), ncols=ncols, sharex=True, sharey=True)
    colours, handles = _style.palette(cells.clones[chosen]), {}
    dots: dict[str, Any] = {"s": min(5, 12_000 / len(points) + 0.3), "linewidths": 0, "rasterized": True}
    for panel, group in zip(panels, groups, strict=True):
        now = np.isin(cells.time, group)
        panel.scatter(x[~now], y[~now], color="#f0f0f0", **dots)
        panel.scatter(x[now], y[now], color="#c8c8c8", **dots)
        for clone in chosen:
            own, label = now & (cells.clone == clone), cells.clones[clone]
            area = size * (1 + np.searchsorted(group, cells.time[own])) / (len(group) + 1) * 2
            panel.scatter(x[own], y[own], s=area, color=colours[label], edgecolors="black", linewidths=0.3)
            [handles[label]] = panel.plot([], [], "o", color=colours[label], markersize=4)
        panel.set_title(f"{_store.time_unit(adata) or 'time'} {listing(cells.times[group])}".capitalize())
    without_frames(panels, name)
    side_legend(panels, [(handle, _short(label)) for label, handle in handles.items()], "Clone")
    return panels[0] if len(panels) == 1 else panels


@documented
def clones_over_time(
    adata: Data, clones: Any = None, *, n_clones: int = 10, arm: Any = None, ax: Any = None
) -> Axes | list[Axes]:
    """Each clone's share of the barcoded cells at each time, as stacked bars joined by ribbons.

    The numbers are those of :func:`clades.get.clone_sizes`. All other clones are grey. Where they hold most of the
    cells, the axis ends a little above the coloured ones.

    Parameters
    ----------
    %(after_setup)s
    clones
        The clones to colour. By default those with the largest shares, summed over times.
    n_clones
        How many to colour in each sample, if ``clones`` does not name them.
    %(arm)s
    ax
        Axes, or one for each sample and arm.
    """
    whole_number("n_clones", n_clones, 1, MAX_CLONES)
    table, known = get.clone_sizes(adata), _store.lineage(adata).clones
    named = None if clones is None else known[_named(clones, known)]
    width = np.clip(0.7 + 0.3 * table["time"].nunique(), _style.COLUMN - 1, _style.PAGE - 1)
    panels = by_part(parts(table, arm), ax, (width + 0.6 * ("sample" in table), 2.3), ncols=2)
    # The arms of a sample share their clones, colours and axis, so that they can be compared.
    for _, same in groupby(panels, lambda pair: pair[1]["sample"].iloc[0] if "sample" in table else ""):
        axes, tables = zip(*same, strict=True)
        cells = [rows.pivot(index="clone", columns="time", values="cells") for rows in tables]
        shares = [one / one.sum() for one in cells]
        summed = pd.concat(shares).sum(axis=1).groupby("clone").sum()
        coloured = summed.nlargest(n_clones).index if named is None else [c for c in named if c in summed.index]
        for panel, one in zip(axes, shares, strict=True):
            entries = _stack(panel, one.reindex(coloured).fillna(0))
            panel.set_xlabel(_style.Clock.of(adata).axis)
        top = max(panel.get_ylim()[1] for panel in axes)
        for panel in axes:
            panel.set_ylim(0, top)
        side_legend(axes[-1], entries[::-1], "Clone")
    return one_or_all(panels)


def _stack(ax: Axes, shares: pd.DataFrame) -> list[tuple[Any, str]]:
    """Clones × times, from the bottom up, under the rest of the cells. Returns the legend's entries."""
    x, edges = (
        np.arange(shares.shape[1]),
        np.vstack([np.zeros(shares.shape[1]), shares.cumsum(), np.ones(shares.shape[1])]),
    )
    along = np.linspace(0, 1, 25)
    ribbon_x = (x[:-1, None] + _BAR / 2 + (1 - _BAR) * along).ravel()
    eased = (x[:-1, None] + along**2 * (3 - 2 * along)).ravel()
    colours = [*_style.palette(shares.index).values(), "#ebebeb"]
    entries = []
    for name, colour, low, high in zip([*shares.index, "Other clones"], colours, edges, edges[1:], strict=False):
        ax.fill_between(ribbon_x, np.interp(eased, x, low), np.interp(eased, x, high), color=colour, alpha=0.5, lw=0)
        bars = ax.bar(x, high - low, _BAR, bottom=low, color=colour, linewidth=0)
        entries.append((bars[0], _short(name)))
    ax.set_xticks(x, [f"{time:g}" for time in shares.columns], rotation=90 if len(x) > 15 else 0)
    ax.set(ylabel="Share of barcoded cells", ylim=(0, min(1.2 * edges[-2].max(), 1) or 1))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return entries


def _named(clones: Any, known: Any) -> list[int]:
    chosen = list(dict.fromkeys(positions("clone", clones, known)))
    if not 0 < len(chosen) <= MAX_CLONES:
        raise ValueError(f"Name from 1 to {MAX_CLONES} clones, not {len(chosen):,}: more could not be told apart.")
    return chosen


def _short(label: str) -> str:
    """Clones that are named by their barcodes can have very long names."""
    return label if len(label) <= _LONGEST_NAME else f"{label[:18]}…{label[-8:]}"
