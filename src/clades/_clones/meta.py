"""Meta-clones: clones clustered by their counts."""

from __future__ import annotations

from dataclasses import dataclass

from scipy import sparse

from .._types import Ints, Seed


@dataclass(frozen=True)
class Clustering:
    """The settings of the clustering; enough to repeat it on other counts."""


def cluster(counts: sparse.csr_array, settings: Clustering, rng: Seed) -> Ints:
    """Each clone's meta-clone, or -1, from clones × (time, state) counts."""
    raise NotImplementedError
