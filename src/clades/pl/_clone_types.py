from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .. import get
from .._branching.checking import fate_shares
from .._checks import counted
from .._clones.labels import BACKGROUND
from .._docs import documented
from .._store import layout
from .._types import Data, Floats
from . import _style
from ._fitted import INK, UNSUPPORTED, Fitted, Row, reach
from ._graph_layout import columns
from ._legend import legend_below
from ._shares import share_bars

MAX_COLUMNS = 10
EXAMPLES = (0.5, 0.75, 0.95)  # quantiles of clone size
THICKEST = 3.2  # points
BACK = "#b07aa1"


@documented
def clone_types(adata: Data, *, groups: Any = None, arm: Any = None, key: str = layout.DEFAULT_KEY) -> Figure:
    """One overview of the types of clone, each in a column: its weight, its rates, its fates and example clones.

    Rates are means over time, drawn on the state graph: a line's width is differentiation, and a state's colour net
    growth. Fates are shares of the clones that were seen. The examples are real clones of median, large and very large
    size, with a dot for each time and state. Data that are totals have only the first two rows.

    Parameters
    ----------
    %(after_fit)s
    groups
        A group or several. By default the largest that fill ten columns.
    arm
        An arm of a split culture, or several. By default all, side by side.
    %(fit_key)s
    """
    return draw_types(Fitted(adata, key, arm), groups)


def most_types(fitted: Fitted) -> int:
    """How many groups fit on a page, with a column for each arm and room for the longest word of a heading."""
    longest = max(len(word) for group in fitted.words for word in re.split("(?<=/)| ", fitted.label(group)))
    room = _style.PAGE - 1.2 - _style.label_room(fitted.states(None))
    return max(int(np.clip(room / (0.054 * longest), 6, MAX_COLUMNS)) // len(fitted.arms), 1)


def draw_types(fitted: Fitted, groups: Any = None) -> Figure:
    fit, states = fitted.fit, fitted.states(None)
    rows = fitted.rows(fitted.largest(most_types(fitted)) if groups is None else groups)
    if any(group == BACKGROUND for group, _ in rows):
        raise ValueError("The background is no type of clone. Leave it out of `groups`.")
    heights = [0.4] + [max(0.115 * len(states), 0.55)] * (1 if fit.data.totals else 3)
    margin = 1.2 + _style.label_room(states)
    width = max(min(margin + 1.5 * len(rows), _style.PAGE), _style.COLUMN, 0.6 * len(rows))
    figure = _style.figure((width, sum(heights) + 1.5))
    axes = [_style.axes(ax) for ax in figure.subplots(len(heights), height_ratios=heights)]
    _weights(axes[0], fitted, rows, int(15 * (width - margin) / len(rows)))
    entries = _rates(axes[1], fitted, rows)
    if not fit.data.totals:
        entries += _fates(axes[2], fitted, rows) + _examples(axes[3], fitted, rows)
    for ax in axes[1:]:
        ax.set_yticks(range(len(states)), [_style.text(state) for state in states])
        ax.set(ylim=(len(states) - 0.4, -0.6), xticks=[])
    for ax in axes:
        ax.set_xlim(0, len(rows))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        for column in range(0, len(rows), 2):
            ax.axvspan(column, column + 1, color="#f2f2f2", linewidth=0, zorder=0)
    n_shown = len(rows) // len(fitted.arms)
    is_cut = groups is None and n_shown < len(fitted.words)
    legend_below(axes, entries, f"The {n_shown} with the most cells, of {len(fitted.words)}" if is_cut else None)
    fitted.finish(axes)
    return figure


def _weights(ax: Axes, fitted: Fitted, rows: list[Row], letters: int) -> None:
    groups = fitted.table(get.convergence).set_index("group").drop(BACKGROUND)
    chosen, colors = groups.loc[[group for group, _ in rows]], fitted.group_colors()
    weight, x = chosen["founders"] / groups["founders"].sum(), np.arange(len(rows)) + 0.5
    ax.bar(x, weight, 0.8, color=[colors[group] for group in chosen.index])
    gap = " " if letters > 10 else "\n"
    for place, share, clones in zip(x, weight, chosen["clones"], strict=True):
        ax.annotate(
            f"{share:.0%}{gap}({clones:,})",
            (place, share),
            (0, 1),
            textcoords="offset points",
            ha="center",
            va="bottom",
        )
    ax.set(ylim=(0, (1.6 if gap == " " else 2.6) * weight.max()), yticks=[])
    ax.set_ylabel("Founders\n(clones seen)", rotation=0, ha="right", va="center", fontsize=_style.SMALL)
    ax.xaxis.tick_top()
    ax.set_xticks(x, [_style.title(fitted.label(*row), letters) for row in rows])


def _rates(ax: Axes, fitted: Fitted, rows: list[Row]) -> list[tuple[Any, str]]:
    table, _ = fitted.snapshot(None)
    table = table.merge(pd.DataFrame(rows, columns=["group", "arm"]).reset_index(names="column"))
    names, depth = pd.Index(fitted.fit.network.states), columns(fitted.fit.graph)[0]
    y, has_exit = (
        pd.Index(fitted.states(None)).get_indexer(names),
        np.isin(range(len(names)), fitted.fit.network.source),
    )
    # Of the states at one depth, the lower stand further left, clear of the edges from those above.
    x = depth - 0.3 * has_exit * (has_exit & (depth[:, None] == depth) & (y[:, None] > y)).sum(axis=1).clip(max=2)
    xy = np.column_stack([0.12 + 0.76 * (x - x.min()) / np.ptp(x) if np.ptp(x) else x + 0.5, y])
    start, end = (xy[names.get_indexer(table[end])] + np.outer(table["column"], (1, 0)) for end in ("source", "target"))
    is_growth, backed, rate = (
        np.asarray(v) for v in (table["source"] == table["target"], table["supported"], table["rate"])
    )

    edges, fastest, along = ~is_growth & backed, reach(table[~is_growth]), np.linspace(0, 1, 16)[:, None, None]
    # Down from the source, then across to the target. An edge that leads back bows the other way.
    corner = np.column_stack([start[:, 0], end[:, 1]])
    curves = ((1 - along) ** 2 * start + 2 * along * (1 - along) * corner + along**2 * end).swapaxes(0, 1)
    ax.add_collection(LineCollection(list(curves[~is_growth]), colors=_style.FAINT, linewidths=0.4, zorder=1))
    leads_back = (end[:, 1] < start[:, 1])[edges]
    inks = [BACK if one else INK for one in leads_back]
    ax.add_collection(LineCollection(list(curves[edges]), colors=inks, linewidths=THICKEST * rate[edges] / fastest))
    limit = reach(table[is_growth])
    shades = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    nodes = is_growth & backed
    ax.scatter(
        start[nodes, 0], start[nodes, 1], s=36, c=shades.to_rgba(rate[nodes]), edgecolors=INK, linewidths=0.4, zorder=3
    )
    ax.plot(*start[is_growth & ~backed].T, "x", markersize=3, color=_style.GREY, markeredgewidth=0.5, zorder=3)
    if len(names) == 1:
        for (x, y), value in zip(start[nodes], rate[nodes], strict=True):
            ax.annotate(f"{value:+.2g}", (x, y), (6, 0), textcoords="offset points", va="center_baseline")
    ax.set_ylabel("Rates")
    bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.01, 0.05, 0.08 / ax.figure.bbox.width * ax.figure.dpi, 0.9)))
    bar.set_label(f"{fitted.growth.replace('e net', 'e')}\n{fitted.clock.per}", fontsize=_style.SMALL)
    line = Line2D([], [], color=INK, linewidth=THICKEST), f"differentiation of {fastest:.2g} {fitted.clock.per}"
    cross = Line2D([], [], color=_style.GREY, marker="x", markersize=3, ls=""), UNSUPPORTED
    back = Line2D([], [], color=BACK, linewidth=1.5), "back to an earlier state"
    return [line] * int(edges.any()) + [back] * int(leads_back.any()) + [cross] * int(not backed.all())


