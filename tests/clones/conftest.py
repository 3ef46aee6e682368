import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl


@pytest.fixture
def from_rows():
    """Cells from rows of clone, day, state and any named columns."""

    def build(rows, *columns, **setup):
        adata = ad.AnnData(obs=pd.DataFrame(list(rows), columns=["clone", "day", "state", *columns]).rename(index=str))
        cl.pp.setup(adata, **setup)
        return adata

    return build


@pytest.fixture
def two_lineages(from_rows):
    """Clones that make either A and B/1 or C and $D$, in two wells on two days."""
    generator = np.random.default_rng(0)
    fates = [["A", "B/1"], ["C", "$D$"]]
    cells = [(c, day, well) for c in range(60) for day in (3, 10) for well in (1, 2) for _ in range(1 + c % 3)]
    adata = from_rows([(f"c{c}", day, generator.choice(fates[c % 2]), well) for c, day, well in cells], "well")
    adata.obsm["X_umap"] = generator.normal(size=(adata.n_obs, 2))
    return adata
