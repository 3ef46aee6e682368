from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator
from scipy.optimize import isotonic_regression

from .. import _store, get
from .._checks import counted, time_positions, whole_number
from .._docs import documented
from .._store import layout
from .._store.experiments import meta_clone_key, stored_mixture
from .._types import Data
from ..get._described import states_in_order
from . import _style
from ._fitted import caution, group_labels
from ._legend import legend_below

MAX_LABELS = 32  # beside the heatmap


@documented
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
    %(ax)s
    """
    whole_number("max_clones", max_clones, 1)
    table, states, labels = _grouped_counts(adata, groupby)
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

    ax = _style.axes(ax, (np.clip(2 + _style.label_room(labels.values()) + 0.11 * len(columns), _style.COLUMN, 22), 5))
    norm = LogNorm(min(np.nanmin(image), 1), max(np.nanmax(image), 2))
    extent = (0, len(columns), len(shown), 0)
    drawn = ax.imshow(image, aspect="auto", interpolation="nearest", cmap=cmap, norm=norm, extent=extent)
    ticks = LogLocator(subs=(1, 3))
    ax.figure.colorbar(drawn, ax=ax, shrink=0.4, label="Sequenced cells", ticks=ticks, format="%g").minorticks_off()

    sizes, strip = np.bincount(shown["group"], minlength=len(groups)), 0.03 * len(columns)
    tops, colors = np.cumsum(sizes) - sizes, _style.colors(adata, groupby)
    ax.bar(-strip, sizes, width=0.8 * strip, bottom=tops, align="edge", color=[colors[group] for group in groups])
    ax.hlines(tops[1:], 0, len(columns), color=_style.GREY, linewidth=0.4)
    roomy = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LABELS])
    middles = (tops + sizes / 2)[roomy]
    places = _spread(middles, len(shown) / MAX_LABELS, len(shown))
    ax.plot([[-2 * strip] * len(places), [-strip] * len(places)], [places, middles], color=_style.GREY, linewidth=0.5)
    ax.set_yticks(places, [_style.text(labels[group]) for group in groups[roomy]])

    bounds = np.searchsorted(columns // len(states), np.arange(len(times) + 1))
    ax.vlines(bounds[1:-1], 0, len(shown), color="black", linewidth=0.6)
    names = [_style.text(state) for state in states[columns % len(states)]]
    ax.set_xticks(np.arange(len(columns)) + 0.5, names, rotation=90, fontsize=_style.SMALL if len(columns) < 170 else 5)
    above = ax.secondary_xaxis("top")
    above.set_xticks((bounds[:-1] + bounds[1:]) / 2, [f"{time:g}" for time in times])
    above.set_xlabel(_style.Clock.of(adata).axis)
    above.tick_params(length=0, labelsize=_style.SMALL)
    ax.tick_params(length=0)
    ax.spines["left"].set_visible(False)
    sample = f"{len(shown):,} of " if len(shown) < len(clones) else ""
    ax.set(xlim=(-2 * strip, len(columns)), ylim=(len(shown), 0))
    ax.set_ylabel(f"{sample}{counted(len(clones), 'clone')}, by {_group_name(groupby)}")
    _note_starts(adata, groupby, ax)
    return ax


@documented
def meta_clone_embedding(
    adata: Data, *, key: str = layout.DEFAULT_KEY, size: float | None = None, ax: Axes | None = None
) -> Axes:
    """The clones in two dimensions, coloured by meta-clone. A larger dot stands for several clones with equal counts.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.meta_clones`.
    %(key)s
    size
        The area of one clone's dot, in points squared.
    %(ax)s
    """
    clones = get.clone_embedding(adata, key=key)
    dots = clones.groupby(["x", "y", "meta_clone"]).size().reset_index(name="copies")
    column = layout.keyed(layout.META_CLONE, key)
    colors, labels = _style.colors(adata, column), group_labels(adata, column, clones["meta_clone"].unique())
    size = size or float(np.clip(8_000 / max(len(dots), 1), 1, 12))
    ax = _style.axes(ax, (_style.COLUMN, 3.2))
    fill = [colors[label] for label in dots["meta_clone"]]
    area = size * np.sqrt(dots["copies"])
    ax.scatter(dots["x"], dots["y"], s=area, c=fill, linewidths=0, rasterized=len(dots) > 5000)
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    for label, (x, y) in dots.groupby("meta_clone")[["x", "y"]].median().iterrows():
        ax.text(
            x, y, _style.text(label), ha="center", va="center", fontsize=_style.LARGE, weight="bold", path_effects=halo
        )
    sizes = clones["meta_clone"].value_counts()
    entries = [(Patch(color=colors[group]), f"{label} ({sizes[group]:,})") for group, label in labels.items()]
    legend_below([ax], entries, "Meta-clone (clones)")
    _note_starts(adata, column, ax)
    ax.set(xticks=[], yticks=[], xlabel="Clone UMAP 1", ylabel="Clone UMAP 2")
    return ax


@documented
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
        Draw shares, with the number of cells beside each bar, instead of sequenced cells.
    %(ax)s
    """
    table, states, labels = _grouped_counts(adata, groupby)
    group, groups = pd.factorize(table["group"])
    sampled = _store.lineage(adata).times
    cells: np.ndarray = np.zeros((len(groups), len(sampled), len(states)))
    np.add.at(cells, (group, sampled.searchsorted(table["time"]), states.get_indexer(table["state"])), table["cells"])
    if times is not None:
        chosen = time_positions(_store.read_times(adata, times), sampled)
        cells, sampled = cells[:, chosen], sampled[chosen]
    y = np.arange(len(groups))[:, None] * (len(sampled) + 0.7) + np.arange(len(sampled))
    cells = cells.reshape(y.size, -1)
    totals = cells.sum(axis=1)
    lengths = cells / totals.clip(min=1e-12)[:, None] if normalize else cells

    ax = _style.axes(ax, (_style.COLUMN + _style.label_room(labels.values()), np.clip(1 + 0.115 * y.max(), 1.9, 24)))
    colors, entries = _style.state_colors(adata), []
    for state, length, end in zip(states, lengths.T, lengths.cumsum(axis=1).T, strict=True):
        if (made := length > 0).any():
            ax.barh(y.ravel()[made], length[made], 0.88, (end - length)[made], color=colors[state], linewidth=0)
            entries.append((Patch(color=colors[state]), state))
    if normalize:
        for place, total in zip(y.ravel(), totals, strict=True):
            ax.text(1.01, place, f"{total:,.0f}", va="center")
        ax.set_xlim(0, 1)
    ax.set_yticks(y.ravel(), [f"{time:g}" for time in sampled] * len(groups))
    beside = ax.secondary_yaxis("left")
    beside.set_yticks(y.mean(axis=1), [_style.text(labels[group]) for group in groups])
    beside.tick_params(length=0, pad=22, labelsize=_style.SMALL)
    beside.set_ylabel(f"{_group_name(groupby).capitalize()} and {_style.Clock.of(adata).unit or 'time'}")
    ax.set(ylim=(y.max() + 0.8, -0.8), xlabel="Share of sequenced cells" if normalize else "Sequenced cells")
    legend_below([ax], entries)
    _note_starts(adata, groupby, ax)
    return ax


def _grouped_counts(adata: Data, groupby: str) -> tuple[pd.DataFrame, pd.Index, dict[str, str]]:
    """The counts with their groups in order, the states in order, and the groups' labels."""
    table = get.clone_counts(adata, groupby=groupby)
    if table.empty:
        raise ValueError(f"No clone has a group in {groupby!r}, so there is nothing to draw.")
    if "arm" in table:
        table = table.groupby(["group", "clone", "time", "state"], sort=False, as_index=False)["cells"].sum()
    labels = group_labels(adata, groupby, table["group"].unique())
    table = table.sort_values("group", key=pd.Index(list(labels)).get_indexer, kind="stable")
    return table, pd.Index(states_in_order(adata, _store.lineage(adata).states)), labels


def _note_starts(adata: Data, column: str, ax: Axes) -> None:
    fit = stored_mixture(adata, meta_clone_key(adata, column))
    if fit is not None and fit.types is not None and not fit.types.do_starts_agree:
        caution(ax)


def _group_name(groupby: str) -> str:
    return "meta-clone" if groupby == layout.META_CLONE else _style.text(groupby)


def _spread(places: np.ndarray, gap: float, end: float) -> np.ndarray:
    """The nearest places to these ascending ones that are ``gap`` apart, between 0 and ``end``."""
    steps = gap * (np.arange(len(places)) + 0.5)
    return isotonic_regression(places - steps).x.clip(0, max(end - gap * len(places), 0)) + steps
