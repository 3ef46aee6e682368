"""One fate classifier: linear models, networks and a smoother, blended and calibrated on validation clones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from .._matrices import batches
from .._types import Floats, Ints
from .features import Features, mixing
from .linear import linear_members
from .records import Architecture, Classifier, Networks
from .recurrent import fit_networks, running
from .screening import N_PARTS, Training, screen
from .sequences import Profiles, assign_folds
from .smoother import Places, fit_smoother, smoothed
from .training import array, tensor


@dataclass(frozen=True)
class Candidates:
    """The blend, and its two sides alone."""

    blend: Classifier
    network: Classifier
    linear: Classifier
    network_loss: float  # on validation clones


class Scorer:
    """A ``Classifier`` as a differentiable function from clones × times × genes to log odds."""

    def __init__(self, model: Classifier, device: torch.device) -> None:
        self.features, self.n_fates = Features(model.reader, device), len(model.log_prior)
        self._offset, self._linear, self._weights = (
            tensor(values, device) for values in (model.log_prior + model.bias, model.linear, model.network_weights)
        )
        self._networks = None if model.networks is None else running(model.networks, device)
        self._smoother = model.smoother

    def __call__(self, values: Tensor, seen: Tensor) -> Tensor:
        features = self.features(values, seen)
        by_view = torch.einsum("ntf,vfc->nvtc", features, self._linear)
        logits = self._offset + (by_view * mixing(seen)[..., None]).sum(dim=(1, 2))
        if self._smoother is not None:
            logits = logits + smoothed(self._smoother, self.features.latent(values), seen)
        if self._networks is None:
            return logits
        return logits + torch.tensordot(self._weights, self._networks(features, seen), dims=1)

    def logits(self, profiles: Profiles, clones: Ints, absent: Ints | None = None) -> Floats:
        """Clones × fates, a batch at a time."""
        width = profiles.row.shape[1] * (len(self.features.reader.genes) + 2_000)  # the networks need room too
        pieces = [array(self(*self.features.read(profiles, some, absent))) for some in batches(clones, width)]
        return np.concatenate([np.zeros((0, self.n_fates)), *pieces])


def training_set(
    features: Features, profiles: Profiles, clones: Ints, family: Ints, label: Ints, rng: np.random.Generator
) -> Training:
    """The clones' features, in parts that keep families whole."""
    values, seen = features.read(profiles, clones)
    part = tensor(assign_folds(family, label, N_PARTS, rng), features.device)
    return Training(features, features(values, seen), seen, part)


def fit_classifier(
    data: Training,
    places: Places | None,
    label: Ints,
    n_fates: int,
    architecture: Architecture,
    rng: np.random.Generator,
) -> Candidates:
    """Fit every member on the inner splits, then weigh them by how they did on the clones that they left out."""
    device = data.values.device
    counts = np.bincount(label, minlength=n_fates) + 0.5
    log_prior = np.log(counts / counts.sum())
    truth, offset = tensor(label, device), tensor(log_prior, device)
    outcome = torch.nn.functional.one_hot(truth, n_fates).float()
    found = screen(data, outcome[:, :1] if n_fates == 2 else outcome)

    def cross_entropy(outputs: Tensor, clones: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy((outputs + offset).transpose(1, 2), truth[clones], reduction="none")

    ridge, members = linear_members(data, found, truth, offset)
    networks, validation = fit_networks(data, found, cross_entropy, n_fates, architecture, rng)
    smoother, local = (None, validation[:0]) if places is None else fit_smoother(places, offset, rng)

    def with_networks(weights: Floats) -> Classifier:
        shares = np.repeat(weights, N_PARTS) / N_PARTS
        none = np.zeros(n_fates), np.zeros(ridge.weights.shape, dtype=np.float32)
        return Classifier(data.features.reader, log_prior, *none, _some(networks, shares > 0), shares[shares > 0])

    logits = array(torch.stack([*(member.validation for member in members), *validation, *local]))
    weights = blend_weights(logits, log_prior, label)[0]
    of_linear, of_networks, of_smoother = np.split(weights, np.cumsum([len(members), len(validation)]))
    blend = with_networks(of_networks)
    for weight, member in zip(of_linear, members, strict=True):
        blend.bias[:] += weight * array(member.bias)
        blend.linear[:] += weight * array(member.weights)
    if smoother is not None and of_smoother.any():
        blend = replace(blend, smoother=replace(smoother, weights=smoother.weights * of_smoother[:, None, None]))

    weights, network_loss = blend_weights(array(validation), log_prior, label)
    linear = Classifier(data.features.reader, log_prior, array(ridge.bias), array(ridge.weights), None, np.zeros(0))
    return Candidates(blend, with_networks(weights), linear, network_loss)


def blend_weights(logits: Floats, log_prior: Floats, label: Ints, weight: Floats | None = None) -> tuple[Floats, float]:
    """Weights of zero or more for members × clones × fates, and the log loss that they give.

    The weights need not sum to one, so they calibrate as well. A small penalty drops members that only fit noise.
    """
    logits, rows = logits.astype(np.float64), np.arange(len(label))
    weight = np.ones(len(label)) if weight is None else weight

    def loss(weights: Floats, penalty: float = 1.0) -> tuple[float, Floats]:
        log_p = log_softmax(log_prior + np.einsum("m,mnc->nc", weights, logits), axis=1)
        error = np.exp(log_p)
        error[rows, label] -= 1
        value = -(weight * log_p[rows, label]).sum() + penalty * (0.5 * weights + 0.5 * weights**2).sum()
        return value, np.einsum("mnc,nc->m", logits, error * weight[:, None]) + 0.5 + weights

    start = np.full(len(logits), 1 / len(logits))
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(logits)).x
    return weights, loss(weights, 0.0)[0] / weight.sum()


def _some(networks: Networks, used: np.ndarray) -> Networks | None:
    if not used.any():
        return None
    return replace(networks, columns=networks.columns[used], weights={k: w[used] for k, w in networks.weights.items()})
