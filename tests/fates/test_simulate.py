import re

import joblib
import mudata
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store

ROOT = "HSC/MPP 1"


def rate(adata, group, source, target):
    return cl.get.rates(adata, 2).set_index(["group", "source", "target"]).loc[(group, source, target), "rate"]


def test_fates_follow_the_groups_bias(simulated):
    fates = cl.get.fates(simulated).set_index(["group", "start", "state"])
    chance = fates["probability"]
    assert chance["erythroid", ROOT, "Ery"] > 2 * chance["myeloid", ROOT, "Ery"]
    assert chance["myeloid", ROOT, "Neu"] > 2 * chance["erythroid", ROOT, "Neu"]
    assert chance["background", "GMP", "Ery"] == 0
    assert np.isnan(fates.loc[("background", "GMP", "Ery"), "mean_divisions"])
    assert (chance <= fates["reached"] + 4 * fates["se"] + 1e-9).all()
    appeared = cl.get.divisions(simulated).groupby(["group", "start", "state"])["divisions"].agg(["size", "mean"])
    np.testing.assert_allclose(appeared["size"] / 2000, fates["reached"][appeared.index], atol=0.04)
    np.testing.assert_allclose(appeared["mean"], fates["mean_divisions"][appeared.index])


def test_potency_and_comparisons(simulated):
    potency = cl.get.potency(simulated).set_index(["group", "start"])
    assert potency.loc[("myeloid", "GMP"), ["potency", "fates"]].tolist() == ["bipotent", "Neu, Mono $1"]
    row = cl.get.division_comparisons(simulated, reference="myeloid").query("group1 == 'erythroid' and state == 'Ery'")
    assert row["difference"].item() < -4 * row["se"].item()
    assert row["arrival_difference"].item() < 0


def test_one_seed_gives_one_result_for_any_workers(fitted):
    results = [
        cl.tl.simulate(fitted, n_trials=600, n_jobs=n, rng=rng, copy=True) for n, rng in [(1, 3), (2, 3), (1, 4)]
    ]
    with joblib.parallel_config(backend="loky"):
        results.append(cl.tl.simulate(fitted, n_trials=600, n_jobs=2, rng=3, copy=True))
    first, threads, other, processes = map(cl.get.fates, results)
    assert first.equals(threads)
    assert first.equals(processes)
    assert not first.equals(other)
    assert "fate_probabilities" not in fitted.obsm


def test_known_death_adds_divisions_and_extinction_but_no_cells(simulated):
    cl.tl.simulate(simulated, start=[ROOT, "GMP"], death={ROOT: 0.8, "GMP": 0.8}, key_added="dying")
    plain, dying = (cl.get.fates(simulated, key=key).query("state == 'Neu'") for key in ("default", "dying"))
    assert (dying["mean_divisions"] > plain["mean_divisions"]).all()
    assert (
        cl.get.extinction(simulated, key="dying")["probability"] > cl.get.extinction(simulated)["probability"]
    ).all()
    pd.testing.assert_frame_equal(cl.get.expected_progeny(simulated, key="dying"), cl.get.expected_progeny(simulated))


def test_expected_progeny_is_the_fitted_trajectory_of_one_founder(simulated):
    progeny = cl.get.expected_progeny(simulated).query("start == @ROOT and group == 'myeloid'")
    predicted = cl.get.counts(simulated).query("group == 'myeloid'")["predicted"].to_numpy()
    founders = simulated.obs.query("clone_type == 'myeloid'")["clone"].nunique()
    np.testing.assert_allclose(progeny["cells"] * founders, predicted, rtol=1e-4)


def test_simulated_clone_sizes_match_where_the_model_is_true(simulated):
    table = cl.get.clone_size_check(simulated).query("group != 'background'")
    for _, rows in table.groupby(["group", "time"]):
        assert rows[["observed", "simulated"]].sum().tolist() == pytest.approx([1, 1])
        assert (rows["observed"] - rows["simulated"]).cumsum().abs().max() < 0.16