def _fates(ax: Axes, fitted: Fitted, rows: list[Row]) -> list[tuple[Any, str]]:
    fit, states = fitted.fit, fitted.states(None)
    shares = fate_shares(fit.data, fit.clone_group, len(fit.groups) - 1)[
        ..., pd.Index(fit.network.states).get_indexer(states)
    ]
    observed = np.array([shares[fitted.arm_number(arm), list(fit.groups).index(group)] for group, arm in rows])
    simulated: Floats = observed * np.nan
    if fit.sampling is not None:
        table = fitted.check.query("check == 'fate'").set_index(["group", "arm", "states"])
        simulated = table["simulated"].loc[[(*row, state) for row in rows for state in states]].to_numpy()
    ax.set_ylabel("Fates")
    colors = fitted.state_colors()
    left, y = np.indices(observed.shape).reshape(2, -1)
    return share_bars(ax, left, y, [colors[states[i]] for i in y], observed.ravel(), marks=simulated.ravel())


def _examples(ax: Axes, fitted: Fitted, rows: list[Row]) -> list[tuple[Any, str]]:
    fit, states, colors = fitted.fit, fitted.states(None), fitted.state_colors()
    height, n_times, dots = pd.Index(states).get_indexer(fit.network.states), len(fit.times), []
    for column, (group, arm) in enumerate(rows):
        members = np.flatnonzero(fit.clone_group == list(fit.groups).index(group))
        members = members[np.argsort(fit.data.sizes[members], kind="stable")]
        clones = fit.in_arm(fitted.arm_number(arm)).data.take(members[(np.array(EXAMPLES) * len(members)).astype(int)])
        cells = clones.by_time().tocoo()
        time, state = np.divmod(cells.col, len(states))
        across = 0.12 + 0.76 * (np.searchsorted(fit.times, clones.times[time]) + 0.5) / n_times
        dots.append(np.column_stack([column + (cells.row + across) / len(EXAMPLES), height[state], cells.data]))
    x, y, size = np.vstack(dots).T
    area = 42 / size.max() ** 0.7
    ax.scatter(x, y, (area * size**0.7).clip(min=3.5), [colors[states[int(i)]] for i in y], linewidths=0, zorder=3)
    borders = np.arange(1, len(rows) * len(EXAMPLES)) / len(EXAMPLES)
    ax.vlines(borders[borders % 1 > 0], -0.5, len(states) - 0.5, color=_style.FAINT, linewidth=0.5)
    ax.set_ylabel("Examples")
    ax.set_xlabel(
        f"Three clones of each, from {fitted.clock.at(fit.times[0])} (left) to {fit.times[-1]:g} (right)"
        if n_times > 1
        else "Three clones of each",
        fontsize=_style.SMALL,
    )
    return [
        (Line2D([], [], color=_style.GREY, marker="o", markersize=42**0.5, mew=0, ls=""), counted(size.max(), "cell"))
    ]
