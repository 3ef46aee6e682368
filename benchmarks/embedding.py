"""The layout of clones beside umap-learn's, on the same graph and for as many epochs.

    python benchmarks/embedding.py

Set NUMBA_CACHE_DIR to an empty folder to see what the first call after installing costs.
"""

import common
import numpy as np
from meta_clones import count_matrix
from scipy import sparse
from sklearn.manifold import trustworthiness

from clades._clones import embedding
from clades._clones.clone_graph import fuzzy_edges
from clades._clones.meta import Clustering, _Profiles


def by_clades(edges, points):
    return embedding.embed(edges, points, np.random.default_rng(0))


def by_umap(edges, points):
    from umap.umap_ import simplicial_set_embedding

    graph = sparse.coo_matrix((edges.weight, (edges.first, edges.second)), (edges.n_nodes,) * 2)
    model = (2, 1.0, embedding.A, embedding.B, 1.0, embedding.NEGATIVES, embedding.EPOCHS, "spectral")
    rng = np.random.RandomState(0)
    return simplicial_set_embedding(points, graph + graph.T, *model, rng, "euclidean", {}, False, {}, False)[0]


def compare(name, adata):
    profiles = _Profiles(sparse.csr_array(count_matrix(adata).to_numpy()), Clustering(), np.random.default_rng(0))
    edges = fuzzy_edges(profiles.index[:, : profiles.k], profiles.distance[:, : profiles.k])
    for layout in (by_clades, by_umap):
        (first, _), (later, places) = (common.timed(lambda: layout(edges, profiles.points)) for _ in range(2))  # noqa: B023
        trust = trustworthiness(profiles.points, places, n_neighbors=15)
        print(f"{name}, {layout.__name__}: {first:.2f} s, then {later:.2f} s; trustworthiness {trust:.3f}")


if __name__ == "__main__":
    compare("LARRY", common.larry())
    compare("Cord blood", common.cord_blood())
