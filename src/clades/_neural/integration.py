"""Following the networks' equation through time, with torchdiffeq."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint, odeint_adjoint

from .._rates.model import Network, RateCurves
from .._types import Floats, Ints
from .networks import Equation, RateNetworks, tensor
from .settings import FIXED_STEP_SOLVERS, Settings

N_INTERVALS = 64
# The most that one fixed step may be, in lifetimes of a shrinking state and in e-foldings of a growing one.
MOST_DECAY, MOST_GROWTH = 1.5, 0.5
MAX_SUBSTEPS = 64
MAX_ADAPTIVE_STEPS = 2_000  # between two outputs; weights that need more have gone astray


def knots_for(start_time: float, times: Floats) -> Floats:
    """The times at which rates are kept: an even number of equal steps from each sampled time to the next.

    Half of the steps are shared out by length and half equally, since rates can change wherever there are data.
    """
    stops = np.unique([start_time, *times])
    shares = (np.diff(stops) / np.ptp(stops) + 1 / (len(stops) - 1)) / 2
    steps = 2 * (shares * N_INTERVALS / 2).round(6).astype(int).clip(min=1)
    return _divided(stops, steps)


@dataclass(frozen=True)
class Integrator:
    """Carries each group's founders to the knots."""

    settings: Settings
    founders: Tensor  # groups × 1 × states, in cells
    knots: Floats
    substeps: Ints  # of a fixed-step solver, from each knot to the next

    @classmethod
    def for_rates(
        cls, settings: Settings, founders: Tensor, graph: Network, knots: Floats, curves: RateCurves
    ) -> Integrator:
        """With steps short enough for rates like those of ``curves``."""
        rates = curves.at(knots)
        change = rates[..., graph.n_edges :] - rates[..., : graph.n_edges] @ np.eye(len(graph.states))[graph.source]
        pace = np.maximum(-change / MOST_DECAY, change / MOST_GROWTH).max(axis=(0, 2))
        needed = np.diff(knots) * np.maximum(pace[1:], pace[:-1]) * (1 if settings.solver == "rk4" else 4)
        return cls(settings, founders, knots, np.ceil(needed).clip(1, MAX_SUBSTEPS).astype(int))

    def __call__(self, networks: RateNetworks, groups: Ints | slice = slice(None), at: Ints | None = None) -> Tensor:
        """Groups × knots × states, or only the knots ``at``. NaN where the weights cannot be integrated.

        ``networks`` holds only the ``groups``.
        """
        settings, equation, start = self.settings, Equation(networks), self.founders[groups]
        at = np.arange(len(self.knots)) if at is None else at
        if settings.solver in FIXED_STEP_SOLVERS:
            times, options = _divided(self.knots, self.substeps), {}
        else:
            times, options = self.knots[np.union1d(0, at)], {"max_num_steps": MAX_ADAPTIVE_STEPS}
        arguments = {"method": settings.solver, "rtol": settings.rtol, "atol": settings.atol, "options": options}
        elapsed = tensor(times - times[0], networks.device)
        try:
            if settings.adjoint and torch.is_grad_enabled():
                cells = odeint_adjoint(equation, start, elapsed, adjoint_params=equation.parameters, **arguments)
            else:
                cells = odeint(equation, start, elapsed, **arguments)
        except AssertionError:  # how torchdiffeq's adaptive solvers give up
            return start.expand(-1, len(at), -1) * torch.nan
        return cells[np.searchsorted(times, self.knots[at]), :, 0].transpose(0, 1)


def _divided(stops: Floats, steps: Ints) -> Floats:
    pieces = (np.linspace(*ends, n, endpoint=False) for ends, n in zip(pairwise(stops), steps, strict=True))
    return np.concatenate([*pieces, stops[-1:]])
