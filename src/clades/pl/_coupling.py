from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .. import _store, get
from .._checks import one_of, positions
from .._store import layout
from .._types import Data
from ..get._described import states_in_order
from . import _style
from ._heatmap import heatmap
from ._legend import legend_above

_METHOD_NAMES = {"sw": "SW", "weinreb": "Weinreb", "jaccard": "Jaccard"}


def fate_coupling(
    adata: Data,
    *,
    values: Literal["coupling", "z_score", "difference"] = "coupling",
    fdr: float = 0.05,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """The coupling of each two states, and below the diagonal how far that is from chance.

    Common states share clones by chance, so a large coupling can still be below it. ``+`` and ``−`` mark the pairs
    that are above and below chance at ``fdr``. ``values="z_score"`` or ``"difference"`` fills both halves with that
    column of :func:`clades.get.coupling_tests`. After :func:`clades.tl.fate_hierarchy`, states follow the tree.
    """
    one_of("`values`", values, ("coupling", "z_score", "difference"))
    table, settings = get.fate_coupling(adata, key=key), _store.params(adata, (layout.COUPLING, key))
    states, method = states_in_order(adata, table.index.to_numpy()), _METHOD_NAMES[settings["method"]]
    if _store.exists(adata, (layout.HIERARCHY, key)):
        states = list(dict.fromkeys([*_leaves(get.fate_hierarchy(adata, key=key)), *states]))
    tests = get.coupling_tests(adata, key=key) if settings["n_permutations"] or values != "coupling" else None
    side = 2.7 + _style.label_room(states) + min(0.14 * max(len(states) - 12, 0), 8)
    ax, above = _style.axes(ax, (side + 0.8, side)), ~np.tri(len(states), dtype=bool)
    bars = []
    if values == "coupling":
        table = table.loc[states, states].where(above if tests is not None else above | above.T)
        image = heatmap(ax, table, cmap="Greys", vmin=np.nanmin([0, table.min().min()]))
        bars.append((image, f"{method} coupling"))
    if tests is not None:
        tests["mark"] = np.where(tests["pval_adj"] > fdr, "", np.where(tests["difference"] > 0, "+", "−"))
        both = pd.concat([tests, tests.rename(columns={"state1": "state2", "state2": "state1"})])
        table, notes = (
            both.pivot(index="state1", columns="state2", values=name)
            .reindex(index=states, columns=states)
            .mask(above & (values == "coupling"))
            for name in ("z_score" if values == "z_score" else "difference", "mark")
        )
        image = heatmap(ax, table, notes, cmap="RdBu_r", norm=CenteredNorm())
        name = "z-score" if values == "z_score" else "minus chance"
        bars.append((image, name.capitalize() if bars else f"{method} coupling, {name}"))
        ax.set_title(f"+ above, − below chance (FDR {fdr:g})", fontsize=_style.NORMAL)
    ax.axline((0, 0), slope=1, color=_style.FAINT, linewidth=0.6)
    for i, (image, label) in enumerate(bars):
        place = ax.inset_axes((1.04, 1.04 - (i + 1) / len(bars), 0.04, 1 / len(bars) - 0.08))
        ax.figure.colorbar(image, cax=place, label=label)
    return ax


def fate_hierarchy(adata: Data, *, key: str = layout.DEFAULT_KEY, ax: Axes | None = None) -> Axes:
    """The tree of :func:`clades.get.fate_hierarchy`, with bootstrap support. Branch lengths mean nothing."""
    table = get.fate_hierarchy(adata, key=key)
    leaves, colours = _leaves(table), _style.state_colors(adata)
    ax = _style.axes(ax, (_style.COLUMN + _style.label_room(leaves), 0.5 + min(0.2 * len(leaves), 14)))
    place = {leaf: (0.0, float(row)) for row, leaf in enumerate(leaves)}
    for node, left, right, support in table[["node", "left", "right", "support"]].to_numpy():
        (x1, y1), (x2, y2) = place[left], place[right]
        x, y = place[node] = min(x1, x2) - 1, (y1 + y2) / 2
        ax.plot([x1, x, x, x2], [y1, y1, y2, y2], color="black", linewidth=1)
        if np.isfinite(support) and node != table["node"].iloc[-1]:
            ax.annotate(f"{support:.0%}", (x, y), (-2, 2), textcoords="offset points", ha="right")
    ax.scatter(np.zeros(len(leaves)), range(len(leaves)), color=[colours.get(s, _style.GREY) for s in leaves], zorder=3)
    ax.set_yticks(range(len(leaves)), [_style.text(leaf) for leaf in leaves])
    ax.set(xticks=[], ylim=(len(leaves) - 0.5, -0.5))
    ax.tick_params(length=0, labelleft=False, labelright=True)
    ax.spines[:].set_visible(False)
    return ax


def fate_bias(
    adata: Data, *, fate: Any = None, fdr: float = 0.05, key: str = layout.DEFAULT_KEY, ax: Axes | None = None
) -> Axes:
    """The clones that :func:`clades.get.fate_bias` finds biased at ``fdr``.

    With one ``fate``, each clone's share of it against the clone's size; otherwise their number for each fate.
    """
    table, colours = get.fate_bias(adata, key=key), _style.state_colors(adata)
    fates = _store.params(adata, (layout.FATE_BIAS, key))["fates"]
    fates = states_in_order(adata, np.array(fates, dtype=object))
    if fate is None and len(fates) > 1:
        biased = (table["pval_adj"] <= fdr).groupby(table["fate"]).sum()[fates]
        ax = _style.axes(ax, (_style.COLUMN + _style.label_room(fates), 0.7 + min(0.17 * len(fates), 12)))
        bars = ax.barh(range(len(fates)), biased, color=[colours.get(name, _style.GREY) for name in fates])
        ax.bar_label(bars, padding=2)
        ax.set_yticks(range(len(fates)), [_style.text(name) for name in fates])
        ax.set(xlabel=f"Biased clones of {len(table) // len(fates):,} (FDR {fdr:g})", ylim=(len(fates) - 0.4, -0.6))
        ax.set_xlim(0, 1.12 * max(biased.max(), 1))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        return ax
    fate = fates[0 if fate is None else positions("fate", str(fate), fates)[0]]
    rows = table[table["fate"] == fate]
    ax, entries = _style.axes(ax, (_style.COLUMN, 2.8)), []
    is_biased = rows["pval_adj"] <= fdr
    for label, part, colour, edge in (
        ("Not significant", rows[~is_biased], _style.FAINT, "none"),
        (f"FDR ≤ {fdr:g}", rows[is_biased], colours.get(fate, "black"), "black"),
    ):
        points = ax.scatter(part["clone_size"], part["fraction"], s=10, color=colour, ec=edge, lw=0.3, rasterized=True)
        entries.append((points, f"{label} ({len(part):,})"))
    overall = ax.axhline(rows["cells"].sum() / rows["clone_size"].sum(), color="black", linestyle="--", linewidth=0.8)
    ax.set(xscale="log", xlabel="Sequenced cells of the clone", ylabel=f"Share that is {_style.text(fate)}")
    _style.plain_numbers(ax.xaxis)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_above(ax, [*entries, (overall, "All barcoded cells")])
    return ax


def _leaves(joins: pd.DataFrame) -> list[str]:
    """The states from the top of the tree to its bottom."""
    below: dict[str, list[str]] = {}
    for node, left, right in joins[["node", "left", "right"]].to_numpy():
        below[node] = below.get(left, [left]) + below.get(right, [right])
    return below[node]
