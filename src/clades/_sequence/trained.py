"""A fate model together with the cells that it was trained on."""

from __future__ import annotations

from dataclasses import dataclass

from .._matrices import Matrix
from .._types import Floats, Ints
from .classifier import Scorer
from .records import FatePrediction
from .sequences import Profiles, Sequences


@dataclass(frozen=True)
class Trained:
    """The model's clones that are still there, each with the fold whose scorer never saw it."""

    record: FatePrediction
    scorers: list[Scorer]
    genes: Ints  # those that any scorer reads
    matrix: Matrix
    sampled: Floats
    sequences: Sequences
    profiles: Profiles
    clones: Ints
    fold: Ints
    observed: Ints
