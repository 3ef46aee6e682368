"""Clone, time and state labels as users type them, turned into codes and numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from .._checks import as_list, listing
from .._types import Floats, Ints, Labels

BACKGROUND = "background"

_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>"})
_NO_CLONE = re.compile(
    r"(?:(?:clone|clonotype|barcode|lineage|celltag|bc)[\s_.:-]*)?"
    r"(?:|nan|na|n/a|#n/a|<na>|none|null|nd|-1|unassigned|unknown|unbarcoded|missing|no[\s_-]?(?:clone|barcode))|[-.?]+",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"(?P<before>[^\W\d_]*)[\s_:]*(?P<dash>-?)"
    r"(?P<number>\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?)[\s_]*(?P<after>[^\W\d_]*)"
)
_UNITS = {
    "day": {"d", "day", "days", "dpi", "div"},
    "hour": {"h", "hr", "hrs", "hour", "hours", "hpi"},
    "week": {"w", "wk", "wks", "week", "weeks"},
}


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


def parse_times(values: Any, mapping: Mapping[str, float] | None = None) -> Floats:
    """One time or several as numbers: ``3``, ``"3"``, ``"D3"``, ``"Day 3"``, ``"72h"``. ``mapping`` overrides."""
    mapping = mapping or {}
    times, units = [], {}
    for value in as_list(values):
        text = as_text(value)
        match = _TIME.fullmatch(text)
        if text in mapping:
            times.append(mapping[text])
        elif isinstance(value, Real) and not isinstance(value, bool):
            times.append(float(value))
        elif match:
            # A dash after a word separates ("Day-3"); alone it is a sign.
            sign = -1 if match["dash"] and not match["before"] else 1
            times.append(sign * float(match["number"].replace(",", ".")))
            words = {match["before"].lower(), match["after"].lower()}
            units.update({unit: text for unit, spellings in _UNITS.items() if words & spellings})
        else:
            raise ValueError(
                f"Cannot read {text!r} as a time. Give its number with `cl.pp.setup(..., times={{{text!r}: 3}})`."
            )
    if len(units) > 1:
        raise ValueError(
            f"The times {listing(units.values())} are in different units. "
            "Put them on one scale with `cl.pp.setup(..., times={label: number})`."
        )
    numbers = np.array(times, dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError(f"Times must be finite numbers, not {listing(numbers[~np.isfinite(numbers)])}.")
    return numbers
