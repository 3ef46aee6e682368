"""A clone's expression at one time from its cells at others.

Recurrent networks predict the leading components of the expression. A ridge regression reads genes off them, and each
gene keeps a share of its own deviation at the input times, which no bottleneck could carry.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._types import Ints
from .autoencoder import principal_axes
from .features import Features
from .records import Architecture, Generator
from .recurrent import fit_networks, running
from .screening import N_PARTS, Training, screen
from .training import array, tensor

N_COMPONENTS = 16
N_SCREENED = 2  # components for which single genes and pairs are sought
PENALTIES = (1.0, 10.0, 100.0, 1e3, 1e4, 1e6)
CARRY_PRIOR = 100.0  # clones' worth of belief that a gene lasts as the others do


class Predictor:
    """A ``Generator`` as a function from clones × times × genes to clones × predicted genes."""

    def __init__(self, generator: Generator, features: Features) -> None:
        self.features = features
        self.genes, self.mean, self._readout, self._carry = (
            tensor(values, features.device)
            for values in (generator.genes, generator.mean, generator.readout, generator.carry)
        )
        self._networks = running(generator.networks, features.device)

    def __call__(self, values: Tensor, seen: Tensor) -> Tensor:
        features = self.features(values, seen)
        outputs = self._networks(features, seen).unflatten(0, (-1, N_PARTS)).mean(dim=1)
        own = (values - self.features.mean)[..., self.genes] * seen[..., None]
        shared = _design(self.features, features, seen, outputs) @ self._readout
        return self.mean + shared + (own * self._carry).sum(dim=1)


def fit_generator(
    data: Training, values: Tensor, genes: Ints, target: Tensor, architecture: Architecture, rng: np.random.Generator
) -> tuple[Generator, float]:
    """Learn ``target``, clones × ``genes``, from the training clones' ``values``; also its validation error."""
    device, mean = target.device, target.mean(dim=0)
    target = target - mean
    start = tensor(rng.standard_normal((target.shape[1], min(N_COMPONENTS, *target.shape))), device)
    components = target @ principal_axes(lambda axes: target.T @ (target @ axes), start)
    components /= components.square().sum(dim=1).mean().sqrt() + 1e-12

    def squared_error(outputs: Tensor, clones: Tensor) -> Tensor:
        return (outputs - components[clones]).square().sum(dim=2)

    found = screen(data, components[:, :N_SCREENED])
    networks, outputs = fit_networks(data, found, squared_error, components.shape[1], architecture, rng)

    # The readout learns from outputs for clones that the networks left out, so it trusts them as far as they deserve.
    design = _design(data.features, data.values, data.seen, outputs)
    left, singular, right = torch.linalg.svd(design, full_matrices=False)

    def left_out_error(shrink: Tensor, y: Tensor) -> float:
        leverage = left.square() @ shrink + 1 / len(y)
        return float(
            ((y - left @ (shrink[:, None] * (left.T @ y))) / (1 - leverage).clamp(min=1e-3)[:, None]).square().mean()
        )

    shrinks = [singular**2 / (singular**2 + penalty) for penalty in PENALTIES]
    shrink = min(shrinks, key=lambda one: left_out_error(one, target))
    own = ((values - data.features.mean)[..., tensor(genes, device)] * data.seen[..., None]).transpose(0, 1)
    carry = _carry(*(y - left @ (shrink[:, None] * (left.T @ y)) for y in (own, target)))
    rest = target - (own * carry[:, None]).sum(dim=0)
    shrink = min(shrinks, key=lambda one: left_out_error(one, rest))
    readout = right.T @ ((shrink / (singular + 1e-12))[:, None] * (left.T @ rest))
    return Generator(genes, array(mean), networks, array(readout), array(carry)), left_out_error(shrink, rest)


def _design(features: Features, values: Tensor, seen: Tensor, outputs: Tensor) -> Tensor:
    """The networks' outputs are scaled up so that the ridge penalty falls mainly on the plain summary."""
    summary = values[..., tensor(features.summary, values.device)]
    return torch.cat([10 * outputs.transpose(0, 1).flatten(1), summary.flatten(1), seen.float() - 0.5], dim=1)


def _carry(own: Tensor, target: Tensor) -> Tensor:
    """Times × genes: each gene's regression on itself at the input times, shrunk toward that of all genes."""
    products = torch.stack([(own * one).sum(dim=1) for one in own]).permute(2, 0, 1).double()
    with_target = (own * target).sum(dim=1).T.double()
    identity = torch.eye(len(own), device=own.device, dtype=torch.float64)
    strength = products.diagonal(dim1=1, dim2=2).mean() * CARRY_PRIOR / len(target) + 1e-12
    common = torch.linalg.solve(products.sum(dim=0) + strength * identity, with_target.sum(dim=0))
    return torch.linalg.solve(products + strength * identity, with_target + strength * common).T.float()
