import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import clades as cl


def labels(ticks):
    return [tick.get_text().replace("\\", "") for tick in ticks]


def test_a_clone_is_drawn_where_its_cells_are(two_lineages):
    panels = cl.pl.clones(two_lineages, ["c1", "c2"])
    assert [panel.get_title() for panel in panels] == ["Day 3", "Day 10"]
    cells = (two_lineages.obs["clone"] == "c2") & (two_lineages.obs["day"] == 10)
    np.testing.assert_array_equal(panels[1].collections[-1].get_offsets(), two_lineages.obsm["X_umap"][cells])
    ax = plt.subplots()[1]
    assert cl.pl.clones(two_lineages, "c2", ax=ax) is ax
    assert len(ax.collections[-1].get_offsets()) == 12
    with pytest.raises(ValueError, match="Unknown embedding"):
        cl.pl.clones(two_lineages, basis="tsne")


def test_clones_are_stacked_by_their_share_of_each_time(two_lineages):
    obs = two_lineages.obs.dropna(subset="clone")
    shares = pd.crosstab(obs["clone"], obs["day"], normalize="columns")
    ax = cl.pl.clones_over_time(two_lineages, ["c2", "c1"])
    heights = np.array([[bar.get_height() for bar in bars] for bars in ax.containers])
    np.testing.assert_allclose(heights[:2], shares.loc[["c2", "c1"]])
    np.testing.assert_allclose([bar.get_y() for bar in ax.containers[2]], 1 - heights[2])
    assert labels(ax.get_legend().texts) == ["Other clones", "c1", "c2"]
    largest = labels(cl.pl.clones_over_time(two_lineages, n_clones=1).get_legend().texts)[1]
    assert shares.loc[largest].sum() == pytest.approx(shares.sum(axis=1).max())
    with pytest.raises(ValueError, match="Unknown clone"):
        cl.pl.clones_over_time(two_lineages, "c")


def test_quality_plots_draw_their_tables(two_lineages):
    two_lineages.obs.loc[two_lineages.obs["state"] == "A", "clone"] = None
    ax = cl.pl.barcoding(two_lineages)
    assert labels(ax.get_yticklabels()) == ["$D$", "A", "B/1", "C", "all cells"]
    assert ax.images[0].get_array()[:4, 0].tolist() == [1, 0, 1, 1]
    overlap = cl.get.clone_overlap(two_lineages)
    assert labels(cl.pl.clone_overlap(two_lineages).texts) == overlap["shared"].astype(str).tolist()
    assert cl.pl.clone_sizes(two_lineages).lines[0].get_ydata()[0] == overlap["clones1"][0]
    np.testing.assert_allclose(
        cl.pl.diversity(two_lineages).lines[0].get_ydata(), cl.get.diversity(two_lineages)["rarefied"]
    )
    bars = cl.pl.sister_agreement(two_lineages, time=10).patches
    assert [bar.get_width() for bar in bars] == cl.get.sister_agreement(two_lineages, time=10)["agreement"].tolist()


def test_each_sample_has_a_panel(two_lineages):
    cl.pp.setup(two_lineages, sample_key="well")
    for plot in (cl.pl.barcoding, cl.pl.clone_sizes, cl.pl.clone_overlap, cl.pl.clones_over_time):
        assert [panel.get_title() for panel in plot(two_lineages)] == ["1", "2"]
    assert len(cl.pl.diversity(two_lineages).lines) == 2


def test_coupling_is_drawn_in_the_order_of_the_tree(two_lineages):
    cl.tl.fate_coupling(two_lineages, n_permutations=100)
    cl.tl.fate_hierarchy(two_lineages, n_boot=10)
    tree, ax = cl.pl.fate_hierarchy(two_lineages), cl.pl.fate_coupling(two_lineages)
    order = labels(tree.get_yticklabels())
    assert labels(tree.texts) == ["100%", "100%"]
    assert labels(ax.get_yticklabels()) == order
    assert ax.images[0].get_array()[0, 1] == cl.get.fate_coupling(two_lineages).loc[order[0], order[1]]
    assert labels(ax.texts)[:3] == ["+", "−", "−"]
    for mark in ax.texts:  # each stands on a colour that says the same
        column, row = mark.get_position()
        assert ax.images[0].get_array().mask[row, column]
        assert (ax.images[1].get_array()[row, column] > 0) == (mark.get_text() == "+")
    ax.figure.canvas.draw()


def test_biased_clones_are_counted_and_marked(two_lineages):
    cl.tl.fate_bias(two_lineages)
    biased = cl.get.fate_bias(two_lineages).query("pval_adj <= 0.2")
    assert sum(bar.get_width() for bar in cl.pl.fate_bias(two_lineages, fdr=0.2).patches) == len(biased) > 0
    points = cl.pl.fate_bias(two_lineages, fate="A", fdr=0.2).collections[1].get_offsets()
    np.testing.assert_allclose(points, biased.query("fate == 'A'")[["clone_size", "fraction"]])
