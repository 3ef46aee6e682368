"""A fitted mixture as a ``RateFit`` and its ``Draws``, and the types of clones under a stored fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from .._clones.labels import BACKGROUND
from .._clones.lineage import CloneCounts
from .._rates.detection import highest_by_sample
from .._rates.experiment import Experiment
from .._rates.fit import RateFit, Types
from .._rates.handling import Sampling
from .._rates.model import Model
from .._types import Bools, Floats, Ints
from . import models, stages
from .detection import dropped_cells
from .fitting import Fitted
from .problem import Problem
from .space import Rates

MEMBERSHIP_WORK = 8 * stages.WORK  # it is one pass, and needs no gradient
NARROWED = 0.5  # of the prior's deviation
AGAINST_PRIOR = 3.0  # prior deviations


def problem_of(experiment: Experiment) -> Problem:
    return Problem.of(experiment.graph, experiment.data, experiment.scale, experiment.handling, experiment.options)


def memberships(problem: Problem, rates: Rates, sampling: tuple[Floats, Floats]) -> Floats:
    """Clones × types. A large clone's log chances are averaged over thinnings, so all its cells have a say.

    The thinnings have a seed of their own: a clone's type is a fact of the fit.
    """
    clones = stages.close_clones(problem, rates.weight.shape[1], np.random.default_rng(0), MEMBERSHIP_WORK)
    result = np.full((len(problem.group), rates.weight.shape[1]), np.nan)
    result[problem.clones] = softmax(clones.log_chances(rates, *sampling), axis=1)
    return result


def likeliest_groups(fit: RateFit, clones: CloneCounts) -> Ints:
    """The group that each of other ``clones`` would be put in, by a fit whose groups are its types."""
    assert fit.types is not None and fit.types.group is not None and fit.sampling is not None
    real = problem_of(replace(Experiment.of(fit), options=replace(fit.options, start_time=fit.start_time)))
    problem = real.with_clones(clones)
    shares = memberships(problem, models.rates_of(fit, problem), (fit.sampling.sequenced, fit.sampling.kept))
    return fit.types.group[np.nan_to_num(shares).argmax(axis=1)]


@dataclass(frozen=True)
class Reading:
    """A fitted mixture, with the group under which each of its groups × types is reported."""

    fitted: Fitted
    group: Ints
    known_shares: Floats | None = None

    @property
    def problem(self) -> Problem:
        return self.fitted.space.problem

    @cached_property
    def shares(self) -> Floats:
        """Clones × types."""
        if self.known_shares is not None:
            return self.known_shares
        return memberships(self.problem, self.fitted.posterior.rates, self.fitted.posterior.sampling)

    @cached_property
    def observed(self) -> Floats:
        """Reported groups × libraries × states. A clone's cells count for each type as far as it is of that type."""
        data, rows = self.problem.data, self.problem.clones
        weights = np.zeros((len(data.clones), self.group.max() + 1))
        np.add.at(weights, (rows[:, None], self.group[self.problem.group[rows]]), self.shares[rows])
        return (weights.T @ data.matrix).reshape(-1, *data.background.shape)

    @property
    def sampling(self) -> Sampling:
        return Sampling(*self.fitted.posterior.sampling, True, self.problem.smallest, self.problem.detection)

    def reordered(self, order: Ints, is_group: Bools) -> Reading:
        """The types in another order. Those that are no group come last, and join the one with most in common."""
        theta, shares = self.fitted.theta, self.shares[:, order]
        overlap = np.nan_to_num(shares).T @ np.nan_to_num(shares[:, is_group])
        group = np.where(is_group, np.arange(len(order)), overlap.argmax(axis=1))
        return Reading(replace(self.fitted, theta=theta._replace(own=theta.own[order])), group[None], shares)

    def models(self, rates: Rates, seen: Floats, dish: Floats) -> list[Model]:
        """By arm, from rates, each unit's chance of being seen, and the dishes' parameters; draws are allowed."""
        problem, clones, data = self.problem, self.fitted.clones, self.problem.data
        founders = np.zeros((*rates.weight.shape, len(data.samples)))
        by_unit = rates.weight[..., clones.group, :] * (clones.in_unit / seen)[..., None]
        founders[..., clones.group, :, clones.sample] = np.moveaxis(by_unit, -2, 0)
        by_draw = [problem.reached(one) for one in dish.reshape(int(np.prod(dish.shape[:-1])), dish.shape[-1])]
        scale = 1 / np.reshape(by_draw, (*dish.shape[:-1], -1)) / data.labelled
        in_clones = scale[..., None, :] / problem.detection / np.vstack([self._in_clones, self._in_clones[:1]])
        barcoded = highest_by_sample(data, self._barcoded)
        return [
            replace(
                models.with_background(model, barcoded, scale[..., data.libraries_of(arm)]),
                is_level_open=self.is_relative,
            )
            for arm, model in enumerate(models.as_models(problem, rates, founders + 1e-12, in_clones, self.group))
        ]

    def as_fit(self, experiment: Experiment, types: Types) -> RateFit:
        fitted, posterior, n_groups = self.fitted, self.fitted.posterior, self.group.max() + 2
        background = experiment.data.background * (self.problem.measured > 0)
        order = np.append(np.argsort(self.group.ravel(), kind="stable"), np.arange(self.group.size))
        return RateFit(
            graph=experiment.graph,
            groupby=experiment.groupby,
            groups=np.array([*experiment.groups, BACKGROUND], dtype=object),
            models=self.models(posterior.rates, posterior.seen, fitted.theta.dish),
            relative=self.is_relative,
            sampling=self.sampling,
            given_scale=experiment.scale,
            handling=experiment.handling,
            data=experiment.data,
            clone_group=experiment.clone_group,
            observed=np.concatenate([self.observed, background[None]]),
            options=experiment.options,
            converged=np.full(n_groups, fitted.converged),
            iterations=np.full(n_groups, fitted.iterations),
            types=replace(
                types,
                memberships=self.shares.astype(np.float32),
                of_model=order % fitted.n_types,
                is_turnover_known=self._is_turnover_known.reshape(self.problem.n_dishes, -1),
            ),
        )

    @cached_property
    def is_relative(self) -> bool:
        return self.problem.scale is None

    @cached_property
    def _is_turnover_known(self) -> Bools:
        """By place: whether the data narrow the prior on its turnover, without pulling far against it."""
        fitted, space, theta = self.fitted, self.fitted.space, self.fitted.theta
        by_profile = np.zeros((space.n_places, fitted.n_types, space.size))
        space.split(by_profile)[2][np.arange(space.n_places), :, :, np.arange(space.n_places)] = 1
        common, own, _ = space.by_parameter(by_profile)
        rows = np.pad(np.hstack([common, own.reshape(len(own), -1)]), ((0, 0), (len(theta.dish), theta.shift.size)))
        before = rows**2 @ fitted.variances.flat()
        after = (solve_triangular(fitted.factor(), rows.T, lower=True, check_finite=False) ** 2).sum(axis=0)
        is_narrowed = (after < NARROWED**2 * before) & (not self.problem.handling.are_reads)  # copies clump too
        return is_narrowed & ((rows @ theta.flat()) ** 2 < AGAINST_PRIOR**2 * before)

    @cached_property
    def _barcoded(self) -> Floats:
        return stages.barcoded(self.fitted)

    @cached_property
    def _in_clones(self) -> Floats:
        """Reported groups × libraries: the share of the barcoded cells whose clones were large enough to be kept."""
        dropped = np.zeros(self.observed.shape[:2])
        np.add.at(dropped, self.group[self.fitted.clones.group], dropped_cells(self.fitted.posterior, by_type=True))
        cells = self.observed.sum(axis=2) + 1
        return cells / (cells + dropped)
