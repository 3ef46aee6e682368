"""What these data cannot support."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import _store, get
from ..._checks import counted
from ..._clones.lineage import Lineage
from ..._rates.fit import FIRM, MIN_SUPPORT
from ..._store import layout
from ..._types import Data
from ...get._described import named
from .._fitted import Fitted
from .differences import overall_tests
from .fits import simulations
from .page import Block, Note, Section, Table, series

POOR_RECOVERY = 50  # percent


def section(adata: Data, cells: Lineage, fits: list[Fitted]) -> Section:
    blocks: list[Block] = list(_of_data(adata, cells))
    for fitted in fits:
        for block in (*_of_fit(fitted), *_of_rates(fitted), *_of_tests(fitted)):
            if len(fits) > 1 and isinstance(block, Note):
                block = replace(block, lead=f"{fitted.key}: {block.lead}")
            blocks.append(block)
    if any(fitted.fit.network.n_edges for fitted in fits):
        blocks.append(Note("Every rate assumes the state graph: a missing edge distorts the rates around it."))
    if not fits:
        blocks.append(Note("This page describes the clones only. cl.tl.fit_rates adds rates.", "No rates are stored"))
    return Section("What the data cannot support", blocks)


def _of_data(adata: Data, cells: Lineage) -> Iterator[Note]:
    if outdated := _store.outdated(adata):
        calls = series(outdated)
        yield Note(f"The cells or an earlier step have changed since {calls} ran.", "Outdated results are left out")
    if unplaced := cells.weight[(cells.time < 0) | (cells.state < 0)].sum():
        yield Note(
            f"The time or the state is missing for {counted(unplaced, 'cell')}.", "Some cells could not be placed"
        )
    has_edges = _store.exists(adata, layout.STATE_GRAPH) and len(get.state_graph(adata))
    if has_edges and get.params(adata, "state_graph")["edges"] is None:
        yield Note(
            "Its edges come from the data, not from prior knowledge. Check them against the table of evidence, and "
            "fit again with those that you trust.",
            "The state graph is only a proposal",
        )
    for key in _store.keys(adata, layout.META_CLONES):
        table = get.meta_clones(adata, key=key)
        if len(unstable := table[table["stability"] < FIRM]):
            names = (f"“{named(*pair)}”" for pair in zip(unstable["meta_clone"], unstable["description"], strict=True))
            share = f"{len(unstable)} of {len(table)}" + ("" if key == layout.DEFAULT_KEY else f" “{key}”")
            if "weight" in table:
                lead, reading = (
                    f"The starts disagree on {share} types",
                    "Other starts of the fit divided those clones otherwise",
                )
            else:
                lead, reading = (
                    f"Clustering is unstable for {share} meta-clones",
                    "They may be cuts through a continuum",
                )
            yield Note(
                f"Stability is under {FIRM} for {series(names)}. {reading}, so do not rely on their borders.", lead
            )


def _of_fit(fitted: Fitted) -> Iterator[Note]:
    adata, key, fit = fitted.adata, fitted.key, fitted.fit
    if fit.relative:
        yield Note(
            "No scale factors were given, so each growth rate is the excess over the culture's mean growth, and says "
            "nothing of how fast cells divide. No fates can be simulated. Differentiation rates are not affected. "
            "Counts of the dish at each time would lift these limits.",
            "Growth is relative",
        )
    if fitted.starts_disagree and not fit.are_types:
        yield Note(
            "Other starts of the fit divided the clones otherwise. Do not rely on the groups' mix of types.",
            "The starts disagree on the types within the groups",
        )
    if _store.is_subset(adata, (layout.RATES, key)):
        yield Note("The rates describe the cells as they were then.", "Cells were dropped after the fit")
    if not fit.converged.all():
        yield Note(f"Do not rely on the rates of {series(fit.groups[~fit.converged])}.", "A fit did not converge")
    recovery = get.metrics(adata, key=key).groupby("group", sort=False, observed=True)["recovery"].median()
    # Single clones are judged by the model check: a few large ones can rule a type's totals.
    if fit.types is None and len(poor := recovery.index[recovery < POOR_RECOVERY]):
        yield Note(
            f"Median recovery is under {POOR_RECOVERY}% for {fit.groupby} {series(poor)}. Check the state graph.",
            "Some groups are fitted poorly",
        )
    if fit.types is not None:
        yield from _of_mixture(fitted)
    elif any(not any(np.atleast_1d(get.params(adata, "simulate", key=name)["death"])) for name in simulations(fitted)):
        yield Note(
            "Totals show net growth only. Without known death rates, the simulation lets a state either divide or die.",
            "Numbers of divisions are lower bounds",
        )


def _of_mixture(fitted: Fitted) -> Iterator[Note]:
    if not fitted.fit.relative and not (known := get.turnover(fitted.adata, key=fitted.key)["supported"]).all():
        yield Note(
            f"For {(~known).sum():,} of {len(known):,} values, the data give net growth, but not how it splits into "
            "division and death. Numbers of divisions, and of founders that die out, rest on that split.",
            f"The prior decides {'some of the' if known.any() else 'all'} death rates",
        )
    yield Note(
        "The model lets cells divide, die and differentiate at random and independently of each other, and a clone "
        "keeps its type. Types may be steps along a continuum."
    )


def _of_rates(fitted: Fitted) -> Iterator[Block]:
    rates = fitted.sampled_rates.drop(columns=["arm"] * (fitted.fit.data.arms is None))
    if len(thin := rates[~rates["supported"]]):
        yield Note(
            f"Fewer than {MIN_SUPPORT} cells of their source state were sequenced in that group at that time. Such "
            "values mostly reflect the other times and groups. They are grey, dotted or in square brackets above.",
            f"There are too few cells for {len(thin):,} of {counted(len(rates), 'rate')}",
        )
        by = thin.rename(columns={"source": "state"}).groupby(
            [*thin.columns.intersection(["group", "description", "arm"]), "state"], sort=False
        )
        yield Table("States with too few cells", by["time"].agg(lambda t: series(t.unique())).reset_index(name="times"))
    if "ci_low" not in rates:
        yield Note("Their precision is unknown. cl.tl.bootstrap adds intervals.", "The rates have no intervals")
        return
    backed = rates[rates["supported"]]
    if undecided := ((backed["ci_low"] <= 0) & (backed["ci_high"] >= 0)).sum():
        yield Note(
            "For these, the data do not show that the edge is used, or whether growth is above or below zero.",
            f"{undecided:,} of {counted(len(backed), 'supported rate')} could be zero",
        )
    if failed := get.convergence(fitted.adata, key=fitted.key)["failed_replicates"].max():
        yield Note("They are left out of the intervals.", f"{counted(failed, 'bootstrap replicate')} did not converge")


def _of_tests(fitted: Fitted) -> Iterator[Note]:
    if len(fitted.words) == 1:
        return
    if not _store.exists(fitted.adata, (layout.COMPARISONS, fitted.key)):
        text = "cl.tl.compare_rates tests them."
        if fitted.are_meta_clones and not fitted.fit.are_types:
            mend = "A sound test needs scale factors." if fitted.fit.relative else text
            text = f"Meta-clones are clustered on these counts, so they differ even if all clones are alike. {mend}"
        yield Note(text, "Differences between groups are untested")
    elif not overall_tests(fitted).get("groups", (True,))[0]:
        yield Note(
            "Groups formed by chance differ about as much. Their rates describe them, but do not show distinct types.",
            "The groups are not shown to differ overall",
        )
