"""An autoencoder that starts as PCA and keeps only what validation cells confirm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad, silu

from .._matrices import Matrix, batches, dense, variable_genes
from .._types import Floats, Ints
from .records import Encoder
from .training import Schedule, Weights, array, tensor, train, uniform

BATCH = 256
PCA_CELLS = 8_000
VALIDATION_CELLS = 1_000
MIN_CELLS = 10
MAX_CELLS = 100_000  # to train on
HIDDEN = 128
QUICK_STEPS = 200  # enough for the features of a classifier, which reads the genes as well
MAX_REBUILT = 384  # principal components
DECAY = 0.3  # of the weights, in the larger network that rebuilds more components
ABOVE_NOISE = 1.3  # a component with this many times the variance of those left out is worth rebuilding
SCHEDULE = Schedule(rate=3e-3, decay=0, max_steps=QUICK_STEPS, check_every=25, patience=6, min_gain=2e-3)
LEAST_GAIN = 0.01  # of PCA's error; for less, the network is not worth keeping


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
    """Choose variable genes and train on ``cells``, which are made dense one batch at a time.

    The network reads and rebuilds the leading principal components, a few times as many as it keeps. A curve among
    the genes is a curve among those, and weights on single genes would learn the genes' noise first. Given more
    than ``QUICK_STEPS``, it also rebuilds the further components that stand above the noise.
    """
    if len(cells) < MIN_CELLS:
        raise ValueError(f"The encoder needs at least {MIN_CELLS} cells to learn from, but has {len(cells)}.")
    cells = rng.permutation(cells)
    genes = variable_genes(matrix, cells[: 2 * PCA_CELLS], n_genes)
    held_out, cells = np.split(cells, [min(len(cells) // 10, VALIDATION_CELLS)])

    def read(rows: Ints) -> Tensor:
        return tensor(dense(matrix[rows][:, genes]), device)

    mean, covariance = _covariance(read, cells[:PCA_CELLS], len(genes))
    spread = float(covariance.diagonal().mean().sqrt()) or 1.0
    n_latent, wide = min(n_latent, len(genes)), min(max(3 * n_latent, 64), len(genes))
    n_axes = max(wide, min(MAX_REBUILT, 3 * len(genes) // 4, len(cells) // 2)) if max_steps > QUICK_STEPS else wide
    axes = principal_axes(covariance.matmul, tensor(rng.standard_normal((len(genes), n_axes)), device))
    validation = read(held_out) - mean
    if n_axes > wide:
        variance = (validation @ axes).square().mean(dim=0)
        noise = (validation.square().mean(dim=0).sum() - variance.sum()) / (len(genes) - n_axes)
        axes = axes[:, : max(wide, int((variance > ABOVE_NOISE * noise).sum()))]
    missed = (validation - validation @ axes @ axes.T).square().mean()  # by every model, since all rebuild only `axes`
    pca_error = float(missed + (validation @ axes[:, n_latent:]).square().sum(dim=1).mean() / len(genes))

    weights, errors = _as_pca(axes[:, :n_latent]), np.array([pca_error], dtype=np.float32)
    if max_steps and pca_error - missed > max(LEAST_GAIN * pca_error, 1e-8 * spread**2):
        some = cells[: min(MAX_CELLS, max_steps * BATCH // 4)]
        components = torch.cat([(read(rows) - mean) @ axes for rows in batches(some, matrix.shape[1])])
        unit = len(genes) * pca_error
        bend, losses = _learn_bend(components, validation @ axes, wide, n_latent, unit, max_steps, rng, on_check)
        if losses[0] - losses[-1] >= LEAST_GAIN:
            weights = {"project": axes[:, :wide], **bend, "encode_in": bend["encode_in"] * spread}
            weights["encode_out"] = bend["encode_out"] / spread
            errors = array(missed + pca_error * losses)
    return Encoder(genes, array(mean), spread, {name: array(w).copy() for name, w in weights.items()}, errors)


def _learn_bend(
    components: Tensor,
    validation: Tensor,
    wide: int,
    n_latent: int,
    unit: float,
    max_steps: int,
    rng: np.random.Generator,
    on_check: Callable[[], Any],
) -> tuple[Weights, Tensor]:
    """What the encoder adds to the leading components, and the validation loss at each check, as shares of ``unit``."""
    device, n_rebuilt = components.device, components.shape[1]
    hidden, decay = (HIDDEN, 0.0) if n_rebuilt == wide else (max(2 * HIDDEN, n_rebuilt), DECAY)
    size = components[:, :n_latent].square().mean().sqrt()
    components, validation = components / size, validation / size
    start = {  # both bends give zero, so this is PCA
        "encode_in": uniform(rng, wide, wide, HIDDEN),
        "encode_bias": uniform(rng, 12, HIDDEN),
        "encode_out": np.zeros((HIDDEN, n_latent)),
        "decode_in": uniform(rng, n_latent, n_latent, hidden),
        "decode_bias": uniform(rng, 3, hidden),
        "decode_across": uniform(rng, hidden, hidden, hidden),
        "decode_out": np.zeros((hidden, n_rebuilt)),
    }

    def loss(stacked: Weights, values: Tensor) -> Tensor:
        weights = {name: value[0] for name, value in stacked.items()}
        error = _decode(weights, _bent(weights, values[:, :wide])) - values
        return (error.square().sum(dim=1).mean() * size**2 / unit)[None]

    def run(weights: Weights, schedule: Schedule) -> tuple[Weights, Tensor]:
        return train(
            weights,
            lambda weights, _: loss(weights, components[rng.integers(len(components), size=BATCH)]),
            lambda weights, _: loss(weights, validation),
            schedule,
            on_check,
        )

    schedule = replace(SCHEDULE, decay=decay, max_steps=max_steps, check_every=min(SCHEDULE.check_every, max_steps))
    best, losses = run({name: tensor(value, device)[None] for name, value in start.items()}, schedule)
    left = max_steps - (len(losses) - 1) * schedule.check_every
    if left > QUICK_STEPS and losses[-1] < losses[0]:  # smaller steps settle what the noise of the batches kept moving
        best, further = run(best, replace(schedule, rate=schedule.rate / 5, max_steps=left, patience=3))
        losses = torch.cat([losses, further[1:]])
    bend = {"encode_in": best["encode_in"] / size, "encode_bias": best["encode_bias"]}
    return {name: w[0] for name, w in (bend | {"encode_out": best["encode_out"] * size}).items()}, losses[:, 0]


def encoding(encoder: Encoder, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The function from the encoder's genes to latent values."""
    weights = {name: tensor(value, device) for name, value in encoder.weights.items()}
    weights["project"] = weights["project"] / encoder.spread
    mean = tensor(encoder.mean, device)
    return lambda values: _bent(weights, (values - mean) @ weights["project"])


