"""The fit to single clones, as users call it."""

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import clades as cl

STEM, SCALE = "HSC/MPP 1", {2: 4.0, 4: 8.0, 6: 16.0}
RED = {(STEM, "Ery"): 0.5, (STEM, "Neu"): 0.03, STEM: 0.95, "Ery": -0.05, "Neu": -0.1}
WHITE = RED | {(STEM, "Ery"): 0.03, (STEM, "Neu"): 0.5}
KEYS = ["group", "time", "source", "target"]


def simulate(rates=None, n_clones=500, **options):
    options = {"scale_factors": SCALE, "death": 0.1, "n_genes": 0, "unbarcoded": 0} | options
    return cl.datasets.simulate(rates=rates or {"red": RED, "white": WHITE}, n_clones=n_clones, **options)


def by_clone(adata):
    return adata.obs.groupby("clone", observed=True).first()


def with_truth(adata, **options):
    table = cl.get.rates(adata, **options)
    if "0" in set(table["group"]):
        names = by_clone(adata).groupby("meta_clone", observed=True)["clone_type"].agg(lambda types: types.mode()[0])
        table["group"] = table["group"].map(dict(names.items()))
    table = table.merge(cl.get.true_rates(adata), on=KEYS, suffixes=("", "_true"))
    return table.assign(error=(table["rate"] - table["rate_true"]).abs())


def set_up_anew(obs, scale=SCALE):
    adata = ad.AnnData(obs=obs.drop(columns="meta_clone", errors="ignore"))
    cl.pp.setup(adata, time_key="day")
    cl.pp.state_graph(adata, edges=[(STEM, "Ery"), (STEM, "Neu")], terminal=["Ery", "Neu"], progenitors=STEM)
    if scale:
        cl.pp.scale_factors(adata, scale)
    return adata


@pytest.fixture(scope="module")
def analysed():
    adata = simulate()
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata)
    return adata


@pytest.fixture
def fitted(analysed):
    return analysed.copy()


def test_two_types_are_found_with_their_rates(fitted, reopen):
    adata = reopen(fitted)
    clones, table = by_clone(adata), with_truth(adata)
    assert adjusted_rand_score(clones["clone_type"], clones["meta_clone"]) > 0.5
    assert table["error"].mean() < 0.05
    assert table["rate_true"].between(table["ci_low"], table["ci_high"]).mean() > 0.9
    np.testing.assert_allclose(cl.get.meta_clones(adata)["weight"], [0.5, 0.5], atol=0.08)
    assert cl.get.convergence(adata)["founders"].iloc[-1] == pytest.approx(1000, rel=0.12)


def test_every_clone_has_memberships_that_are_as_sure_as_they_say(fitted):
    shares, clones = cl.get.memberships(fitted), by_clone(fitted)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert shares.idxmax(axis=1).to_dict() == clones["meta_clone"].to_dict()
    is_right = clones["clone_type"] == clones.groupby("meta_clone", observed=True)["clone_type"].transform(
        lambda t: t.mode()[0]
    )
    assert shares.max(axis=1).mean() == pytest.approx(is_right.mean(), abs=0.03)


@pytest.mark.parametrize("options", [{}, {"pace": 0.25}, {"cycle_stages": 5}])
def test_one_set_of_rates_is_one_type(options):
    adata = simulate({"red": RED | {(STEM, "Ery"): 0.2, (STEM, "Neu"): 0.1}}, 1500, **options)
    cl.tl.fit_rates(adata)
    assert cl.get.meta_clones(adata)["pace_spread"].item() == pytest.approx(options.get("pace", 0), abs=0.08)
    assert with_truth(adata)["error"].mean() < 0.07
    cl.tl.compare_rates(adata, n_null=39)
    assert cl.get.comparisons(adata).empty
    pval = cl.get.heterogeneity(adata).set_index("question")["pval"]
    assert pval[["fates", "types"]].min() > 0.05
    assert (pval["sizes"] < 0.05) == ("pace" in options)


