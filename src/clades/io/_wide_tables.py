"""Tables with a column of counts for each time and state, brought to the long form."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from .._checks import listing
from .._clones.labels import MINUTES, time_label
from .._tables.reading import Source, describe, holds_numbers, numbers, read_table

COLUMN = "column"

_MARKS = " _:|./-"
_NUMBER = r"\d+(?:\.\d+)?"
_LABEL = re.compile(rf"(?<![^\W_])(?=([^\W\d_]+[ _.]?-?{_NUMBER}|-?{_NUMBER} ?[^\W\d_]+)(?![^\W_]))")
# Before a number, one letter is more often a name than a unit: H9, Y2, m1, T1.
_NAME = re.compile(r"[^dDwWt][\W_]*[\d.]+")
_ASK = (
    "Pass `sample_sheet=`, a table with each column's name, time and state, or name the columns like 'Day3_Monocyte'."
)


def melt(table: pd.DataFrame, sheet: pd.DataFrame, kept: Collection[str]) -> pd.DataFrame:
    """A row for each count, with what ``sheet``, indexed by the columns of counts, says of it."""
    others = [name for name in table if name not in sheet.index]
    for name in others:
        if name and name not in kept and holds_numbers(table, name):
            raise ValueError(
                f"The column {name!r} holds numbers, but has no time and state. {_ASK} If it counts no cells, "
                "delete it, or pass it as `clone_key`, `group_key`, `sample_key` or `founders`."
            )
    if both := set(others) & {*sheet, "count"}:
        raise ValueError(f"Both the rows and the columns of the table give {listing(both)}. Rename one.")
    counts = np.column_stack([numbers(table, name, empty=0) for name in sheet.index])
    # Zeros matter only to name every row and column, so the first of each is enough.
    listed = counts != 0
    listed[0, :] = listed[:, 0] = True
    row, column = np.nonzero(listed)
    parts = [table[others].iloc[row].reset_index(drop=True), sheet.iloc[column].reset_index(drop=True)]
    rows = pd.concat(parts, axis=1).assign(count=counts[row, column])
    rows.attrs = table.attrs
    return rows


def read_sheet(source: Source, columns: Collection[str]) -> pd.DataFrame:
    """The rows of a sample sheet that name one of ``columns``, indexed by them."""
    sheet = read_table(source)
    matched = {name: int(values.astype(str).isin(columns).sum()) for name, values in sheet.items()}
    key = max(matched, key=lambda name: matched[name])
    if not matched[key]:
        raise ValueError(
            f"No column of {describe(source)} lists the table's columns, which are {listing(filter(None, columns))}."
        )
    names = sheet.pop(key).astype(str)
    if names.duplicated().any():
        raise ValueError(
            f"{describe(source)} repeats {listing(names[names.duplicated()].unique())}. Keep one row for each."
        )
    sheet = sheet.assign(**{COLUMN: names}).set_axis(names).drop(columns="", errors="ignore")
    return sheet.loc[[name for name in columns if name in sheet.index]]


def sheet_of_names(columns: Collection[str], mapping: Mapping[str, float]) -> pd.DataFrame:
    """The time and state that names such as ``Day3_Monocyte`` or ``CD34_6wk`` spell."""
    parts = {name: split for name in columns if (split := _around_time(name, mapping))}
    if not parts:
        raise ValueError(
            f"The table has no column 'time', and none of {listing(filter(None, columns))} names both a time and a "
            f"state. {_ASK}"
        )
    before, time, after = zip(*parts.values(), strict=True)
    # A start that all names share is the animal or experiment, unless what follows only counts: "T_D3_rep1".
    if len(set(before)) == 1 and all(after) and not (before[0] and all(state[-1].isdigit() for state in after)):
        states = after
    elif not any(first and last for first, _, last in parts.values()):
        states = tuple(first or last for first, _, last in parts.values())
    else:
        name, (first, _, last) = next(item for item in parts.items() if all(item[1]))
        raise ValueError(f"In the column {name!r}, either {first!r} or {last!r} may be the state. {_ASK}")
    return pd.DataFrame({"time": time, "state": states}, index=list(parts), dtype=object)


def _around_time(name: str, mapping: Mapping[str, float]) -> tuple[str, str, str] | None:
    """What stands before the time in a name, the time, and what follows it."""
    given = (re.search(rf"(?<![^\W_])({re.escape(t)})(?![^\W_])", name) for t in sorted(mapping, key=len)[::-1])
    found = [match for match in given if match][:1] or [m for m in _LABEL.finditer(name) if _says_time(m[1])]
    found = [match for match in found if re.search(r"[^\W\d_]{2}", match[1])] or found  # "Day3" beats "D1"
    if len(found) > 1 and found[1].start() >= found[0].end(1):
        raise ValueError(f"In the column {name!r}, either {found[0][1]!r} or {found[1][1]!r} may be the time. {_ASK}")
    if not found:
        return None
    before, after = name[: found[0].start()].rstrip(_MARKS), name[found[0].end(1) :].lstrip(_MARKS)
    return (before, found[0][1], after) if before or after else None


def _says_time(text: str) -> bool:
    label = time_label(text)
    if label is None or _NAME.fullmatch(text):
        return re.fullmatch(r"E\d+\.\d+", text) is not None
    return label.clock in (*MINUTES, "m", "")
