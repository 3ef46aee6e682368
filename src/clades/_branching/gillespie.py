"""Gillespie's direct method for one clone, event by event.

Rates that vary in time are met exactly by thinning: events are proposed at each rate's highest value over a step of
the grid, and accepted with the chance that brings them down to the rate at that moment.

A state that outgrows ``max_cells`` keeps a random half of its cells, each of which then stands for twice as many.
Expected numbers and flows stay as they were, and time and memory stay bounded however fast a clone grows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from .._types import Bools, Floats, Ints
from .process import DEATH, Process

STEP = 1.0  # events per cell in one step of the grid: few proposals are rejected, and few steps are taken


class Trials(NamedTuple):
    """What happened to each simulated clone."""

    counts: Floats  # trials × times × states
    arrival: Floats  # trials × states: when the first cell appeared, or NaN
    divisions: Ints  # trials × states: divisions between the founder and that cell, or -1
    realised: Bools  # trials × states: whether the state ever held `min_cells`
    capped: Bools  # by trial: whether a state outgrew `max_cells`
    events: Ints  # by trial
    history: Floats  # the first events of the last trial: time, state, the cell's place in that state, target


def run(
    process: Process,
    starts: Ints,
    rng: np.random.Generator,
    *,
    times: Floats | None = None,
    min_cells: int = 1,
    max_cells: int = 1_000_000,
    history: int = 0,
) -> Trials:
    """One clone from each state in ``starts``, with its cells counted at ``times``.

    Without ``times`` only arrival and realisation are wanted, so cells are no longer followed once every state that
    they could give rise to is realised. With ``history``, a trial stops after that many events, and lists them.
    """
    process = process.refined(STEP)
    n, n_states = len(starts), process.n_states
    slot = np.full(len(process.grid), -1)
    if times is not None:
        slot[process.position(times)] = np.arange(len(times))
    trials = Trials(
        counts=np.zeros((n, slot.max() + 1, n_states)),
        arrival=np.full((n, n_states), np.nan),
        divisions=np.full((n, n_states), -1, dtype=np.int32),
        realised=np.zeros((n, n_states), dtype=bool),
        capped=np.zeros(n, dtype=bool),
        events=np.zeros(n, dtype=np.int64),
        history=np.zeros((history, 4)),
    )
    generations = np.empty((n_states, max_cells + 1), dtype=np.int32)
    _run(*process, slot, process.feeds(), starts.astype(np.int64), min_cells, generations, rng, *trials)
    return trials


@njit(cache=True, nogil=True, error_model="numpy")
def _run(
    grid: Floats,
    rates: Floats,
    first: Ints,
    target: Ints,
    slot: Ints,
    feeds: Bools,
    starts: Ints,
    min_cells: int,
    generations: Ints,
    rng: np.random.Generator,
    counts: Floats,
    arrival: Floats,
    divisions: Ints,
    realised: Bools,
    capped: Bools,
    events: Ints,
    history: Floats,
) -> None:
    n_states, max_cells = generations.shape[0], generations.shape[1] - 1
    cells = np.empty(n_states, dtype=np.int64)  # generations[s, :cells[s]] are the divisions behind each
    weight = np.empty(n_states)
    followed = np.empty(n_states, dtype=np.bool_)
    limits = np.empty((n_states, 2), dtype=np.int64)  # the numbers of cells at which a state needs attention
    bound = np.empty(n_states)
    table = np.empty((len(target), 4))
    goes_to = np.empty(len(target), dtype=np.int64)
    load = np.empty(n_states + 1)
    for trial in range(len(starts)):
        for s in range(n_states):
            cells[s], weight[s], followed[s] = s == starts[trial], 1.0, True
        generations[starts[trial], 0] = 0
        now, k = grid[0], 0
        while True:
            for s in range(n_states):
                if cells[s] and divisions[trial, s] < 0:
                    arrival[trial, s], divisions[trial, s] = now, generations[s, 0]
                if cells[s] >= min_cells and not realised[trial, s]:
                    realised[trial, s] = True
                    if not counts.shape[1]:
                        _drop_settled(feeds, realised[trial], followed, cells)
                if cells[s] > max_cells or (weight[s] > 1 and cells[s] < max_cells // 4):
                    capped[trial] = True
                    _reweigh(generations[s], s, cells, weight, rng)
                limits[s, 0] = max_cells // 4 - 1 if weight[s] > 1 and cells[s] >= max_cells // 4 else -1
                limits[s, 1] = 1 if divisions[trial, s] < 0 else max_cells + 1 if realised[trial, s] else min_cells
            if k < len(grid) and now >= grid[k]:
                if slot[k] >= 0:
                    for s in range(n_states):
                        counts[trial, slot[k], s] = cells[s] * weight[s]
                k += 1
            if k == len(grid) or not cells.any() or 0 < len(history) == events[trial]:
                break
            _tabulate(grid, rates, first, target, k, weight, followed, bound, table, goes_to)
            now, events[trial] = _advance(
                now,
                grid[k],
                first,
                goes_to,
                table,
                bound,
                load,
                limits,
                cells,
                generations,
                rng,
                history,
                events[trial],
            )


@njit(cache=True, nogil=True)
def _drop_settled(feeds: Bools, realised: Bools, followed: Bools, cells: Ints) -> None:
    """Stop following the states whose cells can no longer change the outcome."""
    for s in range(len(cells)):
        followed[s] = False
        for later in range(len(cells)):
            followed[s] |= feeds[s, later] and not realised[later]
        cells[s] *= followed[s]


@njit(cache=True, nogil=True)
def _reweigh(generations: Ints, s: int, cells: Ints, weight: Floats, rng: np.random.Generator) -> None:
    """Keep a random half of a full state's cells, or double those of a weighted state that has shrunk."""
    n = cells[s]
    if n == len(generations):
        for i in range(n // 2):
            other = i + int(rng.random() * (n - i))
            generations[i], generations[other] = generations[other], generations[i]
        cells[s] = n // 2 + (n % 2 and rng.random() < 0.5)
        weight[s] *= 2
    else:
        for i in range(n):
            generations[n + i] = generations[i]
        cells[s] = 2 * n
        weight[s] /= 2


@njit(cache=True, nogil=True, error_model="numpy")
def _tabulate(
    grid: Floats,
    rates: Floats,
    first: Ints,
    target: Ints,
    k: int,
    weight: Floats,
    followed: Bools,
    bound: Floats,
    table: Floats,
    goes_to: Ints,
) -> None:
    """Each event's highest rate, rate at the end and slope over step ``k``, and its source's weight in its target."""
    for s in range(len(weight)):
        bound[s] = 0.0
        for event in range(first[s], first[s + 1]):
            to = target[event] if target[event] != DEATH and followed[target[event]] else DEATH
            ratio = 1.0 if to == DEATH else weight[s] / weight[to]
            # A heavy cell feeds a lighter state one light cell at a time, so more often.
            early, late = rates[k - 1, event] * max(ratio, 1.0), rates[k, event] * max(ratio, 1.0)
            table[event, 0], table[event, 1] = max(early, late), late
            table[event, 2], table[event, 3] = (late - early) / (grid[k] - grid[k - 1]), ratio
            goes_to[event] = to
            bound[s] += table[event, 0]


@njit(cache=True, nogil=True, error_model="numpy")
def _advance(
    now: float,
    end: float,
    first: Ints,
    goes_to: Ints,
    table: Floats,
    bound: Floats,
    load: Floats,
    limits: Ints,
    cells: Ints,
    generations: Ints,
    rng: np.random.Generator,
    history: Floats,
    events: int,
) -> tuple[float, int]:
    """Run until ``end``, or until a state reaches one of its ``limits``. Returns the time and the events so far."""
    n_states, total = len(cells), 0.0
    for s in range(n_states):
        load[s] = cells[s] * bound[s]
        total += load[s]
    load[n_states] = np.inf  # catches a draw that rounding has pushed past the last state
    while total > 0:
        now += rng.standard_exponential() / total
        if now >= end:
            break
        # One uniform number picks the state, the cell, the event, and whether that is accepted.
        draw, s = rng.random() * total, 0
        while draw >= load[s]:
            draw -= load[s]
            s += 1
        if s == n_states:
            continue
        cell = min(int(draw / bound[s]), cells[s] - 1)
        draw, event = max(draw - cell * bound[s], 0.0), first[s]
        while draw >= table[event, 0] and event + 1 < first[s + 1]:
            draw -= table[event, 0]
            event += 1
        if draw >= table[event, 1] + table[event, 2] * (now - end):
            continue
        to, ratio, generation = goes_to[event], table[event, 3], generations[s, cell]
        events += 1
        attention = False
        if len(history):
            history[events - 1, 0], history[events - 1, 1] = now, s
            history[events - 1, 2], history[events - 1, 3] = cell, to
            attention = events == len(history)
        if to == s:
            generation += 1
            generations[s, cell] = generation
        elif ratio <= 1 or rng.random() * ratio < 1:
            cells[s] -= 1
            generations[s, cell] = generations[s, cells[s]]
            load[s] = cells[s] * bound[s]
            total -= bound[s]
            attention |= cells[s] == limits[s, 0]
        if to != DEATH and (ratio >= 1 or rng.random() < ratio):
            generations[to, cells[to]] = generation
            cells[to] += 1
            load[to] = cells[to] * bound[to]
            total += bound[to]
            attention |= cells[to] == limits[to, 1]
        if attention:
            return now, events
    return end, events
