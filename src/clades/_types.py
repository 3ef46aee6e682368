"""Type names shared by every layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[np.object_]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

    Data: TypeAlias = AnnData | MuData
else:
    Data = Any  # importing mudata for an annotation would slow every first call
