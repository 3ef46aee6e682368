from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import clades as cl

STATES = ["HSC/MPP 1", "GMP", "$Mono", "Rare"]
EDGES = [("HSC/MPP 1", "GMP"), ("GMP", "HSC/MPP 1"), ("GMP", "$Mono"), ("HSC/MPP 1", "Rare")]
MEANS = {"fast": [[2, 1, 0.3, 0], [3, 4, 3, 0]], "slow": [[1, 0.4, 0, 0], [2, 1, 0.5, 0]]}
RATE_PLOTS = ["rate_graph", "rate_matrix", "rates_over_time", "trajectories", "mean_vs_background"]


def experiment(*, scaled=True, **setup):
    rng, rows = np.random.default_rng(0), [("slow0", 4, "Rare", "slow", "w0")]
    for kind, means in MEANS.items():
        for (clone, time, state), n in np.ndenumerate(rng.poisson(means, (30, 2, 4))):
            rows += [(f"{kind}{clone}", 2 + 2 * time, STATES[state], kind, f"w{clone % 2}")] * n
    obs = pd.DataFrame(rows, columns=["clone", "day", "state", "kind", "well"]).rename(index=str)
    obs["state"] = pd.Categorical(obs["state"], STATES)
    adata = ad.AnnData(obs=obs, uns={"state_colors": ["#ff0000", "#00ff00", "#0000ff", "#ff00ff"]})
    cl.pp.setup(adata, **setup)
    if scaled:
        cl.pp.scale_factors(adata, {2: 2, 4: 5})
    cl.pp.state_graph(adata, edges=EDGES, root="HSC/MPP 1")
    cl.tl.fit_rates(adata, groupby="kind")
    return adata


@pytest.fixture(scope="module")
def fitted():
    return experiment()


def words(drawn):
    return " ".join(text.get_text() for text in drawn.figure.findobj(plt.Text)).lower()


def test_state_graph_draws_every_state_and_edge(fitted):
    ax = cl.pl.state_graph(fitted)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["HSC/MPP 1", "GMP", r"\$Mono", "Rare"]
    boxes = [text.get_bbox_patch() for text in ax.texts]
    assert [to_hex(box.get_facecolor()) for box in boxes] == fitted.uns["state_colors"]
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(boxes, 2))
    joined = {(STATES[boxes.index(arrow.patchA)], STATES[boxes.index(arrow.patchB)]) for arrow in ax.patches}
    assert joined == set(EDGES)
    assert sum(arrow.get_connectionstyle().rad != 0 for arrow in ax.patches) >= 2  # the reversible pair


def test_rate_graph_prints_the_rates_and_marks_the_unsupported(fitted):
    ax = cl.pl.rate_graph(fitted, groups="fast", time=3.5)
    rates = cl.get.rates(fitted, times=3.5).query("group == 'fast'").set_index(["source", "target"])["rate"]
    assert ax.texts[1].get_text() == f"GMP\n{rates['GMP', 'GMP']:+.2f}"
    assert ax.texts[3].get_text() == f"Rare\n({rates['Rare', 'Rare']:+.2f})"
    assert [text.get_bbox_patch().get_linestyle() == "--" for text in ax.texts[:4]] == [False, False, False, True]
    np.testing.assert_allclose([float(text.get_text()) for text in ax.texts[4:]], rates[:4], atol=0.005)
    assert np.corrcoef([arrow.get_linewidth() for arrow in ax.patches], rates[:4])[0, 1] == pytest.approx(1)
    assert [panel.get_title().split()[0] for panel in cl.pl.rate_graph(fitted, groups="all").axes[:2]] == list(MEANS)


def test_rate_matrix_averages_the_supported_times(fitted):
    ax = cl.pl.rate_matrix(fitted)
    rates = cl.get.rates(fitted)
    expected = (
        rates["rate"].where(rates["supported"]).groupby([rates["group"], rates["source"], rates["target"]], sort=False)
    )
    edges, growth = (image.get_array().filled(np.nan) for image in ax.images)
    np.testing.assert_allclose(np.hstack([edges[:, :4], growth[:, 4:]]), expected.mean().to_numpy().reshape(3, 8))
    assert ax.collections[0].get_offsets().tolist() == [[7, 0], [7, 1], [7, 2]]

    edges, growth = (image.get_array() for image in cl.pl.rate_matrix(fitted, groups="fast", time=4).images)
    one = rates.query("group == 'fast' and time == 4").set_index(["source", "target"])["rate"]
    assert (edges[1, 2], growth[1, 1], edges.count()) == (one["GMP", "$Mono"], one["GMP", "GMP"], 4)


