"""Which type or group a cell without one is likely to be of, from cells of the same state and time that have one.

The odds start at the make-up of the cell's state and time. A ridge logistic regression and the votes of near and far
neighbours then move them, each as far as it helps to predict held-out clones, and not at all if chance could explain
that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._clones.neighbours import TREE_DIMENSIONS, nearest
from .._matrices import Matrix, association, moments
from .._types import Floats, Ints, Labels
from . import odds

N_FOLDS = 5
MAX_HELD_OUT = 10_000  # cells on which accuracy is measured, shared equally between the times
MAX_REFERENCE = 20_000  # cells of one state and time that can be neighbours, where every pair is compared
MIN_REFERENCE = 2_500
DISTANCES = 2 * 10**9  # with more cells to assign than this allows, fewer can be neighbours, down to MIN_REFERENCE
POOLING_DISTANCES = 10**8
MAX_TRAINING = 5_000  # cells of one state in a regression; fewer with more than 20 classes
SCREENED = 200  # of more features than this, a state with more cells uses those that bear most on the labels
CELLS_PER_FEATURE = 100  # and then learns from more cells than MAX_TRAINING
MIN_TRAINING = 20
PRIOR_VOTES = 4.0
NEAR = 5  # the near neighbours are one in so many
N_MODELS = 3
LEAST_Z = 3.0  # standard errors by which the features must help held-out clones of a time


@dataclass(frozen=True)
class Assignment:
    """How groups were assigned, and how well that works on held-out clones."""

    groupby: str
    groups: Labels
    use_rep: str | None
    times: Floats
    held_out: Ints  # times × groups: cells that were tested
    correct: Floats  # those of them that were assigned to their own group
    correct_baseline: Floats  # the same for the group assigned from state and time alone
    confidence: Floats  # times × groups: the sum over those cells of their highest probability
    gain: Floats | None = None  # the sum of their log likelihoods, less those from state and time alone
    loss: Floats | None = None  # minus the sum of their log likelihoods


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


def learn(versions: Sequence[Cells], n_neighbors: int, rng: np.random.Generator) -> list[Learned]:
    """Fill in the missing labels of each version. These differ only in the labels of the known cells."""
    cells = versions[0]
    is_known = cells.labels.any(axis=1)
    known, unknown = rng.permutation(np.flatnonzero(is_known)), np.flatnonzero(~is_known)
    n_reference = int(np.clip(DISTANCES // (len(unknown) + 1), MIN_REFERENCE, MAX_REFERENCE))
    fold = np.append(rng.permutation(cells.clone.max() + 1) % N_FOLDS, -1)[cells.clone]
    tested = known[cells.clone[known] >= 0]
    tested = tested[pd.Series(tested).groupby(cells.time[tested]).cumcount() < MAX_HELD_OUT / (cells.time.max() + 1)]

    evidence = np.zeros((len(versions), N_MODELS, len(tested), cells.labels.shape[1]), dtype=np.float32)
    baseline, by_clone = np.zeros((2, len(versions), *evidence.shape[2:]))
    for one in range(N_FOLDS):
        rows, others = fold[tested] == one, known[fold[known] != one]
        evidence[:, :, rows] = _evidence(versions, tested[rows], others, n_neighbors, n_reference)
        baseline[:, rows] = [version.make_up(tested[rows], others) for version in versions]
        by_clone[:, rows] = [version.make_up(tested[rows], others, by_clone=True) for version in versions]
    for_unknown, learned = _evidence(versions, unknown, known, n_neighbors, n_reference), []
    for v, version in enumerate(versions):
        trust, probabilities = _trust(version, tested, evidence[v], by_clone[v])[cells.time], version.labels.copy()
        moves = np.einsum("cm,mck->ck", trust[unknown], for_unknown[v])
        probabilities[unknown] = odds.moved(version.make_up(unknown, known), moves)
        held_out = odds.moved(baseline[v], np.einsum("cm,mck->ck", trust[tested], evidence[v]))
        learned.append(Learned(probabilities, tested, held_out, baseline[v]))
    return learned


def _trust(cells: Cells, tested: Ints, evidence: Floats, prior: Floats) -> Floats:
    """Times (and last, no time) × models: the weight of each model's evidence."""
    trust = np.zeros((cells.time.max() + 2, N_MODELS), dtype=np.float32)
    for time in np.unique(cells.time[tested]):
        rows = cells.time[tested] == time
        examples = odds.Examples(cells.labels[tested[rows]], prior[rows], cells.weight[tested[rows]])
        weights = odds.blend(evidence[:, rows], examples)
        gains = np.bincount(cells.clone[tested[rows]], examples.gains(np.tensordot(weights, evidence[:, rows], 1)))
        # At the best weights, the gain in log likelihood is z² / 2, and its standard error is z.
        trust[time] = weights * (2 * gains.sum() > LEAST_Z * np.linalg.norm(gains))
    return trust