def test_each_cell_has_the_chances_of_its_own_state_time_and_group(simulated):
    cl.tl.simulate(simulated, n_trials=1, per_cell="ever")
    chances, obs = cl.get.fate_probabilities(simulated), simulated.obs
    assert chances.loc[obs["cell_type"] == "Ery"].drop_duplicates().sum().to_dict() == {
        state: state == "Ery" for state in chances
    }
    for day, followed in [(2, 4), (4, 2), (6, 2)]:
        # For a state whose exits are all terminal, the backward equation is a Riccati equation.
        birth, move, other = (rate(simulated, "myeloid", "GMP", target) for target in ("GMP", "Neu", "Mono $1"))
        low, high = np.sort(np.roots([-birth, birth - move - other, move]))
        decay = np.exp(-birth * (high - low) * followed)
        rows = (obs["cell_type"] == "GMP") & (obs["day"] == day) & (obs["clone_type"] == "myeloid")
        np.testing.assert_allclose(chances.loc[rows, "Neu"], high * low * (1 - decay) / (low - high * decay), 1e-4)
    hidden = obs["clone"].isna() & (obs["cell_type"] == ROOT) & (obs["day"] == 2)
    by_type = chances.loc[hidden, "Ery"].groupby(obs["true_type"], observed=True).mean()
    assert by_type["erythroid"] > by_type["myeloid"] + 0.2


def test_assignment_reports_the_accuracy_that_unbarcoded_cells_get(fitted):
    cl.tl.assign_meta_clones(fitted, groupby="clone_type")
    table, hidden = cl.get.assignment_accuracy(fitted), fitted.obs[fitted.obs["clone"].isna()]
    reported = np.average(table["accuracy"], weights=table["n_cells"])
    assert reported == pytest.approx((hidden["meta_clone_assigned"] == hidden["true_type"]).mean(), abs=0.05)
    assert (table["accuracy"] > table["baseline"]).all()
    np.testing.assert_allclose(cl.get.meta_clone_probabilities(fitted).sum(axis=1), 1, 1e-5)


def test_resemblance_of_sisters_does_not_count_as_accuracy(fitted):
    rng, clone = np.random.default_rng(0), fitted.obs["clone"].cat.codes
    fitted.obsm["sisters"] = rng.normal(size=(clone.max() + 1, 3))[clone] + rng.normal(0, 0.01, (fitted.n_obs, 3))
    cl.tl.assign_meta_clones(fitted, groupby="clone_type", use_rep="sisters")
    table = cl.get.assignment_accuracy(fitted)
    assert (table["accuracy"] - table["baseline"]).mean() < 0.03
    assert (table["confidence"] - table["accuracy"]).mean() < 0.06


def test_a_tree_survives_unless_an_unbiased_draw_is_asked_for(simulated):
    adata = cl.tl.simulate(simulated, n_trials=20, death=1.5, copy=True)

    def share_alive(**options):
        return np.mean([(cl.get.lineage_tree(adata, rng=i, **options)["event"] == "alive").any() for i in range(20)])

    assert share_alive() == 1
    assert share_alive(surviving=False) < 0.7


def test_tree_is_consistent_and_its_newick_has_every_node(simulated):
    tree = cl.get.lineage_tree(simulated, group="myeloid", max_events=60, rng=1)
    n_children = tree["parent"].value_counts().reindex(tree["node"], fill_value=0).to_numpy()
    assert (n_children == tree["event"].map({"division": 2, "differentiation": 1, "death": 0, "alive": 0})).all()
    child, parent = tree[1:].reset_index(), tree.loc[tree["parent"][1:]].reset_index()
    assert (child["start"] == parent["end"]).all()
    assert (child["divisions"] - parent["divisions"] == (parent["event"] == "division")).all()
    assert ((child["state"] == parent["state"]) == (parent["event"] == "division")).all()
    assert (tree["event"] != "alive").sum() == 60
    text = cl.get.newick(simulated, group="myeloid", max_events=60, rng=1)
    lengths = {int(node): float(length) for node, length in re.findall(r"_(\d+)':([^,();]+)", text)}
    assert lengths == pytest.approx(dict(tree["end"] - tree["start"]), rel=1e-5)
    assert text.count("(") == text.count(")") == (n_children > 0).sum()


def test_results_survive_saving_and_reordering(simulated, reopen):
    again = reopen(simulated[::-1].copy())
    for table in (cl.get.fates, cl.get.clone_size_check, cl.get.assignment_accuracy, cl.get.lineage_tree):
        pd.testing.assert_frame_equal(table(again), table(simulated))
    after, before = cl.get.fate_probabilities(again)[::-1], cl.get.fate_probabilities(simulated)
    pd.testing.assert_frame_equal(after, before, check_index_type=False)  # pandas 3 reads names back as its own text


