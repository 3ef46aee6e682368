from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch

from .. import _store
from .._checks import as_list, positions, whole_number
from .._sequence.outcomes import CLASSES
from .._signatures.records import RankedGenes
from .._store import layout
from .._types import Data
from ..get._signatures import ranked_genes, signature_expression
from . import _style
from ._fates import label_groups
from ._fitted import group_labels
from ._legend import legend_below

MAX_GENES = 60
VIOLIN_CELLS = 2_000  # of a larger group, this many quantiles give the outline


def volcano(
    adata: Data,
    *,
    group: Any = None,
    alpha: float = 0.05,
    n_labels: int = 10,
    genes: Any = None,
    key: str = "default",
    ax: Axes | None = None,
) -> Axes:
    """Fold change against p-value for one ``group`` (by default the first) of :func:`clades.tl.rank_genes`.

    Genes with ``pval_adj`` below ``alpha`` take the colour of the side on which they are higher. The ``n_labels``
    most significant of them are named, or else ``genes``.
    """
    result = _store.load(adata, (layout.RANKED_GENES, key), RankedGenes)
    table = ranked_genes(adata, group=result.groups[0] if group is None else str(group), key=key)
    group, reference = table.loc[0, ["group", "reference"]]
    table["x"], table["y"] = table["log2_fold_change"], -np.log10(table["pval"].clip(lower=1e-300))
    significant = table["pval_adj"] < alpha
    named = table[significant].nlargest(whole_number("n_labels", n_labels, 0, MAX_GENES), "y")
    if genes is not None:
        named = table.iloc[positions("gene", genes, table["gene"])]
    colors = _group_colors(adata, result)
    ax = _style.axes(ax, (_style.COLUMN, 3.1))
    ax.scatter(table["x"][~significant], table["y"][~significant], s=7, c=_style.FAINT, linewidths=0, rasterized=True)
    sides = ((table["score"] > 0, group, colors.get(group)), (table["score"] < 0, reference, colors.get(reference)))
    for side, name, color in sides:
        rows = table[significant & side]
        label = f"higher in {_style.text(name)} ({len(rows)})"
        ax.scatter(rows["x"], rows["y"], s=12, color=color or "0.35", linewidths=0, label=label)
    ax.axvline(0, color=_style.GREY, linewidth=0.6, zorder=0)
    reach, top = max(table["x"].abs().max(), 0.1), max(table["y"].max(), 2) * 1.08
    room = min(0.04 + 0.06 * max(map(len, named["gene"]), default=0) * ax.figure.dpi / (0.5 * ax.bbox.width), 0.6)
    limit = max(1.08 * reach, (np.abs(named["x"].to_numpy()).max(initial=0) + 0.08 * reach) / (1 - room))
    ax.set(xlim=(-limit, limit), ylim=(0, top), xlabel="log2 fold change", ylabel="−log10 p")
    _name_points(ax, named, reach, top)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, columnspacing=0.5, handletextpad=0)
    where = f"{result.selection.state}, {_style.Clock.of(adata).at(result.selection.time)}"
    labels = (
        group_labels(adata, result.selection.groupby, [group, reference]) if result.selection.outcome is None else {}
    )
    ax.set_title(
        _style.title(f"{labels.get(group, group)} against {labels.get(reference, reference)}", 44)
        + f"\n{_style.text(where)}"
    )
    return ax


def violin(
    adata: Data, *, genes: Any = None, groups: Any = None, n_genes: int = 4, key: str = "default", ax: Any = None
) -> FigureBase:
    """Expression by group in the cells that :func:`clades.tl.rank_genes` tested: violins of cells, dots for clones.

    ``genes`` are by default the ``n_genes`` most significant, taking each tested group's best in turn.
    """
    result = _store.load(adata, (layout.RANKED_GENES, key), RankedGenes)
    if genes is None:
        best = np.argsort(-np.abs(result.score), axis=1, kind="stable").T.ravel()
        genes = pd.unique(result.genes[best])[: whole_number("n_genes", n_genes, 1, MAX_GENES)]
    genes = list(dict.fromkeys(map(str, as_list(genes))))
    if not 1 <= len(genes) <= MAX_GENES:
        raise ValueError(f"This plot shows from 1 to {MAX_GENES} genes, not {len(genes)}.")
    table, colors = signature_expression(adata, genes, key=key), _group_colors(adata, result)
    shown = [group for group in colors if group in set(table["group"].unique())]
    labels = {group: group for group in shown}
    labels = group_labels(adata, result.selection.groupby, shown) if result.selection.outcome is None else labels
    shown = list(labels)
    if groups is not None:
        shown = [shown[i] for i in positions("group", groups, shown)]
    elif result.reference is not None:
        shown = [*result.groups, result.reference]
    width = max(1.55, 0.2 * len(shown) + 0.5)
    ncols = _style.balanced(len(genes), max(int((_style.PAGE - 0.99) / width), 1))
    panels = _style.panels(len(genes), ax, size=(width, 1.9), ncols=ncols)
    jitter = np.random.default_rng(0)
    for panel, gene in zip(panels, genes, strict=True):
        of_gene = table[table["gene"] == gene]
        by_group = of_gene.groupby("group").indices
        for x, group in enumerate(shown):
            rows = of_gene.iloc[by_group.get(group, [])]
            if rows["expression"].nunique() > 1:
                values = np.sort(rows["expression"])
                values = values[np.linspace(0, len(values) - 1, min(len(values), VIOLIN_CELLS)).round().astype(int)]
                for body in as_list(panel.violinplot(values, [x], widths=0.85, showextrema=False)["bodies"]):
                    body.set(facecolor=colors[group], alpha=0.6)
            means = rows.groupby("clone")["expression"].mean()
            panel.scatter(x + jitter.uniform(-0.17, 0.17, len(means)), means, s=3, c="0.15", linewidths=0)
            panel.hlines(means.mean(), x - 0.3, x + 0.3, color="black", linewidth=1.2)
        label_groups(panel, shown)
        panel.set_title(_style.text(gene), style="italic")
    panels[0].set_ylabel("Expression (log1p)")
    if described := [group for group in shown if labels.get(group, group) != group]:
        legend_below(panels, [(Patch(color=colors[group], alpha=0.6), labels[group]) for group in described])
    return panels[0].figure


def _name_points(ax: Axes, named: pd.DataFrame, reach: float, top: float) -> None:
    """Names in a column on each side, spread so that none covers another."""
    named = named.sort_values("y", ascending=False)
    for sign, rows in named.groupby(np.where(named["x"] < 0, -1, 1)):
        gap, level = top * min(0.05, 0.9 / len(rows)), top
        for i, row in enumerate(rows.itertuples()):
            level = max(min(level - gap, row.y), gap * (len(rows) - i))
            ax.annotate(
                _style.text(row.gene),
                (row.x, row.y),
                (sign * (rows["x"].abs().max() + 0.08 * reach), level),
                ha="left" if sign > 0 else "right",
                va="center",
                style="italic",
                arrowprops={"arrowstyle": "-", "color": _style.GREY, "linewidth": 0.4, "relpos": (sign < 0, 0.5)},
            )


def _group_colors(adata: Data, result: RankedGenes) -> dict[str, str]:
    if (outcome := result.selection.outcome) is None:
        return _style.colors(adata, result.selection.groupby)
    return _style.state_colors(adata) if outcome == "fate" else _style.palette(CLASSES[outcome])
