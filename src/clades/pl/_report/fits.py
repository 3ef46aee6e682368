"""The sections on one fit: its quality, its rates, how the groups differ, and their fates."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ... import _store, get, pl
from ..._clones.labels import BACKGROUND
from ..._rates.fit import MIN_SUPPORT
from ..._store import layout
from .._fitted import Fitted, rate_name
from .page import Block, Note, Picture, Section, Table

ALPHA = 0.05
MAX_GROUP_PANELS = 20
MAX_RATE_PANELS = 36
MAX_GROUP_TABLES = 100


def sections(fitted: Fitted) -> Iterator[Section]:
    yield Section("Fit", list(_fit(fitted)), fitted.key)
    yield Section("Rates", list(_rates(fitted)), fitted.key)
    if _store.exists(fitted.adata, (layout.COMPARISONS, fitted.key)):
        yield Section("Differences between groups", list(_comparisons(fitted)), fitted.key)


def fates(fitted: Fitted) -> Iterator[Section]:
    """A section for each simulation of this fit, or one that says why there is none."""
    keys = simulations(fitted)
    for key in keys:
        yield Section("Fates", list(_fates(fitted, key)), key)
    if not keys:
        reason = (
            "Clones cannot be simulated without scale factors, since how often cells divide is unknown."
            if fitted.fit.relative
            else "No clones were simulated. cl.tl.simulate adds each group's fates, and each cell's."
        )
        yield Section("Fates", [Note(reason)], fitted.key)


def simulations(fitted: Fitted) -> list[str]:
    """The keys of the simulations that rest on this fit."""
    stored = _store.keys(fitted.adata, layout.SIMULATION)
    return [key for key in stored if _store.params(fitted.adata, (layout.SIMULATION, key))["key"] == fitted.key]


def overall_pvalues(fitted: Fitted) -> dict[str, float]:
    """The p-value of each question of ``get.heterogeneity`` that was asked."""
    if not _store.exists(fitted.adata, (layout.COMPARISONS, fitted.key)):
        return {}
    table = get.heterogeneity(fitted.adata, key=fitted.key)
    return dict(zip(table["question"], table["pval"], strict=True))


def overall_answer(fitted: Fitted) -> Iterator[str]:
    claims = {
        "clones": "Single clones {} in size or fate by more than chance branching would produce",
        "groups": "The groups {} by more than groups formed by chance would",
    }
    for question, pval in overall_pvalues(fitted).items():
        if question in claims:
            yield (
                claims[question].format("differ" if pval < ALPHA else "are not shown to differ") + f" (p = {pval:.2g})."
            )


def _fit(fitted: Fitted) -> Iterator[Block]:
    adata, key = fitted.adata, fitted.key
    groups, which = _largest_groups(fitted, MAX_GROUP_PANELS)
    caption = f"Observed (dots) and fitted (lines) cells of each state.{which}"
    yield Picture(pl.trajectories, adata, caption, groups=[*groups, BACKGROUND], key=key)
    caption = "The groups' mean rates against those of all cells. Far from the diagonal, grouped clones are atypical."
    yield Picture(pl.mean_vs_background, adata, caption, key=key)
    if _store.exists(adata, (layout.CROSS_VALIDATION, key)):
        yield Picture(pl.cross_validation, adata, "Deviance on held-out data, above the best model's.", key=key)
        yield Table("Scores on held-out data", get.cross_validation(adata, key=key))
    yield Table("Recovery (%), correlation and deviance on the fitted counts", get.metrics(adata, key=key))
    yield Table("Convergence and founders", get.convergence(adata, key=key))
    if not fitted.fit.relative:
        yield Table("Scale factors: cells in the culture for each sequenced cell", get.scale_factors(adata))


def _rates(fitted: Fitted) -> Iterator[Block]:
    adata, key, growth = fitted.adata, fitted.key, fitted.growth.lower()
    rates = get.rates(adata, key=key)
    groups, which = _largest_groups(fitted, MAX_GROUP_PANELS)
    yield Note(
        f"Rates are per cell and unit of time: differentiation along each edge, and {growth} in each state. "
        f"A value in square brackets rests on fewer than {MIN_SUPPORT} sequenced cells, and should not be interpreted."
    )
    caption = f"All cells together: {growth} in the states, differentiation on the arrows."
    yield Picture(pl.rate_graph, adata, caption, groups=BACKGROUND, key=key)
    yield Picture(pl.rate_graph, adata, f"The same for each group.{which}", groups=groups, key=key)
    yield Picture(pl.rate_matrix, adata, "Every rate of every group. A cross marks too few cells.", key=key)

    support = rates.groupby(["source", "target"], sort=False, observed=True)["supported"].sum()
    best = support.index[support.rank(method="first", ascending=False) <= MAX_RATE_PANELS]
    caption = "Each rate over time" + (", with its interval." if "ci_low" in rates else ".") + which
    caption += f" The {len(best)} best supported rates are shown." if len(best) < len(support) else ""
    yield Picture(pl.rates_over_time, adata, caption, groups=[*groups, BACKGROUND], rates=list(best), key=key)

    interval = ""
    if "ci_low" in rates:
        interval = f", with {_store.params(adata, (layout.BOOTSTRAP, key))['level'] * 100:g}% intervals"
    by_group = dict(iter(rates.groupby("group", observed=True)))
    yield Table(f"Rates of all cells together{interval}", _by_time(by_group[BACKGROUND]), folded=False)
    groups, which = _largest_groups(fitted, MAX_GROUP_TABLES)
    for group in groups:
        kind = "meta-clone" if fitted.fit.groupby == layout.META_CLONE else "group"
        yield Table(f"Rates of {kind} {group}{interval}", _by_time(by_group[group]))
    if which:
        yield Note(f"{which} cl.get.rates has them all.")


def _by_time(rates: pd.DataFrame) -> pd.DataFrame:
    """One group's rates, with a column for each time."""
    entry = rates["rate"].map(_decimal)
    if "ci_low" in rates:
        entry += " (" + rates["ci_low"].map(_decimal) + " to " + rates["ci_high"].map(_decimal) + ")"
    entry = entry.where(rates["supported"], "[" + entry + "]")
    first = rates[rates["time"] == rates["time"].iloc[0]]
    names = [
        f"{source} relative growth" if relative else rate_name(source, target)
        for source, target, relative in first[["source", "target", "relative"]].to_numpy()
    ]
    return pd.DataFrame({"rate": names} | {f"time {time:g}": list(at) for time, at in entry.groupby(rates["time"])})


