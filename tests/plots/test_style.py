import io

import matplotlib.pyplot as plt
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
    assert b">Time</text>" in saved(figure, "svg")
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
