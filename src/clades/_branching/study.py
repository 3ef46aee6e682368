"""Many trials for every group and starting state, and what is kept of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import pandas as pd
from scipy import special

from .._clones.lineage import CloneCounts
from .._parallel import seeds
from .._rates.fit import RateFit
from .._rates.model import Model, StateGraph
from .._rates.uncertainty import Draws
from .._types import Bools, Floats, Ints, Labels, Seed
from . import backward
from .checking import fate_shares, size_shares
from .observed import processes
from .process import Process
from .trials import Settings, run_trials


@dataclass(frozen=True)
class Simulation:
    """The trials of one fit, as groups × starts × trials × states. Groups count on through the arms."""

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
    arms: Labels | None = None  # by group
    seen: Floats | None = None  # groups × states: the share of the simulated clones that are seen with such a cell
    observed: Floats | None = None  # the same of the real clones
    per_cell: str | None = None  # the meaning of the cells' fate probabilities; "ever" if none is given


def exactly(answer: Callable[[Process], Floats], models: list[Model], times: Floats, death: Floats) -> Floats:
    """Groups × ...: the mean of an exact ``answer`` over each group's founders. Groups count on through the arms."""
    means = []
    for model in models:
        # The background of a mixture repeats the groups' types.
        distinct, same = distinct_types(model)
        alone = replace(model, group=np.arange(len(same)), weight=np.ones(len(same)))
        by_type = [sum(share * answer(one) for share, _, one in processes([alone], i, times, death)) for i in distinct]
        means.append(model.by_group((np.array(by_type)[same].T * model.weight).T, axis=0))
    return np.concatenate(means)


def distinct_types(model: Model) -> tuple[Ints, Ints]:
    """The types whose rates differ, and each type's place among them."""
    parts = (model.differentiation, model.growth, model.death, model.spread)
    profiles = np.hstack([part.reshape(len(part), -1) for part in parts])
    _, distinct, same = np.unique(profiles, axis=0, return_index=True, return_inverse=True)
    return distinct, same.ravel()


def fate_states(graph: StateGraph) -> Bools:
    """The states in which differentiation ends: those named terminal, and non-progenitors that no edge leaves."""
    has_exit = np.isin(np.arange(len(graph.network.states)), graph.network.source)
    return graph.terminal | ~(has_exit | graph.progenitors)


def run_study(
    fit: RateFit,
    fit_key: str,
    settings: Settings,
    clones: tuple[CloneCounts, Ints],
    draws: Draws | None,
    n_draws: int,
    n_jobs: int | None,
    rng: Seed,
) -> Simulation:
    """Simulate every group from every start, and again under ``n_draws`` of the bootstrap's rates.

    ``clones`` are simulated ones, as the experiment would see them, with their groups.
    """
    trial_seed, draw_seed = seeds(rng, 2)
    end, n_groups, n_states = np.array([settings.end_time]), len(fit.groups) - 1, len(fit.network.states)
    # This comes first, as it refuses rates that would take for ever to simulate.
    reached = exactly(
        lambda one: backward.reach(one, one.grid[:1])[0, settings.starts], fit.models, end, settings.death
    )
    models = [Model.stacked([model]) for model in fit.models]
    realised, divisions, arrival, capped = (
        x[0] for x in run_trials(models, settings, settings.n_trials, n_jobs, trial_seed)
    )
    level = interval = division_draws = None
    if draws is not None and n_draws:
        level = draws.level
        interval, division_draws = _carry(settings, realised.mean(axis=2), draws, n_draws, n_jobs, draw_seed)
    real = fate_shares(fit.data, fit.clone_group, n_groups).reshape(-1, n_states)
    return Simulation(
        fit_key=fit_key,
        groups=np.tile(fit.groups, fit.data.n_arms),
        states=fit.network.states,
        is_fate=fate_states(fit.graph),
        settings=settings,
        realised=realised,
        divisions=divisions,
        arrival=arrival,
        capped=capped.mean(axis=2),
        reached=reached,
        sizes=size_shares(*clones, n_groups),
        level=level,
        interval=interval,
        division_draws=division_draws,
        arms=None if fit.data.arms is None else np.repeat(fit.data.arms.names, len(fit.groups)),
        seen=fate_shares(*clones, n_groups).reshape(-1, n_states),
        observed=real * np.nan if fit.data.totals else real,
    )


def mean_and_error(values: Floats | Ints, counted: Bools, axis: int) -> tuple[Floats, Floats]:
    """The mean of the counted values, and its Monte Carlo standard error; NaN where there are too few."""
    n = counted.sum(axis=axis, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(counted, values, 0).sum(axis=axis, keepdims=True, dtype=float) / n
        squares = (np.where(counted, values - mean, 0) ** 2).sum(axis=axis, keepdims=True)
        return mean.squeeze(axis), np.sqrt(squares / n / np.maximum(n - 1, 0)).squeeze(axis)


def _carry(
    settings: Settings, estimate: Floats, draws: Draws, n_draws: int, n_jobs: int | None, seed: Seed
) -> tuple[Floats, Floats]:
    """Intervals on the probabilities in ``estimate``, and mean divisions under each draw's rates."""
    models = [model.each(itemgetter(slice(n_draws))) for model in draws.models]
    n_trials = max(settings.n_trials // 20, 20)
    realised, divisions = run_trials(models, settings, n_trials, n_jobs, seed)[:2]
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
