"""SHAP values of genes at each time, through the encoder and the sequence model."""

from __future__ import annotations

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from .._matrices import batches
from .._types import Floats, Ints
from .classifier import Scorer
from .sequences import Profiles
from .training import array

N_STEPS = 4  # Gauss-Legendre points on the path from a background clone


def shap_values(scorer: Scorer, values: Tensor, seen: Tensor, background: Tensor) -> Tensor:
    """Clones × times × genes × fates: how each gene moves the centred log odds from those of ``background``.

    Averaged over background clones these are expected gradients, as in captum's GradientShap. That class draws from
    numpy's global generator, so the draws are made by the caller and each path is integrated instead.
    """

    def centred(x: Tensor, mask: Tensor) -> Tensor:
        logits = scorer(x, mask)
        return logits - logits.mean(dim=1, keepdim=True)

    paths = IntegratedGradients(centred)
    options = {"additional_forward_args": (seen,), "n_steps": N_STEPS}
    by_fate = [
        paths.attribute(values, background, target=fate, **options).detach().float()
        for fate in range(scorer.n_fates - 1)
    ]
    return torch.stack([*by_fate, -torch.stack(by_fate).sum(dim=0)], dim=-1)


def summed_shap(
    scorer: Scorer, profiles: Profiles, clones: Ints, others: Ints, n_samples: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Times × genes × fates, summed over ``clones``: the size of the SHAP values, and them signed by expression."""
    features = scorer.features
    size = features.mean.new_zeros(*features.mean.shape, scorer.n_fates)
    effect = torch.zeros_like(size)
    for some in batches(clones, 2 * N_STEPS * (features.mean.numel() + 2_000)):
        values, seen = features.read(profiles, some)
        shap = values.new_zeros(*values.shape, scorer.n_fates)
        for _ in range(n_samples):
            background, known = features.read(profiles, rng.choice(others, len(some)))
            shap += shap_values(scorer, values, seen, torch.where(known[..., None], background, features.mean))
        size += shap.abs().sum(dim=0)
        effect += (shap * (values - features.mean).sign()[..., None]).sum(dim=0)
    return array(size) / n_samples, array(effect) / n_samples
