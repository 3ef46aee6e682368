"""The words for meta-clones, and the order of groups and states, for tables and plots."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._describing import Described, describe, state_order
from .._rates.fit import RateFit
from .._rates.model import StateGraph
from .._store import layout
from .._store.experiments import meta_clone_key, stored_mixture, stored_rows
from .._store.fits import stored_fit
from .._types import Data, Labels

DESCRIBED = {"group": "description", "meta_clone": "description", "group1": "description1", "group2": "description2"}
STATES = ("state", "start", "source", "target", "fate", "state1", "state2")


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
    """The same for the meta-clones of a column. In a subset, they are described by all the cells that a fit saw."""
    cells = _store.lineage(adata)
    counts, graph = cells.counts(), _graph(adata, cells.states)
    group, groups = _store.clone_groups(adata, cells, column)
    if (fit := _fit_to_more_cells(adata, column)) is not None:
        row = stored_rows(fit.data.clones, counts)
        here = (row >= 0) & (group >= 0)
        now = pd.Series(group[here]).groupby(fit.clone_group[row[here]]).first()
        whole = now.reindex(fit.clone_group, fill_value=-1).to_numpy(copy=True)
        whole[row[here]] = group[here]
        counts, group, graph = fit.data, whole, fit.graph
    counts = counts if graph is None else counts.on_states(graph.network.states)
    return _by_name(groups, describe(counts, group, len(groups), graph))


def named(group: str, words: str) -> str:
    """A meta-clone's number with its description. One that the user has named needs none."""
    return f"{group}: {words}" if words and group.isdigit() else group


def states_in_order(adata: Data, states: Labels) -> list[str]:
    """These states along the graph, if there is one."""
    graph = _graph(adata, states)
    return (
        list(dict.fromkeys(states))
        if graph is None
        else [s for s in graph.network.states[state_order(graph)] if s in states]
    )


@dataclass(frozen=True)
class Order:
    """How tables list states and groups. Only meta-clones have ``words``; other groups stay as they are."""

    states: list[str]
    words: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_fit(cls, fit: RateFit) -> Order:
        words = of_fit(fit) | {fit.groups[-1]: "all cells"} if are_meta_clones(fit.groupby) else {}
        return cls(list(fit.network.states[state_order(fit.graph)]), words)

    @classmethod
    def of_states(cls, adata: Data, states: Labels) -> Order:
        return cls(states_in_order(adata, states))

    @classmethod
    def of_groups(cls, adata: Data, column: str | None, states: Any = ()) -> Order:
        is_described = column is not None and are_meta_clones(column) and _store.has_column(adata, column)
        return cls(states_in_order(adata, states), of_column(adata, str(column)) if is_described else {})

    def rows(self, table: pd.DataFrame, by: str) -> pd.DataFrame:
        """The table in order, with the descriptions. ``by`` names the columns in which it is nested, outermost first.

        Groups go by fate, states along the graph, and edges before growth. Other columns keep their order.
        """
        keys = []
        for name in (name for name in by.split() if name in table):
            if name == "source":
                keys.append((table["source"] == table["target"]).to_numpy())
            codes, labels = pd.factorize(table[name])
            if known := list(self.words) if name in DESCRIBED else self.states if name in STATES else []:
                keys.append(pd.Index(known).get_indexer(labels)[codes] % (len(known) + 1))  # the unknown come last
            else:
                keys.append(np.diff(codes, prepend=codes[:1]).astype(bool).cumsum())
        table = table.iloc[np.lexsort(keys[::-1])].reset_index(drop=True)
        named = [name for name in DESCRIBED if name in table and self.words]
        return table.assign(**{DESCRIBED[name]: table[name].map(self.words) for name in named})


def _fit_to_more_cells(adata: Data, column: str) -> RateFit | None:
    key = meta_clone_key(adata, column)
    if key is not None and _store.is_subset(adata, (layout.META_CLONES, key)) and (fit := stored_mixture(adata, key)):
        return fit
    keys = (key for key in _store.keys(adata, layout.RATES) if _store.is_subset(adata, (layout.RATES, key)))
    return next((fit for key in keys if (fit := stored_fit(adata, key)).groupby == column), None)


def _graph(adata: Data, states: Labels) -> StateGraph | None:
    graph = _store.load(adata, layout.STATE_GRAPH, StateGraph) if _store.exists(adata, layout.STATE_GRAPH) else None
    return graph if graph is not None and set(states) <= set(graph.network.states) else None


def _by_name(groups: Labels, described: Described) -> dict[str, str]:
    return {groups[g]: described.words[g] for g in described.order}
