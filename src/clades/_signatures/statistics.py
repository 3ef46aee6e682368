"""Tests on a sparse cells × genes matrix, with the clone or the cell as the unit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from .._types import Bools, Floats, Ints


@dataclass(frozen=True)
class CloneMeans:
    """Each clone's mean expression, with the variation between sisters."""

    means: sparse.csr_array  # clones × genes
    squares: sparse.csr_array  # of the means
    within: sparse.csr_array  # sums of squares about the means
    n_cells: Ints

    @classmethod
    def of(cls, values: sparse.csr_array, clone: Ints) -> CloneMeans:
        """From cells × genes and each cell's clone, coded without gaps."""
        n_cells = np.bincount(clone)
        average = sparse.csr_array((1 / n_cells[clone], (clone, np.arange(len(clone)))))
        means = average @ values
        squares = means.power(2)
        return cls(means, squares, sparse.diags_array(n_cells * 1.0) @ (average @ values.power(2) - squares), n_cells)


def regress(clones: CloneMeans, used: Bools, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """By gene: the slope of the used clones' means on ``x``, their correlation, the t score and its p-value.

    Where ``x`` marks a group, this is Welch's test, with one guard. The residuals of a few clones that all lack a rare
    gene show no variance at all, so the standard error is never taken below what the null hypothesis implies: that
    clones of every group vary alike, and small ones more than large ones. A rank test on clone means would not do,
    since it reads the many zeros of small clones as a difference.
    """
    n = used.sum()
    centred = np.where(used, x - x[used].mean(), 0)
    spread = centred @ centred
    contrast = centred / spread
    mean, slope = (used / n) @ clones.means, contrast @ clones.means
    variance = np.maximum(used @ clones.squares - n * mean**2, 0) / (n - 1)
    varies = variance > 1e-10 * mean**2

    # Σ weight × (y - mean - slope × centred)², expanded so that the matrix stays sparse.
    weight = used * contrast**2 / np.maximum(1 - 1 / n - centred**2 / spread, 1e-9)
    robust = (
        weight @ clones.squares
        - 2 * (mean * (weight @ clones.means) + slope * ((weight * centred) @ clones.means))
        + mean**2 * weight.sum()
        + 2 * mean * slope * (weight @ centred)
        + slope**2 * (weight @ centred**2)
    )
    residual = np.maximum(variance * (n - 1) - slope**2 * spread, 0) / (n - 2)
    sisters = np.maximum(used @ clones.within, 0) / max((clones.n_cells[used] - 1).sum(), 1)
    between = np.maximum(residual - sisters * (1 / clones.n_cells[used]).mean(), 0)
    null = between / spread + sisters * (contrast**2 / clones.n_cells).sum()
    error = np.sqrt(np.maximum(np.maximum(robust, null), 1e-12 * variance / spread))

    score = np.divide(slope, error, np.zeros_like(slope), where=varies)
    correlation = np.divide(slope, np.sqrt(variance * (n - 1) / spread), np.zeros_like(slope), where=varies)
    freedom = max(min(weight.sum() ** 2 / (weight @ weight) - 1, n - 2), 1)  # the clones that carry the contrast
    return slope, correlation.clip(-1, 1), score, 2 * special.stdtr(freedom, -np.abs(score))


def rank_sum(values: sparse.csr_array, members: Bools) -> tuple[Floats, Floats]:
    """Groups × genes: Wilcoxon's tie-corrected z score and p-value, for each row of ``members`` against the rest."""
    n, n_genes = values.shape
    columns = values.tocsc()
    columns.eliminate_zeros()
    filled = np.diff(columns.indptr)
    gene = np.repeat(np.arange(n_genes), filled)
    order = np.argsort(columns.data)  # then by gene, in a small type that numpy sorts by radix
    order = order[np.argsort(gene.astype(np.min_scalar_type(n_genes))[order], kind="stable")]
    ordered = columns.data[order]
    first = np.flatnonzero((np.diff(ordered, prepend=np.nan) != 0) | (np.diff(gene, prepend=-1) != 0))
    tied = np.diff(first, append=len(order))
    zeros, negatives = n - filled, np.bincount(gene[ordered < 0], minlength=n_genes)
    zero_rank = negatives + (zeros + 1) / 2
    rank = np.repeat(first + (tied + 1) / 2, tied) - columns.indptr[gene] + zeros[gene] * (ordered > 0)
    above_zero = sparse.csc_array((rank - zero_rank[gene], columns.indices[order], columns.indptr), values.shape)

    size = members.sum(axis=1, keepdims=True)
    excess = members.astype(float) @ above_zero + size * (zero_rank - (n + 1) / 2)
    ties = np.bincount(gene[first], tied**3.0 - tied, n_genes) + zeros**3.0 - zeros
    variance = size * (n - size) / 12 * (n + 1 - ties / (n * (n - 1)))
    score = np.divide(excess, np.sqrt(variance.clip(min=0)), np.zeros_like(excess), where=variance > 1e-9)
    return score, 2 * special.ndtr(-np.abs(score))


def log2_fold_change(mean: Floats, other: Floats) -> Floats:
    """From means of log1p values, as scanpy does it, but finite where one group lacks the gene."""
    floor = 0.01 * np.expm1(np.maximum(mean, other)) + 1e-9
    return np.log2((np.expm1(mean) + floor) / (np.expm1(other) + floor))


def correlate(x: Floats, values: Floats) -> Floats:
    """Pearson's correlation of ``x`` with each column; NaN for a constant column, or fewer than three rows."""
    x, centred = x - x.mean(), values - values.mean(axis=0)
    norm = np.linalg.norm(centred, axis=0) * np.linalg.norm(x)
    usable = (np.ptp(values, axis=0) > 1e-9) & (len(x) > 2)
    return np.divide(x @ centred, norm, np.full(len(norm), np.nan), where=usable).clip(-1, 1)
