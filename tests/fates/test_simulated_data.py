import numpy as np
import pandas as pd
import pytest

import clades as cl


def test_demo_is_ready_to_fit_and_survives_saving(reopen):
    adata = reopen(cl.datasets.simulate())
    assert list(adata.obs) == ["clone", "day", "cell_type", "clone_type"]
    assert adata.obs["clone"].isna().mean() == pytest.approx(0.25, abs=0.07)
    assert adata.obsm["X_umap"].shape == (adata.n_obs, 2)
    assert adata.var["priming"].sum() == 12
    cl.tl.fit_rates(adata, groupby="clone_type", mode="constant")
    both = cl.get.rates(adata).merge(cl.get.true_rates(adata), on=["group", "time", "source", "target"])
    assert (both["rate_x"] - both["rate_y"]).abs().mean() < 0.15


def test_a_seed_fixes_the_cells():
    first, same, other = (cl.datasets.simulate(n_clones=10, n_genes=0, rng=seed).obs for seed in (1, 1, 2))
    assert first.equals(same)
    assert not first.equals(other)


@pytest.mark.parametrize("growth", [0.5, 3.0])  # every cell followed; only sequenced lines followed
def test_counts_follow_varying_rates_and_scale_factors(growth):
    rates = {"x": {("a", "b"): {0: 0.0, 4: 0.4}, "a": growth, "b": lambda time: growth}}
    scale = {time: np.exp(growth * time) / 2 for time in (2, 4)}
    adata = cl.datasets.simulate(rates=rates, n_clones=8000, scale_factors=scale, unbarcoded=0, n_genes=0)
    still_a = np.exp(-0.05 * np.array([2, 4]) ** 2)
    counts = pd.crosstab(adata.obs["day"], adata.obs["cell_type"]) / 8000
    np.testing.assert_allclose(counts, 2 * np.column_stack([still_a, 1 - still_a]), rtol=0.08)
    assert cl.get.true_rates(adata, 1)["rate"].tolist() == pytest.approx([0.1, growth, growth])


def test_rates_can_be_random_or_a_table():
    adata = cl.datasets.simulate(edges=[(1, 2), (2, 1), (2, 3)], n_clones={"p": 20, "q": 30}, n_genes=0)
    truth = cl.get.true_rates(adata)
    assert set(truth["group"]) == {"p", "q"}
    again = cl.datasets.simulate(rates=truth, n_clones=10, n_genes=0)
    pd.testing.assert_frame_equal(cl.get.true_rates(again), truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": {("a", "b"): 1}}, "by clone type"),
        ({"rates": {"x": {("a", "b"): -1}}}, "negative"),
        ({"rates": {"x": {("a", "b"): 1, "c": 1}}}, "Unknown state 'c'"),
        ({"rates": {"x": {("b", "a"): 1}}, "edges": [("a", "b")]}, "`edges` lacks"),
        ({"edges": [("a", "b"), ("c", "d")]}, "No path"),
        ({"scale_factors": {2: 1}, "times": [2, 4]}, "time 4"),
        ({"scale_factors": 1, "times": [2, 40]}, "limit"),
        ({"times": [-1, 2]}, "start_time"),
        ({"n_clones": {"erithroid": 5}}, "Did you mean"),
        ({"death": -1}, "`death`"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cl.datasets.simulate(**options)
