"""A drug experiment with known resistant clones."""

import drug_experiments
import numpy as np
import pytest

import clades as cl


@pytest.mark.parametrize("drug", ["kills", "stops division"])
def test_resistant_clones_and_the_action_of_the_drug_are_found(drug):
    adata = drug_experiments.experiment(1, drug)
    cl.tl.fit_rates(adata)
    clones = adata.obs.drop_duplicates("clone")
    assert set(clones["meta_clone"]) == {"0", "1"}
    assert ((clones["meta_clone"] == "1") == clones["resists"]).mean() > 0.9
    found = cl.get.turnover(adata, 8).query("arm == 'drug'").set_index("group")
    division, death = drug_experiments.DRUGS[drug]
    assert (found["division"] - found["death"])[["0", "1"]].tolist() == pytest.approx([division - death, 0.6], abs=0.15)
    assert found.loc["0", ["division", "death"]].tolist() == pytest.approx([division, death], abs=0.25)


@pytest.fixture(scope="module")
def treated():
    """Blood cells under a drug that blocks one edge in all clones, and kills the progenitors of one type."""
    drug = {("MEP", "Ery"): 0.05, "myeloid": {"GMP": 0.2, "death": 0.5}}
    adata = cl.datasets.simulate(arms={"ctrl": {}, "drug": drug}, n_genes=50)
    cl.tl.fit_rates(adata)
    return adata


def test_simulated_arms_have_the_expected_cells():
    options = {"rates": {"a": {"S": 0.7}}, "n_clones": 4000, "times": [2, 5], "unbarcoded": 0, "n_genes": 0}
    arms = {"arms": {"x": {}, "y": {"S": -0.2}}, "split_time": 3, "shares": {"x": 0.2, "y": 0.7}}
    adata = cl.datasets.simulate(**options, **arms, scale_factors={2: 4, "x": {5: 5}, "y": {5: 2}})
    at_split = 4000 * 0.75 * np.exp(2.1)
    expected = {
        "before": 1000 * np.exp(1.4),
        "x": at_split * 0.2 * np.exp(1.4) / 5,
        "y": at_split * 0.35 * np.exp(-0.4),
    }
    assert adata.obs["arm"].value_counts().to_dict() == pytest.approx(expected, rel=0.06)
    assert cl.get.true_rates(adata)["rate"].tolist() == [0.7, 0.7, 0.7, -0.2]


def test_the_blocked_edge_is_called_between_arms(treated):
    cl.tl.compare_rates(treated, against="ctrl", n_null=19, n_jobs=1)
    called = cl.get.comparisons(treated, over_time=True).query("called and group1 == 'background'")
    assert {("MEP", "Ery")} <= set(zip(called["source"], called["target"], strict=True))
    assert set(called["source"]) <= {"MEP", "GMP"}


def test_simulated_clones_fill_the_arms_as_the_real_ones_do(treated):
    cl.tl.simulate(treated, n_trials=20, n_draws=0, n_jobs=1)
    real = treated.obs.dropna(subset="clone").query("day == 6 and cell_type == 'Ery'")["arm"].value_counts()
    simulated = cl.get.simulated_clones(treated).query("time == 6 and state == 'Ery'").groupby("arm")["cells"].sum()
    assert simulated.tolist() == pytest.approx(real[["ctrl", "drug"]].tolist(), rel=0.3)


def test_cross_validation_runs_on_arms(treated):
    cl.tl.cross_validate(treated, n_folds=2, n_jobs=1)
    cl.tl.cross_validate(treated, modes="smooth", hold_out="time", n_jobs=1)
    assert (cl.get.cross_validation(treated)["recovery"] > 80).all()
