"""Linear algebra on one matrix for each group."""

from __future__ import annotations

import numba
import numpy as np

from .._parallel import over_rows
from .._types import Floats

SMALL = 32  # below this size, loops beat matrix products


def invert(matrices: Floats) -> Floats:
    """The inverses of positive definite matrices, through Cholesky factors.

    scipy's LAPACK wrappers would be as fast on one thread, but they hold the GIL.
    """
    out = np.empty(matrices.shape)

    @np.errstate(all="ignore")
    def work(rows: slice) -> None:
        factors = np.zeros_like(out[rows])
        _invert_factors(matrices[rows], factors)
        np.matmul(factors.mT, factors, out=out[rows])

    over_rows(work, out)
    for failed in np.flatnonzero(~np.isfinite(out[:, -1, -1])):  # curvatures span more digits than a float has
        out[failed] = np.linalg.pinv(matrices[failed], hermitian=True)
    return out


def gram(matrices: Floats) -> Floats:
    """Each matrix's transpose times itself."""
    return product(matrices.mT, matrices)


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right``, where ``right`` is a matrix for each of ``left`` or one for all."""
    out = np.empty((*left.shape[:2], right.shape[-1]))
    over_rows(lambda rows: np.matmul(left[rows], right[rows] if right.ndim == 3 else right, out=out[rows]), out)
    return out


def diagonals(matrices: Floats) -> Floats:
    """A writable view."""
    return np.einsum("gii->gi", matrices)


def _invert_factors(matrices: Floats, out: Floats) -> None:
    """Write the inverse of each lower Cholesky factor into the zeros of ``out``, by halves."""
    if matrices.shape[1] <= SMALL:
        out[...] = _invert_small_factors(np.ascontiguousarray(matrices))
        return
    half = matrices.shape[1] // 2
    first, second = out[:, :half, :half], out[:, half:, half:]
    _invert_factors(matrices[:, :half, :half], first)
    below = matrices[:, half:, :half] @ first.mT
    _invert_factors(matrices[:, half:, half:] - below @ below.mT, second)
    np.matmul(second, -below @ first, out=out[:, half:, :half])


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _invert_small_factors(matrices: Floats) -> Floats:
    n = matrices.shape[1]
    out, factor = np.zeros(matrices.shape), np.empty((n, n))  # the factor's diagonal is kept as its reciprocal
    for b in range(len(matrices)):
        for i in range(n):
            for j in range(i + 1):
                rest = matrices[b, i, j]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = rest * factor[j, j] if j < i else 1 / np.sqrt(rest)
            for k in range(i):
                share = factor[i, k] * factor[i, i]
                for j in range(k + 1):
                    out[b, i, j] -= share * out[b, k, j]
            out[b, i, i] = factor[i, i]
    return out
