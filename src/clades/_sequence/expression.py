"""Expression prediction fold by fold, beside the guesses that need no model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from .._matrices import batches
from .._parallel import seeds
from .._types import Floats, Ints, Seed
from .classifier import training_set
from .cross_fitting import Problem
from .features import Features
from .generator import Predictor, fit_generator
from .records import Architecture, Generator, Reader
from .sequences import Profiles
from .training import array, run_fits, tensor


@dataclass(frozen=True)
class Target:
    """What is to be predicted: some columns of the clones' profiles at one time."""

    profiles: Profiles
    genes: Ints

    def of(self, clones: Ints) -> Floats:
        """Clones × genes, NaN for clones that were not seen."""
        return np.where(self.profiles.seen[clones], self.profiles.dense(clones, self.genes)[:, 0], np.nan)


def learn(
    features: Features,
    profiles: Profiles,
    target: Target,
    clones: Ints,
    family: Ints,
    architecture: Architecture,
    rng: np.random.Generator,
) -> tuple[Generator, float]:
    """A generator from these training clones, and its validation error."""
    data = training_set(features, profiles, clones, family, np.zeros(len(clones), dtype=np.int64), rng)
    genes, truth = np.searchsorted(features.reader.genes, target.genes), tensor(target.of(clones), features.device)
    return fit_generator(data, features.read(profiles, clones)[0], genes, truth, architecture, rng)


def learn_fold(
    problem: Problem,
    target: Target,
    fold: int,
    architecture: Architecture,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[Features, Generator, float]:
    """Everything that is learned from the clones outside ``fold``, and the validation error."""
    features, train = problem.features(fold, architecture, rng, device, target.genes), problem.fold != fold
    return features, *learn(
        features, problem.profiles, target, problem.clones[train], problem.family[train], architecture, rng
    )


def generate(predictor: Predictor, profiles: Profiles, clones: Ints, absent: Ints | None = None) -> Floats:
    """Clones × predicted genes, a batch at a time."""
    width = profiles.row.shape[1] * len(predictor.features.reader.genes)
    pieces = [array(predictor(*predictor.features.read(profiles, some, absent))) for some in batches(clones, width)]
    return np.concatenate([np.zeros((0, len(predictor.genes)), dtype=np.float32), *pieces])


def nearest_copy(profiles: Profiles, clones: Ints, genes: Ints, distance: Floats) -> Floats:
    """Each clone's own expression at the input time, among those it was seen at, of least ``distance``."""
    nearest = np.where(profiles.seen[clones], distance, np.inf).argmin(axis=1)
    return Profiles(profiles.matrix, profiles.row[clones, nearest][:, None]).dense(np.arange(len(clones)), genes)[:, 0]


def cross_predict(
    problem: Problem,
    target: Target,
    clones: Ints,
    fold: Ints,
    architecture: Architecture,
    *,
    rng: Seed,
    n_jobs: int | None,
    device: torch.device,
) -> tuple[Floats, Floats, Reader, Generator]:
    """For each of ``clones``, the prediction and the training mean of the model of its ``fold``; and the last model."""
    work = partial(_one_fold, problem, target, clones, fold, architecture, device)
    results = run_fits(work, list(enumerate(seeds(rng, problem.n_folds + 1))), n_jobs, "Training folds")
    predicted = np.zeros((len(clones), len(target.genes)), dtype=np.float32)
    for number, (_, _, values) in enumerate(results):
        predicted[fold == number] = values
    return predicted, np.stack([generator.mean for _, generator, _ in results])[fold], *results[-1][:2]


def _one_fold(
    problem: Problem,
    target: Target,
    clones: Ints,
    fold: Ints,
    architecture: Architecture,
    device: torch.device,
    task: tuple[int, np.random.SeedSequence],
) -> tuple[Reader, Generator, Floats]:
    features, generator, _ = learn_fold(problem, target, task[0], architecture, np.random.default_rng(task[1]), device)
    return (
        features.reader,
        generator,
        generate(Predictor(generator, features), problem.profiles, clones[fold == task[0]]),
    )
