"""Edges in the forms that users keep them in, as pairs of labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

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
    """(source, target) labels from pairs, ``{source: targets}``, an edge table or an adjacency table.

    A table has text for column names, and its row names, if any, in its first column.
    """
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
    names = list(table.columns)
    lower = [name.lower() for name in names]
    for ends in END_COLUMNS:
        if set(ends) <= set(lower):
            return table.iloc[:, [lower.index(end) for end in ends]].to_numpy(dtype=object)
    # pandas names unnamed columns 0 and 1, which may also be the names of clusters.
    names_states = bool(set(names) & set(states)) and names not in (["0", "1"], ["", "0", "1"])
    if len(names) == 2:  # a file without a header has its first edge where the column names would be
        return [*([names] if names_states else []), *table.to_numpy(dtype=object)]
    if len(names) == 3 and not names[0] and not names_states:  # saved with its row numbers
        return table.iloc[:, 1:].to_numpy(dtype=object)
    if names_states and names[0] not in states:
        return _from_adjacency(table.iloc[:, 0], table.iloc[:, 1:])
    if set(names) <= set(states) and len(names) == len(table):  # saved without its row names
        return _from_adjacency(names, table)
    raise ValueError(f"Cannot read edges from a table with the columns {listing(names)}. {FORMS}")


def _from_adjacency(sources: Iterable[Any], table: pd.DataFrame) -> Pairs:
    pairs = []
    for source, row in zip(map(as_text, sources), table.to_numpy(dtype=object), strict=True):
        for target, entry in zip(map(as_text, table.columns), map(as_text, row), strict=True):
            if source != target and _marks_edge(entry, f"{source} → {target}"):
                pairs.append((source, target))
    return pairs


def _marks_edge(entry: str, place: str) -> bool:
    if is_no_value(entry) or entry.lower() in ("0", "false", "none"):
        return False
    weight = 1 if entry.lower() == "true" else pd.to_numeric(entry.replace(",", "."), errors="coerce")
    if not weight >= 0:
        raise ValueError(f"The adjacency table has {entry!r} at {place}. Use 1 for an edge and 0 for none.")
    return bool(weight > 0)
