import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import clades as cl
from clades._signatures import statistics

ROOT = "HSC/MPP 1"


def logged(adata):
    """The grouped root cells of day 2, normalised and logged."""
    obs = adata.obs
    cells = adata[(obs["cell_type"] == ROOT) & (obs["day"] == 2) & obs["clone"].notna()]
    counts = cells.X.toarray().astype(float)
    depth = counts.sum(axis=1, keepdims=True)
    return cells.obs, np.log1p(counts / depth * np.median(depth))


def by_gene(adata, **options):
    return cl.get.ranked_genes(adata, **options).set_index("gene").loc[adata.var_names]


def test_priming_genes_lead(fitted, reopen):
    cl.tl.rank_genes(fitted, groupby="clone_type")
    table = cl.get.ranked_genes(reopen(fitted), group="myeloid")
    assert set(table["gene"][:5]) == set(fitted.var.query("primed_fate == 'myeloid'").index)
    assert (table["log2_fold_change"][:5] > 1).all()
    assert (table["pval_adj"][:5] < 1e-4).all()


def test_sisters_mislead_the_cell_test_but_not_the_clone_test():
    # The second type has far larger clones, which would mislead a rank test on clone means as well.
    rates = {name: {("a", "b"): 0.1, "a": growth} for name, growth in [("small", 0.2), ("large", 1.2), ("other", 1.2)]}
    clones = {"small": 25, "large": 80, "other": 15}
    adata = cl.datasets.simulate(
        rates=rates, n_clones=clones, scale_factors={2: 1.5, 3: 1.5}, n_genes=1500, priming=0, clone_noise=0.8
    )
    for unit in ("clone", "cell"):
        cl.tl.rank_genes(adata, groupby="clone_type", unit=unit, key_added=unit)
    clone, cell = (cl.get.ranked_genes(adata, key=unit) for unit in ("clone", "cell"))
    assert (clone["pval"] < 0.05).groupby(clone["group"]).mean().max() < 0.06
    assert (clone["pval_adj"] < 0.05).sum() <= 1
    assert (cell["pval_adj"] < 0.05).sum() > 20


def test_clone_test_is_welchs_or_more_cautious(fitted):
    cl.tl.rank_genes(fitted, groupby="clone_type", groups="myeloid", reference="erythroid")
    obs, values = logged(fitted)
    means = pd.DataFrame(values).groupby([obs["clone_type"].to_numpy(), obs["clone"].to_numpy()]).mean()
    varies = (means.loc["myeloid"].std() > 0) & (means.loc["erythroid"].std() > 0)
    welch = stats.ttest_ind(*(means.loc[g, varies] for g in ("myeloid", "erythroid")), equal_var=False).statistic
    ratio = by_gene(fitted)["score"].to_numpy()[varies] / welch
    assert ratio.max() == pytest.approx(1, abs=1e-4)
    assert np.median(ratio) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_rank_sum_is_scipys(seed):
    rng = np.random.default_rng(seed)
    values, inside = rng.integers(-2, 4, (40, 12)) * (rng.random((40, 12)) < 0.5), rng.random(40) < 0.4
    pval = statistics.rank_sum(sparse.csr_array(values * 1.0), inside[None])[1][0]
    np.testing.assert_allclose(pval, stats.mannwhitneyu(values[inside], values[~inside], use_continuity=False).pvalue)


def test_cell_test_against_one_group_is_wilcoxons(fitted):
    cl.tl.rank_genes(fitted, groupby="clone_type", reference="erythroid", unit="cell")
    obs, values = logged(fitted)
    seen, myeloid = values.any(axis=0), (obs["clone_type"] == "myeloid").to_numpy()
    expected = stats.mannwhitneyu(values[myeloid][:, seen], values[~myeloid][:, seen], use_continuity=False).pvalue
    np.testing.assert_allclose(np.log(by_gene(fitted)["pval"][seen]), np.log(expected), rtol=0.02, atol=0.02)


def test_counts_logged_scaled_and_backed_data_agree(fitted, tmp_path):
    counts = fitted.X.copy()
    expected = by_gene(cl.tl.rank_genes(fitted, groupby="clone_type", groups="myeloid", copy=True))["score"]
    fitted.write_h5ad(tmp_path / "counts.h5ad")
    backed = ad.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    cl.tl.rank_genes(backed, groupby="clone_type", groups="myeloid")
    np.testing.assert_allclose(by_gene(backed)["score"], expected)
    backed.file.close()

    depth = np.asarray(counts.sum(axis=1))
    fitted.X = np.log1p(counts.toarray() / depth * np.median(depth[fitted.obs_names.isin(logged(fitted)[0].index)]))
    cl.tl.rank_genes(fitted, groupby="clone_type", groups="myeloid")
    np.testing.assert_allclose(by_gene(fitted)["score"], expected, atol=1e-4)
    scaled = fitted.X - fitted.X.mean(axis=0)
    fitted.raw, fitted.X = fitted.copy(), scaled
    cl.tl.rank_genes(fitted, groupby="clone_type", groups="myeloid")
    np.testing.assert_allclose(by_gene(fitted)["score"], expected, atol=1e-4)
    fitted.raw = None
    with pytest.raises(ValueError, match="scaled values"):
        cl.tl.rank_genes(fitted, groupby="clone_type")


def test_genes_by_rate(fitted, reopen):
    cl.tl.rank_genes_by_rate(fitted, rates=(ROOT, "Ery"))
    table = cl.get.rate_genes(reopen(fitted))
    assert set(table["gene"][:5]) == set(fitted.var.query("primed_fate == 'erythroid'").index)
    assert table["group_pval"].isna().all()  # two groups cannot show a trend


def test_regression_is_least_squares():
    rng = np.random.default_rng(0)
    values, x = rng.poisson(2, (30, 4)) * 1.0, rng.normal(size=30)
    clones = statistics.CloneMeans.of(sparse.csr_array(values), np.arange(30))
    slope, correlation, _, pval = statistics.regress(clones, np.arange(30) >= 5, x)
    for gene in range(4):
        plain = stats.linregress(x[5:], values[5:, gene])
        assert (slope[gene], correlation[gene]) == pytest.approx((plain.slope, plain.rvalue))
        assert pval[gene] >= plain.pvalue


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 3}, "No cells were sampled"),
        ({"time": [2, 4]}, "one `time`"),
        ({"state": "HSC"}, "Unknown state"),
        ({"groups": "myeloid", "reference": "myeloid"}, "two different sides"),
        ({"layer": "counts"}, "Unknown layer"),
        ({"use_raw": True}, "no `adata.raw`"),
        ({"groupby": "meta_clone"}, "cl.tl.meta_clones"),
        ({"groupby": "cell_type"}, "splits"),
    ],
)
def test_bad_arguments_are_named(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        cl.tl.rank_genes(fitted, **{"groupby": "clone_type"} | options)
