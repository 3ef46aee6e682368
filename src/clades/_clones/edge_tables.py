"""Edges in the forms that users keep them in, as pairs of labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import as_list, listing
from .labels import as_text, is_no_value

Pairs = list[tuple[str, str]]

END_COLUMNS = (("source", "target"), ("from", "to"), ("parent", "child"))
FORMS = (
    "Give `edges` as pairs such as `[('HSC', 'GMP')]`, a table with the columns `source` and `target`, "
    "or an adjacency table with sources as row names and targets as column names."
)


def edge_pairs(edges: Any, states: Collection[str]) -> Pairs:
    """(source, target) labels from pairs, ``{source: targets}``, an edge table or an adjacency table."""
    if isinstance(edges, pd.DataFrame):
        edges = _from_table(edges, states)
    elif isinstance(edges, Mapping) and not any(isinstance(key, tuple) for key in edges):
        edges = [(source, target) for source, targets in edges.items() for target in as_list(targets)]
    pairs = []
    for edge in as_list(edges):
        ends = [as_text(end) for end in as_list(edge)]
        if len(ends) != 2:
            raise ValueError(f"{edge!r} is not a pair of states. {FORMS}")
        pairs.append((ends[0], ends[1]))
    return pairs


def _from_table(table: pd.DataFrame, states: Collection[str]) -> Iterable[Any]:
    table = table.dropna(how="all") if isinstance(table.index, pd.RangeIndex) else table
    names = [as_text(name) for name in table.columns]
    lower = [name.lower() for name in names]
    for ends in END_COLUMNS:
        if set(ends) <= set(lower):
            return table.iloc[:, [lower.index(end) for end in ends]].to_numpy(dtype=object)
    if not names or table.empty and len(names) != 2:
        raise ValueError(f"The table of edges is empty. {FORMS}")

    rows, first = [as_text(row) for row in table.index], [as_text(value) for value in table.iloc[:, 0]]
    numbered = all(row.isdigit() for row in rows)
    if _is_numeric(table) and (not numbered or (rows == names and _is_binary(table))):
        return _from_adjacency(rows, names, table)
    if len(names) > 2 and _is_numeric(table.iloc[:, 1:]) and set(names[1:]) & set(states) and first != rows:
        return _from_adjacency(first, names[1:], table.iloc[:, 1:])
    if len(names) > 2 and _is_numeric(table.iloc[:, 1:]) and first == names[1:]:
        return _from_adjacency(first, names[1:], table.iloc[:, 1:])
    if len(names) == 3 and (not names[0] or names[0].startswith("Unnamed")):  # saved with its row numbers
        return table.iloc[:, 1:].to_numpy(dtype=object)
    if len(names) != 2:
        raise ValueError(f"Cannot read edges from a table with the columns {listing(names)}. {FORMS}")
    # A file without a header has its first edge where the column names would be.
    has_header = names == ["0", "1"] or not set(names) & set(states)
    return [*([] if has_header else [names]), *table.to_numpy(dtype=object)]


def _numbers(table: pd.DataFrame) -> np.ndarray:
    """The entries as numbers: 0 where blank, NaN where they are text."""
    texts = [as_text(value).lower() for value in table.to_numpy(dtype=object).ravel()]
    texts = [
        "0" if is_no_value(text) or text in ("false", "none") else "1" if text == "true" else text for text in texts
    ]
    return pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").to_numpy(dtype=float).reshape(table.shape)


def _is_numeric(table: pd.DataFrame) -> bool:
    return not np.isnan(_numbers(table)).any()


def _is_binary(table: pd.DataFrame) -> bool:
    return table.shape[1] > 2 or bool(np.isin(_numbers(table), (0, 1)).all())


def _from_adjacency(sources: list[str], targets: list[str], table: pd.DataFrame) -> Pairs:
    weights = _numbers(table)
    pairs = [(sources[i], targets[j]) for i, j in np.argwhere(weights > 0)]
    if negative := [f"{sources[i]} → {targets[j]}" for i, j in np.argwhere(weights < 0) if sources[i] != targets[j]]:
        raise ValueError(f"The adjacency table is negative at {listing(negative)}. Use 1 for an edge and 0 for none.")
    return pairs