def _decimal(rate: float) -> str:
    return f"{rate:z.3f}".replace("-", "−")


def _comparisons(fitted: Fitted) -> Iterator[Block]:
    adata, key = fitted.adata, fitted.key
    if answer := " ".join(overall_answer(fitted)):
        yield Note(answer)
    caption = f"Rates that differ at a false discovery rate of {ALPHA:.0%} are coloured; other tested ones are grey."
    yield Picture(pl.comparisons, adata, caption, key=key)
    table = get.comparisons(adata, key=key)
    called = table[table["pval_adj"] < ALPHA].drop(columns="supported").sort_values("pval", kind="stable")
    if len(called):
        yield Table("Rates that differ (group 1 less group 2)", called)
    if answer:
        yield Table("Overall tests", get.heterogeneity(adata, key=key))


def _fates(fitted: Fitted, key: str) -> Iterator[Block]:
    adata, params = fitted.adata, _store.params(fitted.adata, (layout.SIMULATION, key))
    groups, which = _largest_groups(fitted, MAX_GROUP_PANELS)
    shown = {"groups": [*groups, BACKGROUND], "key": key}
    yield Note(
        f"{params['n_trials']:,} clones were simulated from single cells under each group's rates. A clone realises a "
        f"state if it ever holds {params['min_cells']:,} such cells at once."
    )
    yield Picture(pl.realisation, adata, f"The chance that a founder realises each fate.{which}", **shown)
    caption = f"Divisions before the first cell of each fate.{which}"
    yield Picture(pl.divisions, adata, caption, **(shown if which else {"key": key}))
    caption = "Observed (points) and simulated (lines) clone sizes. Points beyond their line suggest a mixed group."
    yield Picture(pl.clone_size_check, adata, caption + which, **shown)
    yield Picture(pl.fate_probabilities, adata, "Each cell's chance of giving rise to each fate.", key=key)
    yield Table("Potency of each group", get.potency(adata, key=key), folded=False)
    yield Table("Fates, divisions and arrival times", get.fates(adata, key=key))


def _largest_groups(fitted: Fitted, limit: int) -> tuple[list[str], str]:
    """Up to ``limit`` groups in their own order, without the background, and a sentence if some are left out."""
    cells = fitted.fit.observed[:-1].sum(axis=(1, 2))
    kept = np.sort(np.argsort(-cells, kind="stable")[:limit])
    return list(fitted.fit.groups[kept]), f" The {limit} largest groups are shown." if len(cells) > limit else ""
