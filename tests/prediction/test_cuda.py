"""Every model of expression on a GPU. Dropout draws other numbers there, so training agrees only in what it finds."""

import numpy as np
import pytest

import clades as cl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def accuracy(adata, key="default"):
    return cl.get.fate_metrics(adata, key=key).query("model == 'final' and metric == 'accuracy'")["value"].item()


@pytest.mark.parametrize("options", [{}, {"network": "gru", "n_jobs": 2}, {"use_rep": "X_umap", "n_latent": None}])
def test_fate_is_predicted_as_well_as_on_the_cpu(analysed, quick, options):
    options = {name: value for name, value in (quick | options).items() if value is not None}
    for device in ("cpu", "cuda"):
        cl.tl.predict_fate(analysed, **options, device=device, key_added=device)
    assert accuracy(analysed, "cuda") == pytest.approx(accuracy(analysed, "cpu"), abs=0.05)
    assert accuracy(analysed, "cuda") > 0.8


@pytest.mark.parametrize(("trained_on", "applied_on"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_saved_model_gives_the_same_scores_on_either_device(analysed, quick, reopen, trained_on, applied_on):
    cl.tl.predict_fate(analysed, **quick, device=trained_on)
    reference, scores = reopen(analysed), []
    for device in (trained_on, applied_on):
        cl.tl.apply_fate_model(analysed, reference=reference, device=device, key_added=device)
        scores.append(cl.get.fate_scores(analysed, key=device).select_dtypes("number"))
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_drivers_and_perturbations_are_those_of_the_cpu(analysed):
    planted, shifts = analysed.var_names[analysed.var["priming"]], cl.get.perturbation_tests(analysed)
    cl.tl.fate_drivers(analysed, n_samples=4, device="cuda")
    assert set(cl.get.fate_drivers(analysed)["gene"].drop_duplicates()[: len(planted)]) == set(planted)
    cl.tl.perturb(
        analysed, knock_out=analysed.var_names[analysed.var["primed_fate"] == 0], n_controls=19, device="cuda"
    )
    np.testing.assert_allclose(cl.get.perturbation_tests(analysed)["shift"], shifts["shift"], atol=1e-3)


def test_expression_is_encoded_and_predicted_as_well_as_on_the_cpu(analysed, quick):
    found = []
    for device in ("cpu", "cuda"):
        cl.tl.encode(analysed, n_latent=2, max_steps=400, device=device)
        cl.tl.predict_expression(analysed, **quick, device=device)
        tables = cl.get.encoder_metrics(analysed), cl.get.expression_metrics(analysed)
        found.append(np.concatenate([table.select_dtypes("float").to_numpy().ravel() for table in tables]))
    np.testing.assert_allclose(*found, rtol=0.1, atol=0.02)


def test_models_are_searched(analysed):
    cl.tl.search_models(analysed, n_trials=2, device="cuda")
    assert cl.get.model_search(analysed).select_dtypes("float").notna().all(axis=None)
