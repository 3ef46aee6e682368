"""Which clones resist a drug, and which genes foretold it."""

import numpy as np
import pytest

import clades as cl
from clades._comparing import enrichment

CULTURE = {"times": [3, 7], "death": 0.1, "unbarcoded": 0}


@pytest.fixture(autouse=True)
def small_null(monkeypatch):
    monkeypatch.setattr(enrichment, "NULL_CLONES", 15_000)


@pytest.fixture(scope="module")
def adata():
    rates = {"sensitive": {"tumour": 0.7}, "resistant": {"tumour": 0.7}}
    arms = {"control": {}, "drug": {"sensitive": {"tumour": -0.5}}}
    clones = {"sensitive": 900, "resistant": 300}
    adata = cl.datasets.simulate(rates=rates, n_clones=clones, arms=arms, n_genes=100, priming=2, **CULTURE)
    cl.tl.fit_rates(adata)
    return adata


def test_resistant_clones_are_enriched(adata, reopen):
    cl.tl.clone_enrichment(adata, reference="control")
    table = cl.get.clone_enrichment(reopen(adata)).set_index("clone")
    resists = (adata.obs.groupby("clone", observed=True)["clone_type"].first() == "resistant")[table.index]
    called = table["pval_adj"] < 0.05
    assert called[resists].mean() > 0.6
    assert called[~resists].mean() < 0.02
    assert (table["log2_ratio"][called & resists] > 0).all()
    assert -1 < table["log2_ratio"][~resists].median() <= 0
    assert table["cells"].sum() == (adata.obs["arm"] == "drug").sum()
    ax = cl.pl.clone_enrichment(adata)
    assert sum(len(points.get_offsets()) for points in ax.collections[1:]) == called.sum()


@pytest.mark.parametrize("drug", [{}, {"tumour": 0.3}])
def test_clones_that_answer_alike_are_not_called(drug):
    options = {"rates": {"all": {"tumour": 0.7}}, "n_clones": 1000, "arms": {"a": {}, "b": drug, "c": {}}}
    adata = cl.datasets.simulate(**options, **CULTURE, shares={"a": 0.5, "b": 0.3, "c": 0.1}, n_genes=0, cycle_stages=3)
    cl.tl.clone_enrichment(adata, reference="a")
    table = cl.get.clone_enrichment(adata)
    assert set(table["arm"]) == {"b", "c"}
    assert (table["pval_adj"] < 0.05).mean() < 0.005
    assert 0.01 < (table["pval"] < 0.05).mean() < 0.08


def test_enrichment_needs_arms_and_a_reference(adata):
    with pytest.raises(ValueError, match="Did you mean 'control'"):
        cl.tl.clone_enrichment(adata, reference="contrl")
    with pytest.raises(ValueError, match="has no arms"):
        cl.tl.clone_enrichment(cl.pp.arms(adata, key=None, copy=True), reference="control")


@pytest.mark.parametrize("options", [{}, {"arm": "drug"}, {"arm": "drug", "outcome": "expansion"}])
def test_genes_before_the_split_tell_the_type_and_the_outcome(adata, options):
    cl.tl.rank_genes(adata, **options)
    table = cl.get.ranked_genes(adata).query("pval_adj < 0.01")
    assert len(set(table["gene"])) >= 5
    assert adata.var["priming"][table["gene"]].mean() > 0.9
    assert len(cl.pl.violin(adata, n_genes=2).axes) == 2


def test_genes_tell_nothing_of_survival_without_the_drug(adata):
    cl.tl.rank_genes(adata, arm="control")
    assert cl.get.ranked_genes(adata)["pval_adj"].min() > 0.01
    with pytest.raises(ValueError, match="had been split"):
        cl.tl.rank_genes(adata, time=7)
    cl.tl.rank_genes(adata, time=7, arm="drug")
    assert cl.get.ranked_genes(adata).groupby("group")["n_cells"].first().sum() == (adata.obs["arm"] == "drug").sum()


def test_genes_follow_growth_under_the_drug(adata):
    cl.tl.rank_genes_by_rate(adata)
    top = cl.get.rate_genes(adata).query("arm == 'drug'")["gene"][:3]
    assert (adata.var["primed_fate"][top] == "resistant").all()


def test_survival_in_an_arm_is_predicted_from_before_the_split(adata):
    pytest.importorskip("torch")
    cl.tl.predict_fate(adata, arm="drug", use_rep="X_pca", n_folds=2, width=4, n_jobs=1)
    table = cl.get.fate_predictions(adata).query("fate == 'survived'").set_index("clone")
    survivors = adata.obs.query("arm == 'drug'")["clone"]
    assert (table["observed"] == table.index.isin(survivors)).all()
    assert (table["observed"] == (table["probability"] > 0.5)).mean() > 0.75
    assert np.isnan(adata.obsm["fate_scores"][adata.obs["day"] > 3]).all()
