"""Where the states of a graph stand: in columns from the roots, each near its parents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from .._rates.model import StateGraph
from .._types import Floats, Ints
from ._style import PAGE, SMALL

FONT_SIZE = SMALL
PADDING, COLUMN_GAP, ROW = 0.08, 0.7, 0.38  # inches
BENDS = (0.0, 0.15, -0.15, 0.25, -0.25, 0.35, -0.35, 0.5, -0.5)


@dataclass(frozen=True)
class Placement:
    """Positions in inches, from the top left."""

    xy: Floats  # by state
    ends: Floats  # edges × (start, end) × 2
    bend: Floats  # by edge: the `rad` of matplotlib's arc3
    label_xy: Floats  # by edge
    size: tuple[float, float]


def place(graph: StateGraph) -> Placement:
    """Lay the graph out from left to right. An edge bends around the states in its way, and around its reverse."""
    network = graph.network
    column, parent = columns(graph)
    widths = np.array([max(_width(state), _width("+0.00")) + PADDING for state in network.states])
    row = _rows(parent)
    # A column that fans out widely needs a wider gap, or its arrows lie on top of each other.
    gaps = np.full(column.max() + 1, COLUMN_GAP)
    np.maximum.at(gaps, column[network.source], 0.65 * ROW * np.abs(row[network.source] - row[network.target]))
    gaps[-1] = 0.15
    widest = np.array([widths[column == c].max() for c in range(len(gaps))])
    gaps *= np.clip((PAGE - 0.2 - widest.sum()) / gaps.sum(), 0.65, 1)
    pitch = widest + gaps
    x = (np.cumsum(pitch) - pitch / 2 - gaps / 2 + 0.1)[column]
    xy = np.column_stack([x, -(row + 0.7) * ROW])

    # An arrow joins the facing ends of two boxes, just inside them.
    inward = np.sign(x[network.target] - x[network.source])[:, None] * (1, -1)
    joined = np.column_stack([network.source, network.target])
    ends = xy[joined]
    ends[..., 0] += inward * (widths[joined] / 2 - PADDING)

    pairs = list(zip(network.source, network.target, strict=True))
    edges, along = set(pairs), np.linspace(0, 1, 25)[:, None]
    boxes = np.column_stack([widths / 2 + 0.04, np.full(len(xy), ROW * 0.42)])
    bends, labels = np.zeros(len(pairs)), np.zeros((len(pairs), 2))
    for edge, (a, b) in enumerate(pairs):
        options = [bend for bend in BENDS if bend > 0.3] if (b, a) in edges else list(BENDS)
        curves = [_arc(ends[edge, 0], ends[edge, 1], bend, along) for bend in options]
        inside = [(np.abs(curve[:, None] - xy) < boxes).all(axis=2) for curve in curves]
        best = int(np.argmin([np.delete(hits, [a, b], axis=1).sum() for hits in inside]))
        bends[edge] = options[best]
        labels[edge] = _label_spot(curves[best][~inside[best].any(axis=1)], labels[:edge], curves[best][12])
    return Placement(xy, ends, bends, labels, (pitch.sum() + 0.1, -xy[:, 1].min() + 0.7 * ROW))


def _width(label: str) -> float:
    return text_to_path.get_text_width_height_descent(label, FontProperties(size=FONT_SIZE), ismath=False)[0] / 72


def columns(graph: StateGraph) -> tuple[Ints, Ints]:
    """Each state's longest way from a root, not counting edges that close a cycle, and the state before it there."""
    network = graph.network
    children = [network.target[network.source == state].tolist() for state in range(len(network.states))]
    finished, seen = [], set(graph.roots.tolist())
    stack = graph.roots.tolist()[::-1]
    while stack:
        child = next((c for c in children[stack[-1]] if c not in seen), None)
        if child is None:
            finished.append(stack.pop())
        else:
            seen.add(child)
            stack.append(child)
    column, parent = np.zeros(len(children), dtype=np.int64), np.full(len(children), -1)
    placed = set()
    for state in reversed(finished):
        placed.add(state)
        for child in children[state]:
            if child not in placed and column[child] <= column[state]:
                column[child], parent[child] = column[state] + 1, state
    return column, parent


def _rows(parent: Ints) -> Floats:
    """Leaves one under another, and each other state level with the middle of its children."""
    order, stack = [], np.flatnonzero(parent < 0).tolist()[::-1]
    while stack:
        order.append(stack.pop())
        stack.extend(np.flatnonzero(parent == order[-1]).tolist()[::-1])
    row = np.zeros(len(parent))
    leaves = [state for state in order if state not in parent]
    row[leaves] = np.arange(len(leaves))
    for state in reversed(order):
        if (children := row[parent == state]).size:
            row[state] = (children.min() + children.max()) / 2
    return row


def _arc(start: Floats, end: Floats, bend: float, along: Floats) -> Floats:
    control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
    return (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end


def _label_spot(free: Floats, taken: Floats, middle: Floats) -> Floats:
    """The point of an edge's free stretch, just past its middle if possible, clear of its head and other labels."""
    if not len(free):
        return middle
    clear_of_head = np.linalg.norm(free - free[-1], axis=1) > 0.25
    free = free[clear_of_head] if clear_of_head.any() else free
    free = free[np.argsort(np.abs(np.arange(len(free)) - 0.75 * (len(free) - 1)))]
    clashes = (np.abs(free[:, None] - taken) < (0.3, 0.14)).all(axis=2).sum(axis=1)
    return free[clashes.argmin()]
