import matplotlib.pyplot as plt
import numpy as np
import pytest

import clades as cl


def metric(adata, name):
    return cl.get.fate_metrics(adata).query("metric == @name").set_index("model")["value"]


def test_roc_curves_enclose_the_reported_areas(analysed):
    ax = plt.subplots()[1]
    assert cl.pl.fate_roc(analysed, fate="Mono $1$", ax=ax) is ax
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in ax.lines]
    expected = metric(analysed, "auroc")[["final", "network", "linear", "shuffled", "majority"]]
    np.testing.assert_allclose(areas, expected, atol=0.01)
    assert ax.get_title() == r"Mono \$1\$"


def test_calibration_bins_average_to_the_share_of_the_fate(analysed):
    line = next(one for one in cl.pl.fate_calibration(analysed, n_bins=4).lines if one.get_label() == "Final model")
    assert len(line.get_xdata()) == 4
    assert line.get_ydata().mean() == pytest.approx(cl.get.fate_predictions(analysed)["observed"][::2].mean())


def test_accuracy_shows_every_choice_of_times(analysed, quick):
    cl.tl.predict_fate(analysed, times=2, use_rep="X_umap", key_added="early", **quick)
    ax = cl.pl.fate_accuracy(analysed)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2\n120 clones", "2, 4\n120 clones"]
    assert ax.lines[0].get_ydata()[1] == metric(analysed, "accuracy")["final"]


def test_early_cells_are_coloured_by_their_scores(analysed):
    late, early = cl.pl.predicted_fate(analysed, basis="umap").collections
    assert len(late.get_offsets()) == 240
    np.testing.assert_array_equal(np.sort(early.get_array()), np.sort(cl.get.fate_scores(analysed)["Ery/Meg"].dropna()))


def test_expression_plots_draw_the_table(analysed):
    assert len(cl.pl.predicted_expression(analysed, state="Ery/Meg").collections[0].get_offsets()) == 60
    table = cl.get.expression_predictions(analysed, genes="gene_1")
    points = cl.pl.predicted_expression(analysed, gene="gene_1").collections[0].get_offsets()
    np.testing.assert_allclose(points, table[["observed", "predicted"]])
    assert len(cl.pl.expression_distributions(analysed)) == 4
    (panel,) = cl.pl.expression_distributions(analysed, genes="gene_1", states="Ery/Meg")
    means = [lines.get_segments()[0][0, 1] for lines in panel.collections[1::2]]
    np.testing.assert_allclose(means, table.query("state == 'Ery/Meg'")[["observed", "predicted"]].mean(), rtol=1e-4)


def test_gene_plots_draw_their_tables(analysed):
    panels = cl.pl.fate_drivers(analysed, n_genes=4)
    assert [panel.get_title() for panel in panels] == ["Day 2", "Day 4"]
    top = cl.get.fate_drivers(analysed).query("time == 4").drop_duplicates("gene").head(4)
    assert [label.get_text() for label in panels[1].get_yticklabels()] == list(top["gene"])
    np.testing.assert_allclose([bar.get_width() for bar in panels[1].patches], top["importance"], rtol=1e-5)

    bars = cl.pl.driver_enrichment(analysed).patches
    np.testing.assert_allclose([10 ** -bar.get_width() for bar in bars], cl.get.driver_enrichment(analysed)["pval_adj"])
    ax = cl.pl.perturbation(analysed)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), cl.get.perturbation_tests(analysed)["shift"])
    assert len(ax.collections[0].get_offsets()) == 120
    ax.figure.canvas.draw()
