from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .. import _store, get
from .._checks import time_positions
from .._store import layout
from .._types import Data
from ._fitted import UNSUPPORTED, Fitted, rate_name
from ._legend import legend_below
from ._style import COLUMN, FAINT, GREY, axes, text, title

TESTED = "#e0e0e0"


def rate_distribution(
    adata: Data,
    source: str | None = None,
    target: str | None = None,
    *,
    groups: Any = None,
    time: Any = None,
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """The bootstrap distribution of one rate, with its estimate (solid) and interval (dashed).

    Without ``target``, the net growth of ``source``; without either, the first edge. ``time`` defaults to the last
    sampled time, and ``groups`` to the first two or, in a split culture, to the first in each ``arm``.
    """
    fitted = Fitted(adata, key, arm)
    rows = _one_rate(fitted, source, target, groups, time)
    rows = rows.iloc[: max(2, len(fitted.arms))] if groups is None else rows
    first = rows.iloc[0]
    draws = fitted.table(get.rate_draws, source=first["source"], target=first["target"], times=first["time"])
    draws = draws[draws["group"].isin(rows["group"])]
    ax, entries = axes(ax, (COLUMN, 2.4)), []
    bins = np.histogram_bin_edges(draws["rate"], 40, tuple(draws["rate"].quantile([0.002, 0.998]))).tolist()
    for i, row in enumerate(rows.itertuples()):
        color = fitted.group_colors()[row.group] if len(fitted.arms) == 1 else f"C{i}"
        ax.hist(draws["rate"][(draws["group"] == row.group) & (draws["arm"] == row.arm)], bins, color=color, alpha=0.45)
        for value, style in ((row.rate, "-"), (row.ci_low, "--"), (row.ci_high, "--")):
            ax.axvline(value, color=color, linestyle=style, linewidth=1)
        thin = "" if row.supported else f" ({UNSUPPORTED})"
        entries.append((Patch(color=color, alpha=0.6), fitted.label(row.group, row.arm) + thin))
    ax.set(xlabel=_axis_label(fitted, first), ylabel="Bootstrap replicates", title=_title(fitted, first, 44))
    legend_below([ax], entries)
    fitted.finish([ax])
    return ax


def forest(
    adata: Data,
    source: str | None = None,
    target: str | None = None,
    *,
    time: Any = None,
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """One rate in every group and arm, with its interval. Rates that rest on too few cells are hollow.

    The rate and time are chosen as in :func:`rate_distribution`.
    """
    fitted = Fitted(adata, key, arm)
    rows = _one_rate(fitted, source, target, None, time)
    labels = [title(fitted.label(group, name), 30) for group, name in zip(rows["group"], rows["arm"], strict=True)]
    pitch = 0.24 if any("\n" in label for label in labels) else 0.18
    ax, palette = axes(ax, (COLUMN, 1.1 + pitch * len(rows))), fitted.group_colors()
    for y, row in enumerate(rows.itertuples()):
        color = palette[row.group]
        ax.plot([row.ci_low, row.ci_high], [y, y], color=color, alpha=1 if row.supported else 0.4)
        ax.plot(row.rate, y, "o", color=color, markersize=4, markerfacecolor=color if row.supported else "white")
    ax.axvline(0, color=FAINT, zorder=0)
    ax.set_yticks(range(len(rows)), labels)
    ax.set(
        xlabel=_axis_label(fitted, rows.iloc[0]), title=_title(fitted, rows.iloc[0], 22), ylim=(len(rows) - 0.5, -0.5)
    )
    if not rows["supported"].all():
        legend_below([ax], [(Line2D([], [], color=GREY, marker="o", markersize=4, mfc="white", ls=""), UNSUPPORTED)])
    fitted.finish([ax])
    return ax


def comparisons(
    adata: Data,
    *,
    time: Any = None,
    over_time: bool = False,
    groups: Any = None,
    arm: Any = None,
    alpha: float | None = None,
    max_pairs: int = 30,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """A map of rates × pairs of groups. Called differences are coloured, other tested ones grey, the rest blank.

    ``time`` defaults to the one with the most calls; ``over_time`` draws the tests over all times instead. ``groups``
    and ``arm`` keep the pairs among them. Past ``max_pairs``, those with the smallest p-values are shown. The calls
    are those of :func:`clades.tl.compare_rates`; ``alpha`` keeps only those with a smaller adjusted p-value.
    """
    fitted, table = Fitted(adata, key, arm), get.comparisons(adata, over_time=over_time, key=key)
    if over_time and time is not None:
        raise ValueError("Pass `time` for one time or `over_time=True` for all of them, not both.")
    table = table if "arm" in table else table.assign(arm="", arm2="")
    if groups is not None:
        table = _among(table, ["group1", "group2"], fitted.groups(groups))
    table = _among(table, ["arm", "arm2"], fitted.arms)
    if table.empty:
        ax = axes(ax, (COLUMN, 0.6))
        ax.text(0.5, 0.5, "There is no pair of groups to compare.", ha="center", va="center")
        ax.set_axis_off()
        return ax
    table, when = table.assign(called=table["called"] & (alpha is None or table["pval_adj"] < alpha)), "all times"
    if not over_time:
        times, at = np.unique(table["time"]), table.groupby("time")["called"].sum()[::-1].idxmax()
        at = at if time is None else times[time_positions(_store.read_times(adata, time), times)[0]]
        table, when = table[table["time"] == at], fitted.clock.at(at)
    table = table.assign(
        pair=[*map(pair_name, table["group1"], table["group2"], table["arm"], table["arm2"])],
        rate=[*map(rate_name, table["source"], table["target"])],
    )
    place = fitted.groups("all").index
    ordered = table.sort_values(["group1", "group2"], key=lambda column: column.map(place), kind="stable")
    smallest = ordered["pval"].where(ordered["supported"], 1).groupby(ordered["pair"], sort=False).min()
    pairs = smallest.index[smallest.rank(method="first") <= max_pairs]
    names = [rate_name(*rate) for rate in fitted.rates(None)]

    def matrix(values: pd.Series) -> np.ndarray:
        return table.assign(v=values).pivot(index="rate", columns="pair", values="v").loc[names, pairs].to_numpy(float)

    margin_x, margin_y = (0.06 * max(map(len, labels)) for labels in (names, pairs))
    ax = axes(ax, (max(margin_x + 1 + 0.14 * len(pairs), COLUMN), 0.8 + margin_y + max(0.14 * len(names), 0.9)))
    ax.pcolormesh(matrix(table["supported"].map({True: 1})), cmap=ListedColormap([TESTED]), edgecolors="white", lw=0.5)
    called = table["difference"].where(table["called"])
    limit = called.abs().max() if table["called"].any() else 1
    mesh = ax.pcolormesh(matrix(called), cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="white", lw=0.5)
    row, column = np.nonzero(np.isfinite(matrix(called)))
    dot: dict[str, Any] = {
        "marker": "o",
        "color": "black",
        "markersize": 2,
        "linestyle": "",
        "mec": "white",
        "mew": 0.3,
    }
    ax.plot(column + 0.5, row + 0.5, **dot)  # a small difference is too pale to see
    if table["called"].any():
        ax.figure.colorbar(mesh, ax=ax, shrink=0.7, label=f"First less second,\n{fitted.clock.per}")
    ax.set_xticks(np.arange(len(pairs)) + 0.5, [text(pair) for pair in pairs], rotation=0 if len(pairs) == 1 else 90)
    if len(pairs) < len(smallest):
        ax.set_xlabel(f"The {len(pairs)} of {len(smallest)} pairs with the smallest p-values")
    ax.set_yticks(np.arange(len(names)) + 0.5, [text(name) for name in names])
    ax.set(ylim=(len(names), 0), title=f"{when.capitalize()}: {table['called'].sum()} called")
    entries: list[tuple[Any, str]] = [(Line2D([], [], **dot), "called"), (Patch(color=TESTED), "not called")]
    entries.append((Patch(facecolor="white", edgecolor=FAINT), UNSUPPORTED))
    drawn = set(table.loc[table["pair"].isin(pairs), ["group1", "group2"]].to_numpy().ravel())
    entries += [(Patch(visible=False), fitted.label(g)) for g in fitted.words if g in drawn and fitted.label(g) != g]
    legend_below([ax], entries)
    fitted.finish([ax])
    return ax


def pair_name(first: str, second: str, arm: str, arm2: str) -> str:
    """Two groups, or one group in two arms."""
    if arm == arm2:
        return f"{first} − {second}" + (f" ({arm})" if arm else "")
    return f"{first}: {arm} − {arm2}" if first == second else f"{first} ({arm}) − {second} ({arm2})"


def _among(table: pd.DataFrame, ends: list[str], chosen: list[str]) -> pd.DataFrame:
    """The pairs with both ends among those chosen or, if only one is chosen, with either."""
    return table[table[ends].isin(chosen).sum(axis=1) >= min(len(chosen), 2)]


def cross_validation(adata: Data, *, key: str = layout.DEFAULT_KEY, ax: Axes | None = None) -> Axes:
    """Each model's held-out deviance above the best one's, with two standard errors. Lower is better."""
    table = get.cross_validation(adata, key=key)
    ax, rows = axes(ax, (COLUMN, 0.8 + 0.25 * len(table))), np.arange(len(table))
    ax.errorbar(table["excess"], rows, xerr=2 * table["excess_se"].fillna(0), fmt="o", color="black", capsize=3)
    ax.axvline(0, color=FAINT, zorder=0)
    names = table["mode"] + ", " + table["graph"] if table["graph"].nunique() > 1 else table["mode"]
    ax.set_yticks(rows, [text(name) for name in names])
    ax.set(xlabel="Held-out deviance above the best", ylim=(len(table) - 0.5, -0.5))
    return ax


def _one_rate(fitted: Fitted, source: str | None, target: str | None, groups: Any, time: Any) -> pd.DataFrame:
    """The rows of ``get.rates`` for one rate at one time."""
    table = fitted.table(get.rates, times=time)
    source, target = fitted.rates(None)[0] if source is None else (source, target)
    source, target = (str(state).strip() for state in (source, source if target is None else target))
    last = table["time"].max()
    fitted.table(get.rate_draws, source=source, target=target, times=last)  # names what is missing or unknown
    table = table[(table["source"] == source) & (table["target"] == target) & (table["time"] == last)]
    return table.set_index(["group", "arm"]).loc[fitted.rows(groups)].reset_index()


def _title(fitted: Fitted, row: pd.Series, width: int = 26) -> str:
    return title(f"{rate_name(row['source'], row['target'])}, {fitted.clock.at(row['time'])}", width)


def _axis_label(fitted: Fitted, row: pd.Series) -> str:
    return f"{fitted.growth if row['source'] == row['target'] else 'Differentiation'} {fitted.clock.per}"