def test_types_are_told_apart_and_make_the_clones_differ(fitted):
    cl.tl.compare_rates(fitted, n_null=39)
    called = cl.get.comparisons(fitted, over_time=True).query("called")
    assert set(zip(called["source"], called["target"], strict=True)) == {(STEM, "Ery"), (STEM, "Neu")}
    assert cl.get.heterogeneity(fitted).set_index("question").loc[["clones", "types"], "pval"].max() < 0.05


def test_simulated_clones_are_like_the_real_ones(fitted):
    real, made = cl.get.clone_counts(fitted, groupby="meta_clone"), cl.get.simulated_clones(fitted, 5000, rng=1)
    assert made["clone"].nunique() == 5000
    shares = [
        t.groupby(["group", "state"])["clone"].nunique() / t.groupby("group")["clone"].nunique() for t in (real, made)
    ]
    assert (shares[0] - shares[1]).abs().max() < 0.06
    sizes = [t.groupby("time")["cells"].sum() / t["clone"].nunique() for t in (real, made)]
    np.testing.assert_allclose(*sizes, rtol=0.08)


def test_division_less_death_is_growth_and_high_death_is_seen():
    adata = simulate({"red": RED}, 4000, death={STEM: 0.5})
    cl.tl.fit_rates(adata, mode="constant", n_founders=4000)
    cl.tl.bootstrap(adata)
    table = cl.get.turnover(adata)
    np.testing.assert_allclose(
        table["division"] - table["death"], cl.get.rates(adata).query("source == target")["rate"]
    )
    stem = table[table["state"] == STEM]
    assert stem["supported"].all()
    assert (stem["death_ci_low"] > 0.2).all() and (stem["death_ci_high"] > 0.45).all()
    assert not table.loc[table["state"] == "Neu", "supported"].any()


@pytest.mark.parametrize("smallest", [3, 10])
def test_dropping_small_clones_does_not_change_the_rates(smallest):
    made = simulate({"red": RED}, 4000)
    adata = made[made.obs.groupby("clone", observed=True)["day"].transform("size") >= smallest].copy()
    cl.tl.fit_rates(adata, mode="constant")
    assert with_truth(adata)["error"].mean() < 0.06
    assert cl.get.simulated_clones(adata).groupby("clone")["cells"].sum().min() == smallest


def test_rates_that_change_are_followed():
    adata = simulate({"red": RED | {(STEM, "Neu"): {0: 0.02, 6: 0.6}}}, 2000)
    cl.tl.fit_rates(adata)
    np.testing.assert_allclose(
        with_truth(adata).query("source != target == 'Neu'")["rate"], [0.21, 0.41, 0.6], rtol=0.25
    )
    cl.tl.cross_validate(adata, n_folds=3)
    scores = cl.get.cross_validation(adata).set_index("mode")
    assert scores.loc["constant", "excess"] > 2 * scores.loc["constant", "excess_se"]


def test_groups_differ_in_their_mix_or_in_their_rates():
    faster = {(STEM, "Ery"): 1.0}
    rates = {"a red": RED, "a white": WHITE, "b red": RED, "b white": WHITE, "c red": RED | faster}
    rates["c white"] = WHITE | {(STEM, "Ery"): 0.06}
    adata = simulate(rates, dict(zip(rates, [400, 400, 700, 100, 400, 400], strict=True)))
    adata.obs["mouse"] = adata.obs["clone_type"].str[0]
    cl.tl.fit_rates(adata, groupby="mouse")
    cl.tl.compare_rates(adata, against="a", n_null=19)
    assert cl.get.group_differences(adata).set_index("group1")["differ_in"].to_dict() == {"b": "mix", "c": "rates"}


def test_the_unit_of_time_changes_nothing():
    days, results = simulate(n_clones=150), []
    for unit in (1, 24):
        adata = set_up_anew(days.obs.assign(day=days.obs["day"] * unit), {t * unit: f for t, f in SCALE.items()})
        cl.tl.fit_rates(adata, groupby="clone_type")
        cl.tl.compare_rates(adata, n_null=19)
        results.append((cl.get.rates(adata)[["rate", "ci_low", "ci_high"]] * unit, cl.get.comparisons(adata)["called"]))
    pd.testing.assert_frame_equal(results[0][0], results[1][0], atol=1e-4)
    assert results[0][1].any() and results[0][1].equals(results[1][1])


