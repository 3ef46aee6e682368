import copy

import numpy as np
import pandas as pd
import pytest
from rate_experiments import EDGES, RATES, SCALE, cells, prepared, two_groups, vector

import clades as cl

OTHER = RATES * [0.4, 3, 1, 1, 1, 1, 1]
ERROR = {"constant": 0.05, "smooth": 0.08}  # mean absolute error of rates, with or without scale factors


@pytest.mark.parametrize(("mode", "error"), ERROR.items())
def test_known_rates_are_recovered(mode, error):
    adata = two_groups(OTHER, n_clones=1500)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode=mode)
    table = cl.get.rates(adata)
    assert np.abs(np.array([vector(table, "a") - RATES, vector(table, "b") - OTHER])).mean() < error
    assert set(table["group"]) == {"a", "b", "background"}
    assert cl.get.convergence(adata)["converged"].all()
    assert (cl.get.metrics(adata)["recovery"] > 85).all()


def test_smooth_mode_follows_a_falling_rate():
    adata = prepared(cells([RATES + np.eye(7)[3] * 0.5, RATES - np.eye(7)[3] * 0.5], 2000, type="a"))
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type")
    table = cl.get.rates(adata, times=[1.5, 4.5])
    assert vector(table, "a", time=1.5)[3] - vector(table, "a", time=4.5)[3] == pytest.approx(0.5, abs=0.2)


def test_counts_are_cells_in_the_culture():
    adata = two_groups(n_clones=50)
    adata.obs.loc[adata.obs_names[::5], "clone"] = "Clone_nan"
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", founders="observed")
    table = cl.get.counts(adata, times=[0, "Day4", 5]).set_index(["group", "time", "state"]).sort_index()
    barcoded = adata.obs.query("clone != 'Clone_nan' and type == 'a'")
    assert table.loc[("a", 4, "GMP"), "observed"] == 3 * len(barcoded.query("day == 4 and cell_type == 'GMP'"))
    assert table.loc[("background", 4), "observed"].sum() == 3 * (adata.obs["day"] == 4).sum()
    assert table.loc[("a", 0, "HSC/MPP 1"), "predicted"] == pytest.approx(barcoded["clone"].nunique())
    assert table.loc[("a", 5), "observed"].isna().all()
    with pytest.raises(ValueError, match="from 0 to 6"):
        cl.get.rates(adata, times=7)


def test_fitted_founders_remove_the_bias_of_sparse_sampling():
    scale = {2: 20, 4: 80, 6: 300}
    adata, error = prepared(cells(n_clones=6000, scale=scale, type="a"), scale=scale), {}
    for founders in ("fit", "observed"):
        cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode="constant", founders=founders)
        error[founders] = vector(cl.get.rates(adata), "a")[3] - RATES[3]
    assert abs(error["fit"]) < 0.1 < error["observed"]


@pytest.mark.parametrize(("mode", "error"), ERROR.items())
def test_without_scale_factors_differentiation_is_right_and_growth_is_relative(mode, error):
    depth = {2: 1.2, 4: 12, 6: 5}
    adata = prepared(cells(RATES, 2500, depth, type="a"), cells(OTHER, 2500, depth, rng=1, type="b"), scale=None)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode=mode)
    table = cl.get.rates(adata)
    assert np.abs(vector(table, "a") - RATES)[:3].mean() < error
    if mode == "constant":
        assert vector(table, "a")[3] - vector(table, "a")[5] == pytest.approx(1.0, abs=0.25)
    else:  # free depths and changing rates leave that gap to the prior, and the intervals must show it
        bounds = cl.get.rates(cl.tl.bootstrap(adata, n_boot=50, n_jobs=1, copy=True))
        assert ((vector(bounds, "a", "ci_low") < RATES) & (vector(bounds, "a", "ci_high") > RATES))[:3].all()
    assert (table["relative"] == (table["source"] == table["target"])).all()
    counts = cl.get.counts(adata).query("group == 'background'").groupby("time")[["observed", "predicted"]].sum()
    np.testing.assert_allclose(counts["observed"], adata.obs["day"].value_counts().sort_index())
    np.testing.assert_allclose(counts["predicted"], counts["observed"], rtol=0.01)


@pytest.mark.parametrize("scaled", [True, False])
def test_samples_have_their_own_times_and_scale_factors(scaled):
    scales = {"x": SCALE, "y": {3: 10.0, 6: 2.0}}
    tables = [cells(RATES, 1200, scale, rng=i, type="a").assign(mouse=m) for i, (m, scale) in enumerate(scales.items())]
    adata = prepared(*tables, scale=scales if scaled else None, sample_key="mouse")
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode="constant")
    assert np.abs(vector(cl.get.rates(adata), "a") - RATES)[: 7 if scaled else 3].mean() < 0.06
    metrics = cl.get.metrics(adata).query("group == 'a'")
    assert list(zip(metrics["sample"], metrics["time"], strict=True)) == [
        ("x", 2),
        ("y", 3),
        ("x", 4),
        ("x", 6),
        ("y", 6),
    ]
    assert (metrics["recovery"] > 90).all()


