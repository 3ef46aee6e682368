from __future__ import annotations

import pandas as pd

from .. import _store
from .._barcodes.calling import CloneCalls
from .._store import layout
from .._types import Data


def clone_calls(adata: Data, *, key: str = layout.CLONE) -> pd.DataFrame:
    """What each step of :func:`clades.pp.call_clones` or :func:`clades.pp.add_clones` kept and dropped.

    Parameters
    ----------
    adata
        AnnData or MuData.
    key
        The column of clones that was written.

    Returns
    -------
    A row for each ``step``, named after its argument, with the ``counts`` (reads or UMIs, as given), ``barcodes``
    and ``cells`` that were left after it, and ``counts_dropped``, ``barcodes_dropped`` and ``cells_dropped``.
    """
    steps = _store.load(
        adata, (layout.CLONE_CALLS, layout.DEFAULT_KEY if key == layout.CLONE else key), CloneCalls
    ).steps
    left = steps.drop(columns="step")
    return steps.join((left.shift().fillna(left) - left).astype(left.dtypes).add_suffix("_dropped"))
