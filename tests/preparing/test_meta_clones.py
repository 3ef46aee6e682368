import random

import anndata as ad
import igraph
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import clades as cl
from clades import _store
from clades._clones import meta
from clades._clones.clone_graph import distinct_rows, fuzzy_edges, principal_components
from clades._clones.meta import Clustering, cluster
from clades._clones.neighbours import nearest

SIZES = (60, 45, 30)


def three_types(sizes=SIZES):
    """Clones × 12 counts; each type fills four columns of its own."""
    kind = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).poisson(6 * (np.arange(12) // 4 == kind[:, None])), kind


def as_cells(counts):
    clone, column = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    obs = pd.DataFrame({"clone": [f"c{i}" for i in clone], "day": column % 2, "cell_type": column // 2})
    extra = pd.DataFrame({"clone": ["tiny", "tiny", None], "day": 0, "cell_type": 0})
    adata = ad.AnnData(obs=pd.concat([obs, extra], ignore_index=True).rename(index=str))
    cl.pp.setup(adata)
    return adata


@pytest.fixture
def clustered():
    return cl.tl.meta_clones(as_cells(three_types()[0]), method="leiden", resolution=0.3, copy=True)


def test_types_are_found_numbered_by_size_and_stable(clustered, reopen):
    adata = reopen(clustered)
    labels = adata.obs["meta_clone"]
    assert list(labels.cat.categories) == ["0", "1", "2"]
    assert labels.iloc[-3:].isna().all()
    assert labels.iloc[:-3].astype(int).tolist() == (adata.obs["cell_type"].iloc[:-3] // 2).tolist()
    table = cl.get.meta_clones(adata)
    assert table["clones"].tolist() == list(SIZES)
    assert table["cells"].sum() == adata.n_obs - 3
    assert (table["stability"] > 0.95).all()

    places = cl.get.clone_embedding(adata)
    neighbour = nearest(places[["x", "y"]].to_numpy(), places[["x", "y"]].to_numpy(), 6)[0]
    assert (places["meta_clone"].to_numpy()[neighbour] == places[["meta_clone"]].to_numpy()).all()


def test_cuts_through_one_cloud_are_unstable():
    adata = as_cells(np.random.default_rng(0).poisson(3, (300, 12)))
    cl.tl.meta_clones(adata, method="leiden")
    assert cl.get.meta_clones(adata)["stability"].mean() < 0.6


def test_order_of_cells_and_global_state_do_not_matter():
    adata = as_cells(np.random.default_rng(0).poisson(0.4, (300, 12)))
    shuffled = adata[np.random.default_rng(1).permutation(adata.n_obs)]
    before = random.getstate()
    cl.tl.meta_clones(shuffled, method="leiden")
    assert random.getstate() == before
    assert "meta_clone" not in adata.obs
    cl.tl.meta_clones(adata, method="leiden")
    pd.testing.assert_series_equal(shuffled.obs["meta_clone"][adata.obs_names], adata.obs["meta_clone"])
    pd.testing.assert_frame_equal(cl.get.clone_embedding(shuffled), cl.get.clone_embedding(adata))

    result = _store.load(adata, _store.layout.META_CLONES, meta.MetaClones)
    again = cluster(_store.lineage(adata).counts().by_time(), result.settings, 0)
    np.testing.assert_array_equal(again[again >= 0], result.label)


@pytest.mark.parametrize("seed", range(25))
def test_rules_hold_on_any_counts(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.uniform(0.3, 3), (rng.integers(15, 400), rng.integers(1, 9)))
    settings = Clustering(n_neighbors=int(rng.integers(2, 30)), transform=rng.choice(list(meta.TRANSFORMS)))
    labels = cluster(sparse.csr_array(counts), settings, seed)
    large = counts.sum(axis=1) >= 3
    np.testing.assert_array_equal(labels >= 0, large & (large.sum() >= 15))
    sizes = np.bincount(labels[labels >= 0])
    assert (sizes >= 15).all()
    assert (np.diff(sizes) <= 0).all()
    assert len(np.unique(np.column_stack([counts, labels]), axis=0)) == len(np.unique(counts, axis=0))
    order = rng.permutation(len(counts))
    np.testing.assert_array_equal(cluster(sparse.csr_array(counts[order]), settings, seed), labels[order])


@pytest.mark.parametrize("n_profiles", [1, 2, 3])
def test_a_few_profiles_repeated(n_profiles):
    adata = as_cells(np.repeat(5 * np.eye(4, dtype=int)[:n_profiles], 20, axis=0))
    cl.tl.meta_clones(adata, method="leiden")
    assert cl.get.meta_clones(adata)["clones"].tolist() == [20] * n_profiles
    assert np.isfinite(cl.get.clone_embedding(adata)[["x", "y"]]).all(axis=None)


def test_the_generators_of_python_and_igraph_are_left_as_they_were():
    adata, own = cl.datasets.simulate(n_clones=60, n_genes=5), random.Random(0)
    before = random.getstate()
    cl.tl.meta_clones(adata, method="leiden", resolution=1.0)
    assert random.getstate() == before
    igraph.set_random_number_generator(own)
    try:
        cl.tl.meta_clones(adata, method="leiden", resolution=1.0)
        before = own.getstate()
        igraph.Graph.Erdos_Renyi(10, 0.5)
        assert own.getstate() != before
    finally:
        igraph.set_random_number_generator(random)


def test_clones_outside_the_sample_follow_their_neighbours(monkeypatch):
    monkeypatch.setattr(meta, "MAX_NODES", 150)
    counts, kind = three_types((300, 200, 100))
    result = meta.describe(sparse.csr_array(counts), np.arange(600), Clustering(resolution=0.3), range(3), 0)
    np.testing.assert_array_equal(result.label, kind)
    assert (kind[nearest(result.embedding, result.embedding, 2)[0][:, 1]] == kind).all()


def test_components_are_those_of_all_clones():
    counts = np.random.default_rng(0).poisson([0.2, 0.5, 1, 2], (200, 4))
    rows, place, copies = distinct_rows(sparse.csr_array(counts))
    ours = principal_components(rows, copies, 2)[place]
    np.testing.assert_allclose(np.abs(ours), np.abs(PCA(2).fit_transform(counts)), atol=1e-9)


def test_fuzzy_weights_sum_as_umaps_do():
    # Nodes 0-4 point to nodes 5-9 and those to 10-14, and so on around, so no edge is listed from both ends.
    index = (np.arange(15)[:, None] // 5 + 1) % 3 * 5 + np.arange(5)
    edges = fuzzy_edges(index, np.sort(np.random.default_rng(0).uniform(1, 2, (15, 5)), axis=1))
    assert edges.weight.sum() == pytest.approx(15 * np.log2(6))
    assert (edges.weight == 1).sum() == 15


def test_renamed_merged_and_subset(clustered):
    whole = cl.get.clone_embedding(clustered).set_index("clone")
    clustered.obs["meta_clone"] = clustered.obs["meta_clone"].map({"0": "big", "1": "rest", "2": "rest"})
    table = cl.get.meta_clones(clustered).set_index("meta_clone")
    assert table["clones"].to_dict() == {"big": 60, "rest": 75}
    assert table["stability"].isna().tolist() == [False, True]
    part = cl.get.clone_embedding(clustered[clustered.obs["meta_clone"] == "rest"]).set_index("clone")
    assert len(part) == 75
    pd.testing.assert_frame_equal(part[["x", "y"]], whole.loc[part.index, ["x", "y"]])
    clustered.obs["day"] += 1
    with pytest.raises(ValueError, match="out of date"):
        cl.get.meta_clones(clustered)


def test_one_sample_of_two_that_share_clone_names():
    adata = as_cells(three_types()[0])
    adata.obs["well"] = np.where(adata.obs["cell_type"] % 2, "a", "b")
    cl.pp.setup(adata, sample_key="well")
    cl.tl.meta_clones(adata, method="leiden")
    whole = cl.get.clone_embedding(adata)
    part = cl.get.clone_embedding(adata[adata.obs["well"] == "a"])
    assert part["x"].tolist() == whole["x"][whole["clone"].str.startswith("a:")].tolist()


def test_mudata_and_another_key():
    mdata = md.MuData({"rna": as_cells(three_types()[0])})
    cl.pp.setup(mdata)
    cl.tl.meta_clones(mdata, method="leiden", resolution=0.3, key_added="coarse", n_resamples=0)
    assert mdata.obs["meta_clone_coarse"].nunique() == 3
    assert cl.get.meta_clones(mdata, key="coarse")["stability"].isna().all()


def test_clone_counts(clustered):
    table = cl.get.clone_counts(clustered)
    expected = clustered.obs.groupby(["clone", "day", "cell_type"], observed=True).size()
    assert table["cells"].tolist() == expected.tolist()
    assert table.iloc[-1].tolist() == ["tiny", 0.0, "0", 2]
    grouped = cl.get.clone_counts(clustered, groupby="meta_clone")
    assert grouped.groupby("group")["clone"].nunique().tolist() == list(SIZES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_cells": 500}, "Only 0 of 136 clones"),
        ({"resolution": 0}, "`resolution`"),
        ({"n_neighbors": 1.5}, "`n_neighbors`"),
        ({"transform": "log"}, "Did you mean 'log1p'"),
        ({"key_added": "a/b"}, "cannot name"),
    ],
)
def test_bad_input_changes_nothing(arguments, message):
    adata = as_cells(three_types()[0])
    with pytest.raises(ValueError, match=message):
        cl.tl.meta_clones(adata, method="leiden", **arguments)
    assert list(adata.obs) == ["clone", "day", "cell_type"]


def test_the_papers_cord_blood_meta_clones(real_data):
    counts = pd.read_csv(real_data / "cord_blood" / "clone_counts.csv", index_col="clone")
    paper = pd.read_csv(real_data / "cord_blood" / "meta_clones.csv", index_col="clone")["clades_meta_clone"]
    labels = cluster(sparse.csr_array(counts.to_numpy()), Clustering(), 0)
    assert adjusted_rand_score(paper[counts.index], labels) > 0.7


@pytest.mark.parametrize(("n_points", "k"), [(40, 5), (1003, 5), (3000, 1)])
def test_neighbours_are_exact(n_points, k):
    queries, points = np.split(np.random.default_rng(k).normal(size=(50 + n_points, 10)), [50])
    distances = np.linalg.norm(queries[:, None] - points, axis=2)
    np.testing.assert_array_equal(nearest(queries, points, k)[0], distances.argsort(axis=1)[:, :k])
