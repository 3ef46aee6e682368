"""The chance of each pattern, solved backward in time, and its gradient, solved forward again.

A node holds the chance that one cell of its place leaves exactly its part; the node of the empty part holds the chance
of leaving anything at all. A step of time is half a step of differentiation, a whole one of division and death, and the
other half. Each is solved exactly, and is itself a branching process, so nothing cancels or goes negative.

Every stage writes a new row of the tape, which the gradient reads in reverse. tests/mixture/plain.py has the same
method in a form that is easier to read.
"""

from __future__ import annotations

from typing import NamedTuple

from numba import njit

from .._types import Floats, Ints
from .course import Course
from .lattice import ANY_STOP, Lattice
from .vectors import add, load, store, total, zero

# A step's table has these rows for each place, then each edge's rate. With K the rate of leaving, STAY is the chance of
# not leaving in half a step, and MOVE that of leaving, over K. MEAN is a cell's mean progeny, and CLUMP the mean less
# one of those that leave any. The rest are derivatives.
STAY, MOVE, STAY_BY_K, MOVE_BY_K, MEAN, CLUMP, MEAN_BY_GROWTH, CLUMP_BY_GROWTH, CLUMP_BY_DEATH, GROWTH, DEATH = range(
    11
)
PLACE_ROWS = 11
# A block's own rows. The founders' share in each starting place follows, then a mask of each type's lanes.
WEIGHT, EDGE_PACE, GROWTH_PACE, DEVIATE, BLOCK_ROWS = range(5)
FLOOR = 1e-200  # the chance of a pattern that no founder can give


class Tables(NamedTuple):
    """The processes of each group. A lane is one type at one pace, and a block is a vector of lanes."""

    steps: Floats  # groups × blocks × steps × rows × lanes
    blocks: Floats  # groups × blocks × rows × lanes
    sequenced: Floats  # samples × stops × places
    replated: Floats
    group: Ints  # by unit
    sample: Ints


class Results(NamedTuple):
    """Gradients are those of each batch's sum of ``counts`` × log chance."""

    chances: Floats  # patterns × types, times the type's weight
    by_type: Floats  # batches × types × (knots × rates, the spread of pace in edges and in growth, starting places)
    by_dish: Floats  # batches × (sequenced, replated) × stops × places


@njit(cache=True, nogil=True, error_model="numpy")
def solve(
    course: Course, lattice: Lattice, tables: Tables, counts: Floats, batches: Ints, tape: Floats, out: Results
) -> None:
    """Fill ``out`` for some batches; without rows in its gradients, only the chances. See ``tape_length``."""
    n_blocks, n_rows = tables.blocks.shape[1], tables.blocks.shape[2]
    n_starts, n_types, n_out = len(course.starts), out.by_type.shape[1], out.by_type.shape[2]
    in_block = n_rows - BLOCK_ROWS - n_starts
    depth = 3 * len(course.length) + len(course.is_open)
    for batch in batches:
        n = lattice.first_node[batch + 1] - lattice.first_node[batch]
        first_block = tables.group[lattice.unit[batch]] * n_blocks
        bar = n_blocks * depth * n
        sums = bar + 2 * n
        for block in range(n_blocks):
            _chances(course, lattice, tables, batch, first_block + block, tape, block * depth * n)
        for phase in range(1 + (len(out.by_type) > 0)):
            for block in range(n_blocks):
                rows, last = (first_block + block) * n_rows, ((block + 1) * depth - 1) * n
                masks, types = rows + BLOCK_ROWS + n_starts, min(in_block, n_types - block * in_block)
                for i in range(bar, (sums + n_out) * phase):
                    store(tape, i, 0.0)
                for pattern in range(lattice.first_pattern[batch], lattice.first_pattern[batch + 1]):
                    weight, value, chance = load(tables.blocks, rows + WEIGHT), zero(), FLOOR
                    for k in range(n_types * phase):
                        chance += out.chances[pattern, k]
                    seed = weight * (counts[pattern] / chance)
                    for start in range(n_starts):
                        node, share = lattice.whole[pattern, start], load(tables.blocks, rows + BLOCK_ROWS + start)
                        first = lattice.of_place[batch, course.starts[start]] if lattice.is_filter else max(node, 0)
                        for i in range(first, node + 1):
                            sign = 1.0 if i == first else -1.0
                            value = value + share * load(tape, last + i) * sign
                            if phase:
                                add(tape, bar + i, seed * share * sign)
                                add(tape, sums + n_out - n_starts + start, seed * load(tape, last + i) * sign)
                    for k in range(types * (1 - phase)):
                        mask = load(tables.blocks, masks + k)
                        out.chances[pattern, block * in_block + k] = total(value * weight * mask)
                if phase:
                    _gradient(course, lattice, tables, batch, first_block + block, tape, last, bar, out.by_dish)
                    for k in range(types):
                        mask = load(tables.blocks, masks + k)
                        for i in range(n_out):
                            out.by_type[batch, block * in_block + k, i] = total(load(tape, sums + i) * mask)


