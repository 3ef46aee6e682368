"""The chance that a difference is called: many experiments, each with a log likelihood that is a quadratic."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .._comparing.compare import Calling
from .._mixture.fitting import revised_variances
from .._rates.fit import MIN_SUPPORT
from .._types import Bools, Floats
from .pilot import Evidence

N_EXPERIMENTS = 1_000
N_STRATA = 5  # experiments that see about as much of the effect share the variances of their prior
REVISIONS = 8
FEWEST_CLONES, MOST_CLONES = 10, 100_000
HALVINGS = 8  # of that range, in the log: the answer is within 2%


@dataclass(frozen=True)
class Power:
    """See ``get.power`` and ``get.clones_needed``."""

    source: str
    target: str
    size: float
    wanted: float
    chances: pd.DataFrame
    needed: pd.DataFrame


class Experiments:
    """The same chance departures serve every number of clones, so that the curve of power is smooth."""

    def __init__(
        self, evidence: Evidence, rate: int, calling: Calling, over_time: bool, rng: np.random.Generator
    ) -> None:
        self.evidence, self.rate, self.calling, self.over_time = evidence, rate, calling, over_time
        half = rng.multivariate_normal(0 * evidence.effect, evidence.scatter, N_EXPERIMENTS // 2, check_valid="ignore")
        self.noise = np.vstack([half, -half])
        shift, n_weights = evidence.space.shift, len(evidence.effect) - evidence.space.shift.size
        self.components = shift.with_weights(n_weights)._replace(first=evidence.variances)

    def power(self, n_clones: float) -> float:
        """The share of the experiments, with so many clones in each group, in which the effect is called."""
        from scipy.stats import false_discovery_control

        evidence, network = self.evidence, self.evidence.space.problem.graph.network
        enough = n_clones * evidence.cells[:, network.rate_source] >= MIN_SUPPORT
        rates, slopes = evidence.rates, evidence.slopes
        if self.over_time:
            counted = enough | ~enough.any(axis=0)
            weight = counted / counted.sum(axis=0)
            rates, slopes = (rates * weight).sum(axis=0)[None], (slopes * weight[..., None]).sum(axis=0)[None]
            enough = enough.max(axis=0, keepdims=True)
        # For the difference of two groups' parameters, the information is half of each group's.
        curvature, scatter = n_clones / 2 * evidence.curvature, n_clones / 2 * evidence.scatter
        pulls = curvature @ evidence.effect + np.sqrt(n_clones / 2) * self.noise
        seen = pulls @ np.linalg.solve(curvature + np.diag(0.5 / evidence.variances), evidence.effect)
        gaps, errors = np.empty((2, N_EXPERIMENTS, *rates.shape))
        for rows in np.array_split(np.argsort(seen), N_STRATA):
            precision = np.diag(0.5 / self._variances(curvature, pulls[rows]))
            by_pull = slopes @ np.linalg.inv(curvature + precision)
            gaps[rows] = np.tensordot(pulls[rows], by_pull, axes=(1, 2))
            errors[rows] = np.sqrt((by_pull @ (scatter + precision) * by_pull).sum(axis=-1))
        pval = 2 * ndtr(-np.abs(gaps) / errors.clip(min=1e-300))
        adjusted = false_discovery_control(pval.reshape(N_EXPERIMENTS, -1), axis=1).reshape(pval.shape)
        is_called = (adjusted[..., self.rate] < self.calling.alpha) & enough[:, self.rate]
        is_called &= self._is_large(rates[:, self.rate], gaps[..., self.rate])
        return float(is_called.any(axis=1).mean())

    def clones_needed(self, wanted: float) -> float:
        """The fewest clones in a group that give this power; NaN if the most do not."""
        low, high = float(FEWEST_CLONES), float(MOST_CLONES)
        if self.power(high) < wanted:
            return np.nan
        for _ in range(HALVINGS):
            middle = np.sqrt(low * high)
            low, high = (low, middle) if self.power(middle) >= wanted else (middle, high)
        return float(np.ceil(np.sqrt(low * high)))

    def _is_large(self, middle: Floats, gaps: Floats) -> Bools:
        """Edges are given by their cube roots."""
        is_edge = self.rate < self.evidence.space.n_moves
        one, other = ((middle + half) ** (3 if is_edge else 1) for half in (gaps / 2, -gaps / 2))
        return self.calling.is_large(one, other, is_edge)

    def _variances(self, curvature: Floats, pulls: Floats) -> Floats:
        """The prior that the fit would choose. Each of the two groups takes half of the difference."""
        variances = self.evidence.variances
        for _ in range(REVISIONS):
            covariance = np.linalg.inv(curvature + np.diag(0.5 / variances))
            squares = ((pulls @ covariance / 2) ** 2).mean(axis=0)
            known = (1 - covariance.diagonal() / (2 * variances)).clip(0, 1) / 2
            variances, squares, known = (np.array([one, one]) for one in (variances, squares, known))
            variances = revised_variances(self.components, variances, squares, known)[0]
        return variances
