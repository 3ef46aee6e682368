"""An autoencoder that starts as PCA and keeps only what validation cells confirm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from .._matrices import Matrix, batches, dense, variable_genes
from .._types import Floats, Ints
from .records import Encoder
from .training import Schedule, Weights, array, tensor, train, uniform

BATCH = 256
PCA_CELLS = 8_000
VALIDATION_CELLS = 1_000
MIN_CELLS = 10
_ENCODING = ("project", "encode_in", "encode_bias", "encode_out")


def fit_encoder(
    matrix: Matrix,
    cells: Ints,
    n_genes: int,
    n_latent: int,
    *,
    max_steps: int,
    rng: np.random.Generator,
    device: torch.device,
    on_check: Callable[[], Any] = tuple,
) -> Encoder:
    """Choose variable genes and train on ``cells``, which are made dense one batch at a time."""
    if len(cells) < MIN_CELLS:
        raise ValueError(f"The encoder needs at least {MIN_CELLS} cells to learn from, but has {len(cells)}.")
    cells = rng.permutation(cells)
    genes = variable_genes(matrix, cells[: 2 * PCA_CELLS], n_genes)
    held_out, cells = np.split(cells, [min(len(cells) // 10, VALIDATION_CELLS)])

    def read(rows: Ints) -> Tensor:
        return tensor(dense(matrix[rows][:, genes]), device)

    mean, covariance = _covariance(read, cells[:PCA_CELLS], len(genes))
    spread = float(covariance.diagonal().mean().sqrt()) or 1.0
    start = _as_pca(covariance, min(n_latent, len(genes)), rng)
    validation = (read(held_out) - mean) / spread

    def error(weights: Weights, values: Tensor) -> Tensor:
        single = {name: value[0] for name, value in weights.items()}
        return torch.nn.functional.mse_loss(_decode(single, _encode(single, values)), values)[None]

    check_every = int(np.clip(len(cells) // BATCH, 8, 40))  # an epoch, within reason
    weights, losses = train(
        {name: value[None] for name, value in start.items()},
        lambda weights, _: error(weights, (read(rng.choice(cells, min(BATCH, len(cells)))) - mean) / spread),
        lambda weights, _: error(weights, validation),
        Schedule(rate=2e-3, decay=0, max_steps=max_steps, check_every=check_every, patience=3, min_gain=2e-4),
        on_check,
    )
    kept = {name: array(weights[name][0]).copy() for name in _ENCODING}
    return Encoder(genes, array(mean), spread, kept, array(losses[:, 0]) * spread**2)


def encoding(encoder: Encoder, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The function from the encoder's genes to latent values."""
    weights = {name: tensor(value, device) for name, value in encoder.weights.items()}
    weights["project"] = weights["project"] / encoder.spread
    mean = tensor(encoder.mean, device)
    return lambda values: _encode(weights, values - mean)


def encode_cells(encoder: Encoder, matrix: Matrix, absent: Ints, device: torch.device) -> Floats:
    """The latent values of every cell. The ``absent`` columns count as their mean in training."""
    encode, missing = encoding(encoder, device), np.isin(encoder.genes, absent)
    latent = []
    for rows in batches(np.arange(matrix.shape[0]), matrix.shape[1]):
        values = dense(matrix[rows][:, encoder.genes])
        values[:, missing] = encoder.mean[missing]
        latent.append(array(encode(tensor(values, device))))
    return np.concatenate(latent)


def _encode(weights: Weights, values: Tensor) -> Tensor:
    wide = values @ weights["project"]
    bend = leaky_relu(wide @ weights["encode_in"] + weights["encode_bias"], 0.3) @ weights["encode_out"]
    return wide[..., : bend.shape[-1]] + bend


def _decode(weights: Weights, latent: Tensor) -> Tensor:
    hidden = leaky_relu(latent @ weights["decode_in"] + weights["decode_bias"], 0.3)
    return torch.cat([latent, hidden], dim=-1) @ weights["expand"]


def _covariance(read: Callable[[Ints], Tensor], cells: Ints, n_genes: int) -> tuple[Tensor, Tensor]:
    guess = read(cells[:BATCH]).mean(dim=0)  # sums about a near mean keep their precision in float32
    total, products = torch.zeros_like(guess), guess.new_zeros(n_genes, n_genes)
    for rows in batches(cells, 4 * n_genes):
        values = read(rows) - guess
        total += values.sum(dim=0)
        products.addmm_(values.T, values)
    offset = total / len(cells)
    return guess + offset, products / len(cells) - torch.outer(offset, offset)


def principal_axes(times_covariance: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """As many leading eigenvectors as the random ``start`` has columns, by subspace iteration."""
    axes = start
    for _ in range(6):
        axes = torch.linalg.qr(times_covariance(axes)).Q
    return axes @ torch.linalg.eigh(axes.T @ times_covariance(axes)).eigenvectors.flip(1)


def _as_pca(covariance: Tensor, n_latent: int, rng: np.random.Generator) -> Weights:
    """Weights whose non-linear paths give zero, so that the network projects on the principal components."""
    n_genes, device = len(covariance), covariance.device
    wide, hidden = min(2 * n_latent, n_genes), 2 * n_latent
    axes = principal_axes(covariance.matmul, tensor(rng.standard_normal((n_genes, wide)), device))
    return {
        "project": axes,
        "encode_in": tensor(uniform(rng, 4 * wide, wide, hidden), device),
        "encode_bias": axes.new_zeros(hidden),
        "encode_out": axes.new_zeros(hidden, n_latent),
        "decode_in": tensor(uniform(rng, 4 * n_latent, n_latent, hidden), device),
        "decode_bias": axes.new_zeros(hidden),
        "expand": torch.cat([axes[:, :n_latent].T, axes.new_zeros(hidden, n_genes)]),
    }
