"""Long and wide tables of counts, brought to one long form."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._checks import listing
from .._clones.labels import as_text, column_unit, is_no_value, parse_times, refuse_lookalikes, words
from .._tables.reading import (
    CULTURES,
    TOTAL,
    Source,
    clone_label,
    find_column,
    holds_numbers,
    named_like,
    numbers,
    read_table,
    refuse_merged,
    time_names,
)
from ._wide_tables import melt, read_sheet, sheet_of_names

SAMPLE = "sample"
FOUNDERS = "founders"

Keys = Mapping[str, str | Literal[False] | None]

# For each role, the names that say it, and then those that may.
_USUAL_NAMES: dict[str, tuple[Sequence[str], ...]] = {
    "clone": (("clone", "clones", "clone_id"), ("barcode", "lineage_barcode", "celltag", "tag"), ("lineage",)),
    "group": (("group", "meta_clone", "meta_clones", "groups"),),
    "time": (),
    "state": (("state", "cell_type", "state_info"), ("population", "type")),
    "count": (("count", "counts", "cells", "n_cells", "cell_count"), ("n",), ("reads", "read_count", "n_reads")),
    FOUNDERS: ((FOUNDERS,),),
}
_CLONE_TOTAL = re.compile(rf"(?:.+ )?(?:{TOTAL.pattern})|(?:all|total|sum)[ _].+", re.IGNORECASE)  # "c7 Total"


def long_counts(
    source: Source,
    keys: Keys,
    *,
    sample_sheet: Source | None,
    times: Mapping[Any, float],
    unit: str | None,
    totals: bool,
) -> tuple[pd.DataFrame, dict[str, str], str | None]:
    """Rows of ``clone`` or ``group`` or both, ``time``, ``state`` and ``count``, with the table's other columns.

    ``keys`` names the column for each role, or None. With ``totals``, rows that have no named role are groups.
    It also returns the column that each role came from, and the unit of time.
    """
    mapping = {as_text(label): time for label, time in times.items()}
    if isinstance(source, pd.DataFrame) and source.columns.nlevels > 1 and sample_sheet is None:
        source, sample_sheet = _levels_as_sheet(source)
    table = read_table(source)
    sheet = None if sample_sheet is None else read_sheet(sample_sheet, list(table))
    roles = _roles([*table, *([] if sheet is None else sheet)], keys)
    if sheet is None and "time" not in roles and "state" not in roles:
        sheet = sheet_of_names([name for name in table if name not in roles.values()], mapping)
        roles |= {"time": "time", "state": "state"}
    if sheet is not None:
        if "clone" not in roles and "group" not in roles:
            table, roles["group" if totals or FOUNDERS in roles else "clone"] = _row_labels(table, sheet, roles)
        labels = [roles[role] for role in ("clone", "group", SAMPLE) if roles.get(role) in table]
        _refuse_merged(table, labels)
        table, roles["count"] = melt(table, sheet, roles.values()), "count"
    for role in ("time", "state", "count", *(() if "group" in roles else ("clone",))):
        if role not in roles:
            find_column(table, [role], argument=f"{role}_key" + "` or `group_key" * (role == "clone"))
    if sheet is None:
        _refuse_merged(table, [name for role, name in roles.items() if role not in ("count", FOUNDERS)])
    if keys[SAMPLE] is None:
        _refuse_cultures(table.drop(columns=list(roles.values())))

    rows = _by_role(table, roles)
    _check(rows)
    codes, labels = pd.factorize(rows["time"])
    unit = unit or column_unit(roles["time"], labels, mapping)
    states = [state for state in rows["state"].unique() if not is_no_value(state)]
    rows["time"] = parse_times(labels, mapping, unit)[codes]
    rows["state"] = pd.Categorical(rows["state"].where(rows["state"].isin(states)), categories=states)
    return rows, roles, unit


def _roles(names: list[str], keys: Keys) -> dict[str, str]:
    roles = {role: find_column(names, given=key) for role, key in keys.items() if key}
    for role, usual in _USUAL_NAMES.items():
        free = [name for name in names if name not in roles.values()]
        usual = usual or (time_names(free),)
        if role not in roles and any(named_like(free, one) for one in usual):
            roles[role] = find_column(free, *usual, argument=FOUNDERS if role == FOUNDERS else f"{role}_key")
    return {role: name for role, name in roles.items() if name is not None}


def _levels_as_sheet(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The named levels of a pivot table's columns are a sample sheet."""
    levels = table.columns.to_frame(index=False).loc[:, [name is not None for name in table.columns.names]]
    if levels.shape[1] < 2:
        return table, None
    names = ["_".join(map(as_text, name)).strip("_") for name in table.columns]
    return table.set_axis(names, axis=1), levels.set_axis(names)[(levels != "").all(axis=1).to_numpy()]


