from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from .. import _store, get
from .._checks import time_positions, whole_number
from .._store import layout
from .._types import Data
from . import _style
from ._legend import side_legend


def clone_heatmap(
    adata: Data,
    *,
    groupby: str = layout.META_CLONE,
    max_clones: int = 1000,
    cmap: str = "viridis",
    ax: Axes | None = None,
) -> Axes:
    """Each clone's sequenced cells by time and state, with the clones of a meta-clone together.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.meta_clones`.
    groupby
        Any column that is constant within a clone.
    max_clones
        Past this many, an even sample of the clones is drawn, as a figure has no more rows of pixels.
    cmap
        The colours of the counts, on a logarithmic scale. No cells is white.
    ax
        Axes to draw in.
    """
    whole_number("max_clones", max_clones, 1)
    table, states = _grouped_counts(adata, groupby)
    table["group"], groups = pd.factorize(table["group"])
    time, times = pd.factorize(table["time"], sort=True)
    table["column"], columns = pd.factorize(time * len(states) + states.get_indexer(table["state"]), sort=True)
    table["size"] = table.groupby("clone")["cells"].transform("sum")
    clones = table.sort_values("cells", kind="stable").drop_duplicates("clone", keep="last")  # at their largest count
    clones = clones.sort_values(["group", "column", "size", "clone"], ascending=[True, True, False, True])
    shown = clones.iloc[np.linspace(0, len(clones) - 1, min(max_clones, len(clones))).round().astype(int)]
    row = pd.Index(shown["clone"]).get_indexer(table["clone"])
    image = np.full((len(shown), len(columns)), np.nan)
    image[row[row >= 0], table["column"][row >= 0]] = table["cells"][row >= 0]

    ax = _style.axes(ax, (np.clip(2.2 + 0.13 * len(columns), 4.5, 22), 6.5))
    norm = LogNorm(min(np.nanmin(image), 1), max(np.nanmax(image), 2))
    extent = (0, len(columns), len(shown), 0)
    drawn = ax.imshow(image, aspect="auto", interpolation="nearest", cmap=cmap, norm=norm, extent=extent)
    ticks = LogLocator(subs=(1, 3))
    ax.figure.colorbar(drawn, ax=ax, shrink=0.4, label="Sequenced cells", ticks=ticks, format="%g").minorticks_off()

    sizes, strip = np.bincount(shown["group"], minlength=len(groups)), 0.03 * len(columns)
    tops, colors = np.cumsum(sizes) - sizes, _style.colors(adata, groupby)
    ax.bar(-strip, sizes, width=0.8 * strip, bottom=tops, align="edge", color=[colors[group] for group in groups])
    ax.hlines(tops[1:], 0, len(columns), color=_style.GREY, linewidth=0.4)
    roomy = _spaced(tops + sizes / 2, len(shown) / 60)
    ax.set_yticks((tops + sizes / 2)[roomy], [_style.text(group) for group in groups[roomy]], fontsize=7)

    bounds = np.searchsorted(columns // len(states), np.arange(len(times) + 1))
    ax.vlines(bounds[1:-1], 0, len(shown), color="black", linewidth=0.6)
    names = [_style.text(state) for state in states[columns % len(states)]]
    ax.set_xticks(np.arange(len(columns)) + 0.5, names, rotation=90, fontsize=7 if len(columns) < 170 else 5)
    above = ax.secondary_xaxis("top")
    above.set_xticks((bounds[:-1] + bounds[1:]) / 2, [f"Time {time:g}" for time in times])
    above.tick_params(length=0)
    ax.tick_params(length=0)
    ax.spines["left"].set_visible(False)
    sample = f"{len(shown):,} of " if len(shown) < len(clones) else ""
    ax.set(xlim=(-strip, len(columns)), ylim=(len(shown), 0))
    ax.set_ylabel(f"{sample}{len(clones):,} clones, by {_group_name(groupby)}")
    return ax


def meta_clone_embedding(
    adata: Data, *, key: str = layout.DEFAULT_KEY, size: float | None = None, ax: Axes | None = None
) -> Axes:
    """The clones in two dimensions, coloured by meta-clone. A larger dot stands for several clones with equal counts.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.meta_clones`.
    key
        The result to draw.
    size
        The area of one clone's dot, in points squared.
    ax
        Axes to draw in.
    """
    clones = get.clone_embedding(adata, key=key)
    dots = clones.groupby(["x", "y", "meta_clone"]).size().reset_index(name="copies")
    colors = _style.colors(adata, layout.keyed(layout.META_CLONE, key))
    size = size or float(np.clip(20_000 / max(len(dots), 1), 1, 20))
    ax = _style.axes(ax, (6, 4.5))
    fill = [colors[label] for label in dots["meta_clone"]]
    area = size * np.sqrt(dots["copies"])
    ax.scatter(dots["x"], dots["y"], s=area, c=fill, linewidths=0, rasterized=len(dots) > 5000)
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    for label, (x, y) in dots.groupby("meta_clone")[["x", "y"]].median().iterrows():
        ax.text(x, y, _style.text(label), ha="center", va="center", fontsize=9, weight="bold", path_effects=halo)
    entries = [
        (Patch(color=colors[label]), f"{label} ({n:,})")
        for label, n in get.meta_clones(adata, key=key)[["meta_clone", "clones"]].to_numpy()
    ]
    side_legend(ax, entries, "Meta-clone (clones)")
    ax.set(xticks=[], yticks=[], xlabel="Clone UMAP 1", ylabel="Clone UMAP 2")
    return ax


def meta_clone_composition(
    adata: Data, *, groupby: str = layout.META_CLONE, times: Any = None, normalize: bool = True, ax: Axes | None = None
) -> Axes:
    """The states of each meta-clone's cells: a stacked bar for each sampled time.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.meta_clones`.
    groupby
        Any column that is constant within a clone.
    times
        The sampled times to draw. By default all.
    normalize
        Draw shares, with the number of cells above each bar, instead of sequenced cells.
    ax
        Axes to draw in.
    """
    table, states = _grouped_counts(adata, groupby)
    group, groups = pd.factorize(table["group"])
    sampled = _store.lineage(adata).times
    cells: np.ndarray = np.zeros((len(groups), len(sampled), len(states)))
    np.add.at(cells, (group, sampled.searchsorted(table["time"]), states.get_indexer(table["state"])), table["cells"])
    if times is not None:
        chosen = time_positions(_store.read_times(adata, times), sampled)
        cells, sampled = cells[:, chosen], sampled[chosen]
    x = np.arange(len(groups))[:, None] * (len(sampled) + 0.7) + np.arange(len(sampled))
    cells = cells.reshape(x.size, -1)
    totals = cells.sum(axis=1)
    heights = cells / totals.clip(min=1e-12)[:, None] if normalize else cells

    ax = _style.axes(ax, (np.clip(2.6 + 0.15 * x.max(), 4.5, 24), 3.8))
    colors, entries = _style.state_colors(adata), []
    for state, height, top in zip(states, heights.T, heights.cumsum(axis=1).T, strict=True):
        if (made := height > 0).any():
            ax.bar(x.ravel()[made], height[made], 0.9, (top - height)[made], color=colors[state], linewidth=0)
            entries.append((Patch(color=colors[state]), state))
    side_legend(ax, entries[::-1], "State")
    if normalize:
        for place, total in zip(x.ravel(), totals, strict=True):
            ax.text(place, 1.01, f"{total:,.0f}", rotation=90, ha="center", va="bottom", fontsize=6)
        ax.set_ylim(0, 1)
    ax.set_xticks(x.ravel(), [f"{time:g}" for time in sampled] * len(groups), fontsize=6)
    below = ax.secondary_xaxis("bottom")
    crowded = max(map(len, groups)) > 2 * len(sampled) + 1
    below.set_xticks(x.mean(axis=1), [_style.text(group) for group in groups], rotation=90 if crowded else 0)
    below.tick_params(length=0, pad=16)
    below.set_xlabel(f"Time and {_group_name(groupby)}")
    ax.set(xlim=(-0.8, x.max() + 0.8), ylabel="Share of sequenced cells" if normalize else "Sequenced cells")
    return ax


def _grouped_counts(adata: Data, groupby: str) -> tuple[pd.DataFrame, pd.Index]:
    table = get.clone_counts(adata, groupby=groupby)
    if table.empty:
        raise ValueError(f"No clone has a group in {groupby!r}, so there is nothing to draw.")
    return table, pd.Index(_store.lineage(adata).states)


def _group_name(groupby: str) -> str:
    return "meta-clone" if groupby == layout.META_CLONE else _style.text(groupby)


def _spaced(places: np.ndarray, gap: float) -> list[int]:
    """Which of these ascending places can take a label, with ``gap`` between labels."""
    kept = [0]
    for i, place in enumerate(places):
        if place - places[kept[-1]] >= gap:
            kept.append(i)
    return kept
