"""Fate as a smooth function of the place in an embedding: kernel logistic regression, by Nyström's method.

The networks cannot follow many small patches, such as the islands of a UMAP. And since one function serves every time,
it can also learn from clones that were seen only at other times before the outcome.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._types import Bools, Floats, Ints
from .linear import solve
from .records import Smoother
from .screening import N_PARTS
from .training import array, tensor

WIDTHS = (1.5, 0.25)  # of the kernels, in typical distances between two clones
LOGIT_VARIANCE = 4.0
LANDMARKS = 300
MAX_POINTS = 10_000
OTHER_WEIGHT = 0.25  # of a profile from another time, when the same place may mean something else


class Places(NamedTuple):
    """Where clones lie in the embedding: first the training clones at the input times, then any at other times."""

    values: Floats  # profiles × dimensions
    label: Ints
    part: Ints  # -1 for those that no inner split leaves out
    is_input: Bools
    latest: Ints  # by training clone: its last profile of an input time


def fit_smoother(places: Places, log_prior: Tensor, rng: np.random.Generator) -> tuple[Smoother, Tensor]:
    """The fit to all clones, and widths × clones × fates: log odds from the fits that left each clone out."""
    device, weight = log_prior.device, np.where(places.is_input, 1, OTHER_WEIGHT)
    chosen = np.argsort(rng.exponential(size=len(weight)) / weight)[:MAX_POINTS]
    points, label = tensor(places.values[chosen], device), tensor(places.label[chosen], device)
    rows = tensor((places.part[chosen] != np.arange(N_PARTS + 1)[:, None]) * weight[chosen], device)
    landmarks, inputs = points[:LANDMARKS], tensor(places.values[rng.permutation(places.latest)[:LANDMARKS]], device)
    typical = float(_distances(inputs, inputs).median()) or 1.0
    widths = typical * np.array(WIDTHS)

    weights, identity = [], torch.eye(len(landmarks), device=device)
    sd = points.new_full((N_PARTS + 1, len(landmarks)), LOGIT_VARIANCE**0.5)
    for kernel in _kernels(points, landmarks, widths):
        root = torch.linalg.cholesky(kernel[: len(landmarks)] + 0.01 * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        weights.append((solve(kernel @ whiten.T, label, log_prior, sd, rows)[0] @ whiten).transpose(1, 2))
    by_part = torch.stack(weights, dim=1)

    validation = points.new_zeros(len(widths), len(places.latest), len(log_prior))
    for part in range(N_PARTS):
        held = places.part[places.latest] == part
        asked = tensor(places.values[places.latest[held]], device)
        validation[:, tensor(held, device)] = _kernels(asked, landmarks, widths) @ by_part[part]
    return Smoother(array(landmarks).copy(), widths, array(by_part[N_PARTS]).copy()), validation


def smoothed(smoother: Smoother, values: Tensor, seen: Tensor) -> Tensor:
    """Clones × fates: log odds beyond the prior, at the last place of clones × times × dimensions that was seen."""
    latest = values[torch.arange(len(seen), device=seen.device), seen.cumsum(dim=1).argmax(dim=1)]
    landmarks, weights = (tensor(stored, values.device) for stored in (smoother.landmarks, smoother.weights))
    return (_kernels(latest, landmarks, smoother.widths) @ weights).sum(dim=0)


def _kernels(points: Tensor, landmarks: Tensor, widths: Floats) -> Tensor:
    """Widths × points × landmarks."""
    return (_distances(points, landmarks) / tensor(-widths, points.device)[:, None, None]).clamp_(min=-30).exp_()


def _distances(points: Tensor, others: Tensor) -> Tensor:
    """From differences: products lose their digits where points are close."""
    return torch.cdist(points, others, compute_mode="donot_use_mm_for_euclid_dist")
