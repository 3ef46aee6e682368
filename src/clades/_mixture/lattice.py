"""The parts of patterns, and the ways in which two parts make a third, as the arrays that the recursion walks.

A node is a part of a pattern together with a place that can give rise to it. The patterns of a batch share their
nodes. Within a batch, nodes are ordered by place; then the empty part comes first, parts with earlier cells come
later, and among equals the small come before the large. So a node needs only nodes before it, and those that matter
in an interval are the first of their place.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from .._types import Bools, Floats, Ints
from .course import Course
from .patterns import NO_CELL, Patterns

NOT_SINGLE, ANY_STOP = -1, -2


class Lattice(NamedTuple):
    """Nodes are numbered within their batch."""

    unit: Ints  # by batch
    kept: Floats  # by batch
    first_pattern: Ints  # by batch, and one past the last
    first_node: Ints  # likewise
    of_place: Ints  # batches × (places + 1): each place's first node
    active: Ints  # batches × (intervals + 1) × places: how many of its nodes matter
    single: Ints  # by node: the stop, if its part is one cell of its own place
    first_pair: Ints  # by node, and one past the last
    pairs: Ints  # pairs × 2: nodes whose parts, neither empty, add up to the node's
    first_link: Ints  # batches × edges
    links: Ints  # for each node of an edge's target, the node of the same part at its source
    whole: Ints  # patterns × starts: the node of the whole pattern, or -1
    is_filter: bool  # whether the answer is the chance of more cells than the pattern has

    def of_batches(self, start: int, stop: int) -> Lattice:
        """Some batches, as views."""
        first_pattern, own = self.first_pattern[start : stop + 1], slice(start, stop)
        return self._replace(
            first_pattern=first_pattern - first_pattern[0],
            first_node=self.first_node[start : stop + 1],
            whole=self.whole[first_pattern[0] : first_pattern[-1]],
            **{name: getattr(self, name)[own] for name in ("unit", "kept", "of_place", "active", "first_link")},
        )

    @property
    def work(self) -> int:
        """Of one step of the recursion, in pairs."""
        return len(self.pairs) + 5 * len(self.single)


def of_patterns(course: Course, patterns: Patterns, n_parts: int) -> Lattice:
    """Neighbouring patterns of one unit and one ``q`` share a batch, until they have about ``n_parts`` together."""
    filled = np.cumsum((_runs(patterns.cells)[1] + 1).prod(axis=1)) // n_parts
    opens = np.append(True, np.diff([patterns.unit, patterns.kept, filled]).any(axis=0))
    return _build(course, patterns.cells, opens, patterns.unit, patterns.kept, is_filter=False)


def of_filter(course: Course, n_units: int, smallest: int) -> Lattice:
    """For each unit, a batch that gives the chance of at least ``smallest`` cells, of any stop and place."""
    cells = np.full((n_units, smallest), course.is_open.size)
    cells[:, -1] = NO_CELL
    return _build(course, cells, np.ones(n_units, dtype=bool), np.arange(n_units), np.ones(n_units), is_filter=True)


def n_pairs(cells: Ints) -> Floats:
    """By pattern: the ways to cut its parts in two, which set its cost."""
    copies = _runs(cells)[1]
    return ((copies + 1) * (copies + 2) / 2).prod(axis=1)


class _Parts(NamedTuple):
    batch: Ints
    size: Ints
    earliest: Ints  # stop
    lone: Ints  # its cell, if it has one
    makers: Bools  # parts × places
    first_pair: Ints
    n_pairs: Ints
    pairs: Ints  # of parts
    whole: Ints  # by pattern


def _build(course: Course, cells: Ints, opens: Bools, unit: Ints, kept: Floats, *, is_filter: bool) -> Lattice:
    (n_stops, n_places), n_batches = course.is_open.shape, int(opens.sum())
    batch_of_pattern = np.cumsum(opens) - 1
    parts = _parts(course, cells, batch_of_pattern)
    part, place = np.nonzero(parts.makers)
    run = parts.batch[part] * n_places + place
    order = np.argsort((run * n_stops - parts.earliest[part]) * (cells.shape[1] + 1) + parts.size[part], kind="stable")
    part, place, run = part[order], place[order], run[order]
    bounds = np.searchsorted(run, np.arange(n_batches * n_places + 1))
    first_node = bounds[::n_places]
    node_of = np.full(parts.makers.shape, -1, dtype=np.int32)
    node_of[part, place] = np.arange(len(part)) - first_node[parts.batch[part]]

    starting = np.bincount(run * (n_stops + 1) + parts.earliest[part], minlength=(len(bounds) - 1) * (n_stops + 1))
    active = starting.reshape(n_batches, n_places, -1)[..., ::-1].cumsum(axis=2)[..., ::-1].transpose(0, 2, 1)
    lone = parts.lone[part]
    single = np.where((lone >= 0) & (lone % n_places == place), lone // n_places, NOT_SINGLE)
    n_cuts = parts.n_pairs[part]
    halves = parts.pairs[_ranges(parts.first_pair[part], n_cuts)]
    of_target = (np.arange(n_batches)[:, None] * n_places + course.target).ravel()
    n_links = np.diff(bounds)[of_target]
    linked = part[_ranges(bounds[of_target], n_links)]
    return Lattice(
        unit=unit[opens].astype(np.int64),
        kept=kept[opens],
        first_pattern=np.append(np.flatnonzero(opens), len(opens)),
        first_node=first_node.copy(),
        of_place=np.column_stack([bounds[:-1].reshape(n_batches, -1), first_node[1:]]) - first_node[:-1, None],
        active=np.ascontiguousarray(active * np.vstack([course.is_open, np.zeros(n_places, dtype=bool)])),
        single=np.where(lone == course.is_open.size, ANY_STOP, single).astype(np.int32),
        first_pair=np.append(0, np.cumsum(n_cuts)),
        pairs=node_of.ravel()[halves * n_places + np.repeat(place.astype(np.int32), n_cuts)[:, None]],
        first_link=(np.cumsum(n_links) - n_links).reshape(n_batches, len(course.target)),
        links=node_of[linked, np.repeat(np.tile(course.source, n_batches), n_links)],
        whole=np.ascontiguousarray(node_of[parts.whole][:, course.starts]),
        is_filter=is_filter,
    )


def _parts(course: Course, cells: Ints, batch: Ints) -> _Parts:
    """The distinct parts of each batch. A part is known by the sum of random names of its batch and its cells."""
    n_stops, n_places = course.is_open.shape
    any_cell = course.is_open.size
    names = np.random.default_rng(0).integers(2**64, size=any_cell + 1 + batch[-1] + 1, dtype=np.uint64)
    kinds, copies = _runs(cells)
    shapes, shape_of = np.unique(copies, axis=0, return_inverse=True)
    members = [np.flatnonzero(shape_of == i) for i in range(len(shapes))]
    templates = [_template(tuple(shape[shape > 0].tolist())) for shape in shapes]
    keys = [
        (names[kinds[rows, : digits.shape[1]]] @ digits.T.astype(np.uint64) + names[any_cell + 1 + batch[rows], None])
        for rows, (digits, _, _) in zip(members, templates, strict=True)
    ]
    _, first, part_of = np.unique(np.concatenate([k.ravel() for k in keys]), return_index=True, return_inverse=True)
    is_first = np.zeros(len(part_of), dtype=bool)
    is_first[first] = True
    number = (np.cumsum(is_first, dtype=np.int32) - 1)[first][part_of]  # parts in the order in which they appear

    stop_of = np.append(np.arange(any_cell) // n_places, n_stops - 1)
    maker = np.vstack([np.tile(course.reach().T, (n_stops, 1)), np.ones(n_places, dtype=bool)])
    whole, found, offset = np.empty(len(cells), dtype=np.int64), [], 0
    for rows, key, (digits, first_cut, cuts) in zip(members, keys, templates, strict=True):
        own = slice(offset, offset := offset + key.size)
        ids = number[own].reshape(key.shape)
        whole[rows] = ids[:, -1]
        row, index = np.nonzero(is_first[own].reshape(key.shape))
        kind, has = kinds[rows[row], : digits.shape[1]], digits[index] > 0
        size, n_cuts = digits.sum(axis=1)[index], np.diff(first_cut)[index]
        found.append(
            (
                batch[rows[row]],
                size,
                np.where(has, stop_of[kind], n_stops - 1).min(axis=1, initial=n_stops - 1),
                np.where(size == 1, (kind * has).sum(axis=1), NO_CELL),
                (maker[kind] | ~has[..., None]).all(axis=1),
                n_cuts,
                ids.ravel()[cuts[_ranges(first_cut[index], n_cuts)] + np.repeat(row * len(digits), n_cuts)[:, None]],
            )
        )
    of_batch, size, earliest, lone, makers, n_cuts, pairs = map(np.concatenate, zip(*found, strict=True))
    return _Parts(of_batch, size, earliest, lone, makers, np.cumsum(n_cuts) - n_cuts, n_cuts, pairs, whole)


def _runs(cells: Ints) -> tuple[Ints, Ints]:
    """Each pattern's different cells and their copies, the most frequent first."""
    same = cells[:, :, None] == cells[:, None, :]
    copies = same.sum(axis=2) * (same.argmax(axis=2) == np.arange(cells.shape[1])) * (cells != NO_CELL)
    order = np.argsort(-copies, axis=1, kind="stable")
    return np.take_along_axis(cells, order, axis=1), np.take_along_axis(copies, order, axis=1)


@cache
def _template(copies: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """The parts of any pattern with these copies, as parts × cells; and each part's cuts into two."""
    digits = np.array(list(np.ndindex(*(n + 1 for n in copies))), dtype=np.int64)
    part, left = np.nonzero((digits[:, None] >= digits[None]).all(axis=2))
    part, left = (index[(left > 0) & (left < part)] for index in (part, left))
    return digits, np.searchsorted(part, np.arange(len(digits) + 1)), np.column_stack([left, part - left])


def _ranges(first: Ints, length: Ints) -> Ints:
    """The ranges that begin at ``first``, one after another."""
    return np.repeat(first - (np.cumsum(length) - length), length) + np.arange(length.sum())
