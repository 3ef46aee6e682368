from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .. import get
from .._clones.labels import BACKGROUND
from .._store import layout
from .._types import Data
from . import _style
from ._fitted import UNSUPPORTED, Fitted, rate_name
from ._legend import side_legend
from ._rate_matrix import draw_rate_matrix

SAMPLE_MARKERS = "os^DvP<X>*"
FAINT_LINE: dict[str, Any] = {"linewidth": 0.8, "linestyle": ":", "alpha": 0.6, "zorder": 1}


def rate_matrix(
    adata: Data,
    *,
    groups: Any = None,
    time: Any = None,
    cmap: str = "RdBu_r",
    key: str = layout.DEFAULT_KEY,
    ax: Axes | None = None,
) -> Axes:
    """Fitted rates as a heatmap: groups × rates or, for one group, source × target with net growth on the diagonal.

    A rate that rests on too few cells is a grey cross on white.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.fit_rates`.
    groups
        A group or several. By default all, the background last.
    time
        Any time in the fitted range. By default each rate's mean over the sampled times that support it.
    cmap
        The colours of net growth, with zero in the middle. Differentiation has its own scale, in greens.
    key
        The fit to draw.
    ax
        Axes to draw in.
    """
    fitted = Fitted(adata, key)
    table, when = fitted.snapshot(time)
    return draw_rate_matrix(fitted, fitted.groups(groups), table, when, cmap, ax)


def rates_over_time(
    adata: Data, *, groups: Any = None, rates: Any = None, key: str = layout.DEFAULT_KEY, ax: Any = None
) -> Axes | Figure | SubFigure:
    """Each rate over time, in a panel of its own, with a line for each group and bands after a bootstrap.

    A line is faint and dotted where the rate rests on too few cells, and only the rest sets the panel's range.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.fit_rates`.
    groups
        A group or several. By default all.
    rates
        A list of ``(source, target)`` for differentiation and of states for net growth. By default all.
    key
        The fit to draw.
    ax
        Axes to draw in: one for each rate. Or a single one for all rates of one group, by default the background.

    Returns
    -------
    The axes for one panel, or the figure for several.
    """
    fitted = Fitted(adata, key)
    pairs = fitted.rates(rates)
    overlay = isinstance(ax, Axes) and len(pairs) > 1
    chosen = fitted.groups(groups, only_one=overlay)
    table = get.rates(adata, times=fitted.curve_times(), key=key)
    curves = dict(iter(table[table["group"].isin(chosen)].groupby(["group", "source", "target"], observed=True)))
    growth = "relative growth" if fitted.fit.relative else "growth"
    names = {(a, b): f"{a} {growth}" if a == b else rate_name(a, b) for a, b in pairs}

    if overlay and len(chosen) == 1:
        axes, legend_title = [_style.axes(ax)], None
        colors = _style.palette(names.values())
        _draw_curves(ax, [(curves[chosen[0], *pair], colors[name]) for pair, name in names.items()])
        ax.set(title=fitted.title(chosen[0]), ylabel="Rate per unit time")
    else:
        ncols = 3 if len(pairs) <= 9 else int(np.ceil(np.sqrt(len(pairs))))
        axes = _style.panels(len(pairs), ax, size=(2.3, 1.8) if len(pairs) > 3 else (3.2, 2.6), ncols=ncols)
        colors, legend_title = {group: fitted.group_colors()[group] for group in chosen}, fitted.group_kind
        for i, (panel, (pair, name)) in enumerate(zip(axes, names.items(), strict=True)):
            _draw_curves(panel, [(curves[group, *pair], colors[group]) for group in chosen])
            panel.set_title(_style.title(name, 32), fontsize=8)
            panel.set_ylabel("Rate per unit time" if i % ncols == 0 else "", fontsize=8)
    entries = [(Line2D([], [], color=color), name) for name, color in colors.items()]
    side_legend(axes, [*entries, (Line2D([], [], color=_style.GREY, linestyle=":"), UNSUPPORTED)], legend_title)
    return axes[0] if len(axes) == 1 else axes[0].figure


def trajectories(
    adata: Data,
    *,
    groups: Any = None,
    states: Any = None,
    log: bool = True,
    key: str = layout.DEFAULT_KEY,
    ax: Any = None,
) -> Axes | Figure | SubFigure:
    """Observed (dots) and fitted (lines) cells of each state over time, in a panel for each group.

    A line is faint and dotted if the state had too few cells at every time. Bands appear after a bootstrap. Each
    sample has its own lines and marker.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.fit_rates`.
    groups
        A group or several. By default all, or the background if ``ax`` is a single axes.
    states
        A state or several. By default all.
    log
        A logarithmic axis, linear below one cell so that zeros show.
    key
        The fit to draw.
    ax
        Axes to draw in: one for each group.

    Returns
    -------
    The axes for one group, or the figure for several.
    """
    fitted = Fitted(adata, key)
    chosen, shown = fitted.groups(groups, only_one=isinstance(ax, Axes)), fitted.states(states)
    table = get.counts(adata, times=fitted.curve_times(), key=key)
    table = table[table["state"].isin(shown)].assign(sample=lambda rows: rows.get("sample", ""))
    markers = {name: SAMPLE_MARKERS[i % len(SAMPLE_MARKERS)] for i, name in enumerate(table["sample"].unique())}
    rates = get.rates(adata, key=key)
    backed = set(rates.loc[rates["supported"], ["group", "source"]].itertuples(index=False, name=None))
    colors, ncols = fitted.state_colors(), 4 if len(chosen) <= 16 else 6
    axes = _style.panels(len(chosen), ax, size=(2.8, 2.3) if len(chosen) > 2 else (4.2, 3.2), ncols=ncols)
    for i, (panel, group) in enumerate(zip(axes, chosen, strict=True)):
        for (state, sample), rows in table[table["group"] == group].groupby(["state", "sample"], observed=True):
            color, seen = colors[state], rows[rows["observed"].notna()]
            line = {"linewidth": 1.1} if (group, state) in backed else FAINT_LINE
            panel.plot(rows["time"], rows["predicted"], color=color, **line)
            dots: dict[str, Any] = {"markersize": 3.5, "markeredgewidth": 0, "clip_on": False, "zorder": 3}
            panel.plot(seen["time"], seen["observed"], markers[sample], color=color, **dots)
            if (group, state) in backed:
                _band(panel, rows, color)
        if log:
            panel.set_yscale("symlog", linthresh=1, linscale=0.5)
        panel.set_ylim(bottom=0)
        panel.set_title(fitted.title(group), fontsize=9)
        if i % ncols == 0:
            panel.set_ylabel("Sequenced cells" if fitted.fit.relative else "Cells in the culture", fontsize=8)
        _time_axis(panel)
    entries = [(Line2D([], [], color=colors[state]), state) for state in shown]
    for sample, marker in markers.items():
        entries.append((Line2D([], [], color="black", marker=marker, markersize=3.5, ls=""), f"observed {sample}"))
    side_legend(axes, [*entries, (Line2D([], [], color=_style.GREY, linestyle=":"), UNSUPPORTED)], "State")
    return axes[0] if len(axes) == 1 else axes[0].figure


