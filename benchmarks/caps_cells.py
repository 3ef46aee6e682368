"""What the caps of the steps on single cells cost: each beside the same step without it, on the same simulated input.

python benchmarks/caps_cells.py [assignment | kernel | prediction | encoder | explanation ...]
"""

import sys
import time
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from prediction import patches, patchy_fates, scores, sheet, two_fates
from scipy import sparse

import clades as cl
from clades._cells import membership
from clades._sequence import autoencoder, features, screening, smoother
from clades._walk import regimes
from clades.datasets._genes import simulate_genes

NO_CAP = 10**15


def compare(name, measure, module, capped, uncapped):
    """Print ``measure()`` under each of two settings of a module's constants."""
    found = []
    for constants in (capped, uncapped):
        start = time.process_time()
        with patch.dict(vars(module), constants):
            found.append(f"{measure():.3f} ({time.process_time() - start:.1f} s)")
    print(f"{name}: capped {found[0]}, uncapped {found[1]}", flush=True)


def assignment():
    """40,000 barcoded cells of one state and time, of five groups; judged on 5,000 others."""
    rng, cell = np.random.default_rng(0), np.arange(45_000)
    place, group = patches(len(cell), 100, 5, rng)
    genes = {"n_genes": 1000, "n_priming_genes": 25, "priming": 0.4}
    counts = simulate_genes(0 * cell, 0 * cell, cell, group, rng=rng, **genes)[0]
    place = np.hstack([place, rng.normal(0, 0.005, (len(cell), 8))])  # in fewer dimensions there is no cap
    obs = pd.DataFrame({"clone": cell.astype(str), "group": group.astype(str)}).where(pd.Series(cell < 40_000))
    adata = ad.AnnData(counts, obs=obs.assign(day=2, state="stem").rename(index=str), obsm={"X_pca": place})
    cl.pp.setup(adata)

    def accuracy(use_rep):
        cl.tl.assign_meta_clones(adata, groupby="group", use_rep=use_rep)
        return (adata.obs["meta_clone_assigned"] == group.astype(str))[40_000:].mean()

    uncapped = {"MAX_TRAINING": NO_CAP}
    compare("assign_meta_clones, regression on genes, accuracy", lambda: accuracy("X"), membership, {}, uncapped)
    name = "assign_meta_clones, regression on 50 noisy dimensions, accuracy"
    adata.obsm["noisy"] = rng.normal(0.15 * rng.normal(size=(5, 50))[group])
    compare(name, lambda: accuracy("noisy"), membership, {}, uncapped)
    for name, capped in (("20,000", {}), ("the fewest", {"DISTANCES": 0})):
        name = f"assign_meta_clones, {name} neighbours on 100 patches, accuracy"
        compare(name, lambda: accuracy("X_pca"), membership, capped, {"MAX_REFERENCE": NO_CAP})


def kernel():
    """Six types that each favour one of six fates. The error is in a root cell's share of exits to each fate."""
    fates = list("UVWXYZ")
    rates = {own: {"A": 0.9} | {("A", fate): 0.3 if fate == own else 0.02 for fate in fates} for own in fates}
    adata = cl.datasets.simulate(rates=rates, n_clones=400, unbarcoded=0.5, n_genes=100, n_priming_genes=18, rng=1)
    adata.obsp["connectivities"] = sparse.eye(adata.n_obs, format="csr")
    cl.tl.meta_clones(adata, n_types=6)
    cl.tl.fit_rates(adata, mode="constant")
    cl.tl.assign_meta_clones(adata)
    root = (adata.obs["cell_type"] == "A").to_numpy()

    def error():
        built = cl.kernels.RateKernel(adata)
        exits, targets = built._rates[built._regime[root]], built._network.states[built._network.target]
        true = np.where(adata.obs["clone_type"].to_numpy(dtype=object)[root, None] == targets, 0.75, 0.05)
        return np.sqrt(np.square(exits / exits.sum(axis=1, keepdims=True) - true).mean())

    each_alone = {"_clusters": lambda ratios: np.arange(len(ratios))}
    compare(f"RateKernel, {root.sum():,} root cells, root mean squared error", error, regimes, {}, each_alone)


def prediction():
    """The caps are lowered to what they are with many clones, or in proportion."""

    def accuracy(adata, **options):
        cl.tl.predict_fate(adata, times=[2], n_folds=3, n_jobs=1, **options)
        return scores(adata)["accuracy"]["final"]

    def faint(adata):
        """The planted genes get the expression of a median gene."""
        counts = adata.X.tocsr()
        planted = adata.var["priming"].to_numpy()[counts.indices]
        counts.data[planted] = np.random.default_rng(0).binomial(counts.data[planted].astype(int), 0.07)
        return adata

    for name, adata in (
        ("well expressed", two_fates(1000, cells=(2, 1, 1), n_genes=8000, priming=0.4)),
        ("faint", faint(two_fates(1000, cells=(2, 1, 1), n_genes=8000, priming=1.5))),
    ):
        name = f"predict_fate, 2,000 of 8,000 genes, {name} priming genes, accuracy"
        compare(name, lambda adata=adata: accuracy(adata), features, {"FEATURE_BUDGET": 0}, {})
    for priming in (1.0, 0.6):
        adata = two_fates(1500, cells=(2, 1, 1), n_genes=2000, priming_kind="nonlinear", priming=priming)
        name = f"predict_fate, pairs among 200 of 2,000 genes, exclusive or of size {priming}, accuracy"
        compare(name, lambda adata=adata: accuracy(adata), screening, {"PAIR_BUDGET": 0}, {"PAIR_BUDGET": NO_CAP})

    adata = patchy_fates(40_000)
    name = "predict_fate, smoother on 40,000 clones, accuracy"
    compare(name, lambda: accuracy(adata, use_rep="X_umap"), smoother, {}, {"MAX_POINTS": NO_CAP})


def encoder():
    """40,000 cells, with the cap lowered to 10,000."""
    rng = np.random.default_rng(0)
    adata = ad.AnnData(rng.poisson(np.exp(1.5 + sheet(40_000, 3, 4, rng))).astype(np.float32))

    def ratio():
        cl.tl.encode(adata)
        return cl.get.encoder_metrics(adata)["ratio"].item()

    compare("encode, error as a share of PCA's", ratio, autoencoder, {"MAX_CELLS": 10_000}, {})


def explanation():
    """6,000 clones, with 20 weak priming genes among 500."""
    adata = two_fates(6000, cells=(2, 1, 1), n_genes=500, n_priming_genes=20, priming=0.15)
    cl.tl.predict_fate(adata, times=[2], n_folds=3, n_jobs=1)
    importance = []
    for name, cap in (("capped", {}), ("uncapped", {"max_clones": NO_CAP})):
        cl.tl.fate_drivers(adata, n_jobs=1, **cap)
        importance.append(cl.get.fate_drivers(adata).groupby("gene")["importance"].sum())
        planted = adata.var["priming"][importance[-1].nlargest(20).index].sum()
        print(f"fate_drivers, {name}: {planted} planted genes in the top 20")
        cl.tl.perturb(adata, knock_out=adata.var_names[adata.var["primed_fate"] == 0][:2], n_jobs=1, **cap)
        print(f"perturb, {name}: {cl.get.perturbation_tests(adata).round(4).iloc[0].to_dict()}")
    print(f"fate_drivers: the importances correlate by {importance[0].corr(importance[1]):.4f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (assignment, kernel, prediction, encoder, explanation)}
    for name in sys.argv[1:] or parts:
        parts[name]()
