"""Many trials for every group and starting state, and what is kept of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._parallel import run_tasks, seeds
from .._rates.fit import RateFit
from .._rates.model import RateCurves, StateGraph
from .._rates.uncertainty import Draws
from .._types import Bools, Floats, Ints, Labels, Seed
from . import backward, gillespie
from .process import Process, process
from .sampling import sample_clones

BATCH = 250  # trials that share a seed and a worker
MAX_SEQUENCED = 2_000_000  # simulated cells behind one group's distribution of clone sizes


@dataclass(frozen=True)
class Settings:
    """What is simulated."""

    starts: Ints
    n_trials: int
    min_cells: int
    max_cells: int
    end_time: float
    death: Floats  # by state


@dataclass(frozen=True)
class Simulation:
    """The trials of one fit. Arrays run over groups × starts × trials × states."""

    fit_key: str
    groups: Labels
    states: Labels
    is_fate: Bools  # by state
    settings: Settings
    realised: Bools
    divisions: Ints  # -1 where the state never appeared
    arrival: Floats
    capped: Floats  # groups × starts: the share of trials in which a state outgrew max_cells
    reached: Floats  # groups × starts × states: the exact chance of at least one cell
    sizes: pd.DataFrame  # group (a code), time, size, share
    level: float | None  # of the intervals, where bootstrap draws were carried through
    interval: Floats | None  # of the probabilities: 2 × groups × starts × states
    division_draws: Floats | None  # mean divisions: draws × groups × starts × states


class _Batch(NamedTuple):
    process: Process
    starts: Ints
    settings: Settings
    seed: np.random.SeedSequence


def group_process(fit: RateFit, group: int, times: Floats, death: Floats, draws: RateCurves | None = None) -> Process:
    """One group's process from barcoding to the last of ``times``."""
    curves = fit.curves if draws is None else draws
    return process(fit.network, RateCurves(curves.knots, curves.values[group]), fit.start_time, times, death)


def fate_states(graph: StateGraph) -> Bools:
    """The states in which differentiation ends: those named terminal, and non-progenitors that no edge leaves."""
    has_exit = np.isin(np.arange(len(graph.network.states)), graph.network.source)
    return graph.terminal | ~(has_exit | graph.progenitors)


def run_study(
    fit: RateFit, fit_key: str, settings: Settings, draws: Draws | None, n_draws: int, n_jobs: int | None, rng: Seed
) -> Simulation:
    """Simulate every group from every start, and again under ``n_draws`` of the bootstrap's rates."""
    trial_seed, size_seed, draw_seed = seeds(rng, 3)
    end, groups = np.array([settings.end_time]), range(len(fit.groups))
    processes = [group_process(fit, group, end, settings.death) for group in groups]
    realised, divisions, arrival, capped = _trials(processes, settings, settings.n_trials, n_jobs, trial_seed)
    level = interval = division_draws = None
    if draws is not None and n_draws:
        level = draws.level
        interval, division_draws = _carry(fit, settings, realised.mean(axis=2), draws, n_draws, n_jobs, draw_seed)
    return Simulation(
        fit_key=fit_key,
        groups=fit.groups,
        states=fit.network.states,
        is_fate=fate_states(fit.graph),
        settings=settings,
        realised=realised,
        divisions=divisions,
        arrival=arrival,
        capped=capped.mean(axis=2),
        reached=np.array([backward.reach(one, one.grid[:1])[0, settings.starts] for one in processes]),
        sizes=_clone_sizes(fit, settings, np.random.default_rng(size_seed)),
        level=level,
        interval=interval,
        division_draws=division_draws,
    )


