"""Clones as an experiment sees them: only the cells that are sequenced."""

from __future__ import annotations

import numpy as np
from numba import njit

from .._rates.model import Network, RateCurves
from .._types import Floats, Ints, Seed
from . import backward
from .process import Process, process

STEP = 0.04  # events per cell in one step of the tabulated hazards: counts are right to about 1e-4


def sample_clones(
    network: Network,
    curves: RateCurves,
    initial: Floats,
    n_clones: int,
    start_time: float,
    times: Floats,
    scale: Floats,
    death: Floats | None = None,
    rng: Seed = 0,
) -> Ints:
    """Clones × times × states: sequenced cells of clones that each begin as one cell. Unseen clones are rows of zeros.

    ``curves`` are one group's (knots × rates) and ``initial`` is each state's share of the founders. At each of the
    ascending ``times`` a cell is sequenced with chance ``1 / scale``, and lives on.

    Only lines of descent that end in a sequenced cell are followed. They form a branching process of their own, with
    rates that the backward equations give, so the counts have the distribution that following every cell would give,
    at a cost that grows with the cells sequenced and not with the size of the clones.
    """
    generator = np.random.default_rng(rng)
    times = np.asarray(times, dtype=float)
    fine = process(network, curves, start_time, times, death).refined(STEP)
    stops = fine.position(times)
    reads = 1 / np.broadcast_to(np.asarray(scale, dtype=float), times.shape)
    sampled = np.zeros(len(fine.grid))
    sampled[stops] = reads.clip(max=1)
    after = backward.solve(*fine, np.zeros(fine.n_states), sampled, -1, True).clip(1e-300, 1)
    before = after + sampled[:, None] * (1 - after)
    starts = generator.choice(fine.n_states, n_clones, p=initial / np.sum(initial))
    counts = np.zeros((n_clones, len(times), fine.n_states), dtype=np.int32)
    _follow(*fine[1:], _hazard(fine, before, after), before, after, stops, reads, starts, generator, counts)
    return counts


def _hazard(fine: Process, before: Floats, after: Floats) -> Floats:
    """States × grid: the cumulative rate at which a line that will be seen splits in two such lines or moves on.

    With ``q`` the chance of being seen, that rate is ``b q + Σ k q' / q``. The sum can spike, so it is replaced by
    what the backward equation makes it, which integrates to a difference of logarithms and a smooth rest.
    """
    division = fine.rates[:, fine.first[:-1]]
    loss = np.add.reduceat(fine.rates, fine.first[:-1], axis=1) - 2 * division
    smooth = (loss + 2 * division * after)[:-1] + (loss + 2 * division * before)[1:]
    steps = np.log(after[:-1] / before[1:]) + smooth * np.diff(fine.grid)[:, None] / 2
    return np.ascontiguousarray(np.vstack([np.zeros(fine.n_states), steps.clip(min=0).cumsum(axis=0)]).T)


@njit(cache=True, nogil=True)
def _follow(
    rates: Floats,
    first: Ints,
    target: Ints,
    hazard: Floats,
    before: Floats,
    after: Floats,
    stops: Ints,
    reads: Floats,
    starts: Ints,
    rng: np.random.Generator,
    counts: Ints,
) -> None:
    """Follow each seen line depth first. A line's time is a step ``k`` of the grid and a ``part`` of that step."""
    chances = np.empty(len(target))
    for clone in range(len(starts)):
        if rng.random() >= before[0, starts[clone]]:
            continue
        waiting = [(starts[clone], 0, 0, 0.0)]
        while waiting:
            s, sample, k, part = waiting.pop()
            while True:
                stop = stops[sample]
                level = np.inf
                if k < stop:
                    level = hazard[s, k] + part * (hazard[s, k + 1] - hazard[s, k]) + rng.standard_exponential()
                if level >= hazard[s, stop]:
                    k, part = stop, 0.0
                    if rng.random() * before[k, s] < reads[sample]:
                        # A scale factor below 1 counts a cell more than once, which keeps the mean right.
                        counts[clone, sample, s] += 1 if reads[sample] <= 1 else int(reads[sample] + rng.random())
                        if rng.random() >= after[k, s]:
                            break
                    sample += 1
                    if sample == len(stops):
                        break
                    continue
                while stop - k > 1:
                    middle = (k + stop) // 2
                    k, stop = (middle, stop) if hazard[s, middle] <= level else (k, middle)
                part = (level - hazard[s, k]) / (hazard[s, k + 1] - hazard[s, k])
                total = 0.0
                for event in range(first[s], first[s + 1]):
                    to = target[event]
                    if to >= 0:
                        seen = after[k, to] + part * (before[k + 1, to] - after[k, to])
                        rate = rates[k, event] + part * (rates[k + 1, event] - rates[k, event])
                        total += rate * seen * (seen if to == s else 1.0)
                    chances[event] = total
                if total > 0:
                    pick, event = rng.random() * total, first[s]
                    while chances[event] <= pick:
                        event += 1
                    if target[event] == s:
                        waiting.append((s, sample, k, part))
                    s = target[event]
