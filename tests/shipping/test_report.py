import base64
import re

import anndata as ad
import drug_experiments
import matplotlib.pyplot as plt
import pytest

import clades as cl

HOSTILE = {"stem": "<script>x</script>", "red": '"><b> $\\frac$', "white": "MPP/1 {{7*7}} β"}


def test_a_full_report_is_whole_escaped_and_true_to_the_tables(small, tmp_path, read_page):
    obs = small.obs.assign(cell_type=small.obs["cell_type"].map(HOSTILE))
    obs["<i>kind</i>"] = obs.pop("clone_type").map({"quick": "</table><b>", "slow": "a&amp;b"})
    adata = ad.AnnData(obs=obs, obsm={"X_umap": small.obsm["X_umap"]})
    cl.pp.setup(adata)
    cl.pp.scale_factors(adata, {2: 1, 4: 2})
    cl.pp.state_graph(adata, edges=[(HOSTILE["stem"], HOSTILE[fate]) for fate in ("red", "white")])
    cl.tl.fit_rates(adata, groupby="<i>kind</i>", mode="constant")
    cl.tl.bootstrap(adata, n_boot=23, level=0.9, n_jobs=1)
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    cl.tl.cross_validate(adata, n_folds=2, n_jobs=1)
    cl.tl.simulate(adata, n_trials=57, min_cells=5, n_draws=0, n_jobs=1)
    stored, mine = adata.uns["clades"], plt.figure()

    page = read_page(cl.pl.report(adata, tmp_path / "r.html", title="<u>Ours</u>", figures=tmp_path / "figures"))

    assert adata.uns["clades"] is stored
    assert plt.get_fignums() == [mine.number]
    assert not {"script", "b", "i", "u", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert page.within("h1") == ["<u>Ours</u>"]
    assert all(label in page.text for label in (*HOSTILE.values(), "</table><b>", "a&amp;b"))
    assert all(attrs["href"].startswith("#") for tag, attrs in page.tags if tag == "a")
    assert "Not drawn" not in page.text
    assert {"cross_validation", "trajectories", "rate_graph", "comparisons", "fate_probabilities"} <= set(page.plots)
    sources = [attrs["src"].removeprefix("data:image/png;base64,") for tag, attrs in page.tags if tag == "img"]
    assert sorted(map(base64.b64decode, sources)) == sorted(f.read_bytes() for f in (tmp_path / "figures").iterdir())

    for row in cl.get.rates(adata).query("supported and ci_low > 0").itertuples():
        assert f"{row.rate:.3f} ({row.ci_low:.3f} to {row.ci_high:.3f})" in page.within("td")
    assert "90% intervals come from 23 bootstrap replicates" in page.text
    assert "57 stochastic simulations" in page.text
    assert "The groups differ by more" in page.text
    assert page.within("h2")[:3] == ["Groups of clones", "Differences between groups", "Model against data"]
    tests = cl.get.comparisons(adata, over_time=True)
    assert f"differ between groups in {tests['called'].sum()} of {tests['supported'].sum()} comparisons" in page.text
    assert "mixture of branching processes" in page.text and "Poisson" not in page.text
    assert not re.search(r"\de-\d", " ".join(page.within("td")[:-30]))  # the last are the steps' parameters


def test_the_report_of_a_drug_leads_with_who_resists(tmp_path, read_page):
    adata = drug_experiments.experiment(1, n_founders=600)
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata, n_boot=20, n_jobs=1)
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    cl.tl.clone_enrichment(adata, reference="control")
    page = read_page(cl.pl.report(adata, tmp_path / "r.html"))
    first, second = page.within("li")[:2]
    assert "2 types" in first and f"enriched in drug ({cl.get.meta_clones(adata)['weight'].min():.0%})" in first
    gap = re.search(r"“0: depleted in drug”, tumour growth is (\S+) per day lower in drug than in control", second)
    assert float(gap[1]) == pytest.approx(0.8, abs=0.15)
    assert {"turnover", "model_check", "clone_enrichment"} <= set(page.plots)
    assert "Not drawn" not in page.text


def test_totals_are_described_as_totals(small, tmp_path, read_page):
    clones = cl.get.clone_counts(small, groupby="clone_type")
    totals = clones.groupby(["group", "time", "state"])["cells"].sum().reset_index()
    adata = cl.io.from_counts(totals, group_key="group", founders={"quick": 30, "slow": 30})
    cl.pp.state_graph(adata, edges=cl.get.state_graph(small))
    cl.tl.fit_rates(adata)
    page = read_page(cl.pl.report(adata, tmp_path / "r.html"))
    assert "could not be checked against single clones" in page.text
    assert "penalised Poisson likelihood" in page.text and "mixture" not in page.text
    assert "Not drawn" not in page.text


def test_without_scale_factors_growth_is_called_relative(small, tmp_path, read_page):
    adata = ad.AnnData(obs=small.obs)
    cl.pp.setup(adata)
    cl.pp.state_graph(adata, root="stem")
    cl.tl.fit_rates(adata, key_added="first")
    page = read_page(cl.pl.report(adata, tmp_path / "r.html"))
    assert "Rates (first)" in page.within("h2")
    assert "stem relative growth" in page.within("td")
    assert "stem growth" not in page.within("td")
    assert "cannot be simulated without scale factors" in page.text
    warnings = {"Growth is relative.", "The state graph is only a proposal.", "The rates have no intervals."}
    assert warnings <= set(page.within("strong"))


def test_other_results_are_shown_and_outdated_ones_are_named(small, tmp_path, read_page):
    cl.tl.fit_rates(small, groupby="clone_type", mode="constant")
    cl.tl.fate_coupling(small, time=4, key_added="late")
    cl.pp.scale_factors(small, {2: 1, 4: 5})
    page = read_page(cl.pl.report(small, tmp_path / "r.html"))
    assert "Fate coupling (late)" in page.within("h2")
    assert "fate_coupling" in page.plots
    assert "Rates" not in page.within("h2")
    assert "have changed since cl.tl.fit_rates ran" in page.text


def test_a_refused_report_leaves_files_alone(small, tmp_path):
    for name in ("data.h5ad", "old.html"):
        (tmp_path / name).write_text("precious")
    with pytest.raises(ValueError, match=r"ends in \.html"):
        cl.pl.report(small, tmp_path / "data.h5ad")
    with pytest.raises(ValueError, match=r"cl\.tl\.fit_rates"):
        cl.pl.report(small, tmp_path / "old.html", key="absent")
    with pytest.raises(ValueError, match=r"cl\.pp\.setup"):
        cl.pl.report(ad.AnnData(obs=small.obs), tmp_path / "old.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"] * 2
