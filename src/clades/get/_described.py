"""The words for meta-clones, and the order of groups and states, for tables and plots."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from .. import _store
from .._describing import Described, describe, state_order
from .._rates.fit import RateFit
from .._rates.model import StateGraph
from .._store import layout
from .._store.experiments import meta_clone_key, stored_mixture, stored_rows
from .._types import Data, Labels


def are_meta_clones(column: str) -> bool:
    """Groups that the user gave have their own names and order."""
    return bool(re.fullmatch(f"{layout.META_CLONE}(_.+)?", column))


def of_fit(fit: RateFit) -> dict[str, str]:
    """Each group's description, in the order of their fates. Groups that the user gave keep their order."""
    described = describe(fit.data, fit.clone_group, len(fit.groups) - 1, fit.graph)
    if not are_meta_clones(fit.groupby):
        described = replace(described, order=np.arange(len(described.order)))
    return _by_name(fit.groups, described)


def of_column(adata: Data, column: str) -> dict[str, str]:
    """The same for the meta-clones of a column. Those of a mixture are described by all the cells that it saw."""
    cells = _store.lineage(adata)
    counts, graph = cells.counts(), _graph(adata, cells.states)
    group, groups = _store.clone_groups(adata, cells, column)
    key = meta_clone_key(adata, column)
    if key is not None and (fit := stored_mixture(adata, key)) and _store.is_subset(adata, (layout.META_CLONES, key)):
        row = stored_rows(fit.data.clones, counts)
        here = (row >= 0) & (group >= 0)
        now = pd.Series(group[here]).groupby(fit.clone_group[row[here]]).first()
        whole = now.reindex(fit.clone_group, fill_value=-1).to_numpy(copy=True)
        whole[row[here]] = group[here]
        counts, group, graph = fit.data, whole, fit.graph
    counts = counts if graph is None else counts.on_states(graph.network.states)
    return _by_name(groups, describe(counts, group, len(groups), graph))


def states_in_order(adata: Data, states: Labels) -> list[str]:
    """These states along the graph, if there is one."""
    graph = _graph(adata, states)
    return list(states) if graph is None else [s for s in graph.network.states[state_order(graph)] if s in states]


def in_order(table: pd.DataFrame, graph: StateGraph, order: list[str]) -> pd.DataFrame:
    """A table with its groups in this ``order``, and its states along the graph."""
    groups, states = pd.Index(order), pd.Index(graph.network.states[state_order(graph)])
    keys = {}
    for name in table:
        if name == "group":
            keys[name] = groups.get_indexer(table[name])
        elif name in ("draw", "sample", "time"):
            keys[name] = pd.factorize(table[name])[0]
        elif name in ("source", "target", "state"):
            keys["is_growth"] = table.get("source", table[name]) == table.get("target", table[name])
            keys[name] = states.get_indexer(table[name])
    return table.iloc[np.lexsort(list(keys.values())[::-1])].reset_index(drop=True)


def _graph(adata: Data, states: Labels) -> StateGraph | None:
    graph = _store.load(adata, layout.STATE_GRAPH, StateGraph) if _store.exists(adata, layout.STATE_GRAPH) else None
    return graph if graph is not None and set(states) <= set(graph.network.states) else None


def _by_name(groups: Labels, described: Described) -> dict[str, str]:
    return {groups[g]: described.words[g] for g in described.order}
