"""Fitting a given number of types: the parameters and the variances of their prior, in turn."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from .._types import Floats
from .posterior import Clones, Posterior, Scores
from .space import Components, Space, Theta

STEPS_ON_ONE_CURVATURE = 20
LONGEST_STEP = 1.5  # prior deviations, in any parameter
TAILS = 2.0  # degrees of freedom of a component's variance about its family's: a few may be far larger than the rest


@dataclass(frozen=True)
class Fitted:
    """Parameters at, or on the way to, an optimum."""

    space: Space
    clones: Clones
    theta: Theta
    variances: Theta
    value: float = -np.inf  # the log posterior
    converged: bool = False
    iterations: int = 0

    @property
    def n_types(self) -> int:
        return len(self.theta.own)

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.space, self.clones, self.theta)

    @cached_property
    def scores(self) -> Scores:
        return self.posterior.scores(self.clones.patterns, self.clones.apart)

    @cached_property
    def total_scores(self) -> Scores:
        return self.posterior.scores(self.clones.totals.patterns, self.clones.totals_apart)

    @cached_property
    def information(self) -> Floats:
        """The curvature of minus the log likelihood, from the spread of the clones' own gradients."""
        scores, counts, constraints = self.scores, self.clones.counts, self.posterior.constraints()
        information = constraints.T @ constraints
        scores._replace(shared=scores.shared - counts @ scores.shared / counts.sum()).add_squares(counts, information)
        self.total_scores.add_squares(self.posterior.expected_totals / self.clones.totals.dispersion, information)
        return information

    def under(self, variances: Theta) -> Fitted:
        """The same parameters under another prior, with all that was worked out for them."""
        other = copy(self)
        vars(other)["variances"] = variances
        return other

    def factor(self) -> Floats:
        """The lower Cholesky factor of the posterior's precision."""
        precision = self.information + np.diag(1 / self.variances.flat())
        return linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)


def optimise(start: Fitted, tolerance: float, rounds: int, *, unless_converged: bool = False) -> Fitted:
    """Climb until a Newton step would gain under ``tolerance``, taking the curvature anew up to ``rounds`` times."""
    fitted = start
    for turn in range(rounds):
        if (turn or unless_converged) and (
            fitted.converged or fitted.iterations >= start.space.problem.options.max_iterations
        ):
            break
        fitted = _climb(fitted, tolerance)
    return fitted


def with_new_variances(fitted: Fitted, tolerance: float) -> Fitted:
    """Choose the prior's variances anew, and climb again."""
    return _climb(fitted.under(likeliest_variances(fitted)), tolerance)


def likeliest_variances(fitted: Fitted, repeats: int = 6) -> Theta:
    """Those with the highest marginal likelihood, if the log likelihood is the quadratic that it is near ``fitted``."""
    theta, variances, space = fitted.theta, fitted.variances, fitted.space
    pull = fitted.information @ theta.flat() + fitted.posterior.value_and_gradient()[1]
    shift = space.shift.with_weights(theta.shift.shape[1] - space.shift.size)
    for _ in range(repeats):
        inverse = linalg.lapack.dtrtri(fitted.under(variances).factor(), lower=True, overwrite_c=True)[0]
        squares = theta.like((inverse.T @ (inverse @ pull)) ** 2)
        known = theta.like((1 - np.einsum("ij,ij->j", inverse, inverse) / variances.flat()).clip(0, 1))
        variances = variances._replace(
            common=revised_variances(space.common, variances.common[None], squares.common[None], known.common[None])[0],
            own=revised_variances(space.own, variances.own, squares.own, known.own, pooled=True),
            shift=revised_variances(shift, variances.shift, squares.shift, known.shift),
        )
    return variances


def revised_variances(
    components: Components, variances: Floats, squares: Floats, known: Floats, pooled: bool = False
) -> Floats:
    """MacKay's update for copies × components: what the data say of each, over how much of it they determine."""
    revised = variances.copy()
    if pooled:
        variances, squares, known = variances[:1], squares.sum(axis=0, keepdims=True), known.sum(axis=0, keepdims=True)
    for family in np.unique(components.family[components.resting > 0]):
        own = components.family == family
        resting, square, amount = components.resting[own][0], squares[:, own], known[:, own]
        scale = np.median(variances[:, own])
        for _ in range(20):
            each = (TAILS * scale + square) / (TAILS + amount)
            scale = (resting + (square * scale / each).sum()) / (1 + amount.sum())
        revised[:, own] = np.minimum(each, 16 * components.first[own])
    return revised


def _climb(start: Fitted, tolerance: float) -> Fitted:
    """L-BFGS from a known curvature, with steps that stay within reach of the prior."""
    factor, precision = start.factor(), 1 / start.variances.flat()

    def evaluate(point: Floats) -> tuple[float, Floats]:
        value, gradient = Posterior(start.space, start.clones, start.theta.like(point)).value_and_gradient()
        return value - float(point**2 @ precision) / 2, gradient - point * precision

    point, reach = start.theta.flat(), LONGEST_STEP * np.sqrt(start.space.prior(start.n_types).flat()).clip(max=1)
    (value, gradient), converged = evaluate(point), False
    history: list[tuple[Floats, Floats, float]] = []
    for _ in range(min(STEPS_ON_ONE_CURVATURE, start.space.problem.options.max_iterations - start.iterations)):
        step, weights = gradient.copy(), []
        for moved, turned, product in reversed(history):
            weights.append(moved @ step / product)
            step -= weights[-1] * turned
        step = linalg.cho_solve((factor, True), step, check_finite=False)
        for moved, turned, product in history:
            step += (weights.pop() - turned @ step / product) * moved
        if converged := bool(gradient @ step / 2 < tolerance):
            break
        step /= max(1, np.abs(step / reach).max())
        for _ in range(8):
            new_value, new_gradient = evaluate(point + step)
            if new_value > value:
                break
            step *= np.clip(np.nan_to_num(gradient @ step / (gradient @ step + value - new_value) / 2), 0.1, 0.5)
        else:
            break
        history.append((step, gradient - new_gradient, max(step @ (gradient - new_gradient), 0) or np.inf))
        point, value, gradient = point + step, new_value, new_gradient
    iterations = start.iterations + max(len(history), not converged)
    return replace(start, theta=start.theta.like(point), value=value, converged=converged, iterations=iterations)
