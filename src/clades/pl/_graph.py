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
from .._docs import documented
from .._rates.model import StateGraph
from .._store import layout
from .._types import Data
from . import _style
from ._fitted import INK, UNSUPPORTED, Fitted, reach
from ._graph_layout import FONT_SIZE, Placement, place


@documented
def state_graph(adata: Data, *, ax: Axes | None = None) -> Axes:
    """The states, in scanpy's colours, and the edges between them. A root has a heavy outline.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.state_graph`.
    %(ax)s
    """
    graph = _store.load(adata, layout.STATE_GRAPH, StateGraph)
    placement = place(graph)
    canvas = _Canvas(_style.axes(ax, (placement.size[0] + 0.1, placement.size[1] + 0.2)), graph, placement, ax is None)
    colors = _style.state_colors(adata)
    for state, name in enumerate(graph.network.states):
        outline: dict[str, Any] = {"edgecolor": "black", "linewidth": 1.6} if state in graph.roots else {}
        canvas.node(state, _style.text(name), colors.get(name, "white"), **outline)
    for edge in range(graph.network.n_edges):
        canvas.arrow(edge, linewidth=1.0, color=INK)
    return canvas.ax


@documented
def rate_graph(
    adata: Data,
    *,
    groups: Any = None,
    time: Any = None,
    cmap: str = "RdBu_r",
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | Figure | SubFigure:
    """The state graph with its fitted rates: net growth in the states, differentiation on the arrows.

    A rate that rests on too few cells is dashed and grey, with its value in brackets.

    Parameters
    ----------
    %(after_fit)s
    groups
        A group, several, or ``"all"``, each in a panel on common scales. By default the background.
    time
        Any time in the fitted range. By default each rate's mean over the sampled times that support it.
    cmap
        The colours of net growth, with zero in the middle.
    %(arm)s
    %(fit_key)s
    ax
        Axes to draw in: one for each group and arm.

    Returns
    -------
    The axes for one group, or the figure for several.
    """
    fitted = Fitted(adata, key, arm)
    chosen = fitted.rows(groups, only_one=True)
    table, when = fitted.snapshot(time)
    table = table[table["group"].isin([group for group, _ in chosen])]
    is_growth = table["source"] == table["target"]
    limit = reach(table[is_growth])
    shades = ScalarMappable(Normalize(-limit, limit), plt.get_cmap(cmap))

    placement = place(fitted.fit.graph)
    size = max(placement.size[0] + 0.1, 1.7), placement.size[1] + 0.35
    ncols = _style.balanced(len(chosen), max(int(_style.PAGE / size[0]), 1))
    axes = _style.panels(len(chosen), ax, size=size, ncols=ncols)
    if ax is None:
        axes[0].figure.set_size_inches(max(size[0] * ncols, _style.COLUMN), size[1] * -(-len(axes) // ncols) + 0.9)  # type: ignore[union-attr]
    for panel, (group, name) in zip(axes, chosen, strict=True):
        canvas = _Canvas(panel, fitted.fit.graph, placement, ax is None)
        _draw_rates(canvas, table[(table["group"] == group) & (table["arm"] == name)], shades, reach(table[~is_growth]))
        panel.set_title(fitted.title(group, name, int(13 * size[0])))
    notes = [f"{fitted.growth} {fitted.clock.per}, {when}"]
    notes += [f"Arrows: differentiation {fitted.clock.per}."] * int(not is_growth.all())
    notes[-1] += "" if table["supported"].all() else f" Dashed: {UNSUPPORTED}."
    length = min(2.2 / (size[0] * ncols), 0.8)
    bar = axes[0].figure.colorbar(shades, ax=axes, location="bottom", shrink=length, aspect=25, pad=0.01)
    bar.set_label("\n".join(notes), fontsize=_style.SMALL)
    return fitted.finish(axes)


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
        self.ax.add_artist(arrow)  # `add_patch` would trace its curve for limits that are already set

    def arrow_label(self, edge: int, label: str, ink: str) -> None:
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
        across, down = np.abs(np.diff(self.placement.ends[edge], axis=0)[0])
        lift = 0.095 * (down < 0.1 * across and not self.placement.bend[edge])  # a level line would read as a minus
        self._write(self.placement.label_xy[edge] + (0, lift), label, FONT_SIZE, color=ink, bbox=box, zorder=5)

    def _write(self, xy: np.ndarray, label: str, size: float, **style: Any) -> Text:
        return self.ax.text(xy[0], xy[1], label, fontsize=size * self.zoom, ha="center", va="center", **style)


def _draw_rates(canvas: _Canvas, table: pd.DataFrame, shades: ScalarMappable, fastest: float) -> None:
    network = canvas.network
    digits = max(2, 1 - int(np.floor(np.log10(max(reach(table), 1e-6)) + 0.3)))  # rates per hour need more
    rates = {(row.source, row.target): (row.rate, row.supported) for row in table.itertuples()}
    for state, name in enumerate(network.states):
        rate, supported = rates[name, name]
        value = f"{rate:+z.{digits}f}".replace("-", "−")
        if supported:
            canvas.node(state, f"{_style.text(name)}\n{value}", shades.to_rgba(rate))
        else:
            label = f"{_style.text(name)}\n({value})"
            canvas.node(state, label, "white", _style.GREY, edgecolor=_style.GREY, linestyle="--")
    for edge, pair in enumerate(zip(network.states[network.source], network.states[network.target], strict=True)):
        rate, supported = rates[pair]
        value = f"{rate:.{digits + (0.05 <= rate * 10**digits < 0.95)}f}"
        if supported:
            canvas.arrow(edge, linewidth=0.4 + 2.6 * rate / fastest, color=INK)
            canvas.arrow_label(edge, value, "black")
        else:
            canvas.arrow(edge, linewidth=0.6, color=_style.GREY, linestyle="--")
            canvas.arrow_label(edge, f"({value})", _style.GREY)
