"""Argument checks whose errors name the cause and the mend."""

from __future__ import annotations

import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from ._types import Floats, Ints

_SINGULAR = {"are": "is", "were": "was", "have": "has", "do": "does"}


def listing(values: Iterable[Any], limit: int = 12) -> str:
    """Values for a message, cut after ``limit``."""
    shown = [repr(str(v)) if isinstance(v, str) else f"{v:g}" if isinstance(v, float) else str(v) for v in values]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def counted(n: float, noun: str, verb: str = "") -> str:
    """A number with its noun, and a verb that is given in the plural: "1 cell has", "2 cells have"."""
    if round(n) == 1:
        return f"1 {noun} {_SINGULAR.get(verb, verb and verb + 's')}".strip()
    return f"{n:,.0f} {noun}s {verb}".strip()


def unknown(what: str, value: Any, known: Iterable[Any]) -> str:
    """The message for a name that is not among ``known``, with the nearest match."""
    by_lower = {str(k).lower(): k for k in known}
    close = difflib.get_close_matches(str(value).lower(), by_lower, n=1)
    hint = f" Did you mean {listing([by_lower[close[0]]])}?" if close else ""
    return f"Unknown {what} {listing([value])}.{hint} Choose from: {listing(by_lower.values())}."


def one_of(name: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse an option that is not one of ``choices``."""
    choices = list(choices)
    if value not in choices:
        raise ValueError(unknown(name, value, choices))


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """``value`` as an int within its limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= (high or np.inf):
        limits = f"from {low:,} to {high:,}" if high else f"of at least {low:,}"
        raise ValueError(f"`{name}` must be a whole number {limits}, not {value!r}.")
    return int(value)


def as_list(values: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def positions(what: str, wanted: Any, known: Iterable[str]) -> Ints:
    """Where one label or several stand among ``known``. ``2`` finds ``"2"``."""
    index = {label: i for i, label in enumerate(known)}
    labels = [str(label).strip() for label in as_list(wanted)]
    for label in labels:
        if label not in index:
            raise ValueError(unknown(what, label, index))
    return np.array([index[label] for label in labels], dtype=np.int64)


def time_positions(wanted: Floats, sampled: Floats) -> Ints:
    """Where each time stands among the sampled times."""
    nearest = np.abs(wanted[:, None] - sampled).argmin(axis=1)
    missed = ~np.isclose(sampled[nearest], wanted)
    if missed.any():
        raise ValueError(f"No cells were sampled at time {listing(wanted[missed])}. Choose from: {listing(sampled)}.")
    return nearest


def warn(message: str) -> None:
    """Tell the user of something that they should act on."""
    warnings.warn(message, UserWarning, stacklevel=3)


def say(message: str) -> None:
    """Tell the user what was done for them. ``TQDM_DISABLE=1`` hides it, with the progress bars."""
    if not os.environ.get("TQDM_DISABLE"):
        print(message, file=sys.stderr)
