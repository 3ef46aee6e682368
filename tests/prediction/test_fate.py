import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
import torch

import clades as cl
from clades import _store
from clades._sequence.records import FatePrediction

FATES = ["Ery/Meg", "Mono $1$"]


def accuracy(adata, **key):
    return cl.get.fate_metrics(adata, **key).query("metric == 'accuracy'").set_index("model")["value"]


def test_every_clone_and_early_cell_is_scored(analysed):
    table = cl.get.fate_predictions(analysed)
    assert list(table) == ["clone", "fate", "probability", "observed", "fold"]
    np.testing.assert_allclose(table.groupby("clone")["probability"].sum(), 1, rtol=1e-5)
    real = table[table["observed"]].set_index("clone")
    assert real["fate"].to_dict() == analysed.obs.dropna(subset="clone").set_index("clone")["truth"].to_dict()
    assert accuracy(analysed)["final"] == pytest.approx((real["probability"] > 0.5).mean())
    assert accuracy(analysed)["final"] > 0.9 > 0.65 > accuracy(analysed)["shuffled"]

    scores, obs = cl.get.fate_scores(analysed), analysed.obs
    assert (scores.isna().all(axis=1) == (obs["day"] == 6)).all()
    unbarcoded = obs[obs["clone"].isna()]
    assert (unbarcoded["predicted_fate"].astype(str) == unbarcoded["truth"].astype(str)).mean() > 0.8


@pytest.mark.parametrize(("kind", "times"), [("nonlinear", [2]), ("change", [2, 4])])
def test_priming_that_ridge_cannot_see_is_found(experiment, quick, kind, times):
    adata = experiment(300, 300, priming=1.5, priming_kind=kind)
    cl.tl.predict_fate(adata, times=times, **quick)
    assert accuracy(adata)["final"] > max(accuracy(adata)["linear"] + 0.2, 0.8)
    cl.tl.fate_drivers(adata, n_samples=2, n_jobs=1)
    top = cl.get.fate_drivers(adata).groupby("gene")["importance"].sum().nlargest(6).index
    assert adata.var.loc[top, "priming"].all()


def test_private_noise_alone_gives_chance(experiment, quick):
    adata = experiment(300, 200, priming=0, clone_noise=1.2)
    cl.tl.predict_fate(adata, times=[2], **quick)
    final = cl.get.fate_metrics(adata).query("model == 'final'").set_index("metric")["value"]
    assert final["accuracy"] < 0.58
    assert final["log_loss"] < 0.73
    with pytest.warns(UserWarning, match="no better than chance"):
        cl.tl.fate_drivers(adata, n_samples=1, n_jobs=1)


def test_a_folds_model_has_seen_nothing_of_its_clones(analysed, quick):
    held_out = cl.get.fate_predictions(analysed).query("fold == 0")["clone"]
    changed = analysed.copy()
    changed.X = changed.X.multiply(np.where(changed.obs["clone"].isin(held_out), 7, 1)[:, None]).tocsr()
    cl.tl.predict_fate(changed, **quick)
    before, after = (
        [
            _store.codec.digest(_store.codec.encode(model))
            for model in _store.load(one, _store.layout.FATE_PREDICTION, FatePrediction).fold_models
        ]
        for one in (analysed, changed)
    )
    assert before[0] == after[0]
    assert before[1] != after[1]


def test_threads_dense_and_logged_input_change_nothing(analysed, quick):
    other = analysed.copy()
    other.X = np.log1p(other.X.toarray())
    state = torch.get_rng_state(), torch.get_num_threads(), np.random.get_state()[1].copy()  # noqa: NPY002
    cl.tl.predict_fate(other, **quick | {"n_jobs": 2})
    cl.tl.fate_drivers(other, n_samples=1)
    pd.testing.assert_frame_equal(cl.get.fate_predictions(other), cl.get.fate_predictions(analysed), atol=0.01)
    assert torch.equal(state[0], torch.get_rng_state())
    assert state[1] == torch.get_num_threads()
    assert (state[2] == np.random.get_state()[1]).all()  # noqa: NPY002


