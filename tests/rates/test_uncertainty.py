import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from rate_experiments import EDGES, RATES, cells, prepared, two_groups, vector

import clades as cl
from clades._rates import bootstrap

FASTER = RATES * [1, 3, 1, 1, 1, 1, 1]


def analysed(adata, groupby="type", mode="constant", **options):
    cl.tl.fit_rates(adata, likelihood="totals", groupby=groupby, mode=mode)
    cl.tl.bootstrap(adata, n_boot=50, n_jobs=1, **options)
    return adata


def width(adata, group="a"):
    table = cl.get.rates(adata)
    return vector(table, group, "ci_high") - vector(table, group, "ci_low")


@pytest.fixture(scope="module")
def compared():
    adata = analysed(two_groups(FASTER, n_clones=600))
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    return adata


def test_intervals_cover_and_equal_groups_are_not_called():
    covered, called = [], []
    for seed in range(8):
        adata = analysed(two_groups(n_clones=200, rng=seed, **({"scale": None} if seed % 4 == 3 else {})))
        table, absolute = cl.get.rates(adata), slice(3 if seed % 4 == 3 else None)
        for group in "ab":
            covered += list(
                ((vector(table, group, "ci_low") <= RATES) & (vector(table, group, "ci_high") >= RATES))[absolute]
            )
        cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
        called.append((cl.get.comparisons(adata)["pval_adj"] < 0.05).mean())
    assert np.mean(covered) >= 0.87
    assert np.mean(called) <= 0.05


def test_a_real_difference_is_found_with_a_p_below_one_over_the_draws(compared, reopen):
    adata = reopen(compared)
    table = cl.get.comparisons(adata).query("time == 4").set_index(["source", "target"])
    found = table.loc[("HSC/MPP 1", "Ery")]
    assert found["pval_adj"] < 1e-2 and found["pval"] < 1e-3
    assert found["ci_low"] < -0.3 < found["ci_high"] < 0
    assert list(table.index[table["called"]]) == [("HSC/MPP 1", "Ery")]
    assert cl.get.heterogeneity(adata).set_index("question").loc["groups", "pval"] == 0.001


def test_each_group_against_the_background(compared):
    adata = cl.tl.compare_rates(compared, against="background", times=3, n_null=19, n_jobs=1, copy=True)
    table = cl.get.comparisons(adata)
    assert table[["group1", "group2", "time"]].drop_duplicates().to_numpy().tolist() == [
        ["a", "background", 3],
        ["b", "background", 3],
    ]


def test_meta_clones_of_one_population_are_not_called():
    adata = analysed(prepared(cells(n_clones=300)), "meta_clone")
    cl.tl.compare_rates(adata, n_null=20, n_jobs=1)
    assert (cl.get.comparisons(adata)["pval_adj"] < 0.05).mean() <= 0.02
    assert (cl.get.heterogeneity(adata)["pval"] > 0.05).all()
    cl.tl.compare_rates(adata, clustered=False, n_null=19, n_jobs=1)
    assert (cl.get.comparisons(adata)["pval_adj"] < 0.05).mean() > 0.05


def test_hidden_lineages_are_more_than_chance():
    erythroid, myeloid = RATES * [0.1, 4, 1, 1, 1, 1, 1], RATES * [2, 0.1, 1, 1, 1, 1, 1]
    adata = analysed(prepared(cells(erythroid, type="a"), cells(myeloid, rng=1, type="b")))
    cl.tl.compare_rates(adata, n_null=49, n_jobs=1)
    assert cl.get.heterogeneity(adata).set_index("question").loc["clones", "pval"] < 0.05


def test_an_undetermined_rate_gets_a_wide_interval():
    adata = two_groups()
    cl.pp.state_graph(adata, edges=[*EDGES, ("Neu", "Aged")], unobserved=["Aged"])
    table = cl.get.rates(analysed(adata), 4).query("group == 'a' and source == target").set_index("source")
    spans = table["ci_high"] - table["ci_low"]
    assert spans["Aged"] > 4 * spans["HSC/MPP 1"]


def test_variation_between_mice_is_not_mistaken_for_a_difference():
    speeds = {"a": (0.5, 1, 2), "b": (1, 2, 4)}
    tables = [
        cells(
            RATES * [1, speed, 1, 1, 1, 1, 1],
            500,
            rng=int(10 * speed) + ord(group),
            type=group,
            mouse=f"{group}{speed}",
        )
        for group in speeds
        for speed in speeds[group]
    ]
    adata = analysed(prepared(*tables))
    by_clone = width(adata)
    cl.tl.compare_rates(adata, replicate_key="mouse", n_null=19, n_jobs=1)
    assert width(adata)[1] > 2 * by_clone[1]
    assert (cl.get.comparisons(adata)["pval_adj"] > 0.05).all()
    assert cl.get.heterogeneity(adata).set_index("question").loc["groups", "pval"] > 0.05
    with pytest.raises(ValueError, match="single replicate"):
        cl.tl.bootstrap(adata, replicate_key="type")


