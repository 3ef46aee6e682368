from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import pandas as pd

from .. import _store
from .._checks import as_list
from .._clones.edge_tables import edge_pairs
from .._clones.labels import as_text
from .._rates.graph import build_graph
from .._store import layout
from .._types import Data


def state_graph(
    adata: Data,
    *,
    edges: Iterable[Any] | pd.DataFrame | str | PathLike[str] | None = None,
    root: Any = None,
    terminal: Any = None,
    progenitors: Any = None,
    absent: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None = None,
    unobserved: Any = None,
    copy: bool = False,
) -> Data | None:
    """Say which states can turn into which."""
    adata = adata.copy() if copy else adata
    cells = _store.lineage(adata)
    without_cells = [*_categories(adata), *([] if unobserved is None else map(as_text, as_list(unobserved)))]
    if isinstance(edges, str | PathLike):
        from ..io._tables import read_table

        edges = read_table(edges)
    pairs = edge_pairs(edges, [*cells.states, *without_cells])
    graph = build_graph(
        pairs,
        list(cells.states),
        root=root,
        terminal=terminal,
        progenitors=progenitors,
        absent=_restrictions(adata, absent),
        unobserved=without_cells,
    )
    _store.save(adata, layout.STATE_GRAPH, graph, params={"edges": pairs})
    return adata if copy else None


def _categories(adata: Data) -> list[str]:
    states = _store.column(adata, _store.load(adata, layout.SETUP, _store.Setup).state_key)
    return [as_text(label) for label in states.cat.categories] if isinstance(states.dtype, pd.CategoricalDtype) else []


def _restrictions(adata: Data, absent: Any) -> list[tuple[Any, float]]:
    entries = [] if absent is None else as_list(absent.items() if isinstance(absent, Mapping) else absent)
    if any(len(as_list(entry)) != 2 for entry in entries):
        raise ValueError("Give `absent` as `{state: times}`, such as `{'DC': [0, 3]}`, or as (state, time) pairs.")
    return [(states, float(time)) for states, times in entries for time in _store.read_times(adata, times)]
