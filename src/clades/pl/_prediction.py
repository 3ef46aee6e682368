from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .. import get
from .._checks import as_list, one_of, positions, whole_number
from .._docs import documented
from .._types import Data
from . import _style
from ._embedding import embedding, without_frames
from ._legend import legend_below

# The label, colour and dashes of each model.
MODELS = {
    "final": ("Final model", "#1f4e79", "-"),
    "network": ("Networks alone", "#5fa8d3", "-"),
    "linear": ("Ridge regression", "#e08214", "-"),
    "shuffled": ("Clones shuffled", _style.GREY, "--"),
    "majority": ("Majority guess", "#bdbdbd", ":"),
}
METRICS = {"accuracy": "Accuracy", "auroc": "AUROC", "log_loss": "Log loss"}
MAX_PANELS = 24


@documented
def fate_roc(adata: Data, *, fate: str | None = None, key: str = "default", ax: Axes | None = None) -> Axes:
    """ROC curves of the out-of-fold predictions and of the baselines.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate`.
    fate
        The fate to tell from the others; by default the first.
    %(key)s
    %(ax)s
    """
    from sklearn.metrics import auc, roc_curve

    fate, tables = _by_model(adata, fate, key)
    ax = _style.axes(ax, (_style.COLUMN, 3.3))
    for order, (model, (label, color, dashes)) in enumerate(MODELS.items()):
        x, y, _ = roc_curve(tables[model]["observed"], tables[model]["probability"])
        ax.plot(x, y, color=color, ls=dashes, lw=1.4, zorder=9 - order, label=f"{label} ({auc(x, y):.2f})")
    ax.set(xlabel="False positive rate", ylabel="True positive rate", title=_style.title(fate, 34), aspect="equal")
    legend_below([ax], list(zip(*ax.get_legend_handles_labels(), strict=True)), "AUROC")
    return ax


