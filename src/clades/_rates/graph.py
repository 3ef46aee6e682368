"""Building a state graph from labels, and checking that it can explain the cells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._checks import as_list, listing, positions, unknown
from .._clones.labels import as_text
from .._types import Bools, Ints
from .model import Network, StateGraph


def build_graph(
    edges: Iterable[tuple[Any, Any]],
    observed: Sequence[str],
    *,
    root: Any = None,
    terminal: Any = None,
    progenitors: Any = None,
    absent: Iterable[tuple[Any, float]] = (),
    unobserved: Any = None,
) -> StateGraph:
    """A checked graph on the ``observed`` states, in their order, then those of ``unobserved`` that edges name.

    Repeated edges count once. An edge from a state to itself is dropped: every state has a net growth rate anyway.
    """
    pairs = [(as_text(source), as_text(target)) for source, target in edges]
    named = dict.fromkeys(label for pair in pairs for label in pair)
    known = dict.fromkeys([*observed, *as_labels(unobserved)])
    for label in named:
        if label not in known:
            raise ValueError(
                f"{unknown('state', label, known)} If it is a real state that no sequenced cell is in, "
                f"pass `unobserved=[{label!r}]` to `cl.pp.state_graph`."
            )
    states = list(dict.fromkeys([*observed, *(label for label in known if label in named)]))
    index = {label: i for i, label in enumerate(states)}
    codes = np.array(sorted({(index[a], index[b]) for a, b in pairs if a != b}), dtype=np.int64).reshape(-1, 2)
    network = Network(np.array(states, dtype=object), codes[:, 0], codes[:, 1])

    is_terminal, is_progenitor = (_flags(states, known, labels) for labels in (terminal, progenitors))
    if (both := is_terminal & is_progenitor).any():
        raise ValueError(f"{listing(network.states[both])} cannot be both in `terminal` and in `progenitors`.")
    restrictions = [(label, time) for state, time in absent for label in _in_graph(states, known, state)]
    restrictions = sorted(set(restrictions))
    graph = StateGraph(
        network=network,
        roots=np.unique(positions("root", as_labels(root), states)) if as_labels(root) else _infer_root(network),
        terminal=is_terminal,
        progenitors=is_progenitor,
        absent_state=np.array([index[label] for label, _ in restrictions], dtype=np.int64),
        absent_time=np.array([time for _, time in restrictions], dtype=float),
    )
    check_graph(graph, states)
    return graph


def check_graph(graph: StateGraph, observed_states: Iterable[str]) -> None:
    """Refuse a graph whose roots cannot reach every state in which cells were seen."""
    states = graph.network.states
    reached = set(states[reachable(graph.network, graph.roots)])
    if lost := [state for state in observed_states if state not in reached]:
        raise ValueError(
            f"No path of the state graph leads from the root {listing(states[graph.roots])} to {listing(lost)}. "
            "In `cl.pp.state_graph`, add an edge into each, or list it in `root` if barcoded cells start there; "
            "or drop its cells."
        )


def reachable(network: Network, starts: Ints) -> Bools:
    """By state: whether cells that start in ``starts`` can get there."""
    reached = np.zeros(len(network.states), dtype=bool)
    reached[starts] = True
    while (leaving := reached[network.source] & ~reached[network.target]).any():
        reached[network.target[leaving]] = True
    return reached


def as_labels(given: Any) -> list[str]:
    """No state, one or several, as labels."""
    return [] if given is None else [as_text(label) for label in as_list(given)]


def _in_graph(states: list[str], known: Iterable[str], given: Any) -> list[str]:
    """The labels that are states of the graph. A known state that has neither cells nor edges needs no prior."""
    positions("state", as_labels(given), known)
    return [label for label in as_labels(given) if label in states]


def _flags(states: list[str], known: Iterable[str], given: Any) -> Bools:
    return np.isin(states, _in_graph(states, known, given))


def _infer_root(network: Network) -> Ints:
    if len(network.states) == 1:
        return np.zeros(1, dtype=np.int64)
    if not network.n_edges:
        raise ValueError(f"`edges` holds no edge between the states {listing(network.states)}.")
    sources = np.setdiff1d(network.source, network.target)
    if len(sources) > 1:
        raise ValueError(
            f"No edge leads into {listing(network.states[sources])}, so no one root reaches every state. "
            "Add the missing edges, or list in `root` every state that barcoded cells start in."
        )
    if not len(sources):
        raise ValueError(
            "The root cannot be inferred, because reversible edges or a cycle lead into every state. "
            f"Pass `root=`, the state that barcoded cells start in: one of {listing(network.states)}."
        )
    return sources
