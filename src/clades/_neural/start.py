"""The weights that training starts from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._rates.model import knot_weights
from .._types import Floats, Ints
from .integration import Integrator
from .loss import Loss
from .networks import LAYERS, RateNetworks, scaled, tensor
from .settings import Settings

RANDOM_SPREAD = 0.005  # the authors' code halves the 0.01 of their paper
CLOCK_RIDGE = 1e-3
SHARPNESS = 2.0  # of a hidden unit's bend, over the distance to the next unit's
JITTER = 0.02
MAX_DRIFT = 0.02  # of the cells at any knot, against the smooth fit's
TIME_RANGE = 30.0  # of the time as an input: wide beside that of log counts, so that the clock leans on it


class Attempt(NamedTuple):
    small_count: float  # cells for each founder; inputs are logarithmic above this and linear below
    ridge: float  # on the output weights
    reads_time: bool = False


FROM_COUNTS = (Attempt(0.1, 1e-3), Attempt(0.003, 1e-3))
# Where counts stand still or turn back while rates change, no function of the counts gives those rates. The networks
# then read the time too, or, if they may not, follow the rates more loosely; the last ridge leaves them constant.
WITH_TIME = (Attempt(0.1, 1e-3, reads_time=True),)
LOOSER = (Attempt(0.003, 1.0), Attempt(0.003, 1e3), Attempt(0.1, 1e12))


def random_start(loss: Loss, settings: Settings, rng: np.random.Generator, device: torch.device) -> RateNetworks:
    """The paper's: small normal weights and no biases, so that all rates begin near zero. It reads only counts."""
    n_groups, _, n_states = loss.smooth_cells.shape
    first = (n_states + 1, settings.hidden)
    shapes = (first, (settings.hidden, loss.graph.n_edges), first, (settings.hidden, n_states))
    layers = (np.pad(rng.normal(0, RANDOM_SPREAD, (n_groups, *shape)), [(0, 0), (0, 1), (0, 0)]) for shape in shapes)
    founders = tensor(loss.n_founders, device)
    scale = FROM_COUNTS[0].small_count * founders if settings.inputs == "log" else None
    named = {name: tensor(layer, device) for name, layer in zip(LAYERS, layers, strict=True)}
    return RateNetworks(loss.graph, **named, time_factor=torch.zeros_like(founders), count_scale=scale)


def smooth_start(loss: Loss, integrate: Integrator, settings: Settings, rng: np.random.Generator) -> RateNetworks:
    """Networks that give the smooth fit's rates along its trajectory, and keep to it when they are integrated."""
    device, n_groups = integrate.founders.device, len(loss.smooth_cells)
    networks, least, unsettled = (
        random_start(loss, settings, rng, device),
        np.full(n_groups, np.inf),
        np.arange(n_groups),
    )
    for attempt in (*FROM_COUNTS, *(WITH_TIME if settings.time_input else ()), *LOOSER):
        cells = tensor(loss.smooth_cells[unsettled], device)
        trial = _imitation(loss, unsettled, attempt, settings, rng, device)
        error = (integrate(trial, unsettled) - cells).abs().sum(dim=2) / cells.sum(dim=2)
        drift = error.amax(dim=1).nan_to_num(torch.inf).numpy(force=True)
        better = drift < least[unsettled]
        networks[unsettled[better]], least[unsettled[better]] = trial[better], drift[better]
        unsettled = np.flatnonzero(least > (1 if attempt.reads_time else MAX_DRIFT))
        if not len(unsettled):
            break
    return networks


def _imitation(
    loss: Loss, groups: Ints, attempt: Attempt, settings: Settings, rng: np.random.Generator, device: torch.device
) -> RateNetworks:
    cells, wanted, founders = (
        tensor(x[groups], device) for x in (loss.smooth_cells, loss.smooth_outputs, loss.n_founders)
    )
    scale = attempt.small_count * founders if settings.inputs == "log" else None
    time_factor = torch.full_like(founders, attempt.reads_time * TIME_RANGE / loss.elapsed[-1])
    seen = torch.cat([scaled(cells, scale), time_factor * tensor(loss.elapsed, device)[:, None]], dim=2)
    edge, growth = (
        tensor(_hidden_layer(seen.numpy(force=True), loss.elapsed, settings.hidden, rng), device) for _ in range(2)
    )
    networks = RateNetworks(loss.graph, edge, wanted, growth, wanted, time_factor, scale)  # the outputs follow
    pairs = zip(networks.features(loss.elapsed, cells), wanted.tensor_split([loss.graph.n_edges], dim=2), strict=True)
    return networks.with_outputs(torch.cat([_regression(*pair, attempt.ridge) for pair in pairs], dim=2))


def _hidden_layer(seen: Floats, elapsed: Floats, n_hidden: int, rng: np.random.Generator) -> Floats:
    """Units that switch on one after another along the trajectory ``seen`` (groups × knots × inputs).

    They all read a clock, the mix of inputs that best tells the time, so the output layer is a spline in it.
    """
    n_groups, n_knots, n_inputs = seen.shape
    centred = seen - seen.mean(axis=1, keepdims=True)
    gram = centred.mT @ centred
    ridge = CLOCK_RIDGE * np.trace(gram, axis1=1, axis2=2) / n_inputs + 1e-6
    clock = np.linalg.solve(gram + ridge[:, None, None] * np.eye(n_inputs), centred.mT @ elapsed[:, None])
    places = np.linspace(0, n_knots - 1, n_hidden + 1)
    spacing = np.diff(np.interp(places, np.arange(n_knots), elapsed))
    weights = SHARPNESS * clock / spacing * (1 + JITTER * rng.standard_normal((n_groups, 1, n_hidden)))
    bias = -np.einsum("ghs,gsh->gh", knot_weights(np.arange(n_knots, dtype=float), places[:-1]) @ seen, weights)
    bias[:, 0] += 4 * SHARPNESS  # on from the start, which gives a straight line
    return np.hstack([weights, bias[:, None]])


def _regression(features: Tensor, wanted: Tensor, ridge: float) -> Tensor:
    """Least squares, with a ridge on all but the bias."""
    penalty = torch.full_like(features[0, 0], ridge)
    penalty[-1] = 0
    return torch.linalg.solve(features.mT @ features + penalty.diag(), features.mT @ wanted)
