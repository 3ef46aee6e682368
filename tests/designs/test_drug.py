"""A drug experiment with known resistant clones."""

import drug_experiments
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
