from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from .. import get
from .._clones.labels import BACKGROUND
from .._docs import documented
from .._store import layout
from .._types import Data
from ..get._rates import counts_alone
from . import _style
from ._fitted import UNSUPPORTED, Fitted, rate_name
from ._legend import legend_below, side_legend
from ._rate_matrix import draw_rate_matrix

MAX_COLOURED, HIGHLIGHTED = 5, 3
SAMPLE_MARKERS = "os^DvP<X>*"
FAINT_LINE: dict[str, Any] = {"linewidth": 0.8, "linestyle": ":", "alpha": 0.6, "zorder": 1}


@documented
def rate_matrix(
    adata: Data,
    *,
    groups: Any = None,
    time: Any = None,
    cmap: str = "RdBu_r",
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """Fitted rates as a heatmap: groups × rates or, for one group, source × target with net growth on the diagonal.

    A rate that rests on too few cells is a grey cross on white.

    Parameters
    ----------
    %(after_fit)s
    groups
        A group or several. By default all, the background last.
    time
        Any time in the fitted range. By default each rate's mean over the sampled times that support it.
    cmap
        The colours of net growth, with zero in the middle. Differentiation has its own scale, in greens.
    %(arm)s
    %(fit_key)s
    %(ax)s
    """
    fitted = Fitted(adata, key, arm)
    table, when = fitted.snapshot(time)
    ax = draw_rate_matrix(fitted, fitted.rows(groups), table, when, cmap, ax)
    fitted.finish([ax])
    return ax


@documented
def rates_over_time(
    adata: Data,
    *,
    groups: Any = None,
    rates: Any = None,
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | Figure | SubFigure:
    """Each rate over time, in a panel of its own, with a line for each group and bands after a bootstrap.

    A line is faint and dotted where the rate rests on too few cells, and only the rest sets the panel's range.
    Of more than five groups, each panel colours the three with the most cells in the rate's target, unless ``groups``
    names them. The arms of a split culture stand side by side.

    Parameters
    ----------
    %(after_fit)s
    groups
        A group or several. By default all.
    rates
        A list of ``(source, target)`` for differentiation and of states for net growth. By default all.
    %(arm)s
    %(fit_key)s
    ax
        Axes to draw in: one for each rate and arm. Or a single one for all rates of one group, by default the
        background.

    Returns
    -------
    The axes for one panel, or the figure for several.
    """
    fitted = Fitted(adata, key, arm)
    pairs = fitted.rates(rates)
    overlay = isinstance(ax, Axes) and len(pairs) > 1
    chosen, arms = fitted.groups(groups, only_one=overlay), fitted.arms
    table = fitted.table(get.rates, times=fitted.curve_times())
    curves = dict(iter(table[table["group"].isin(chosen)].groupby(["group", "arm", "source", "target"])))
    growth = "relative growth" if fitted.fit.relative else "growth"
    names = {(a, b): f"{a} {growth}" if a == b else rate_name(a, b) for a, b in pairs}
    faint = (Line2D([], [], color=_style.GREY, linestyle=":"), UNSUPPORTED)

    if overlay and len(chosen) == len(arms) == 1:
        colors = _style.palette(names.values())
        _draw_curves(_style.axes(ax), [(curves[chosen[0], *arms, *pair], colors[name]) for pair, name in names.items()])
        ax.set(title=fitted.title(chosen[0], arms[0]), ylabel=f"Rate {fitted.clock.per}", xlabel=fitted.clock.axis)
        side_legend(ax, [*((Line2D([], [], color=color), name) for name, color in colors.items()), faint])
        return fitted.finish([ax])

    ncols = fitted.columns(len(pairs) * len(arms))
    size = (_style.panel_width(ncols), 1.25 if len(pairs) > ncols else 1.9)
    axes = _style.panels(len(pairs) * len(arms), ax, size=size, ncols=ncols)
    colors, is_crowded = fitted.group_colors(), groups is None and len(chosen) > MAX_COLOURED + 1
    cells = pd.DataFrame(fitted.fit.observed.sum(axis=1), fitted.fit.groups, fitted.fit.network.states)
    coloured = set()
    for i, panel in enumerate(axes):
        pair, name = pairs[i // len(arms)], arms[i % len(arms)]
        shown = [*cells[pair[1]][:-1].nlargest(HIGHLIGHTED).index, BACKGROUND] if is_crowded else chosen
        coloured |= set(shown)
        for rows in (curves[group, name, *pair] for group in chosen if group not in shown):
            panel.plot(rows["time"], rows["rate"].where(rows["supported"]), color=_style.FAINT, linewidth=0.6)
        _draw_curves(panel, [(curves[group, name, *pair], colors[group]) for group in shown])
        heading = f"{names[pair]} ({name})" if name else names[pair]
        panel.set_title(_style.title(heading, int(12 * size[0]) + 4), fontsize=_style.NORMAL)
        _name_axes(axes, i, ncols, fitted, f"Rate {fitted.clock.per}")
    for first in range(0, len(axes), len(arms)):
        limits = np.array([panel.get_ylim() for panel in axes[first : first + len(arms)]])
        for panel in axes[first : first + len(arms)]:
            panel.set_ylim(limits.min(), limits.max())
    entries = [(Line2D([], [], color=colors[group]), fitted.label(group)) for group in chosen if group in coloured]
    others = [(Line2D([], [], color=_style.FAINT, linewidth=0.8), "the other groups")] * is_crowded
    legend_below(axes, [*entries, *others, faint])
    return fitted.finish(axes)


@documented
def trajectories(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    log: bool = True,
    arm: Any = None,
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | Figure | SubFigure:
    """Observed (dots) and fitted (lines) cells of each state over time, in a panel for each group.

    A line is faint and dotted if the state had too few cells at every time. After a bootstrap, up to five
    ``states`` have bands. Each sample has its own lines and marker.

    Parameters
    ----------
    %(after_fit)s
    groups
        A group or several. By default all, or the background if ``ax`` is a single axes.
    states
        A state or several. By default all.
    log
        A logarithmic axis, linear below one cell so that zeros show.
    %(arm)s
    %(fit_key)s
    ax
        Axes to draw in: one for each group and arm.

    Returns
    -------
    The axes for one group, or the figure for several.
    """
    fitted = Fitted(adata, key, arm)
    chosen, shown = fitted.rows(groups, only_one=isinstance(ax, Axes)), fitted.states(states)
    has_bands = len(shown) <= MAX_COLOURED
    table = fitted.table(get.counts if has_bands else counts_alone, times=fitted.curve_times())
    table = table[table["state"].isin(shown)].assign(sample=lambda rows: rows.get("sample", ""))
    markers = {name: SAMPLE_MARKERS[i % len(SAMPLE_MARKERS)] for i, name in enumerate(table["sample"].unique())}
    rates = fitted.sampled_rates
    backed = set(rates.loc[rates["supported"], ["group", "source"]].itertuples(index=False, name=None))
    colors, ncols = fitted.state_colors(), fitted.columns(len(chosen))
    axes = _style.panels(len(chosen), ax, size=(_style.panel_width(ncols), 1.7 if ncols > 2 else 2.2), ncols=ncols)
    for i, (panel, (group, name)) in enumerate(zip(axes, chosen, strict=True)):
        own = table[(table["group"] == group) & (table["arm"] == name)]
        for (state, sample), rows in own.groupby(["state", "sample"], observed=True):
            color, seen = colors[state], rows[rows["observed"].notna()]
            line = {"linewidth": 1.1} if (group, state) in backed else FAINT_LINE
            panel.plot(rows["time"], rows["predicted"], color=color, **line)
            dots: dict[str, Any] = {"markersize": 3.5, "markeredgewidth": 0, "clip_on": False, "zorder": 3}
            if len(seen):  # an empty line that is not clipped would stretch the layout to the figure's corner
                panel.plot(seen["time"], seen["observed"], markers[sample], color=color, **dots)
            if (group, state) in backed:
                _band(panel, rows, color)
        if log:
            panel.set_yscale("symlog", linthresh=1, linscale=0.5)
            panel.yaxis.set_major_formatter(EngFormatter(sep=""))
        panel.set_ylim(bottom=0)
        panel.set_title(fitted.title(group, name, 22), fontsize=_style.NORMAL)
        _name_axes(axes, i, ncols, fitted, "Sequenced cells" if fitted.fit.relative else "Cells in the culture")
    entries = [(Line2D([], [], color=colors[state]), state) for state in shown]
    for sample, marker in markers.items():
        entries.append((Line2D([], [], color="black", marker=marker, markersize=3.5, ls=""), f"observed {sample}"))
    legend_below(axes, [*entries, (Line2D([], [], color=_style.GREY, linestyle=":"), UNSUPPORTED)])
    return fitted.finish(axes)


@documented
def mean_vs_background(
    adata: Data, *, times: Any = None, arm: Any = None, key: str = layout.DEFAULT_KEY, ax: Axes | None = None
) -> Axes:
    """The mean of the groups' rates against the background's, a point for each rate and time.

    Each group weighs by its fitted cells in the rate's source state at that time, which gives the rate of the groups
    pooled. Points off the diagonal show where the grouped clones are not like all cells. A point is hollow if the
    background, or most of that weight, rests on too few cells.

    Parameters
    ----------
    %(after_fit)s
    times
        Times in the fitted range. By default the sampled times.
    %(arm)s
    %(fit_key)s
    %(ax)s
    """
    fitted = Fitted(adata, key, arm)
    cells = fitted.table(counts_alone, times=times).rename(columns={"state": "source", "predicted": "weight"})
    cells = (
        cells.groupby(["group", "arm", "time", "source"], observed=True)["weight"].sum().clip(lower=1e-12).reset_index()
    )
    rates = fitted.table(get.rates, times=times).merge(cells)
    names, is_background = ["arm", "time", "source", "target"], rates["group"] == BACKGROUND
    if is_background.all() or not is_background.any():
        raise ValueError("This fit does not have both groups and a background, so there is nothing to compare.")
    groups = rates[~is_background]
    sums = groups.assign(mean=groups["rate"] * groups["weight"], backed=groups["supported"] * groups["weight"])
    sums = sums.groupby(names, observed=True)[["mean", "backed", "weight"]].sum()
    points = rates[is_background].merge(sums[["mean", "backed"]].div(sums["weight"], axis=0).reset_index())
    solid = points["supported"] & (points["backed"] > 0.5)

    ax, colors = _style.axes(ax, (_style.COLUMN, 3.1)), fitted.state_colors()
    entries: list[tuple[Any, str]] = [(Patch(color=colors[state]), state) for state in fitted.states(None)]
    is_growth = points["source"] == points["target"]
    for name, marker, kind in (("Differentiation", "^", ~is_growth), (fitted.growth, "o", is_growth)):
        edges = [colors[state] for state in points["source"][kind]]
        faces = [color if filled else "none" for color, filled in zip(edges, solid[kind], strict=True)]
        if edges:
            ax.scatter(
                points["rate"][kind], points["mean"][kind], 14, marker=marker, edgecolors=edges, facecolors=faces
            )
        entries.append((Line2D([], [], color="black", marker=marker, markersize=4, ls=""), name))
    entries.append((Line2D([], [], color="black", marker="o", markersize=4, ls="", fillstyle="none"), UNSUPPORTED))
    legend_below([ax], entries, "Source state")
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=_style.FAINT, linewidth=1, zorder=0)
    ax.set(xlim=ends, ylim=ends, xlabel=f"Rate of all cells, {fitted.clock.per}", ylabel="Mean rate of the groups")
    fitted.finish([ax])
    return ax


def _draw_curves(ax: Axes, curves: list[tuple[pd.DataFrame, str]]) -> None:
    """The supported stretches set the range; the others are drawn into it."""
    for rows, color in curves:
        width = 0.8 if rows["group"].iloc[0] == BACKGROUND else 1.2
        ax.plot(rows["time"], rows["rate"].where(rows["supported"]), color=color, linewidth=width)
        _band(ax, rows, color, where=rows["supported"])
    ax.axhline(0, color=_style.FAINT, linewidth=0.6, zorder=0)
    if any(rows["supported"].any() for rows, _ in curves):
        ax.set_ylim(ax.get_ylim())
    for rows, color in curves:
        if not rows["supported"].all():
            ax.plot(rows["time"], rows["rate"], color=color, **FAINT_LINE)


def _band(ax: Axes, rows: pd.DataFrame, color: str, **where: Any) -> None:
    if "ci_low" in rows:
        ax.fill_between(rows["time"], rows["ci_low"], rows["ci_high"], color=color, alpha=0.13, linewidth=0, **where)


def _name_axes(axes: list[Axes], i: int, ncols: int, fitted: Fitted, ylabel: str) -> None:
    """Name the outer axes of a grid of panels over time, and mark the split of the culture."""
    axes[i].set(xlabel=fitted.clock.axis if i >= len(axes) - ncols else "", ylabel="" if i % ncols else ylabel)
    if fitted.fit.data.arms is not None:
        axes[i].axvline(fitted.fit.data.arms.split_time, color=_style.FAINT, linewidth=0.8, zorder=0)