@documented
def fate_calibration(
    adata: Data, *, fate: str | None = None, n_bins: int | None = None, key: str = "default", ax: Axes | None = None
) -> Axes:
    """The share of clones that took a fate against its predicted probability, with 95% intervals for the final model.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate`.
    fate
        By default the first.
    n_bins
        Bins, each with about as many clones; by default from 3 to 10, by the number of clones.
    %(key)s
    %(ax)s
    """
    from scipy.stats import beta

    fate, tables = _by_model(adata, fate, key)
    n_bins = min(max(len(tables["final"]) // 40, 3), 10) if n_bins is None else whole_number("n_bins", n_bins, 1, 100)
    ax = _style.axes(ax, (_style.COLUMN, 3.3))
    ax.axline((0, 0), slope=1, color=_style.FAINT, lw=1, zorder=0)
    for order, (model, (label, color, dashes)) in enumerate(MODELS.items()):
        table = tables[model]
        n_used = 1 if model == "shuffled" else n_bins  # its probabilities hardly vary
        bins = table.groupby((table["probability"].rank(method="min") - 1) * n_used // len(table))
        x, y, n = bins["probability"].mean(), bins["observed"].mean(), bins.size()
        ax.plot(x, y, marker="o", ms=3.5, color=color, ls=dashes, lw=1.2, zorder=9 - order, label=label)
        if model == "final":
            ax.vlines(x, *beta.interval(0.95, n * y + 0.5, n * (1 - y) + 0.5), color=color, lw=0.8, zorder=9)
    ax.set(xlabel="Predicted probability", ylabel="Share of clones with the fate", title=_style.title(fate, 34))
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal")
    ax.legend(loc="upper left")
    return ax


@documented
def fate_accuracy(
    adata: Data, *, metric: str = "accuracy", key: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Each model's out-of-fold score with its 95% interval, by input times.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate`, run with a ``key_added`` for each choice of ``times``.
    metric
        ``"accuracy"``, ``"auroc"`` or ``"log_loss"``.
    key
        The results to show; by default all.
    %(ax)s
    """
    one_of("metric", metric, METRICS)
    table = get.fate_metrics(adata, key=key)
    table = table[table["metric"] == metric]
    runs = table.drop_duplicates("key")
    ax = _style.axes(ax, (max(_style.COLUMN, 1.8 + 0.85 * len(runs)), 2.5))
    for i, (model, (label, color, _)) in enumerate(MODELS.items()):
        rows, x = table[table["model"] == model], np.arange(len(runs)) + 0.14 * (i - 2)
        ax.vlines(x, rows["ci_low"], rows["ci_high"], color=color, lw=1.4)
        ax.plot(x, rows["value"], "o", color=color, ms=3.5, label=label)
    names = runs["times"] + (" (" + runs["key"] + ")" if runs["times"].duplicated().any() else "")
    ax.set_xticks(range(len(runs)), [f"{name}\n{n:,} clones" for name, n in zip(names, runs["n_clones"], strict=True)])
    ax.set(xlabel="Input times", ylabel=METRICS[metric], xlim=(-0.6, len(runs) - 0.4))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


@documented
def predicted_fate(
    adata: Data,
    *,
    basis: str | None = None,
    fate: str | None = None,
    size: float | None = None,
    key: str = "default",
    ax: Axes | None = None,
) -> Axes:
    """Each early cell's probability of a fate, on an embedding. Other cells are grey.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` or :func:`clades.tl.apply_fate_model`.
    basis
        An embedding in ``obsm``, with or without ``X_``; by default the UMAP, or another usual embedding.
    fate
        By default the first.
    size
        Of the points.
    %(key)s
    %(ax)s
    """
    scores = get.fate_scores(adata, key=key)
    fate = _one_fate(fate, scores.columns)
    name, xy = embedding(adata, basis)
    score = scores[fate].to_numpy()
    early = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(score)))  # no fate is drawn on top
    ax = _style.axes(ax, (_style.COLUMN, 2.8))
    look: dict[str, Any] = {"s": size or np.clip(25_000 / len(xy), 0.6, 12), "linewidths": 0, "rasterized": True}
    ax.scatter(*xy[np.isnan(score)].T, color="#e8e8e8", **look)
    points = ax.scatter(xy[early, 0], xy[early, 1], c=score[early], cmap="viridis", vmin=0, vmax=1, **look)
    ax.figure.colorbar(points, ax=ax, shrink=0.7, label=f"Probability of {_style.text(fate)}")
    without_frames([ax], name)
    return ax


@documented
def predicted_expression(
    adata: Data, *, state: str | None = None, gene: str | None = None, key: str = "default", ax: Axes | None = None
) -> Axes:
    """Predicted against real expression: each gene's mean over clones, or one gene in each clone.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_expression`.
    state
        Only the clones whose commonest state at the predicted time is this.
    gene
        Draw a point for each clone, for this gene.
    %(key)s
    %(ax)s
    """
    table = _observed(adata, None if gene is None else [gene], state, key)
    points = table if gene is not None else table.groupby("gene", observed=True)[["observed", "predicted"]].mean()
    ax = _style.axes(ax, (_style.COLUMN, 3.3))
    ax.scatter(points["observed"], points["predicted"], s=8, color=MODELS["final"][1], alpha=0.5, lw=0, rasterized=True)
    low, high = points[["observed", "predicted"]].stack().agg(["min", "max"])
    ax.plot([low, high], [low, high], color=_style.GREY, lw=0.8, zorder=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        note = f"R² = {points['observed'].corr(points['predicted'], min_periods=2) ** 2:.3f}"
    if gene is None:
        metrics = get.expression_metrics(adata, by_state=state is not None, key=key)
        metrics = metrics if state is None else metrics[metrics["state"] == str(state).strip()]
        r2 = metrics[metrics["metric"] == "mean_r2"].set_index("model")["value"]
        note += (
            f"\nGuessing this time's mean: {r2['time_mean']:.3f}\nGuessing the nearest time: {r2['nearest_time']:.3f}"
        )
    ax.text(0.03, 0.97, note, transform=ax.transAxes, va="top")
    what = "mean expression" if gene is None else _style.text(gene)
    title = _style.Clock.of(adata).at(table["time"].iloc[0]).capitalize() + (
        "" if state is None else f", {_style.text(state)}"
    )
    ax.set(xlabel=f"Real {what}", ylabel=f"Predicted {what}", title=title, aspect="equal")
    return ax


@documented
def expression_distributions(
    adata: Data,
    *,
    genes: str | Sequence[str] | None = None,
    states: str | Sequence[str] | None = None,
    key: str = "default",
    ax: Any = None,
) -> list[Axes]:
    """Violins of real and predicted expression over clones, for each gene and state.

    A prediction is an expected value, so its spread is narrower than that of clones seen through a few cells.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_expression`.
    genes
        By default the four whose predictions vary most.
    states
        The clones' commonest states at the predicted time; by default the four most frequent.
    %(key)s
    ax
        Axes to draw on, one for each gene.
    """
    table = _observed(adata, genes, None, key)
    spread = table.groupby("gene", observed=True)["predicted"].var(ddof=0)
    shown = list(spread.nlargest(4).index) if genes is None else list(table["gene"].unique())
    if len(shown) > MAX_PANELS:
        raise ValueError(f"At most {MAX_PANELS} genes fit in one figure, not {len(shown)}. Choose fewer `genes`.")
    table = table[table["gene"].isin(shown)]
    table = table.assign(state=table["state"].astype(object).fillna("No single state"))
    present = table["state"].value_counts().index
    groups = present[:4] if states is None else present[positions("state", states, present)]
    sides: Any = (("observed", "Real", "low", _style.GREY), ("predicted", "Predicted", "high", MODELS["final"][1]))
    panels = _style.panels(len(shown), ax, size=(0.35 + 0.3 * len(groups), 1.9))
    for panel, gene in zip(panels, shown, strict=True):
        for column, _, side, color in sides:
            values = [table.loc[(table["gene"] == gene) & (table["state"] == s), column].to_numpy() for s in groups]
            drawn: Any = panel.violinplot(
                values, range(len(groups)), widths=0.9, side=side, showextrema=False, showmeans=True
            )
            drawn["cmeans"].set(color="black", lw=1)
            for body in drawn["bodies"]:
                body.set(facecolor=color, alpha=0.75)
        panel.set_xticks(range(len(groups)), [_style.text(s) for s in groups], rotation=30, ha="right")
        panel.set_title(_style.text(gene), style="italic")
    panels[0].set_ylabel("Mean expression in a clone")
    handles = [Patch(color=color, alpha=0.75, label=label) for _, label, _, color in sides]
    panels[-1].legend(handles=handles, loc="center left", bbox_to_anchor=(1, 0.5))
    return panels


def _one_fate(fate: Any, fates: Any) -> str:
    fates = list(fates)
    return fates[0 if fate is None else positions("fate", [fate], fates)[0]]


def _by_model(adata: Data, fate: str | None, key: str) -> tuple[str, dict[str, pd.DataFrame]]:
    get.fate_metrics(adata, key=key)  # refuses a model that was only applied here
    tables = {model: get.fate_predictions(adata, model=model, key=key) for model in MODELS}
    fate = _one_fate(fate, tables["final"]["fate"].unique())
    return fate, {model: table[table["fate"] == fate] for model, table in tables.items()}


def _observed(adata: Data, genes: Any, state: str | None, key: str) -> pd.DataFrame:
    table = get.expression_predictions(adata, genes=None if genes is None else as_list(genes), key=key)
    table = table.dropna(subset="observed")
    if table.empty:
        raise ValueError("No clone has cells at the predicted time, so there is nothing to compare with.")
    if state is None:
        return table
    states = table["state"].dropna().unique()
    return table[table["state"] == states[positions("state", [state], states)[0]]]
