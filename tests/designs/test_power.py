from dataclasses import replace

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import clades as cl
from clades._comparing.compare import Calling
from clades._planning.pilot import Effect, evidence
from clades._planning.power import Experiments
from clades._store.fits import stored_fit

RATES = {"stem": 0.9, ("stem", "red"): 0.25, ("stem", "white"): 0.1}
SCALE = {2: 8, 4: 15, 6: 40}


def experiment(rates, founders, depth=1, **options):
    scale = {day: factor / depth for day, factor in SCALE.items()}
    return cl.datasets.simulate(rates=rates, n_clones=founders, scale_factors=scale, n_genes=0, unbarcoded=0, **options)


@pytest.fixture(scope="module")
def pilot():
    adata = experiment({"control": RATES}, 1000)
    cl.tl.fit_rates(adata)
    cl.tl.power(adata, "stem", "red", ratio=1.5, depths=[0.25, 1, 3])
    return adata


def test_power_rises_with_clones_and_passes_the_wanted_one_where_it_says(pilot):
    table, needed = cl.get.power(pilot), cl.get.clones_needed(pilot).set_index("depth")
    assert needed["founders"].is_monotonic_decreasing
    for depth, rows in table.groupby("depth"):
        assert rows["power"].is_monotonic_increasing and rows["power"].iloc[0] < 0.5 and rows["power"].iloc[-1] > 0.99
        assert ((rows["power"] >= 0.8) == (rows["n_clones"] >= needed.loc[depth, "n_clones"])).all()


@pytest.mark.parametrize("depth", [0.25, 3])
def test_founders_and_cells_are_those_of_an_experiment_at_that_depth(pilot, depth):
    row = cl.get.power(pilot).query("depth == @depth").iloc[-1]
    halfway = experiment({"all": RATES | {("stem", "red"): 0.31}}, int(row["founders"]), depth, rng=1)
    assert halfway.obs["clone"].nunique() == pytest.approx(row["n_clones"], rel=0.12)
    assert halfway.n_obs == pytest.approx(row["cells"], rel=0.15)


def test_growth_of_a_pure_birth_process_has_about_the_power_of_its_closed_form():
    adata = cl.datasets.simulate(rates={"all": {"cell": 0.5}}, n_clones=300, scale_factors={3: 1}, n_genes=0)
    cl.tl.fit_rates(adata, mode="constant")
    fit, rng = stored_fit(adata, "default"), np.random.default_rng(0)
    true = replace(fit.model, growth=0 * fit.model.growth + 0.5, death=0 * fit.model.death, spread=0 * fit.model.spread)
    found = evidence(replace(fit, models=[true]), 0, Effect(0, 0.1), 1, rng)
    needed = Experiments(found, 0, Calling(0.05, 1, 0, 3), True, rng).clones_needed(0.8)
    # Clone sizes are geometric, so a clone has the information T² / (1 − exp(−rT)) on r. The prior costs a little.
    exact = 2 * (norm.ppf(0.975) + norm.ppf(0.8)) ** 2 / (0.1**2 * 3**2 / (1 - np.exp(-0.55 * 3)))
    assert 0.9 < needed / exact < 1.25


def test_whole_experiments_mostly_find_it_with_twice_the_clones_asked_for_and_seldom_with_a_tenth(pilot):
    founders, called = cl.get.clones_needed(pilot).set_index("depth").loc[1, "founders"], {}
    for share in (0.1, 2):
        for seed in range(3):
            groups = {"control": RATES, "changed": RATES | {("stem", "red"): 0.375}}
            adata = experiment(groups, round(founders * share), rng=seed)
            cl.tl.fit_rates(adata, groupby="clone_type")
            cl.tl.compare_rates(adata, n_null=19)
            called[share, seed] = (
                cl.get.comparisons(adata, over_time=True).query("source != target == 'red'")["called"].item()
            )
    assert pd.Series(called)[0.1].sum() <= 1 and pd.Series(called)[2].sum() >= 2


def test_no_change_is_seldom_called_and_has_no_number_of_clones(pilot):
    with pytest.warns(UserWarning, match="Even 100,000 clones"):
        adata = cl.tl.power(pilot, "stem", "red", ratio=1, depths=1, over_time=False, copy=True)
    assert cl.get.power(adata)["power"].max() < 0.05
    assert cl.get.clones_needed(adata)["n_clones"].isna().all()
    plt.close(cl.pl.power(adata).figure)


def test_a_group_of_the_pilot_is_the_control_without_dish_counts():
    made = experiment({"busy": RATES, "slow": RATES | {("stem", "red"): 0.03}}, 300)
    adata, needed = ad.AnnData(obs=made.obs), {}
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.state_graph(adata, edges=cl.get.state_graph(made))
    cl.tl.fit_rates(adata, groupby="clone_type")
    for group in ("busy", "background", "slow"):
        cl.tl.power(adata, "stem", "red", ratio=0.5, group=group, depths=1, n_clones=100)
        needed[group] = cl.get.clones_needed(adata)["n_clones"].item()
    assert needed["busy"] < needed["background"] < needed["slow"]


def test_result_is_saved_and_does_not_depend_on_the_other_depths(pilot, tmp_path):
    cl.tl.power(pilot, "stem", "red", ratio=1.5, depths=1, n_jobs=1, copy=True).write_h5ad(tmp_path / "pilot.h5ad")
    expected = cl.get.power(pilot).query("depth == 1").reset_index(drop=True)
    pd.testing.assert_frame_equal(cl.get.power(ad.read_h5ad(tmp_path / "pilot.h5ad")), expected)


def test_plot_draws_the_table(pilot):
    ax, table = cl.pl.power(pilot, x="cells"), cl.get.power(pilot)
    np.testing.assert_allclose(np.vstack([line.get_xydata() for line in ax.lines[1:]]), table[["cells", "power"]])
    assert ax.get_title() == "stem → red, × 1.5"
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("rate", "options", "message"),
    [
        (("stem", "red"), {"difference": 0.1}, "as a `ratio`"),
        (("stem", "red"), {"ratio": -2}, "as a `ratio`"),
        (("stem",), {"ratio": 2}, "as a `difference`"),
        (("stem",), {"difference": np.nan}, "as a `difference`"),
        (("red", "stem"), {"ratio": 2}, "Unknown edge"),
        (("Stem",), {"difference": 0.1}, "Did you mean 'stem'"),
        (("stem",), {"difference": 0.1, "depths": 50}, "runs out of cells"),
        (("stem",), {"difference": 0.1, "n_clones": []}, "1 to 20 numbers"),
        (("stem",), {"difference": 0.1, "wanted": 80}, "between 0 and 1"),
        (("stem",), {"difference": 0.1, "group": "treated"}, "Unknown group"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(pilot, rate, options, message):
    before = cl.get.power(pilot)
    with pytest.raises(ValueError, match=message):
        cl.tl.power(pilot, *rate, **options)
    pd.testing.assert_frame_equal(cl.get.power(pilot), before)


def test_fits_to_totals_and_split_cultures_are_refused():
    totals, split = experiment({"all": RATES}, 50), experiment({"all": RATES}, 50, arms={"control": {}, "drug": {}})
    cl.tl.fit_rates(totals, groupby="clone_type", likelihood="totals")
    cl.tl.fit_rates(split, groupby="clone_type")
    for adata, message in ((totals, "single clones"), (split, "one arm")):
        with pytest.raises(ValueError, match=message):
            cl.tl.power(adata, "stem", difference=0.1)
