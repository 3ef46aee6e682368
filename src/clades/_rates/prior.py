"""Shrinkage across groups and smoothing over time, as one Gaussian prior.

A group's parameters are a mean that all groups share (``common``) plus its own departure (``own``). Each is a sum of
independent components: a wave in time (level, trend, bend, ...) on one rate or on a family of rates. The variances of
the components are the strengths of the prior.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from .._types import Floats, Ints
from .design import Design
from .linalg import invert
from .tally import Tally

EDGE, GROWTH, END_GROWTH, ALL_EDGES, ALL_GROWTH = range(5)  # kinds of component; an end state has no way out

TYPICAL_EDGE = 0.5  # of the design's typical rate
TYPICAL_GROWTH = 1.5  # likewise; end states are expected not to grow
FEWEST_UNSEEN = 0.05  # clones that die out are never seen, however deep the sampling
NOT_ROOT = -3.0  # log weight of the founders of another state


@dataclass(frozen=True)
class Strengths:
    """Prior variances by component, and the variance of the counts over their mean."""

    common: Floats
    own: Floats
    dispersion: float
    spread: Floats | None = None  # how much groups are believed to differ, if the fit allows them more


class Prior:
    """The prior on groups × parameters as offsets from ``centre``, with the common mean solved for."""

    def __init__(self, design: Design, strengths: Strengths, n_groups: int) -> None:
        self.strengths, self.basis, self.n_groups = strengths, basis(design), n_groups
        covariances = np.array([(self.basis * v) @ self.basis.T for v in (strengths.own, strengths.common)])
        self.own_precision, self.common_precision = invert(covariances)
        # The mean's precision, with `own` on both sides: so the solver eliminates the mean without matrix products.
        own = covariances[0]
        self.coupling = n_groups * own + own @ self.common_precision @ own
        self._to_mean = np.linalg.solve(self.common_precision + n_groups * self.own_precision, self.own_precision)

    def split(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Each experiment's common mean and each group's departure that best explain ``offsets``."""
        mean = offsets.reshape(-1, self.n_groups, offsets.shape[1]).sum(axis=1) @ self._to_mean.T
        return mean, offsets - mean.repeat(self.n_groups, axis=0)

    def pull(self, offsets: Floats) -> Floats:
        """The gradient of minus the log prior, which is quadratic: its value is ``(offsets * pull).sum() / 2``."""
        return self.split(offsets)[1] @ self.own_precision

    def draw(self, rng: np.random.Generator) -> Floats:
        """Random offsets."""
        spread = self.strengths.own if self.strengths.spread is None else self.strengths.spread
        own = rng.standard_normal((self.n_groups, self.basis.shape[1])) * np.sqrt(spread)
        return (own + rng.standard_normal(self.basis.shape[1]) * np.sqrt(self.strengths.common)) @ self.basis.T


def kinds(design: Design) -> Ints:
    """The kind of each component of one wave: one for each rate, then the two families."""
    source = design.network.rate_source
    is_end = ~design.graph.progenitors
    is_end[design.network.source] = is_end[design.graph.roots] = False
    by_rate = np.where(is_end[source], END_GROWTH, np.where(design.is_growth, GROWTH, EDGE))
    return np.append(by_rate, [ALL_EDGES, ALL_GROWTH])


def basis(design: Design) -> Floats:
    """Parameters × components.

    Waves are cosines over the knots that shrink with the square of their order: counts fix only the integral of a
    rate between samples, so a zigzag would otherwise cost almost nothing.
    """
    order, kind = np.arange(len(design.knots)), kinds(design)[:-2]
    waves = np.cos(np.pi * np.outer(order + 0.5, order) / len(order)) / order.clip(min=1) ** 2
    rates = np.column_stack([np.eye(len(kind)), kind == EDGE, kind == GROWTH])
    return block_diag(np.kron(waves, rates), np.eye(design.size - design.rates.stop))


def centre(design: Design, tally: Tally) -> Floats:
    """Groups × parameters: what is expected before the counts are seen."""
    theta = np.zeros((len(tally.counts), design.size))
    by_kind = np.array([np.log(TYPICAL_EDGE), TYPICAL_GROWTH, 0])
    theta[:, design.rates] = np.tile(by_kind[kinds(design)[:-2]], len(design.knots))
    theta[:, design.founders] = np.log(tally.unseen[:, None] + FEWEST_UNSEEN)
    theta[:, design.starts] = np.where(np.isin(design.start_states, design.graph.roots), 0, NOT_ROOT)
    return theta
