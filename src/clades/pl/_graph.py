from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from .. import _store
from .._rates.model import StateGraph
from .._store import layout
from .._types import Data
from . import _style
from ._fitted import UNSUPPORTED, Fitted, reach
from ._graph_layout import FONT_SIZE, Placement, place

INK = "#333333"
ROW_WIDTH = 12  # inches of panels side by side


def state_graph(adata: Data, *, ax: Axes | None = None) -> Axes:
    """The states, in scanpy's colours, and the edges between them. A root has a heavy outline.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.state_graph`.
    ax
        Axes to draw in.
    """
    graph = _store.load(adata, layout.STATE_GRAPH, StateGraph)
    placement = place(graph)
    canvas = _Canvas(_style.axes(ax, (placement.size[0] + 0.2, placement.size[1] + 0.2)), graph, placement, ax is None)
    colors = _style.state_colors(adata)
    for state, name in enumerate(graph.network.states):
        outline: dict[str, Any] = {"edgecolor": "black", "linewidth": 1.6} if state in graph.roots else {}
        canvas.node(state, _style.text(name), colors.get(name, "white"), **outline)
    for edge in range(graph.network.n_edges):
        canvas.arrow(edge, linewidth=1.0, color=INK)
    return canvas.ax


def rate_graph(
    adata: Data,
    *,
    groups: Any = None,
    time: Any = None,
    cmap: str = "RdBu_r",
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | Figure | SubFigure:
    """The state graph with its fitted rates: net growth in the states, differentiation on the arrows.

    A rate that rests on too few cells is dashed and grey, with its value in brackets.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.fit_rates`.
    groups
        A group, several, or ``"all"``, each in a panel on common scales. By default the background.
    time
        Any time in the fitted range. By default each rate's mean over the sampled times that support it.
    cmap
        The colours of net growth, with zero in the middle.
    key
        The fit to draw.
    ax
        Axes to draw in: one for each group.

    Returns
    -------
    The axes for one group, or the figure for several.
    """
    fitted = Fitted(adata, key)
    chosen = fitted.groups(groups, only_one=True)
    table, when = fitted.snapshot(time)
    table = table[table["group"].isin(chosen)]
    is_growth = table["source"] == table["target"]
    limit = reach(table[is_growth])
    shades = ScalarMappable(Normalize(-limit, limit), plt.get_cmap(cmap))

    placement = place(fitted.fit.graph)
    size = max(placement.size[0] + 0.2, 3.0), max(placement.size[1] + 0.7, 2.4)
    axes = _style.panels(len(chosen), ax, size=size, ncols=max(round(ROW_WIDTH / size[0]), 2))
    for panel, group in zip(axes, chosen, strict=True):
        canvas = _Canvas(panel, fitted.fit.graph, placement, ax is None)
        _draw_rates(canvas, table[table["group"] == group], shades, reach(table[~is_growth]))
        panel.set_title(f"{fitted.title(group)}\n{when}", fontsize=max(9 * canvas.zoom, 6))
    bar = axes[0].figure.colorbar(shades, ax=axes, shrink=0.7 if len(axes) < 4 else 0.3, fraction=0.04, pad=0.02)
    bar.set_label(f"{fitted.growth}\nper unit time", fontsize=8)
    bar.ax.tick_params(labelsize=7)
    caveat = "" if table["supported"].all() else f"\nDashed: {UNSUPPORTED}."
    axes[-1].set_xlabel(f"Arrows: differentiation per unit time.{caveat}", fontsize=7, color=INK)
    return axes[0] if len(axes) == 1 else axes[0].figure


class _Canvas:
    """Axes that hold a placed graph, with type and lines scaled down if they are smaller than it."""

    def __init__(self, ax: Axes, graph: StateGraph, placement: Placement, is_full_size: bool) -> None:
        self.ax, self.network, self.placement = ax, graph.network, placement
        self.zoom = (
            1.0 if is_full_size else min(1.0, 0.92 * np.divide(ax.bbox.size, placement.size).min() / ax.figure.dpi)
        )
        self.nodes: dict[int, Text] = {}
        ax.set(xlim=(0, placement.size[0]), ylim=(-placement.size[1], 0), xticks=[], yticks=[], aspect="equal")
        ax.spines[:].set_visible(False)
        ax.grid(False)

    def node(self, state: int, label: str, fill: Any, ink: str | None = None, **outline: Any) -> None:
        ink = ink or ("white" if np.dot(to_rgb(fill), (0.299, 0.587, 0.114)) < 0.5 else "black")
        box = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": INK, "linewidth": 0.5} | outline
        self.nodes[state] = self._write(self.placement.xy[state], label, FONT_SIZE, color=ink, bbox=box, zorder=3)

    def arrow(self, edge: int, linewidth: float, **style: Any) -> None:
        source, target = self.network.source[edge], self.network.target[edge]
        arrow = FancyArrowPatch(
            tuple(self.placement.ends[edge, 0]),
            tuple(self.placement.ends[edge, 1]),
            patchA=self.nodes[source].get_bbox_patch(),
            patchB=self.nodes[target].get_bbox_patch(),
            connectionstyle=f"arc3,rad={self.placement.bend[edge]}",
            arrowstyle="-|>",
            mutation_scale=(7 + linewidth) * self.zoom,
            linewidth=linewidth * self.zoom,
            joinstyle="miter",
            clip_on=False,
            in_layout=False,
            zorder=4,  # after the nodes, whose boxes get their size only when they are drawn
            **style,
        )
        self.ax.add_patch(arrow)

    def arrow_label(self, edge: int, label: str, ink: str) -> None:
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
        self._write(self.placement.label_xy[edge], label, FONT_SIZE - 1, color=ink, bbox=box, zorder=5)

    def _write(self, xy: np.ndarray, label: str, size: float, **style: Any) -> Text:
        return self.ax.text(xy[0], xy[1], label, fontsize=size * self.zoom, ha="center", va="center", **style)


def _draw_rates(canvas: _Canvas, table: pd.DataFrame, shades: ScalarMappable, fastest: float) -> None:
    network = canvas.network
    rates = {(row.source, row.target): (row.rate, row.supported) for row in table.itertuples()}
    for state, name in enumerate(network.states):
        rate, supported = rates[name, name]
        if supported:
            canvas.node(state, f"{_style.text(name)}\n{rate:+.2f}", shades.to_rgba(rate))
        else:
            label = f"{_style.text(name)}\n({rate:+.2f})"
            canvas.node(state, label, "white", _style.GREY, edgecolor=_style.GREY, linestyle="--")
    for edge, pair in enumerate(zip(network.states[network.source], network.states[network.target], strict=True)):
        rate, supported = rates[pair]
        value = f"{rate:.3f}" if 0.0005 <= rate < 0.0095 else f"{rate:.2f}"
        if supported:
            canvas.arrow(edge, linewidth=0.4 + 2.6 * rate / fastest, color=INK)
            canvas.arrow_label(edge, value, "black")
        else:
            canvas.arrow(edge, linewidth=0.6, color=_style.GREY, linestyle="--")
            canvas.arrow_label(edge, f"({value})", _style.GREY)
