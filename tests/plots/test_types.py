"""Descriptions and order of meta-clones, the model check, and plots of every kind of fit."""

from dataclasses import replace

import anndata as ad
import drug_experiments
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades.pl import _fitted

OF_A_FIT = ["clone_types", "model_check", "turnover", "rate_graph", "rate_matrix", "rates_over_time", "trajectories"]
OF_A_FIT += ["mean_vs_background", "forest", "rate_distribution", "comparisons", "realisation", "divisions"]
OF_A_FIT += ["clone_size_check", "lineage_tree"]
EDGES = [("Stem", "MEP"), ("MEP", "Ery"), ("MEP", "Meg"), ("Stem", "Baso")]


def words(drawn):
    return " ".join(text.get_text() for text in drawn.figure.findobj(plt.Text)).replace("\n", " ")


def analysed(adata, **options):
    cl.tl.fit_rates(adata, **options)
    cl.tl.bootstrap(adata, n_boot=20, n_jobs=1)
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    cl.tl.simulate(adata, n_trials=30, n_draws=0, n_jobs=1)
    return adata


@pytest.fixture(scope="module")
def drug():
    return analysed(drug_experiments.experiment(1, n_founders=600))


@pytest.fixture(scope="module")
def sorted_fates():
    """Clones that make one fate or the other, at one time."""
    rates = {
        "red": {("stem", "red"): 0.6, ("stem", "white"): 0.0, "stem": 0.9},
        "white": {("stem", "red"): 0.0, ("stem", "white"): 0.6, "stem": 0.9},
    }
    return cl.datasets.simulate(rates=rates, n_clones=150, times=[4], scale_factors={4: 2}, n_genes=20)


def test_meta_clones_are_described_and_shown_by_fate():
    made = {
        "a": (40, [(2, "Stem"), (4, "Baso"), (4, "Baso"), (4, "Baso")]),
        "b": (30, [(2, "Baso"), (2, "Baso"), (2, "Baso"), (4, "Stem")]),
        "c": (20, [(2, "Meg"), (2, "Meg"), (2, "Ery"), (2, "MEP")]),
        "d": (16, [(2, "Stem"), (4, "Stem"), (4, "Stem"), (4, "MEP")]),
    }
    rows = [(f"{kind}{i}", *cell) for kind, (n, cells) in made.items() for i in range(n) for cell in cells]
    adata = ad.AnnData(obs=pd.DataFrame(rows, columns=["clone", "day", "state"]).rename(index=str))
    cl.pp.setup(adata)
    cl.pp.state_graph(adata, edges=EDGES)
    cl.tl.meta_clones(adata, method="leiden")
    described = ["Baso, late", "Baso, early", "Ery/Meg, early", "mostly Stem"]
    assert cl.get.meta_clones(adata)["description"].tolist() == [described[i] for i in (3, 1, 0, 2)]
    ax = cl.pl.clone_heatmap(adata)
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"{i}: {described[i]}" for i in (3, 1, 0, 2)]
    assert [label.get_text() for label in ax.get_xticklabels()][:5] == ["Stem", "Baso", "MEP", "Ery", "Meg"]


def cells_of(made):
    rows = [(f"{kind}{i}", kind, *cell) for kind, (n, cells) in made.items() for i in range(n) for cell in cells]
    adata = ad.AnnData(obs=pd.DataFrame(rows, columns=["clone", "meta_clone", "day", "state"]).rename(index=str))
    cl.pp.setup(adata)
    cl.pp.state_graph(adata, edges=EDGES, unobserved=list({s for e in EDGES for s in e} - set(adata.obs["state"])))
    return adata


