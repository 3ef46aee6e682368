import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import clades as cl


@pytest.fixture
def adata():
    """20 clones of 1 A at day 1 and 3 $B$ at day 2, and 16 clones of 2 A and 2 _C at day 2."""
    rows = [(f"x{i}", day, state) for i in range(20) for day, state in [(1, "A"), *[(2, "$B$")] * 3]]
    rows += [(f"y{i}", 2, state) for i in range(16) for state in ("A", "A", "_C", "_C")]
    obs = pd.DataFrame(rows, columns=["clone", "day", "state"]).rename(index=str)
    obs["state"] = pd.Categorical(obs["state"], ["A", "$B$", "_C"])
    adata = ad.AnnData(obs=obs, uns={"state_colors": ["#ff0000", "#00ff00", "#0000ff"]})
    cl.pp.setup(adata)
    cl.tl.meta_clones(adata, method="leiden")
    adata.uns["meta_clone_colors"] = ["#111111", "#eeeeee"]
    return adata


def test_heatmap_holds_each_clones_counts(adata):
    ax = cl.pl.clone_heatmap(adata)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(0), [[1, 0, 3, 0]] * 20 + [[0, 2, 0, 2]] * 16)
    assert [label.get_text().strip() for label in ax.get_xticklabels()] == ["A", "A", r"\$B\$", "_C"]
    assert [(bar.get_height(), to_hex(bar.get_facecolor())) for bar in ax.patches] == [(20, "#111111"), (16, "#eeeeee")]
    thinned = cl.pl.clone_heatmap(adata, max_clones=9)
    assert len(thinned.images[0].get_array()) == 9
    assert "9 of 36 clones" in thinned.get_ylabel()


def test_embedding_draws_what_get_returns(adata):
    given = plt.subplots()[1]
    assert cl.pl.meta_clone_embedding(adata, ax=given) is given
    dots = given.collections[0]
    drawn = {(*xy, to_hex(fill)) for xy, fill in zip(dots.get_offsets().tolist(), dots.get_facecolors(), strict=True)}
    clones = cl.get.clone_embedding(adata)
    assert drawn == {(row.x, row.y, adata.uns["meta_clone_colors"][int(row.meta_clone)]) for row in clones.itertuples()}
    assert [text.get_text() for text in given.get_legend().get_texts()] == [r"0: \$B\$ (20)", "1: _C (16)"]


def test_composition_stacks_shares_or_cells(adata):
    def bars(ax):
        return [(to_hex(bar.get_facecolor()), bar.get_x(), bar.get_width()) for bar in ax.patches]

    shares = cl.pl.meta_clone_composition(adata)
    assert bars(shares) == [("#ff0000", 0, 1), ("#ff0000", 0, 0.5), ("#00ff00", 0, 1), ("#0000ff", 0.5, 0.5)]
    assert [text.get_text() for text in shares.texts] == ["20", "60", "0", "64"]
    assert len(shares.figure.legends[0].get_texts()) == 3
    assert bars(cl.pl.meta_clone_composition(adata, times=1, normalize=False)) == [("#ff0000", 0, 20)]


@pytest.mark.parametrize("plot", ["clone_heatmap", "meta_clone_embedding", "meta_clone_composition"])
def test_without_meta_clones(adata, plot):
    del adata.obs["meta_clone"], adata.uns["clades"]["meta_clones"]
    with pytest.raises(ValueError, match=r"Run `cl\.tl\.meta_clones` first"):
        getattr(cl.pl, plot)(adata)
    assert not plt.get_fignums()
