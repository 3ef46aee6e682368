"""Gauss-Newton steps on the output layers, each group at its own pace."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from .._rates.objective import Term
from .._types import Bools, Floats, Ints
from .integration import Integrator
from .loss import Loss
from .networks import RateNetworks, tensor
from .sensitivity import jacobian
from .settings import Settings

CHUNK_ENTRIES = 2_000_000  # of the largest array that a step is worked out with
LEAST_GAIN = 0.005  # of the loss; smaller gains come from tracing the smooth rates' corners with ever larger weights
DAMPING = 1e-2  # on the change of each weight, relative to the tether on one output


def train(
    networks: RateNetworks, loss: Loss, integrate: Integrator, settings: Settings, epochs: Iterable[int]
) -> tuple[RateNetworks, Bools, Ints]:
    """The networks, and by group whether they converged and the steps tried. Only steps that gain are taken."""
    probes, cells = tensor(loss.probes, networks.device), integrate(networks)
    output = torch.cat([networks.edge_output, networks.growth_output], dim=2)

    def evaluate(output: Tensor, cells: Tensor) -> tuple[Floats, Term, Term]:
        of_cells = loss.of_cells(cells[:, loss.sampled].numpy(force=True))
        of_outputs = loss.of_outputs(networks.with_outputs(output).outputs(loss.elapsed, probes).numpy(force=True))
        return of_cells.value + of_outputs.value, of_cells, of_outputs

    value, of_cells, of_outputs = evaluate(output, cells)
    direction, gain, length = torch.zeros_like(output), np.zeros(len(output)), np.ones(len(output))
    going, tried = np.isfinite(value), np.zeros(len(output), dtype=np.int64)
    moved = np.flatnonzero(going)
    chunk = max(1, CHUNK_ENTRIES // (output.shape[2] * len(loss.elapsed) * max(output.shape[1], of_cells[1][0].size)))
    for _ in epochs:
        current = networks.with_outputs(output)
        for first in range(0, len(moved), chunk):
            some = moved[first : first + chunk]
            direction[some], gain[some] = _step(current[some], cells[some], loss, some, of_cells, of_outputs)
        worthwhile = np.maximum(settings.tolerance, LEAST_GAIN * value)
        going &= gain * length * (2 - length) > worthwhile
        if not len(active := np.flatnonzero(going)):
            break
        tried += going
        trial, trial_cells = output + tensor(length * going, output.device)[:, None, None] * direction, cells.clone()
        trial_cells[active] = integrate(networks.with_outputs(trial)[active], active)
        # Only groups that move read these terms again, and theirs are right.
        trial_value, of_cells, of_outputs = evaluate(trial, trial_cells)
        better = going & (trial_value < value)
        going &= ~better | (value - trial_value > worthwhile)
        taken = np.flatnonzero(better)
        output[taken], cells[taken], value[taken] = trial[taken], trial_cells[taken], trial_value[taken]
        length, moved = np.where(better, np.minimum(2 * length, 1), length / 4), np.flatnonzero(better & going)
    return networks.with_outputs(output), ~going & np.isfinite(value), tried


def _step(
    networks: RateNetworks, cells: Tensor, loss: Loss, groups: Ints, of_cells: Term, of_outputs: Term
) -> tuple[Tensor, Floats]:
    """The change of the output layers, and the gain that it promises.

    Tether and penalties treat each rate apart, and the counts are few, so by Woodbury's identity only small
    matrices are factored: one for each rate, and one over the counts.
    """
    assert loss.tether is not None
    device, graph = networks.device, networks.graph
    stiffness, pull, bend = (
        tensor(values[groups], device).mT[..., None] for values in (loss.tether.stiffness, *of_outputs[1:])
    )
    slope, information = (tensor(values[groups], device).flatten(1)[..., None] for values in of_cells[1:])
    at_probes = torch.stack(networks.features(loss.elapsed, tensor(loss.probes[groups], device)), dim=1)
    features = at_probes[:, (np.arange(graph.n_rates) >= graph.n_edges).astype(int)]  # groups × rates × knots × hidden

    held = stiffness * (tensor(loss.tether.precision, device) @ (stiffness * features))
    blocks = features.mT @ held.addcmul_(bend, features)
    blocks.diagonal(dim1=2, dim2=3).add_(DAMPING * stiffness.square().mean(dim=2))
    factor = torch.linalg.cholesky_ex(blocks).L
    whitened = torch.cat([features.mT @ pull, jacobian(networks, cells, loss.elapsed, loss.sampled)], dim=3)
    whitened = torch.linalg.solve_triangular(factor, whitened, upper=False).flatten(1, 2)
    gradient, counts = whitened[..., :1] + whitened[..., 1:] @ slope, whitened[..., 1:] * information.sqrt().mT
    inner = counts.mT @ counts
    inner.diagonal(dim1=1, dim2=2).add_(1)
    step = counts @ torch.linalg.solve_ex(inner, counts.mT @ gradient).result - gradient
    gain = -(gradient * step).sum(dim=(1, 2)) / 2
    step = torch.linalg.solve_triangular(factor.mT, step.unflatten(1, factor.shape[1:3]), upper=True)
    return step[..., 0].mT.nan_to_num(0, 0, 0), gain.numpy(force=True)