def test_threads_the_order_of_cells_and_finding_meta_clones_first_change_nothing(analysed):
    adata = simulate()
    adata = adata[::-1].copy()
    cl.tl.meta_clones(adata, n_jobs=1)
    cl.tl.fit_rates(adata, n_jobs=1)
    cl.tl.bootstrap(adata, n_jobs=1)
    pd.testing.assert_frame_equal(cl.get.rates(adata), cl.get.rates(analysed))


def test_dask_gives_what_threads_give(fitted):
    distributed = pytest.importorskip("distributed")

    def tables():
        cl.tl.bootstrap(fitted, n_boot=20)
        cl.tl.compare_rates(fitted, n_null=19)
        cl.tl.cross_validate(fitted, modes="constant", n_folds=2)
        return cl.get.heterogeneity(fitted), cl.get.cross_validation(fitted)

    local = tables()
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options)
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        for one, other in zip(local, tables(), strict=True):
            pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("mode", ["smooth", "constant"])
def test_renamed_and_merged_meta_clones_are_still_the_types(fitted, mode):
    before = cl.get.rates(fitted).set_index("group")["rate"]
    fitted.obs["meta_clone"] = fitted.obs["meta_clone"].map({"0": "second", "1": "first"}).astype(str)
    cl.tl.fit_rates(fitted, mode=mode)
    np.testing.assert_allclose(
        cl.get.rates(fitted).set_index("group")["rate"]["first"], before["1"], atol=0.1 * (mode != "smooth")
    )
    fitted.obs["meta_clone"] = "all"
    cl.tl.fit_rates(fitted, mode=mode)
    cl.tl.bootstrap(fitted, n_boot=20)
    table = cl.get.rates(fitted).set_index("group")[["rate", "ci_low"]]
    np.testing.assert_allclose(table.loc["all"], table.loc["background"], rtol=1e-4)


def test_without_scale_factors_differentiation_is_absolute_and_growth_relative(analysed):
    adata = set_up_anew(analysed.obs, scale=None)
    cl.tl.fit_rates(adata, groupby="clone_type")
    table = cl.get.rates(adata).merge(cl.get.true_rates(analysed), on=KEYS, suffixes=("", "_true"))
    assert table["relative"].equals(table["source"] == table["target"])
    assert (table["rate"] - table["rate_true"])[~table["relative"]].abs().mean() < 0.06
    assert cl.get.simulated_clones(adata)["cells"].sum() == pytest.approx(adata.n_obs, rel=0.15)


def test_cells_sampled_at_the_start_mean_that_barcoding_was_earlier(analysed):
    adata = set_up_anew(analysed.obs.assign(day=analysed.obs["day"] - 2), {t - 2: f for t, f in SCALE.items()})
    cl.tl.fit_rates(adata)
    assert cl.get.rates(adata).query("source == target == @STEM")["rate"].mean() == pytest.approx(0.95, abs=0.1)


@pytest.mark.parametrize(
    ("clustering", "fitting"),
    [
        ({"resolution": 1}, {}),
        (None, {"penalties": {}}),
        (None, {"founders": "observed"}),
        (None, {"likelihood": "totals"}),
    ],
)
def test_an_argument_of_the_papers_method_selects_it(clustering, fitting):
    adata = simulate(n_clones=60)
    if clustering:
        cl.tl.meta_clones(adata, **clustering)
    cl.tl.fit_rates(adata, **fitting)
    assert cl.get.params(adata, "meta_clones")["method"] == "leiden"
    assert cl.get.params(adata, "fit_rates")["likelihood"] == "totals"
    assert not cl.get.turnover(adata)["supported"].any()