def test_a_new_fit_removes_the_old_fates(simulated):
    cl.tl.fit_rates(simulated, likelihood="totals", groupby="true_type", mode="constant")
    assert "fate_probabilities" not in simulated.obsm
    with pytest.raises(ValueError, match=r"cl\.tl\.simulate"):
        cl.get.fates(simulated)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata(fitted):
    del fitted.uns["clades"]
    mdata = mudata.MuData({"rna": fitted})
    cl.pp.setup(mdata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(mdata, {2: 2, 4: 9, 6: 40})
    cl.pp.state_graph(mdata, edges=[(ROOT, "Ery"), (ROOT, "GMP"), ("GMP", "Neu"), ("GMP", "Mono $1")])
    cl.tl.fit_rates(mdata, likelihood="totals", groupby="clone_type", mode="constant")
    cl.tl.simulate(mdata, n_trials=20)
    assert cl.get.params(mdata, "assign_meta_clones")["use_rep"] == "X_pca"
    assert cl.get.fate_probabilities(mdata).shape == (fitted.n_obs, 5)
    cl.tl.rank_genes(mdata, groupby="clone_type")
    assert len(cl.get.ranked_genes(mdata)) == 2 * fitted.n_vars
    kernel = cl.kernels.RateKernel(mdata).compute_transition_matrix()
    kernel.write_to_adata()
    assert (cl.kernels.RateKernel.from_adata(mdata, key="T_fwd").transition_matrix != kernel.transition_matrix).nnz == 0


def test_bootstrap_draws_give_intervals(fitted, reopen):
    cl.tl.bootstrap(fitted, n_boot=40, n_jobs=1)
    cl.tl.simulate(fitted, min_cells=1, n_jobs=1)
    fates = cl.get.fates(reopen(fitted))
    assert ((fates["ci_low"] <= fates["probability"]) & (fates["probability"] <= fates["ci_high"])).all()
    width = (fates["ci_high"] - fates["ci_low"])[fates["state"] != ROOT]
    assert width.between(0.02, 0.42).all()
    row = cl.get.division_comparisons(fitted).query("group1 == 'erythroid' and group2 == 'myeloid' and state == 'Ery'")
    assert row["ci_high"].item() < 0


def test_relative_growth_is_refused(fitted):
    _store.discard(fitted, _store.layout.SCALE_FACTORS)
    cl.tl.fit_rates(fitted, likelihood="totals", groupby="clone_type", mode="constant")
    with pytest.raises(ValueError, match="without scale factors"):
        cl.tl.simulate(fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "GMp"}, "Did you mean 'GMP'"),
        ({"n_trials": 0}, "n_trials"),
        ({"n_trials": 10**9}, "n_trials"),
        ({"min_cells": 0}, "min_cells"),
        ({"max_cells": 50}, "max_cells"),
        ({"death": {"GMP": -1}}, "death"),
        ({"per_cell": "any"}, "per_cell"),
        ({"end_time": 0}, "end_time"),
        ({"key_added": "a/b", "n_trials": 5}, "cannot name"),
    ],
)
def test_bad_arguments_change_nothing(fitted, options, message):
    before = list(fitted.obsm), list(fitted.obs), list(fitted.uns["clades"])
    with pytest.raises(ValueError, match=message):
        cl.tl.simulate(fitted, **options)
    assert (list(fitted.obsm), list(fitted.obs), list(fitted.uns["clades"])) == before


def test_trials_of_mixed_types_and_paces_match_the_backward_equations():
    late_rates = [("b", 0.55), ("c", 0.05)]
    rates = {name: {"A": 0.9, ("A", "B"): {0: 0.02, 6: late}, ("A", "C"): 0.6 - late} for name, late in late_rates}
    adata = cl.datasets.simulate(rates=rates, n_clones=400, pace=0.3, death=0.2, n_genes=0)
    cl.tl.meta_clones(adata, n_types=2)
    cl.tl.fit_rates(adata, n_jobs=1)
    cl.tl.simulate(adata, n_trials=10_000, min_cells=1, death={"C": 0.5}, n_jobs=1)
    fates = cl.get.fates(adata)
    np.testing.assert_allclose(fates["probability"], fates["reached"], atol=0.02)
