"""Shrinkage across groups and smoothing over time, as one Gaussian prior.

A group's parameters are a mean that all groups share plus its own departure. Both are written in independent
components: each rate's level, and its changes from knot to knot. The variances of these are the strengths.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from .._types import Floats
from .design import Design
from .linalg import invert
from .tally import Tally

E = lambda k, d: float(os.environ.get(k, d))
# Standard deviations before the data are seen, in typical rates.
COMMON_LEVEL = E("CL", 1.5)
COMMON_CHANGE = E("CC", 0.7)
OWN_LEVEL = E("OL", 0.5)
OWN_CHANGE = E("OC", 0.4)
TYPICAL_EDGE = E("TE", 0.5)
# How many well-measured values those guesses weigh, and how many the variance of a rate's kind weighs for one rate.
GUESS_WEIGHT = E("GW", 1.0)
KIND_WEIGHT = E("KW", 4.0)
SHARED = 1e-7  # the variance of what groups do not differ in
FREE = 1e3


@dataclass(frozen=True)
class Strengths:
    """Prior variances by component, and the dispersion that multiplies the tally's."""

    common: Floats
    own: Floats
    dispersion: float


class Prior:
    """The prior on groups × parameters, with the shared mean solved for."""

    def __init__(self, design: Design, tally: Tally, strengths: Strengths) -> None:
        self.strengths, self.components = strengths, components(design)
        self.own_precision, self.common_precision = (
            self.components.T @ (self.components / variance[:, None]) for variance in (strengths.own, strengths.common)
        )
        self.mean_precision = self.common_precision + len(tally.counts) * self.own_precision
        self._from_components = np.linalg.inv(self.components)
        self.centre = centre(design, tally)

    def split(self, offsets: Floats) -> tuple[Floats, Floats]:
        """The components of the shared mean and of each group's departure that best explain ``theta - centre``."""
        z, common, own = offsets @ self.components.T, self.strengths.common, self.strengths.own
        shared = z.sum(axis=0) * common / (own + len(z) * common)
        return shared, z - shared

    def __call__(self, offsets: Floats) -> tuple[float, Floats]:
        """Minus the log prior at ``centre + offsets``, and its gradient."""
        shared, departures = self.split(offsets)
        pull = departures / self.strengths.own
        return ((departures * pull).sum() + (shared**2 / self.strengths.common).sum()) / 2, pull @ self.components

    def draw_offsets(self, rng: np.random.Generator) -> Floats:
        """A random departure from the centre."""
        z = rng.standard_normal(self.centre.shape) * np.sqrt(self.strengths.own)
        return (z + rng.standard_normal(z.shape[1]) * np.sqrt(self.strengths.common)) @ self._from_components.T


def components(design: Design) -> Floats:
    """The matrix that turns parameters into levels, changes over time, and the rest as they are."""
    n_knots, knots = len(design.knots), design.knots
    changes = np.diff(np.eye(n_knots), axis=0) / np.sqrt(np.diff(knots) / (np.ptp(knots) or 1))[:, None]
    over_time = np.vstack([np.full(n_knots, 1 / n_knots), changes])
    return block_diag(np.kron(over_time, np.eye(design.network.n_rates)), np.eye(design.size - design.rates.stop))


def centre(design: Design, tally: Tally) -> Floats:
    """Groups × parameters: what is expected before the counts are seen."""
    theta = np.zeros((len(tally.counts), design.size))
    theta[:, design.rates] = np.tile(~design.is_growth * TYPICAL_EDGE * design.unit, len(design.knots))
    theta[:, design.founders] = tally.unseen[:, None]
    theta[:, design.starts] = np.isin(design.start_states, design.graph.roots) / len(design.graph.roots)
    return theta


def first_guess(design: Design, tally: Tally) -> Strengths:
    """The strengths to start from, and those that the user has fixed."""
    common, own = np.empty(design.size), np.empty(design.size)
    level, change = slice(design.network.n_rates), slice(design.network.n_rates, design.rates.stop)
    common[level], own[level] = (COMMON_LEVEL * design.unit) ** 2, (OWN_LEVEL * design.unit) ** 2
    common[change], own[change] = (COMMON_CHANGE * design.unit) ** 2, (OWN_CHANGE * design.unit) ** 2
    common[design.founders], own[design.founders] = (E("FC", 0.2) + 0.5 * tally.unseen.mean()) ** 2, E("FO", 0.1) ** 2
    common[design.depths], own[design.depths] = FREE, SHARED
    common[design.starts], own[design.starts] = 0.2**2, 0.3**2
    smoothing, shrinkage = design.options.smoothing, design.options.shrinkage
    if smoothing is not None:
        common[change] = own[change] = 0.5 / (smoothing + 1 / (FREE * design.unit**2))
    if shrinkage == 0:
        own[design.rates] += common[design.rates]
        common[design.rates] = SHARED * design.unit**2
    elif shrinkage is not None:
        own[level] = 1 / shrinkage
    return Strengths(common, own, 1.0)


def reestimate(
    design: Design, prior: Prior, guess: Strengths, theta: Floats, curvature: Floats
) -> tuple[Strengths, float]:
    """One fixed-point step towards the strengths of greatest marginal likelihood, and the parameters that the data fix.

    Each variance becomes the sum of its squared components over how many of them the data determine (MacKay's rule).
    """
    transform, strengths, n_groups = prior.components, prior.strengths, len(theta)
    given_mean = invert(curvature + prior.own_precision)
    follows = given_mean @ prior.own_precision
    of_mean = invert((prior.mean_precision - prior.own_precision @ follows.sum(axis=0))[None])[0]
    resists = transform - transform @ follows
    own_spread = _diagonal(transform, given_mean.sum(axis=0)) + _diagonal(resists, of_mean).sum(axis=0)
    own_known = (n_groups - own_spread / strengths.own).clip(min=0)
    common_known = (1 - _diagonal(transform, of_mean) / strengths.common).clip(min=0)
    shared, departures = prior.split(theta - prior.centre)
    squares = (departures**2).sum(axis=0)

    common, own, n_rates = strengths.common.copy(), strengths.own.copy(), design.network.n_rates
    level, change = slice(n_rates), slice(n_rates, design.rates.stop)
    shrinkage = design.options.shrinkage
    if shrinkage is None:
        own[level] = _pooled(design, squares[level], own_known[level], guess.own[level])
    if design.options.smoothing is None and len(design.knots) > 1:
        own[change] = _pooled(design, squares[change], own_known[change], guess.own[change])
        if shrinkage != 0:
            common[change] = _pooled(design, shared[change] ** 2, common_known[change], guess.common[change])
    return Strengths(common, own, strengths.dispersion), own_known.sum() + common_known.sum()


def _diagonal(outer: Floats, inner: Floats) -> Floats:
    return ((outer @ inner) * outer).sum(axis=-1)


def _pooled(design: Design, squares: Floats, known: Floats, guess: Floats) -> Floats:
    """A variance for each rate, drawn towards that of its kind (differentiation or growth)."""
    n_rates, kind = design.network.n_rates, design.is_growth.astype(int)
    squares, known = squares.reshape(-1, n_rates).sum(axis=0), known.reshape(-1, n_rates).sum(axis=0)
    of_kind = (np.bincount(kind, squares) + GUESS_WEIGHT * guess[0]) / (np.bincount(kind, known) + GUESS_WEIGHT)
    return np.tile((squares + KIND_WEIGHT * of_kind[kind]) / (known + KIND_WEIGHT), len(guess) // n_rates)