def tape_length(course: Course, n_nodes: int, n_blocks: int, n_out: int) -> int:
    """The vectors that ``solve`` needs for a batch."""
    depth = 3 * len(course.length) + len(course.is_open)
    return (n_blocks * depth + 2) * n_nodes + n_out + course.n_places + course.n_moves


@njit(cache=True, nogil=True, error_model="numpy")
def _chances(course: Course, lattice: Lattice, tables: Tables, batch: int, block: int, tape: Floats, now: int) -> None:
    """Write one block's rows of the tape, from ``now`` on."""
    n_places, n_moves, steps = len(course.order), len(course.exits), tables.steps
    base, sample = lattice.first_node[batch], tables.sample[lattice.unit[batch]]
    n, of_place, active = lattice.first_node[batch + 1] - base, lattice.of_place, lattice.active
    pairs, links = lattice.pairs, lattice.links
    for stop in range(len(course.is_open) - 1, -1, -1):
        for s in range(n_places):
            first, carried = of_place[batch, s], active[batch, stop + 1, s]
            seen, kept = tables.sequenced[sample, stop, s] * lattice.kept[batch], tables.replated[sample, stop, s]
            for i in range(active[batch, stop, s]):
                single = lattice.single[base + first + i]
                value = zero() + (seen if i == 0 or single in (stop, ANY_STOP) else 0.0)
                store(tape, now + first + i, value + load(tape, now - n + first + i) * kept if i < carried else value)
        for e in range(n_moves, len(course.source)):
            s, t, link = course.source[e], course.target[e], lattice.first_link[batch, e]
            kept = tables.replated[sample, stop, s] * course.share[e - n_moves]
            for i in range(active[batch, stop + 1, t] * course.is_open[stop, s]):
                add(tape, now + links[link + i], load(tape, now - n + of_place[batch, t] + i) * kept)
        now += n

        for stage in range(3 * course.first_step[stop + 1] - 1, 3 * course.first_step[stop] - 1, -1):
            table, before = (block * steps.shape[2] + stage // 3) * steps.shape[3], now - n
            for turn in range(n_places):
                s = course.order[turn if stage % 3 else n_places - 1 - turn]
                first, last, row = (
                    of_place[batch, s],
                    of_place[batch, s] + active[batch, stop, s],
                    table + PLACE_ROWS * s,
                )
                if first == last:
                    continue
                if stage % 3 == 1:
                    mean, clump, any_ = load(steps, row + MEAN), load(steps, row + CLUMP), load(tape, before + first)
                    damp = 1.0 / (1.0 + clump * any_)
                    store(tape, now + first, mean * any_ * damp)
                    alone, joined = mean * damp * damp, clump * damp
                    for i in range(first + 1, last):
                        both = zero()
                        for p in range(lattice.first_pair[base + i], lattice.first_pair[base + i + 1]):
                            both = both + load(tape, before + pairs[p, 0]) * load(tape, now + pairs[p, 1])
                        store(tape, now + i, alone * load(tape, before + i) + joined * both)
                    continue
                stay = load(steps, row + STAY)
                for i in range(first, last):
                    store(tape, now + i, stay * load(tape, before + i))
                for x in range(course.first_exit[s], course.first_exit[s + 1]):
                    e = course.exits[x]
                    t, link = course.target[e], lattice.first_link[batch, e]
                    move = load(steps, row + MOVE) * load(steps, table + PLACE_ROWS * n_places + e)
                    theirs = of_place[batch, t] + (
                        now if (course.rank[t] < course.rank[s]) == (stage % 3 > 0) else before
                    )
                    for i in range(active[batch, stop, t]):
                        add(tape, now + links[link + i], move * load(tape, theirs + i))
            now += n


@njit(cache=True, nogil=True, error_model="numpy")
def _gradient(
    course: Course,
    lattice: Lattice,
    tables: Tables,
    batch: int,
    block: int,
    tape: Floats,
    now: int,
    bar: int,
    by_dish: Floats,
) -> None:
    """Carry the derivatives by the last row, ``now``, which stand at ``bar``, back to the rates and the sampling."""
    n_places, n_moves, steps = len(course.order), len(course.exits), tables.steps
    base, sample = lattice.first_node[batch], tables.sample[lattice.unit[batch]]
    n, of_place, active = lattice.first_node[batch + 1] - base, lattice.of_place, lattice.active
    pairs, links = lattice.pairs, lattice.links
    n_rates, rows = n_moves + 2 * n_places, block * tables.blocks.shape[2]
    spare, sums = bar + n, bar + 2 * n
    by_edge = sums + course.n_knots * n_rates + 2 + len(course.starts)
    edge_pace, growth_pace = load(tables.blocks, rows + EDGE_PACE), load(tables.blocks, rows + GROWTH_PACE)
    by_edge_pace, by_growth_pace = zero(), zero()
    for stop in range(len(course.is_open)):
        for stage in range(3 * course.first_step[stop], 3 * course.first_step[stop + 1]):
            table, before = (block * steps.shape[2] + stage // 3) * steps.shape[3], now - n
            knot, onward = course.knot[stage // 3], course.onward[stage // 3]
            early, late = sums + knot * n_rates, sums + min(knot + 1, course.n_knots - 1) * n_rates
            for turn in range(n_places):
                s = course.order[n_places - 1 - turn if stage % 3 else turn]
                first, last, row = (
                    of_place[batch, s],
                    of_place[batch, s] + active[batch, stop, s],
                    table + PLACE_ROWS * s,
                )
                if first == last:
                    continue
                if stage % 3 == 1:
                    mean, clump, any_ = load(steps, row + MEAN), load(steps, row + CLUMP), load(tape, before + first)
                    damp = 1.0 / (1.0 + clump * any_)
                    alone, joined = mean * damp * damp, clump * damp
                    by_alone, by_joined = zero(), zero()
                    for i in range(last - 1, first, -1):
                        own, both = load(tape, bar + i), zero()
                        scaled = own * joined
                        for p in range(lattice.first_pair[base + i], lattice.first_pair[base + i + 1]):
                            left, right = load(tape, before + pairs[p, 0]), load(tape, now + pairs[p, 1])
                            add(tape, spare + pairs[p, 0], scaled * right)
                            add(tape, bar + pairs[p, 1], scaled * left)
                            both = both + left * right
                        by_alone, by_joined = by_alone + own * load(tape, before + i), by_joined + own * both
                        store(tape, bar + i, own * alone + load(tape, spare + i))
                        store(tape, spare + i, 0.0)
                    by_any = load(tape, bar + first)
                    by_mean = damp * (by_alone * damp + by_any * any_)
                    by_damp = (mean * (2.0 * damp * by_alone + by_any * any_) + clump * by_joined) * damp * damp
                    by_clump = by_joined * damp - by_damp * any_
                    store(tape, bar + first, by_any * mean * damp - by_damp * clump)
                    growth = by_mean * load(steps, row + MEAN_BY_GROWTH) + by_clump * load(steps, row + CLUMP_BY_GROWTH)
                    death = by_clump * load(steps, row + CLUMP_BY_DEATH)
                    by_growth_pace = (
                        by_growth_pace + growth * load(steps, row + GROWTH) + death * load(steps, row + DEATH)
                    )
                    for rate, value in ((n_moves + s, growth), (n_moves + n_places + s, death)):
                        add(tape, early + rate, value * growth_pace * (1 - onward))
                        add(tape, late + rate, value * growth_pace * onward)
                    continue
                if course.first_exit[s] == course.first_exit[s + 1]:
                    continue
                stay, by_stay, by_move = load(steps, row + STAY), zero(), zero()
                for x in range(course.first_exit[s], course.first_exit[s + 1]):
                    e = course.exits[x]
                    t, link = course.target[e], lattice.first_link[batch, e]
                    speed = load(steps, table + PLACE_ROWS * n_places + e)
                    move, flow = load(steps, row + MOVE) * speed, zero()
                    theirs = of_place[batch, t] + (
                        now if (course.rank[t] < course.rank[s]) == (stage % 3 > 0) else before
                    )
                    for i in range(active[batch, stop, t]):
                        own = load(tape, bar + links[link + i])
                        flow = flow + own * load(tape, theirs + i)
                        add(tape, bar + of_place[batch, t] + i, move * own)
                    store(tape, by_edge + e, flow * load(steps, row + MOVE))
                    by_move = by_move + flow * speed
                for i in range(first, last):
                    by_stay = by_stay + load(tape, bar + i) * load(tape, before + i)
                    store(tape, bar + i, stay * load(tape, bar + i))
                by_leaving = by_stay * load(steps, row + STAY_BY_K) + by_move * load(steps, row + MOVE_BY_K)
                for x in range(course.first_exit[s], course.first_exit[s + 1]):
                    e = course.exits[x]
                    value = load(tape, by_edge + e) + by_leaving
                    by_edge_pace = by_edge_pace + value * load(steps, table + PLACE_ROWS * n_places + e)
                    add(tape, early + e, value * edge_pace * (1 - onward))
                    add(tape, late + e, value * edge_pace * onward)
            now -= n

        for e in range(n_moves, len(course.source)):
            s, t, link = course.source[e], course.target[e], lattice.first_link[batch, e]
            share, by_kept = course.share[e - n_moves], zero()
            for i in range(active[batch, stop + 1, t] * course.is_open[stop, s]):
                own = load(tape, bar + links[link + i]) * share
                by_kept = by_kept + own * load(tape, now - n + of_place[batch, t] + i)
                store(tape, bar + of_place[batch, t] + i, own * tables.replated[sample, stop, s])
            by_dish[batch, 1, stop, s] += total(by_kept)
        for s in range(n_places):
            first, by_seen, by_kept = of_place[batch, s], zero(), zero()
            for i in range(active[batch, stop, s]):
                own, single = load(tape, bar + first + i), lattice.single[base + first + i]
                if i == 0 or single in (stop, ANY_STOP):
                    by_seen = by_seen + own
                if i < active[batch, stop + 1, s]:
                    by_kept = by_kept + own * load(tape, now - n + first + i)
                    store(tape, bar + first + i, own * tables.replated[sample, stop, s])
            by_dish[batch, 0, stop, s] += total(by_seen) * lattice.kept[batch]
            by_dish[batch, 1, stop, s] += total(by_kept)
        now -= n
    deviate = load(tables.blocks, rows + DEVIATE)
    store(tape, sums + course.n_knots * n_rates, by_edge_pace * deviate)
    store(tape, sums + course.n_knots * n_rates + 1, by_growth_pace * deviate)
