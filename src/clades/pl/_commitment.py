from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch

from .._checks import positions
from .._clones.labels import BACKGROUND
from .._types import Data
from ..get._commitment import MANY
from ..get._commitment import commitment as commitment_table
from . import _style
from ._legend import side_legend

MAX_PANELS = 24
SHADES = {"unipotent": "#08519c", "bipotent": "#6baed6", "multipotent": "#999999"}
NAMES = {"unipotent": "one fate", "bipotent": "two fates", "multipotent": MANY}


def commitment(
    adata: Data,
    *,
    states: Any = None,
    group: Any = BACKGROUND,
    times: Any = None,
    threshold: float = 0.9,
    by_fate: bool = False,
    key: str = "default",
    ax: Any = None,
) -> FigureBase:
    """The share of a progenitor state's cells that are committed to one fate, to two, or to neither, over time.

    There is a panel for each of ``states``, and for each arm of a split culture. Whiskers are the bootstrap's
    intervals, and a hollow point rests on few cells. ``by_fate`` stacks the shares by the fates themselves. The other
    arguments are those of :func:`clades.get.commitment`.
    """
    table = commitment_table(adata, times, threshold=threshold, by_fate=by_fate, key=key)
    groups, known = table["group"].unique(), table["state"].unique()
    chosen = known if states is None else known[positions("progenitor state", states, known)]
    table = table[(table["group"] == groups[positions("group", str(group), groups)[0]]) & table["state"].isin(chosen)]
    parts = table.sort_values("time", kind="stable").groupby(["state", "arm"][: 1 + ("arm" in table)], sort=False)
    if not 1 <= len(parts) <= MAX_PANELS:
        raise ValueError(f"This plot has from 1 to {MAX_PANELS} panels, not {len(parts)}. Choose the `states`.")
    fills = _fills(adata, table) if by_fate else {NAMES[name]: {"color": color} for name, color in SHADES.items()}
    size = (_style.panel_width(min(len(parts), 4), 2.3), 1.9)
    panels = _style.panels(len(parts), ax, size=size, sharey=True)
    for panel, (names, rows) in zip(panels, parts, strict=True):
        if by_fate:
            _stack(panel, rows, fills)
        else:
            _lines(panel, rows)
        panel.set(title=_style.title(", ".join(names)), xlabel="Time")
        if rows["time"].nunique() <= 7:
            panel.set_xticks(rows["time"].unique(), [f"{time:g}" for time in rows["time"].unique()])
    panels[0].set_ylabel("Share of the state's cells")
    side_legend(panels, [(Patch(**fill), name) for name, fill in fills.items()], "Committed to")
    return panels[0].figure


def _lines(panel: Any, table: Any) -> None:
    for i, (name, color) in enumerate(SHADES.items()):
        rows = table[table["potency"] == name]
        time = rows["time"] + 0.025 * (i - 1) * np.ptp(table["time"])  # so that whiskers do not hide each other
        panel.plot(time, rows["share"], color=color, linewidth=1.3)
        if "ci_low" in rows:
            panel.vlines(time, rows["ci_low"], rows["ci_high"], color=color, linewidth=0.8)
        faces = np.where(rows["supported"], color, "#ffffff")
        panel.scatter(time, rows["share"], s=12, facecolors=faces, edgecolors=color, zorder=3)
    panel.set_ylim(-0.04, 1.04)


def _stack(panel: Any, table: Any, fills: dict[str, dict[str, Any]]) -> None:
    shares = table.pivot_table("share", "time", "fates").reindex(columns=list(fills), fill_value=0)
    width = 0.7 * (np.diff(shares.index).min() if len(shares) > 1 else 1)
    bottoms = shares.cumsum(axis=1) - shares
    for name, fill in fills.items():
        panel.bar(shares.index, shares[name], width, bottoms[name], **fill)
    panel.set_ylim(0, 1)


def _fills(adata: Data, table: Any) -> dict[str, dict[str, Any]]:
    """A fate has its state's colour, and a pair is striped in both."""
    colors, shown = _style.state_colors(adata), table[table["share"] > 0]
    fills: dict[str, dict[str, Any]] = {}
    for name in shown.loc[shown["potency"] == "unipotent", "fates"]:
        fills[name] = {"facecolor": colors.get(name, _style.GREY)}
    pairs = {f"{one}, {other}": (colors[one], colors[other]) for one in colors for other in colors}
    for name in shown.loc[shown["potency"] == "bipotent", "fates"]:
        face, stripes = pairs.get(name, (_style.GREY, "white"))
        fills[name] = {"facecolor": face, "edgecolor": stripes, "hatch": "//////", "linewidth": 0}
    return fills | {MANY: {"facecolor": _style.FAINT}}
