"""Edges in the forms that users keep them in, as pairs of labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._checks import as_list, listing
from .labels import as_text, is_no_value, words

Pairs = list[tuple[str, str]]

_SOURCES = {"source", "from", "parent", "mother", "src", "origin"}
_TARGETS = {"target", "to", "child", "daughter", "dest", "destination"}
_WEIGHTS = {"weight", "value", "edge", "connected", "allowed", "include", "keep", "strength", "probability", "rate"}
FORMS = (
    "Give `edges` as pairs such as `[('HSC', 'GMP')]`, a table with the columns `source` and `target`, "
    "or an adjacency table with sources as row names and targets as column names."
)


def edge_pairs(edges: Any, states: Collection[str]) -> Pairs:
    """(source, target) labels from pairs, records, ``{source: targets}``, an edge table or an adjacency table.

    A table has text for column names, and its row names, if any, in its first column. A weight of 0 is no edge.
    """
    if isinstance(edges, pd.Series) and edges.index.nlevels == 2:
        edges = edges.to_dict()
    if isinstance(edges, Mapping):
        edges = [edge for key, value in edges.items() for edge in _from_entry(key, value)]
    elif not isinstance(edges, pd.DataFrame):
        edges = as_list(edges)
        if edges and all(isinstance(edge, Mapping) for edge in edges):
            edges = pd.DataFrame(edges).rename(columns=str)
    if isinstance(edges, pd.DataFrame):
        edges = _from_table(edges, states)
    pairs = []
    for edge in edges:
        ends = [as_text(end) for end in as_list(edge)]
        if len(ends) != 2:
            raise ValueError(f"{edge!r} is not a pair of states. {FORMS}")
        pairs.append((ends[0], ends[1]))
    return pairs


def _from_entry(key: Any, value: Any) -> list[Any]:
    """The edges of ``source: targets``, ``source: {target: weight}`` or ``(source, target): weight``."""
    if isinstance(key, tuple):
        weighted = {key: value}
    elif isinstance(value, Mapping):
        weighted = {(key, target): weight for target, weight in value.items()}
    else:
        return [(key, target) for target in as_list(value)]
    # A weight may be one of several attributes, as in networkx.
    weights = {edge: w.get("weight", 1) if isinstance(w, Mapping) else w for edge, w in weighted.items()}
    return [edge for edge, weight in weights.items() if not isinstance(weight, Real | np.bool_) or float(weight) > 0]


def _from_table(table: pd.DataFrame, states: Collection[str]) -> Iterable[Any]:
    names = list(table.columns)
    if ends := _named_ends(names, states):
        return _with_weight(table, ends)
    # pandas names unnamed columns 0 and 1, which may also be the names of clusters.
    spelled = {} if names in (["0", "1"], ["", "0", "1"]) else _as_states(names, states)
    if len(names) == 2:  # a file without a header has its first edge where the column names would be
        return [*([names] if spelled else []), *table.to_numpy(dtype=object)]
    if len(names) == 3 and not names[0] and not spelled:  # saved with its row numbers
        return table.iloc[:, 1:].to_numpy(dtype=object)
    if not spelled:
        raise ValueError(f"Cannot read edges from a table with the columns {listing(names)}. {FORMS}")
    others = [name for name in names if name not in spelled]
    text = [name for name in others if not all(_weight(as_text(entry)) >= 0 for entry in table[name])]
    label = next((name for name in (*text, *others[: names[0] in others]) if _as_states(table[name], states)), None)
    targets = table.drop(columns=[name for name in others if name in (*text, label, "")]).rename(columns=spelled)
    if label is None and targets.shape[0] != targets.shape[1]:
        raise ValueError(f"The adjacency table has no column that names the state of each row. {FORMS}")
    sources = [as_text(source) for source in (targets.columns if label is None else table[label])]
    targets = targets.rename(columns=_as_states(targets, sources))
    pairs = [
        (source, target)
        for source, row in zip(sources, targets.to_numpy(dtype=object), strict=True)
        for target, entry in zip(targets.columns, row, strict=True)
        if source != target and _marks_edge(as_text(entry), f"{source} → {target}")
    ]
    said = set(words(label or ""))
    return [pair[::-1] for pair in pairs] if said & _TARGETS and not said & _SOURCES else pairs


def _as_states(labels: Iterable[Any], states: Collection[str]) -> dict[str, str]:
    """The labels that name a state, each with the state's own spelling. Case counts only where it must."""
    found = {}
    for label in map(as_text, labels):
        alike = {label} if label in states else {state for state in states if state.lower() == label.lower()}
        if len(alike) == 1:
            found[label] = alike.pop()
    return found


def _named_ends(names: list[str], states: Collection[str]) -> list[str] | None:
    ends = []
    for usual in (_SOURCES, _TARGETS):
        found = [name for name in names if usual & set(words(name)) and name not in states]
        ends.append([name for name in found if name.lower() in usual] or found)
    if not all(ends) or ends[0] == ends[1]:
        return None
    if several := next((found for found in ends if len(found) > 1), None):
        raise ValueError(f"The columns {listing(several)} could each be the same end of an edge. Keep only one.")
    return [found[0] for found in ends]


def _with_weight(table: pd.DataFrame, ends: list[str]) -> Iterable[Any]:
    """The rows of an edge table, without those whose weight is 0."""
    pairs = table[ends].to_numpy(dtype=object)
    others = [name for name in table if name and name not in ends and name != "proposed"]
    weights = [name for name in others if " ".join(words(name)).removesuffix("s").removeprefix("edge ") in _WEIGHTS]
    if not weights:
        for name in [] if "proposed" in table else others:
            if {_weight(entry) for entry in map(as_text, table[name]) if not is_no_value(entry)} == {0, 1}:
                raise ValueError(
                    f"The column {name!r} may say which rows are edges. If so, name it 'weight'; if not, drop it."
                )
        return pairs
    if len(weights) > 1:
        raise ValueError(f"The columns {listing(weights)} could each be the weight of an edge. Keep only one.")
    entries = ["no weight" if entry == "" else as_text(entry) for entry in table[weights[0]]]
    return [
        pair for pair, entry in zip(pairs, entries, strict=True) if _marks_edge(entry, " → ".join(map(as_text, pair)))
    ]


def _weight(entry: str) -> float:
    entry = unicodedata.normalize("NFKC", entry)
    if is_no_value(entry) or entry.lower() in ("false", "none", "no"):
        return 0
    return 1 if entry.lower() in ("true", "yes") else float(pd.to_numeric(entry.replace(",", "."), errors="coerce"))


def _marks_edge(entry: str, place: str) -> bool:
    if not (weight := _weight(entry)) >= 0:
        raise ValueError(f"The table of edges has {entry!r} at {place}. Use 1 for an edge and 0 for none.")
    return weight > 0