def _row_labels(table: pd.DataFrame, sheet: pd.DataFrame, roles: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    """The table with the one column that is left to name its rows, and that column."""
    left = [name for name in table if name not in sheet.index and name not in roles.values()]
    left = [name for name in left if not name or "id" in words(name) or not holds_numbers(table, name)]
    left = [name for name in left if (table[name] != "").all() and not table[name].duplicated().any()] or left
    if left[:1] == [""]:  # row labels, or else row numbers
        left = left[1:] if left[1:] and holds_numbers(table, "") else left[:1]
    if len(left) > 1:
        raise ValueError(f"The rows may be named by {listing(left)}. Pass one as `clone_key=` or `group_key=`.")
    return (table, left[0]) if left else (table.assign(row=[f"row_{i + 1}" for i in range(len(table))]), "row")


def _refuse_merged(table: pd.DataFrame, labels: list[str]) -> None:
    for name in labels:
        refuse_merged(table[name], table[labels])


def _refuse_cultures(table: pd.DataFrame) -> None:
    for name in named_like(table, CULTURES):
        if table[name].nunique() > 1:
            raise ValueError(
                f"The column {name!r} has several values. If they were barcoded separately, pass "
                f"`sample_key={name!r}`; if they share clones and are to be added up, `sample_key=False`."
            )


def _by_role(table: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    # A column without a name, or with a slash in it, could not be saved in `obs`.
    extra = [name for name in table if name and "/" not in name and name not in (*roles.values(), *roles)]
    rows = pd.DataFrame({role: table[name] for role, name in roles.items()} | {name: table[name] for name in extra})
    rows.attrs = table.attrs
    for role in {"clone", "group", "time", "state", SAMPLE} & set(rows):
        rows[role] = _text(rows[role], clone_label if role in ("clone", "group") else as_text)
    return rows.assign(count=numbers(table, roles["count"]))


def _text(values: pd.Series, label: Callable[[Any], str] = as_text) -> pd.Series:
    codes, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(label, distinct), ""], dtype=object)[codes], index=values.index, dtype=object)


def _check(rows: pd.DataFrame) -> None:
    _refuse_totals(rows)
    for role in {"state", "group"} & set(rows):
        refuse_lookalikes(rows[role].unique(), role)
    labels = rows.drop(columns="count")
    problems = {
        "has a count below zero": rows["count"] < 0,
        "has no time": rows["time"].map(is_no_value),
        "appears twice; add such rows up, or add a column that tells them apart": labels.duplicated(),
    }
    if "clone" not in rows:
        problems["has no group"] = rows["group"] == ""
    for problem, where in problems.items():
        if where.any():
            raise ValueError(f"The row {listing(labels[where].iloc[0], limit=5)} {problem}.")


def _refuse_totals(rows: pd.DataFrame) -> None:
    """A margin of the table would count every cell twice."""
    for role in [role for role in ("clone", "group", "state", "time", SAMPLE) if role in rows]:
        labels = rows[role].unique()
        is_total = _CLONE_TOTAL.fullmatch if role == "clone" else TOTAL.fullmatch
        totals = [label for label in labels if is_total(label) or label.lower() == "all"]
        if role == "clone" and len(labels) > 3:  # whatever its name, a row that is the sum of the others
            cells = rows.groupby(["time", "state"])["count"].transform("sum")
            half = rows["count"].where(np.isclose(2 * rows["count"], cells), 0).groupby(rows["clone"]).sum()
            if (
                np.isclose(2 * half.max(), rows["count"].sum())
                and (rows["count"][rows["clone"] == half.idxmax()] > 0).sum() > 2
            ):
                totals.append(half.idxmax())
        if totals and len(labels) > 1:
            pooled = ", or name it 'background'" if role == "group" and "clone" not in rows else ""
            raise ValueError(f"The {role} {totals[0]!r} is a total of the others. Delete it{pooled}.")
