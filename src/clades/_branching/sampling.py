"""Clones as an experiment sees them: only the cells that are sequenced."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from .._rates.model import Network, RateCurves
from .._types import Floats, Ints, Seed
from . import backward
from .process import Process, process

STEP = 0.04  # events per cell in one step of the tabulated hazards: counts are right to about 1e-4


class Schedule(NamedTuple):
    """What is done to the cells at each of the ascending ``times``."""

    times: Floats
    sequenced: Floats  # times × states: a cell's chance of being counted
    onward: Floats  # times × states × states: its chance of going on uncounted, in that state
    destroys: bool  # if not, a cell that is counted lives on

    @classmethod
    def of(
        cls,
        times: Floats,
        sequenced: Floats,
        kept: Floats,
        destroys: bool,
        split: int = -1,
        shares: Floats | None = None,
    ) -> Schedule:
        """With ``shares``, the states are those of the first dish and then of each arm, split at ``times[split]``."""
        onward = kept[..., None] * np.eye(kept.shape[1])
        if shares is not None:
            n = kept.shape[1] // (1 + len(shares))
            onward[split, :n] = np.kron(np.append(0, shares), np.diag(kept[split, :n]))
        return cls(times, sequenced, onward, destroys)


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
    """
    generator, times = np.random.default_rng(rng), np.asarray(times, dtype=float)
    reads = np.broadcast_to(1 / np.asarray(scale, dtype=float).reshape(-1, 1), (len(times), len(network.states)))
    schedule = Schedule.of(times, reads.copy(), 1 - reads.clip(max=1), destroys=False)
    starts = generator.choice(len(network.states), n_clones, p=initial / np.sum(initial))
    return SeenLines(process(network, curves, start_time, times, death), schedule).sample(starts, generator)


class SeenLines:
    """Only the lines of descent that end in a sequenced cell.

    They form a branching process of their own, with rates that the backward equations give. So the counts have the
    distribution that following every cell would give, at a cost that grows with the cells sequenced and not with the
    size of the clones.
    """

    def __init__(self, events: Process, schedule: Schedule) -> None:
        self.fine, self.schedule = events.refined(STEP), schedule
        grid, rates, *by_state = self.fine
        self.stops = self.fine.position(schedule.times)
        # The chance that a cell just before, and just after, each time of the grid leaves a sequenced cell.
        self.before, self.after = np.full((2, len(grid), events.n_states), 1e-300)
        for i in reversed(range(len(self.stops))):
            first, last = self.stops[i - 1] if i else 0, self.stops[i]
            final = schedule.sequenced[i].clip(max=1) + schedule.onward[i] @ self.after[last]
            chances = backward.solve(grid[first : last + 1], rates[first : last + 1], *by_state, final, -1, True)
            self.before[first : last + 1] = chances.clip(1e-300, 1)
            self.after[first:last] = self.before[first:last]

    def sample(self, starts: Ints, rng: np.random.Generator, *, all_seen: bool = False) -> Ints:
        """Clones × times × states, from founders in ``starts``; with ``all_seen``, given that each leaves a cell."""
        counts = np.zeros((len(starts), len(self.stops), self.fine.n_states), dtype=np.int32)
        seen = np.flatnonzero(all_seen | (rng.random(len(starts)) < self.before[0, starts]))
        hazard = _hazard(self.fine, self.before, self.after)
        _follow(
            *self.fine[1:], hazard, self.before, self.after, self.stops, *self.schedule[1:], seen, starts, rng, counts
        )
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
    onward: Floats,
    destroys: bool,
    clones: Ints,
    starts: Ints,
    rng: np.random.Generator,
    counts: Ints,
) -> None:
    """Follow each seen line depth first. A line's time is a step ``k`` of the grid and a ``part`` of that step."""
    chances = np.empty(len(target))
    for clone in clones:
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
                    read = reads[sample, s]
                    pick = rng.random() * before[k, s] - read
                    if pick < 0:
                        # A scale factor below 1 counts a cell more than once, which keeps the mean right.
                        counts[clone, sample, s] += 1 if read <= 1 else int(read + rng.random())
                        if destroys or rng.random() >= after[k, s]:
                            break
                    elif onward[sample, s, s] == 0:
                        was = s
                        for to in range(len(first) - 1):
                            if onward[sample, was, to] > 0 and pick >= 0:
                                s, pick = to, pick - onward[sample, was, to] * after[k, to]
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