def test_group_totals_resample_entries():
    totals = cells(type="a").groupby(["type", "day", "cell_type"]).size().reset_index(name="count")
    adata = cl.io.from_counts(
        totals.rename(columns={"type": "group"}), founders={"a": 300}, scale_factors={2: 1.5, 4: 3, 6: 8}
    )
    cl.pp.state_graph(adata, edges=EDGES)
    assert (width(analysed(adata, "meta_clone")) > 0).all()
    assert cl.get.params(adata, "bootstrap")["method"] == "entries"
    with pytest.raises(ValueError, match="no clones to resample"):
        cl.tl.bootstrap(adata, method="clones")


@pytest.mark.filterwarnings("ignore")  # raised as an error inside Dask's event loop, a warning would hang the run
def test_processes_and_a_dask_cluster_give_the_local_result(compared):
    distributed = pytest.importorskip("dask.distributed")

    def results(**options):
        adata = cl.tl.bootstrap(compared, n_boot=50, copy=True, **options)
        cl.tl.compare_rates(adata, n_null=19, **options)
        cl.tl.simulate(adata, n_trials=100, **options)
        return pd.concat([cl.get.rates(adata), cl.get.comparisons(adata), cl.get.fates(adata)])

    local = results(n_jobs=1)
    pd.testing.assert_frame_equal(results(n_jobs=2), local, check_exact=True)
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as stream:
            on_cluster = results()
        assert stream.data
    pd.testing.assert_frame_equal(on_cluster, local, check_exact=True)


def test_failures_are_counted_and_an_interrupt_changes_nothing(compared, monkeypatch):
    refit = bootstrap.Refitter.__call__
    monkeypatch.setattr(bootstrap.Refitter, "__call__", lambda *args: [None, None, *refit(*args)[2:]])
    with pytest.warns(UserWarning, match="2 of 10 replicates"):
        adata = cl.tl.bootstrap(compared, n_boot=10, n_jobs=1, copy=True)
    assert cl.get.convergence(adata).loc[0, ["replicates", "failed_replicates"]].tolist() == [8, 2]

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.undo()
    cl.tl.fit_rates(adata, likelihood="totals", groupby="type")
    before = copy.deepcopy(dict(adata.uns))
    monkeypatch.setattr("clades.tl._compare_rates.overall_tests", interrupt)
    monkeypatch.setitem(cl.tl.bootstrap.__kwdefaults__, "n_boot", 5)
    with pytest.raises(KeyboardInterrupt):
        cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    np.testing.assert_equal(dict(adata.uns), before)


def test_cross_validation_sees_changing_rates_and_a_needed_edge():
    wave = np.eye(7)[3] * 0.7
    adata = prepared(cells([RATES + wave, RATES - wave], 1500, type="a"))
    cl.tl.cross_validate(adata, groupby="type", n_folds=3, n_jobs=1)
    table = cl.get.cross_validation(adata)
    assert table["mode"].tolist() == ["smooth", "constant"]
    assert [label.get_text() for label in cl.pl.cross_validation(adata).get_yticklabels()] == ["smooth", "constant"]

    adata, chain = two_groups(FASTER, 1000), [("HSC/MPP 1", "GMP"), ("GMP", "Neu"), ("Neu", "Ery")]
    cl.tl.cross_validate(adata, modes="constant", graphs={"chain": chain}, hold_out="time", groupby="type", n_jobs=1)
    assert cl.get.cross_validation(adata)["graph"].tolist() == ["current", "chain"]
    assert cl.get.cross_validation(adata)["recovery"].iloc[0] > 90


def test_plots_draw_the_stored_intervals_and_calls(compared):
    row = cl.get.rates(compared, 6).query("group == 'b' and target == 'Ery' and source != 'Ery'").iloc[0]
    forest = cl.pl.forest(compared, "HSC/MPP 1", "Ery")
    assert list(forest.lines[2].get_xdata()) == [row["ci_low"], row["ci_high"]]
    histogram = cl.pl.rate_distribution(compared, "HSC/MPP 1", "Ery", groups="b")
    assert [line.get_xdata()[0] for line in histogram.lines] == [row["rate"], row["ci_low"], row["ci_high"]]
    drawn = cl.pl.comparisons(compared, time=4).collections[1].get_array().compressed()
    np.testing.assert_allclose(drawn, cl.get.comparisons(compared).query("time == 4 and pval_adj < 0.05")["difference"])
    with pytest.raises(ValueError, match="no edge from 'Neu' to 'Ery'"):
        cl.pl.forest(compared, "Neu", "Ery")


def test_a_short_bootstrap_in_threads_equals_one_on_a_single_core(compared):
    draws = [cl.get.rates(cl.tl.bootstrap(compared, n_boot=160, n_jobs=n_jobs, copy=True)) for n_jobs in (None, 1)]
    pd.testing.assert_frame_equal(*draws, check_exact=True)
