"""Which type or group a cell without one is likely to be of, from cells of the same state and time that have one.

The odds start at the make-up of the cell's state and time. A ridge logistic regression and the votes of near and far
neighbours then move them, each as far as it helps to predict held-out clones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._clones.neighbours import nearest
from .._matrices import Matrix, moments
from .._types import Floats, Ints, Labels
from . import odds

N_FOLDS = 5
MAX_HELD_OUT = 10_000  # cells on which accuracy is measured, shared equally between the times
MAX_REFERENCE = 20_000  # cells of one state and time that can be neighbours
MIN_REFERENCE = 2_500
DISTANCES = 2 * 10**9  # with more cells to assign than this allows, fewer can be neighbours, down to MIN_REFERENCE
MAX_TRAINING = 5_000  # cells of one state in a regression; fewer with more than 20 classes
MIN_TRAINING = 20
PRIOR_VOTES = 4.0
NEAR = 5  # the near neighbours are one in so many
N_MODELS = 3


@dataclass(frozen=True)
class Assignment:
    """How groups were assigned, and how well that works on held-out clones."""

    groupby: str
    groups: Labels
    use_rep: str | None
    times: Floats
    held_out: Ints  # times × groups: cells that were tested
    correct: Floats  # the sum over those cells of their clone's membership in the group that they were assigned to
    correct_baseline: Floats  # the same for the group assigned from state and time alone
    confidence: Floats  # times × groups: the sum over those cells of their highest probability
    gain: Floats | None = None  # the sum of their log likelihoods, less those from state and time alone


@dataclass(frozen=True)
class Cells:
    """What is known of each cell. Codes are -1 where missing."""

    labels: Floats  # cells × classes: probabilities, or zeros where they are to be found
    clone: Ints
    time: Ints
    state: Ints
    features: Matrix | None
    is_embedding: bool  # whether distances between the features mean anything

    @cached_property
    def stratum(self) -> Ints:
        return (self.state + 1) * (self.time.max() + 2) + self.time + 1

    @cached_property
    def weight(self) -> Floats:
        """Sisters of one state and time share a label and much of their expression, so they count as one."""
        sisters = pd.factorize(self.clone.astype(np.int64) * (self.stratum.max() + 1) + self.stratum)[0]
        return np.where(self.clone >= 0, 1 / np.bincount(sisters)[sisters], 1.0)

    def make_up(self, queries: Ints, reference: Ints, *, by_clone: bool = False) -> Floats:
        """Queries × classes: the mean label of the ``reference`` cells of the same state and time."""
        weight = self.weight[reference] if by_clone else np.ones(len(reference))
        shape = (self.stratum.max() + 1, len(self.clone))
        sums = sparse.csr_array((weight.astype(np.float32), (self.stratum[reference], reference)), shape) @ self.labels
        sums += (sums.sum(axis=0) + 1) / (sums.sum() + sums.shape[1])
        return (sums / sums.sum(axis=1, keepdims=True))[self.stratum[queries]]


class Learned(NamedTuple):
    probabilities: Floats  # cells × classes
    tested: Ints  # cells that were scored without their clone
    held_out: Floats  # tested × classes
    baseline: Floats  # the same from state and time alone
    gain: Floats  # by tested cell: in log likelihood, over the baseline


def learn(cells: Cells, n_neighbors: int, rng: np.random.Generator) -> Learned:
    """Fill in the missing labels."""
    is_known = cells.labels.any(axis=1)
    known, unknown = rng.permutation(np.flatnonzero(is_known)), np.flatnonzero(~is_known)
    n_reference = int(np.clip(DISTANCES // (len(unknown) + 1), MIN_REFERENCE, MAX_REFERENCE))
    fold = np.append(rng.permutation(cells.clone.max() + 1) % N_FOLDS, -1)[cells.clone]
    tested = known[cells.clone[known] >= 0]
    tested = tested[pd.Series(tested).groupby(cells.time[tested]).cumcount() < MAX_HELD_OUT / (cells.time.max() + 1)]

    evidence = np.zeros((N_MODELS, len(tested), cells.labels.shape[1]), dtype=np.float32)
    baseline, by_clone = np.zeros((2, *evidence.shape[1:]))
    for one in range(N_FOLDS):
        rows, others = fold[tested] == one, known[fold[known] != one]
        evidence[:, rows] = _evidence(cells, tested[rows], others, n_neighbors, n_reference)
        baseline[rows] = cells.make_up(tested[rows], others)
        by_clone[rows] = cells.make_up(tested[rows], others, by_clone=True)
    trust = np.zeros((cells.time.max() + 2, N_MODELS), dtype=np.float32)
    for time in np.unique(cells.time[tested]):
        rows = cells.time[tested] == time
        own = tested[rows]
        trust[time] = odds.blend(evidence[:, rows], odds.Examples(cells.labels[own], by_clone[rows], cells.weight[own]))

    def moved(queries: Ints, prior: Floats, evidence: Floats) -> Floats:
        return odds.moved(prior, np.einsum("cm,mck->ck", trust[cells.time[queries]], evidence))

    probabilities, held_out = cells.labels.copy(), moved(tested, baseline, evidence)
    evidence = _evidence(cells, unknown, known, n_neighbors, n_reference)
    probabilities[unknown] = moved(unknown, cells.make_up(unknown, known), evidence)
    gain = np.log((held_out * cells.labels[tested] / baseline).sum(axis=1))
    return Learned(probabilities, tested, held_out, baseline, gain)


def _evidence(cells: Cells, queries: Ints, reference: Ints, n_neighbors: int, n_reference: int) -> Floats:
    """Models × queries × classes: log odds beyond the make-up of the query's state and time."""
    evidence = np.zeros((N_MODELS, len(queries), cells.labels.shape[1]), dtype=np.float32)
    if cells.features is None or cells.labels.shape[1] == 1:
        return evidence
    n_training = max(MAX_TRAINING * 20 // max(cells.labels.shape[1], 20), 1000)
    prior = cells.make_up(np.arange(len(cells.clone)), reference, by_clone=True)
    for rows, peers in _alike(cells.state, queries, reference):
        if len(peers) >= MIN_TRAINING:
            evidence[0, rows] = _regression(cells, prior, queries[rows], peers[:n_training])
    for rows, peers in _alike(cells.stratum, queries, reference) if cells.is_embedding else ():
        peers = peers[:n_reference]
        # In a rare state, a fixed number of neighbours would be all its cells, and say nothing.
        if k := min(n_neighbors, int(2 * np.sqrt(len(peers))), len(peers) // 3):
            neighbours = peers[nearest(cells.features[queries[rows]], cells.features[peers], k)[0]]
            for model, some in enumerate((neighbours, neighbours[:, : -(-k // NEAR)]), start=1):
                evidence[model, rows] = _votes(cells, some, prior[peers[0]])
    return evidence


def _regression(cells: Cells, prior: Floats, queries: Ints, peers: Ints) -> Floats:
    """One for all times of a state, on departures from the mean of each time."""
    assert cells.features is not None
    variance = moments(cells.features, peers)[1]
    scale = 1 / np.sqrt(variance + variance.mean() + 1e-30)  # the floor keeps minor features from being blown up
    scale /= np.sqrt(max((variance * scale**2).sum(), 1e-30))
    time, weight = cells.time[peers] + 1, cells.weight[peers]
    shares = (time == np.arange(cells.time.max() + 2)[:, None]) * weight
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-30)
    x = cells.features[peers] * scale
    means = shares @ x
    slopes = odds.regress(x, means, time, odds.Examples(cells.labels[peers], prior[peers], weight))
    at = cells.time[queries] + 1
    return (cells.features[queries] @ (scale[:, None] * slopes) - (means @ slopes)[at]) * shares.any(axis=1)[at, None]


def _votes(cells: Cells, neighbours: Ints, prior: Floats) -> Floats:
    n, k = neighbours.shape
    weights = (cells.weight[neighbours].ravel().astype(np.float32), neighbours.ravel(), np.arange(n + 1) * k)
    votes = sparse.csr_array(weights, (n, len(cells.clone))) @ cells.labels
    return np.log((votes / prior + PRIOR_VOTES) / (votes.sum(axis=1, keepdims=True) + PRIOR_VOTES))


def _alike(code: Ints, queries: Ints, reference: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each code: where its cells stand among the queries, and its reference cells."""
    of_query, of_reference = code[queries], code[reference]
    for one in np.unique(of_query):
        yield np.flatnonzero(of_query == one), reference[of_reference == one]
