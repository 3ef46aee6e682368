"""What one clone tells of a difference between two groups, measured on clones that are simulated from a pilot.

Two groups of equal size and nearly equal rates share all else: the types, their rates and the dishes. These then
cancel from the difference, and only the groups' own parameters are left. They are measured halfway between the groups.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._branching.observed import as_experiment, seen_clones
from .._checks import counted
from .._mixture import models, stages
from .._mixture.fitting import Fitted
from .._mixture.problem import Problem
from .._mixture.space import Freedom, Rates, Space
from .._rates.fit import RateFit
from .._rates.handling import Sampling
from .._rates.means import group_curves
from .._rates.model import Model
from .._types import Floats

N_GROUPS, GROUP_SIZE = 10, 300  # what the fit takes from a clone depends a little on the size of its group
STEP = 1e-4


@dataclass(frozen=True)
class Effect:
    """A lasting change of one rate in every type: a ratio for differentiation, a difference for growth."""

    rate: int
    size: float


@dataclass(frozen=True)
class Evidence:
    """For one clone that is seen, on the parameters of its group."""

    space: Space
    variances: Floats  # of the prior, to begin with
    curvature: Floats  # of minus the log likelihood
    scatter: Floats  # the covariance of its gradient
    effect: Floats  # the changed group's parameters less the control's
    rates: Floats  # times × rates, on the scale of contrasts
    slopes: Floats  # their derivatives, as times × rates × parameters
    cells: Floats  # times × states, sequenced
    founders: float


@dataclass(frozen=True)
class Harvests:
    """By library, in shares of the culture as it would be had no cell been taken."""

    sequenced: Floats  # whether or not a cell's barcode and state are then read
    undiscarded: Floats  # what the discards before it would leave, if nothing were sequenced
    put_back: Floats  # of the cells of the dish that are not sequenced
    earlier: Floats  # libraries × libraries: 1 where the second came before the first, from the same dish

    @classmethod
    def of(cls, fit: RateFit) -> Harvests:
        assert fit.sampling is not None
        data, kept = fit.data, fit.sampling.kept.clip(min=1e-12)
        read = fit.handling.measured.max(axis=1) * data.labelled * fit.sampling.detection
        taken = fit.sampling.sequenced.max(axis=1) / read.clip(min=1e-300)
        put_back = (kept / (1 - taken).clip(min=1e-12)).clip(max=1)
        earlier = np.tril(data.library_sample[:, None] == data.library_sample, -1).astype(float)
        return cls(taken * np.exp(earlier @ np.log(kept)), np.exp(earlier @ np.log(put_back)), put_back, earlier)

    @property
    def most_depth(self) -> float:
        """The multiple of the sequenced cells at which a dish runs out."""
        used = self.sequenced / self.undiscarded
        return max(1 / float((self.earlier @ used + used).max()), 1.0)

    def taken(self, depth: float) -> Floats:
        """The share of the dish that gives ``depth`` times the cells, when earlier samples took that many too."""
        used = depth * self.sequenced / self.undiscarded
        return (used / (1 - self.earlier @ used).clip(min=1e-12)).clip(max=1)


def evidence(fit: RateFit, group: int, effect: Effect, depth: float, rng: np.random.Generator) -> Evidence:
    """With ``depth`` times the pilot's sequenced cells for each founder, at every time."""
    model, sampling = _halfway(_one_of_each_type(fit, group), effect), _deeper(fit, depth)
    problem = _simulated(fit, group, model, sampling, depth, rng)
    space, n_types = Space(problem, Freedom()), len(model.weight)
    values = np.concatenate([model.differentiation, model.growth, model.death], axis=-1)
    rates = Rates(values, model.spread, model.initial[:, problem.starts] + 1e-9, model.weight + 1e-30)
    profiles = models.as_profiles(space, Rates(*(part[None] for part in rates)))
    clones = stages.close_clones(problem, n_types, rng, stages.WORK * N_GROUPS / 2)
    fitted = stages.begin(space, clones, profiles, models.dish_theta(replace(fit, sampling=sampling), problem))
    contrasts, slopes = _contrasts(fitted)
    cells = problem.data.at_nearest_time(problem.data.barcoded[None], fit.times)[0] / len(problem.clones)
    founders = float((clones.in_unit / fitted.posterior.seen).sum() / len(problem.clones))
    change = _in_parameters(fitted, effect)
    return Evidence(space, fitted.variances.shift[0], *_information(fitted), change, contrasts, slopes, cells, founders)


def _one_of_each_type(fit: RateFit, group: int) -> Model:
    """A group's model. The background has each group's version of a type, and gets their mean."""
    assert fit.types is not None
    model, kinds = fit.model.of_group(group), fit.types.of_model[fit.model.group == group]
    weights = (np.unique(kinds)[:, None] == kinds) * (model.weight + 1e-30)
    means: dict[str, Any] = {
        name: np.tensordot(weights / weights.sum(axis=1, keepdims=True), getattr(model, name), axes=1)
        for name in ("differentiation", "growth", "death", "initial", "spread")
    }
    return replace(model, group=np.zeros(len(weights), dtype=np.int64), weight=weights.sum(axis=1), **means)


