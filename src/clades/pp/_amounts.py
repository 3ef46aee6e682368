"""Numbers by time, and perhaps by sample, arm and state, from every form in which users give them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, unknown
from .._clones.labels import as_text, is_no_value
from .._clones.lineage import CloneCounts
from .._rates.scale import EVERY_SAMPLE, Amounts
from .._store import layout
from .._tables.amounts import read_amounts
from .._types import Bools, Data

ByTime: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | os.PathLike[str]
Row = tuple[Any, ...]  # labels, then the time and the number


def amounts(adata: Data, data: CloneCounts, name: str, source: ByTime) -> Amounts:
    """The argument ``name`` of ``pp.scale_factors``, checked."""
    rows = _rows(adata, name, source)
    if not rows:
        raise ValueError(f"`{name}` is empty. Give a number for each sampled time, as in {{2: 1.08, 4: 3.16}}.")
    table = pd.DataFrame({"time": _store.read_times(adata, [row[-2] for row in rows])})
    table["value"] = pd.to_numeric(pd.Series([row[-1] for row in rows], dtype=object), errors="coerce").astype(float)
    for at, row, number in zip(table["time"], rows, table["value"], strict=True):
        if not 0 < number < np.inf:
            raise ValueError(f"`{name}` must be a positive number at every time, but is {row[-1]!r} at time {at:g}.")
    is_early = np.zeros(len(rows), dtype=bool) if data.arms is None else ~data.arms.is_after(table["time"].to_numpy())
    table[["sample", "arm", "state"]] = [
        _placed(data, name, row[:-2], early) for row, early in zip(rows, is_early, strict=True)
    ]
    if data.arms is not None:
        table = _with_one_first_dish(table, is_early, name, data.arms.split_time)
    _refuse_repeats(table, name)
    sample, arm, state = (table[axis].to_numpy(dtype=object) for axis in ("sample", "arm", "state"))
    return Amounts(
        sample,
        table["time"].to_numpy(),
        table["value"].to_numpy(),
        arm=arm if any(arm) else None,
        state=state if any(state) else None,
        split_time=data.arms.split_time if data.arms is not None and any(arm) else None,
    )


def _rows(adata: Data, name: str, source: ByTime) -> list[Row]:
    if isinstance(source, Mapping | pd.Series):
        return list(_flattened(source))
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise TypeError(f"`{name}` must say which time each number belongs to, as in {{2: 1.08, 4: 3.16}}.")
    setup = _store.load(adata, layout.SETUP, _store.Setup)
    columns = read_amounts(source, name, setup.sample_key, setup.arm_key, setup.state_key, _store.time_unit(adata))
    return list(zip(*columns, strict=True))


def _flattened(source: Mapping[Any, Any] | pd.Series) -> Iterator[Row]:
    for key, inner in source.items():
        keys = key if isinstance(key, tuple) else (key,)
        rests = _flattened(inner) if isinstance(inner, Mapping | pd.Series) else [(inner,)]
        yield from ((*keys, *rest) for rest in rests)


def _placed(data: CloneCounts, name: str, labels: Row, is_early: bool) -> list[str]:
    """The sample, arm and state that labels name, in whatever order. The first dish may go by any name."""
    axes = {
        "sample": data.samples,
        "arm": data.states[:0] if data.arms is None else data.arms.names,
        "state": data.states,
    }
    placed: dict[str, str] = {}
    for label in (as_text(label) for label in labels if label is not None):
        axis = next((axis for axis, known in axes.items() if label in list(known) and axis not in placed), None)
        if axis is not None:
            placed[axis] = label
        elif is_early and "arm" not in placed:
            placed["arm"] = EVERY_SAMPLE
        elif len(data.samples) > 1 and "sample" not in placed and label:
            raise ValueError(unknown("sample", label, data.samples))
        elif data.arms is not None and not is_no_value(label):
            raise ValueError(unknown("arm", label, data.arms.names))
        elif not is_no_value(label):
            raise ValueError(
                f"`{name}` names samples, arms or states, but {label!r} is none of the states {listing(data.states)}. "
                "Name the column of samples with `cl.pp.setup(..., sample_key=...)`, or of arms with `cl.pp.arms`, "
                "first."
            )
    return [placed.get(axis, EVERY_SAMPLE) for axis in axes]


def _with_one_first_dish(table: pd.DataFrame, is_early: Bools, name: str, split_time: float) -> pd.DataFrame:
    """Numbers up to the split may be repeated under every arm."""
    is_shared = table["arm"] == EVERY_SAMPLE
    if name == "replated" and (~is_shared & np.isclose(table["time"], split_time)).any():
        raise ValueError(
            f"At the split, `replated` counts all arms together. Give it once, as in {{{split_time:g}: cells}}; "
            "`shares` in `cl.pp.arms` divides them."
        )
    if name != "factors" and (late := is_shared & ~is_early).any():
        raise ValueError(
            f"After the split each arm has its own dish, but `{name}` names no arm at time "
            f"{listing(table['time'][late].unique())}. Give `{{arm: {{time: number}}}}`."
        )
    return pd.concat([table[is_early].assign(arm=EVERY_SAMPLE).drop_duplicates(), table[~is_early]])


def _refuse_repeats(table: pd.DataFrame, name: str) -> None:
    """A number for all samples, arms or states is a number for each of them too."""
    for time, rows in table.groupby("time"):
        labels = rows[["sample", "arm", "state"]].to_numpy(dtype=str)
        is_same = np.ones((len(rows), len(rows)), dtype=bool)
        for axis in labels.T:
            is_same &= (axis[:, None] == axis) | (axis == EVERY_SAMPLE) | (axis == EVERY_SAMPLE)[:, None]
        if is_same.sum() > len(rows):
            raise ValueError(f"`{name}` gives time {time:g} more than once for one dish. Keep one value.")
