import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades.datasets._genes import simulate_genes

pytest.importorskip("torch")

STATES = np.array(["HSC/MPP 1", "Ery/Meg", "Mono $1$", "Baso"])


def _experiment(n_clones=120, n_genes=60, n_fates=2, rng=0, **genes):
    """Clones with two cells on each of days 2, 4 and 6, and 40 cells without a barcode on day 2."""
    rng = np.random.default_rng(rng)
    fate = rng.integers(n_fates, size=n_clones + 40)
    clone = np.append(np.arange(n_clones).repeat(6), n_clones + np.arange(40))
    step = np.append(np.tile([0, 0, 1, 1, 2, 2], n_clones), np.zeros(40, dtype=int))
    state = np.where(step == 2, 1 + fate[clone], 0)
    counts, var = simulate_genes(state, step, clone, fate, n_genes=n_genes, rng=rng, **{"n_priming_genes": 6} | genes)
    obs = pd.DataFrame(
        {
            "clone": pd.Categorical([f"c{i}" if i < n_clones else None for i in clone]),
            "day": 2 * step + 2,
            "state": pd.Categorical(STATES[state]),
            "truth": pd.Categorical(STATES[1 + fate[clone]]),
        }
    )
    adata = ad.AnnData(counts, obs=obs.rename(index=str), var=var)
    adata.obsm["X_umap"] = fate[clone, None] + rng.normal(0, 0.5, (len(clone), 2))
    cl.pp.setup(adata)
    return adata


@pytest.fixture(scope="session")
def experiment():
    return _experiment


@pytest.fixture(scope="session")
def quick():
    """Options that make a fit small."""
    return {"n_folds": 2, "width": 8, "n_latent": 4, "n_jobs": 1}


@pytest.fixture(scope="session")
def _analysed(quick):
    adata = _experiment(priming=1.2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        cl.tl.predict_fate(adata, **quick)
        cl.tl.fate_drivers(adata, n_samples=4, n_jobs=1)
        planted = adata.var_names[adata.var["priming"]]
        cl.tl.enrich_drivers(
            adata, gene_sets={"planted": planted.str.upper(), "other": adata.var_names.drop(planted)[:9]}
        )
        cl.tl.perturb(adata, knock_out=adata.var_names[adata.var["primed_fate"] == 0], n_controls=19, n_jobs=1)
        cl.tl.predict_expression(adata, **quick)
    return adata


@pytest.fixture
def analysed(_analysed):
    """Linear priming, after every tool."""
    return _analysed.copy()
