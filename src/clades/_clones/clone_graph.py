"""The neighbour graph of clones, and its communities."""

from __future__ import annotations

import random
import threading
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._types import Floats, Ints

MAX_FEATURES = 1500  # the most variable (time, state) columns, which keeps the covariance matrix small

# igraph takes no seed. It draws from `random`, unless the user has given it a generator, which could not be put back.
_IGRAPH_RANDOMNESS = threading.Lock()


@dataclass(frozen=True)
class Edges:
    """An undirected, weighted graph; each edge is listed once."""

    n_nodes: int
    first: Ints
    second: Ints
    weight: Floats


def distinct_rows(counts: sparse.csr_array) -> tuple[sparse.csr_array, Ints, Ints]:
    """The distinct rows, in an order of their own; each row's place among them; and how often each occurs."""
    counts = counts.sorted_indices().astype(float)
    signature = counts @ np.random.default_rng(0).uniform(1, 2, counts.shape[1])
    _, first, place, copies = np.unique(signature, return_index=True, return_inverse=True, return_counts=True)
    return counts[first], place, copies


def principal_components(rows: sparse.csr_array, copies: Ints, n_pcs: int) -> Floats:
    """The rows on their first components, as if each stood there ``copies`` times."""
    share = copies / copies.sum()
    mean = rows.T @ share
    variance = rows.power(2).T @ share - mean**2
    columns = np.sort(np.argsort(-variance, kind="stable")[: np.clip((variance > 0).sum(), 1, MAX_FEATURES)])
    rows, mean = rows[:, columns], mean[columns]
    covariance = (rows.T @ rows.multiply(share[:, None])).toarray() - np.outer(mean, mean)
    axes = np.linalg.eigh(covariance)[1][:, ::-1][:, :n_pcs]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return rows @ axes - mean @ axes


def fuzzy_edges(index: Ints, distance: Floats) -> Edges:
    """UMAP's graph, as in ``scanpy.pp.neighbors``, from each node's neighbours, nearest first and itself left out."""
    n, k = index.shape
    gap = distance - distance[:, :1]
    gap /= gap[:, -1:].clip(min=1e-12)
    # Newton's method for the decay at which a node's weights sum to log2(k + 1). The sum is convex, so it is safe.
    decay = np.zeros((n, 1))
    for _ in range(10):
        weight = np.exp(-gap * decay)
        excess = weight.sum(axis=1, keepdims=True) - np.log2(k + 1)
        decay = (decay + excess / (gap * weight).sum(axis=1, keepdims=True).clip(min=1e-12)).clip(max=100)
    directed = sparse.csr_array((np.exp(-gap * decay).ravel(), index.flatten(), np.arange(n + 1) * k), (n, n))
    either = sparse.triu(directed + directed.T - directed * directed.T, k=1, format="coo")
    return Edges(n, either.row, either.col, either.data)


def leiden(edges: Edges, resolution: float, rng: np.random.Generator) -> Ints:
    """Each node's community, by modularity."""
    import igraph

    graph = igraph.Graph(n=edges.n_nodes, edges=zip(edges.first.tolist(), edges.second.tolist(), strict=True))
    with _IGRAPH_RANDOMNESS:
        before = random.getstate()
        random.seed(int(rng.integers(2**63)))
        try:
            found = graph.community_leiden("modularity", edges.weight.tolist(), resolution=resolution, n_iterations=2)
        finally:
            random.setstate(before)
    return np.array(found.membership)
