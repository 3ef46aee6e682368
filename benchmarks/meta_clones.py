"""Meta-clones against the paper's labels and against scanpy's pipeline, and proposed graphs against known ones.

python benchmarks/meta_clones.py
"""

import subprocess
import sys
import warnings
from pathlib import Path

import anndata as ad
import common
import numpy as np
import pandas as pd
from scipy import sparse

import clades as cl
from clades._clones.meta import Clustering, cluster, describe

SEEDS = range(5)
FIRST_CALL = "import common, clades; a = common.larry(); "
FIRST_CALL += "print(common.timed(lambda: clades.tl.meta_clones(a, resolution=1))[0])"


def count_matrix(adata):
    """Clones of at least three cells × (time, state)."""
    wide = cl.get.clone_counts(adata).pivot(index="clone", columns=["time", "state"], values="cells").fillna(0)
    return wide[wide.sum(axis=1) >= 3].sort_index(axis=1)


def by_scanpy(counts, seed=0, *, umap=False):
    """The paper's steps with scanpy's defaults, and its fastest Leiden."""
    import scanpy as sc

    clones = ad.AnnData(counts.to_numpy(dtype=np.float32))
    with warnings.catch_warnings(action="ignore"):
        sc.tl.pca(clones)
        sc.pp.neighbors(clones)
        sc.tl.leiden(clones, flavor="igraph", n_iterations=2, random_state=seed)
        if umap:
            sc.tl.umap(clones)
    return clones.obs["leiden"].cat.codes.to_numpy(), clones.obsm.get("X_umap")


def agreement(first, second):
    """The mean adjusted Rand index between two lists of clusterings."""
    from sklearn.metrics import adjusted_rand_score

    return round(float(np.mean([adjusted_rand_score(a, b) for a in first for b in second if a is not b])), 2)


def compare(name, adata):
    from sklearn.manifold import trustworthiness

    counts = count_matrix(adata)
    matrix = sparse.csr_array(counts.to_numpy())
    first_scanpy = common.timed(lambda: by_scanpy(counts, umap=True))[0]
    scanpy_seconds, (_, umap) = common.timed(lambda: by_scanpy(counts, umap=True))
    our_seconds = common.timed(lambda: cl.tl.meta_clones(adata, method="leiden"), repeats=2)[0]
    ours, theirs = (
        [cluster(matrix, Clustering(), seed) for seed in SEEDS],
        [by_scanpy(counts, seed)[0] for seed in SEEDS],
    )
    places = cl.get.clone_embedding(adata).set_index("clone").loc[counts.index, ["x", "y"]]
    profile = counts.groupby(list(counts), sort=False).ngroup()
    table = {
        "seconds, all steps": (our_seconds, scanpy_seconds),
        "seconds, clustering alone": (
            common.timed(lambda: cluster(matrix, Clustering(), 0), repeats=3)[0],
            common.timed(lambda: by_scanpy(counts), repeats=2)[0],
        ),
        "meta-clones": [np.median([labels.max() + 1 for labels in runs]) for runs in (ours, theirs)],
        "clones in the smallest": [min(np.bincount(labels).min() for labels in runs) for runs in (ours, theirs)],
        "sets of equal clones that are split": [
            (pd.Series(runs[0]).groupby(profile.to_numpy()).nunique() > 1).sum() for runs in (ours, theirs)
        ],
        "ARI between seeds": (agreement(ours, ours), agreement(theirs, theirs)),
        "ARI with each other": (agreement(ours, theirs),) * 2,
        "trustworthiness of the embedding": [
            trustworthiness(counts.to_numpy(), np.asarray(xy), n_neighbors=15) for xy in (places, umap)
        ],
    }
    if "paper" in adata.obs:
        paper = [adata.obs.groupby("clone", observed=True)["paper"].first()[counts.index]]
        table["ARI with the paper"] = (agreement(ours, paper), agreement(theirs, paper))
    print(f"\n{name}: {len(counts):,} clones; scanpy's first call took {first_scanpy:.1f} s")
    print(pd.DataFrame(table, index=["clades", "scanpy"]).T.round(3))


def many_clones(n_clones=60_000, n_columns=240, n_types=12):
    """About 22 cells a clone, of widely varying size, from types that each favour a few columns."""
    rng = np.random.default_rng(0)
    kind, shares = rng.integers(n_types, size=n_clones), rng.dirichlet(np.full(n_columns, 0.05), n_types)
    counts = sparse.csr_array(rng.poisson(rng.lognormal(2.6, 1, (n_clones, 1)) * shares[kind]).astype(float))
    seconds, result = common.timed(lambda: describe(counts, np.arange(n_clones), Clustering(), range(10), 0))
    purity = pd.crosstab(result.label, kind[result.clones]).max(axis=1).sum() / len(result.label)
    print(f"\n{n_clones:,} clones × {n_columns}: {seconds:.1f} s")
    print(f"{len(result.stability)} meta-clones, in which {purity:.0%} of the clones are of the commonest type")


def proposal(name, adata, root):
    known = set(cl.get.state_graph(adata).itertuples(index=False))
    for basis in ("embedding", "clones alone") if len(adata.obsm) else ("clones alone",):
        seconds = common.timed(lambda: cl.pp.state_graph(adata, root=root, refine=False))[0]
        proposed = set(cl.get.state_graph(adata).itertuples(index=False))
        found, others = len(proposed & known), len(proposed - known)
        print(f"{name}, {basis}: {found} of {len(known)} edges, {others} others, {seconds:.2f} s")
        adata.obsm.clear()


def main():
    first = subprocess.check_output([sys.executable, "-c", FIRST_CALL], cwd=Path(__file__).parent, text=True)
    print(f"LARRY, first call in a new process: {float(first):.1f} s")
    compare("Cord blood", common.cord_blood())
    compare("LARRY", common.larry())
    many_clones()

    print("\nProposed graphs")
    proposal("LARRY", common.larry(), "undiff")
    proposal("Cord blood", common.cord_blood(), "HSC/MPP 1")
    for name, root in (("cord_blood", "HSC/MPP 1"), ("mouse", "prog_1")):
        simulated = cl.datasets.simulate(edges=common.edges(name), n_clones=300, rng=7)
        proposal(f"Simulated on the {name} graph", simulated, root)


if __name__ == "__main__":
    main()
