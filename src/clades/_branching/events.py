"""The inner loop of the simulator, and the table that it reads.

The loop makes no calls and has one branch that is hard to predict, the choice of the state. That is why waiting times
come from a buffer, uniform numbers from an inlined SplitMix64, and indices are unsigned (numba checks signed ones).
"""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy import uint64

from .._types import Floats, Ints
from .process import DEATH

# A table is states × events × these columns. A uniform number proposes the first event whose UPPER exceeds it, and
# the event is accepted if the number is below ACCEPT + SLOPE × (now - end of the step).
UPPER, ACCEPT, SLOPE, RATIO, TARGET, BOUND = range(6)
COLUMNS = 6


@njit(cache=True, nogil=True, error_model="numpy")
def tabulate(
    grid: Floats, rates: Floats, first: Ints, target: Ints, k: int, weight: Floats, place: Ints, table: Floats, row: int
) -> None:
    """Fill ``table[row]`` for the step that ends at ``grid[k]``. RATIO is a source cell's weight in its target."""
    n_states = len(weight)
    for s in range(n_states):
        bound, n_events = 0.0, first[s + 1] - first[s]
        for i in range(n_events):
            event = first[s] + i
            to = n_states if target[event] == DEATH else target[event]
            ratio = weight[s] / weight[to] if to < n_states and place[to] == to else 1.0
            # A heavy cell feeds a lighter state one light cell at a time, so more often.
            early, late = rates[k - 1, event] * max(ratio, 1.0), rates[k, event] * max(ratio, 1.0)
            table[row, s, i, ACCEPT], table[row, s, i, SLOPE] = bound + late, (late - early) / (grid[k] - grid[k - 1])
            bound += max(early, late)
            table[row, s, i, UPPER], table[row, s, i, RATIO], table[row, s, i, TARGET] = bound, ratio, to
        table[row, s, 0, BOUND] = bound
        for i in range(table.shape[2]):
            for column in (UPPER, ACCEPT, SLOPE):
                table[row, s, i, column] = table[row, s, i, column] / bound if i < n_events else 1.0


@njit(cache=True)
def _bits(seed: uint64) -> tuple[uint64, uint64]:
    seed += uint64(0x9E3779B97F4A7C15)
    bits = (seed ^ (seed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return seed, bits ^ (bits >> uint64(31))


@njit(cache=True)
def _uniform(seed: uint64) -> tuple[uint64, float]:
    seed, bits = _bits(seed)
    return seed, np.int64(bits >> uint64(11)) * 2.0**-53


@njit(cache=True, nogil=True, error_model="numpy")
def advance(
    now: float,
    end: float,
    table: Floats,
    census: Ints,
    load: Floats,
    generations: Ints,
    waits: Floats,
    used: int,
    seed: uint64,
    history: Floats,
    n_events: int,
) -> tuple[float, int, uint64, int]:
    """Run until ``end``, until ``waits`` are used up, or until a state reaches one of its limits.

    The rows of ``census`` hold each state's cells, its lower and upper limit, and where its new cells are put.
    ``generations[s, :cells]`` are the divisions behind each cell. Returns ``now, used, seed, n_events``.
    """
    n_states, total = uint64(len(table)), 0.0
    for s in range(len(table)):
        load[1, s] = table[s, 0, BOUND]
        load[0, s] = census[0, s] * load[1, s]
        total += load[0, s]
    while used < len(waits):
        now += waits[uint64(used)] / total
        used += 1
        if not (total > 0 and now < end):
            return end, used, seed, n_events
        seed, which = _uniform(seed)  # all three come before the branch, so a misprediction does not discard them
        seed, draw = _uniform(seed)
        seed, bits = _bits(seed)
        which, own = which * total, uint64(0)
        while own < n_states and which >= load[0, own]:
            which -= load[0, own]
            own += uint64(1)
        if own == n_states:  # rounding has left the total a little high
            continue

        event = uint64(draw >= table[own, 0, UPPER]) + uint64(draw >= table[own, 1, UPPER])
        event += uint64(draw >= table[own, 2, UPPER])
        while draw >= table[own, event, UPPER]:
            event += uint64(1)
        if draw >= table[own, event, ACCEPT] + table[own, event, SLOPE] * (now - end):
            continue
        cells = census[0, own]
        cell = ((bits >> uint64(24)) * uint64(cells)) >> uint64(40)
        to = uint64(np.int64(table[own, event, TARGET]))
        n_events += 1
        if len(history):
            history[n_events - 1, 0], history[n_events - 1, 1] = now, own
            history[n_events - 1, 2], history[n_events - 1, 3] = cell, DEATH if to == n_states else np.int64(to)

        divides = to == own
        stays, to = divides, uint64(census[3, to])
        if table[own, event, RATIO] != 1:
            seed, draw = _uniform(seed)
            stays = draw * table[own, event, RATIO] >= 1
            to = to if draw < table[own, event, RATIO] else n_states
        generation = generations[own, cell] + divides
        last = generations[own, uint64(cells - 1)]
        generations[own, cell] = last + (generation - last) * stays
        cells -= 1 - stays
        census[0, own], load[0, own] = cells, cells * load[1, own]

        arrived = census[0, to]
        generations[to, uint64(arrived)] = generation
        arrived += to != n_states
        census[0, to], load[0, to] = arrived, arrived * load[1, to]
        total += load[1, to] - load[1, own] * (1 - stays)
        if (cells == census[1, own]) | (arrived == census[2, to]) | (n_events == len(history)):
            break
    return now, used, seed, n_events
