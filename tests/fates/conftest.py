import pytest
from sklearn.neighbors import kneighbors_graph

import clades as cl

ROOT = "HSC/MPP 1"
SHARED = {ROOT: 1.0, "GMP": 1.1, ("GMP", "Neu"): 0.5, ("GMP", "Mono $1"): 0.25}
RATES = {
    "erythroid": SHARED | {(ROOT, "Ery"): 0.45, (ROOT, "GMP"): 0.1},
    "myeloid": SHARED | {(ROOT, "Ery"): 0.05, (ROOT, "GMP"): 0.4},
}


@pytest.fixture(scope="session")
def _fitted():
    adata = cl.datasets.simulate(rates=RATES, n_clones=120, n_genes=120, priming=1.5, scale_factors={2: 2, 4: 9, 6: 40})
    adata.obs["true_type"] = adata.obs["clone_type"]
    adata.obs["clone_type"] = adata.obs["clone_type"].where(adata.obs["clone"].notna())
    graph = kneighbors_graph(adata.obsm["X_umap"], 12)
    adata.obsp["connectivities"] = graph.maximum(graph.T).tocsr()
    cl.tl.fit_rates(adata, likelihood="totals", groupby="clone_type", mode="constant", founders="observed")
    return adata


@pytest.fixture(scope="session")
def _simulated(_fitted):
    return cl.tl.simulate(_fitted, n_trials=2000, start=[ROOT, "GMP"], min_cells=20, n_jobs=1, copy=True)


@pytest.fixture
def fitted(_fitted):
    """Two clone types with constant rates; unbarcoded cells have their type only in ``true_type``."""
    return _fitted.copy()


@pytest.fixture
def simulated(_simulated):
    return _simulated.copy()


@pytest.fixture(scope="session")
def split():
    """A drug that blocks one of two fates. Copy it before you change it."""
    adata = cl.datasets.simulate(
        rates={"all": {"A": 1.0, ("A", "B"): 0.3, ("A", "C"): 0.3}},
        arms={"control": {}, "drug": {("A", "C"): 0.01}},
        n_clones=1500,
        n_genes=0,
    )
    cl.tl.meta_clones(adata, n_types=1)
    cl.tl.fit_rates(adata, mode="constant", n_jobs=1)
    return adata