def encode_cells(encoder: Encoder, matrix: Matrix, absent: Ints, device: torch.device) -> Floats:
    """The latent values of every cell. The ``absent`` columns count as their mean in training."""
    encode, missing = encoding(encoder, device), np.isin(encoder.genes, absent)
    latent = []
    for rows in batches(np.arange(matrix.shape[0]), matrix.shape[1]):
        values = dense(matrix[rows][:, encoder.genes])
        values[:, missing] = encoder.mean[missing]
        latent.append(array(encode(tensor(values, device))))
    return np.concatenate(latent)


def _bent(weights: Weights, components: Tensor) -> Tensor:
    bend = leaky_relu(components @ weights["encode_in"] + weights["encode_bias"], 0.3) @ weights["encode_out"]
    return components[..., : bend.shape[-1]] + bend


def _decode(weights: Weights, latent: Tensor) -> Tensor:
    hidden = silu(latent @ weights["decode_in"] + weights["decode_bias"])
    bend = silu(hidden @ weights["decode_across"]) @ weights["decode_out"]
    return bend + pad(latent, (0, bend.shape[-1] - latent.shape[-1]))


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


def _as_pca(axes: Tensor) -> Weights:
    """An encoder with one idle hidden unit, which only projects on ``axes``."""
    n_latent = axes.shape[1]
    shapes = {"encode_in": (n_latent, 1), "encode_bias": (1,), "encode_out": (1, n_latent)}
    return {"project": axes} | {name: axes.new_zeros(shape) for name, shape in shapes.items()}
