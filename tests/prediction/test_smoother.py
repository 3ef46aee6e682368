import anndata as ad
import numpy as np
import pandas as pd

import clades as cl


def chessboard(n_clones, squares, seen_early=1.0):
    """Clones whose fate is the colour of their square. Each has one cell on days 4 and 6, and some on day 2."""
    rng = np.random.default_rng(0)
    place = rng.random((n_clones, 2))
    fate = np.array(["A", "B"])[(place * squares).astype(int).sum(axis=1) % 2]
    clone, day = np.arange(n_clones).repeat(3), np.tile([2, 4, 6], n_clones)
    obs = pd.DataFrame({"clone": clone.astype(str), "day": day, "state": np.where(day == 6, fate[clone], "stem")})
    adata = ad.AnnData(obs=obs.rename(index=str), obsm={"X_umap": place[clone]})
    adata = adata[(day > 2) | (clone < seen_early * n_clones)].copy()
    cl.pp.setup(adata)
    return adata


def accuracy(adata):
    return cl.get.fate_metrics(adata).query("metric == 'accuracy'").set_index("model")["value"]


def test_small_patches_are_learned_also_from_clones_that_have_no_input(quick, reopen):
    adata = chessboard(900, 5, seen_early=0.1)
    cl.tl.predict_fate(adata, times=[2], use_rep="X_umap", **quick)
    assert cl.get.fate_metrics(adata)["n_clones"][0] == 90
    assert accuracy(adata)["final"] > 0.75 > 0.68 > accuracy(adata)[["network", "shuffled"]].max()

    new = chessboard(900, 5)
    cl.tl.apply_fate_model(new, reference=reopen(adata))
    early, late = (new.obs[new.obs["day"] == day] for day in (2, 6))
    assert (early["predicted_fate_applied"].to_numpy() == late["state"].to_numpy()).mean() > 0.75


def test_a_clones_own_later_cells_do_not_give_its_fate_away(quick):
    adata = chessboard(200, 10**6)
    cl.tl.predict_fate(adata, times=[2], use_rep="X_umap", **quick)
    assert accuracy(adata)["final"] < 0.6
