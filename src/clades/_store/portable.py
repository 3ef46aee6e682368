"""Keeping an AnnData writable under both anndata 0.12 and 0.13."""

from __future__ import annotations

import pandas as pd

from .._types import Data
from .columns import modalities


def plain_strings(data: Data) -> None:
    """Hold the names of cells and genes, and columns of unique text, as Python strings. The values do not change.

    pandas 3 makes them nullable strings, which anndata 0.12 reads from a file but then refuses to write. Text that
    repeats needs no care, since anndata writes it as categories.
    """
    for holder in (data, *modalities(data).values()):
        if holder.is_view:
            continue
        raw = getattr(holder, "raw", None)
        aligned = [table for table in (*holder.obsm.values(), *holder.varm.values()) if isinstance(table, pd.DataFrame)]
        for table in (holder.obs, holder.var, *([] if raw is None else [raw.var]), *aligned):
            if isinstance(table.index.dtype, pd.StringDtype):
                table.index = table.index.astype(object)
            for name in table.columns[[isinstance(dtype, pd.StringDtype) for dtype in table.dtypes]]:
                if table[name].nunique() == len(table):
                    table[name] = table[name].astype(object)
