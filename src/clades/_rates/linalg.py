"""Linear algebra on one matrix for each group."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from .._parallel import over_rows
from .._types import Floats


def invert(matrices: Floats) -> Floats:
    """The inverses of positive definite matrices, through Cholesky factors: twice as fast as ``np.linalg.inv``."""
    out = np.empty_like(matrices)

    def work(rows: slice) -> None:
        for matrix, inverse in zip(matrices[rows], out[rows], strict=True):
            factor, failed = lapack.dpotrf(matrix.T, lower=1)
            if failed:  # rounding, where curvatures span more digits than a float has
                inverse[...] = np.linalg.pinv(matrix, hermitian=True)
            else:
                factor = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
                np.matmul(factor.T, factor, out=inverse)

    over_rows(work, out)
    return out


def gram(matrices: Floats) -> Floats:
    """Each matrix's transpose times itself."""
    out = np.empty((len(matrices), matrices.shape[2], matrices.shape[2]))
    over_rows(lambda rows: np.matmul(matrices[rows].mT, matrices[rows], out=out[rows]), out)
    return out
