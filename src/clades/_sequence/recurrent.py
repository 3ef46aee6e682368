"""LSTM, bidirectional LSTM and GRU, written so that many small networks run as one batch.

A network skips the times at which a clone was not seen. Tensors are networks × times × clones × features.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .records import Architecture, Networks
from .screening import N_PARTS, Screen, Training
from .training import Schedule, Weights, array, tensor, train, uniform

BATCH = 96
CLONES_AT_ONCE = 256  # few enough that a trained network's gates stay in the processor's cache
MAX_WATCHED = 1_000  # validation clones behind early stopping; with all of them, checks would cost more than steps
DROPOUT = 0.2
TIME_DROPOUT = 0.1  # so that a network can also read a clone, or a cell, that was seen at fewer times
SCHEDULE = Schedule(rate=0.01, decay=0.1, max_steps=600, check_every=10, patience=5, min_gain=1e-3)
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "leaky_relu": partial(torch.nn.functional.leaky_relu, negative_slope=0.3),
    "relu": torch.relu,
    "tanh": torch.tanh,
}


def fit_networks(
    data: Training,
    found: Screen,
    loss: Callable[[Tensor, Tensor], Tensor],
    n_outputs: int,
    architecture: Architecture,
    rng: np.random.Generator,
) -> tuple[Networks, Tensor]:
    """Two kinds of network for each inner split, and kinds × clones × outputs from those that left each clone out.

    The first kind reads only the features that stood out in screening; the second reads the summary as well.
    ``loss`` takes outputs (networks × clones × outputs) and which clones they are, and gives a loss for each.
    """
    device, chosen = data.values.device, found.chosen()
    summary = tensor(data.features.summary, device).expand(N_PARTS, -1)
    extra = torch.where(torch.isin(chosen, summary[0]), -1, chosen)
    columns = torch.cat([torch.cat(kind, dim=1) for kind in ([torch.full_like(summary, -1), chosen], [summary, extra])])
    inputs = _gather(data.values, columns)
    part = np.tile(np.arange(N_PARTS), 2)
    inside = array(data.part) == part[:, None]
    learn, n_learn = np.argsort(inside, axis=1, kind="stable"), (~inside).sum(axis=1, keepdims=True)
    held = tensor(np.argsort(~inside, axis=1, kind="stable")[:, : inside.sum(axis=1).max()], device)
    counted = tensor(inside, device).gather(1, held)
    noise = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def outputs(weights: Weights, which: Tensor, clones: Tensor, *, training: bool = False) -> Tensor:
        x, seen = inputs[which[:, None], clones].transpose(1, 2), data.seen[clones].transpose(1, 2)
        if training and seen.shape[1] > 1:
            fewer = seen & (torch.rand(seen.shape, generator=noise, device=device) > TIME_DROPOUT)
            seen = torch.where(fewer.any(dim=1, keepdim=True), fewer, seen)
        return forward(weights, architecture, x, seen, noise if training else None)

    def batch_loss(weights: Weights, which: Tensor) -> Tensor:
        drawn = np.take_along_axis(learn, rng.integers(n_learn, size=(len(learn), min(BATCH, n_learn.max()))), axis=1)
        clones = tensor(drawn, device)[which]
        return loss(outputs(weights, which, clones, training=True), clones).mean(dim=1)

    def validation_loss(weights: Weights, which: Tensor) -> Tensor:
        stride = -(-held.shape[1] // MAX_WATCHED)
        watched, real = held[which, ::stride], counted[which, ::stride]
        return (loss(outputs(weights, which, watched), watched) * real).sum(dim=1) / real.sum(dim=1).clamp(min=1)

    start = initial_weights(architecture, array(columns) >= 0, data.seen.shape[1], n_outputs, rng)
    weights = train({name: tensor(w, device) for name, w in start.items()}, batch_loss, validation_loss, SCHEDULE)[0]
    every = torch.arange(len(columns), device=device)
    validation = inputs.new_zeros(2, len(data.part), n_outputs)
    kind = (every // N_PARTS)[:, None].expand_as(held)
    validation[kind[counted], held[counted]] = outputs(weights, every, held)[counted]
    return Networks(architecture, array(columns), {name: array(w).copy() for name, w in weights.items()}), validation


def running(networks: Networks, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """The function from features (clones × times × features) and their mask to networks × clones × outputs."""
    weights = {name: tensor(value, device) for name, value in networks.weights.items()}
    columns = tensor(networks.columns, device)

    def run(features: Tensor, seen: Tensor) -> Tensor:
        pieces = []
        for some, known in zip(features.split(CLONES_AT_ONCE), seen.split(CLONES_AT_ONCE), strict=True):
            x = _gather(some, columns).transpose(1, 2)
            pieces.append(forward(weights, networks.architecture, x, known.T.expand(len(columns), -1, -1)))
        return torch.cat(pieces, dim=1)

    return run


def initial_weights(
    architecture: Architecture, used: np.ndarray, n_times: int, n_outputs: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Weights for networks that read the inputs marked in ``used``, and whose outputs start at zero."""
    (n, n_inputs), width = used.shape, architecture.width
    directions, gates = 1 + (architecture.network == "bilstm"), 3 if architecture.network == "gru" else 4
    weights = {
        "input": uniform(rng, 1, n, n_inputs, width) / np.sqrt(used.sum(axis=1).clip(min=1))[:, None, None],
        "time": uniform(rng, 12, n, n_times, 1, width),
        "output": np.zeros((n, directions * width, n_outputs)),
        "output_bias": np.zeros((n, 1, n_outputs)),
    }
    for layer in range(architecture.depth):
        below = width * directions if layer else width
        weights[f"across_{layer}"] = uniform(rng, below, n, directions, below, gates * width)
        weights[f"along_{layer}"] = uniform(rng, width, n, directions, width, gates * width)
        weights[f"bias_{layer}"] = np.zeros((n, directions, 1, gates * width))
    return weights