def mean_and_error(values: Floats | Ints, counted: Bools, axis: int) -> tuple[Floats, Floats]:
    """The mean of the counted values, and its Monte Carlo standard error; NaN where there are too few."""
    n = counted.sum(axis=axis, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(counted, values, 0).sum(axis=axis, keepdims=True, dtype=float) / n
        squares = (np.where(counted, values - mean, 0) ** 2).sum(axis=axis, keepdims=True)
        return mean.squeeze(axis), np.sqrt(squares / n / np.maximum(n - 1, 0)).squeeze(axis)


def size_shares(counts: Floats, library_time: Floats, smallest: float) -> pd.DataFrame:
    """The share of clones with each number of cells at each time, from clones × libraries; NaN if not sampled.

    Only clones with ``smallest`` cells in all count, since smaller ones are in no group of the experiment either.
    """
    clone, library = np.nonzero((np.nansum(counts, axis=1, keepdims=True) >= smallest) & ~np.isnan(counts))
    sizes = pd.DataFrame({"time": library_time[library], "size": np.rint(counts[clone, library]).astype(np.int64)})
    return sizes.groupby("time")["size"].value_counts(normalize=True).rename("share").reset_index()


def smallest_clone(fit: RateFit, group: int) -> float:
    """The fewest cells with which a clone can be in a group: more than one where small clones were left out."""
    grouped, left_out = (fit.data.sizes[rows] for rows in (fit.clone_group >= 0, fit.clone_group < 0))
    filtered = group < len(fit.groups) - 1 and ((left_out > 0) & (left_out < grouped.min())).any()
    return float(grouped.min()) if filtered and not fit.data.totals else 1.0


def _trials(
    processes: list[Process], settings: Settings, n_trials: int, n_jobs: int | None, seed: Seed
) -> list[np.ndarray]:
    """Realisation, divisions, arrival and capping, as processes × starts × trials (× states)."""
    starts = np.repeat(settings.starts, n_trials)
    pieces = [(one, starts[i : i + BATCH]) for one in processes for i in range(0, len(starts), BATCH)]
    batches = [_Batch(*piece, settings, own) for piece, own in zip(pieces, seeds(seed, len(pieces)), strict=True)]
    results = run_tasks(_run_batch, batches, n_jobs=n_jobs, label="Simulating clones", prefer="threads")
    shape = (len(processes), len(settings.starts), n_trials)
    return [np.concatenate(parts).reshape(shape + parts[0].shape[1:]) for parts in zip(*results, strict=True)]


def _run_batch(batch: _Batch) -> tuple[np.ndarray, ...]:
    limits = batch.settings
    rng = np.random.Generator(np.random.SFC64(batch.seed))
    trials = gillespie.run(batch.process, batch.starts, rng, min_cells=limits.min_cells, max_cells=limits.max_cells)
    return trials.realised, trials.divisions.astype(np.int16), trials.arrival.astype(np.float32), trials.capped


def _carry(
    fit: RateFit, settings: Settings, estimate: Floats, draws: Draws, n_draws: int, n_jobs: int | None, seed: Seed
) -> tuple[Floats, Floats]:
    """Intervals on the probabilities in ``estimate``, and mean divisions under each draw's rates."""
    end, values = np.array([settings.end_time]), draws.curves.values[:n_draws]
    curves = [RateCurves(draws.curves.knots, one) for one in values]
    processes = [group_process(fit, g, end, settings.death, one) for one in curves for g in range(len(fit.groups))]
    n_trials = max(settings.n_trials // 20, 20)
    realised, divisions = (
        array.reshape(len(values), -1, *array.shape[1:])
        for array in _trials(processes, settings, n_trials, n_jobs, seed)[:2]
    )
    kept = min(n_trials / settings.n_trials, 1)
    mean, _, variance = _moments(*mean_and_error(realised, np.ones_like(realised), axis=3), kept)
    interval = _interval(estimate, mean, variance, draws.level)
    means, errors = mean_and_error(divisions, divisions >= 0, axis=3)
    centre, seen, wanted = _moments(means, errors, kept)
    division_draws = centre + (means - centre) * np.sqrt(np.divide(wanted, seen, np.ones_like(seen), where=seen > 0))
    return interval, division_draws.astype(np.float32)


def _interval(estimate: Floats, mean: Floats, variance: Floats, level: float) -> Floats:
    """From the moments of the draws, since a few trials give only coarse shares.

    Noise in the rates shifts a probability, and shifts that of a resampling once more. So the interval also spans the
    beta law that is centred on the estimate and has the draws' mean squared distance from it.
    """
    centres, spreads = np.array([mean, estimate]), np.array([variance, variance + (mean - estimate) ** 2])
    size = np.divide(centres * (1 - centres), spreads, np.ones_like(centres), where=spreads > 0).clip(min=1.01) - 1
    ends = [special.betaincinv(centres * size, (1 - centres) * size, (1 + side * level) / 2) for side in (-1, 1)]
    low, high = np.where((spreads > 0) & (centres > 0) & (centres < 1), ends, centres)
    return np.array([low.min(axis=0), high.max(axis=0)])


def _moments(means: Floats, errors: Floats, kept: float) -> tuple[Floats, Floats, Floats]:
    """Over draws: the mean, the variance, and the variance with only the share ``kept`` of the trials' noise."""
    known = ~np.isnan(means)
    centre, error = mean_and_error(means, known, axis=0)
    variance = error**2 * known.sum(axis=0)
    noise = np.nan_to_num(mean_and_error(errors**2, ~np.isnan(errors), axis=0)[0])
    return centre, variance, np.maximum(variance - noise, 0) + noise * kept


def _clone_sizes(fit: RateFit, settings: Settings, rng: np.random.Generator) -> pd.DataFrame:
    """The sizes that each group's clones would have, if they were founded and sequenced as in the experiment."""
    data, tables = fit.data, []
    for group, values in enumerate(fit.curves.values):
        per_clone = fit.observed[group].sum() / max(fit.founders[group].sum(), 1)
        n_clones = int(np.clip(MAX_SEQUENCED / max(per_clone, 1), 20, 5 * max(settings.n_trials, 1000)))
        sample = rng.choice(len(data.samples), n_clones, p=fit.founders[group] / fit.founders[group].sum())
        counts = np.full((n_clones, len(data.library_time)), np.nan)
        curves = RateCurves(fit.curves.knots, values)
        for one in np.intersect1d(sample, data.library_sample):
            clones, libraries = np.flatnonzero(sample == one), np.flatnonzero(data.library_sample == one)
            design = (fit.start_time, data.library_time[libraries], fit.scale[group, libraries], settings.death)
            sequenced = sample_clones(fit.network, curves, fit.initial[group], len(clones), *design, rng)
            counts[np.ix_(clones, libraries)] = sequenced.sum(axis=2)
        tables.append(size_shares(counts, data.library_time, smallest_clone(fit, group)).assign(group=group))
    return pd.concat(tables, ignore_index=True)


def reach_by_time(fit: RateFit, settings: Settings) -> Floats:
    """Groups × sampled times × states × states: the chance that a cell sampled then ever gives rise to a state.

    A cell is followed to the end, but for no less than the last interval, or the last sample would say nothing.
    """
    ends = np.maximum(settings.end_time, fit.times + np.diff(fit.times)[-1])
    result = np.empty((len(fit.groups), len(fit.times), *[len(fit.network.states)] * 2), dtype=np.float32)
    for group in range(len(fit.groups)):
        for end in np.unique(ends):
            times = fit.times[ends == end]
            one = group_process(fit, group, np.append(times, end), settings.death)
            result[group, ends == end] = backward.reach(one, times)
    return result