def _halfway(model: Model, effect: Effect) -> Model:
    """Differentiation is averaged in its cube root, where the likelihood is about normal even if a lineage is lost."""
    edges, growth, state = model.differentiation.copy(), model.growth.copy(), effect.rate - model.network.n_edges
    if state < 0:
        edges[..., effect.rate] *= ((1 + np.cbrt(effect.size)) / 2) ** 3
    else:
        growth[..., state] += effect.size / 2
    division_by_death = (model.death * (model.death + model.growth)).clip(min=0)  # which the fit holds as growth moves
    death = (np.sqrt(growth**2 + 4 * division_by_death) - growth) / 2
    return replace(model, differentiation=edges, growth=growth, death=death)


def _deeper(fit: RateFit, depth: float) -> Sampling:
    assert fit.sampling is not None
    harvests = Harvests.of(fit)
    taken = harvests.taken(depth)
    sequenced = fit.sampling.sequenced * (taken / harvests.taken(1).clip(min=1e-300))[:, None]
    return replace(fit.sampling, sequenced=sequenced, kept=harvests.put_back * (1 - taken))


def _simulated(
    fit: RateFit, group: int, model: Model, sampling: Sampling, depth: float, rng: np.random.Generator
) -> Problem:
    """Groups of like clones, in the samples that the pilot's group was in."""
    data, n_groups = fit.data, len(fit.groups) - 1
    by_sample = data.founders_by_group(fit.clone_group, n_groups)
    shares = by_sample.sum(axis=0) if group == n_groups else by_sample[group]
    wanted = rng.multinomial(N_GROUPS * GROUP_SIZE, shares / shares.sum())
    clones = as_experiment(data, *seen_clones([model], sampling, data, 0, wanted, rng))
    if len(clones.clones) < N_GROUPS * GROUP_SIZE / 2:
        raise ValueError(
            f"At depth {depth:g}, hardly any clone would be as large as the pilot's smallest "
            f"({counted(sampling.smallest, 'cell')}). "
            "Choose larger `depths`."
        )
    harvests = Harvests.of(fit)
    handling = replace(fit.handling, sequenced=harvests.taken(depth), replated=sampling.kept, n_founders=None)
    options = replace(fit.options, start_time=fit.start_time)
    problem = Problem.of(fit.graph, clones, 1 / (depth * harvests.sequenced).clip(min=1e-12), handling, options)
    return replace(
        problem,
        group=np.arange(len(clones.clones)) % N_GROUPS,
        n_groups=N_GROUPS,
        smallest=sampling.smallest,
        detection=sampling.detection,
    )


def _information(fitted: Fitted) -> tuple[Floats, Floats]:
    """The curvature and the scatter. They differ because a large clone is thinned many times, and is in the totals."""
    clones, n_clones, size = fitted.clones, len(fitted.space.problem.clones), fitted.theta.shift.shape[1]
    by_group = fitted.information[-N_GROUPS * size :, -N_GROUPS * size :].reshape(N_GROUPS, size, N_GROUPS, size)
    gradients = clones.patterns.of_clones @ fitted.scores.shift
    gradients += clones.totals.patterns.of_clones @ (fitted.total_scores.shift / clones.totals.dispersion[:, None])
    return np.einsum("gigj->ij", by_group) / n_clones, np.cov(gradients.T)


def _contrasts(fitted: Fitted) -> tuple[Floats, Floats]:
    """A group's rates as they are compared, and their derivatives by its parameters."""
    theta, problem, n_types = fitted.theta, fitted.space.problem, fitted.n_types
    steps = STEP * np.eye(theta.shift.shape[1] + 1)[:, 1:]
    rates = fitted.space.rates(fitted.space.profiles(theta._replace(shift=steps[:, None])))
    scale, group = np.ones((2, len(problem.data.library_time))), np.zeros((1, n_types), dtype=np.int64)
    (model,) = models.as_models(problem, rates, rates.weight[..., None], scale, group)
    times = problem.data.times
    values = model.network.contrast_scale(group_curves(model, times).at(times)[:, 0])
    return values[0], np.moveaxis(values[1:] - values[0], 0, -1) / STEP


def _in_parameters(fitted: Fitted, effect: Effect) -> Floats:
    """The effect, as a change in the parameters of a group."""
    space, posterior = fitted.space, fitted.posterior
    unit = np.zeros(space.size)
    unit[effect.rate : space.spread : space.n_rates] = 1
    before, after = (space.rates(posterior.profiles[0] + step * unit).values[..., effect.rate] for step in (0, STEP))
    wanted, slope = effect.size, (after - before) / STEP
    if effect.rate < space.n_moves:
        wanted, slope = 6 * (np.cbrt(effect.size) - 1) / (np.cbrt(effect.size) + 1), slope / before
    change = (
        np.linalg.lstsq(space.shift.basis.T.toarray(), unit)[0]
        * wanted
        / (posterior.rates.weight[0] @ slope.mean(axis=1))
    )
    return np.append(change, np.zeros(fitted.n_types))
