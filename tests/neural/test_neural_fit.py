import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import solve_ivp

import clades as cl
from clades._neural.fitting import fit_neural
from clades._neural.settings import Settings
from clades._rates import readout
from clades._rates.experiment import Experiment
from clades._rates.propagate import trajectories
from clades._store.fits import load_fit


def plain_rates(fit, group, elapsed, cells):
    """Eq. 2 from the stored arrays, without torch."""
    w = {name: array[group] for name, array in fit.weights.items() if name != "settings"}
    if "count_scale" in w:
        seen = np.arcsinh(cells / w["count_scale"].item())
    else:
        seen = (cells - cells.mean()) / np.sqrt(cells.var() + 1e-5)
    inputs = np.array([*seen, elapsed * w["time_factor"].item(), 1])
    root, growth = (
        np.append(np.logaddexp(0, inputs @ w[f"{name}_hidden"]), 1) @ w[f"{name}_output"] for name in ("edge", "growth")
    )
    return np.concatenate([root**2, growth])


def assert_weights_give_curves(fit):
    elapsed = fit.curves.knots - fit.start_time
    start = fit.model.initial * fit.model.founders.sum(axis=1, keepdims=True)
    read_out = trajectories(fit.network, fit.curves, start, fit.start_time, fit.curves.knots)
    for g in range(len(fit.groups)):
        cells = solve_ivp(
            lambda t, x, g=g: x @ fit.network.generator(plain_rates(fit, g, t, x)),
            (0, elapsed[-1]),
            start[g],
            t_eval=elapsed,
            rtol=1e-7,
        ).y.T
        rates = [plain_rates(fit, g, *point) for point in zip(elapsed, cells, strict=True)]
        np.testing.assert_allclose(fit.curves.values[g], rates, atol=5e-3)
        assert (np.abs(read_out[g] - cells).sum(axis=1) < 0.01 * cells.sum(axis=1)).all()


def test_stored_weights_give_the_stored_rates_and_counts(fitted, reopen):
    fit = load_fit(reopen(fitted), "default")[0]
    assert fit.weights["edge_hidden"].shape == (3, 4 + 2, 32)
    assert fit.weights["edge_output"].shape == (3, 32 + 1, 3)
    assert not fit.weights["time_factor"].any()
    assert Settings.from_array(fit.weights["settings"]) == Settings()
    assert len(fit.curves.knots) <= 65 and np.isin(fit.times, fit.curves.knots).all()
    assert_weights_give_curves(fit)


def test_follows_the_truth_between_samples(fitted, truth):
    table = cl.get.counts(fitted, [1, 3, 5]).set_index(["group", "time", "state"])["predicted"]
    for group in "ab":
        found = table[group].unstack()[["HSC/MPP 1", "GMP", "Neu", "Ery"]].to_numpy()
        assert readout.recovery(truth(group, [1, 3, 5]), found, axis=(0, 1)) > 90


def test_freedom_sets_how_far_the_smooth_fit_is_left(fitted):
    gaps, deviances = [], []
    for freedom in (0.02, 0.5, 3):
        cl.tl.fit_rates(fitted, mode="neural", neural={"freedom": freedom, "tolerance": 0.01})
        gaps.append((cl.get.rates(fitted)["rate"] - cl.get.rates(fitted, key="smooth")["rate"]).abs().mean())
        deviances.append(cl.get.metrics(fitted)["deviance"].sum())
    assert gaps[0] < 2e-3 and gaps == sorted(gaps)
    assert deviances[2] < deviances[1] < cl.get.metrics(fitted, key="smooth")["deviance"].sum()


def test_is_seeded_and_leaves_torch_as_it_was(fitted):
    weights = load_fit(fitted, "default")[0].weights["edge_hidden"]
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        for seed in (0, 1):
            cl.tl.fit_rates(fitted, mode="neural", rng=seed)
            assert np.array_equal(load_fit(fitted, "default")[0].weights["edge_hidden"], weights) == (seed == 0)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state) and torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"scaled": False}, {}),
        ({"samples": ("one", "two")}, {"initial": "fit"}),
        ({"per_day": 24}, {"founders": "observed"}),
        ({"days": (1, 3, 6)}, {"start_time": 1, "initial": "first_time"}),
        ({"days": (0.1, 0.2, 7)}, {"penalties": "paper"}),
        ({"days": tuple(np.arange(1, 41) / 8)}, {"shrinkage": 0}),
        ({}, {"neural": {"hidden": 4}}),
        ({}, {"neural": {"solver": "dopri5", "inputs": "layer_norm"}}),
        ({}, {"neural": {"solver": "midpoint", "time_input": False}}),
    ],
)
def test_keeps_to_the_smooth_fit_in_every_design(make, data, options):
    adata = make(**data)
    cl.tl.fit_rates(adata, mode="neural", **options)
    cl.tl.fit_rates(adata, key_added="smooth", **options | {"neural": None})
    neural, smooth = (cl.get.metrics(adata, key=key)["deviance"].sum() for key in ("default", "smooth"))
    assert neural < smooth + 5
    assert cl.get.convergence(adata)["converged"].all()


