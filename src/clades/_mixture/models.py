"""Between the parameters of a mixture and the model that is stored."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logit

from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.model import Model, Network, RateCurves
from .._types import Bools, Floats, Ints
from .problem import Problem
from .space import MOST_SPREAD, Rates, Space, Theta

JUMP = 1e-6  # of the experiment's length: rates change within this time when the culture is split


def as_models(problem: Problem, rates: Rates, founders: Floats, scale: Floats, group: Ints) -> list[Model]:
    """By arm. ``founders`` are ... × groups × types × samples, and ``group`` says where each such pair is reported.

    The background follows as one more group with all the types; its founders and ``scale`` are those of barcoded cells.
    """
    data, network = problem.data, problem.graph.network
    rows = np.append(np.argsort(group.ravel(), kind="stable"), np.arange(group.size))
    owner = np.append(np.sort(group.ravel()), np.full(group.size, group.max() + 1))

    def listed(values: Floats) -> Floats:
        leading = rates.weight.shape[:-2]
        return values.reshape(*leading, group.size, *values.shape[len(leading) + 2 :]).take(rows, axis=len(leading))

    initial = np.zeros((*rates.weight.shape, len(network.states)))
    initial[..., problem.starts] = rates.initial
    member, founders = np.eye(owner[-1] + 1)[:, owner], listed(founders)
    weight = founders.sum(axis=-1) / (founders.sum(axis=-1) @ member.T)[..., owner]
    edges, growth, death = np.split(
        listed(rates.values), np.cumsum([network.n_edges, len(network.states)]) * problem.n_dishes, axis=-1
    )
    models = []
    for arm in range(max(problem.n_dishes - 1, 1)):
        knots, dish = _knots(problem, arm)
        moving, growing, dying = [
            _in_dishes(RateCurves(problem.knots, part).at(knots), dish, problem.n_dishes)
            for part in (edges, growth, death)
        ]
        rest = (listed(initial), listed(rates.spread), weight, member @ founders, scale[..., data.libraries_of(arm)])
        models.append(Model(network, problem.options.start_time, owner, knots, moving, growing, dying, *rest))
    return models


def rates_of(fit: RateFit, problem: Problem) -> Rates:
    """The fit's groups × types at the knots, and on the edges, of ``problem``. An edge that is new starts slow."""
    assert fit.types is not None
    first, n_types = fit.models[0], fit.types.memberships.shape[1]
    rows = np.flatnonzero(first.group == first.group[-1]).reshape(-1, n_types)  # the background has them all
    by_dish = [(first, problem.knots)]
    if (arms := problem.data.arms) is not None:
        after = problem.knots.clip(min=arms.split_time + JUMP * problem.duration)
        by_dish = [(first, problem.knots.clip(max=arms.split_time)), *((model, after) for model in fit.models)]
    same = same_edges(fit.network, problem.graph.network)

    def at_knots(name: str) -> list[Floats]:
        return [RateCurves(model.knots, getattr(model, name)[rows]).at(knots) for model, knots in by_dish]

    edges = [values @ same + 0.05 * problem.typical * ~same.any(axis=0) for values in at_knots("differentiation")]
    initial, weight = first.initial[rows][..., problem.starts] + 1e-9, first.weight[rows] + 1e-30
    values = np.concatenate([*edges, *at_knots("growth"), *at_knots("death")], axis=-1)
    return Rates(values, first.spread[rows], *(part / part.sum(axis=-1, keepdims=True) for part in (initial, weight)))


def same_edges(old: Network, new: Network) -> Bools:
    """Old edges × new edges, of networks on the same states."""
    return (old.source[:, None] == new.source) & (old.target[:, None] == new.target)


def as_profiles(space: Space, rates: Rates) -> Floats:
    """The inverse of ``Space.rates``."""

    def squeezed(share: Floats) -> Floats:
        return logit(share.clip(1e-12, 1 - 1e-9))

    edges, growth, death = np.split(rates.values / space.problem.typical, [space.n_moves, -space.n_places], axis=-1)
    turnover = np.sqrt((death * (death + growth)).clip(min=0))
    growth = np.where(growth > 0, space.most_edge * np.arctanh((growth / space.most_edge).clip(0, 1 - 1e-9)), growth)
    by_knot = np.concatenate(
        [squeezed(edges / space.most_edge), growth, squeezed(turnover / space.most_turnover)], axis=-1
    )
    in_edges, in_growth = rates.spread[..., :1] + 1e-9, rates.spread[..., 1:] + 1e-9
    starts, weights = np.log(rates.initial), np.log(rates.weight)[..., None]
    return np.concatenate(
        [
            by_knot.reshape(*rates.weight.shape, -1),
            squeezed(in_growth / MOST_SPREAD),
            squeezed(in_edges / in_growth / 2),
            starts + (space.centre[space.starts] - starts).mean(axis=-1, keepdims=True),
            weights - weights.mean(axis=-2, keepdims=True),
        ],
        axis=-1,
    )


