"""One simulated clone as a tree."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._types import Labels
from . import gillespie
from .process import DEATH, Process


def grow(process: Process, states: Labels, start: int, max_events: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each stretch of a cell's life in one state, parents first, up to the last of ``max_events``."""
    trial = gillespie.run(
        process, np.array([start]), rng, times=process.grid[-1:], max_cells=max_events + 1, history=max_events
    )
    history = trial.history[: trial.events[0]]
    end = history[-1, 0] if len(history) == max_events else process.grid[-1]
    rows: list[dict] = []
    living: list[list[int]] = [[] for _ in states]  # kept in the order in which the simulator keeps its cells

    def add(parent: int, state: int, time: float, divisions: int) -> int:
        row = {"node": len(rows), "parent": parent, "state": states[state], "start": time, "end": end}
        rows.append(row | {"event": "alive", "divisions": divisions})
        return len(rows) - 1

    living[start].append(add(-1, start, process.grid[0], 0))
    for time, (state, place, target) in zip(history[:, 0], history[:, 1:].astype(int), strict=True):
        node = living[state][place]
        event = "division" if target == state else "death" if target == DEATH else "differentiation"
        rows[node] |= {"end": time, "event": event}
        divisions = rows[node]["divisions"] + int(target == state)
        if target == state:
            living[state][place] = add(node, state, time, divisions)
        else:
            living[state][place] = living[state][-1]
            living[state].pop()
        if target != DEATH:
            living[target].append(add(node, target, time, divisions))
    return pd.DataFrame(rows)


def children(tree: pd.DataFrame) -> list[list[int]]:
    """The nodes below each node."""
    below: list[list[int]] = [[] for _ in range(len(tree))]
    for node, parent in enumerate(tree["parent"]):
        if parent >= 0:
            below[parent].append(node)
    return below


def to_newick(tree: pd.DataFrame) -> str:
    """The tree as Newick text. Nodes are named ``'state_node'``, and branch lengths are times."""
    below = children(tree)
    text: dict[int, str] = {}
    for row in tree.iloc[::-1].itertuples():
        name = f"{row.state}_{row.node}".replace("'", "''")
        inner = ",".join(text.pop(child) for child in below[row.node])
        text[row.node] = (f"({inner})" if inner else "") + f"'{name}':{row.end - row.start:.6g}"
    return text[0] + ";"
