"""From a clone's mean profiles to the standardised features that every model reads."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .._matrices import Matrix, excess_variance, moments
from .._types import Ints
from .autoencoder import QUICK_STEPS, encoding, fit_encoder
from .records import Architecture, Reader
from .sequences import Profiles
from .training import array, tensor

MAX_SUMMARY = 64
# Every gene that varies is a feature while clones × times × genes stays below this; beyond it, the most variable are.
FEATURE_BUDGET = 25_000_000
MIN_FEATURE_GENES = 2_000


class Features:
    """A ``Reader`` as a differentiable function of clones × times × genes."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        self.reader, self.device = reader, device
        self.mean, self.latent_mean, self.depth_slope, self.scale = (
            tensor(values, device) for values in (reader.mean, reader.latent_mean, reader.depth_slope, reader.scale)
        )
        self.n_latent = reader.latent_mean.shape[1]
        if reader.encoder is not None:
            self._encode = encoding(reader.encoder, device)
            self._encoded = tensor(np.searchsorted(reader.genes, reader.encoder.genes), device)

    @property
    def depth(self) -> list[int]:
        """The feature that holds a profile's overall level, if there is one."""
        return [] if self.reader.encoder is None else [self.n_latent]

    @property
    def summary(self) -> Ints:
        """The few features that describe a whole profile."""
        return self.reader.order[: MAX_SUMMARY if self.reader.encoder is None else self.n_latent + 1]

    def read(self, profiles: Profiles, clones: Ints, absent: Ints | None = None) -> tuple[Tensor, Tensor]:
        """The clones' values and which times they were seen at. ``absent`` genes count as their mean in training."""
        values = profiles.dense(clones, self.reader.genes)
        if absent is not None and len(absent):
            missing = np.isin(self.reader.genes, absent)
            values[..., missing] = self.reader.mean[:, missing]
        return tensor(values, self.device), tensor(profiles.row[clones] >= 0, self.device)

    def latent(self, values: Tensor) -> Tensor:
        """Profiles in few dimensions."""
        if self.reader.encoder is None:
            return values[..., tensor(self.summary, self.device)]
        picked = values.flatten(0, 1).index_select(1, self._encoded)
        return self._encode(picked).unflatten(0, values.shape[:2])

    def __call__(self, values: Tensor, seen: Tensor) -> Tensor:
        features = values - self.mean
        if self.reader.encoder is not None:
            # Sequencing depth moves all genes together. Set apart, it cannot hide a single gene's signal.
            depth = features.mean(dim=-1, keepdim=True)
            genes = torch.addcmul(features, depth, self.depth_slope, value=-1)
            features = torch.cat([self.latent(values) - self.latent_mean, depth, genes], dim=-1)
        return features.div_(self.scale).mul_(seen[..., None])


def gene_budget(n_profiles: int) -> int:
    """How many of the most variable genes are features."""
    return max(FEATURE_BUDGET // n_profiles, MIN_FEATURE_GENES)


def fit_features(
    profiles: Profiles,
    clones: Ints,
    genes: tuple[Matrix, Ints] | None,
    architecture: Architecture,
    rng: np.random.Generator,
    device: torch.device,
    include: Ints | None = None,
) -> Features:
    """Learn the features from training clones. ``genes`` is the matrix and its training cells, if it holds genes."""
    row = profiles.row[clones]
    variance = moments(profiles.matrix, row[row >= 0])[1]
    kept = np.argsort(-variance, kind="stable")[: gene_budget(row.size)]
    kept = np.union1d(kept[variance[kept] > 0], kept[:1] if include is None else include)
    encoder = None
    if genes is not None:
        sizes = architecture.n_genes, architecture.n_latent
        encoder = fit_encoder(*genes, *sizes, max_steps=QUICK_STEPS, rng=rng, device=device)
        kept = np.union1d(kept, encoder.genes)
    values, seen = tensor(profiles.dense(clones, kept), device), tensor(row >= 0, device)

    def mean_by_time(x: Tensor) -> Tensor:
        return (x * seen[..., None]).sum(dim=0) / seen.sum(dim=0).clamp(min=1)[:, None]

    mean, nothing = mean_by_time(values), np.zeros(0, dtype=np.float32)
    reader = Reader(kept, array(mean), encoder, nothing.reshape(row.shape[1], 0), nothing, np.ones(1), kept[:0])
    if encoder is not None:
        centred = (values - mean)[seen]
        depth = centred.mean(dim=1)
        latent_mean = mean_by_time(Features(reader, device).latent(values))
        slope = depth @ centred / (depth @ depth + 1e-12)
        reader = replace(reader, latent_mean=array(latent_mean), depth_slope=array(slope))
    unscaled = Features(reader, device)
    variance = array(unscaled(values, seen).square_().sum(dim=(0, 1)) / seen.sum())
    return Features(_standardised(reader, variance, unscaled.n_latent + len(unscaled.depth)), device)


def _standardised(reader: Reader, variance: np.ndarray, n_summary: int) -> Reader:
    """A floor under each variance keeps rare genes and minor components from being blown up."""
    own = variance[n_summary:]
    floor = np.full_like(variance, 0.5 * np.median(own[own > 0]) if own.any() else 1.0)
    if n_summary:
        floor[: n_summary - 1], floor[n_summary - 1] = variance[: n_summary - 1].mean(), 0
    measures = [own, excess_variance(reader.mean.mean(axis=0), own)] if n_summary else [own]
    rank = np.min([np.argsort(-measure, kind="stable").argsort() for measure in measures], axis=0)
    order = np.concatenate([np.arange(n_summary), n_summary + np.argsort(rank, kind="stable")])
    scale = np.sqrt(variance + floor)
    return replace(reader, scale=np.where(scale > 0, scale, 1).astype(np.float32), order=order)


def mixing(seen: Tensor) -> Tensor:
    """Clones × views × times. The views are each time, then their mean, then the changes between times."""
    known = seen.float()
    n_times = seen.shape[1]
    each = torch.diag_embed(known)
    if n_times == 1:
        return each
    pairs = [(t, t + 1) for t in range(n_times - 1)] + [(0, n_times - 1)] * (n_times > 2)
    changes = [(each[:, b] - each[:, a]) * (known[:, a] * known[:, b])[:, None] for a, b in pairs]
    mean = known / known.sum(dim=1, keepdim=True).clamp(min=1)
    return torch.cat([each, torch.stack([mean, *changes], dim=1)], dim=1)
