from __future__ import annotations

import numpy as np
import pandas as pd

from .. import _store
from .._comparing.enrichment import Enrichment
from .._store import layout
from .._types import Data
from ._tidy import grid


def clone_enrichment(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each clone in each arm against the reference arm, from :func:`clades.tl.clone_enrichment`; lowest p first.

    Returns
    -------
    Columns ``clone, arm, reference, cells, reference_cells, log2_ratio, pval, pval_adj``. The cells are those
    sequenced at all times after the split. ``log2_ratio`` is their ratio over that of the typical clone, drawn
    towards 0 for small clones. ``pval_adj`` is Benjamini–Hochberg's within the arm. A clone with no cell in either arm
    has the ratio 0 and the p-value 1.
    """
    result = _store.load(adata, (layout.CLONE_ENRICHMENT, key), Enrichment)
    table = grid({"arm": result.arms}, {"clone": result.clones})[["clone", "arm"]].assign(reference=result.reference)
    for name in ("cells", "reference_cells", "log2_ratio", "pval", "pval_adj"):
        values = np.broadcast_to(getattr(result, name), result.cells.shape).ravel()
        table[name] = values.astype(np.int64) if name.endswith("cells") else values
    arm = np.repeat(np.arange(len(result.arms)), len(result.clones))
    return table.iloc[np.lexsort([table["pval"], arm])].reset_index(drop=True)
