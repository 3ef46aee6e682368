"""Clone, time and state labels as users type them, turned into codes and numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from natsort import natsorted

from .._checks import as_list, listing, unknown
from .._types import Floats, Ints, Labels

BACKGROUND = "background"

_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>"})
_NO_CLONE = re.compile(
    r"(?:(?:clone|clonotype|barcode|lineage|celltag|bc)[\s_.:-]*)?"
    r"(?:|nan|na|n/a|#n/a|<na>|none|null|nd|-1|unassigned|unknown|unbarcoded|missing|no[\s_-]?(?:clone|barcode))|[-.?]+",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"(?P<before>[^\W\d_]*)(?P<gap>[\s_:.=-]*?)(?P<minus>[-−–]?)"
    r"(?P<number>\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?)[\s_-]*(?P<after>[^\W\d_]*)\.?"
)
MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 10_080, "month": 43_830, "year": 525_960}
_SHORT_UNITS = {
    "minute": "min mins",
    "hour": "h hr hrs hpi hpf",
    "day": "d dpi dpf dpc dpt div",
    "week": "w wk wks wpi pcw",
    "month": "mo mos mon mth mths",
    "year": "y yr yrs",
}
_UNITS = {word: unit for unit, short in _SHORT_UNITS.items() for word in (unit, f"{unit}s", *short.split())}
_JUST_TIME = ("", "t", "tp", "time", "timepoint")


def is_no_value(label: str) -> bool:
    """Whether a state, sample or group label stands for a missing value."""
    return label.lower() in _NO_VALUE


def is_no_clone(label: str) -> bool:
    """Whether a clone label stands for a cell without a barcode."""
    return _NO_CLONE.fullmatch(label) is not None


def as_text(value: Any) -> str:
    """A label without stray spaces. Whole numbers read the same whether or not NaN made their column float."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def encode(values: Any, missing: Callable[[str], bool] = is_no_value, *, natural: bool = True) -> tuple[Ints, Labels]:
    """Codes (-1 where missing) and the labels in use, in an order that does not depend on the order of the cells.

    With ``natural``, categories keep their order and other labels sort as ``2`` before ``10``.
    """
    values = pd.Series(values)
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    codes, uniques = (values.cat.codes.to_numpy(), values.cat.categories) if is_categorical else pd.factorize(values)
    texts = [as_text(value) for value in uniques.tolist()]
    in_use = np.bincount(codes.astype(np.int64) + 1, minlength=len(texts) + 1)[1:] > 0
    labels = list(dict.fromkeys(t for t, used in zip(texts, in_use, strict=True) if used and not missing(t)))
    if not natural:
        labels.sort()
    elif not is_categorical:
        labels = natsorted(labels)
    index = {label: i for i, label in enumerate(labels)}
    recode = np.array([*(index.get(text, -1) for text in texts), -1], dtype=np.int64)
    return recode[codes], np.array(labels, dtype=object)


def words(name: Any) -> list[str]:
    """The words of a column's name in lower case: ``timeDays`` and ``Time (days)`` have the same two."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def unit_named(text: Any) -> str | None:
    """The one unit of time that a column's name or an argument spells: ``day``, ``time_h``, ``Age (weeks)``."""
    units = {_UNITS[word] for word in words(text) if word in _UNITS}
    return units.pop() if len(units) == 1 else None


def as_unit(unit: str | None) -> str | None:
    """The argument ``time_unit``, such as ``"days"`` or ``"h"``, as a key of ``MINUTES``."""
    if unit is not None and str(unit).strip().lower() not in _UNITS:
        raise ValueError(unknown("`time_unit`", unit, MINUTES))
    return None if unit is None else _UNITS[unit.strip().lower()]


class TimeLabel(NamedTuple):
    """What a label such as ``Day 3`` says."""

    text: str
    number: float
    clock: str  # a unit, or else the label's own word ("e" for E14.5), or "" for a bare number
    dashed: bool = False  # in "Day-2" the dash may join or be a minus


