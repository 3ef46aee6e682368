"""What training minimises: the likelihood and penalties of every mode, and a tether to the smooth fit.

Rates are judged at fixed counts, the probes, so only the likelihood has to be differentiated through the solver.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._rates.bootstrap import Redraw
from .._rates.design import Design, Estimate
from .._rates.fitting import Optimum
from .._rates.model import RateCurves
from .._rates.objective import Term, likelihood
from .._rates.prior import basis
from .._rates.propagate import trajectories
from .._types import Floats
from .networks import as_rates
from .settings import Settings

MEMORY = 0.3  # the share of the experiment over which departures from the smooth rates are alike
LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Tether:
    """A Gaussian (Ornstein-Uhlenbeck) prior on how far the outputs at the knots depart from the smooth fit's."""

    centre: Floats  # groups × knots × rates
    stiffness: Floats  # the same shape: one over the standard deviation
    precision: Floats  # knots × knots

    def __call__(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The value by group, and the gradient."""
        departure = (outputs - self.centre) * self.stiffness
        pull = self.precision @ departure
        return (departure * pull).sum(axis=(1, 2)) / 2, pull * self.stiffness


class Loss:
    """The loss of each group of several sets of counts, laid end to end. Each set ends with its background."""

    def __init__(
        self, design: Design, optima: list[Optimum], sets: list[Redraw], knots: Floats, settings: Settings
    ) -> None:
        self.graph, self.elapsed, self.n_sets = design.network, knots - knots[0], len(sets)
        self.sampled = np.searchsorted(knots, design.times)
        smooth = _joined([one.estimate for one in sets])
        self.smooth_curves = smooth.curves
        self.n_founders = smooth.founders.sum(axis=1)[:, None, None]
        self.smooth_cells = self.n_founders * trajectories(self.graph, smooth.curves, smooth.initial, knots[0], knots)
        self.smooth_outputs = smooth.curves.at(knots)
        self.smooth_outputs[..., : self.graph.n_edges] **= 0.5

        tallies = [tally for one in sets for tally in one.tallies]
        self._observed = np.concatenate([tally.counts for tally in tallies]) * ~design.absent
        self._weight = np.concatenate([tally.weight for tally in tallies])
        self._exposure = (smooth.founders[:, design.library_sample] / smooth.scale)[..., None] / self.n_founders
        self._exposure = self._exposure * design.measured
        self._in_time = (design.library_time == np.arange(len(design.times))[:, None]).astype(float)
        sizes = [len(tally.counts) for tally in tallies]
        self.tether: Tether | None = None
        if settings.loss == "paper":
            probe_times, self.probes = self._observed_cells(design)
            # The authors average the likelihood over groups and states, and sum the penalties over times.
            self._penalty_weight = len(probe_times) * sum(sizes[:2]) * len(self.graph.states)
        else:
            probe_times, self.probes, self._penalty_weight = knots, self.smooth_cells, 1
            dispersion = np.repeat([optimum.strengths.dispersion for optimum in optima] * len(sets), sizes)
            self._weight = self._weight / dispersion[:, None, None]
            spread = np.repeat([_spread(design, optimum) for optimum in optima] * len(sets), sizes, axis=0)[:, None]
            unit = np.where(design.is_growth, design.unit, self.smooth_outputs / 2)  # edges depart by a factor
            self.tether = Tether(self.smooth_outputs, 1 / (settings.freedom * spread * unit), _precision(knots))
        self.probe_elapsed = probe_times - knots[0]
        self._penalties = [design.penalties(tally, probe_times, None) for tally in tallies]

    @np.errstate(all="ignore")  # a trial step may overflow; it is then rejected
    def of_cells(self, cells: Floats) -> Term:
        """The likelihood, and its derivatives with respect to ``cells`` (groups × sampled times × states)."""
        expected = self._in_time.T @ cells * self._exposure
        term = likelihood(self._observed, expected, self._weight)
        slope = self._exposure * (expected >= 0)  # the solver's error can take an empty state just below zero
        return Term(term.value, self._in_time @ (term.gradient * slope), self._in_time @ (term.curvature * slope**2))

    @np.errstate(all="ignore")
    def of_outputs(self, outputs: Floats) -> Term:
        """Penalties and tether of the outputs at the probes. The curvature is the penalties' alone."""
        terms = []
        for i, rates in enumerate(np.split(as_rates(self.graph, outputs), self.n_sets)):
            of_groups, of_background = self._penalties[2 * i : 2 * i + 2]
            terms += [replace(of_groups, background=rates[-1])(rates[:-1]), of_background(rates[-1:])]
        value, gradient, curvature = (self._penalty_weight * np.concatenate(part) for part in zip(*terms, strict=True))
        slope = np.where(np.arange(self.graph.n_rates) < self.graph.n_edges, 2 * outputs, 1)
        held, pull = (0, 0) if self.tether is None else self.tether(outputs)
        return Term(value + held, gradient * slope + pull, curvature * slope**2)

    def _observed_cells(self, design: Design) -> tuple[Floats, Floats]:
        """The paper's probes: the founders, and the counts of each later time scaled to the culture."""
        exposure = self._in_time @ self._exposure
        cells = self._in_time @ self._observed / np.where(exposure > 0, exposure, np.inf)
        kept = (self._in_time @ self._weight).any(axis=(0, 2)) & (self.sampled > 0)
        return np.append(design.options.start_time, design.times[kept]), np.hstack(
            [self.smooth_cells[:, :1], cells[:, kept]]
        )


def _joined(estimates: list[Estimate]) -> Estimate:
    columns = zip(*((e.curves.values, e.initial, e.founders, e.scale) for e in estimates), strict=True)
    values, *rest = map(np.concatenate, columns)
    return Estimate(RateCurves(estimates[0].curves.knots, values), *rest)


def _spread(design: Design, optimum: Optimum) -> Floats:
    """By rate: how much the smooth fit's prior lets one group's rate vary over time, in the design's units."""
    components = basis(design)[design.rates].reshape(len(design.knots), design.network.n_rates, -1)
    return np.sqrt(components.var(axis=0) @ optimum.strengths.own + LEAST_SPREAD**2)


def _precision(knots: Floats) -> Floats:
    """The inverse of the correlations, which fall exponentially with the time between knots."""
    return np.linalg.inv(np.exp(-np.abs(knots[:, None] - knots) / (MEMORY * np.ptp(knots))))
