import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import linalg
from sklearn.neighbors import kneighbors_graph

import clades as cl
from clades import _store
from clades._rates.model import Network
from clades._walk.matrix import transition_matrix

ROOT = "HSC/MPP 1"
FATES = ["Ery", "Neu", "Mono $1"]


def absorption(matrix, state, ends):
    """Cells × ends, by a plain linear solve."""
    free = ~np.isin(state, ends)
    result = (state[:, None] == np.array(ends)) * 1.0
    system = sparse.identity(free.sum()) - matrix[free][:, free]
    result[free] = linalg.spsolve(system.tocsc(), matrix[free] @ result)
    return result


def branching_ratios(adata, group, time):
    rates = cl.get.rates(adata, time).query("group == @group and source != target").set_index("target")
    share = rates["rate"] / rates.groupby("source")["rate"].transform("sum")
    return [share["Ery"], share["GMP"] * share["Neu"], share["GMP"] * share["Mono $1"]]


def assert_follows_the_rates(adata):
    matrix = cl.kernels.RateKernel(adata).compute_transition_matrix().transition_matrix
    assert sparse.issparse(matrix)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    ends = absorption(matrix, adata.obs["cell_type"].to_numpy(dtype=object), FATES)
    roots = adata.obs.reset_index()
    for (group, time), rows in roots[roots["cell_type"] == ROOT].groupby(["clone_type", "day"], observed=True):
        np.testing.assert_allclose(ends[rows.index] - branching_ratios(adata, group, time), 0, atol=1e-4)


def test_absorption_follows_each_groups_rates_at_each_time(fitted):
    assert_follows_the_rates(fitted)
    cl.tl.fit_rates(fitted, likelihood="totals", groupby="clone_type", smoothing=1)
    assert_follows_the_rates(fitted)


def test_relative_growth_is_enough(fitted):
    _store.discard(fitted, _store.layout.SCALE_FACTORS)
    cl.tl.fit_rates(fitted, likelihood="totals", groupby="clone_type", mode="constant")
    assert_follows_the_rates(fitted)


@pytest.mark.filterwarnings("ignore:These rates were fitted before")
def test_numbers_of_cells_and_missing_bridges_do_not_matter(fitted):
    obs = fitted.obs
    rare = (obs["cell_type"] == "Ery") & (obs.groupby("cell_type", observed=True).cumcount() >= 3)
    adata = fitted[~rare & ~((obs["cell_type"] == "GMP") & (obs["clone_type"] == "erythroid"))].copy()
    graph, state = adata.obsp["connectivities"].tocoo(), adata.obs["cell_type"].to_numpy()
    graph.data *= state[graph.row] == state[graph.col]
    adata.obsp["connectivities"] = graph.tocsr()
    assert_follows_the_rates(adata)


def test_flow_between_states_is_proportional_to_the_rates(fitted):
    matrix = cl.kernels.RateKernel(fitted).compute_transition_matrix(step=0.1).transition_matrix
    flow = pd.DataFrame(
        matrix @ pd.get_dummies(fitted.obs["cell_type"]).to_numpy(), columns=fitted.obs["cell_type"].cat.categories
    )
    rates = cl.get.rates(fitted, 2).query("source != target and group != 'background'")
    fastest = rates.groupby(["group", "source"])["rate"].sum().max()
    for row in rates.itertuples():
        cells = ((fitted.obs["cell_type"] == row.source) & (fitted.obs["clone_type"] == row.group)).to_numpy()
        np.testing.assert_allclose(flow.loc[cells, row.target], 0.1 * row.rate / fastest, rtol=1e-4)
    moves = matrix - sparse.diags(matrix.diagonal())
    assert moves.multiply(fitted.obsp["connectivities"] > 0).sum() > 0.8 * moves.sum()


def test_slow_pools_are_hurried_and_keep_their_ratios():
    network = Network(np.array(list("abc"), dtype=object), np.array([0, 0]), np.array([1, 2]))
    rates, state, regime = np.array([[1, 1], [1e-6, 3e-6]]), np.array([0, 0, 1, 2]), np.array([0, 1, 0, 0])
    matrix = transition_matrix(sparse.csr_matrix((4, 4)), network, rates, state, regime, 0.2)
    np.testing.assert_allclose(matrix[:2, 2:].toarray(), [[0.1, 0.1], [0.025, 0.075]])


