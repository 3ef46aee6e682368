"""Clone, time and state labels as users type them, turned into codes and numbers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from natsort import natsorted

from .._checks import as_list, listing, unknown
from .._types import Floats, Ints, Labels

BACKGROUND = "background"

_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>"})
_BARCODE = r"(?:clone|clonotype|barcode|lineage|celltag|tag|bc)"
_NOTHING = (
    r"(?:nan|na|n/a|#n/a|<na>|none|null|nil|n\.?d\.?|missing|empty|neg(?:ative)?|doublet|multiplet|ambiguous"
    r"|(?:un|no[nt][\s_.-]?)(?:assigned|known|barcoded|tagged|labell?ed|detected|determined|called|found)"
    rf"|no[\s_.-]?(?:{_BARCODE}s?|call|match))"
)
_NO_CLONE = re.compile(
    rf"(?:{_BARCODE}[\s_.:-]*)?(?:{_NOTHING}(?:[\s_.:;|+-]+{_NOTHING})*)?|(?:{_BARCODE}[\s_.:]+)?-1|[-.?]+|N{{4,}}",
    re.IGNORECASE,
)
_AFTER_SAMPLE = re.compile(rf"(?!.*[A-Z]{{8}})(?i:.+(?:[\s_.:|-]{_NOTHING}|_|[_:]-1))")
_BEFORE_TAG = re.compile(r"(?:NA|nan)_.*")
_WORD_AT_END = re.compile(r"(?:.*[\W_])?(?![ACGTN]{4,}$)[^\W\d_]+")
_ZERO_AT_END = re.compile(r"(?:.*[^\d.])?0+")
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
_TOO_SHORT = ("min", "mins", "h", "d", "dpt", "div", "w", "mo", "mos", "mon", "y")
_JUST_TIME = ("", "t", "tp", "time", "timepoint")


def is_no_value(label: str) -> bool:
    """Whether a state, sample or group label stands for a missing value."""
    return label.lower() in _NO_VALUE


def is_no_clone(label: str) -> bool:
    """Whether a clone label stands for a cell without a barcode."""
    return _NO_CLONE.fullmatch(label) is not None


def no_clones(labels: Collection[str]) -> set[str]:
    """The labels of one column that stand for no barcode, including a sample's name joined to one: ``e1_nan``."""
    missing = set(filter(_NO_CLONE.fullmatch, labels))
    # Beside "NA_7", the parts are tags or receptor chains, and "5_NA" is a clone with one of them unread.
    if set(filter(_BEFORE_TAG.fullmatch, labels)) <= missing:
        missing.update(label for label in labels if not label.isalnum() and _AFTER_SAMPLE.fullmatch(label))
    return missing


def encode_clones(values: Any, also_missing: Iterable[str] = ()) -> tuple[Ints, Labels]:
    """As ``encode``, for a column of clones."""
    code, labels = encode(values, lambda _: False, natural=False)
    missing = no_clones(labels) | set(also_missing)
    kept = np.array([label not in missing for label in labels], dtype=bool)
    return np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[code], labels[kept]


def refuse_giants(labels: Labels, sizes: Floats, where: str, real: Collection[str] = ()) -> None:
    """Refuse "clones" out of all proportion to the rest, since no list of words for "no barcode" is complete.

    A word among numbers or sequences, or a bare 0, is suspect much sooner than a label like the others.
    """
    if len(labels) < 4:
        return
    word = np.array([_WORD_AT_END.fullmatch(label) is not None for label in labels])
    odd = (word & (word.mean() <= 0.25)) | np.array([label.rpartition(":")[2] == "0" for label in labels])
    # Each sample may have a placeholder of its own, so suspects are not measured against each other.
    suspect = odd | np.array([_ZERO_AT_END.fullmatch(label) is not None for label in labels])
    suspect[sizes.argmax()] = True
    rest = sizes[~suspect]
    if len(rest) < 3:
        return
    huge = (sizes >= max(100, 20 * rest.max())) & (len(rest) >= 20) & (sizes[suspect].sum() >= rest.sum() / 2)
    giant = (huge | (odd & (sizes >= max(10, 3 * rest.max())))) & ~np.isin(labels, list(real))
    if giant.any():
        raise ValueError(
            f"In {where}, {listing(labels[giant])} would be a clone of {sizes[giant].max():,.0f} cells, where the next "
            f"has {rest.max():,.0f}. If it marks cells without a barcode, pass `no_clone={labels[giant].tolist()}`; "
            f"if it is a real clone, `real_clones={labels[giant].tolist()}`."
        )


def refuse_lookalikes(labels: Iterable[str], what: str) -> None:
    """Refuse typed labels that differ only by case, width or a full stop."""
    spellings: dict[str, str] = {}
    for label in labels:
        if (first := spellings.setdefault(unicodedata.normalize("NFKC", label).lower().rstrip("."), label)) != label:
            raise ValueError(f"{first!r} and {label!r} look like one {what}. Spell them alike, or name them apart.")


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
    """The one unit of time that a column's name spells: ``day``, ``time_h``, ``Age (weeks)``."""
    found = words(text)
    # Alone, a short form may be anything: "tsne_y", "min_genes", "dpt".
    is_time = {"time", "timepoint", "age"} & set(found)
    units = {_UNITS[word] for word in found if word in _UNITS and (is_time or word not in _TOO_SHORT)}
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
    if not (match := _TIME.fullmatch(unicodedata.normalize("NFKC", text))) or re.fullmatch(
        r"[1-9]\d{0,2},\d{3}", match["number"]
    ):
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
        raise ValueError(f"Times must be finite numbers, not {listing(np.unique(numbers[~np.isfinite(numbers)]))}.")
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
