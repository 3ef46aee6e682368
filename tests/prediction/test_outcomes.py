import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades._sequence.outcomes import growth_labels, pool_rare
from clades.datasets._genes import simulate_genes


def observed(adata):
    return cl.get.fate_predictions(adata).query("observed").set_index("clone")["fate"]


def accuracy(adata):
    return cl.get.fate_metrics(adata).query("model == 'final' and metric == 'accuracy'")["value"].item()


@pytest.fixture
def drug():
    """One state. Odd clones resist the drug and even ones die in it; in the control, every third clone takes over."""
    rows = [(c, 0, "before") for c in range(120) for _ in range(2)]
    rows += [(c, day, "control") for c in range(120) for day in (3, 7) for _ in range(1 + 4 * (c % 3 == 0))]
    rows += [(c, 7, "drug") for c in range(1, 120, 2)]
    clone, day, arm = map(np.array, zip(*rows, strict=True))
    counts, var = simulate_genes(
        0 * day, np.sign(day), clone, np.arange(120) % 2, n_genes=60, n_priming_genes=6, priming=1.5
    )
    obs = pd.DataFrame({"clone": clone.astype(str), "day": day, "arm": arm, "state": "tumour"})
    adata = ad.AnnData(counts, obs=obs.rename(index=str), var=var)
    cl.pp.setup(adata)
    return adata


def test_survival_in_one_arm_is_predicted_from_before_the_split(drug, quick, reopen):
    cl.tl.predict_fate(drug, among={"arm": "drug"}, times=0, **quick)
    assert observed(reopen(drug)).to_dict() == {str(c): "survived" if c % 2 else "lost" for c in range(120)}
    assert accuracy(drug) > 0.9
    cl.tl.perturb(drug, knock_out=drug.var_names[drug.var["primed_fate"] == 1], n_controls=3, n_jobs=1)
    assert cl.get.perturbation_tests(drug).set_index("fate").loc["survived", "shift"] < -0.2
    drug.obs["arm"] = drug.obs["arm"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="arm"):
        cl.get.fate_predictions(drug)


def test_expansion_is_read_in_its_own_arm(drug, quick):
    cl.tl.predict_fate(drug, outcome="expansion", among={"arm": "control"}, **quick)
    assert set(cl.get.fate_metrics(drug)["times"]) == {"0"}  # day 3 is after the split
    assert set(observed(drug).loc[lambda fate: fate == "expanded"].index) == {str(c) for c in range(0, 120, 3)}


def test_clones_of_another_dish_are_not_lost(drug, quick):
    drug = drug[drug.obs["arm"] != "control"].copy()
    drug.obs["dish"] = drug.obs["clone"].astype(int) // 60
    cl.pp.setup(drug)
    cl.tl.predict_fate(drug, among={"dish": 0}, **quick)
    assert observed(drug).to_dict() == {str(c): "survived" if c % 2 else "lost" for c in range(60)}


def test_growth_is_judged_within_a_sample_that_was_sequenced_again():
    early, late, sample = np.array([[1, 1, 2, 0, 1, 1, 3], [30, 10, 0, 900, 2, 1, 0], [0, 0, 0, 0, 1, 1, 2]])
    assert growth_labels("survival", early, late, sample).tolist() == [0, 0, 1, -1, 0, 0, -1]
    assert growth_labels("expansion", early, late, sample).tolist() == [0, 1, 1, -1, 0, 1, -1]


def test_meta_clones_can_be_the_outcome(quick):
    adata = cl.datasets.simulate(n_clones=200, n_genes=60)
    cl.tl.meta_clones(adata, n_types=2)
    cl.tl.predict_fate(adata, fate_key="meta_clone", times=2, **quick)
    found = observed(adata).loc[lambda fate: fate != "other"]
    assert found.nunique() > 1
    assert found.to_dict().items() <= adata.obs.set_index("clone")["meta_clone"].to_dict().items()


def test_fates_of_several_times_count_together(experiment, quick):
    adata = experiment()
    early = adata.obs["clone"].isin([f"c{i}" for i in range(40)]) & (adata.obs["day"] == 6)
    adata.obs.loc[early, "day"] = 4
    cl.pp.setup(adata)
    fates = ["Ery/Meg", "Mono $1$"]
    for fate_time, n_clones in ((6, 80), ([4, 6], 120)):
        cl.tl.predict_fate(adata, times=2, fate_time=fate_time, fates=fates, use_rep="X_umap", **quick)
        assert len(observed(adata)) == n_clones


def test_rare_fates_are_pooled(experiment, quick):
    adata = experiment()
    rare = {f"c{i}": "Eos" if i < 3 else "pDC" for i in range(7)}
    adata.obs["became"] = adata.obs["clone"].astype(object).map(rare).fillna(adata.obs["truth"].astype(object))
    with pytest.warns(UserWarning, match="'Eos' or 'pDC'. They are pooled as 'other'"):
        cl.tl.predict_fate(adata, fate_key="became", fates=["Eos", "Ery/Meg", "pDC", "Mono $1$"], **quick)
    assert list(cl.get.fate_scores(adata)) == ["Ery/Meg", "Mono $1$", "other"]
    assert set(observed(adata).loc[lambda fate: fate == "other"].index) == set(rare)
    with pytest.warns(UserWarning, match="too few even to pool"):
        cl.tl.predict_fate(adata, fate_key="became", fates=["Eos", "Ery/Meg", "Mono $1$"], **quick)
    assert observed(adata).nunique() == 2 and len(observed(adata)) == 113


def test_a_pool_that_is_too_small_is_left_out_and_relatives_count_once():
    label, names = np.array([0, 0, 1, 1, 2, 2, 3, -1]), np.array(["other", "b", "c", "d"], dtype=object)
    pooled, kept, _ = pool_rare(label, names, np.array([0, 1, 2, 2, 3, 4, 5, 6]), label >= 0, 2)
    assert (pooled.tolist(), list(kept)) == ([0, 0, 2, 2, 1, 1, 2, -1], ["other", "c", "other (pooled)"])
    pooled, kept, _ = pool_rare(label, names, np.arange(8), label >= 0, 2)
    assert (pooled.tolist(), list(kept)) == ([0, 0, 1, 1, 2, 2, -1, -1], ["other", "b", "c"])