def test_clusters_fitted_by_their_clones_keep_the_null_of_the_clustering():
    adata = simulate({"red": RED | {(STEM, "Neu"): 0.3}}, 300)
    cl.tl.meta_clones(adata, method="leiden")
    cl.tl.fit_rates(adata, likelihood="clones")
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    assert cl.get.params(adata, "compare_rates")["clustered"]
    assert not cl.get.comparisons(adata)["called"].any()


def test_without_a_graph_meta_clones_propose_one_and_say_so(analysed):
    adata = ad.AnnData(obs=analysed.obs.drop(columns="meta_clone"))
    cl.pp.setup(adata)
    cl.tl.meta_clones(adata, n_types=2)
    assert cl.get.params(adata, "meta_clones")["graph"] == "proposed"
    assert set(cl.get.state_graph(adata).itertuples(index=False)) == {(STEM, "Ery"), (STEM, "Neu")}


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (cl.tl.fit_rates, {"likelihood": "clones", "penalties": {}}, "belongs to the fit to totals"),
        (cl.tl.fit_rates, {"likelihood": "clone"}, "Did you mean 'clones'"),
        (cl.tl.fit_rates, {"n_founders": 10}, "fewer than the"),
        (cl.tl.meta_clones, {"n_types": 2, "resolution": 1}, "no use for 'n_types'"),
        (cl.tl.bootstrap, {"method": "entries"}, 'likelihood="totals"'),
        (cl.tl.compare_rates, {"against": "2"}, "Unknown value of `against`"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(fitted, call, options, message):
    before = fitted.uns["clades"]
    with pytest.raises(ValueError, match=message):
        call(fitted, **options)
    assert fitted.uns["clades"] is before


def test_too_many_groups_are_refused_with_the_way_out():
    obs = pd.DataFrame({"clone": np.arange(2400) // 4, "day": [1, 2] * 1200, "state": np.arange(2400) % 41})
    adata = ad.AnnData(obs=obs.assign(guide=obs["clone"] // 3).rename(index=str))
    cl.pp.setup(adata)
    cl.pp.state_graph(adata, edges=[(0, state) for state in range(1, 41)])
    with pytest.raises(ValueError, match=r'parameters; the limit is 6,000.*likelihood="totals"'):
        cl.tl.fit_rates(adata, groupby="guide")


def test_a_graph_of_many_states_is_fitted_to_single_clones_by_default():
    rng = np.random.default_rng(5)
    rates = {("stem", f"branch {i}"): rng.uniform(0.02, 0.1) for i in range(8)} | {"stem": 1.0}
    rates |= {(f"branch {i // 7}", f"end {i}"): rng.uniform(0.03, 0.15) for i in range(56)}
    rates |= {f"branch {i}": 0.9 for i in range(8)}
    adata = cl.datasets.simulate(rates={"all": rates}, n_clones=500, n_genes=0, scale_factors={2: 4, 4: 8, 6: 12})
    cl.tl.meta_clones(adata, n_types=1)
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata, n_boot=50)
    table = cl.get.true_rates(adata).drop(columns="group").rename(columns={"rate": "truth"}).merge(cl.get.rates(adata))
    edges = table[table["source"] != table["target"]]
    assert cl.get.params(adata, "fit_rates")["likelihood"] == "clones"
    assert edges["rate"].corr(edges["truth"]) > 0.6
    assert table["truth"].between(table["ci_low"], table["ci_high"]).mean() > 0.9


def test_a_rare_type_is_found_within_a_common_one():
    adata = simulate({"red": RED, "white": WHITE}, {"red": 2900, "white": 100})
    cl.tl.meta_clones(adata)
    clones = by_clone(adata)[adata.obs.groupby("clone", observed=True).size() >= 3]
    assert clones["meta_clone"].nunique() == 2
    assert adjusted_rand_score(clones["clone_type"], clones["meta_clone"]) > 0.7


def test_three_types_are_found_where_two_would_not_pay():
    arms = {"control": {}, "drug": {"myeloid": {"GMP": 0.2}}}
    adata = cl.datasets.simulate(arms=arms, split_time=2, n_clones=200, n_genes=0)
    cl.tl.meta_clones(adata)
    assert adata.obs["meta_clone"].nunique() == 3
