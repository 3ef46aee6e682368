"""Meta-clones: clones clustered by their counts.

Clones with the same counts are one node of the graph, weighing as much as all of them. As separate nodes they would
be each other's only neighbours, and every common small clone would become a meta-clone of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._types import Floats, Ints, Labels, Seed
from .clone_graph import distinct_rows, fuzzy_edges, leiden, principal_components
from .embedding import embed
from .neighbours import nearest

MAX_NODES = 8_000  # past this many distinct profiles, a sample is clustered and the others follow their neighbours
N_VOTERS = 5
RESAMPLED_SHARE = 0.8
TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {"none": np.asarray, "sqrt": np.sqrt, "log1p": np.log1p}


@dataclass(frozen=True)
class Clustering:
    """The settings of the clustering; enough to repeat it on other counts."""

    min_cells: int = 3
    min_clones: int = 15
    n_pcs: int = 50
    n_neighbors: int = 15  # the clone itself included, as in scanpy
    resolution: float = 1.0
    transform: str = "none"


@dataclass(frozen=True)
class MetaClones:
    """The clones that were clustered."""

    settings: Clustering
    clones: Labels
    label: Ints
    embedding: Floats  # clones × 2
    stability: Floats  # by meta-clone


def cluster(counts: sparse.csr_array, settings: Clustering, rng: Seed) -> Ints:
    """Each clone's meta-clone, or -1, from clones × (time, state) counts. Meta-clone 0 has the most clones."""
    labels = np.full(counts.shape[0], -1)
    large = np.flatnonzero(counts.sum(axis=1) >= settings.min_cells)
    if len(large) >= settings.min_clones:
        profiles = _Profiles(counts[large], settings, np.random.default_rng(rng))
        labels[large] = profiles.labels[profiles.of_clone]
    return labels


def describe(
    counts: sparse.csr_array, clones: Labels, settings: Clustering, resamples: Iterable[int], rng: Seed
) -> MetaClones:
    """What ``cluster`` gives for the same seed, with an embedding, and stability from one rerun for each resample."""
    large = np.flatnonzero(counts.sum(axis=1) >= settings.min_cells)
    profiles = _Profiles(counts[large], settings, np.random.default_rng(rng))
    embedding = profiles.embedding()[profiles.of_clone].astype(np.float32)
    labels = profiles.labels[profiles.of_clone].astype(np.int32)
    return MetaClones(settings, clones[large], labels, embedding, profiles.stability(resamples))


def embed_groups(counts: sparse.csr_array, group: Ints) -> Floats:
    """Clones × 2, for groups that were not made by clustering. Fates weigh more here than sizes."""
    profiles = _Profiles(counts, Clustering(transform="sqrt", min_clones=1), np.random.default_rng(0))
    profiles.labels[profiles.of_clone] = group
    return profiles.embedding()[profiles.of_clone].astype(np.float32)