def forward(
    weights: Weights, architecture: Architecture, x: Tensor, seen: Tensor, noise: torch.Generator | None = None
) -> Tensor:
    """Networks × clones × outputs. With ``noise``, units drop out."""
    n, n_times, n_clones = seen.shape
    x = torch.bmm(x.flatten(1, 2), weights["input"]).unflatten(1, (n_times, n_clones)) + weights["time"]
    x = ACTIVATIONS[architecture.activation](x)
    if noise is not None:
        x = x * ((torch.rand(x.shape, generator=noise, device=x.device) > DROPOUT) / (1 - DROPOUT))
    both = architecture.network == "bilstm"

    def directed(values: Tensor) -> Tensor:
        """The backward direction is one more network, which reads the times reversed."""
        return torch.stack([values, values.flip(1)], dim=1).flatten(0, 1) if both else values

    mask = directed(seen[..., None].float())
    for layer in range(architecture.depth):
        across, along, bias = (weights[f"{name}_{layer}"].flatten(0, 1) for name in ("across", "along", "bias"))
        drive = torch.baddbmm(bias, directed(x).flatten(1, 2), across).unflatten(1, (n_times, n_clones))
        states = (_gru if architecture.network == "gru" else _lstm)(drive, mask, along)
        if layer + 1 < architecture.depth:
            x = torch.stack(states, dim=1)
            x = torch.cat([x[0::2], x[1::2].flip(1)], dim=-1) if both else x
    last = states[-1].unflatten(0, (n, -1)).transpose(1, 2).flatten(2)
    return torch.baddbmm(weights["output_bias"], last, weights["output"])


def _lstm(drive: Tensor, mask: Tensor, along: Tensor) -> list[Tensor]:
    """Gates in the order input, forget, output, candidate."""
    states: list[Tensor] = []
    width = along.shape[1]
    hidden = memory = drive.new_zeros(())
    for now, seen in zip(drive.unbind(1), mask.unbind(1), strict=True):
        gates, candidate = (torch.baddbmm(now, hidden, along) if states else now).split([3 * width, width], dim=-1)
        write, keep, show = gates.contiguous().sigmoid().chunk(3, dim=-1)
        new = torch.addcmul(write * _tanh(candidate), keep, memory)
        memory, hidden = torch.lerp(memory, new, seen), torch.lerp(hidden, show * _tanh(new), seen)
        states.append(hidden)
    return states


def _gru(drive: Tensor, mask: Tensor, along: Tensor) -> list[Tensor]:
    """Gates in the order reset, update, candidate."""
    states: list[Tensor] = []
    width = along.shape[1]
    hidden = drive.new_zeros(len(drive), drive.shape[2], width)
    for now, seen in zip(drive.unbind(1), mask.unbind(1), strict=True):
        (gates, candidate), (past_gates, past) = (v.split([2 * width, width], dim=-1) for v in (now, hidden @ along))
        reset, keep = (gates + past_gates).sigmoid().chunk(2, dim=-1)
        hidden = torch.lerp(hidden, _tanh(torch.addcmul(candidate, reset, past)), (1 - keep) * seen)
        states.append(hidden)
    return states


def _tanh(x: Tensor) -> Tensor:
    """Several times faster on a CPU than torch's own."""
    return 2 * (2 * x).sigmoid() - 1


def _gather(features: Tensor, columns: Tensor) -> Tensor:
    """Networks × clones × times × inputs."""
    picked = features.index_select(2, columns.clamp(min=0).flatten()).unflatten(2, columns.shape) * (columns >= 0)
    return picked.permute(2, 0, 1, 3).contiguous()
