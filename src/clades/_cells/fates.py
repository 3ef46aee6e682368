"""What each cell will give rise to, from the backward equations of the types that it may be."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numba import njit

from .._branching import backward
from .._branching.backward import solve
from .._branching.observed import processes
from .._branching.process import Process
from .._branching.study import distinct_types
from .._rates.fit import RateFit
from .._types import Floats, Ints
from .typed import TypedCells

MEANINGS = ("share", "ever")
STEP = 0.5  # events per cell in one Runge-Kutta step; coarser than elsewhere, as the marks leave errors of up to 0.003
MARK_RATIO = 2.0


def fate_probabilities(fit: RateFit, cells: TypedCells, meaning: str, end_time: float, death: Floats) -> Floats:
    """Cells × states; NaN for a cell without a state or a time. Before a split, a cell may enter any arm."""
    result = np.zeros((len(cells.state), len(fit.network.states)), dtype=np.float32)
    total = np.zeros((len(result), 1), dtype=np.float32)
    for arm, share in enumerate([1.0] if fit.data.arms is None else fit.data.arms.shares):
        chances = _by_type(fit, arm, meaning, end_time, death)
        chosen = (cells.time >= 0) & np.isin(cells.arm, (-1, arm))
        for time, state, rows, types in cells.pools(fit.models[arm], fit.times, chosen):
            own = share * types @ chances[:, time, state]
            result[rows] += own
            total[rows] += own.sum(axis=1, keepdims=True) if meaning == "share" else own[:, [state]]
    return (result / np.where(total > 0, total, np.nan)).clip(0, 1)


def _by_type(fit: RateFit, arm: int, meaning: str, end_time: float, death: Floats) -> Floats:
    """Types × sampled times × states × states, at the median pace.

    A cell is followed to the end, but for no less than the last interval, or the last sample would say nothing.
    """
    model, times, n_states = fit.models[arm], fit.times, len(fit.network.states)
    ends = np.maximum(end_time, times + np.diff(times, prepend=fit.start_time)[-1])
    sequenced, kept = _sampling(fit, arm)
    distinct, same = distinct_types(model)
    result = np.empty((len(distinct), len(times), n_states, n_states), dtype=np.float32)
    for end in np.unique(ends):
        asked = ends == end
        for row, one in enumerate(_alone(fit, arm, distinct, np.append(times[times < end], end), death)):
            if meaning == "ever":
                result[row, asked] = backward.reach(one, times[asked])
            else:
                result[row, asked] = picked(one, times[times < end], kept, sequenced)[asked[times < end]]
    # A cell that cannot leave descendants stands for itself.
    return result[same] + np.float32(1e-20) * np.eye(n_states, dtype=np.float32)


def _alone(fit: RateFit, arm: int, kinds: Ints, times: Floats, death: Floats) -> Iterator[Process]:
    model = fit.models[arm]
    alone = replace(model, group=np.arange(len(model.group)), spread=0 * model.spread)
    return (next(processes([alone], kind, times, death))[2] for kind in kinds)


def _sampling(fit: RateFit, arm: int) -> tuple[float, Floats]:
    """A cell's chance of being sequenced in the last sample, and of going on at each sampled time."""
    assert fit.sampling is not None
    own = fit.data.libraries_of(arm)
    at = fit.times[:, None] == fit.data.library_time[own]
    sequenced = fit.sampling.sequenced[own][at[at.any(axis=1)][-1]].max(axis=1).mean()
    kept = (at @ fit.sampling.kept[own] + ~at.any(axis=1)) / at.sum(axis=1).clip(min=1)
    kept[-1] = 1  # whoever follows cells beyond the last sample supposes that they were put back
    return min(sequenced, 1.0), kept.clip(min=1e-6) if fit.sampling.destroys else np.ones(len(kept))


def picked(process: Process, times: Floats, kept: Floats, sequenced: float) -> Floats:
    """Times × states × states: the chance that a cell leaves sequenced cells at the end, and that one of them, picked
    at random, is in the second state. Its descendants go on with the chance ``kept`` at each of the later ``times``.

    Give each sequenced cell a uniform mark, and pick the one with the least. The chance that some cell has a mark under
    ``m`` is the chance of being seen at ``m`` times the depth. Each step in ``m`` is shared among the states by how
    much each, alone, would raise that chance in the middle of the step.
    """
    fine = process.refined(STEP)
    stops = np.append(fine.position(times), len(fine.grid) - 1)
    cells = solve(*fine, np.full(fine.n_states, sequenced), -1, False).max()
    n_marks = 4 + int(np.log(np.clip(cells, 1, 1e12)) / np.log(MARK_RATIO))
    marks = np.unique(np.concatenate([[0, 0.75], MARK_RATIO ** -np.arange(n_marks)]))
    depths, nudges = sequenced * marks[:, None], 1 + 1e-4 * np.eye(fine.n_states + 1, fine.n_states, -1)

    def seen(final: Floats) -> Floats:
        """... × times × states, from the depth of each state as ... × states."""
        result = np.empty((*final.shape[:-1], len(times), fine.n_states))
        _seen(*fine, stops, kept, final.reshape(-1, fine.n_states), result.reshape(-1, *result.shape[-2:]), -1, True)
        return result

    steps = np.diff(seen(depths * np.ones(fine.n_states)), axis=0)
    middles = (depths[1:] + depths[:-1]) / 2
    result = np.zeros((len(times), fine.n_states, fine.n_states))
    for step, middle in zip(steps, middles, strict=True):
        nudged = seen(middle * nudges)
        raised = np.moveaxis(np.abs(nudged[1:] - nudged[0]), 0, -1)
        result += step[..., None] * raised / (raised.sum(axis=-1, keepdims=True) + 1e-300)
    return result.clip(min=0)


@njit(cache=True, nogil=True)
def _seen(
    grid: Floats,
    rates: Floats,
    first: Ints,
    target: Ints,
    stops: Ints,
    kept: Floats,
    finals: Floats,
    out: Floats,
    goal: int,
    is_chance: bool,
) -> None:
    """The last two arguments are those of ``solve``, which numba would compile anew for constants."""
    for i in range(len(finals)):
        final = finals[i].copy()
        for t in range(len(stops) - 2, -1, -1):
            steps = slice(stops[t], stops[t + 1] + 1)
            chances = solve(grid[steps], rates[steps], first, target, final, goal, is_chance)
            for s in range(len(final)):
                out[i, t, s], final[s] = chances[0, s], kept[t] * chances[0, s]
