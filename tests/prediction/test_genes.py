import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import clades as cl


def test_drivers_are_the_planted_genes_with_their_directions(analysed, reopen):
    table = cl.get.fate_drivers(reopen(analysed))
    assert list(table)[:4] == ["gene", "time", "fate", "importance"]
    assert len(table) == 60 * 2 * 2
    top = table.groupby("gene")["importance"].sum().nlargest(6).index
    assert analysed.var.loc[top, "priming"].all()
    effect = table[table["fate"] == "Ery/Meg"].groupby("gene")["effect"].sum()[top]
    assert ((effect > 0) == (analysed.var.loc[top, "primed_fate"] == 0)).all()


def test_drivers_follow_moved_values_and_refuse_changed_ones(analysed):
    before = cl.get.fate_drivers(analysed)
    analysed.layers["counts"] = analysed.X.copy()
    analysed.X = analysed.X.log1p()
    with pytest.raises(ValueError, match="trained on raw counts"):
        cl.tl.fate_drivers(analysed)
    analysed.X = 9 * analysed.layers["counts"][::-1]
    with pytest.raises(ValueError, match="values have changed"):
        cl.tl.fate_drivers(analysed)
    view = analysed[::-1, ::-1]
    cl.tl.fate_drivers(view, layer="counts", n_samples=4, n_jobs=1)
    pd.testing.assert_frame_equal(cl.get.fate_drivers(view).head(10), before.head(10), atol=1e-4)


def test_drivers_on_a_subset_that_lacks_a_fold(analysed):
    kept = cl.get.fate_predictions(analysed).query("fold == 1")["clone"]
    subset = analysed[analysed.obs["clone"].isin(kept)].copy()
    cl.tl.fate_drivers(subset, n_samples=1, n_jobs=1)
    assert analysed.var.loc[cl.get.fate_drivers(subset)["gene"][0], "priming"]


def test_enrichment_is_hypergeometric_and_reads_gmt_files(analysed, tmp_path):
    table = cl.get.driver_enrichment(analysed)
    assert list(table["term"]) == ["planted", "other"]
    np.testing.assert_allclose(table["pval"], [hypergeom.sf(5, 60, 6, 6), 1])
    assert table["pval_adj"][0] == pytest.approx(2 * table["pval"][0])

    high = analysed.var_names[analysed.var["primed_fate"] == 1]
    (path := tmp_path / "sets.gmt").write_text("a/b\tnote\t" + "\t".join(high) + "\r\n\n")
    cl.tl.enrich_drivers(analysed, gene_sets=path, fate="Mono $1$", n_genes=3, times=2)
    assert cl.get.driver_enrichment(analysed).loc[0, ["term", "overlap"]].tolist() == ["a/b", 3]
    with pytest.raises(FileNotFoundError):
        cl.tl.enrich_drivers(analysed, gene_sets="KEGG_2016")
    with pytest.raises(ValueError, match="No gene set holds"):
        cl.tl.enrich_drivers(analysed, gene_sets={"set": ["ENSG1"]})


def test_planted_genes_shift_fate_and_random_genes_do_not(analysed, reopen):
    analysed = reopen(analysed)
    test = cl.get.perturbation_tests(analysed).set_index("fate").loc["Ery/Meg"]
    assert test["ci_high"] < -0.2
    assert abs(test["control_shift"]) < abs(test["shift"]) / 3  # among 60 genes, some controls are planted too
    assert test["pval"] == 1 / 20
    assert test["resemblance_after"] < test["resemblance_before"]
    table = cl.get.perturbation(analysed)
    np.testing.assert_allclose(table["before"], cl.get.fate_predictions(analysed)["probability"], atol=1e-5)
    change = cl.get.perturbed_expression(analysed).query("time == 6").set_index("gene")["change"]
    by_state = change.groupby(analysed.var["marker_of"]).mean()
    assert by_state[1] < 0 < by_state[2]


