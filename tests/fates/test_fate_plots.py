import matplotlib.pyplot as plt
import numpy as np
import pytest

import clades as cl


def lengths(bars, tracks):
    return np.ptp(np.array(bars.get_segments())[..., 0], axis=1) / np.ptp(tracks.get_segments()[0][:, 0])


def test_realisation_shows_seen_clones_first_and_founders_when_asked(simulated):
    fates = cl.get.fates(simulated).query("state == 'Mono $1'")
    (ax,) = cl.pl.realisation(simulated, states="Mono $1").axes
    ax.figure.canvas.draw()
    seen = fates.drop_duplicates("group")
    np.testing.assert_allclose(lengths(ax.collections[1], ax.collections[0]), seen["observed"])
    np.testing.assert_allclose((ax.lines[0].get_xdata() - 0.08) / 0.84, seen["simulated"])
    figure = cl.pl.realisation(simulated, states="Mono $1", among="founders")
    for ax, (_, rows) in zip(figure.axes, fates.groupby("start", sort=False), strict=True):
        top = float(ax.get_xlabel().split()[-1])
        np.testing.assert_allclose(top * lengths(ax.collections[1], ax.collections[0]), rows["probability"], atol=1e-9)


@pytest.mark.parametrize("value", ["divisions", "arrival"])
def test_divisions_draws_a_histogram_and_its_mean(simulated, value):
    ax = plt.subplots()[1]
    cl.pl.divisions(simulated, groups="myeloid", states="Neu", start="GMP", value=value, ax=ax)
    rows = cl.get.divisions(simulated).query("group == 'myeloid' and state == 'Neu' and start == 'GMP'")
    tops, edges, floor = ax.patches[0].get_data()
    np.testing.assert_allclose((tops - floor) / (tops - floor).sum(), np.histogram(rows[value], edges)[0] / len(rows))
    assert ax.lines[0].get_xdata()[0] == pytest.approx(rows[value].mean())


def test_clone_size_check_draws_the_observed_tail(simulated):
    ax = cl.pl.clone_size_check(simulated, groups="myeloid").axes[0]
    obs = simulated.obs.query("clone_type == 'myeloid'")
    sizes = obs.query("day == 2")["clone"].value_counts()
    x, y = ax.lines[1].get_data()
    np.testing.assert_allclose(y, [(sizes >= size).sum() / obs["clone"].nunique() for size in x])


def test_fate_probabilities_colour_each_cell_at_its_place(simulated):
    for options, table, column in [
        ({"states": "Neu", "among": "all"}, cl.get.fate_probabilities(simulated), "Neu"),
        ({"groups": "myeloid"}, cl.get.meta_clone_probabilities(simulated), "myeloid"),
    ]:
        dots = cl.pl.fate_probabilities(simulated, basis="umap", **options).axes[0].collections[0]
        drawn = dict(zip(map(tuple, dots.get_offsets().data), dots.get_array(), strict=True))
        assert [drawn[tuple(point)] for point in simulated.obsm["X_umap"]] == table[column].tolist()


def test_fate_probabilities_colour_the_progenitors_of_one_time_even_in_a_subset(simulated):
    early = simulated.obs["day"] == 2
    wanted = (early & simulated.obs["cell_type"].isin(cl.get.state_graph(simulated)["source"])).to_numpy()
    expected = np.sort(cl.get.fate_probabilities(simulated)["Neu"][wanted])
    for figure in (
        cl.pl.fate_probabilities(simulated, states="Neu", time=2),
        cl.pl.fate_probabilities(simulated[early], states="Neu"),
    ):
        np.testing.assert_array_equal(np.sort(figure.axes[0].collections[0].get_array()), expected)
    assert figure.axes[-1].get_ylabel() == "Share of its descendants"
    with pytest.raises(ValueError, match="No cells were sampled at time 3"):
        cl.pl.fate_probabilities(simulated, time=3)


def test_lineage_tree_draws_every_cell(simulated):
    ax = cl.pl.lineage_tree(simulated, group="myeloid", rng=1)
    tree = cl.get.lineage_tree(simulated, group="myeloid", rng=1)
    lines = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(lines[:, 1:, 0], tree[["start", "end"]])
    leaves = tree["event"].isin(["alive", "death"])
    assert len(set(lines[leaves, 2, 1])) == leaves.sum()


def test_volcano_and_violin(fitted):
    cl.tl.rank_genes(fitted, groupby="clone_type", reference="erythroid")
    table = cl.get.ranked_genes(fitted)
    ax = cl.pl.volcano(fitted, n_labels=3)
    up = table.query("pval_adj < 0.05 and score > 0")
    np.testing.assert_allclose(ax.collections[1].get_offsets(), np.c_[up["log2_fold_change"], -np.log10(up["pval"])])
    assert {text.get_text() for text in ax.texts} == set(table.nsmallest(3, "pval")["gene"])

    gene = table["gene"][0]
    ax = cl.pl.violin(fitted, genes=gene).axes[0]
    means = cl.get.signature_expression(fitted, gene).query("group == 'myeloid'").groupby("clone")["expression"].mean()
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 1], means)
    assert len(means) == table["n_clones"][0]
