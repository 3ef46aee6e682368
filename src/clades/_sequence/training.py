"""AdamW with early stopping, for a stack of models that learn side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .._parallel import run_tasks
from .._torch import one_thread

Weights = dict[str, Tensor]
Loss = Callable[[Weights, Tensor], Tensor]  # the weights of some models and which they are, to a loss for each
Result = TypeVar("Result")


@dataclass(frozen=True)
class Schedule:
    rate: float
    decay: float
    max_steps: int
    check_every: int
    patience: int  # checks without a gain of ``min_gain`` before a model stops
    min_gain: float


def tensor(values: Any, device: torch.device) -> Tensor:
    """An array on the device, as float32 unless it is whole numbers or truth values."""
    array = np.asarray(values)
    kind = {"f": np.float32, "b": np.bool_}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(np.require(array, kind, ["C", "W"])).to(device)


def array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def uniform(rng: np.random.Generator, fan_in: int, *shape: int) -> np.ndarray:
    """Starting weights that keep the variance of their input."""
    return rng.uniform(-1, 1, shape) * np.sqrt(3 / max(fan_in, 1))


def run_fits(work: Callable[[Any], Result], tasks: Sequence[Any], n_jobs: int | None, label: str) -> list[Result]:
    """Independent fits side by side, one core each."""
    with one_thread():
        return run_tasks(work, tasks, n_jobs=n_jobs, label=label, prefer="threads")


def train(
    start: Weights, batch_loss: Loss, validation_loss: Loss, schedule: Schedule, on_check: Callable[[], Any] = tuple
) -> tuple[Weights, Tensor]:
    """Each model's weights at its lowest validation loss, and those losses at every check.

    All weights live in one models × weights tensor, so a step costs few operations however many models there are.
    A model that has stopped is dropped from it, and from the optimiser's state, which is therefore kept here.
    """
    sizes = [value[0].numel() for value in start.values()]

    def named(flat: Tensor) -> Weights:
        pieces = zip(start.items(), flat.split(sizes, dim=1), strict=True)
        return {name: piece.reshape(len(flat), *value.shape[1:]) for (name, value), piece in pieces}

    flat = torch.cat([value.flatten(1) for value in start.values()], dim=1)
    active = torch.arange(len(flat), device=flat.device)
    best, lowest = flat.clone(), validation_loss(start, active)
    history, waited = [lowest.clone()], torch.zeros_like(active)
    momentum, energy = torch.zeros_like(flat), torch.zeros_like(flat)
    steps_done = flat.new_zeros(())
    options: dict[str, Any] = {"lr": schedule.rate, "weight_decay": schedule.decay, "beta1": 0.9, "beta2": 0.99}
    options |= {"eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
    for step in range(1, schedule.max_steps + 1):
        with torch.enable_grad():
            leaf = flat.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(batch_loss(named(leaf), active).sum(), leaf)
        adamw([flat], [gradient], [momentum], [energy], [], [steps_done], **options)
        if step % schedule.check_every:
            continue
        loss = validation_loss(named(flat), active)
        waited = torch.where(loss < lowest[active] - schedule.min_gain, 0, waited + 1)
        better = loss < lowest[active]
        best[active[better]], lowest[active[better]] = flat[better], loss[better]
        history.append(lowest.clone())
        on_check()
        going = waited < schedule.patience
        if not going.any():
            break
        if not going.all():
            flat, momentum, energy, waited, active = (part[going] for part in (flat, momentum, energy, waited, active))
    return named(best), torch.stack(history)
