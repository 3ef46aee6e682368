import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from rate_experiments import EDGES, SCALE, two_groups

import clades as cl

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr:UserWarning", "ignore::UserWarning:zarr")


def swap(adata, column, a, b):
    adata.obs[column] = adata.obs[column].astype("category").cat.rename_categories({a: b, b: a})


@pytest.fixture
def fitted():
    adata = two_groups(n_clones=60)
    cl.tl.fit_rates(adata, likelihood="totals", mode="constant")
    cl.tl.bootstrap(adata, n_boot=5, n_jobs=1)
    return adata


def test_results_survive_h5ad_zarr_and_backed_mode(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "a.h5ad")
    fitted.write_zarr(tmp_path / "a.zarr")
    for again in (ad.read_h5ad(tmp_path / "a.h5ad", backed="r"), ad.read_zarr(tmp_path / "a.zarr")):
        for table in (cl.get.rates, cl.get.counts, cl.get.metrics, cl.get.convergence):
            pd.testing.assert_frame_equal(table(again), table(fitted))
        cl.tl.bootstrap(again, n_boot=5, n_jobs=1)
        pd.testing.assert_frame_equal(cl.get.rates(again), cl.get.rates(fitted))
    assert cl.get.params(again, "fit_rates")["mode"] == "constant"


def test_mudata_fits_and_reopens(fitted, tmp_path):
    obs = fitted.obs[["clone", "day", "cell_type"]]
    mdata = md.MuData({"rna": ad.AnnData(np.ones((len(obs), 1), dtype=np.float32), obs=obs.copy())})
    cl.pp.setup(mdata, clone_key="rna:clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(mdata, SCALE)
    cl.pp.state_graph(mdata, edges=EDGES)
    cl.tl.fit_rates(mdata, likelihood="totals", mode="constant")
    mdata.write(tmp_path / "a.h5mu")
    np.testing.assert_allclose(cl.get.rates(md.read_h5mu(tmp_path / "a.h5mu"))["rate"], cl.get.rates(fitted)["rate"])


def test_the_order_of_cells_and_categories_does_not_matter(fitted):
    shuffled = fitted[np.random.default_rng(0).permutation(fitted.n_obs)].copy()
    shuffled.obs["meta_clone"] = shuffled.obs["meta_clone"].cat.reorder_categories(
        shuffled.obs["meta_clone"].cat.categories[::-1]
    )
    pd.testing.assert_frame_equal(cl.get.rates(shuffled), cl.get.rates(fitted))


def test_a_subset_shows_the_whole_fit_and_says_so(fitted):
    subset = fitted[fitted.obs["type"] == "a"]
    with pytest.warns(UserWarning, match="before cells were dropped"):
        pd.testing.assert_frame_equal(cl.get.rates(subset), cl.get.rates(fitted))
    with pytest.raises(ValueError, match="dropped"):
        cl.tl.bootstrap(subset)
    cl.tl.fit_rates(subset, likelihood="totals", groupby="type")
    assert set(cl.get.rates(subset)["group"]) == {"a", "background"}
    assert "ci_low" in cl.get.rates(fitted)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: cl.pp.scale_factors(a, {2: 1, 4: 1, 6: 1}),
        lambda a: cl.pp.state_graph(a, edges=[*EDGES, ("GMP", "Ery")]),
        lambda a: cl.tl.meta_clones(a, resolution=0.1),
        lambda a: swap(a, "meta_clone", "0", "1"),
        lambda a: swap(a, "cell_type", "Neu", "Ery"),
    ],
)
def test_results_are_refused_once_their_inputs_change(fitted, change):
    change(fitted)
    with pytest.raises(ValueError, match="out of date"):
        cl.get.rates(fitted)


def test_rerunning_a_step_unchanged_keeps_results_and_refitting_drops_intervals(fitted):
    cl.pp.setup(fitted)
    cl.pp.scale_factors(fitted, SCALE)
    assert "ci_low" in cl.get.rates(fitted)
    cl.tl.fit_rates(fitted, likelihood="totals", groupby="type", key_added="by type")
    assert "ci_low" in cl.get.rates(fitted)
    cl.tl.fit_rates(fitted, likelihood="totals", groupby="type")
    assert "ci_low" not in cl.get.rates(fitted)


def test_refitting_after_relabelling_keeps_the_meta_clone_column(fitted):
    swap(fitted, "cell_type", "Neu", "Ery")
    cl.tl.fit_rates(fitted, likelihood="totals", mode="constant")
    assert set(cl.get.rates(fitted)["group"]) == {*fitted.obs["meta_clone"].dropna(), "background"}


def test_a_newer_format_is_refused(fitted):
    fitted.uns["clades"]["format_version"] = 3
    with pytest.raises(ValueError, match="newer clades"):
        cl.get.rates(fitted)


def test_what_a_plot_has_read_is_not_remembered_after_it():
    adata = cl.datasets.simulate(n_clones=20, n_genes=0)
    cl.tl.fit_rates(adata, groupby="clone_type", likelihood="totals", mode="constant")
    cl.pl.rate_matrix(adata)
    adata.obs["day"] = adata.obs["day"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="out of date"):
        cl.pl.rate_matrix(adata)
