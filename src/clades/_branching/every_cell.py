"""Clones followed cell by cell, with a pace for each clone and a clock for each cell.

This makes the truths that the fit is tried on, so it shares no method with the likelihood or with ``sampling``.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from .._types import Floats, Ints
from .process import DEATH, Process
from .sampling import Schedule


def follow(
    events: Process, schedule: Schedule, start: int, pace: Floats, n_stages: int, rng: np.random.Generator
) -> Ints:
    """Clones × times × states, sequenced. A clone's ``pace`` multiplies all its rates.

    A cell divides after ``n_stages`` steps of its cycle, at a speed that keeps the population's growth. Founders are
    spread over the stages as the cells of a growing culture are.
    """
    rates = events.rates.copy()
    rates[:, events.first[:-1]] /= 2 ** (1 / n_stages) - 1
    shares = 0.5 ** (np.arange(n_stages) / n_stages)
    stages = rng.choice(n_stages, len(pace), p=shares / shares.sum())
    highest = np.add.reduceat(rates, events.first[:-1], axis=1).max(axis=0) + 1e-300
    counts = np.zeros((len(pace), *schedule.sequenced.shape), dtype=np.int32)
    _follow(*events._replace(rates=rates), highest, *schedule, start, pace, stages, n_stages, rng, counts)
    return counts


@njit(cache=True, nogil=True)
def _follow(
    grid: Floats,
    rates: Floats,
    first: Ints,
    target: Ints,
    highest: Floats,
    times: Floats,
    sequenced: Floats,
    onward: Floats,
    destroys: bool,
    start: int,
    pace: Floats,
    stages: Ints,
    n_stages: int,
    rng: np.random.Generator,
    counts: Ints,
) -> None:
    """Events are proposed at each state's ``highest`` rate, and accepted at the rates of the moment."""
    for clone in range(len(pace)):
        waiting = [(start, stages[clone], grid[0], 0, 0)]
        while waiting:
            s, stage, now, k, sample = waiting.pop()
            while s != DEATH and sample < len(times):
                now += rng.standard_exponential() / (highest[s] * pace[clone])
                pick, was = rng.random(), s
                if now >= times[sample]:
                    pick -= sequenced[sample, s]
                    counts[clone, sample, s] += pick < 0
                    s = s if pick < 0 and not destroys else DEATH
                    for to in range(len(highest)):
                        if 0 <= pick < onward[sample, was, to]:
                            s = to
                        pick -= onward[sample, was, to]
                    now, sample = times[sample], sample + 1
                    continue
                while grid[k + 1] < now:
                    k += 1
                pick, part = pick * highest[s], (now - grid[k]) / (grid[k + 1] - grid[k])
                for event in range(first[was], first[was + 1]):
                    pick -= rates[k, event] + part * (rates[k + 1, event] - rates[k, event])
                    if pick < 0:
                        s = target[event]
                        stage = (stage + (s == was)) % n_stages
                        if s == was and stage == 0:
                            waiting.append((s, stage, now, k, sample))
                        break
