"""Embeddings for simulated cells, shaped like those of real differentiation."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .._rates.model import Network
from .._types import Floats, Ints

N_COMPONENTS = 20


def branching_map(network: Network, root: int, state: Ints, rng: np.random.Generator) -> Floats:
    """Cells × 2: the graph fanned out from its root, with each cell on the branch that leads to its state."""
    n = len(network.states)
    edges = sparse.csr_matrix((np.ones(network.n_edges), (network.source, network.target)), (n, n))
    order, parent = csgraph.breadth_first_order(edges, root, directed=False)
    parent = np.where(parent < 0, root, parent)
    leaves = np.isin(np.arange(n), parent, invert=True).astype(float)
    leaves[root] = n == 1
    for s in order[:0:-1]:
        leaves[parent[s]] += leaves[s]
    depth, low, used = np.zeros((3, n))
    for s in order[1:]:
        depth[s], low[s] = depth[parent[s]] + 1, low[parent[s]] + used[parent[s]]
        used[parent[s]] += leaves[s]
    angle = (0.5 - (low + leaves / 2) / leaves[root]) * min(0.6 * leaves[root], 5.0)
    tip = depth[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    base = np.where((np.arange(n) == root)[:, None], [-0.8, 0.0], tip[parent])
    along = rng.beta(1.6, 1.2, (len(state), 1))
    branch = (tip - base)[state]
    bend = rng.uniform(-0.1, 0.1, (n, 1))[state] * np.sin(np.pi * along) * branch[:, ::-1] * [1, -1]
    spread = (0.05 + 0.07 * np.sin(2.4 * along)) * rng.standard_normal((len(state), 2))
    return (5 * (base[state] + along * branch + bend + spread)).astype(np.float32)


def components(counts: sparse.csr_matrix | None, flat: Floats, rng: np.random.Generator) -> Floats:
    """Principal components of the logged counts and the map; without genes, the map and some directions of noise."""
    if counts is None or min(counts.shape) <= N_COMPONENTS:
        return np.hstack([flat, rng.normal(0, 0.15, (len(flat), 8))]).astype(np.float32)
    from sklearn.decomposition import PCA

    depth = np.maximum(np.asarray(counts.sum(axis=1)), 1)
    logged = counts.multiply(np.median(depth) / depth).tocsr().log1p()
    # The map joins the genes, whose states are separate blobs, so that neighbours bridge states as in real data.
    features = sparse.hstack([logged, sparse.csr_matrix(flat)], format="csr")
    return PCA(N_COMPONENTS, random_state=0).fit_transform(features).astype(np.float32)