def test_rates_over_time_follow_the_table(fitted):
    assert len(cl.pl.rates_over_time(fitted).axes) == 8
    ax = cl.pl.rates_over_time(fitted, groups="slow", rates="$Mono")
    solid, dotted = ax.lines[0], ax.lines[-1]
    rates = cl.get.rates(fitted, times=solid.get_xdata()).query("group == 'slow' and source == '$Mono'")
    assert 0 < rates["supported"].mean() < 1
    np.testing.assert_allclose(solid.get_ydata(), rates["rate"].where(rates["supported"]))
    np.testing.assert_allclose(dotted.get_ydata(), rates["rate"])
    assert dotted.get_linestyle() == ":"
    assert cl.pl.rates_over_time(fitted, rates=("GMP", "$Mono")).get_title() == r"GMP → \$Mono"


def test_trajectories_show_observed_and_fitted(fitted):
    line, dots = cl.pl.trajectories(fitted, groups="fast", states="GMP").lines
    counts = cl.get.counts(fitted, times=line.get_xdata()).query("group == 'fast' and state == 'GMP'")
    np.testing.assert_allclose(line.get_ydata(), counts["predicted"])
    sequenced = fitted.obs.query("kind == 'fast' and state == 'GMP'").groupby("day").size()
    np.testing.assert_allclose(dots.get_xydata(), np.column_stack([[2, 4], sequenced * [2, 5]]))
    assert to_hex(line.get_color()) == "#00ff00"
    assert [panel.get_title() for panel in cl.pl.trajectories(fitted).axes] == [*MEANS, "All cells"]


@pytest.mark.parametrize(
    ("plot", "arguments", "table", "value"),
    [
        ("rates_over_time", {"rates": "GMP"}, "rates", "rate"),
        ("trajectories", {"states": "GMP"}, "counts", "predicted"),
    ],
)
def test_intervals_become_bands(fitted, monkeypatch, plot, arguments, table, value):
    assert not getattr(cl.pl, plot)(fitted, groups="fast", **arguments).collections
    plain = getattr(cl.get, table)
    monkeypatch.setattr(
        cl.get, table, lambda *a, **k: plain(*a, **k).eval(f"ci_low = {value} - 1\nci_high = {value} + 2")
    )
    ax = getattr(cl.pl, plot)(fitted, groups="fast", **arguments)
    band, line = ax.collections[0].get_paths()[0].vertices[:, 1], ax.lines[0].get_ydata()
    assert (band.min(), band.max()) == pytest.approx((line.min() - 1, line.max() + 2))


def test_each_sample_has_its_own_trajectory():
    ax = cl.pl.trajectories(experiment(sample_key="well"), groups="fast", states="GMP")
    assert [line.get_marker() for line in ax.lines] == ["None", "o", "None", "s"]


def test_mean_weighs_groups_by_their_cells_in_the_source(fitted):
    growth = cl.pl.mean_vs_background(fitted, times=4).collections[1]
    rates = cl.get.rates(fitted, times=4).query("source == 'GMP' and target == 'GMP'")["rate"].to_numpy()
    cells = cl.get.counts(fitted, times=4).query("state == 'GMP'")["predicted"].to_numpy()
    np.testing.assert_allclose(growth.get_offsets()[1], [rates[2], np.average(rates[:2], weights=cells[:2])])
    assert growth.get_facecolors()[:, 3].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("plot", ["state_graph", *RATE_PLOTS])
def test_one_axes_is_enough_after_reopening(fitted, reopen, plot):
    ax = plt.subplots()[1]
    assert getattr(cl.pl, plot)(reopen(fitted.copy()), ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1
    assert "relative" not in words(ax)


def test_without_scale_factors_nothing_looks_absolute():
    adata = experiment(scaled=False)
    for plot in RATE_PLOTS:
        said = words(getattr(cl.pl, plot)(adata))
        assert ("sequenced cells" if plot == "trajectories" else "relative") in said
        assert "in the culture" not in said


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("rate_graph", {"groups": "fats"}, "Did you mean 'fast'"),
        ("rate_graph", {"time": [2, 4]}, "one time"),
        ("rate_matrix", {"time": 9}, "from 0 to 4"),
        ("rates_over_time", {"rates": [("Rare", "GMP")]}, "Unknown rate"),
        ("trajectories", {"states": []}, "at least one state"),
        ("mean_vs_background", {"key": "other"}, "no result"),
    ],
)
def test_bad_arguments_leave_no_figure(fitted, plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(cl.pl, plot)(fitted, **arguments)
    assert not plt.get_fignums()


def test_a_state_that_was_never_measured_leaves_the_layout_whole():
    adata = cl.datasets.simulate(n_clones=60, n_genes=0)
    edges = cl.get.state_graph(adata)
    adata = adata[adata.obs["cell_type"] != "MEP"].copy()
    cl.pp.state_graph(adata, edges=edges, unobserved="MEP")
    cl.tl.fit_rates(adata, groupby="clone_type", likelihood="totals", mode="constant")
    figure = cl.pl.trajectories(adata)
    figure.canvas.draw()
    assert figure.legends[0].get_tightbbox().y1 <= min(ax.get_tightbbox().y0 for ax in figure.axes)