def test_time_is_read_only_where_counts_cannot_tell_the_rates():
    """One group shrinks and grows back through the same counts, so no function of them gives its growth."""
    stem = {"dips": [300, 100, 1000, 9000], "grows": [2000, 4000, 7000, 9000]}
    rows = [(group, day, "stem", n) for group, counts in stem.items() for day, n in enumerate(counts, 1)]
    rows += [("grows", day, "mature", 500 * day**2) for day in range(1, 5)]
    table = pd.DataFrame(rows, columns=["group", "time", "state", "count"])
    adata = cl.io.from_counts(table, founders=1000, scale_factors=[1] * 4)
    cl.pp.state_graph(adata, edges=[("stem", "mature")], progenitors=[])
    cl.tl.fit_rates(adata, mode="neural", founders="observed")
    fit = load_fit(adata, "default")[0]
    assert list(fit.weights["time_factor"].ravel()[:2] > 0) == [True, False]
    assert cl.get.metrics(adata)["recovery"].min() > 90
    assert_weights_give_curves(fit)


def test_a_held_out_time_has_no_say(fitted):
    experiment = replace(Experiment.of(load_fit(fitted, "default")[0]), held_out_time=4.0)
    fit = fit_neural(experiment, None, device="cpu", rng=0)
    assert (readout.expected(fit)[:, 1].sum(axis=1) > 100).all()  # the zeros that stand in for it are not fitted


def test_the_papers_recipe_learns_from_nothing(make):
    adata, deviances = make(), []
    for epochs in (1, 40):
        with pytest.warns(UserWarning, match="did not converge"):
            settings = {"recipe": "paper", "epochs": epochs, "hidden": 16, "learning_rate": 3e-3}
            cl.tl.fit_rates(adata, mode="neural", neural=settings, penalties="paper", founders="observed")
        deviances.append(cl.get.metrics(adata)["deviance"].sum())
    assert deviances[1] < deviances[0] / 10
    assert_weights_give_curves(load_fit(adata, "default")[0])


def test_adamw_stops_early_and_survives_a_wild_learning_rate(fitted, reopen):
    settings = {"optimiser": "adamw", "learning_rate": 50.0, "patience": np.int64(4), "decay_at": (2, 4)}
    cl.tl.fit_rates(fitted, mode="neural", neural=settings)
    assert cl.get.convergence(reopen(fitted))["iterations"].max() < 10
    np.testing.assert_allclose(cl.get.rates(fitted)["rate"], cl.get.rates(fitted, key="smooth")["rate"], atol=0.02)


def test_later_steps_do_not_load_the_networks(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    script = (
        "import sys, anndata, clades as cl; adata = anndata.read_h5ad(sys.argv[1]); cl.get.counts(adata, 3);"
        "cl.tl.simulate(adata, n_trials=20, n_jobs=1); assert len(cl.get.fates(adata)) == 12;"
        "assert 'clades._neural' not in sys.modules and 'torchdiffeq' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "fit.h5ad"], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neural": {"hiden": 8}}, "Did you mean 'hidden'"),
        ({"neural": "authors"}, "Unknown neural recipe"),
        ({"neural": {"hidden": 0}}, "`hidden` must be a whole number"),
        ({"neural": {"freedom": -1}}, "'freedom' must be a number above zero"),
        ({"neural": {"solver": "rk45"}}, "Did you mean 'rk4'"),
        ({"neural": {"learning_rate": 0.1}}, "Only AdamW uses 'learning_rate'"),
        ({"neural": {"rtol": 0.1}}, "Only adaptive solvers use 'rtol'"),
        ({"neural": {"start": "random"}}, "only refine the smooth fit"),
        ({"device": "gpu"}, "`device` must be"),
    ],
)
def test_bad_settings_are_named_and_change_nothing(fitted, options, message):
    before = cl.get.rates(fitted)
    with pytest.raises(ValueError, match=message):
        cl.tl.fit_rates(fitted, mode="neural", **options)
    pd.testing.assert_frame_equal(cl.get.rates(fitted), before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize(
    "neural", [None, {"recipe": "paper", "epochs": 5}, {"recipe": "paper", "epochs": 5, "adjoint": True}]
)
@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_cuda_agrees_with_the_cpu(fitted, neural):
    for device in ("cpu", "cuda"):
        cl.tl.fit_rates(fitted, mode="neural", neural=neural, device=device, key_added=device)
    np.testing.assert_allclose(*(cl.get.rates(fitted, key=key)["rate"] for key in ("cpu", "cuda")), atol=1e-4)


def test_training_refines_the_smooth_fit_of_the_authors_cord_blood_tables(real_data):
    scale = {3: 4.9054, 10: 530.5978, 17: 508.6567}
    adata = cl.io.read_clades(real_data / "clades_tables" / "cord_blood", scale_factors=scale)
    cl.tl.fit_rates(adata, likelihood="totals", key_added="smooth")
    cl.tl.fit_rates(adata, mode="neural", neural={"tolerance": 1e9}, key_added="untrained")  # no step gains that much
    cl.tl.fit_rates(adata, mode="neural")
    trained, *others = (cl.get.metrics(adata, key=key)["deviance"].sum() for key in ("default", "untrained", "smooth"))
    assert trained < 0.9 * min(others)
    assert cl.get.rates(adata)["rate"].corr(cl.get.rates(adata, key="smooth")["rate"]) > 0.97
