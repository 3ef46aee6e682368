"""The paper's optimiser: AdamW on every weight, with gradients taken through the solver."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import torch

from .._types import Bools, Floats, Ints
from .integration import Integrator
from .loss import Loss
from .networks import RateNetworks, tensor
from .settings import Settings

WINDOW = 50  # epochs over which convergence is judged when there is no early stop
LEVEL = 0.02  # a loss that falls by less than this share of itself in a window has levelled off


def train(
    networks: RateNetworks, loss: Loss, integrate: Integrator, settings: Settings, epochs: Iterable[int]
) -> tuple[RateNetworks, Bools, Ints]:
    """Each group's networks at their lowest loss, whether that had levelled off, and the epochs run."""
    layers, n_groups = [layer.requires_grad_() for layer in networks.layers], len(loss.probes)
    optimiser = torch.optim.AdamW(layers, lr=settings.learning_rate)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, settings.decay_at, settings.decay)
    best, lowest = networks[np.arange(n_groups)], [np.full(n_groups, np.inf)]
    window, converged = settings.patience or WINDOW, np.zeros(n_groups, dtype=bool)
    for _ in epochs:
        optimiser.zero_grad()
        value = backpropagate(networks, loss, integrate)
        better, astray = value < lowest[-1], ~np.isfinite(value)
        lowest.append(np.where(better, value, lowest[-1]))
        if len(lowest) > window + 1 and np.isfinite(lowest[-window - 1]).all():
            converged = lowest[-window - 1] - lowest[-1] < np.maximum(settings.tolerance, LEVEL * lowest[-1])
        best[better] = networks[better]
        if settings.patience and converged.all():
            break
        if astray.any():
            networks[astray] = best[astray]
            optimiser.param_groups[0]["lr"] /= 2
        else:
            optimiser.step()
            schedule.step()
    return best, converged, np.full(n_groups, len(lowest) - 1)


def backpropagate(networks: RateNetworks, loss: Loss, integrate: Integrator) -> Floats:
    """Leave the gradient in the layers and return each group's loss, which is NaN if either could not be found."""
    with torch.enable_grad():
        cells = integrate(networks, at=loss.sampled)
        outputs = networks.outputs(loss.probe_elapsed, tensor(loss.probes, networks.device))
        terms = loss.of_cells(cells.numpy(force=True)), loss.of_outputs(outputs.numpy(force=True))
        value = terms[0].value + terms[1].value
        if not np.isfinite(value).all():
            return value
        with suppress(AssertionError):  # the adjoint's solver may give up, too
            torch.autograd.backward([cells, outputs], [tensor(term.gradient, networks.device) for term in terms])
            gradients = [layer.grad.sum(dim=(1, 2)) for layer in networks.layers if layer.grad is not None]
            return np.where(torch.stack(gradients).isfinite().all(dim=0).numpy(force=True), value, np.nan)
    return np.full_like(value, np.nan)
