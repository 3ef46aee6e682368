"""What differs between groups, and between the arms of a split culture."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from ... import _store, get, pl
from ..._checks import counted
from ..._clones.labels import BACKGROUND
from ..._store import layout
from .._fitted import Fitted, rate_name
from .._turnover import mean_turnover
from .page import TINY, Block, Note, Picture, Section, Table, series

MAX_NAMED = 3
MAX_GROUPS = 8
KINDS = {
    "mix": "in their mix of types, and not in the rates within a type",
    "rates": "in the rates within a type, and not in their mix of types",
    "both": "both in their mix of types and in the rates within a type",
}


def sections(fitted: Fitted) -> Iterator[Section]:
    is_tested = _store.exists(fitted.adata, (layout.COMPARISONS, fitted.key))
    table, over_time = _tests(fitted) if is_tested else (None, False)
    if fitted.fit.data.arms is not None:
        found = list(_arms_found(fitted, None if table is None else table[table["arm"] != table["arm2"]]))
        caption = "Division, death and net growth in each arm. Hollow bars are decided by the prior, not by the data."
        picture = Picture(pl.turnover, fitted.adata, caption, groups=fitted.largest(MAX_GROUPS), key=fitted.key)
        yield Section("Differences between arms", [*map(Note, found), picture], fitted.key, found)
    if table is None:
        return
    found = [*_overall_answer(fitted), *_groups_found(fitted, table[table["arm"] == table["arm2"]], over_time)]
    blocks: list[Block] = [Note(" ".join(found))] if found else []
    if len(table):
        caption = "Differences that were called are coloured; other tested ones are grey."
        blocks.append(Picture(pl.comparisons, fitted.adata, caption, over_time=over_time, key=fitted.key))
    by_time = get.comparisons(fitted.adata, key=fitted.key)
    if len(called := by_time[by_time["called"]].drop(columns=["supported", "called"])):
        blocks.append(
            Table("Rates that differ at each time (first less second)", called.sort_values("pval", kind="stable"))
        )
    if len(overall := get.heterogeneity(fitted.adata, key=fitted.key)):
        blocks.append(Table("Overall tests", overall))
    if blocks:
        yield Section("Differences between groups", blocks, fitted.key, found)


def overall_tests(fitted: Fitted) -> dict[str, tuple[bool, float]]:
    """For each question of ``get.heterogeneity``: whether it is significant at the comparisons' level, and its p."""
    table = get.heterogeneity(fitted.adata, key=fitted.key)
    alpha = _store.params(fitted.adata, (layout.COMPARISONS, fitted.key)).get("alpha", 0.05)
    return {question: (p < alpha, p) for question, p in zip(table["question"], table["pval"], strict=True)}


def _tests(fitted: Fitted) -> tuple[pd.DataFrame, bool]:
    """The tests over all times, or those at each time where only they are stored; and which it is."""
    try:
        table, over_time = get.comparisons(fitted.adata, over_time=True, key=fitted.key), True
    except _store.NoResultError:
        table, over_time = get.comparisons(fitted.adata, key=fitted.key), False
    return table if "arm" in table else table.assign(arm="", arm2=""), over_time


def _overall_answer(fitted: Fitted) -> Iterator[str]:
    claims = {
        "clones": "Single clones {} in size or fate by more than chance branching would produce",
        "groups": "The groups {} by more than groups formed by chance would",
    }
    for question, (differ, pval) in overall_tests(fitted).items():
        if question in claims:
            p = f"p < {TINY}" if pval < TINY else f"p = {pval:.2g}"
            yield claims[question].format("differ" if differ else "are not shown to differ") + f" ({p})."


def _groups_found(fitted: Fitted, table: pd.DataFrame, over_time: bool) -> Iterator[str]:
    if table.empty:
        return
    called, tested = table[table["called"]], counted(table["supported"].sum(), "comparison")
    if called.empty:
        yield f"No rate is shown to differ between groups, in {tested}."
    else:
        edges = called[called["source"] != called["target"]]
        # Edges come first, since they say what the groups make.
        ranked = pd.concat([part.sort_values("difference", key=abs, ascending=False) for part in (edges, called)])
        top = ranked.drop_duplicates(["source", "target"]).head(MAX_NAMED)
        listed = "; ".join(_between_groups(fitted, row, over_time) for _, row in top.iterrows())
        yield f"Rates differ between groups in {len(called):,} of {tested}. Among the largest: {listed}."
    try:
        kinds = get.group_differences(fitted.adata, key=fitted.key)
    except _store.NoResultError:
        return
    for kind, words in KINDS.items():
        pairs = kinds[kinds["differ_in"] == kind]
        if len(pairs):
            names = (f"{a} and {b}" for a, b in zip(pairs["group1"], pairs["group2"], strict=True))
            who = f"The groups {'; '.join(names)}" if len(pairs) <= MAX_NAMED else f"{len(pairs)} pairs of groups"
            yield f"{who} differ {words}."


def _between_groups(fitted: Fitted, row: pd.Series, over_time: bool) -> str:
    first, second = (fitted.label(row[end]) for end in ("group1", "group2"))
    first, second = (first, second) if row["difference"] > 0 else (second, first)
    when = "" if over_time else f" at {fitted.clock.at(row['time'])}"
    when += f" in {row['arm']}" if row["arm"] else ""
    gap = f"{abs(row['difference']):.2g} {fitted.clock.per}"
    return f"{rate_name(row['source'], row['target'])}{when} is {gap} faster in “{first}” than in “{second}”"


def _arms_found(fitted: Fitted, table: pd.DataFrame | None) -> Iterator[str]:
    if table is None or table.empty:
        yield f"The arms {series(fitted.arms)} were not tested against each other. cl.tl.compare_rates does that."
        return
    turnover, unchanged = mean_turnover(fitted, None)[0].set_index(["group", "arm", "state"]), []
    for group in fitted.largest(MAX_GROUPS):
        own = table[(table["group1"] == group) & (table["group2"] == group)]
        called = own[own["called"]].sort_values("difference", key=abs, ascending=False).head(MAX_NAMED)
        if len(called):
            listed = "; ".join(_between_arms(fitted, row, turnover) for _, row in called.iterrows())
            yield f"In “{fitted.label(group)}”, {listed}."
        elif len(own) and group != BACKGROUND:
            unchanged.append(f"“{fitted.label(group)}”")
    if unchanged:
        yield f"No rate is shown to differ between the arms in {series(unchanged)}."


def _between_arms(fitted: Fitted, row: pd.Series, turnover: pd.DataFrame) -> str:
    """The later arm against the earlier, which is usually the control."""
    control, treated = sorted([row["arm"], row["arm2"]], key=fitted.arm_number)
    way = "higher" if (row["difference"] > 0) == (treated == row["arm"]) else "lower"
    gap = f"{abs(row['difference']):.2g} {fitted.clock.per}"
    words = f"{rate_name(row['source'], row['target'])} is {gap} {way} in {treated} than in {control}"
    one = turnover.loc[row["group1"], treated, row["source"]]
    if row["source"] != row["target"] or one["known"] < 1:
        return words
    return f"{words} (in {treated}, cells divide at {one['division']:.2g} and die at {one['death']:.2g})"
