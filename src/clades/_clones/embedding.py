"""A two-dimensional layout of a neighbour graph by UMAP's objective, in NumPy, so that nothing is compiled."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._types import Floats, Ints
from .clone_graph import Edges

A, B = 0.583, 1.334  # UMAP's curve 1 / (1 + A d^2B) at scanpy's min_dist of 0.5
EPOCHS = 200
NEGATIVES = 5
MAX_STEP = 4.0


def embed(edges: Edges, points: Floats, rng: np.random.Generator) -> Floats:
    """Nodes × 2. ``points`` are the nodes' principal components, from which the layout starts."""
    n = edges.n_nodes
    place = _start(edges, points, rng)  # complex numbers: one array operation moves both coordinates
    weight = edges.weight.astype(np.float32)
    for pace in np.linspace(1, 0, EPOCHS, endpoint=False, dtype=np.float32):
        drawn = np.flatnonzero(rng.random(len(weight), dtype=np.float32) < weight)
        first, second = edges.first[drawn], edges.second[drawn]
        offset = place[first] - place[second]
        squared, power = _lengths(offset)
        pull = offset * (-2 * A * B * power / (squared * (1 + A * power)))
        step = _total(first, pull, n) - _total(second, pull, n)

        # Each drawn edge pushes its ends from NEGATIVES random nodes; fewer draws that weigh more do the same.
        degree = (np.bincount(first, minlength=n) + np.bincount(second, minlength=n)).astype(np.float32)
        offset = place - place[rng.integers(n, size=(2 * NEGATIVES, n))]
        squared, power = _lengths(offset)
        push = offset * np.minimum(2 * B / ((0.001 + squared) * (1 + A * power)), MAX_STEP / np.sqrt(squared))
        step = step + push.sum(axis=0) * degree / 4
        # All nodes move at once, so the step is shared among a node's edges, or it would overshoot.
        place += (2 * pace * step / np.maximum(degree, 2)).astype(np.complex64)
    return np.column_stack([place.real, place.imag])


def _start(edges: Edges, points: Floats, rng: np.random.Generator) -> np.ndarray:
    """The slowest modes of diffusion on the graph, roughly: UMAP's spectral start, without an eigensolver to fail."""
    n = edges.n_nodes
    links = sparse.csr_array((edges.weight, (edges.first, edges.second)), (n, n))
    links = links + links.T + sparse.eye_array(n)
    walk = sparse.csr_array(links.multiply(1 / links.sum(axis=1)[:, None]))
    modes = np.column_stack([points[:, :8], rng.normal(size=(n, 2))]).argsort(axis=0).argsort(axis=0) / n
    for _ in range(30):
        modes = walk @ modes
    left = np.linalg.svd(modes - modes.mean(axis=0), full_matrices=False)[0]
    place = 10 * (left[:, 0] + 1j * left[:, 1]) / np.abs(left[:, :2]).max()
    return (place + rng.normal(0, 0.1, n) + 1j * rng.normal(0, 0.1, n)).astype(np.complex64)


def _lengths(offset: np.ndarray) -> tuple[Floats, Floats]:
    squared = offset.real**2 + offset.imag**2 + np.float32(1e-9)
    return squared, np.exp(B * np.log(squared))


def _total(node: Ints, force: np.ndarray, n: int) -> np.ndarray:
    return np.bincount(node, force.real, n) + 1j * np.bincount(node, force.imag, n)
