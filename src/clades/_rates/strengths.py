"""Choosing the strengths of the prior from the data, by their marginal likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._types import Floats, Ints
from .design import Design
from .linalg import invert, product
from .prior import END_GROWTH, Prior, Strengths, kinds

# Standard deviations before the data are seen, in the design's units, by kind of component:
# one edge, one growth rate, one end state's growth, all edges, all growth.
COMMON_LEVEL = (0.9, 1.0, 0.5, 0.7, 1.0)
COMMON_CHANGE = (0.5, 0.3, 0.12, 0.3, 0.3)
OWN_LEVEL = (0.5, 0.3, 0.25, 0.3, 0.2)
OWN_CHANGE = (0.3, 0.2, 0.08, 0.2, 0.2)
# The data may raise those only so far. An end state can fill by inflow or by growing from a trickle; counts hardly
# tell which, and left free, the second wins merely because it explains differences between groups more cheaply.
MOST_RAISED = 4.0
MOST_RAISED_AT_ENDS = 1.0
# How many well-measured values the first guess weighs for a kind, and a kind's variance for one of its rates.
GUESS_WEIGHT = 1.0
KIND_WEIGHT = 4.0
# Real groups differ by all or nothing more often than a Gaussian allows; held-out clones favour a looser prior.
HEAVY_TAILS = 4.0
SHARED = 1e-7  # the variance of what groups do not differ in
FREE = 1e3
STRONGEST = 1e4  # beyond this the prior only costs digits


def first_guess(design: Design) -> Strengths:
    """The strengths to start from, with those that the user has fixed."""
    n_waves, kind = len(design.knots) - 1, kinds(design)
    common = np.array([COMMON_LEVEL, *[COMMON_CHANGE] * n_waves])[:, kind] ** 2
    own = np.array([OWN_LEVEL, *[OWN_CHANGE] * n_waves])[:, kind] ** 2
    smoothing, shrinkage = design.options.smoothing, design.options.shrinkage
    if smoothing is not None:
        common[1:] /= np.clip(smoothing, 1 / FREE, STRONGEST)
        own[1:] /= np.clip(smoothing, 1 / FREE, STRONGEST)
    if shrinkage:
        own /= np.clip(shrinkage, 1 / FREE, STRONGEST)
    own = own.clip(min=SHARED)
    others = np.empty((2, design.size))
    others[:, design.founders] = 1.0
    others[:, design.depths] = [[FREE], [SHARED]]
    others[:, design.starts] = 1.5**2
    others = others[:, design.rates.stop :]
    if shrinkage == 0:
        common, own = np.full_like(common, SHARED), own + common
    return Strengths(np.append(common, others[0]), np.append(own, others[1]), 1.0)


def reestimate(design: Design, prior: Prior, offsets: Floats, curvature: Floats) -> tuple[Strengths, float]:
    """One fixed-point step towards the best strengths, and the number of parameters that the data determine.

    Each variance becomes the sum of its squared components over how many of them the data determine (MacKay's rule).
    """
    components, strengths, precision = prior.basis, prior.strengths, prior.own_precision
    # What each group's data say of the common mean, and what is left of that once the mean is fitted.
    # A group says `precision @ explained @ precision`; the sums over groups are taken inside, to save products.
    explained = (components * strengths.own) @ components.T - invert(curvature + precision)
    total = precision @ explained.sum(axis=0) @ precision
    of_mean = invert((prior.common_precision + total)[None])[0]
    through_mean = product(explained, precision @ of_mean @ precision)
    about_own = total - precision @ product(through_mean, explained).sum(axis=0) @ precision
    about_common = total - total @ of_mean @ total
    own_known = strengths.own * ((about_own @ components) * components).sum(axis=0)
    common_known = strengths.common * ((about_common @ components) * components).sum(axis=0)
    mean, departures = prior.split(offsets)
    own_squares = ((departures @ precision @ components * strengths.own) ** 2).sum(axis=0)
    common_squares = (mean[0] @ prior.common_precision @ components * strengths.common) ** 2

    guess, kind, options = first_guess(design), kinds(design), design.options
    common, own = strengths.common.copy(), strengths.own.copy()
    level, change = slice(len(kind)), slice(len(kind), len(kind) * len(design.knots))
    if _learns_shrinkage(design, len(offsets)):
        own[level] = _pooled(kind, own_squares[level], own_known[level], guess.own[level])
    if options.smoothing is None and len(design.knots) > 1:
        if _learns_shrinkage(design, len(offsets)) or options.shrinkage == 0:
            own[change] = _pooled(kind, own_squares[change], own_known[change], guess.own[change])
        if options.shrinkage != 0:
            common[change] = _pooled(kind, common_squares[change], common_known[change], guess.common[change])
    return Strengths(common, own, strengths.dispersion), own_known.sum() + common_known.sum()


def loosened(design: Design, strengths: Strengths, n_groups: int) -> Strengths:
    """The strengths to fit with, from those of greatest marginal likelihood."""
    own, n_waves = strengths.own.copy(), len(design.knots) if design.options.smoothing is None else 1
    if _learns_shrinkage(design, n_groups):
        own[: len(kinds(design)) * n_waves] *= HEAVY_TAILS
    return replace(strengths, own=own, spread=strengths.own)


def _learns_shrinkage(design: Design, n_groups: int) -> bool:
    return design.options.shrinkage is None and n_groups > 1


def _pooled(kind: Ints, squares: Floats, known: Floats, guess: Floats) -> Floats:
    """A variance for each rate, the same for all its waves, drawn towards that of its kind."""
    n_waves, guess = len(guess) // len(kind), guess[: len(kind)]
    squares, known = squares.reshape(n_waves, -1).sum(axis=0), known.clip(min=0).reshape(n_waves, -1).sum(axis=0)
    of_kind = (np.bincount(kind, squares)[kind] + GUESS_WEIGHT * guess) / (
        np.bincount(kind, known)[kind] + GUESS_WEIGHT
    )
    variance = (squares + KIND_WEIGHT * of_kind) / (known + KIND_WEIGHT)
    ceiling = guess * np.where(kind == END_GROWTH, MOST_RAISED_AT_ENDS, MOST_RAISED) ** 2
    return np.tile(np.minimum(variance, ceiling), n_waves)
