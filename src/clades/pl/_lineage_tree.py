from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from .. import _store
from .._branching.tree import children
from .._checks import counted
from .._store import layout
from .._types import Data, Seed
from ..get._progeny import lineage_tree as tree_table
from . import _style
from ._fitted import Fitted
from ._legend import legend_below


def lineage_tree(
    adata: Data,
    *,
    group: Any = "background",
    start: Any = None,
    arm: Any = None,
    max_events: int = 100,
    surviving: bool = True,
    rng: Seed = 0,
    key: str = "default",
    ax: Axes | None = None,
) -> Axes:
    """One simulated clone over time, coloured by state; a dot marks a differentiation, and a cross a death.

    The arguments are those of :func:`clades.get.lineage_tree`.
    """
    tree = tree_table(
        adata, group=group, start=start, arm=arm, max_events=max_events, surviving=surviving, rng=rng, key=key
    )
    below = children(tree)
    height, waiting, n_leaves = np.zeros(len(tree)), [0], 0
    while waiting:
        node = waiting.pop()
        waiting += below[node]
        if not below[node]:
            height[node], n_leaves = n_leaves, n_leaves + 1
    for node in reversed(range(len(tree))):
        if below[node]:
            height[node] = height[below[node]].mean()

    ax = _style.axes(ax, (_style.COLUMN, float(np.clip(0.055 * n_leaves, 2.2, 9))))
    palette = dict.fromkeys(tree["state"], _style.GREY) | _style.state_colors(adata)
    colors = tree["state"].map(palette).to_numpy()
    parent_height = height[tree["parent"].clip(lower=0)]
    corners = [(tree["start"], parent_height), (tree["start"], height), (tree["end"], height)]
    width = float(np.clip(100 / n_leaves, 0.3, 1.5))
    ax.add_collection(LineCollection(list(np.transpose(corners, (2, 0, 1))), colors=list(colors), linewidths=width))
    moved = np.flatnonzero((tree["parent"] >= 0) & (tree["event"].to_numpy()[tree["parent"]] == "differentiation"))
    died = np.flatnonzero(tree["event"] == "death")
    ax.scatter(tree["start"].iloc[moved], height[moved], c=list(colors[moved]), s=6 * width**2, zorder=3)
    ax.scatter(
        tree["end"].iloc[died], height[died], c="0.2", marker="x", s=9 * width**2, linewidths=0.6 * width, zorder=3
    )
    ax.autoscale_view()
    ax.spines["left"].set_visible(False)
    is_cut = (tree["event"] != "alive").sum() == max_events
    fitted = Fitted(adata, _store.params(adata, (layout.SIMULATION, key))["key"], arm)
    ax.set(yticks=[], title=fitted.title(fitted.groups(group)[0], fitted.arms[0], 44))
    ax.set_xlabel(fitted.clock.axis + (f", first {counted(max_events, 'event')}" if is_cut else ""))
    drawn = set(tree["state"])
    legend_below([ax], [(Line2D([], [], color=palette[s]), s) for s in fitted.states(None) if s in drawn])
    fitted.finish([ax])
    return ax
