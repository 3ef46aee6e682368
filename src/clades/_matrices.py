"""Cells × genes matrices, sparse or dense: their scale, their transform and their variable genes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ._types import Floats, Ints

Matrix: TypeAlias = Any  # a CSR array or an ndarray, of float32

PREPROCESSING = ("log", "normalize", "none")
UNLOGGED = ("counts", "normalised")
SCALE_WORDS = {
    "counts": "raw counts",
    "normalised": "normalised values that are not logged",
    "logged": "logged values",
    "scaled": "scaled values, some of them negative",
}
LARGEST_LOG = 20.0  # log2 of a million: no logged expression is larger
TOTAL = 1e4
ENTRIES_AT_ONCE = 4_000_000


def in_memory(values: Any) -> Any:
    """Values that anndata has left on disk, in a Dask array or a backed sparse one. Sparse ones stay sparse."""
    if hasattr(values, "compute"):
        return values.compute()
    return values.to_memory() if hasattr(values, "to_memory") else values


def as_matrix(values: Any) -> Matrix:
    """Float32, and CSR if sparse, sharing memory with ``values`` where it can."""
    values = in_memory(values)
    if not sparse.issparse(values):
        return np.asarray(values, dtype=np.float32)
    values = values.tocsr()
    if not values.has_canonical_format:  # scipy may sort it in place, which must not reach the user's indices
        values = values.copy()
        values.sum_duplicates()
    data = np.asarray(values.data, dtype=np.float32)
    return sparse.csr_array((data, values.indices, values.indptr), values.shape)


def dense(block: Matrix) -> Floats:
    """A few rows as an array."""
    return block.toarray() if sparse.issparse(block) else np.asarray(block)


def batches(rows: Ints, width: int) -> Iterator[Ints]:
    """``rows`` in pieces that are small when dense."""
    size = max(ENTRIES_AT_ONCE // max(width, 1), 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def scale_of(matrix: Matrix, where: str) -> str:
    """Which of ``SCALE_WORDS`` describes the values. Refuses NaN and infinity."""
    values = matrix.data if sparse.issparse(matrix) else matrix
    low, high = values.min(initial=0), values.max(initial=0)
    if not np.isfinite([low, high]).all():
        raise ValueError(
            f"{where} holds NaN or infinity, in {(~np.isfinite(values)).sum():,} of its values. "
            "Drop those cells or columns, or fill them."
        )
    if low < 0:
        return "scaled"
    pieces = np.array_split(values, values.size // ENTRIES_AT_ONCE + 1)
    if all((piece == np.rint(piece)).all() for piece in pieces):
        return "counts"
    return "normalised" if high > LARGEST_LOG else "logged"


def is_logged(scale: str, preprocessing: str) -> bool:
    """Whether ``transform`` gives log1p of an amount."""
    return scale == "logged" or (scale in UNLOGGED and preprocessing != "none")


def transform(matrix: Matrix, scale: str, preprocessing: str) -> Matrix:
    """The values that models see. ``matrix`` is left as it is."""
    if preprocessing == "normalize" and scale not in UNLOGGED:
        raise ValueError(
            f'`preprocessing="normalize"` needs counts, but these are {SCALE_WORDS.get(scale, "not genes")}. '
            "Leave it out, or pass the `layer` that holds the counts."
        )
    if scale not in UNLOGGED or preprocessing == "none":
        return matrix
    if preprocessing == "normalize":
        factor = TOTAL / np.maximum(matrix.sum(axis=1), 1e-6)
        matrix = as_matrix(sparse.diags_array(factor.astype(np.float32)) @ matrix)
    if sparse.issparse(matrix):
        return sparse.csr_array((np.log1p(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return np.log1p(matrix)


def moments(matrix: Matrix, rows: Ints) -> tuple[Floats, Floats]:
    """The mean and variance of each column over ``rows``."""
    total, squares = np.zeros((2, matrix.shape[1]))
    for some in batches(rows, matrix.shape[1]):
        block = matrix[some].astype(np.float64, copy=False)
        total += block.sum(axis=0)
        squares += (block.power(2) if sparse.issparse(block) else block**2).sum(axis=0)
    mean = total / len(rows)
    variance = squares / len(rows) - mean**2
    return mean, np.where(variance > 1e-10 * mean**2, variance, 0)


def association(matrix: Matrix, rows: Ints, residuals: Floats) -> Floats:
    """For each column, its largest squared z-score against a column of ``residuals`` (rows × classes, of mean zero)."""
    mean, variance = moments(matrix, rows)
    products = matrix[rows].T @ residuals.astype(np.float32) - np.outer(mean, residuals.sum(axis=0))
    scores = (products**2 / np.square(residuals).sum(axis=0).clip(min=1e-30)).max(axis=1)
    return np.divide(scores, variance, np.zeros(len(mean)), where=variance > 0)


def excess_variance(mean: Floats, variance: Floats) -> Floats:
    """How far each gene's variance lies above that of genes with a like mean; minus infinity if it has none."""
    by_mean = np.flatnonzero(variance > 0)
    by_mean = by_mean[np.argsort(mean[by_mean], kind="stable")]
    excess = np.full(len(mean), -np.inf)
    if len(by_mean):
        bins = np.array_split(by_mean, np.clip(len(by_mean) // 50, 1, 50))
        middles = [[np.median(values[genes]) for genes in bins] for values in (mean, variance)]
        expected = np.interp(mean[by_mean], middles[0], middles[1])
        # The square root lies between a ratio, which favours genes seen in a few cells, and a difference.
        excess[by_mean] = (variance[by_mean] - expected) / np.sqrt(expected)
    return excess


def variable_genes(matrix: Matrix, rows: Ints, n_genes: int) -> Ints:
    """The genes, ascending, of the greatest excess variance."""
    excess = excess_variance(*moments(matrix, rows))
    if not (n_varying := np.isfinite(excess).sum()):
        raise ValueError("No gene varies between the cells. Check that `X`, or the chosen `layer`, holds expression.")
    return np.sort(np.argsort(-excess, kind="stable")[: min(n_genes, n_varying)])