def mean_vs_background(
    adata: Data, *, times: Any = None, key: str = layout.DEFAULT_KEY, ax: Axes | None = None
) -> Axes:
    """The mean of the groups' rates against the background's, a point for each rate and time.

    Each group weighs by its fitted cells in the rate's source state at that time, which gives the rate of the groups
    pooled. Points off the diagonal show where the grouped clones are not like all cells. A point is hollow if the
    background, or most of that weight, rests on too few cells.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.tl.fit_rates`.
    times
        Times in the fitted range. By default the sampled times.
    key
        The fit to draw.
    ax
        Axes to draw in.
    """
    fitted = Fitted(adata, key)
    cells = get.counts(adata, times=times, key=key).rename(columns={"state": "source", "predicted": "weight"})
    cells = cells.groupby(["group", "time", "source"], observed=True)["weight"].sum().clip(lower=1e-12).reset_index()
    rates = get.rates(adata, times=times, key=key).merge(cells)
    names, is_background = ["time", "source", "target"], rates["group"] == BACKGROUND
    if is_background.all() or not is_background.any():
        raise ValueError("This fit does not have both groups and a background, so there is nothing to compare.")
    groups = rates[~is_background]
    sums = groups.assign(mean=groups["rate"] * groups["weight"], backed=groups["supported"] * groups["weight"])
    sums = sums.groupby(names, observed=True)[["mean", "backed", "weight"]].sum()
    points = rates[is_background].merge(sums[["mean", "backed"]].div(sums["weight"], axis=0).reset_index())
    solid = points["supported"] & (points["backed"] > 0.5)

    legend_width = 1.6 * (1 + len(fitted.states(None)) // 20)
    ax, colors = _style.axes(ax, (4.8 + legend_width, 4.4)), fitted.state_colors()
    entries: list[tuple[Any, str]] = [(Patch(color=colors[state]), state) for state in fitted.states(None)]
    is_growth = points["source"] == points["target"]
    for name, marker, kind in (("Differentiation", "^", ~is_growth), (fitted.growth, "o", is_growth)):
        edges = [colors[state] for state in points["source"][kind]]
        faces = [color if filled else "none" for color, filled in zip(edges, solid[kind], strict=True)]
        if edges:
            ax.scatter(
                points["rate"][kind], points["mean"][kind], 22, marker=marker, edgecolors=edges, facecolors=faces
            )
        entries.append((Line2D([], [], color="black", marker=marker, markersize=4, ls=""), name))
    entries.append((Line2D([], [], color="black", marker="o", markersize=4, ls="", fillstyle="none"), UNSUPPORTED))
    side_legend(ax, entries, "Source state")
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=_style.FAINT, linewidth=1, zorder=0)
    ax.set(xlim=ends, ylim=ends, xlabel="Rate of the background", ylabel="Mean rate of the groups")
    return ax


def _draw_curves(ax: Axes, curves: list[tuple[pd.DataFrame, str]]) -> None:
    """The supported stretches set the range; the others are drawn into it."""
    for rows, color in curves:
        width = 2.0 if rows["group"].iloc[0] == BACKGROUND else 1.1
        ax.plot(rows["time"], rows["rate"].where(rows["supported"]), color=color, linewidth=width)
        _band(ax, rows, color, where=rows["supported"])
    ax.axhline(0, color=_style.FAINT, linewidth=0.6, zorder=0)
    if any(rows["supported"].any() for rows, _ in curves):
        ax.set_ylim(ax.get_ylim())
    for rows, color in curves:
        if not rows["supported"].all():
            ax.plot(rows["time"], rows["rate"], color=color, **FAINT_LINE)
    _time_axis(ax)


def _band(ax: Axes, rows: pd.DataFrame, color: str, **where: Any) -> None:
    if "ci_low" in rows:
        ax.fill_between(rows["time"], rows["ci_low"], rows["ci_high"], color=color, alpha=0.13, linewidth=0, **where)


def _time_axis(ax: Axes) -> None:
    ax.set_xlabel("Time", fontsize=8)
    ax.tick_params(labelsize=7)
