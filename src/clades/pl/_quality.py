from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .. import _store, get
from .._checks import counted, one_of
from .._types import Data
from ..get._described import states_in_order
from . import _style
from ._fitted import NOT_SPLIT, chosen
from ._heatmap import heatmap
from ._legend import side_legend

_MEASURES = {
    "rarefied": "Clones among {depth}",
    "clones": "Clones seen",
    "shannon": "Effective clones (Shannon)",
    "simpson": "Effective clones (Simpson)",
    "largest_share": "Share of the largest clone",
    "coverage": "Coverage",
}


def barcoding(adata: Data, *, arm: Any = None, ax: Any = None) -> Axes | list[Axes]:
    """The share of cells that have a clone, by state and time, from :func:`clades.get.barcoding`.

    With several samples or arms there is a panel for each, and ``ax`` and the result are lists.
    """
    table = pd.concat([get.barcoding(adata), get.barcoding(adata, by_state=False).assign(state="all cells")])
    states = [*states_in_order(adata, _store.lineage(adata).states), "no state", "all cells"]
    states = [state for state in dict.fromkeys(states) if state in set(table["state"])]
    size = (0.7 + _style.label_room(states) + 0.3 * table["time"].nunique(), 0.8 + min(0.17 * len(states), 9))
    panels = by_part(parts(table, arm), ax, size)
    for panel, rows in panels:
        shares = rows.pivot_table(index="state", columns="time", values="fraction").reindex(states)
        notes = shares.map(lambda share: f"{100 * share:.0f}", na_action="ignore")
        image = heatmap(panel, shares, notes, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        panel.set_xlabel(_style.Clock.of(adata).axis)
    panel.figure.colorbar(image, ax=panel, label="Cells with a clone", format=PercentFormatter(1), shrink=0.7)
    return one_or_all(panels)


def clone_sizes(adata: Data, *, arm: Any = None, ax: Any = None) -> Axes | list[Axes]:
    """How many clones reach each size, at each time, from :func:`clades.get.clone_sizes`.

    With several samples or arms there is a panel for each, and ``ax`` and the result are lists.
    """
    table = get.clone_sizes(adata)
    times = np.unique(table["time"])
    colours = _style.time_colors(times)
    shown, lines = parts(table, arm), {}
    panels = by_part(shown, ax, (_style.panel_width(min(len(shown), 4)), 2.1), sharex=True, sharey=True)
    for panel, rows in panels:
        for time, cells in rows.groupby("time")["cells"]:
            sizes, clones = np.unique(cells, return_counts=True)
            at_least = clones[::-1].cumsum()[::-1]
            [lines[time]] = panel.plot(sizes, at_least, ".-", color=colours[time], markersize=3, linewidth=1.2)
        panel.set(xscale="log", yscale="log", xlabel="Sequenced cells", ylabel="Clones of at least this size")
        _style.plain_numbers(panel.xaxis, panel.yaxis)
    entries = [(lines[time], f"{time:g}") for time in sorted(lines)]
    side_legend([panel for panel, _ in panels], entries, _style.Clock.of(adata).axis)
    return one_or_all(panels)


def clone_overlap(adata: Data, *, ax: Any = None) -> Axes | list[Axes]:
    """The clones that each two times, or arms, share, from :func:`clades.get.clone_overlap`.

    Numbers are clones, and colours their share of the row's time. With several samples there is a panel for each,
    and ``ax`` and the result are lists.
    """
    table, unit = get.clone_overlap(adata), _store.time_unit(adata) or "time"
    for end in "12":
        arms = table[f"arm{end}"].fillna("") if f"arm{end}" in table else [""] * len(table)
        table[end] = [
            f"{time:g}, {arm}" if arm else f"{time:g}" for time, arm in zip(table[f"time{end}"], arms, strict=True)
        ]
    side = 0.4 + min(0.38 * max(4, table["1"].nunique()), 8) + 0.5 * ("arm1" in table)
    panels = by_part(parts(table), ax, (side, side - 0.4))
    for panel, rows in panels:
        names = rows["1"].unique()
        shares, shared = (
            rows.pivot(index="1", columns="2", values=v).loc[names, names] for v in ("fraction", "shared")
        )
        image = heatmap(panel, shares, shared.map("{:,}".format), cmap="Blues", vmin=0, vmax=1)
        panel.set(xlabel=f"Also seen at {unit}", ylabel=f"Clones seen at {unit}")
    panel.figure.colorbar(image, ax=panel, label="Share of the row", format=PercentFormatter(1), shrink=0.7)
    return one_or_all(panels)


def diversity(
    adata: Data,
    *,
    measure: Literal["rarefied", "clones", "shannon", "simpson", "largest_share", "coverage"] = "rarefied",
    depth: int | None = None,
    arm: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column of :func:`clades.get.diversity` over time, with a line for each sample and ``arm``."""
    one_of("measure", measure, _MEASURES)
    table = get.diversity(adata, depth=depth)
    ax = _style.axes(ax, (_style.COLUMN, 2.4))
    samples = parts(table, arm)
    colours = _style.palette(sample for sample, _ in samples)
    lines = [(ax.plot(rows["time"], rows[measure], "o-", color=colours[name])[0], name) for name, rows in samples]
    if "arm" in table:  # these points belong to every arm
        before = table[table["arm"].isna()]
        ax.plot(before["time"], before[measure], "o", color="black")
    ax.set(
        xlabel=_style.Clock.of(adata).axis,
        ylabel=_MEASURES[measure].format(depth=counted(table["depth"].iloc[0], "cell")),
    )
    ax.set_ylim(0, 1.08 * np.nanmax([*table[measure], 1e-9]))
    times = np.unique(table["time"])
    if np.diff(times).min(initial=np.inf) >= np.ptp(times) / 10:  # closer labels would touch
        ax.set_xticks(times, [f"{time:g}" for time in times])
    if len(lines) > 1:
        side_legend(ax, lines, ", ".join(name for name in ("sample", "arm") if name in table).capitalize())
    return ax


def sister_agreement(
    adata: Data, *, well_key: str = "well", time: Any = None, fates: Any = None, min_cells: int = 1, ax: Any = None
) -> Axes | list[Axes]:
    """How often a sister well has the same main fate, with 95% intervals and what chance gives.

    The arguments are those of :func:`clades.get.sister_agreement`. With several times or samples there is a panel
    for each, and ``ax`` and the result are lists.
    """
    table = get.sister_agreement(adata, well_key=well_key, time=time, fates=fates, min_cells=min_cells)
    states = states_in_order(adata, _store.lineage(adata).states)
    order = list(dict.fromkeys(["all fates", *(s for s in states if s in set(table["fate"]))]))
    shown = [(name, at, rows) for name, own in parts(table) for at, rows in own.groupby("time")]
    panels = _style.panels(
        len(shown), ax, size=(2.0 + 0.8 * (len(shown) == 1), 0.6 + min(0.17 * len(order), 9)), ncols=3, sharey=True
    )
    colours = _style.state_colors(adata)
    for panel, (name, at, rows) in zip(panels, shown, strict=True):
        y = rows["fate"].map(order.index)
        panel.barh(y, rows["agreement"], color=[colours.get(fate, _style.GREY) for fate in rows["fate"]], height=0.7)
        interval = panel.hlines(y, rows["ci_low"], rows["ci_high"], color="black", linewidth=0.8)
        [chance] = panel.plot(rows["chance"], y, "D", color="black", markerfacecolor="white", markersize=3.5)
        panel.set_yticks(range(len(order)), [_style.text(fate) for fate in order])
        when = _style.Clock.of(adata).at(at)
        title = f"{_style.text(name)}, {when}" if name else when.capitalize()
        panel.set(xlim=(-0.02, 1), ylim=(len(order) - 0.5, -0.5), xlabel="Same main fate\nin sister well")
        panel.set_title(f"{title}: {counted(rows['clones'].iloc[0], 'clone')}")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    side_legend(panels, [(interval, "95% interval"), (chance, "Unrelated clone")])
    return panels[0] if len(panels) == 1 else panels


def parts(table: pd.DataFrame, arm: Any = None) -> list[tuple[str, pd.DataFrame]]:
    """Each sample's name and rows, for each of the chosen arms. Every arm also has the rows up to the split."""
    samples = (
        [(str(name), rows) for name, rows in table.groupby("sample", sort=False)]
        if "sample" in table
        else [("", table)]
    )
    if "arm" not in table:
        if arm is not None:
            raise ValueError(NOT_SPLIT)
        return samples
    known = list(table["arm"].dropna().unique())
    arms = known if arm is None else chosen("arm", arm, known)
    return [
        (", ".join(filter(None, [sample, name])), rows[rows["arm"].isna() | (rows["arm"] == name)])
        for sample, rows in samples
        for name in [name for name in arms if (rows["arm"] == name).any()] or [""]
    ]


def by_part(
    shown: list[tuple[str, pd.DataFrame]], ax: Any, size: tuple[float, float], **shared: Any
) -> list[tuple[Axes, pd.DataFrame]]:
    """A titled panel for each of these ``parts``, with its rows."""
    panels = _style.panels(len(shown), ax, size=size, **shared)
    for panel, (name, _) in zip(panels, shown, strict=True):
        if name:
            panel.set_title(_style.text(name))
    return [(panel, rows) for panel, (_, rows) in zip(panels, shown, strict=True)]


def one_or_all(panels: list[tuple[Axes, pd.DataFrame]]) -> Axes | list[Axes]:
    return panels[0][0] if len(panels) == 1 else [panel for panel, _ in panels]
