from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .. import get
from .._checks import positions, whole_number
from .._docs import documented
from .._sequence.outcomes import OTHER
from .._types import Data
from . import _style
from ._legend import legend_above

MAX_ROWS = 100


@documented
def fate_drivers(
    adata: Data, *, n_genes: int = 10, fate: str | None = None, key: str = "default", ax: Any = None
) -> list[Axes]:
    """The top genes at each input time, coloured by the fate that their higher expression favours.

    Genes without a steady direction, such as those that act only together with others, are grey.

    Parameters
    ----------
    adata
        After :func:`clades.tl.fate_drivers`.
    n_genes
        Genes for each time.
    fate
        Rank by the importance for this fate; by default by the mean over fates.
    %(key)s
    ax
        Axes to draw on, one for each time.
    """
    whole_number("n_genes", n_genes, 1, MAX_ROWS)
    table = get.fate_drivers(adata, key=key)
    fates = sorted(table["fate"].unique())
    ranked = table if fate is None else table[table["fate"] == fates[positions("fate", [fate], fates)[0]]]
    importance = ranked.groupby(["time", "gene"])["importance"].mean()
    favoured = table.sort_values("effect").drop_duplicates(["time", "gene"], keep="last").set_index(["time", "gene"])
    colors, times = _fate_colors(adata, fates), sorted(table["time"].unique())
    panels = _style.panels(
        len(times), ax, size=(_style.panel_width(min(len(times), 4)), 0.5 + 0.15 * n_genes), sharex=True
    )
    used: dict[str, str] = {}
    for panel, time in zip(panels, times, strict=True):
        top = importance.loc[time].nlargest(n_genes)
        rows = favoured.loc[time].loc[top.index]
        labels = rows["fate"].where(rows["effect"] > rows["importance"] / 2, "No one fate")
        used |= {label: colors.get(label, _style.GREY) for label in labels}
        panel.barh(range(len(top)), top, color=[used[label] for label in labels])
        panel.set_yticks(range(len(top)), [_style.text(gene) for gene in top.index], style="italic")
        panel.set(
            title=_style.Clock.of(adata).at(time).capitalize(), xlabel="Mean |SHAP value|", ylim=(len(top) - 0.4, -0.6)
        )
    handles = [Patch(color=color, label=_style.text(label)) for label, color in used.items()]
    panels[-1].legend(handles=handles, title="Favours", loc="center left", bbox_to_anchor=(1, 0.5))
    return panels


@documented
def driver_enrichment(adata: Data, *, n_terms: int = 10, key: str = "default", ax: Axes | None = None) -> Axes:
    """The gene sets most enriched among the top drivers. The line marks a false discovery rate of 5%.

    Parameters
    ----------
    adata
        After :func:`clades.tl.enrich_drivers`.
    n_terms
        Gene sets to show.
    %(key)s
    %(ax)s
    """
    table = get.driver_enrichment(adata, key=key).head(whole_number("n_terms", n_terms, 1, MAX_ROWS))
    terms = [term if len(term) <= 50 else term[:49] + "…" for term in table["term"]]
    ax = _style.axes(ax, (_style.COLUMN + _style.label_room(terms), 0.7 + 0.18 * len(table)))
    colors = np.where(table["pval_adj"] < 0.05, "#1f4e79", _style.FAINT)
    bars = ax.barh(range(len(table)), -np.log10(table["pval_adj"].clip(lower=1e-300)), color=colors)
    counts = [f"{hits} of {size}" for hits, size in zip(table["overlap"], table["set_size"], strict=True)]
    ax.bar_label(bars, counts, padding=3, bbox={"color": "white", "pad": 0.5})
    ax.axvline(-np.log10(0.05), color=_style.GREY, ls="--", lw=0.8)
    ax.set_yticks(range(len(table)), [_style.text(term) for term in terms])
    ax.set(xlabel="−log₁₀ adjusted p", ylim=(len(table) - 0.4, -0.6), xlim=(0, 1.25 * ax.get_xlim()[1]))
    return ax


@documented
def perturbation(adata: Data, *, key: str = "default", ax: Axes | None = None) -> Axes:
    """Each clone's shift toward each fate and their mean, beside the mean shifts that random genes give.

    Parameters
    ----------
    adata
        After :func:`clades.tl.perturb`.
    %(key)s
    %(ax)s
    """
    table, tests = get.perturbation(adata, key=key), get.perturbation_tests(adata, key=key)
    colors, x = _fate_colors(adata, list(tests["fate"])), np.arange(len(tests))
    ax = _style.axes(ax, (max(_style.COLUMN, 0.7 + 0.56 * len(tests)), 2.9))
    ax.axhline(0, color=_style.FAINT, lw=1, zorder=0)
    for i, fate in enumerate(tests["fate"]):
        shift = table.loc[table["fate"] == fate, "shift"]
        jitter = np.random.default_rng(0).uniform(-0.3, 0.06, len(shift))
        ax.scatter(i + jitter, shift, s=7, color=colors[fate], alpha=0.5, lw=0, rasterized=True)
    for at, columns, color, label in (
        (x - 0.12, ["shift", "ci_low", "ci_high"], "black", "Perturbed genes\n(mean, 95% interval)"),
        (x + 0.24, ["control_shift", "control_low", "control_high"], _style.GREY, "Random genes\n(mean, 95% of sets)"),
    ):
        middle, low, high = tests[columns].to_numpy().T
        ax.vlines(at, low, high, color=color, lw=1.6)
        ax.plot(at, middle, "D", ms=5, mec="white", mew=0.5, color=color, label=label)
    ax.set_xticks(
        x, [f"{_style.text(fate)}\np = {p:.2g}" for fate, p in zip(tests["fate"], tests["pval"], strict=True)]
    )
    ax.set(ylabel="Change in predicted probability", xlim=(-0.6, len(tests) - 0.4))
    legend_above(ax, list(zip(*ax.get_legend_handles_labels(), strict=True)))
    return ax


def _fate_colors(adata: Data, fates: list[str]) -> dict[str, str]:
    """Those of the states, unless the fates came from another column."""
    states = {OTHER: "#5c4a3d"} | _style.state_colors(adata)
    return states if set(fates) <= set(states) else _style.palette(sorted(fates))