def as_theta(space: Space, profiles: Floats, dish: Floats) -> Theta:
    """The likeliest parameters, under the first prior, that give about these groups × types of profiles."""
    n_types = profiles.shape[1]
    variances, types = space.prior(n_types), profiles.mean(axis=0) - space.centre
    common, own, mean = space.common, space.own, types.mean(axis=0)
    both = _explaining(sparse.vstack([common.basis, own.basis]), np.append(common.first, own.first / n_types), mean)
    own_theta = both[common.size :] + _explaining(own.basis, own.first, types - mean)
    shift = np.zeros_like(variances.shift)
    if len(profiles) == len(shift) > 1:
        departures = profiles - profiles.mean(axis=0)
        shift = np.hstack(
            [_explaining(space.shift.basis, space.shift.first, departures.mean(axis=1)), departures[..., -1]]
        )
    return Theta(dish, both[: common.size], own_theta, shift)


def dish_theta(fit: RateFit, problem: Problem) -> Floats:
    """The parameters of the dishes that come closest to the fit's chances of sampling."""
    from scipy.optimize import least_squares

    dishes = problem.dishes
    if not len(dishes.deviations) or fit.sampling is None:
        return np.zeros(len(dishes.deviations))
    measured = problem.measured.max(axis=1)
    wanted = np.log(np.array([fit.sampling.sequenced.max(axis=1) / measured.clip(min=1e-9), fit.sampling.kept]) + 1e-9)

    def misses(theta: Floats) -> Floats:
        by_library = (np.log(dishes.chances(theta)[:2] + 1e-9) - wanted) * (measured > 0)
        return np.append(by_library, 1e-3 * theta / dishes.deviations)

    return least_squares(misses, np.zeros(len(dishes.deviations)), max_nfev=30).x


def with_background(model: Model, barcoded: Floats, scale: Floats) -> Model:
    """The background as all cells, of which the share ``barcoded`` (by sample) has a barcode, under ``scale``."""
    founders, scales = model.founders.copy(), model.scale.copy()
    founders[..., -1, :] /= barcoded
    scales[..., -1, :] = scale
    return replace(model, founders=founders, scale=scales)


def regrouped(fit: RateFit, experiment: Experiment, group: Ints) -> RateFit:
    """A fit whose groups are its types, under the groups of ``experiment``, which rename or merge them."""
    assert fit.types is not None and fit.types.group is not None
    n_types, n_groups = len(group), len(experiment.groups)
    merged = np.zeros((n_groups + 1, len(fit.groups)))
    merged[np.append(group, n_groups), np.append(fit.types.group, -1)] = 1
    of_model = np.append(np.argsort(group, kind="stable"), np.arange(n_types))
    owner, models = np.append(np.sort(group), np.full(n_types, n_groups)), []
    for arm, model in enumerate(fit.models):
        rows, cells = of_model + n_types, fit.observed[:, fit.data.libraries_of(arm)].sum(axis=2) + 1e-9
        weight, scale = model.weight[rows], merged @ (model.scale * cells) / (merged @ cells)
        by_type = {
            name: getattr(model, name)[rows] for name in ("differentiation", "growth", "death", "initial", "spread")
        }
        weight = weight / np.bincount(owner, weight)[owner]
        models.append(
            replace(model, group=owner, weight=weight, founders=merged @ model.founders, scale=scale, **by_type)
        )
    return replace(
        fit,
        groupby=experiment.groupby,
        groups=np.append(experiment.groups, fit.groups[-1]),
        models=models,
        clone_group=experiment.clone_group,
        observed=np.tensordot(merged, fit.observed, axes=1),
        converged=np.resize(fit.converged, n_groups + 1),
        iterations=np.resize(fit.iterations, n_groups + 1),
        types=replace(fit.types, of_model=of_model, group=group),
    )


def _explaining(basis: sparse.csr_array, variance: Floats, target: Floats) -> Floats:
    return np.linalg.solve(basis @ basis.T + np.diag(1e-4 / variance), basis @ target.T).T


def _knots(problem: Problem, arm: int) -> tuple[Floats, Ints]:
    """The knots of an arm's model, and the dish whose rates hold at each."""
    if (arms := problem.data.arms) is None:
        return problem.knots, np.zeros(len(problem.knots), dtype=np.int64)
    knots = np.union1d(problem.knots, [arms.split_time, arms.split_time + JUMP * problem.duration])
    return knots, (knots > arms.split_time) * (arm + 1)


def _in_dishes(values: Floats, dish: Ints, n_dishes: int) -> Floats:
    by_dish = values.reshape(*values.shape[:-1], n_dishes, values.shape[-1] // n_dishes)
    return by_dish[..., np.arange(len(dish)), dish, :]
