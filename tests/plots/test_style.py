import io
from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.text import Text

import clades as cl


@pytest.fixture(scope="module")
def adata():
    adata = cl.datasets.simulate(n_clones=60)
    cl.tl.fate_coupling(adata, n_permutations=20)
    return adata


def saved(figure, kind):
    figure.savefig(file := io.BytesIO(), format=kind)
    return file.getvalue()


def test_saved_text_is_editable_and_matplotlib_is_left_as_it_was(adata):
    before = dict(plt.rcParams)
    figure = cl.pl.diversity(adata).figure
    assert b">Time (days)</text>" in saved(figure, "svg")
    assert b"/FontFile2" in saved(figure, "pdf") and b"/Type3" not in saved(figure, "pdf")
    with pytest.raises(ValueError, match="Unknown measure"):
        cl.pl.diversity(adata, measure="gini")
    assert dict(plt.rcParams) == before


@pytest.mark.parametrize("name", ["barcoding", "clone_sizes", "clones", "diversity", "fate_coupling", "state_graph"])
def test_text_has_the_shared_sizes_whatever_the_notebook_uses(adata, name):
    with plt.rc_context({"font.size": 14, "axes.titlesize": 20, "xtick.labelsize": 14}):
        getattr(cl.pl, name)(adata)
        plt.gcf().draw_without_rendering()
    sizes = {text.get_fontsize() for text in plt.gcf().findobj(Text) if text.get_text() and text.get_visible()}
    assert sizes and max(sizes) <= 9


def test_the_labels_of_celltags_six_times_do_not_touch(real_data):
    adata = ad.AnnData(obs=pd.read_csv(real_data / "celltag" / "biddy_clonal_cells.csv.gz", index_col="cell"))
    cl.pp.setup(adata, clone_key="CellTag.D0", time_key="Day", state_key="CellType.Monocle")
    cl.tl.meta_clones(adata)
    for name in ("barcoding", "clone_overlap", "clones_over_time", "diversity", "clone_heatmap"):
        getattr(cl.pl, name)(adata)
        plt.gcf().draw_without_rendering()
        times = {f"{word}{time}" for word in ("", "Time ") for time in adata.obs["Day"].unique()}
        texts = [text for text in plt.gcf().findobj(Text) if text.get_visible() and text.get_text() in times]
        boxes = [text.get_window_extent() for text in texts]
        assert len(boxes) >= 6 and not any(a.overlaps(b) for a, b in combinations(boxes, 2)), name