class _Profiles:
    """The distinct rows of a count matrix, clustered. Nodes are the profiles that make up the graph."""

    def __init__(self, counts: sparse.csr_array, settings: Clustering, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        rows, self.of_clone, self.copies = distinct_rows(counts)
        rows.data = TRANSFORMS[settings.transform](rows.data)
        points = principal_components(rows, self.copies, settings.n_pcs)
        # Small counts give many equal distances. The seed breaks those ties, not the machine's rounding.
        points += rng.normal(0, 1e-5, points.shape)

        n = len(points)
        self.nodes = np.arange(n) if n <= MAX_NODES else np.sort(rng.choice(n, MAX_NODES, replace=False))
        self.points, self.k = points[self.nodes], settings.n_neighbors - 1
        # Twice the neighbours, so that a resample finds its own among them.
        index, distance = nearest(self.points, self.points, min(2 * self.k + 1, len(self.nodes)))
        self.index, self.distance = index[:, 1:], distance[:, 1:]

        found = self._communities(np.arange(len(self.nodes)), self.copies[self.nodes])
        self.others = np.setdiff1d(np.arange(n), self.nodes, assume_unique=True)
        self.voters = nearest(points[self.others], self.points, min(N_VOTERS, len(self.nodes)))[0]
        labels = np.empty(n, dtype=np.int64)
        labels[self.nodes], labels[self.others] = found, _majority(found[self.voters])
        self.labels = _merge_small(labels, points, self.copies, settings.min_clones)

    def embedding(self) -> Floats:
        """Profiles × 2. One that is no node lies amid its neighbours of the same meta-clone."""
        place = np.zeros((len(self.labels), 2))
        if len(self.nodes) > 1:
            edges = fuzzy_edges(self.index[:, : self.k], self.distance[:, : self.k])
            place[self.nodes] = embed(edges, self.points, self.rng)
        voters = self.nodes[self.voters]
        weight = (self.labels[voters] == self.labels[self.others, None]) * self.rng.exponential(size=voters.shape)
        weight[:, 0] += 1e-9
        place[self.others] = (place[voters] * weight[..., None]).sum(axis=1) / weight.sum(axis=1, keepdims=True)
        return place

    def stability(self, resamples: Iterable[int]) -> Floats:
        """By meta-clone: its mean Jaccard index with its best match, when a share of the clones is clustered anew."""
        labels, n_labels = self.labels[self.nodes], self.labels.max() + 1
        least = RESAMPLED_SHARE * self.settings.min_clones * self.copies[self.nodes].sum() / self.copies.sum()
        total, runs = np.zeros(n_labels), np.zeros(n_labels)
        for _ in resamples:
            copies = self.rng.binomial(self.copies[self.nodes], RESAMPLED_SHARE)
            kept = np.flatnonzero(copies)
            if not len(kept):
                continue
            again = _merge_small(self._communities(kept, copies[kept]), self.points[kept], copies[kept], least)
            both = np.zeros((n_labels, again.max() + 1))
            np.add.at(both, (labels[kept], again), copies[kept])
            total += (both / (both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both)).max(axis=1)
            runs += both.any(axis=1)
        return np.divide(total, runs, out=np.full(n_labels, np.nan), where=runs > 0)

    def _communities(self, kept: Ints, copies: Ints) -> Ints:
        """Leiden on the neighbour graph of these nodes alone."""
        if len(kept) <= self.settings.n_neighbors:
            return np.arange(len(kept))  # each is every other's neighbour, so only merging small ones can group them
        renumbered = np.full(len(self.nodes), -1)
        renumbered[kept] = np.arange(len(kept))
        index, distance = renumbered[self.index[kept]], self.distance[kept]
        first = np.argsort(index < 0, axis=1, kind="stable")[:, : self.k]
        index, distance = np.take_along_axis(index, first, axis=1), np.take_along_axis(distance, first, axis=1)
        # The rare node with too few neighbours left is padded with links to itself, which the graph drops.
        distance = np.where(index < 0, distance.max(axis=1, keepdims=True), distance)
        edges = fuzzy_edges(np.where(index < 0, np.arange(len(kept))[:, None], index), distance)
        weight = edges.weight * (copies[edges.first] + copies[edges.second]) / 2
        return leiden(replace(edges, weight=weight), self.settings.resolution, self.rng)


def _majority(votes: Ints) -> Ints:
    """Each row's most frequent value; among equals, the first."""
    agreeing = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    return votes[np.arange(len(votes)), agreeing.argmax(axis=1)]


def _merge_small(labels: Ints, points: Floats, copies: Ints, least: float) -> Ints:
    """Join each group of too few clones, smallest first, to the one with the nearest centre; then number by size."""
    size = np.bincount(labels, copies)
    sums = sparse.csr_array((copies, (labels, np.arange(len(labels))))) @ points
    merged_into, alive = np.arange(len(size)), np.flatnonzero(size)
    while len(alive) > 1 and size[small := alive[size[alive].argmin()]] < least:
        alive = alive[alive != small]
        host = alive[((sums[alive] / size[alive, None] - sums[small] / size[small]) ** 2).sum(axis=1).argmin()]
        sums[host] += sums[small]
        size[host], size[small] = size[host] + size[small], 0
        merged_into[merged_into == small] = host
    return np.argsort(-size, kind="stable").argsort()[merged_into[labels]]