def _evidence(versions: Sequence[Cells], queries: Ints, reference: Ints, n_neighbors: int, n_reference: int) -> Floats:
    """Versions × models × queries × classes: log odds beyond the make-up of the query's state and time."""
    cells = versions[0]
    evidence = np.zeros((len(versions), N_MODELS, len(queries), cells.labels.shape[1]), dtype=np.float32)
    if cells.features is None or cells.labels.shape[1] == 1:
        return evidence
    priors = [version.make_up(np.arange(len(cells.clone)), reference, by_clone=True) for version in versions]
    for rows, peers in _alike(cells.state, queries, reference):
        for v, version in enumerate(versions) if len(peers) >= MIN_TRAINING else ():
            evidence[v, 0, rows] = _regression(version, priors[v], queries[rows], peers)
    for rows, peers in _alike(cells.stratum, queries, reference) if cells.is_embedding else ():
        if len(peers) >= 3:
            pools, neighbours = _neighbours(cells, queries[rows], peers, n_neighbors, n_reference)
            for v, version in enumerate(versions):
                labels = pools @ version.labels
                for model, some in enumerate((neighbours, neighbours[:, : -(-neighbours.shape[1] // NEAR)]), start=1):
                    evidence[v, model, rows] = _votes(labels, some, priors[v][peers[0]])
    return evidence


def _neighbours(
    cells: Cells, queries: Ints, peers: Ints, n_neighbors: int, n_reference: int
) -> tuple[sparse.csr_array, Ints]:
    """Voters × cells: the weights with which each speaks for some ``peers``; and queries × the nearest voters.

    Where there are too many peers to search, a sample votes, each also for the other peers that are nearest to it.
    """
    assert cells.features is not None
    voters = peers if cells.features.shape[1] <= TREE_DIMENSIONS else peers[:n_reference]
    peers, places = peers[: max(len(voters), POOLING_DISTANCES // len(voters))], cells.features[voters]
    voter = np.append(np.arange(len(voters)), nearest(cells.features[peers[len(voters) :]], places, 1)[0])
    pools = sparse.csr_array((cells.weight[peers].astype(np.float32), (voter, peers)), (len(voters), len(cells.clone)))
    # In a rare state, a fixed number of neighbours would be all its cells, and say nothing.
    k = min(n_neighbors, int(2 * np.sqrt(len(peers))), len(peers) // 3)
    return pools, nearest(cells.features[queries], places, int(np.ceil(k * np.sqrt(len(voters) / len(peers)))))[0]


def _regression(cells: Cells, prior: Floats, queries: Ints, peers: Ints) -> Floats:
    """One for all times of a state, on departures from the mean of each time."""
    assert cells.features is not None
    features, columns = cells.features, np.arange(cells.features.shape[1])
    if len(peers) > MAX_TRAINING and len(columns) > SCREENED:
        residuals = (cells.labels[peers] - prior[peers]) * cells.weight[peers, None]
        columns = np.sort(np.argsort(-association(features, peers, residuals))[:SCREENED])
    n_training = max(MAX_TRAINING, CELLS_PER_FEATURE * len(columns))
    peers = peers[: max(n_training * 20 // max(cells.labels.shape[1], 20), 1000)]
    x = features[peers][:, columns]
    variance = moments(x, np.arange(len(peers)))[1]
    scale = 1 / np.sqrt(variance + variance.mean() + 1e-30)  # the floor keeps minor features from being blown up
    scale /= np.sqrt(max((variance * scale**2).sum(), 1e-30))
    time, weight = cells.time[peers] + 1, cells.weight[peers]
    shares = (time == np.arange(cells.time.max() + 2)[:, None]) * weight
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-30)
    x = x * scale
    means = shares @ x
    slopes = odds.regress(x, means, time, odds.Examples(cells.labels[peers], prior[peers], weight))
    at = cells.time[queries] + 1
    logits = features[queries][:, columns] @ (scale[:, None] * slopes) - (means @ slopes)[at]
    return logits * shares.any(axis=1)[at, None]


def _votes(labels: Floats, neighbours: Ints, prior: Floats) -> Floats:
    n, k = neighbours.shape
    chosen = (np.ones(n * k, dtype=np.float32), neighbours.ravel(), np.arange(n + 1) * k)
    votes = sparse.csr_array(chosen, (n, len(labels))) @ labels
    return np.log((votes / prior + PRIOR_VOTES) / (votes.sum(axis=1, keepdims=True) + PRIOR_VOTES))


def _alike(code: Ints, queries: Ints, reference: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each code: where its cells stand among the queries, and its reference cells."""
    of_query, of_reference = code[queries], code[reference]
    for one in np.unique(of_query):
        yield np.flatnonzero(of_query == one), reference[of_reference == one]
