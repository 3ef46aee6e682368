from __future__ import annotations

import pandas as pd

from .. import _store
from .._planning.power import Power
from .._store import layout
from .._types import Data


def power(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The chance of finding the change, for each design that :func:`clades.tl.power` tried.

    Returns
    -------
    Columns ``depth, n_clones, founders, cells, power``. The numbers are for each of the two groups, on average: the
    clones that are seen, the barcoded ``founders`` that this takes, and their sequenced ``cells`` over all times. Cells
    without a barcode come on top.
    """
    return _store.load(adata, (layout.POWER, key), Power).chances


def clones_needed(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The smallest experiment that has the power ``wanted`` in :func:`clades.tl.power`, by default 80%.

    Returns
    -------
    For each ``depth``: ``n_clones, founders, cells``, as in :func:`clades.get.power`. They are missing if 100,000
    clones in a group are too few, as for a change that is smaller than ``min_ratio``.
    """
    needed = _store.load(adata, (layout.POWER, key), Power).needed
    return needed.astype(dict.fromkeys(["n_clones", "founders", "cells"], "Int64"))
