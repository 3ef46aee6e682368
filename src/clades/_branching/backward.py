"""Exact answers: expected progeny, and chances from Kolmogorov's backward equations."""

from __future__ import annotations

import numpy as np
from numba import njit

from .._types import Floats
from .process import DEATH, Process

STEP = 0.1  # events per cell in one Runge-Kutta step: errors stay near 1e-6


def survival(process: Process) -> Floats:
    """By state: the chance that a cell at the start has a descendant alive at the end."""
    fine = process.refined(STEP)
    return solve(*fine, np.ones(process.n_states), -1, True)[0].clip(0, 1)


def reach(process: Process, times: Floats) -> Floats:
    """Times × states × states: the chance that a cell, or a descendant, is ever in the second state by the end."""
    fine = process.refined(STEP)
    at = fine.position(times)
    chances = [solve(*fine, unit, goal, True)[at] for goal, unit in enumerate(np.eye(process.n_states))]
    return np.stack(chances, axis=-1).clip(0, 1)


def expected_progeny(process: Process) -> Floats:
    """States × states: the mean number of cells of the second at the end, from one cell of the first at the start."""
    fine = process.refined(STEP / 4)
    return np.stack([solve(*fine, unit, -1, False)[0] for unit in np.eye(process.n_states)], axis=-1)


@njit(cache=True, nogil=True)
def solve(
    grid: Floats,
    rates: Floats,
    first: np.ndarray,
    target: np.ndarray,
    final: Floats,
    goal: int,
    is_chance: bool,
) -> Floats:
    """Grid × states: the chance that a cell at each time has a descendant that succeeds.

    A cell succeeds with chance ``final`` at the end, and surely on entering the state ``goal`` (-1 for none).
    Without ``is_chance``, the mean number of successes instead.
    """
    n_states = len(final)
    result = np.empty((len(grid), n_states))
    value, trial = final.copy(), final.copy()
    change = np.empty(n_states)
    slope = np.zeros(n_states)
    for k in range(len(grid) - 1, -1, -1):
        for s in range(n_states):
            result[k, s] = value[s]
            change[s] = 0.0
        if k == 0:
            break
        step = grid[k] - grid[k - 1]
        for back, share in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
            for s in range(n_states):
                trial[s] = value[s] + back * step * slope[s]
            for s in range(n_states):
                own, total = trial[s], 0.0
                for event in range(first[s], first[s + 1]):
                    rate = rates[k, event] + back * (rates[k - 1, event] - rates[k, event])
                    if target[event] == s:
                        total += rate * own * (1 - own * is_chance)
                    elif target[event] == DEATH:
                        total -= rate * own
                    else:
                        total += rate * (trial[target[event]] - own)
                slope[s] = 0.0 if s == goal else total
                change[s] += share * step * slope[s]
        for s in range(n_states):
            value[s] += change[s]
    return result
