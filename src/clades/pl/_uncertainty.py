from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import _store, get
from .._checks import positions, time_positions
from .._store import layout
from .._types import Data
from ._fitted import rate_name
from ._style import FAINT, GREY, axes, colors, label_room, text, title


def rate_distribution(
    adata: Data,
    source: str | None = None,
    target: str | None = None,
    *,
    groups: Any = None,
    time: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """The bootstrap distribution of one rate, with its estimate (solid) and interval (dashed).

    Without ``target``, the net growth of ``source``; without either, the first edge. ``groups`` defaults to the first
    two, and ``time`` to the last sampled time.
    """
    rows = _one_rate(adata, source, target, time, key)
    rows = rows.iloc[:2] if groups is None else rows.iloc[positions("group", groups, rows["group"])]
    first = rows.iloc[0]
    draws = get.rate_draws(adata, first["source"], first["target"], times=first["time"], key=key)
    draws = draws[draws["group"].isin(rows["group"])]
    ax, palette = axes(ax), _group_colors(adata, key)
    bins = np.histogram_bin_edges(draws["rate"], 40, tuple(draws["rate"].quantile([0.002, 0.998]))).tolist()
    for row in rows.itertuples():
        color = palette[row.group]
        ax.hist(draws.loc[draws["group"] == row.group, "rate"], bins, color=color, alpha=0.45, label=text(row.group))
        for value, style in ((row.rate, "-"), (row.ci_low, "--"), (row.ci_high, "--")):
            ax.axvline(value, color=color, linestyle=style, linewidth=1.2)
    ax.set(xlabel=_axis_label(first), ylabel="Bootstrap replicates", title=_title(first))
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def forest(
    adata: Data,
    source: str | None = None,
    target: str | None = None,
    *,
    time: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """One rate in every group, with its interval. Rates that rest on too few cells are hollow.

    The rate and time are chosen as in :func:`rate_distribution`.
    """
    rows = _one_rate(adata, source, target, time, key)
    ax, palette = axes(ax, (4.5, 1.3 + 0.25 * len(rows))), _group_colors(adata, key)
    for y, row in enumerate(rows.itertuples()):
        color = palette[row.group]
        ax.plot([row.ci_low, row.ci_high], [y, y], color=color, alpha=1 if row.supported else 0.4)
        ax.plot(row.rate, y, "o", color=color, markerfacecolor=color if row.supported else "white")
    ax.axvline(0, color=FAINT, zorder=0)
    ax.set_yticks(range(len(rows)), [text(group) for group in rows["group"]])
    ax.set(xlabel=_axis_label(rows.iloc[0]), title=_title(rows.iloc[0]), ylim=(len(rows) - 0.5, -0.5))
    if not rows["supported"].all():
        ax.plot([], [], "o", color=GREY, markerfacecolor="white", label="under 4 cells")
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def comparisons(
    adata: Data,
    *,
    time: Any = None,
    groups: Any = None,
    alpha: float = 0.05,
    max_pairs: int = 30,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """A map of rates × pairs of groups. Significant differences are coloured, other tested ones grey, the rest blank.

    ``time`` defaults to the one with the most significant differences. ``groups`` keeps the pairs among them. Past
    ``max_pairs``, those with the smallest p-values are shown.
    """
    table = get.comparisons(adata, key=key)
    if groups is not None:
        known = pd.unique(table[["group1", "group2"]].to_numpy().ravel())
        chosen = known[positions("group", groups, known)]
        table = table[table[["group1", "group2"]].isin(chosen).sum(axis=1) >= min(len(chosen), 2)]
    table = table.assign(called=table["pval_adj"] < alpha)
    times = np.unique(table["time"])
    at = table.groupby("time")["called"].sum()[::-1].idxmax()
    if time is not None:
        at = times[time_positions(_store.read_times(adata, time), times)[0]]
    table = table[table["time"] == at]
    table = table.assign(
        pair=table["group1"] + " − " + table["group2"], rate=[*map(rate_name, table["source"], table["target"])]
    )
    smallest = table["pval"].where(table["supported"], 1).groupby(table["pair"], sort=False).min()
    pairs = smallest.index[smallest.rank(method="first") <= max_pairs]
    names = table["rate"].unique()

    def matrix(values: pd.Series) -> np.ndarray:
        return table.assign(v=values).pivot(index="rate", columns="pair", values="v").loc[names, pairs].to_numpy(float)

    ax = axes(ax, (label_room(names) + 4.2 + 0.25 * len(pairs), 2 + 0.2 * len(names)))
    ax.pcolormesh(matrix(table["supported"].map({True: 0.15})), cmap="Greys", vmin=0, vmax=1, edgecolors="white")
    limit = table.loc[table["called"], "difference"].abs().max() if table["called"].any() else 1
    mesh = ax.pcolormesh(matrix(table["difference"].where(table["called"])), cmap="RdBu_r", vmin=-limit, vmax=limit)
    if table["called"].any():
        ax.figure.colorbar(mesh, ax=ax, shrink=0.6, label="Difference in rate")
    ax.set_xticks(np.arange(len(pairs)) + 0.5, [text(pair) for pair in pairs], rotation=45, ha="right", size="small")
    ax.set_yticks(np.arange(len(names)) + 0.5, [text(name) for name in names], size="small")
    ax.set(ylim=(len(names), 0), title=f"Time {at:g}: {table['called'].sum()} at FDR {alpha:g}")
    return ax


def cross_validation(adata: Data, *, key: str = layout.DEFAULT_KEY, ax: Axes | None = None) -> Axes:
    """Each model's held-out deviance above the best one's, with two standard errors. Lower is better."""
    table = get.cross_validation(adata, key=key)
    ax, rows = axes(ax, (5, 1.3 + 0.35 * len(table))), np.arange(len(table))
    ax.errorbar(table["excess"], rows, xerr=2 * table["excess_se"].fillna(0), fmt="o", color="black", capsize=3)
    ax.axvline(0, color=FAINT, zorder=0)
    names = table["mode"] + ", " + table["graph"] if table["graph"].nunique() > 1 else table["mode"]
    ax.set_yticks(rows, [text(name) for name in names])
    ax.set(xlabel="Held-out deviance above the best model", ylim=(len(table) - 0.5, -0.5))
    return ax


def _one_rate(adata: Data, source: str | None, target: str | None, time: Any, key: str) -> pd.DataFrame:
    """The rows of ``get.rates`` for one rate at one time."""
    table = get.rates(adata, time, key=key)
    if source is None:
        source, target = table.iloc[0][["source", "target"]]
    source, target = (str(state).strip() for state in (source, source if target is None else target))
    get.rate_draws(adata, source, target, times=table["time"].max(), key=key)  # names what is missing or unknown
    return table[(table["source"] == source) & (table["target"] == target) & (table["time"] == table["time"].max())]


def _group_colors(adata: Data, key: str) -> dict[str, str]:
    return colors(adata, get.params(adata, "fit_rates", key=key)["groupby"])


def _title(row: pd.Series) -> str:
    return title(f"{rate_name(row['source'], row['target'])} at time {row['time']:g}", 44)


def _axis_label(row: pd.Series) -> str:
    if row["source"] != row["target"]:
        return "Differentiation rate"
    return "Relative growth rate" if row["relative"] else "Net growth rate"
