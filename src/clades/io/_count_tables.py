"""Long and wide tables of counts, brought to one long form."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import listing
from .._clones.labels import as_text, is_no_value, parse_times
from .._tables.reading import clone_label, find_column, numbers

SAMPLE = "sample"
FOUNDERS = "founders"

_USUAL_NAMES = {
    "clone": ("clone", "clones", "clone_id", "barcode", "lineage"),
    "group": ("group", "meta_clone", "meta_clones", "groups"),
    "time": ("time", "day", "timepoint", "time_info", "days"),
    "state": ("state", "cell_type", "state_info", "population", "type"),
    "count": ("count", "counts", "cells", "n_cells", "cell_count", "n"),
    SAMPLE: (),
    FOUNDERS: (FOUNDERS,),
}
_TIME_AND_STATE = re.compile(r"([^\W\d_]*[\s_-]?\d+(?:\.\d+)?[^\W\d_]*)[\s_:|.-]+(.+)")


def long_counts(
    table: pd.DataFrame, keys: Mapping[str, str | None], times: Mapping[Any, float], *, totals: bool
) -> pd.DataFrame:
    """Rows of ``clone`` or ``group`` or both, ``time``, ``state`` and ``count``, with the table's other columns.

    ``keys`` names the column for each role, or None. With ``totals``, rows that have no named role are groups.
    """
    mapping = {as_text(label): time for label, time in times.items()}
    named = {role: find_column(table, (), given=key) for role, key in keys.items() if key is not None}
    others = [name for name in table if name not in named.values()]
    found = {role: named.get(role) or find_column(others, usual) for role, usual in _USUAL_NAMES.items()}
    roles = {role: name for role, name in found.items() if name is not None}
    is_wide = "time" not in roles and "state" not in roles
    if "clone" not in roles and "group" not in roles:
        first = table.columns[0]
        if not is_wide or first in roles.values():
            find_column(others, _USUAL_NAMES["clone"], argument="clone_key` or `group_key")
        if _time_and_state(first, mapping):
            table, first = table.assign(**{"": np.arange(len(table))}), ""
        roles["group" if totals or FOUNDERS in roles else "clone"] = first

    rows = _from_wide(table, roles, mapping) if is_wide else _from_long(table, roles)
    for role in {"clone", "group", SAMPLE} & set(rows):
        rows[role] = _text(rows[role], as_text if role == SAMPLE else clone_label)
    _check(rows)
    codes, labels = pd.factorize(rows["time"])
    states = [state for state in rows["state"].unique() if not is_no_value(state)]
    return rows.assign(
        time=parse_times(labels, mapping)[codes],
        state=pd.Categorical(rows["state"].where(rows["state"].isin(states)), categories=states),
    )


def _text(values: pd.Series, label: Callable[[Any], str] = as_text) -> pd.Series:
    codes, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(label, distinct), ""], dtype=object)[codes], index=values.index, dtype=object)


def _from_long(table: pd.DataFrame, roles: dict[str, str]) -> pd.DataFrame:
    for role in ("time", "state", "count"):
        if role not in roles:
            find_column(table, _USUAL_NAMES[role], argument=f"{role}_key")
    # A column without a name, or with a slash in it, could not be saved in `obs`.
    extra = [name for name in table if name and "/" not in name and name not in (*roles.values(), *roles)]
    rows = pd.DataFrame({role: table[name] for role, name in roles.items()} | {name: table[name] for name in extra})
    rows.attrs = table.attrs
    return rows.assign(time=_text(rows["time"]), state=_text(rows["state"]), count=numbers(table, roles["count"]))


def _time_and_state(name: str, mapping: Mapping[str, float]) -> tuple[str, str] | None:
    for label in sorted(mapping, key=len, reverse=True):
        if name.startswith(f"{label}_"):
            return label, name[len(label) + 1 :]
    match = _TIME_AND_STATE.fullmatch(name)
    return (match[1], match[2]) if match else None


def _from_wide(table: pd.DataFrame, roles: dict[str, str], mapping: Mapping[str, float]) -> pd.DataFrame:
    roles = {role: name for role, name in roles.items() if role != "count"}
    parts = {name: _time_and_state(name, mapping) for name in table if name and name not in roles.values()}
    counted = {name: part for name, part in parts.items() if part}
    if not counted:
        raise ValueError(
            "The table needs the columns 'time', 'state' and 'count', or columns such as 'Day3_Monocyte'. "
            f"Its header row reads {listing(table.columns)}."
        )
    extra = [name for name in parts if name not in counted]
    for name in extra:
        if pd.to_numeric(table[name], errors="coerce").notna().all():
            raise ValueError(
                f"The column {name!r} holds numbers, but is not named like 'Day3_Monocyte'. Rename or delete it, or "
                "pass it as `group_key`, `sample_key` or `founders`."
            )
    counts = np.column_stack([numbers(table, name, empty=0) for name in counted])
    # Zeros matter only to name every row and column, so the first of each is enough.
    listed = counts != 0
    listed[0, :] = listed[:, 0] = True
    row, column = np.nonzero(listed)
    carried = roles | {name: name for name in extra if "/" not in name and name not in roles}
    rows = pd.DataFrame({role: table[name].to_numpy()[row] for role, name in carried.items()})
    time, state = np.array(list(counted.values()), dtype=object)[column].T
    return rows.assign(time=time, state=state, count=counts[row, column])


def _check(rows: pd.DataFrame) -> None:
    for role in {"state", "group"} & set(rows):
        spellings: dict[str, str] = {}
        for label in rows[role].unique():
            if (
                first := spellings.setdefault(unicodedata.normalize("NFKC", label).lower().rstrip("."), label)
            ) != label:
                raise ValueError(f"{first!r} and {label!r} look like one {role}. Spell them alike, or name them apart.")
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
