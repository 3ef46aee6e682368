"""Which group a cell without one is likely to be in, from its neighbours of the same state and time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._clones.neighbours import nearest
from .._types import Floats, Ints, Labels

N_FOLDS = 5
MAX_HELD_OUT = 10_000  # cells on which accuracy is measured
MAX_REFERENCE = 20_000  # cells of one state and time that can be neighbours
MIN_REFERENCE = 2_500
DISTANCES = 2 * 10**9  # with more cells to assign than this allows, fewer can be neighbours, down to MIN_REFERENCE
PRIOR_VOTES = 2.0 ** np.arange(-1, 11)  # candidates for the weight of a state's make-up against the neighbours


@dataclass(frozen=True)
class Assignment:
    """How groups were assigned, and how well that works on held-out clones."""

    groupby: str
    groups: Labels
    use_rep: str | None
    prior_votes: float
    times: Floats
    held_out: Ints  # times × groups: cells that were tested
    correct: Ints  # of those, assigned to their own group
    correct_baseline: Ints  # of those, assigned to it from state and time alone
    confidence: Floats  # times × groups: the sum over those cells of their highest probability


@dataclass(frozen=True)
class Cells:
    """Codes by cell, -1 where missing."""

    group: Ints
    clone: Ints
    time: Ints
    state: Ints
    points: Floats | None
    n_groups: int


def assign(cells: Cells, n_neighbors: int, rng: np.random.Generator) -> tuple[Floats, float, Ints, Floats, Floats]:
    """Cells × groups probabilities; the prior's weight; and held-out cells with their probabilities and priors."""
    known = rng.permutation(np.flatnonzero(cells.group >= 0))
    fold = np.append(rng.permutation(cells.clone.max() + 1) % N_FOLDS, -1)[cells.clone]
    tested = known[cells.clone[known] >= 0][:MAX_HELD_OUT]
    votes, prior = np.zeros((2, len(tested), cells.n_groups))
    for one in range(N_FOLDS):
        rows = fold[tested] == one
        votes[rows], prior[rows] = _votes(cells, tested[rows], known[fold[known] != one], n_neighbors)
    truth = np.arange(len(tested)), cells.group[tested]
    weight = max(PRIOR_VOTES, key=lambda w: np.log(_blend(votes, prior, w)[truth]).sum())

    probabilities = np.zeros((len(cells.group), cells.n_groups), dtype=np.float32)
    probabilities[known, cells.group[known]] = 1
    unknown = np.flatnonzero(cells.group < 0)
    probabilities[unknown] = _blend(*_votes(cells, unknown, known, n_neighbors), weight)
    return probabilities, float(weight), tested, _blend(votes, prior, weight), prior


def _blend(votes: Floats, prior: Floats, weight: float) -> Floats:
    return (votes + weight * prior) / (votes.sum(axis=1, keepdims=True) + weight)


def _votes(cells: Cells, queries: Ints, reference: Ints, n_neighbors: int) -> tuple[Floats, Floats]:
    """Queries × groups: neighbours in each group, and each group's share of the query's state and time."""
    votes, prior = np.zeros((2, len(queries), cells.n_groups))
    n_reference = np.clip(DISTANCES // ((cells.group < 0).sum() + 1), MIN_REFERENCE, MAX_REFERENCE)
    overall = np.bincount(cells.group[reference], minlength=cells.n_groups) + 1.0
    for rows, peers in _strata(cells, queries, reference):
        shares = np.bincount(cells.group[peers], minlength=cells.n_groups) + overall / overall.sum()
        prior[rows] = shares / shares.sum()
        if cells.points is not None and len(peers):
            peers = peers[:n_reference]
            # In a rare state, a fixed number of neighbours would be all its cells, and say nothing.
            k = min(n_neighbors, int(np.ceil(np.sqrt(len(peers)))))
            neighbours = nearest(cells.points[queries[rows]], cells.points[peers], k)[0]
            np.add.at(votes, (rows[:, None], cells.group[peers[neighbours]]), 1)
    return votes, prior


def _strata(cells: Cells, queries: Ints, reference: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each state and time: where its cells stand among the queries, and its reference cells."""
    stratum = (cells.state + 1) * (cells.time.max() + 2) + cells.time + 1
    of_query, of_reference = stratum[queries], stratum[reference]
    for one in np.unique(of_query):
        yield np.flatnonzero(of_query == one), reference[of_reference == one]