def time_label(value: Any) -> TimeLabel | None:
    """A number or a label as a time, or None if it is neither."""
    text = as_text(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        return TimeLabel(text, _as_typed(float(value)), "")
    if not (match := _TIME.fullmatch(text)) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", match["number"]):
        return None
    before, after = match["before"].lower(), match["after"].lower()
    units = {_UNITS[word] for word in (before, after) if word in _UNITS}
    if len(units) > 1 or (match["gap"] and not before):
        return None
    clock = units.pop() if units else " ".join(word for word in (before, after) if word not in _JUST_TIME)
    dashed = bool(before and match["minus"] == "-" and not match["gap"])
    sign = -1 if match["minus"] and not dashed else 1
    return TimeLabel(text, sign * _as_typed(float(match["number"].replace(",", "."))), clock, dashed)


def parse_times(values: Any, mapping: Mapping[str, float] | None = None, unit: str | None = None) -> Floats:
    """One time or several as numbers: ``3``, ``"3"``, ``"D3"``, ``"Day 3"``, ``"72h"``. ``mapping`` overrides.

    With ``unit``, labels in other units are converted to it. Without, they must all have one.
    """
    values, mapping = as_list(values), mapping or {}
    labels = _time_labels(values, mapping)
    _one_clock([_in_unit(label, unit) for label in labels])
    read = {label.text: _in_unit(label, unit).number for label in labels} | dict(mapping)
    numbers = np.array([read[as_text(value)] for value in values], dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError(f"Times must be finite numbers, not {listing(numbers[~np.isfinite(numbers)])}.")
    return numbers


def column_unit(name: Any, values: Any, mapping: Mapping[str, float]) -> str | None:
    """The unit of a column of times, where its labels or its name say it."""
    labels, named = _time_labels(values, mapping), unit_named(name)
    clock = _one_clock(labels)
    if clock and clock != named:
        # Beside "3mo", a bare 7 need not be in months.
        _one_clock([label._replace(clock=label.clock or named or "?") for label in labels if label.number])
    if clock in MINUTES or clock == "e":
        return "day" if clock == "e" else clock
    renumbered = any(label.number != mapping[label.text] for label in map(time_label, mapping) if label)
    return None if renumbered or (clock == "m" and named not in ("minute", "month")) else named


def _as_typed(number: float) -> float:
    """0.1 for the 0.10000000149 that a column of float32 holds."""
    return float(str(np.float32(number))) if abs(number) < 1e6 and float(np.float32(number)) == number else number


def _time_labels(values: Any, mapping: Mapping[str, float]) -> list[TimeLabel]:
    labels = []
    for value in values:
        if (text := as_text(value)) not in mapping:
            if (label := time_label(value)) is None:
                raise ValueError(
                    f"Cannot read {text!r} as a time. Give its number with `cl.pp.setup(..., times={{{text!r}: 3}})`."
                )
            labels.append(label)
    dashed = [label for label in labels if label.dashed and label.number]
    if dashed and not all(label.dashed for label in labels):
        text, number = dashed[0][:2]
        raise ValueError(
            f"The time {text!r} may mean {number:g} or {-number:g}. "
            f"Give its number with `cl.pp.setup(..., times={{{text!r}: {-number:g}}})`."
        )
    return labels


def _in_unit(label: TimeLabel, unit: str | None) -> TimeLabel:
    clock = unit if label.clock == "m" and unit in ("minute", "month") else label.clock
    if unit is None or clock not in MINUTES:
        return label
    return label._replace(number=label.number * MINUTES[clock] / MINUTES[unit], clock=unit)


def _one_clock(labels: list[TimeLabel]) -> str:
    """The clock that the labels share. Zero is the same in every unit, but P0 is not E0."""
    telling = [label for label in labels if label.clock and (label.number or label.clock not in MINUTES)]
    clocks = {label.clock: label.text for label in telling or [label for label in labels if label.clock][:1]}
    if len(clocks) > 1:
        convert = "Name the unit to convert them to with `time_unit=`, or p" if set(clocks) <= {*MINUTES, "?"} else "P"
        raise ValueError(
            f"The times {listing(clocks.values())} are in different units. "
            f"{convert}ut them on one scale with `cl.pp.setup(..., times={{label: number}})`."
        )
    return next(iter(clocks), "")