def test_three_fates_from_a_column_with_missing_times_in_a_mudata(experiment, quick):
    adata = experiment(150, n_fates=3, priming=2)
    number = adata.obs["clone"].cat.codes
    adata = adata[~((number % 3 == 0) & (adata.obs["day"] == 2)) & (adata.obs["day"] < 6)].copy()
    del adata.uns["clades"]
    with mudata.set_options(pull_on_update=False):
        mdata = mudata.MuData({"rna": adata})
    cl.pp.setup(mdata)
    with pytest.raises(ValueError, match="fate_time"):
        cl.tl.predict_fate(mdata, times=[2, 4], fate_key="truth")
    cl.tl.predict_fate(mdata, fate_key="truth", fate_time=28, network="gru", depth=2, blend=False, **quick)
    assert cl.get.fate_predictions(mdata).shape[0] == 3 * 150
    assert accuracy(mdata)["final"] == accuracy(mdata)["network"] > 0.85
    cl.tl.perturb(mdata, overexpress=adata.var_names[adata.var["primed_fate"] == 2], time=4, n_controls=3, n_jobs=1)
    assert cl.get.perturbation_tests(mdata).set_index("fate")["shift"].idxmax() == "Baso"
    assert cl.get.perturbed_expression(mdata).empty


def test_a_saved_model_scores_new_cells_by_gene_name(analysed, experiment, reopen):
    reference, new = reopen(analysed), analysed[::-1, ::-1].copy()
    pd.testing.assert_frame_equal(cl.get.fate_predictions(reference), cl.get.fate_predictions(analysed))
    cl.tl.apply_fate_model(new, reference=reference)
    unbarcoded = analysed.obs_names[analysed.obs["clone"].isna()]
    expected = cl.get.fate_scores(analysed).loc[unbarcoded]
    pd.testing.assert_frame_equal(cl.get.fate_scores(new, key="applied").loc[unbarcoded], expected, atol=1e-5)
    assert len(cl.get.fate_predictions(reopen(new), key="applied")) == 2 * 120

    bare = ad.AnnData(analysed[unbarcoded].X.copy(), var=analysed.var[[]])
    with pytest.raises(ValueError, match="time="):
        cl.tl.apply_fate_model(bare, reference=reference)
    cl.tl.apply_fate_model(bare, reference=reference, time=2)
    np.testing.assert_allclose(cl.get.fate_scores(bare), expected, atol=1e-5)

    fewer = bare[:, bare.var_names != analysed.var_names[~analysed.var["priming"]][0]].copy()
    with pytest.raises(ValueError, match="1 of the model's 60 genes is missing"):
        cl.tl.apply_fate_model(fewer, reference=reference, time=2)
    cl.tl.apply_fate_model(fewer, reference=reference, time=2, missing_genes="mean")
    np.testing.assert_allclose(cl.get.fate_scores(fewer), expected, atol=0.1)
    bare.X = bare.X.log1p()
    with pytest.raises(ValueError, match=r"trained on raw counts.*logged"):
        cl.tl.apply_fate_model(bare, reference=reference, time=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [2, 6]}, "not a prediction"),
        ({"times": [4], "fate_time": 4}, "not a prediction"),
        ({"times": [3]}, "No cells were sampled at time 3"),
        ({"times": []}, "`times` must name"),
        ({"fates": ["Ery/Meg", "Mon"]}, "Unknown fate 'Mon'"),
        ({"fates": "Ery/Meg"}, "from 2 to 50 fates"),
        ({"fates": [FATES[0], "HSC/MPP 1"]}, "Too few clones.*0 have 'HSC/MPP 1'"),
        ({"outcome": "survival"}, "Too few clones.*0 count as 'lost'"),
        ({"outcome": "survive"}, "Did you mean 'survival'"),
        ({"outcome": "expansion", "fates": FATES}, "go with"),
        ({"among": {"truth": "Ery/meg"}}, "Did you mean 'Ery/Meg'"),
        ({"among": {"day": 2}}, "No cell with a clone has"),
        ({"use_rep": "umap"}, "Did you mean 'X_umap'"),
        ({"use_rep": "X_nan"}, "NaN"),
        ({"layer": "counts"}, "Unknown layer"),
        ({"network": "rnn"}, "Unknown network"),
        ({"device": "cuda:99"}, "no CUDA device"),
        ({"key_added": "a/b"}, "cannot name"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(analysed, options, message):
    before = cl.get.fate_predictions(analysed)
    analysed.obsm["X_nan"] = np.full((analysed.n_obs, 2), np.nan)
    with pytest.raises(ValueError, match=message):
        cl.tl.predict_fate(analysed, **options)
    pd.testing.assert_frame_equal(cl.get.fate_predictions(analysed), before)


def test_rows_that_are_counts_are_refused(analysed):
    analysed.obs["n"] = 2
    cl.pp.setup(analysed, count_key="n")
    with pytest.raises(ValueError, match="one row for each cell"):
        cl.tl.predict_fate(analysed)


def test_search_ranks_settings_within_its_budget(analysed, quick, reopen):
    space = {"width": [4, 8], "depth": 1, "preprocessing": ["log", "normalize"]}
    cl.tl.search_models(analysed, times=[2], space=space, n_trials=3, n_jobs=2)
    table = cl.get.model_search(reopen(analysed))
    assert len(table.drop_duplicates(list(table)[:6])) == 3
    assert table["validation_loss"].is_monotonic_increasing
    assert (table["test_loss"] < np.log(2)).all()
    cl.tl.predict_fate(analysed, times=[2], **quick | table.iloc[0, :6].to_dict())
    cl.tl.search_models(analysed, task="expression", space={"width": 4}, max_seconds=0, n_jobs=1)
    assert len(cl.get.model_search(analysed)) == 1
    with pytest.raises(ValueError, match="Unknown setting"):
        cl.tl.search_models(analysed, space={"units": [3]})


def test_larry_from_day_2(larry):
    cl.pp.setup(larry)
    cl.tl.predict_fate(larry, times=[2], fates=["Neutrophil", "Monocyte"], use_rep="X_spring", n_jobs=1)
    assert cl.get.fate_predictions(larry)["clone"].nunique() == 687
    assert accuracy(larry)["final"] >= 0.67
    assert larry.obs["predicted_fate"].notna().equals(larry.obs["day"] == 2)
    with pytest.raises(ValueError, match="knows no genes"):
        cl.tl.fate_drivers(larry)


def test_larrys_published_test_cells_are_predicted_without_their_clones(larry, real_data):
    test = pd.read_csv(real_data / "larry" / "day2_test_cells.csv").query("task_b")
    larry.obs["clone"] = larry.obs["clone"].mask(lambda clone: clone.isin(clone.iloc[test["row"]]))
    cl.pp.setup(larry)
    with pytest.warns(UserWarning, match="Fewer than 5 clones have the fate"):
        cl.tl.predict_fate(larry, times=2, fates=test["dominant_fate"].unique(), use_rep="X_spring", n_folds=2)
    assert (larry.obs["predicted_fate"].iloc[test["row"]].to_numpy() == test["dominant_fate"]).mean() > 0.6


def test_nested_tags_never_span_folds(real_data, quick):
    obs = pd.read_csv(real_data / "celltag" / "biddy_clonal_cells.csv.gz", index_col="cell")
    adata = ad.AnnData(obs=obs, obsm={"X_tsne": obs[["tSNE.1", "tSNE.2"]].to_numpy()})
    cl.pp.setup(adata, clone_key="CellTag.D0", time_key="Day", state_key="CellType.Monocle")
    tags = ["CellTag.D0", "CellTag.D3", "CellTag.D13"]
    cl.tl.predict_fate(adata, times=[15, 21], tags=tags, use_rep="X_tsne", **quick)
    table = cl.get.fate_predictions(adata)
    for _, tag in table["clone"].str.split("|", expand=True).items():
        assert table["fold"][tag != "-"].groupby(tag).nunique().max() == 1


def test_a_faint_gene_that_tells_fate_is_read_where_only_the_most_variable_can_be(experiment, quick, monkeypatch):
    adata = experiment(priming=0)
    adata.X = adata.X.log1p().toarray()
    adata.X[:, 0] = 0.01 * (adata.obs["truth"] == "Ery/Meg") + np.random.default_rng(0).random(adata.n_obs) * 0.005
    monkeypatch.setattr("clades._sequence.features.FEATURE_BUDGET", 0)
    monkeypatch.setattr("clades._sequence.features.MIN_FEATURE_GENES", 5)
    cl.tl.predict_fate(adata, times=[2], n_genes=5, **quick)
    assert cl.get.fate_metrics(adata).query("model == 'final' and metric == 'accuracy'")["value"].item() > 0.8
