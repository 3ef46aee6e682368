"""Logistic models of labels that are themselves probabilities.

A clone's memberships, over the prior, are the likelihood of its counts under each type. A model is scored by the chance
that it gives those counts. So a clone too small to show its type teaches nothing, where cross-entropy would teach that
cells like it are undecided. With sure labels the two are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._matrices import Matrix
from .._types import Floats, Ints

LOGIT_VARIANCE = 4.0  # of the log odds, before the data are seen
TRUST_VARIANCE = 0.5  # likewise, of a model's weight in the blend
MAX_ITERATIONS = 20  # stopping early is a penalty too


class Examples(NamedTuple):
    labels: Floats  # cells × classes
    prior: Floats  # cells × classes
    weight: Floats

    def loss(self, evidence: Floats) -> tuple[float, Floats]:
        """Minus the log likelihood of log odds beyond the prior, and its gradient."""
        ratio = np.exp((evidence - evidence.max(axis=1, keepdims=True)).clip(min=-60))
        before, after = ratio * self.prior, ratio * self.labels
        total, chance = before.sum(axis=1), after.sum(axis=1)
        gradient = before * (self.weight / total)[:, None] - after * (self.weight / chance)[:, None]
        return self.weight @ np.log(total / chance), gradient

    def gains(self, evidence: Floats) -> Floats:
        """What log odds beyond the prior add to each cell's log likelihood."""
        return self.weight * np.log((moved(self.prior, evidence) * self.labels / self.prior).sum(axis=1))


def moved(prior: Floats, evidence: Floats) -> Floats:
    """Probabilities from log odds beyond the prior."""
    odds = prior * np.exp((evidence - evidence.max(axis=1, keepdims=True)).clip(min=-60))
    return odds / odds.sum(axis=1, keepdims=True)


def regress(x: Matrix, means: Floats, part: Ints, examples: Examples) -> Floats:
    """Features × classes: ridge slopes on ``x - means[part]``, which is never formed, as ``x`` may be sparse."""
    shape, members = (x.shape[1], examples.labels.shape[1]), np.eye(len(means))[:, part]

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes = flat.reshape(shape)
        value, gradient = examples.loss(x @ slopes - (means @ slopes)[part])
        return value, (x.T @ gradient - means.T @ (members @ gradient)).ravel()

    return _minimum(loss, shape[0] * shape[1], LOGIT_VARIANCE).reshape(shape)


def blend(evidence: Floats, examples: Examples) -> Floats:
    """The weight of each model's log odds (models × cells × classes). One that misleads gets none."""
    flat = evidence.reshape(len(evidence), -1).astype(float)

    def loss(trust: Floats) -> tuple[float, Floats]:
        value, gradient = examples.loss((trust @ flat).reshape(evidence.shape[1:]))
        return value, flat @ gradient.ravel()

    return _minimum(loss, len(evidence), TRUST_VARIANCE, bounds=optimize.Bounds(0))


def _minimum(
    loss: Callable[[Floats], tuple[float, Floats]], n: int, variance: float, bounds: optimize.Bounds | None = None
) -> Floats:
    def penalised(values: Floats) -> tuple[float, Floats]:
        value, gradient = loss(values)
        return value + float(values @ values) / (2 * variance), gradient + values / variance

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-4}
    return optimize.minimize(penalised, np.zeros(n), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