def test_founders_can_start_outside_the_root():
    adata = prepared(cells(n_clones=3000, initial=(0.5, 0.5, 0, 0), type="a"))
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode="constant", initial="fit")
    start = cl.get.counts(adata, 0).query("group == 'a'").set_index("state")["predicted"]
    assert start["GMP"] / start.sum() == pytest.approx(0.5, abs=0.15)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", initial="first_time")
    start = cl.get.counts(adata, 0).query("group == 'a'").set_index("state")["predicted"]
    first = adata.obs.query("day == 2")["cell_type"].value_counts(normalize=True)
    np.testing.assert_allclose(start[first.index] / start.sum(), first)


def test_cells_without_a_state_still_count_towards_the_culture():
    table = cells(n_clones=2000, type="a")
    table.loc[(table["day"] == 6) & (table.index % 2 == 0), "cell_type"] = None
    adata = prepared(table)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type", mode="constant")
    assert np.abs(vector(cl.get.rates(adata), "a") - RATES).mean() < 0.05


def test_strengths_that_the_user_sets_are_obeyed():
    adata, gap = two_groups(RATES * [0.7, 3, 1, 1.1, 1, 1, 1]), {}
    for shrinkage in (0, 1e6):
        cl.tl.fit_rates(adata, likelihood="totals", groupby="type", shrinkage=shrinkage, smoothing=1e8)
        table = cl.get.rates(adata)
        gap[shrinkage] = np.abs(vector(table, "a") - vector(table, "b")).max()
        np.testing.assert_allclose(vector(table, "a", time=2), vector(table, "a", time=6), atol=0.01, rtol=0.02)
    assert gap[1e6] < 0.05 < 0.2 < gap[0]


def test_rates_on_few_or_absent_cells_are_unsupported():
    table = cells(type="a")
    adata = prepared(table.drop(table.query("day == 2 and cell_type == 'Neu'").index[3:]))
    cl.pp.state_graph(adata, edges=EDGES, absent=[("Ery", 2)])
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type")
    unsupported = cl.get.rates(adata).query("group == 'a' and not supported")
    assert sorted(zip(unsupported["source"], unsupported["time"], strict=True)) == [("Ery", 2), ("Neu", 2)]


def test_failure_to_converge_is_recorded_and_announced():
    adata = two_groups(OTHER)
    with pytest.warns(UserWarning, match="did not converge"):
        cl.tl.fit_rates(adata, likelihood="totals", groupby="type", max_iterations=1, smoothing=1, shrinkage=1)
    assert not cl.get.convergence(adata)["converged"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "cell_type"}, "splits .* clones"),
        ({"groupby": "Type"}, "Did you mean 'type'"),
        ({"mode": "dynamic"}, "Unknown mode"),
        ({"start_time": 3}, "before `start_time`"),
        ({"start_time": 2}, "outside the root"),
        ({"penalties": {"l0": 1}}, "Unknown penalty"),
        ({"shrinkage": -1}, "zero or more"),
        ({"key_added": "a/b"}, "cannot name"),
    ],
)
def test_bad_options_change_nothing(options, message):
    adata = two_groups(n_clones=60)
    obs, uns = adata.obs.copy(), copy.deepcopy(adata.uns)
    with pytest.raises(ValueError, match=message):
        cl.tl.fit_rates(adata, likelihood="totals", **options)
    pd.testing.assert_frame_equal(adata.obs, obs)
    np.testing.assert_equal(dict(adata.uns), dict(uns))


def test_one_time_point_is_refused():
    adata = two_groups(n_clones=30)
    with pytest.raises(ValueError, match="at least two times"):
        cl.tl.fit_rates(adata[adata.obs["day"] == 6].copy(), likelihood="totals", groupby="type")


def test_larry_fits_and_mature_cells_come_from_differentiation(larry):
    cl.pp.setup(larry)
    cl.pp.scale_factors(larry, {2: 1.0808, 4: 3.1616, 6: 8.7108})
    cl.pp.state_graph(larry, edges=[("undiff", s) for s in larry.obs["cell_type"].cat.categories if s != "undiff"])
    cl.tl.fit_rates(larry, likelihood="totals")
    assert cl.get.metrics(larry).query("cells > 500")["recovery"].min() > 90
    monocytes = cl.get.rates(larry, 4).query("target == 'Monocyte' and supported and group != 'background'")
    assert monocytes.query("source == 'undiff'")["rate"].median() > 0.01
    assert monocytes.query("source == 'Monocyte'")["rate"].median() < 0.7
    one_thread = cl.tl.fit_rates(larry, likelihood="totals", n_jobs=1, copy=True)
    pd.testing.assert_frame_equal(cl.get.rates(one_thread), cl.get.rates(larry))


@pytest.mark.parametrize("scale", [{2: 1.0808, 4: 3.1616, 6: 8.7108}, None])
def test_larry_ends_in_no_poor_local_optimum(larry, scale):
    cl.pp.setup(larry, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.state_graph(larry, edges=[("undiff", s) for s in larry.obs["cell_type"].cat.categories if s != "undiff"])
    if scale:
        cl.pp.scale_factors(larry, scale)
    for seed in range(3):
        cl.tl.meta_clones(larry, method="leiden", rng=seed)
        cl.tl.fit_rates(larry, likelihood="totals")
        # A group whose basophils expand from a trickle leaves over 40, in 33 counts.
        assert cl.get.metrics(larry).groupby("group", observed=True)["deviance"].sum().max() < 30