def descriptions(adata):
    return dict(cl.get.clone_counts(adata, groupby="meta_clone")[["group", "description"]].to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_the_demos_types_are_described_as_they_were_made(seed):
    adata = cl.datasets.simulate(n_genes=0, rng=seed)
    adata.obs["meta_clone"] = adata.obs["clone_type"]
    said = descriptions(adata)
    assert said["self-renewing"].startswith("mostly HSC")
    assert said["erythroid"].startswith("Ery/Meg") and said["myeloid"].startswith("Neu/Mono")


def test_a_giant_clone_does_not_speak_for_its_group():
    adata = cells_of({"a": (20, [(2, "Stem"), (4, "Stem")]), "giant": (1, [(4, "MEP")] * 50)})
    adata.obs["meta_clone"] = "0"
    assert descriptions(adata) == {"0": "mostly Stem"}


def test_a_fate_that_is_not_reached_is_not_named():
    adata = cells_of({"a": (20, [(2, "Stem"), (4, "Baso"), (4, "Baso")]), "b": (1, [(2, "MEP"), (4, "Ery")])})
    cl.pp.state_graph(adata, edges=[("Stem", "Baso"), ("Baso", "Ery"), ("Stem", "MEP")])
    assert descriptions(adata)["a"] == "Baso"


def test_descriptions_are_distinct():
    early, late = [(2, "Stem")] * 2, [(4, "Stem")] * 2
    made = {"a": (5, early), "b": (5, late), "c": (5, late * 4), "d": (5, late * 4)}
    assert descriptions(cells_of(made)) == {
        "a": "mostly Stem, smaller clones, seen sooner",
        "b": "mostly Stem, smaller clones, seen later",
        "c": "mostly Stem, larger clones, kind 1",
        "d": "mostly Stem, larger clones, kind 2",
    }


@pytest.fixture(scope="module")
def clustered():
    """Its meta-clones are not numbered by fate, and its states are stored against the graph's order."""
    adata = cl.datasets.simulate(n_clones=80, n_genes=20)
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.reorder_categories(sorted(adata.obs["cell_type"].unique()))
    edges, factors = cl.get.state_graph(adata), cl.get.scale_factors(adata)
    del adata.uns["clades"]
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(adata, dict(factors.to_numpy()))
    cl.pp.state_graph(adata, edges=edges)
    cl.tl.meta_clones(adata, method="leiden")
    analysed(adata, likelihood="totals")
    cl.tl.simulate(adata, n_trials=30, n_draws=10, n_jobs=1)
    return adata


def test_tables_list_groups_by_fate_and_states_along_the_graph(clustered, subtests):
    said = dict(cl.get.meta_clones(clustered)[["meta_clone", "description"]].to_numpy())
    assert list(said) != sorted(said) and list(cl.get.memberships(clustered)) == list(said)
    assert list(cl.get.memberships(clustered, described=True)) == [f"{k}: {v}" for k, v in said.items()]
    said["background"] = "all cells"
    names = "rates turnover counts metrics convergence fates potency divisions expected_progeny extinction commitment"
    for name in [*names.split(), "clone_size_check", "simulated_clones", "comparisons", "division_comparisons"]:
        with subtests.test(name):
            table = getattr(cl.get, name)(clustered)
            end = "1" * ("group1" in table)
            assert table[f"group{end}"].map(list(said).index).is_monotonic_increasing
            assert table[f"description{end}"].tolist() == table[f"group{end}"].map(said).tolist()
            assert not table.filter(like="ci_").abs().stack().between(0, 1e-9, inclusive="neither").any()
    along = ["HSC", "GMP", "Mono", "Neu", "MEP", "Ery", "Meg"]
    for table in (cl.get.counts(clustered), cl.get.fates(clustered), cl.get.barcoding(clustered).query("time == 6")):
        assert table["state"].unique().tolist() == along


@pytest.mark.parametrize("plot", ["clone_types", "rate_matrix", "realisation", "commitment", "clone_heatmap"])
def test_a_subset_is_plotted_without_a_warning_and_in_the_words_of_the_whole(clustered, plot, capsys, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    subset = clustered[clustered.obs["day"] < 6]
    assert descriptions(subset) == descriptions(clustered)
    drawn = getattr(cl.pl, plot)(subset)
    assert capsys.readouterr().err.count("the fit to all the cells") == (plot != "clone_heatmap")
    assert plot == "clone_heatmap" or words(drawn) == words(getattr(cl.pl, plot)(clustered))
    with pytest.warns(UserWarning, match="before cells were dropped"):
        cl.get.rates(subset)


def test_commitment_takes_an_arm_and_names_the_unit(clustered):
    assert "Time (days)" in words(cl.pl.commitment(clustered))
    with pytest.raises(ValueError, match="not split into arms"):
        cl.pl.commitment(clustered, arm="drug")


def test_the_model_check_finds_the_fates_that_one_type_cannot_keep_apart(sorted_fates):
    adata, checks = sorted_fates.copy(), {}
    for n_types in (1, 2):
        cl.tl.meta_clones(adata, n_types=n_types)
        cl.tl.fit_rates(adata)
        checks[n_types] = cl.get.model_check(adata).query("group == 'background'")
    assert checks[1].set_index("states").loc["red + white", ["observed", "missed"]].tolist() == [0, True]
    assert not checks[2]["missed"].any()

    counts = cl.get.clone_counts(adata)
    sizes, table = counts.groupby("clone")["cells"].sum(), checks[2].query("check == 'size'")
    np.testing.assert_allclose(table["observed"], [(sizes >= size).mean() for size in table["size"]])
    fates = cl.get.model_check(adata).query("check == 'fate' and group != 'background'")
    np.testing.assert_allclose(
        cl.pl.model_check(adata).axes[1].collections[0].get_offsets(), fates[["observed", "simulated"]]
    )
    has_red = counts.query("state == 'red'")["clone"].nunique() / len(sizes)
    assert checks[2].query("check == 'fate' and states == 'red'")["observed"].item() == pytest.approx(has_red)

    types = cl.get.meta_clones(adata)
    assert types["description"].tolist() == ["red", "white"]
    assert cl.get.rates(adata)["group"].unique().tolist() == [*types["meta_clone"], "background"]
    assert cl.get.meta_clones(adata[adata.obs["cell_type"] == "stem"])["description"].tolist() == ["red", "white"]
    for row in types.itertuples():
        assert f"{row.weight:.0%} ({row.clones})" in words(cl.pl.clone_types(adata))


def test_turnover_sets_the_arms_side_by_side(drug):
    assert cl.get.meta_clones(drug)["description"].tolist() == ["depleted in drug", "enriched in drug"]
    table = cl.get.turnover(drug, 7).sort_values("group", kind="stable")
    assert set(table["unit"]) == {"per day"}
    ax = cl.pl.turnover(drug, time=7)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [*table["division"], *-table["death"]])
    assert [bar.get_facecolor()[:3] != (1, 1, 1) for bar in ax.patches] == [*table["supported"]] * 2
    assert [label.get_text().split()[-1] for label in ax.get_yticklabels()] == ["(control)", "(drug)"] * 3
    assert ax.get_xlabel() == "Rate per day"


@pytest.mark.parametrize("plot", OF_A_FIT)
def test_every_plot_takes_one_state_in_arms(drug, plot):
    drawn = getattr(cl.pl, plot)(drug, arm="drug")
    drawn.figure.draw_without_rendering()
    assert "(control)" not in words(drawn)
    with pytest.raises(ValueError, match="Did you mean 'drug'"):
        getattr(cl.pl, plot)(drug, arm="drugs")


def test_every_plot_takes_one_type_at_one_time(sorted_fates):
    adata = sorted_fates.copy()
    cl.tl.meta_clones(adata, n_types=1)
    analysed(adata)
    for plot in OF_A_FIT:
        drawn = getattr(cl.pl, plot)(adata)
        drawn.figure.draw_without_rendering()
        assert drawn.figure.get_figwidth() <= 7.21
        assert ("no pair of groups" in words(drawn)) == (plot == "comparisons")
        plt.close("all")
    with pytest.raises(ValueError, match="not split into arms"):
        cl.pl.turnover(adata, arm="drug")


def test_comparisons_mark_the_calls_of_the_table(drug, monkeypatch):
    table = cl.get.comparisons(drug).query("time == 10")
    table = table.assign(pval_adj=0.0, called=np.arange(len(table)) == 1)
    monkeypatch.setattr(cl.get, "comparisons", lambda *_, **__: table)
    ax = cl.pl.comparisons(drug)
    assert ax.collections[1].get_array().compressed().tolist() == [table["difference"].iloc[1]]
    assert ax.get_title() == "Day 10: 1 called"


@pytest.mark.parametrize("stability", [0.3, 0.9])
def test_plots_say_when_the_starts_disagree(drug, monkeypatch, stability):
    fit = _fitted.stored_fit(drug, "default")
    fit = replace(fit, types=replace(fit.types, stability=np.full(2, stability)))
    monkeypatch.setattr(_fitted, "stored_fit", lambda *_: fit)
    for drawn in (cl.pl.clone_types(drug), cl.pl.turnover(drug, ax=plt.subplots()[1])):
        assert ("starts disagree" in words(drawn)) == (stability < 0.6)
