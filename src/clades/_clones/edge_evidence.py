"""What neighbouring cells, shared clones and order in time say of each pair of states."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._types import Floats, Ints, Labels
from .lineage import Lineage
from .neighbours import TREE_DIMENSIONS, nearest

N_NEIGHBOURS = 14  # scanpy's 15, less the cell itself
MAX_CELLS_TREE = 200_000
MAX_CELLS_PAIRWISE = 10_000
MIN_CELLS_KEPT = 100  # of each state, when cells are thinned


@dataclass(frozen=True)
class Evidence:
    """Matrices are states × states, source by target."""

    states: Labels
    connectivity: Floats | None  # PAGA's; None where there is no embedding
    shared: Floats  # clones with cells in both states; on the diagonal, clones with cells in the state
    earlier: Floats  # of those, the clones seen in the source before they were seen in the target
    mean_time: Floats  # by state, with every sampled time weighing the same


def gather(cells: Lineage, connectivity: Floats | None) -> Evidence:
    """Count the shared clones and their order in time."""
    counts = cells.counts()
    n_states = len(cells.states)
    entries = counts.by_time().tocoo()
    time, state = np.divmod(entries.col.astype(np.int64), n_states)
    by_time = np.argsort(time, kind="stable")
    first = by_time[np.unique((entries.row.astype(np.int64) * n_states + state)[by_time], return_index=True)[1]]

    seen = sparse.csr_array((len(counts.clones), n_states))
    earlier = np.zeros((n_states, n_states))
    for now in range(len(counts.times)):
        new = first[time[first] == now]
        arriving = sparse.csr_array((np.ones(len(new)), (entries.row[new], state[new])), seen.shape)
        earlier += (seen.T @ arriving).toarray()
        seen = seen + arriving

    share = counts.background / counts.background.sum(axis=1, keepdims=True).clip(min=1e-12)
    with np.errstate(invalid="ignore"):
        mean_time = counts.library_time @ share / share.sum(axis=0)
    return Evidence(cells.states, connectivity, (seen.T @ seen).toarray(), earlier, mean_time)


def graph_connectivity(neighbours: sparse.sparray, state: Ints, n_states: int) -> Floats:
    """PAGA's connectivity from a cells × cells neighbour graph."""
    links = sparse.coo_array(neighbours)
    apart = links.row != links.col
    return _paga(state, links.row[apart], links.col[apart], n_states)


def embedding_connectivity(embedding: Floats, state: Ints, n_states: int) -> Floats:
    """PAGA's connectivity from the exact neighbours in an embedding. Cells without coordinates are left out."""
    usable = np.flatnonzero((state >= 0) & np.isfinite(embedding).all(axis=1))
    # Ordered by position, so that neither thinning nor ties depend on the order of the cells.
    usable = usable[np.lexsort((embedding[usable, -1], embedding[usable, 0], state[usable]))]
    limit = MAX_CELLS_TREE if embedding.shape[1] <= TREE_DIMENSIONS else MAX_CELLS_PAIRWISE
    if len(usable) > limit:
        usable = usable[_thin(np.bincount(state[usable]), limit)]
    if len(usable) < 2:
        return np.zeros((n_states, n_states))
    points, k = embedding[usable], min(N_NEIGHBOURS, len(usable) - 1)
    index = nearest(points, points, k + 1)[0][:, 1:]
    return _paga(state[usable], np.repeat(np.arange(len(usable)), k), index.ravel(), n_states)


def _thin(sizes: Ints, limit: int) -> Ints:
    """About ``limit`` evenly spaced positions in consecutive runs of these sizes, sparing the short runs."""
    kept = np.minimum(sizes, np.maximum(sizes * limit // sizes.sum(), MIN_CELLS_KEPT))
    starts = np.cumsum(sizes) - sizes
    return np.concatenate(
        [start + np.arange(n) * size // max(n, 1) for start, size, n in zip(starts, sizes, kept, strict=True)]
    )


def _paga(state: Ints, cell: Ints, neighbour: Ints, n_states: int) -> Floats:
    """Links between two states over the number expected if links fell at random, at most 1."""
    known = (state[cell] >= 0) & (state[neighbour] >= 0)
    pair = state[cell[known]] * n_states + state[neighbour[known]]
    links = np.bincount(pair, minlength=n_states**2).reshape(n_states, n_states)
    sizes = np.bincount(state[state >= 0], minlength=n_states)
    expected = np.outer(links.sum(axis=1), sizes) / max(sizes.sum() - 1, 1)
    connectivity = ((links + links.T) / (expected + expected.T).clip(min=1e-12)).clip(max=1)
    np.fill_diagonal(connectivity, 0)
    return connectivity
