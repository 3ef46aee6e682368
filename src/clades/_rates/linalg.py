"""Linear algebra on one matrix for each group."""

from __future__ import annotations

import ctypes
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address

from .._parallel import over_rows
from .._types import Bools, Floats, Ints

# LAPACK's Cholesky factor and the inverse from it. scipy's Python wrappers of these hold the GIL.
_POTRF, _POTRI = (
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(get_cython_function_address("scipy.linalg.cython_lapack", name))
    for name in ("dpotrf", "dpotri")
)


def invert(matrices: Floats) -> Floats:
    """The inverses of positive definite matrices."""
    out = np.array(matrices, dtype=float, order="C")
    invert_in_place(out, np.arange(len(out)))
    return out


def invert_in_place(matrices: Floats, rows: Ints) -> None:
    """Replace these of the positive definite ``matrices``, a contiguous array, with their inverses."""
    failed = np.zeros(len(matrices), dtype=bool)
    over_rows(lambda part: _invert(matrices, rows[part], failed, _POTRF, _POTRI), matrices[: len(rows)])
    for row in np.flatnonzero(failed):  # curvatures span more digits than a float has
        matrices[row] = np.linalg.pinv(matrices[row], hermitian=True)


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


@numba.njit(cache=True, nogil=True)
def _invert(matrices: Floats, rows: Ints, failed: Bools, potrf: Any, potri: Any) -> None:
    """LAPACK works in the lower triangle. Where it fails, the upper one and the saved diagonal restore the matrix."""
    n = matrices.shape[1]
    side, size, status, diagonal = np.empty(1, np.uint8), np.empty(1, np.int32), np.empty(1, np.int32), np.empty(n)
    side[0], size[0] = ord("U"), n  # of the transpose, which is what Fortran sees
    for row in rows:
        matrix = matrices[row]
        for i in range(n):
            diagonal[i] = matrix[i, i]
        potrf(side.ctypes, size.ctypes, matrix.ctypes, size.ctypes, status.ctypes)
        failed[row] = status[0] != 0
        if not failed[row]:
            potri(side.ctypes, size.ctypes, matrix.ctypes, size.ctypes, status.ctypes)
        whole = matrix if failed[row] else matrix.T
        for i in range(n):
            if failed[row]:
                matrix[i, i] = diagonal[i]
            for j in range(i):
                whole[i, j] = whole[j, i]
