"""Gillespie's direct method for one clone, event by event.

Rates that vary in time are met exactly by thinning: events are proposed at each rate's highest value over a step of
the grid, and accepted with the chance that brings them down to the rate at that moment.

A state that outgrows ``max_cells`` keeps a random half of its cells, each of which then stands for twice as many.
Expected numbers and flows stay as they were, and time and memory stay bounded however fast a clone grows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .._parallel import stop_if_abandoned
from .._types import Bools, Floats, Ints
from .events import COLUMNS, advance, tabulate
from .process import Process

STEPS = 24  # of the grid, under varying rates: enough that few proposals are rejected
WAITS = 1024  # waiting times that are drawn at once
ROUNDS = 2_000  # of up to WAITS events each, between two chances to interrupt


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
    kinds: tuple[Floats, Ints] | None = None,
) -> Trials:
    """One clone from each state in ``starts``, with its cells counted at ``times``.

    Without ``times`` only arrival and realisation are wanted, so cells are no longer followed once every state that
    they could give rise to is realised. With ``history``, a trial stops after that many events, and lists them.
    ``kinds`` replace the process's rates, on its grid: kinds × grid × events, and each trial's kind, best in order.
    """
    if kinds is None and np.ptp(process.rates, axis=0).max() > 1e-12:
        process = process.divided(STEPS * np.diff(process.grid) / np.ptp(process.grid))
    rates, kind = kinds or (process.rates[None], np.zeros(len(starts), dtype=np.int64))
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
    generations = np.empty((n_states + 1, max_cells + 1), dtype=np.int32)
    # One more entry than states, for the cells that die or are no longer followed.
    census, weight, waits = np.zeros((4, n_states + 1), dtype=np.int64), np.ones(n_states), np.empty(WAITS)
    feeds = process._replace(rates=rates.max(axis=0)).feeds()
    fixed = (process.grid, rates, kind, process.first, process.target, slot, feeds, starts.astype(np.int64), min_cells)
    trial, k, now, used, seed = 0, 0, 0.0, WAITS, int(rng.random() * 2.0**63)
    while trial < n:
        stop_if_abandoned()
        at = (trial, k, now, used, np.uint64(seed), ROUNDS)
        trial, k, now, used, seed = _run(*fixed, *at, census, weight, waits, generations, rng, *trials)
    return trials


@njit(cache=True, nogil=True)
def _run(
    grid: Floats,
    rates: Floats,
    kind: Ints,
    first: Ints,
    target: Ints,
    slot: Ints,
    feeds: Bools,
    starts: Ints,
    min_cells: int,
    first_trial: int,
    k: int,
    now: float,
    used: int,
    seed: np.uint64,
    rounds: int,
    census: Ints,
    weight: Floats,
    waits: Floats,
    generations: Ints,
    rng: np.random.Generator,
    counts: Floats,
    arrival: Floats,
    divisions: Ints,
    realised: Bools,
    capped: Bools,
    events: Ints,
    history: Floats,
) -> tuple[int, int, float, int, Any]:
    """Go on for ``rounds`` from where the last call stopped, and return that place. A trial begins with ``k`` 0."""
    n_states, max_cells = len(first) - 1, generations.shape[1] - 1
    cells, low, high, place = census[0], census[1], census[2], census[3]
    load, unweighted, own_place = np.zeros((2, n_states + 1)), np.ones(n_states), np.empty(n_states + 1, np.int64)
    width = 4
    for s in range(n_states + 1):
        own_place[s] = s
        width = max(width, first[s] - first[max(s - 1, 0)])
    # Row k serves the step that ends at grid[k]. Row 0 is filled anew whenever weights are in use.
    table = np.empty((len(grid), n_states, width, COLUMNS))
    filled_for = np.full(len(grid), -1)

    for trial in range(first_trial, len(starts)):
        if not k:
            for s in range(n_states + 1):
                cells[s], low[s], high[s], place[s] = s == starts[trial], -1, 1, s
            for s in range(n_states):
                weight[s] = 1.0
            generations[starts[trial], 0], now = 0, grid[0]
        while True:
            alive = 0
            for s in range(n_states):
                alive += cells[s]
                if low[s] < cells[s] < high[s]:
                    continue
                if divisions[trial, s] < 0:
                    arrival[trial, s], divisions[trial, s] = now, generations[s, 0]
                if cells[s] >= min_cells and not realised[trial, s]:
                    realised[trial, s] = True
                    if not counts.shape[1]:
                        _drop_settled(feeds, realised[trial], cells, low, place)
                if cells[s] > max_cells or cells[s] <= low[s]:
                    capped[trial] = True
                    _reweigh(generations[s], s, cells, weight, rng)
                    low[s] = max_cells // 4 if weight[s] > 1 else -1
                high[s] = max_cells + 1 if realised[trial, s] else min_cells
            if now >= grid[k]:
                if slot[k] >= 0:
                    for s in range(n_states):
                        counts[trial, slot[k], s] = cells[s] * weight[s]
                k += 1
            if k == len(grid) or not alive or 0 < len(history) == events[trial]:
                k = 0
                break
            row = k * (not capped[trial])
            if capped[trial]:
                tabulate(grid, rates[kind[trial]], first, target, k, weight, place, table, row)
            elif filled_for[row] != kind[trial]:
                filled_for[row] = kind[trial]
                tabulate(grid, rates[kind[trial]], first, target, k, unweighted, own_place, table, row)
            if used == len(waits):
                while used:
                    used -= 1
                    waits[used] = rng.standard_exponential()
            now, used, seed, events[trial] = advance(
                now, grid[k], table[row], census, load, generations, waits, used, seed, history, events[trial]
            )
            rounds -= 1
            if not rounds:
                return trial, k, now, used, seed
    return len(starts), k, now, used, seed


@njit(cache=True, nogil=True)
def _drop_settled(feeds: Bools, realised: Bools, cells: Ints, low: Ints, place: Ints) -> None:
    """Stop following the states whose cells can no longer change the outcome."""
    n_states = len(realised)
    for s in range(n_states):
        needed = False
        for later in range(n_states):
            needed |= feeds[s, later] and not realised[later]
        if not needed:
            cells[s], low[s], place[s] = 0, -1, n_states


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
