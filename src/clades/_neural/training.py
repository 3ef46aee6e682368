"""From smooth fits to trained networks and their rates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from .._parallel import one_blas_thread, progress
from .._rates.bootstrap import Redraw
from .._rates.design import Design
from .._rates.fitting import Optimum
from .._rates.model import RateCurves
from .._rates.propagate import trajectories
from .._torch import one_thread
from .._types import Bools, Floats, Ints
from . import adamw, newton
from .integration import Integrator, knots_for
from .loss import Loss
from .networks import RateNetworks, as_rates, tensor
from .settings import Settings
from .start import random_start, smooth_start

MAX_MISMATCH = 0.1  # of a group's cells; it is usually under 0.01


@dataclass(frozen=True)
class Trained:
    """By group, with the groups of all sets of counts end to end."""

    networks: RateNetworks
    curves: RateCurves  # the networks' rates along their own trajectory
    converged: Bools
    iterations: Ints


@torch.no_grad()
def train(
    design: Design,
    optima: list[Optimum],
    sets: list[Redraw],
    settings: Settings,
    rng: np.random.Generator,
    device: torch.device,
) -> Trained:
    """Train every group of every set of counts as one batch. Founders and scale stay as in each set's smooth fit."""
    with one_thread(), one_blas_thread():
        knots = knots_for(design.options.start_time, design.times)
        loss = Loss(design, optima, sets, knots, settings)
        founders = tensor(loss.smooth_cells[:, :1], device)
        integrate = Integrator.for_rates(settings, founders, design.network, knots, loss.smooth_curves)
        if settings.start == "smooth":
            networks = smooth_start(loss, integrate, settings, rng)
        else:
            networks = random_start(loss, settings, rng, device)
        optimiser = adamw.train if settings.optimiser == "adamw" else newton.train
        # The bootstrap has a bar of its own.
        epochs = progress(range(settings.epochs), "Networks") if len(sets) == 1 else range(settings.epochs)
        networks, converged, iterations = optimiser(networks, loss, integrate, settings, epochs)
        cells = integrate(networks)
        rates = as_rates(design.network, networks.outputs(loss.elapsed, cells).numpy(force=True))
    curves = RateCurves(knots, rates)
    return Trained(networks, curves, converged & _reproduces(design, curves, cells.numpy(force=True)), iterations)


@np.errstate(all="ignore")
def _reproduces(design: Design, curves: RateCurves, cells: Floats) -> Bools:
    """By group: whether the rates at the knots, which are all that later steps read, give the networks' counts."""
    exact = trajectories(design.network, curves, cells[:, 0], curves.knots[0], design.times)
    sampled = cells[:, np.searchsorted(curves.knots, design.times)]
    return (np.abs(exact - sampled).sum(axis=2) <= MAX_MISMATCH * sampled.sum(axis=2)).all(axis=1)