@pytest.mark.parametrize("seed", range(10))
def test_every_walk_reaches_a_terminal_state(seed):
    # Sparse random graphs leave islands; some cells have no state, and one regime never leaves the middle state.
    rng = np.random.default_rng(seed)
    network = Network(np.array(list("abcde"), dtype=object), np.array([0, 1, 1, 0, 2]), np.array([1, 0, 2, 3, 4]))
    rates = rng.uniform(0.1, 1, (3, 5))
    rates[0, 4] = 0
    state, regime = rng.integers(-1, 5, 200), rng.integers(3, size=200)
    matrix = transition_matrix(sparse.random(200, 200, 0.01, random_state=seed), network, rates, state, regime, 0.2)
    assert matrix.min() >= 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    np.testing.assert_allclose(absorption(matrix, state, [3, 4]).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore:These rates were fitted before")
def test_cellrank_workflow(fitted, reopen):
    import cellrank as cr

    adata = fitted[fitted.obs.groupby("cell_type", observed=True).cumcount() < 80].copy()
    adata.obsp["connectivities"] = kneighbors_graph(adata.obsm["X_umap"], 10)
    adata.obsp["connectivities"] += adata.obsp["connectivities"].T
    kernel = cl.kernels.RateKernel(adata).compute_transition_matrix()
    estimator = cr.estimators.GPCCA(kernel)
    estimator.compute_schur(n_components=4, method="brandts")
    estimator.compute_macrostates(n_states=3, cluster_key="cell_type")
    estimator.predict_terminal_states()
    assert set(estimator.terminal_states.cat.categories) == set(FATES)
    estimator.compute_fate_probabilities(use_petsc=False, n_jobs=1, show_progress_bar=False)
    roots = ((adata.obs["cell_type"] == ROOT) & (adata.obs["clone_type"] == "myeloid")).to_numpy()
    found = estimator.fate_probabilities[FATES].X[roots]
    np.testing.assert_allclose(found - branching_ratios(adata, "myeloid", 2), 0, atol=0.005)
    assert len(estimator.compute_lineage_drivers()) == adata.n_vars

    diffusion = cr.kernels.ConnectivityKernel(adata).compute_transition_matrix()
    mixed = (0.8 * kernel.copy(deep=True) + 0.2 * diffusion).compute_transition_matrix().transition_matrix
    assert abs(mixed - 0.8 * kernel.transition_matrix - 0.2 * diffusion.transition_matrix).max() < 1e-9
    kernel.write_to_adata()
    again = cl.kernels.RateKernel.from_adata(reopen(adata), key="T_fwd")
    assert (again.transition_matrix != kernel.transition_matrix).nnz == 0
    assert again.params == kernel.params


def cellrank_fates(estimator):
    estimator.compute_fate_probabilities(use_petsc=False, n_jobs=1, show_progress_bar=False)
    return pd.DataFrame(estimator.fate_probabilities.X, columns=estimator.fate_probabilities.names)


def named_states(kernel, key, names):
    import cellrank as cr

    estimator, adata = cr.estimators.GPCCA(kernel), kernel.adata
    estimator.set_terminal_states({name: list(adata.obs_names[adata.obs[key] == name]) for name in names})
    return estimator


@pytest.fixture(scope="module")
def real_kernel(real_data):
    with warnings.catch_warnings(action="ignore"):  # the file is in an old format, and has few clones
        adata = ad.read_h5ad(real_data / "larry" / "larry_781_cells.h5ad")
        cl.pp.setup(adata)
        cl.pp.state_graph(adata, edges={"undiff": sorted(set(adata.obs["state_info"]) - {"undiff"})})
        cl.tl.fit_rates(adata, n_jobs=1)
    return cl.kernels.RateKernel(adata).compute_transition_matrix()


@pytest.mark.parametrize("n_states", [None, 2, 3, 4, 5, 7, 10])
@pytest.mark.filterwarnings("ignore:`GPCCA.fit:DeprecationWarning")  # from CellRank 2.3
def test_gpcca_finds_the_largest_fates_of_real_cells(real_kernel, n_states):
    import cellrank as cr

    estimator = cr.estimators.GPCCA(real_kernel)
    estimator.fit(n_states=n_states, cluster_key="state_info")
    estimator.predict_terminal_states()
    found = cellrank_fates(estimator)
    found = found.T.groupby(lambda name: name.split("_")[0]).sum().T
    assert set(found) == set(["Monocyte", "Baso", "Neutrophil", "Mast"][:n_states])
    if (n_states or 4) <= 4:
        exact = cellrank_fates(named_states(real_kernel, "state_info", found))
        progenitors = (real_kernel.adata.obs["state_info"] == "undiff").to_numpy()
        np.testing.assert_allclose(found[progenitors], exact[found.columns][progenitors], atol=0.02)


def test_drivers_among_progenitors_of_one_time_are_the_priming_genes():
    adata = cl.datasets.simulate(n_clones=250, unbarcoded=0.7, rng=4)
    cl.tl.fit_rates(adata, mode="constant", n_jobs=1)
    adata.X = adata.X.log1p()
    graph = kneighbors_graph(adata.obsm["X_pca"], 10)
    adata.obsp["connectivities"] = graph.maximum(graph.T)
    kernel = cl.kernels.RateKernel(adata).compute_transition_matrix()
    estimator = named_states(kernel, "cell_type", ["Ery", "Meg", "Neu", "Mono"])
    fates, obs = cellrank_fates(estimator), adata.obs
    early = (obs["cell_type"] == "HSC") & (obs["day"] == 2)
    obs["early"] = pd.Categorical(np.where(early, "yes", "no"))
    drivers = estimator.compute_lineage_drivers(lineages="Ery", cluster_key="early", clusters=["yes"])
    planted = set(adata.var_names[adata.var["primed_fate"] == "erythroid"])
    assert set(drivers.index[: len(planted)]) == planted
    unbarcoded = (early & obs["clone"].isna()).to_numpy()
    by_type = fates["Ery"][unbarcoded].groupby(obs["clone_type"][unbarcoded].to_numpy()).mean()
    assert by_type["erythroid"] > by_type["myeloid"] + 0.1


def test_each_arm_follows_its_own_rates(split):
    adata = split.copy()
    adata.obsp["connectivities"] = kneighbors_graph(adata.obsm["X_umap"], 10)
    matrix = cl.kernels.RateKernel(adata).compute_transition_matrix().transition_matrix
    to_b = absorption(matrix, adata.obs["cell_type"].to_numpy(dtype=object), ["B", "C"])[:, 0]
    late = ((adata.obs["cell_type"] == "A") & (adata.obs["day"] == 4)).to_numpy()
    by_arm = pd.Series(to_b[late]).groupby(adata.obs["arm"].to_numpy()[late]).mean()
    assert by_arm[["control", "drug"]].tolist() == pytest.approx([0.5, 0.3 / 0.31], abs=0.08)


def test_projection_points_away_from_the_root(fitted):
    pytest.importorskip("scvelo")
    cl.kernels.RateKernel(fitted).compute_transition_matrix().plot_projection(show=False)
    arrows = fitted.obsm["T_fwd_umap"][fitted.obs["cell_type"] == ROOT]
    assert (arrows[:, 0] > 0).mean() > 0.6


def test_missing_neighbours_are_named(fitted):
    del fitted.obsp["connectivities"]
    with pytest.raises(ValueError, match=r"sc\.pp\.neighbors"):
        cl.kernels.RateKernel(fitted)


@pytest.mark.parametrize("form", ["whole", "view", "backed"])
def test_cellrank_takes_data_without_genes(fitted, tmp_path, form):
    import cellrank as cr

    adata = ad.AnnData(obs=fitted.obs, uns=fitted.uns, obsp=dict(fitted.obsp))
    if form == "backed":
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    kernel = cl.kernels.RateKernel(adata[::-1] if form == "view" else adata).compute_transition_matrix()
    estimator = cr.estimators.GPCCA(kernel)
    estimator.set_terminal_states({fate: list(adata.obs_names[adata.obs["cell_type"] == fate]) for fate in FATES})
    estimator.compute_fate_probabilities(use_petsc=False, n_jobs=1, show_progress_bar=False)
    np.testing.assert_allclose(estimator.fate_probabilities.X.sum(axis=1), 1, atol=1e-3)
    assert (kernel.adata is adata) == (form == "whole")
