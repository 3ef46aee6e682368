import numpy as np
import pandas as pd
import pytest
import torch

import clades as cl
from clades._store.fits import load_fit


def test_intervals_are_as_wide_as_the_smooth_modes_even_without_data(fitted, reopen):
    adata = reopen(fitted)
    for key in ("default", "smooth"):
        cl.tl.bootstrap(adata, n_boot=20, n_jobs=1, key=key)
    fit, draws = load_fit(adata, "default")
    assert draws.curves.values.shape == (20, *fit.curves.values.shape)
    np.testing.assert_array_equal(draws.curves.knots, fit.curves.knots)
    neural, smooth = (cl.get.rates(adata, key=key).eval("width = ci_high - ci_low") for key in ("default", "smooth"))
    ratio = neural["width"] / smooth["width"]
    assert (~neural["supported"]).any()
    assert ratio[~neural["supported"]].min() > 0.8 and 0.8 < ratio.median() < 1.25


@pytest.mark.parametrize("method", ["clones", "entries"])
def test_replicates_repeat_for_one_seed(fitted, method):
    tables = [cl.get.rates(cl.tl.bootstrap(fitted, n_boot=3, method=method, rng=s, copy=True)) for s in (0, 0, 1)]
    pd.testing.assert_frame_equal(tables[0], tables[1], check_exact=True)
    assert not tables[0].equals(tables[2])


def test_replicates_use_the_fits_settings_and_failures_are_not_kept(make):
    adata = make()
    with pytest.warns(UserWarning, match="did not converge"):
        cl.tl.fit_rates(adata, mode="neural", neural={"recipe": "paper", "epochs": 2})
    with pytest.raises(RuntimeError, match="3 of 3 replicates did not converge"):
        cl.tl.bootstrap(adata, n_boot=3)


def test_comparisons_find_the_edge_that_one_group_lacks(fitted):
    cl.tl.bootstrap(fitted, n_boot=25, n_jobs=1)
    cl.tl.compare_rates(fitted, clustered=False, n_null=20, n_jobs=1)
    table = cl.get.comparisons(fitted).query("time == 4").set_index(["source", "target"])
    assert table.loc[("HSC/MPP 1", "Ery"), "ci_low"] > 0
    assert table.loc[("GMP", "Neu"), "ci_low"] < 0 < table.loc[("GMP", "Neu"), "ci_high"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_replicates_on_cuda_agree_with_the_cpu(fitted, n_jobs):
    ends = []
    for device in ("cpu", "cuda"):
        cl.tl.bootstrap(fitted, n_boot=30, device=device, n_jobs=n_jobs)
        ends.append(cl.get.rates(fitted)[["ci_low", "ci_high"]])
    np.testing.assert_allclose(*ends, atol=1e-3)
