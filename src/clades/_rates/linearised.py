"""The objective of each group as a function of its parameters, with its gradient and Gauss-Newton curvature."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._types import Floats, Ints
from .design import Design
from .linalg import diagonals, gram
from .model import RateCurves
from .objective import STRAY_CELLS, Penalties, likelihood
from .tally import Tally


class Point(NamedTuple):
    """The objective at one set of parameters, by group."""

    theta: Floats
    value: Floats
    gradient: Floats
    curvature: Floats  # the Gauss-Newton matrix
    expected: Floats  # flattened counts
    jacobian: Floats
    information: Floats  # the likelihood's curvature in each expected count

    def take(self, rows: Ints | slice) -> Point:
        return Point(*(field[rows] for field in self))


@dataclass(frozen=True)
class Objective:
    """Likelihood and penalties of the groups of a tally."""

    design: Design
    tally: Tally  # its weights are divided by the dispersion
    penalties: Penalties

    @classmethod
    def of(cls, design: Design, tally: Tally, background: RateCurves | None, dispersion: float) -> Objective:
        weighted = replace(tally, weight=tally.weight / dispersion)
        return cls(design, weighted, design.penalties(tally, design.knots, background))

    def take(self, rows: Ints | slice) -> Objective:
        """The same for these groups alone."""
        penalties = replace(self.penalties, empty=self.penalties.empty[rows], share=self.penalties.share[rows])
        return Objective(self.design, self.tally.take(rows), penalties)

    def __call__(self, theta: Floats) -> Point:
        n_groups, rates = len(theta), self.design.rates
        expected, jacobian = self.design.linearised(theta, self.tally)
        values = self.design.rate_values(theta)
        fit = likelihood(self.tally.counts * ~self.design.absent, expected, self.tally.weight)
        penalty, slopes = self.penalties(values), self.design.rate_slopes(values)
        jacobian, information = jacobian.reshape(n_groups, -1, self.design.size), fit.curvature.reshape(n_groups, -1)
        gradient = np.vecmat(fit.gradient.reshape(n_groups, -1), jacobian)
        curvature = gram(jacobian * np.sqrt(information)[..., None])
        gradient[:, rates] += penalty.gradient.reshape(n_groups, -1) * slopes
        diagonals(curvature)[:, rates] += penalty.curvature.reshape(n_groups, -1) * slopes**2
        value = fit.value + penalty.value
        value[~np.isfinite(value)] = np.inf
        return Point(theta, value, gradient, curvature, expected.reshape(n_groups, -1), jacobian, information)

    def miss(self, here: Point, step: Floats, rows: Ints | slice) -> Floats:
        """For ``rows``, the gradient that arises because log counts do not move along ``step`` as a line would."""
        before, jacobian = here.expected[rows].clip(min=0) + STRAY_CELLS, here.jacobian[rows]
        after = self.design.expected(here.theta[rows] + step[rows], self.tally.take(rows)).reshape(before.shape)
        error = before * np.log((after.clip(min=0) + STRAY_CELLS) / before) - np.matvec(jacobian, step[rows])
        gradient = np.vecmat(here.information[rows] * error, jacobian)
        return np.where(np.isfinite(gradient), gradient, 0)
