"""Trying settings within a budget."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from .._types import Ints
from .classifier import Scorer
from .cross_fitting import Problem, fit_fold
from .expression import Target, generate, learn_fold
from .generator import Predictor
from .records import Architecture
from .training import run_fits

Trial = Callable[[dict[str, Any]], tuple[float, float]]  # settings, to a validation and a test loss


def draw_settings(space: Mapping[str, Sequence[Any]], n_trials: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Distinct combinations: first that of each option's first value, then others at random."""
    grid = list(itertools.product(*space.values()))
    order = [0, *(1 + rng.permutation(len(grid) - 1))]
    return [dict(zip(space, grid[i], strict=True)) for i in order[:n_trials]]


def run_search(trial: Trial, settings: list[dict[str, Any]], max_seconds: float, n_jobs: int | None) -> pd.DataFrame:
    """The settings with their losses, the best first. No trial but the first starts after ``max_seconds``."""
    work = partial(_if_in_time, trial, time.time() + max_seconds)
    rows = run_fits(work, list(enumerate(settings)), n_jobs, "Trying settings")
    return pd.DataFrame([row for row in rows if row]).sort_values("validation_loss", kind="stable", ignore_index=True)


def fate_losses(
    problem: Problem, label: Ints, architecture: Architecture, seed: np.random.SeedSequence, device: torch.device
) -> tuple[float, float]:
    """The networks' log loss on validation clones, and on the clones of fold 0, which they never saw."""
    rng, test = np.random.default_rng(seed), problem.fold == 0
    features = problem.features(0, architecture, rng, device)
    fitted = fit_fold(problem, features, problem.profiles, label, 0, architecture, rng)
    log_p = log_softmax(Scorer(fitted.network, device).logits(problem.profiles, problem.clones[test]), axis=1)
    return fitted.network_loss, float(-log_p[np.arange(test.sum()), label[test]].mean())


def expression_losses(
    problem: Problem, target: Target, architecture: Architecture, seed: np.random.SeedSequence, device: torch.device
) -> tuple[float, float]:
    """The mean squared error on validation clones, and on the clones of fold 0."""
    features, generator, loss = learn_fold(problem, target, 0, architecture, np.random.default_rng(seed), device)
    test = problem.clones[problem.fold == 0]
    return loss, float(
        np.square(generate(Predictor(generator, features), problem.profiles, test) - target.of(test)).mean()
    )


def _if_in_time(trial: Trial, deadline: float, task: tuple[int, dict[str, Any]]) -> dict[str, Any] | None:
    number, settings = task
    if number and time.time() > deadline:
        return None
    return settings | dict(zip(("validation_loss", "test_loss"), trial(settings), strict=True))
