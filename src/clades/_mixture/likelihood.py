"""The chances of a set of patterns under given rates, and their derivatives: the recursion's tables and threads."""

from __future__ import annotations

import numpy as np
from scipy.special import exprel

from .._parallel import side_by_side
from .._rates.model import PACE_DEVIATES, PACE_SHARES
from .._types import Floats, Ints
from . import recursion
from .course import Course
from .lattice import Lattice
from .recursion import Results, Tables
from .space import Rates
from .vectors import WIDTH, aligned

WORK_IN_A_TASK = 300_000  # pairs × steps × blocks: under a millisecond, and enough to be worth a thread


def tabulate(course: Course, rates: Rates, chances: Floats, group: Ints, sample: Ints) -> Tables:
    """From rates of groups × types, and the (sequenced, replated) × samples × stops × places ``chances``."""
    n_groups, n_types = rates.weight.shape
    deviates, shares = (PACE_DEVIATES, PACE_SHARES) if rates.spread.any() else (np.zeros(1), np.ones(1))
    in_block = WIDTH // len(deviates)
    slot, point = np.divmod(np.arange(WIDTH), len(deviates))
    of_lane = np.arange(0, n_types, in_block)[:, None] + slot
    is_used, of_lane = (of_lane < n_types) & (slot < in_block), of_lane.clip(max=n_types - 1)

    def by_lane(values: Floats) -> Floats:
        return np.moveaxis(values[:, of_lane], 2, -1)

    n_starts, n_places, n_moves = len(course.starts), course.n_places, course.n_moves
    blocks = aligned(n_groups, len(of_lane), recursion.BLOCK_ROWS + n_starts + in_block)
    blocks[:, :, recursion.WEIGHT] = by_lane(rates.weight) * shares[point] * is_used
    blocks[:, :, [recursion.EDGE_PACE, recursion.GROWTH_PACE]] = pace = np.exp(by_lane(rates.spread) * deviates[point])
    blocks[:, :, recursion.DEVIATE] = deviates[point]
    blocks[:, :, recursion.BLOCK_ROWS : -in_block] = by_lane(rates.initial)
    blocks[:, :, -in_block:] = slot == np.arange(in_block)[:, None]

    values, length = by_lane(course.at_steps(rates.values)), course.length[:, None, None]
    edges = values[..., :n_moves, :] * pace[:, :, None, :1]
    growth, death = np.split(values[..., n_moves:, :] * pace[:, :, None, 1:], 2, axis=-2)
    leaving = (course.source[:n_moves] == np.arange(n_places)[:, None]) @ edges
    stay, move, move_slope = _exponential(-leaving, length / 2)
    mean, lived, lived_slope = _exponential(growth, length)
    division = growth + death
    rows = (stay, move, -length / 2 * stay, -move_slope, mean, division * lived, length * mean)
    steps = aligned(*values.shape[:3], recursion.PLACE_ROWS * n_places + n_moves)
    for row, value in enumerate((*rows, lived + division * lived_slope, lived, growth, death)):
        steps[..., row : recursion.PLACE_ROWS * n_places : recursion.PLACE_ROWS, :] = value
    steps[..., recursion.PLACE_ROWS * n_places :, :] = edges
    return Tables(steps, blocks, chances[0], chances[1], group, sample)


def solve(
    course: Course, lattice: Lattice, tables: Tables, n_types: int, counts: Floats | None, *, in_threads: bool = True
) -> Results:
    """Each pattern's chance by type and, with ``counts``, each batch's gradient."""
    n_batches, n_blocks = len(lattice.unit) * (counts is not None), tables.blocks.shape[1]
    n_out = course.n_knots * (course.n_moves + 2 * course.n_places) + 2 + len(course.starts)
    out = Results(
        np.empty((len(lattice.whole), n_types)),
        np.zeros((n_batches, n_types, n_out)),
        np.zeros((n_batches, 2, *course.is_open.shape)),
    )
    counts = np.zeros(len(lattice.whole)) if counts is None else counts
    n_nodes = np.diff(lattice.first_node)

    def work(thread: int, n_threads: int) -> None:
        batches = np.arange(thread, len(n_nodes), n_threads)
        tape = aligned(recursion.tape_length(course, n_nodes[batches].max(), n_blocks, n_out))
        recursion.solve(course, lattice, tables, counts, batches, tape, out)

    size = lattice.work * len(course.length) * n_blocks
    side_by_side(work, min(len(n_nodes), 1 + in_threads * size // WORK_IN_A_TASK))
    return out


def _exponential(rate: Floats, length: Floats) -> tuple[Floats, Floats, Floats]:
    """``exp(rate × length)``, its integral over the length, and that integral's derivative by the rate."""
    x = (rate * length).clip(max=50)
    end, mean = np.exp(x), exprel(x)
    is_small = np.abs(x) < 1e-4
    return end, length * mean, length**2 * np.where(is_small, 0.5 + x / 3, (end - mean) / (x + is_small))
