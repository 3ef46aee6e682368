"""Cells that were sorted, lost, hidden or counted by reads give the rates that whole data give."""

import drug_experiments
import numpy as np
import pandas as pd
import pytest

import clades as cl

EDGES = [("stem", "red"), ("stem", "white")]
RATES = {("stem", "red"): 0.4, ("stem", "white"): 0.2, "stem": 1.1, "red": -0.1, "white": -0.1}
SCALE = {2: 4.0, 4: 6.0, 6: 16.0}
both = pytest.mark.parametrize("likelihood", ["clones", "totals"])


@pytest.fixture(scope="module")
def whole():
    return cl.datasets.simulate(rates={"all": RATES}, n_clones=1500, scale_factors=SCALE, n_genes=0, unbarcoded=0)


def error(adata, likelihood, mode="constant"):
    """The largest, over the edges and the growth of the stem cells."""
    adata = adata.copy()
    adata.obs["all"] = "all"
    cl.tl.fit_rates(adata, groupby="all", likelihood=likelihood, mode=mode)
    found = cl.get.rates(adata, 4).query("group == 'all' and source == 'stem'")
    return np.abs(found["rate"] - found["target"].map({"red": 0.4, "white": 0.2, "stem": 1.1})).max()


@both
def test_each_sorted_state_has_its_own_factor(whole, likelihood):
    kept, obs = {"stem": 1, "red": 0.2, "white": 0.6}, whole.obs
    is_sorted = np.random.default_rng(0).random(len(obs)) < obs["cell_type"].map(kept).astype(float)
    adata = whole[is_sorted & ((obs["cell_type"] != "white") | (obs["day"] != 2))].copy()
    assert error(adata, likelihood) > 0.2
    dish = obs.groupby(["cell_type", "day"], observed=True).size() * np.tile(list(SCALE.values()), 3)
    cl.pp.scale_factors(adata, total_cells=dish.drop(("white", 2)).rename("cells").reset_index())
    assert error(adata, likelihood) < 0.1
    assert len(cl.get.scale_factors(adata)) == 8
    with pytest.raises(ValueError, match="no scale factor for 'red' at time 2"):
        cl.pp.scale_factors(adata, {"stem": SCALE, "white": SCALE})


@both
def test_a_lost_sort_is_not_zero_cells(whole, likelihood, capsys, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    assert error(whole[(whole.obs["cell_type"] != "red") | (whole.obs["day"] != 4)], likelihood, "smooth") < 0.15
    assert "'red' has no cell at time 4" in capsys.readouterr().err


def test_an_end_state_that_stops_is_pointed_out(whole):
    with pytest.warns(UserWarning, match="'red' has no cell at time 6"):
        error(whole[(whole.obs["cell_type"] != "red") | (whole.obs["day"] != 6)], "totals")


@both
def test_hidden_stem_cells_go_on_growing(whole, likelihood):
    adata = whole[whole.obs["cell_type"] != "stem"].copy()
    cl.pp.state_graph(adata, edges=EDGES, unobserved="stem")
    cl.tl.fit_rates(adata, groupby="clone_type", likelihood=likelihood, mode="constant")
    stem = cl.get.counts(adata).query("group == 'all' and state == 'stem'")
    assert stem["observed"].isna().all()
    assert np.log(stem["predicted"]).diff().mean() / 2 == pytest.approx(0.5, abs=0.1)


@both
def test_a_group_that_lost_a_day_is_refused_and_the_mend_works(whole, likelihood):
    adata = whole.copy()
    adata.obs["genotype"] = np.where(adata.obs["clone"].cat.codes % 2, "KO", "WT")
    adata = adata[(adata.obs["genotype"] != "KO") | (adata.obs["day"] != 4)].copy()
    with pytest.raises(ValueError, match=r"'KO' has no cell at time 4.*sample_key"):
        cl.tl.fit_rates(adata, groupby="genotype", likelihood=likelihood)
    cl.pp.setup(adata, sample_key="genotype", real_clones=True)
    cl.tl.fit_rates(adata, groupby="genotype", likelihood=likelihood)
    growth = cl.get.rates(adata).query("group == 'KO' and target == 'stem'")["rate"]
    assert growth.tolist() == pytest.approx([1.1] * 3, abs=0.3)


@pytest.mark.parametrize(("likelihood", "smallest"), [("clones", 1), ("clones", 3), ("totals", 1)])
def test_barcodes_that_fall_silent_are_not_slower_growth(whole, likelihood, smallest):
    adata = whole.copy()
    clone = adata.obs["clone"].mask((adata.obs["day"] == 6) & (np.random.default_rng(0).random(adata.n_obs) < 0.75))
    adata.obs["clone"] = clone.where(clone.map(clone.value_counts()).astype(float) >= smallest)
    assert error(adata, likelihood) < 0.12


def test_small_clones_that_were_dropped_are_not_silent_barcodes(whole):
    adata, clone = whole.copy(), whole.obs["clone"]
    adata.obs["clone"] = clone.where(clone.map(clone.value_counts()).astype(float) >= 3)
    assert error(adata, "totals") == pytest.approx(error(adata[adata.obs["clone"].notna()], "totals"), abs=0.02)


def test_reads_are_not_taken_for_cells(whole):
    rng, found = np.random.default_rng(0), []
    for depth in (50, 5000):
        reads = whole.obs.assign(reads=rng.poisson(depth * rng.lognormal(0, 0.5, whole.n_obs)))
        adata = cl.io.from_counts(
            reads.groupby(["clone", "day", "cell_type"], observed=True)["reads"].sum().reset_index()
        )
        cl.pp.scale_factors(adata, total_cells=whole.obs.groupby("day").size() * pd.Series(SCALE))
        cl.pp.state_graph(adata, edges=EDGES)
        assert error(adata, "clones") < 0.12
        cl.tl.fit_rates(adata, mode="constant")
        found.append(cl.get.convergence(adata)["cells"].iloc[-1])
        assert not cl.get.turnover(adata)["supported"].any()
    assert max(found) < whole.n_obs
    assert found[0] == pytest.approx(found[1], rel=0.1)


def test_a_tissue_in_balance_divides_and_dies():
    rng, weeks = np.random.default_rng(0), (3, 9, 20)
    sizes = [drug_experiments.grow(np.ones(1000, int), 0.4, 0.4 - 1e-9, week, rng) for week in weeks]
    table = pd.DataFrame({"week": np.repeat(weeks, 1000), "count": np.concatenate(sizes), "state": "basal"})
    adata = cl.io.from_counts(table.assign(clone=range(3000), mouse=table["week"]), sample_key="mouse")
    cl.pp.scale_factors(adata, dict.fromkeys(weeks, 1))
    cl.tl.fit_rates(adata)
    np.testing.assert_allclose(cl.get.turnover(adata)[["division", "death"]], 0.4, atol=0.1)