def test_a_perturbation_that_changes_nothing_shifts_nothing(analysed):
    counts = analysed.X.copy()
    cl.tl.perturb(analysed, overexpress="gene_0", factor=1, fates="Ery/Meg", time=4, n_controls=2, max_clones=20)
    table = cl.get.perturbation(analysed)
    assert table["clone"].nunique() == 20
    np.testing.assert_allclose(table["shift"], 0, atol=1e-5)
    assert set(table.loc[table["observed"], "fate"]) == {"Ery/Meg"}
    assert (counts != analysed.X).nnz == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knock_out": "Gene_1"}, "Did you mean 'gene_1'"),
        ({}, "Name from 1 to"),
        ({"knock_out": "gene_1", "overexpress": ["gene_1"]}, "both"),
        ({"knock_out": "gene_1", "time": 6}, "does not read time 6"),
        ({"overexpress": "gene_1", "factor": -1}, "`factor`"),
    ],
)
def test_bad_perturbations_are_refused(analysed, options, message):
    with pytest.raises(ValueError, match=message):
        cl.tl.perturb(analysed, **options)


def test_future_expression_beats_both_plain_guesses(analysed, reopen):
    analysed = reopen(analysed)
    rmse = cl.get.expression_metrics(analysed).query("metric == 'rmse'").set_index("model")["value"]
    assert rmse["final"] < 0.9 * min(rmse["time_mean"], rmse["nearest_time"])
    logged = np.log1p(analysed.to_df()).groupby([analysed.obs["day"], analysed.obs["clone"]], observed=True).mean()
    table = cl.get.expression_predictions(analysed, genes="gene_3")
    np.testing.assert_allclose(table["observed"], logged.loc[6].loc[table["clone"], "gene_3"], atol=3e-3)
    copied = np.sqrt(((logged.loc[6] - logged.loc[4]) ** 2).mean(axis=1)).mean()
    assert rmse["nearest_time"] == pytest.approx(copied, rel=1e-4)
    assert set(cl.get.expression_metrics(analysed, by_state=True)["state"]) == {"Ery/Meg", "Mono $1$"}


def test_a_time_in_between_is_imputed_and_the_model_applies_to_new_data(experiment, quick, reopen):
    full = experiment(clone_noise=1)
    gap = (full.obs["clone"].cat.codes % 4 == 0) & (full.obs["day"] == 4)
    adata = full[~gap].copy()
    cl.tl.predict_expression(adata, time=4, **quick)
    imputed = cl.get.expression_predictions(adata).query("fold == -1")
    assert imputed["clone"].nunique() == 30
    assert imputed["observed"].isna().all()

    new = full[full.obs["clone"].isin(imputed["clone"])].copy()[:, ::-1].copy()
    cl.tl.predict_expression(new, reference=reopen(adata))
    np.testing.assert_allclose(cl.get.expression_predictions(new)["predicted"], imputed["predicted"], atol=5e-3)
    metrics = cl.get.expression_metrics(new).set_index(["metric", "model"])["value"]
    assert metrics["centred_correlation", "final"] > 0.6

    unseen = new[new.obs["day"] != 4].copy()
    cl.tl.predict_expression(unseen, reference=adata)
    assert cl.get.expression_metrics(reopen(unseen)).empty
    with pytest.raises(ValueError, match="not a prediction"):
        cl.tl.predict_expression(adata, time=4, times=[2, 4])


def test_an_encoder_needs_no_setup_and_applies_by_gene_name(analysed, reopen):
    adata = ad.AnnData(analysed.X, var=analysed.var[[]])
    assert cl.tl.encode(adata, n_latent=3, n_genes=30, max_steps=0, copy=True).obsm["X_clades"].shape == (760, 3)
    assert not adata.obsm
    cl.tl.encode(adata, n_latent=1, n_genes=30, max_steps=100)
    new = ad.AnnData(adata.X[:9, ::-1].toarray(), var=adata.var[::-1])
    cl.tl.encode(new, reference=reopen(adata))
    np.testing.assert_allclose(new.obsm["X_clades"], adata.obsm["X_clades"][:9], atol=1e-4)


def test_naming_the_encoders_embedding_keeps_the_genes(analysed, quick):
    cl.tl.encode(analysed, n_latent=3, max_steps=0)
    cl.tl.predict_fate(analysed, times=2, use_rep="X_clades", **quick)
    cl.tl.fate_drivers(analysed, n_samples=1, n_jobs=1)
    assert cl.get.params(analysed, "predict_fate")["n_latent"] == 3
    assert analysed.var.loc[cl.get.fate_drivers(analysed)["gene"][0], "priming"]
