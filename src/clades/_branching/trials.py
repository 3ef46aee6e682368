"""Gillespie trials for every group, dealt out over its types and paces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._parallel import run_tasks, seeds
from .._rates.model import Model, knot_weights
from .._types import Floats, Ints, Seed
from . import gillespie
from .observed import processes
from .process import Process

BATCH = 250  # trials that share a seed and a worker


@dataclass(frozen=True)
class Settings:
    """What is simulated."""

    starts: Ints
    n_trials: int
    min_cells: int
    max_cells: int
    end_time: float
    death: Floats  # by state; NaN where the fit's own holds


class _Batch(NamedTuple):
    events: Process  # its grid and its list of events serve all the batch's rates
    edge_order: Ints
    knots: Floats  # grid × knots
    profiles: tuple[Floats, Floats, Floats]  # differentiation, growth and death, each as kinds × knots × ...
    kind: Ints  # by trial
    starts: Ints
    settings: Settings


def run_trials(
    models: list[Model], settings: Settings, n_trials: int, n_jobs: int | None, seed: Seed
) -> list[np.ndarray]:
    """Realisation, divisions, arrival and capping, as draws × groups × starts × trials (× states).

    ``models`` hold draws, and groups count on through their arms. A trial's type and pace are dealt out in proportion
    to their shares of the founders, in a random order.
    """
    rng, by_arm = np.random.default_rng(seed), []
    for model in models:
        dealt = _deal(model, n_trials, rng)
        shape = (*dealt.shape[:2], len(settings.starts), n_trials)
        kind, starts = (np.broadcast_to(x, shape).ravel() for x in (dealt[:, :, None], settings.starts[:, None]))
        order = np.argsort(kind, kind="stable")
        pieces: list[Ints] = [order[i : i + BATCH] for i in range(0, len(order), BATCH)]
        tasks = list(zip(_batches(model, settings, kind, starts, pieces), seeds(rng, len(pieces)), strict=True))
        results = run_tasks(_run_batch, tasks, n_jobs=n_jobs, label="Simulating clones", prefer="threads")
        back = np.argsort(order)
        by_arm.append([np.concatenate(p)[back].reshape(shape + p[0].shape[1:]) for p in zip(*results, strict=True)])
    return [np.concatenate(parts, axis=1) for parts in zip(*by_arm, strict=True)]


def _deal(model: Model, n_trials: int, rng: np.random.Generator) -> Ints:
    """Draws × groups × trials: places in the flattened draws × types × paces."""
    weight = model.weight.astype(float)
    shares = (weight / model.by_group(weight, axis=1)[:, model.group])[..., None] * model.pace()[1]
    n_rows = len(weight) * (model.group[-1] + 1)  # the shares of each sum to 1
    points = (rng.permuted(np.tile(np.arange(n_trials), (n_rows, 1)), axis=1) + rng.random((n_rows, 1))) / n_trials
    points = np.arange(n_rows)[:, None] + points.clip(1e-7, 1 - 1e-7)
    return np.searchsorted(np.cumsum(shares), points).reshape(len(weight), -1, n_trials)


def _batches(model: Model, settings: Settings, kind: Ints, starts: Ints, pieces: list[Ints]) -> list[_Batch]:
    end, paces = np.array([settings.end_time]), model.pace()[0]
    events = next(processes([model.each(lambda draws: draws[0])], 0, end))[2]
    grid = np.union1d([model.start_time, *end], model.knots[(model.knots > model.start_time) & (model.knots < end)])
    events = events._replace(grid=grid, rates=events.rates[events.position(grid)])
    if len(model.knots) > 1:
        events = events.divided(gillespie.STEPS * np.diff(grid) / np.ptp(grid))
    shared = events, np.argsort(model.network.source, kind="stable"), knot_weights(model.knots, events.grid)
    batches = []
    for piece in pieces:
        used, own = np.unique(kind[piece], return_inverse=True)
        at = np.unravel_index(used, paces.shape[:-1])
        in_edges, in_growth = paces[at].T[..., None, None]
        edges, growth, death = (values[at[:2]] for values in (model.differentiation, model.growth, model.death))
        death = np.where(np.isnan(settings.death), death * in_growth, settings.death)
        batches.append(_Batch(*shared, (edges * in_edges, growth * in_growth, death), own, starts[piece], settings))
    return batches


def _run_batch(task: tuple[_Batch, np.random.SeedSequence]) -> tuple[np.ndarray, ...]:
    batch, rng = task[0], np.random.Generator(np.random.SFC64(task[1]))
    edges, growth, death = (batch.knots @ values for values in batch.profiles)
    first, division = batch.events.first[:-1], np.maximum(growth + death, 0)
    rates = np.empty((*edges.shape[:2], len(batch.events.target)))
    rates[..., first], rates[..., first + 1] = division, division - growth
    rates[..., np.setdiff1d(np.arange(rates.shape[2]), [first, first + 1])] = edges[..., batch.edge_order].clip(min=0)
    fewest, most = batch.settings.min_cells, batch.settings.max_cells
    trials = gillespie.run(batch.events, batch.starts, rng, min_cells=fewest, max_cells=most, kinds=(rates, batch.kind))
    return trials.realised, trials.divisions.astype(np.int16), trials.arrival.astype(np.float32), trials.capped
