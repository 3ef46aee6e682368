"""The embedding in which to look for a cell's neighbours."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import unknown
from .._types import Data, Floats
from .cells import expression

# Best first: spaces that keep distances come before those made for the eye.
USUAL_NAMES = ("x_pca", "x_scvi", "x_diffmap", "x_spring", "x_emb", "x_draw_graph_fa", "x_phate", "x_umap", "x_tsne")


def find_embedding(data: Data, use_rep: str | None, *, allow_nan: bool = False) -> tuple[str | None, Floats | None]:
    """The name and the cells × dimensions of ``use_rep``, or else of the best with a usual name, if there is one."""

    def is_usable(values: Any) -> bool:
        is_numeric = not sparse.issparse(values) and np.asarray(values).dtype.kind in "fiu"
        return is_numeric and (allow_nan or bool(np.isfinite(np.asarray(values)).all()))

    spaces = dict(data.obsm)
    with suppress(ValueError):  # a modality that lacks some of the cells has no embedding for them all
        spaces |= dict(expression(data).obsm)
    if use_rep is None:
        usual = (name for start in USUAL_NAMES for name in sorted(spaces) if name.lower().startswith(start))
        use_rep = next((name for name in usual if is_usable(spaces[name])), None)
        if use_rep is None:
            return None, None
    if use_rep not in spaces:
        raise ValueError(unknown("`obsm` embedding", use_rep, spaces))
    if not is_usable(spaces[use_rep]):
        values = "numbers" if allow_nan else "numbers without NaN"
        raise ValueError(f"`obsm[{use_rep!r}]` is not an embedding. `use_rep` must name a dense array of {values}.")
    return use_rep, np.asarray(spaces[use_rep]).reshape(data.n_obs, -1)
