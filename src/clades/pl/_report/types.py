"""Which kinds of clone there are, and whether the model reproduces them."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pandas as pd

from ... import get, pl
from ..._branching.checking import fate_shares
from ..._checks import counted
from ..._clones.labels import BACKGROUND
from ..._describing import fates_of
from ...get._model_check import MISS
from .._clone_types import draw_types, most_types
from .._fitted import Fitted, rate_name
from .._model_check import draw_check
from .page import Block, Note, Picture, Section, Table, series

MAX_LISTED = 12
LEAST_LISTED = 0.1  # share of clones with a fate, or of cells in a state whose growth is named


def kinds(fitted: Fitted) -> Section:
    title = "Types of clone" if fitted.fit.are_types else "Groups of clones"
    caption = (
        "Each column is one kind of clone. From the top: its share of the founders, its rates on the state graph, the "
        "share of its clones that have each state, and three of its real clones."
    )
    if fitted.fit.data.totals:
        caption = "Each column is one group, with its share of the founders and its rates on the state graph."
    if len(fitted.words) > (most := most_types(fitted)):
        caption += f" The {most} largest are shown."
    note = (
        "Founders are the cells that were barcoded, whether or not their clones were seen. Fates are shares of "
        f"the {'cells' if fitted.fit.data.totals else 'clones'} that were seen. "
        f"Rates are {fitted.clock.per}, and are means over the sampled times with enough cells."
    )
    if fitted.are_meta_clones and any(re.search(r", (early|late)\b", words) for words in fitted.words.values()):
        note += " “Early” and “late” mean that the fates appear sooner or later than in other groups."
    if fitted.fit.are_types and len(fitted.words) > 1:
        note += " A stability near 1 means that other starts of the fit found the same type."
    blocks: list[Block] = [
        Table("What each makes, and how fast", _table(fitted), folded=False),
        Note(note),
        Picture(pl.clone_types, fitted.adata, caption).through(lambda: draw_types(fitted)),
    ]
    return Section(title, blocks, fitted.key, list(_kinds_found(fitted)))


def _kinds_found(fitted: Fitted) -> Iterator[str]:
    fit, n, weights = fitted.fit, len(fitted.words), _weights(fitted)
    if fit.are_types and n == 1:
        yield f"The fit has one type ({series(fitted.words.values())}). Its clones vary by chance and in pace."
        return
    if fit.are_types:
        lead = f"The clones are of {n} types"
    elif fitted.are_meta_clones:
        lead = f"Rates were fitted for {counted(n, 'meta-clone')}"
    else:
        lead = f"Rates were fitted for {counted(n, 'group')} of “{fit.groupby}”"
    largest = weights.nlargest(MAX_LISTED)
    names = [fitted.label(group).split(": ", group.isdigit())[-1] for group in largest.index]
    listed = [f"{name} ({share:.0%})" for name, share in zip(names, largest, strict=True)]
    yield f"{lead}. By share of the founders: {'; '.join(listed)}{f'; and {n - MAX_LISTED} more' * (n > MAX_LISTED)}."


def _weights(fitted: Fitted) -> pd.Series:
    founders = get.convergence(fitted.adata, key=fitted.key).set_index("group")["founders"].drop(BACKGROUND)
    return founders / founders.sum()


def _table(fitted: Fitted) -> pd.DataFrame:
    fit, weights, rates = fitted.fit, _weights(fitted), fitted.snapshot(None)[0].query("supported")
    clones = get.convergence(fitted.adata, key=fitted.key).set_index("group")["clones"]
    shares = fate_shares(fit.data, fit.clone_group, len(fitted.words))
    if fit.data.totals:
        shares = (fit.observed.sum(axis=1) / fit.observed.sum(axis=(1, 2))[:, None])[None]
    rows, is_fate, by_group = [], fates_of(fit.graph), rates.groupby(["group", "arm"]).indices
    none = f"each under {LEAST_LISTED:.0%}" if is_fate.any() else ""
    for group, arm in fitted.rows(list(fitted.words)):
        made = pd.Series(shares[fitted.arm_number(arm), list(fit.groups).index(group)], fit.network.states)[is_fate]
        own = rates.iloc[by_group.get((group, arm), [])]
        is_growth = own["source"] == own["target"]
        cells = pd.Series(fit.observed[list(fit.groups).index(group)].sum(axis=0), fit.network.states)
        is_common = own["source"].isin(cells.index[cells >= min(LEAST_LISTED * cells.sum(), cells.max())])
        rows.append(
            {
                "meta-clone" if fitted.are_meta_clones else "group": group,
                "arm": arm,
                "description": fitted.words[group] if fitted.are_meta_clones else "",
                "founders": f"{weights[group]:.0%}",
                "clones": clones[group],
                "fates": ", ".join(f"{s} {p:.0%}" for s, p in made[made >= LEAST_LISTED].nlargest(4).items()) or none,
                "fastest differentiation": _fastest(own[~is_growth]),
                f"fastest {fitted.growth.lower()}": _fastest(own[is_growth & is_common]),
            }
        )
    table = pd.DataFrame(rows)
    table = table.loc[:, (table != "").any()]
    if fit.are_types and fit.types is not None and len(fitted.words) > 1:
        firmest = pd.Series(fit.types.stability).groupby(fit.groups[fit.types.group]).max()
        table["stability"] = table.iloc[:, 0].map(firmest).round(2)
    return table


def _fastest(rates: pd.DataFrame) -> str:
    if rates.empty:
        return ""
    source, target, rate = rates.loc[rates["rate"].idxmax(), ["source", "target", "rate"]]
    return f"{source if source == target else rate_name(source, target)}: {rate:#.2g}".replace(" -", " −")


def check(fitted: Fitted) -> Section:
    """The model against single clones or, where those cannot be simulated, against the totals alone."""
    title, fit = "Model against data", fitted.fit
    if fit.data.totals or fit.sampling is None:
        cause = "the data are totals of groups" if fit.data.totals else "a fit to totals needs scale factors for that"
        text = f"The model could not be checked against single clones, since {cause}."
        return Section(title, [Note(text)], fitted.key, [text])
    table = fitted.check
    caption = "Real clones (dots) against clones from the model, sampled and filtered in the same way."
    if fit.network.n_edges:
        caption += " Points off the diagonal are states that the model gives too often or too seldom."
    verdict = _verdict(fitted, table)
    blocks: list[Block] = [
        Note(verdict),
        Picture(pl.model_check, fitted.adata, caption).through(lambda: draw_check(fitted, table)),
    ]
    shown = table.drop(columns=["arm"] * (fit.data.arms is None))
    if table["missed"].any():
        blocks.append(Table("Shares that the model misses", shown[shown["missed"]].drop(columns="missed")))
    blocks.append(
        Table("Clones with each state", shown.query("check == 'fate'").drop(columns=["check", "time", "size"]))
    )
    return Section(title, blocks, fitted.key, [verdict])


def _verdict(fitted: Fitted, table: pd.DataFrame) -> str:
    words = {"size": "sizes", "fate": "fates", "combination": "combinations of fates"}
    if len(fitted.fit.network.states) == 1:
        table = table[table["check"] == "size"]
    is_missed = table.groupby("check", sort=False)["missed"].any().rename(words)
    right, wrong = (series(is_missed.index[is_missed == kind]) for kind in (False, True))
    if not wrong:
        return f"The model reproduces the clones' {right}, to {100 * MISS:g} percentage points or within chance."
    missed = table[table["missed"]]
    worst = missed.loc[(missed["observed"] - missed["simulated"]).abs().idxmax()]
    if worst["check"] == "size":
        what = f"at least {counted(worst['size'], 'cell')} at {fitted.clock.at(worst['time'])}"
    else:
        what = f"a cell of {worst['states']}" if worst["check"] == "fate" else f"exactly these fates: {worst['states']}"
    whose = "all clones" if worst["group"] == BACKGROUND else f"the clones of “{fitted.label(worst['group'])}”"
    lead = (
        f"reproduces the clones' {right}, but misses some {wrong}" if right else f"misses some of the clones' {wrong}"
    )
    whose += f" in {worst['arm']}" if worst["arm"] else ""
    return (
        f"The model {lead}. At worst, {worst['observed']:.0%} of {whose} "
        f"have {what}, where the model gives {worst['simulated']:.0%}."
    )
