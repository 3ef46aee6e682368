"""Decimal commas and thousands separators."""

from __future__ import annotations

import re

import pandas as pd

_COMMA_GROUPS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
_POINT_GROUPS = r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+"


def with_decimal_points(texts: pd.Series, column: str, separator: str | None) -> pd.Series:
    """Numbers as Python writes them. The column decides as a whole what its commas and points mean."""
    if not re.search(r"[,.' ]" if separator == ";" else r"[,' ]|\.\d+\.", "\n".join(texts.tolist())):
        return texts
    texts = texts.str.replace(r"(?<=\d)[ '](?=\d{3}(?!\d))", "", regex=True)
    commas, points = texts[texts.str.contains(r"\d,\d")], texts[texts.str.contains(r"\d\.\d")]
    points_may_group = points.str.fullmatch(_POINT_GROUPS + r"(?:,\d+)?").all()
    if commas.empty:
        if points.empty or not points_may_group:
            return texts
        if points.str.contains(r"\..*\.").any():
            return texts.str.replace(".", "")
        # Spreadsheets that separate with semicolons also write 1200 as 1.200.
        if separator != ";":
            return texts
    elif not commas.str.fullmatch(_COMMA_GROUPS + r"(?:\.\d+)?").all():
        return (texts.str.replace(".", "") if points_may_group else texts).str.replace(",", ".")
    elif commas.str.contains(r",.*[,.]").any() or not points_may_group:
        return texts.str.replace(",", "")
    value = (points if commas.empty else commas).iloc[0]
    raise ValueError(
        f"{value!r} in the column {column!r} may mean {re.sub('[,.]', '', value)} or {value.replace(',', '.')}. "
        "Save the table with commas between values, decimal points and no thousands separators."
    )
