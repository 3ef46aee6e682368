"""A file that is opened with ``backed="r"`` serves every call that needs no genes, and its genes stay on disk."""

from types import SimpleNamespace

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import clades as cl

# fmt: off
PLOTS = (
    "barcoding", "clone_heatmap", "clone_overlap", "clone_size_check", "clone_sizes", "clones", "comparisons",
    "cross_validation", "diversity", "divisions", "fate_bias", "fate_coupling", "fate_hierarchy", "fate_probabilities",
    "forest", "lineage_tree", "mean_vs_background", "meta_clone_composition", "meta_clone_embedding",
    "rate_distribution", "rate_graph", "rate_matrix", "rates_over_time", "realisation", "sister_agreement",
    "state_graph", "trajectories",
)
# fmt: on


def analyse(adata):
    edges, listed = cl.get.state_graph(adata), adata.obs["clone"].dropna().rename_axis("cell").reset_index()
    cl.pp.call_clones(adata, listed, key_added="called")
    cl.pp.add_clones(adata, listed, key_added="listed")
    cl.pp.setup(adata, clone_key="listed")
    cl.pp.scale_factors(adata, {2: 1.5, 4: 3, 6: 12})
    cl.pp.state_graph(adata, root="HSC")
    cl.pp.state_graph(adata, edges=edges)
    cl.tl.fate_bias(adata)
    cl.tl.fate_coupling(adata, n_permutations=5)
    cl.tl.fate_hierarchy(adata, n_boot=2)
    cl.tl.meta_clones(adata, resolution=0.8)
    cl.tl.assign_meta_clones(adata)
    cl.tl.fit_rates(adata, mode="constant")
    cl.tl.bootstrap(adata, n_boot=20)
    cl.tl.compare_rates(adata, n_null=20)
    cl.tl.cross_validate(adata, n_folds=2)
    cl.tl.simulate(adata, n_trials=50, min_cells=10)
    return adata


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    adata, path = cl.datasets.simulate(n_clones=40, n_genes=20), tmp_path_factory.mktemp("backed") / "cells.h5ad"
    adata.obs["well"] = [1 + cell % 2 for cell in range(adata.n_obs)]
    adata.write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def backed(file):
    before, adata = file.read_bytes(), ad.read_h5ad(file, backed="r")
    yield analyse(adata)
    assert adata.isbacked
    adata.file.close()
    assert file.read_bytes() == before


def test_tables_equal_those_made_in_memory(backed, file, tmp_path):
    found, expected = (
        {path.name: path.read_bytes() for path in cl.io.write_csv(adata, tmp_path / name)}
        for name, adata in (("backed", backed), ("memory", analyse(ad.read_h5ad(file))))
    )
    assert {"rates.csv", "comparisons.csv", "fates.csv", "fate_hierarchy.csv", "sister_agreement.csv"} <= set(found)
    assert found == expected
    assert cl.get.clone_adata(backed).X.sum() == backed.obs["clone"].count()


@pytest.mark.parametrize("name", PLOTS)
def test_plots_are_drawn(backed, name):
    getattr(cl.pl, name)(backed)
    assert any(ax.has_data() for ax in plt.gcf().axes)


def test_results_are_saved_to_another_file(backed, tmp_path):
    backed.write_h5ad(tmp_path / "results.h5ad")
    pd.testing.assert_frame_equal(cl.get.rates(ad.read_h5ad(tmp_path / "results.h5ad")), cl.get.rates(backed))


def test_a_selection_of_cells_is_read(backed):
    late = backed[backed.obs["day"] > 2]
    assert set(cl.get.clone_sizes(late)["time"]) == {4, 6}


def test_a_step_on_a_selection_says_to_load_it(backed):
    late = backed[backed.obs["day"] > 2]
    for step in (cl.tl.fate_bias, cl.tl.meta_clones, cl.tl.fit_rates, cl.pp.setup):
        with pytest.raises(ValueError, match="selection from a backed file"):
            step(late)
    cl.tl.fate_bias(late := late.to_memory())
    assert len(cl.get.fate_bias(late))


def ranked(adata):
    cl.tl.rank_genes(adata, groupby="clone_type")
    return cl.get.ranked_genes(adata)["score"]


def averaged(adata):
    return cl.get.clone_adata(adata, values="expression").to_df()


def encoded(adata):
    pytest.importorskip("torch")
    cl.tl.encode(adata, n_latent=2)
    return adata.obsm["X_clades"]


def predicted(adata):
    pytest.importorskip("torch")
    cl.tl.predict_fate(adata, times=2, n_folds=2, width=2, n_latent=2, n_jobs=1)
    return cl.get.fate_scores(adata)


@pytest.mark.parametrize("step", [ranked, averaged, encoded, predicted])
def test_genes_left_on_disk_give_the_same_results(file, step):
    pytest.importorskip("dask")
    expected, lazy, on_disk = step(ad.read_h5ad(file)), ad.read_h5ad(file), ad.read_h5ad(file, backed="r")
    lazy.X = ad.experimental.read_elem_lazy(on_disk.file["X"], chunks=(100, -1))
    assert sparse.issparse(lazy.X._meta)
    for adata in (lazy, on_disk):
        np.testing.assert_allclose(step(adata), expected, atol=1e-5)
    on_disk.file.close()


def test_labels_left_on_disk_are_to_be_loaded():
    with pytest.raises(ValueError, match=r"adata\.obs\.to_memory"):
        cl.pp.setup(SimpleNamespace(obs={}, uns={}))  # as from `read_lazy`, whose `obs` is no DataFrame
