"""Tables with a number for each time: scale factors and counts of the dish."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .._checks import listing
from .._clones.labels import as_text, time_label, unit_named
from .reading import CULTURES, NUMBER, Source, find_column, holds_numbers, named_like, numbers, read_table, time_names

_CELLS = ("cells", "count", "counts", "n_cells", "cell_count", "cell_number")
# For each argument, the names that say it, and then those that may.
_USUAL_NAMES = {
    "factors": (("scale_factor", "scale_factors", "scaling_factor", "factor", "factors", "scale"),),
    "total_cells": (("total_cells", "total", "counted", "cells_counted", "counted_cells"), _CELLS),
    "fold_expansion": (("fold_expansion", "expansion", "fold", "fold_change"),),
    "replated": (("replated", "replated_cells", "cells_replated", "n_replated"), _CELLS),
    "sequenced": (("sequenced", "sequenced_cells", "cells_sequenced", "n_sequenced"), _CELLS),
}


def read_amounts(
    source: Source, name: str, sample_key: str | None, arm_key: str | None, state_key: str, unit: str | None
) -> list[Any]:
    """The samples, arms and states ("" if there are none), times and numbers of the table given as ``name``."""
    table = _with_or_without_header(source, name)
    arm = None if arm_key is None else find_column(table, [arm_key], ["arm", "treatment"])
    state = find_column(table, [state_key], ["state", "cell_type", "lineage"])
    others = [column for column in table if column not in (arm, state)]
    sample = find_column(others, *([[sample_key]] if sample_key else []), CULTURES, ["condition"])
    time = find_column(table, time_names(table))
    free = [column for column in others if column not in (sample, time)]
    value = _value_column(table, free, name, n_unnamed=1 + (time is None))
    free = [column for column in free if column != value and not _meaning(column)]
    if time is None:
        times = [column for column in free if all(map(time_label, table[column].unique()))]
        times = [column for column in times if column] or times  # row numbers, unless they are all that there is
        time = times[0] if len(times) == 1 else None
    if time is None or value is None:
        wanted = _USUAL_NAMES[name][0][0]
        raise ValueError(f"The table for `{name}` needs the columns 'time' and {wanted!r}, but has {listing(table)}.")
    is_given = table[value].notna() & ~table[value].isin(["", "NA", "-"])
    if name == "replated" and is_given.any():  # in a table of all times, blank where the culture was not split
        table = table[is_given]
    samples, arms, states = (
        [""] * len(table) if column is None else table[column].fillna("").map(as_text).tolist()
        for column in (sample, arm, state)
    )
    for column in [time, *([sample] if any(samples) and (arm_key is None or arm is not None) else [])]:
        if (table[column].isna() | (table[column] == "")).any():
            raise ValueError(f"The column {column!r} of the table for `{name}` has blanks. Fill in every row.")
    labels = table[time].to_numpy()
    if unit and (own := unit_named(time)) not in (None, unit):
        labels = [f"{as_text(label)} {own}" if NUMBER.fullmatch(as_text(label)) else label for label in labels]
    return [samples, arms, states, labels, numbers(table, value).tolist()]


def _meaning(column: str) -> list[str]:
    """The arguments that a column's name may stand for."""
    return [name for name, usual in _USUAL_NAMES.items() if any(named_like([column], one) for one in usual)]


def _value_column(table: pd.DataFrame, free: list[str], name: str, n_unnamed: int) -> str | None:
    """The column named for the argument, or else the only one of numbers, unless its name says something else."""
    says, *may = _USUAL_NAMES[name]
    if (value := find_column(free, says)) is not None:
        return value
    # Beside `replated`, `cells` is the whole dish; alone, it is whatever the argument says.
    if name == "total_cells" and (value := find_column(free, *may)) is not None:
        return value
    numeric = [column for column in free if column and holds_numbers(table, column)] or free[-1:]
    if not 0 < len(numeric) <= n_unnamed or (_meaning(numeric[-1]) and name not in _meaning(numeric[-1])):
        return None
    return numeric[-1]


def _with_or_without_header(source: Source, name: str) -> pd.DataFrame:
    """The table. One that starts with values has the columns (sample,) time and number."""
    table = read_table(source, header=False)
    is_frame = isinstance(source, pd.DataFrame)
    first = [as_text(value) for value in (table.columns if is_frame else table.iloc[0])]
    # pandas numbers the columns that have no names.
    is_numbered = [label for label in first if label] == [str(i) for i in range(len(first) - (not first[0]))]
    if is_numbered or len(first) not in (2, 3) or not (NUMBER.fullmatch(first[-1]) and time_label(first[-2])):
        return table if is_frame else read_table(source)
    if is_frame:
        raise ValueError(f"The table for `{name}` has {listing(first)} as its header. Read it with `header=None`.")
    return table.set_axis(["sample", "time", name][-len(first) :], axis=1)
