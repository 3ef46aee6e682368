"""Inverses of many small positive definite matrices."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from .._types import Floats


def invert(matrices: Floats) -> Floats:
    out = np.empty_like(matrices)
    for i, matrix in enumerate(matrices):
        factor, info = lapack.dpotrf(matrix, lower=1)
        if info:
            raise np.linalg.LinAlgError
        factor = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        np.matmul(factor.T, factor, out=out[i])
    return out
