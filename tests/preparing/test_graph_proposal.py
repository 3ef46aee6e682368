import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import clades as cl
from clades._clones import edge_evidence
from clades._clones.neighbours import nearest

TREE = {("stem", "mid"), ("mid", "up"), ("mid", "down")}
SEGMENTS = {"stem": ((0, 0), (1, 0)), "mid": ((1, 0), (2, 0)), "up": ((2, 0), (3, 1)), "down": ((2, 0), (3, -1))}


def branching(segments=SEGMENTS, n=200):
    """States along the arms of a Y. Each clone is seen in "stem", then "mid", then one of the two fates."""
    rng = np.random.default_rng(0)
    tables, places = [], []
    for i, (state, (start, end)) in enumerate(segments.items()):
        clone = np.arange(n) if i < 2 else np.arange(n) // 2 * 2 + i % 2
        tables.append(pd.DataFrame({"clone": clone, "day": min(i, 2) + 1, "cell_type": state}))
        places.append(start + rng.random((n, 1)) * np.subtract(end, start) + rng.normal(0, 0.08, (n, 2)))
    adata = ad.AnnData(obs=pd.concat(tables, ignore_index=True).rename(index=str), obsm={"X_umap": np.vstack(places)})
    cl.pp.setup(adata)
    return adata


def proposed(adata, **arguments):
    cl.pp.state_graph(adata, **{"root": "stem"} | arguments)
    return set(cl.get.state_graph(adata).itertuples(index=False, name=None))


@pytest.mark.parametrize("dimensions", [2, 20])
def test_neighbours_are_exact(dimensions):
    points = np.random.default_rng(0).normal(100, 1, (1100, dimensions))
    index, distance = nearest(points[:1000], points, 5)
    truth = cdist(points[:1000], points)
    np.testing.assert_array_equal(index, truth.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distance, np.sort(truth, axis=1)[:, :5], atol=1e-6)


def test_connectivity_is_scanpys():
    import scanpy as sc

    adata = branching()
    adata.obs["cell_type"] = adata.obs["cell_type"].astype("category")
    proposed(adata)
    from_embedding = cl.get.edge_evidence(adata)

    index, distance = nearest(adata.obsm["X_umap"], adata.obsm["X_umap"], 15)
    graph = sparse.csr_matrix((distance[:, 1:].ravel(), index[:, 1:].ravel(), np.arange(adata.n_obs + 1) * 14))
    adata.obsp["distances"] = adata.obsp["connectivities"] = graph
    adata.uns["neighbors"] = {"params": {"n_neighbors": 15}}
    sc.tl.paga(adata, groups="cell_type")
    states = adata.obs["cell_type"].cat.categories
    pairs = tuple(states.get_indexer(from_embedding[end]) for end in ("source", "target"))
    np.testing.assert_allclose(from_embedding["connectivity"], adata.uns["paga"]["connectivities"].toarray()[pairs])

    assert proposed(adata) == TREE
    assert cl.get.params(adata, "state_graph")["use_rep"] == "distances"
    pd.testing.assert_frame_equal(cl.get.edge_evidence(adata), from_embedding)


def test_clonal_evidence_by_hand():
    rows = ["a 1 X", "a 2 Y", "a 2 Y", "b 1 X", "b 1 Y", "b 2 Y", "c 1 Y", "c 2 X", "d 1 X", "d 2 Y", "e 1 X", "NA 1 X"]
    adata = ad.AnnData(obs=pd.DataFrame(map(str.split, rows), columns=["clone", "day", "state"]).rename(index=str))
    cl.pp.setup(adata)
    cl.pp.state_graph(adata, edges=[("X", "Y")])
    (row,) = cl.get.edge_evidence(adata).itertuples()
    assert (row.shared_clones, row.source_first, row.target_first) == (4, 2, 1)
    assert row.time_gap == pytest.approx((2 / 7 + 2 * 4 / 5) / (2 / 7 + 4 / 5) - (5 / 7 + 2 / 5) / (5 / 7 + 1 / 5))
    assert np.isnan(row.connectivity)


def test_the_tree_is_found_in_any_order_and_from_thinned_cells(monkeypatch):
    monkeypatch.setattr(edge_evidence, "MAX_CELLS_TREE", 500)
    adata = branching()
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)]
    assert proposed(shuffled) == proposed(adata) == TREE
    pd.testing.assert_frame_equal(cl.get.edge_evidence(shuffled), cl.get.edge_evidence(adata))


def test_a_state_that_touches_none_is_placed_by_its_clones():
    adata = branching(SEGMENTS | {"down": ((9, 9), (10, 9))})
    adata.obs.loc[adata.obs["cell_type"] == "stem", "clone"] //= 2
    assert proposed(adata) == TREE
    assert cl.get.edge_evidence(adata).query("proposed and target == 'down'")["connectivity"].item() == 0


def test_nothing_leaves_a_terminal_state():
    assert {source for source, _ in proposed(branching(), terminal=["mid", "up", "down"])} == {"stem"}


def test_a_modality_holds_the_embedding():
    mdata = md.MuData({"rna": branching()})
    cl.pp.setup(mdata)
    assert proposed(mdata) == TREE


def test_curating_the_evidence(reopen, tmp_path):
    adata = branching()
    proposed(adata)
    adata = reopen(adata)
    table = cl.get.edge_evidence(adata)
    table[table["source"] == "stem"].to_csv(tmp_path / "kept.csv")
    assert proposed(adata, edges=tmp_path / "kept.csv") == {("stem", "mid"), ("stem", "up"), ("stem", "down")}
    assert cl.get.edge_evidence(adata)["source"].tolist()[:3] == ["stem"] * 3
    assert proposed(adata, edges=table[table["proposed"]]) == TREE
    with pytest.raises(ValueError, match="`proposed` was edited"):
        proposed(adata, edges=table.assign(proposed=table["source"] == "stem"))


def test_without_an_embedding_clones_give_the_tree():
    adata = cl.datasets.simulate(n_clones=300, n_genes=0, rng=5)
    truth = set(cl.get.state_graph(adata).itertuples(index=False, name=None))
    adata.obsm.clear()
    assert proposed(adata, root=cl.get.params(adata, "state_graph")["root"]) == truth
    assert cl.get.edge_evidence(adata)["connectivity"].isna().all()


def test_larry_fates_all_come_from_the_undifferentiated(larry):
    cl.pp.setup(larry)
    star = {("undiff", state) for state in larry.obs["cell_type"].cat.categories if state != "undiff"}
    assert proposed(larry, root="undiff") == star


def test_the_clones_find_a_shortcut_that_their_order_misses():
    route = {("a", "b"): 0.4, ("b", "c"): 0.4, ("a", "d"): 0.2, ("a", "c"): 0.15}
    rates = {"all": route | {"a": 1.1, "b": 0.9, "c": -0.05, "d": 0}}
    adata = cl.datasets.simulate(rates=rates, n_clones=3000, n_genes=0, unbarcoded=0)
    adata.obsm.clear()
    cl.pp.state_graph(adata, root="a", refine=False)
    assert len(cl.get.state_graph(adata)) == 3
    cl.pp.state_graph(adata, root="a")
    gain = cl.get.edge_evidence(adata).query("proposed").set_index(["source", "target"])["gain"]
    assert set(gain.index) == set(route)
    assert (gain > 5).all()
