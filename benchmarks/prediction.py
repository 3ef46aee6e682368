"""Fate prediction: accuracy on LARRY and on simulated priming, the encoder's gain, and speed.

python benchmarks/prediction.py larry | priming | patchy | encoder | speed [--cells N] [--cores N] [--authors]
python benchmarks/prediction.py paper FOLDER
"""

import argparse
import resource
import sys
import time
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from common import DATA, timed
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import clades as cl
from clades.datasets._genes import simulate_genes

FATES = ["Neutrophil", "Monocyte"]


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def timed_with_cpu(work):
    """Wall seconds, CPU seconds (which other jobs on the machine hardly change) and the result."""
    before = time.process_time()
    seconds, result = timed(work)
    return seconds, time.process_time() - before, result


def scores(adata):
    return cl.get.fate_metrics(adata).pivot(index="model", columns="metric", values="value").round(3)


def two_fates(n_clones, cells=(2, 3, 3), **genes):
    """Clones with ``cells`` cells on days 2, 4 and 6, that become A or B on day 6."""
    rng = np.random.default_rng(0)
    fate = rng.integers(2, size=n_clones)
    clone, step = np.arange(n_clones).repeat(sum(cells)), np.tile(np.arange(3).repeat(cells), n_clones)
    state = np.where(step == 2, 1 + fate[clone], 0)
    counts, var = simulate_genes(state, step, clone, fate, rng=rng, **genes)
    obs = pd.DataFrame({"clone": clone.astype(str), "day": 2 * step + 2, "state": np.array(["stem", "A", "B"])[state]})
    adata = ad.AnnData(counts, obs=obs.rename(index=str), var=var)
    cl.pp.setup(adata)
    return adata


def predict_larry(adata, use_rep):
    """Neutrophil or monocyte from day 2, and from days 2 and 4 in the clones seen on both."""
    clone, day = adata.obs["clone"], adata.obs["day"].astype(float)
    both = clone.notna() & clone.isin(clone[day == 2]) & clone.isin(clone[day == 4])
    for times, cells in (([2], adata), ([2, 4], adata[both].copy())):
        start = time.perf_counter()
        cl.tl.predict_fate(cells, times=times, fates=FATES, use_rep=use_rep)
        seconds, n = time.perf_counter() - start, cl.get.fate_metrics(cells)["n_clones"][0]
        print(f"days {times}: {n} clones, {seconds:.1f} s, peak {peak_gb():.2f} GB\n{scores(cells)}")
        print(cl.get.fate_metrics(cells).query("model == 'final'").round(3))


def larry(_):
    """The SPRING embedding alone. The first time includes importing torch."""
    adata = ad.read_h5ad(DATA / "larry" / "larry_in_vitro.h5ad")
    cl.pp.setup(adata)
    predict_larry(adata, "X_spring")


def paper(arguments):
    """The paper's task (76.8% from day 2) on the genes of the downloaded in vitro LARRY files."""
    predict_larry(cl.io.read_larry(arguments.folder, prefix="stateFate_inVitro"), None)


def ridge_accuracy(adata, times):
    """scikit-learn's ridge logistic regression on the clones' mean logged genes at each time, in the same folds."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score

    truth = cl.get.fate_predictions(adata).query("observed")
    logged, blocks = adata.X.log1p(), []
    for day in times:
        clone = pd.Index(truth["clone"]).get_indexer(adata.obs["clone"].where(adata.obs["day"] == day))
        cells = np.flatnonzero(clone >= 0)
        pool = sparse.csr_array(
            (1 / np.bincount(clone[cells])[clone[cells]], (clone[cells], cells)), (len(truth), len(clone))
        )
        blocks.append((pool.astype(np.float32) @ logged).toarray())
    x = np.hstack(blocks)
    model = GridSearchCV(LogisticRegression(max_iter=300), {"C": [0.001, 0.01, 0.1, 1]}, cv=3)
    return cross_val_score(model, x - x.mean(axis=0), truth["fate"], cv=PredefinedSplit(truth["fold"])).mean()


def priming(_):
    """800 clones, and 10 priming genes among 1,000."""
    cases = {
        "linear": ([2], {"priming": 0.4}),
        "nonlinear": ([2], {"priming_kind": "nonlinear"}),
        "change": ([2, 4], {"priming_kind": "change"}),
        "none": ([2], {"priming": 0, "clone_noise": 1}),
    }
    for name, (times, options) in cases.items():
        adata = two_fates(800, n_genes=1000, **options)
        cl.tl.predict_fate(adata, times=times)
        accuracy = scores(adata)["accuracy"].to_dict()
        print(f"{name}: {accuracy}, scikit-learn's ridge {ridge_accuracy(adata, times):.3f}")
        if name == "none":
            continue
        cl.tl.fate_drivers(adata)
        top = cl.get.fate_drivers(adata).groupby("gene")["importance"].sum().nlargest(20).index
        print(f"  planted genes in the top 20: {adata.var.loc[top, 'priming'].sum()} of 10")
        if name == "linear":
            cl.tl.perturb(adata, knock_out=adata.var_names[adata.var["primed_fate"] == 0])
            print(cl.get.perturbation_tests(adata).round(3).to_string())


def patches(n_cells, n_patches, n_classes, rng):
    """Places in a square, and a class that is that of the nearest patch in four cases of five, or else random."""
    place = rng.random((n_cells, 2))
    own = cdist(place, rng.random((n_patches, 2))).argmin(axis=1) % n_classes
    return place, np.where(rng.random(n_cells) < 0.8, own, rng.integers(n_classes, size=n_cells))


def patchy_fates(n_clones, n_patches=100, seen_early=1.0):
    """Clones of three fates that keep their place on days 2 and 4, and show their fate on day 6."""
    place, fate = patches(n_clones, n_patches, 3, np.random.default_rng(1))
    clone, day = np.arange(n_clones).repeat(3), np.tile([2, 4, 6], n_clones)
    obs = pd.DataFrame({"clone": clone.astype(str), "day": day, "state": np.where(day == 6, fate[clone] + 1, 0)})
    adata = ad.AnnData(obs=obs.rename(index=str), obsm={"X_umap": place[clone]})
    adata = adata[(day > 2) | (clone < seen_early * n_clones)].copy()
    cl.pp.setup(adata)
    return adata


def patchy(_):
    """Fates in small patches of an embedding, beside the ten nearest clones in the same folds."""
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    for case in ((3000, 100, 1.0), (1500, 30, 0.15)):
        adata = patchy_fates(*case)
        cl.tl.predict_fate(adata, times=[2], use_rep="X_umap")
        truth = cl.get.fate_predictions(adata).query("observed")
        place = pd.DataFrame(adata.obsm["X_umap"]).groupby(adata.obs["clone"].to_numpy()).first().loc[truth["clone"]]
        near = cross_val_score(KNeighborsClassifier(10), place, truth["fate"], cv=PredefinedSplit(truth["fold"]))
        print(f"{case}: {scores(adata)['accuracy'].to_dict()}, nearest clones {near.mean():.3f}")


def branching(n_cells, molecules, rng):
    """Mean counts of 1,000 genes that pulse along a trajectory of six branches, and through a cell cycle."""
    age, branch = rng.random((n_cells, 1)), rng.integers(6, size=n_cells)
    phase = rng.uniform(0, 2 * np.pi, (n_cells, 1))
    pulse = np.exp(-0.5 * ((age - rng.random(1000)) / rng.uniform(0.05, 0.2, 1000)) ** 2)
    height = rng.normal(0, 1.5, 1000) + age * rng.normal(0, 2, (6, 1000))[branch]
    mean = np.exp(pulse * height + (rng.random(1000) < 0.2) * np.sin(phase + rng.uniform(0, 2 * np.pi, 1000)))
    return molecules * mean / mean.sum(axis=1, keepdims=True)


def pulses(n_cells, rng):
    """1,000 genes, each on for a hundredth of one trajectory."""
    return 3 * np.exp(-0.5 * ((rng.random((n_cells, 1)) - rng.random(1000)) / rng.uniform(0.003, 0.01, 1000)) ** 2)


def sheet(n_cells, n_dimensions, frequency, rng):
    """1,000 genes that rise and fall across a square or a cube."""
    angles = rng.uniform(-1, 1, (n_cells, n_dimensions)) @ rng.normal(0, frequency, (n_dimensions, 1000))
    return 1.5 * np.sin(angles + rng.uniform(0, 2 * np.pi, 1000))


def encoder(_):
    """The autoencoder's error on held-out cells, as a share of PCA's, beside the share that is noise.

    The noise is half the squared difference of two draws from the same means, less what the embedding can carry along.
    """
    rng = np.random.default_rng(1)
    counts = {f"six branches, 5,000 cells of {n:,} molecules": branching(5000, n, rng) for n in (2000, 20_000, 200_000)}
    counts["square, 5,000 cells, counts"] = np.exp(1.5 + sheet(5000, 2, 5, rng))
    counts["cube, 20,000 cells, counts"] = np.exp(1.5 + sheet(20_000, 3, 4, rng))
    gaussian = {"pulses, 1,000 cells": pulses(1000, rng), "cube, 1,000 cells": sheet(1000, 3, 4, rng)}
    gaussian["finely folded cube, 5,000 cells"] = sheet(5000, 3, 7, rng)
    for name, mean in (counts | gaussian).items():
        x, again = (np.log1p(rng.poisson(mean)) if name in counts else rng.normal(mean, 0.2) for _ in range(2))
        adata, noise = ad.AnnData(x.astype(np.float32)), np.square(x - again).mean() / 2
        for n_latent in (2, 8, 32):
            _, seconds, _ = timed_with_cpu(partial(cl.tl.encode, adata, n_latent=n_latent))
            found = cl.get.encoder_metrics(adata).iloc[0]
            floor = noise * (1 - n_latent / 1000) / found["pca_error"]
            print(f"{name}, {n_latent} dimensions: {found['ratio']:.2f}, noise {floor:.2f}, {seconds:.1f} s")
    adata = ad.read_h5ad(DATA / "larry" / "larry_781_cells.h5ad")
    for n_latent in (2, 8, 32):
        cl.tl.encode(adata, n_latent=n_latent)
        print(f"781 LARRY cells, {n_latent} dimensions: {cl.get.encoder_metrics(adata)['ratio'].item():.2f}")


def speed(arguments):
    """Encoders and five folds from days 2 and 4, with 22 cells a clone and 2,000 genes."""
    import torch
    from prediction_baseline import cross_validate

    torch.set_num_threads(arguments.cores)
    threadpool_limits(arguments.cores)
    genes = {"n_genes": 2000, "n_priming_genes": 40, "priming": arguments.priming}
    adata = two_fates(arguments.cells // 22, cells=(2, 7, 13), **genes)
    wall, ours, _ = timed_with_cpu(lambda: cl.tl.predict_fate(adata, times=[2, 4], n_jobs=arguments.cores))
    print(f"{adata.shape}: clades {wall:.1f} s, {ours:.1f} CPU s, peak {peak_gb():.2f} GB")
    print(scores(adata)["accuracy"].to_dict())
    wall, cpu, _ = timed_with_cpu(lambda: cl.tl.encode(adata))
    print(f"tl.encode on all cells: {wall:.1f} s, {cpu:.1f} CPU s, peak {peak_gb():.2f} GB")

    _, cpu, accuracy = timed_with_cpu(lambda: ridge_accuracy(adata, [2, 4]))
    print(f"scikit-learn's ridge: {cpu:.1f} CPU s, accuracy {accuracy:.3f}")
    if arguments.authors:
        truth = cl.get.fate_predictions(adata).query("observed").set_index("clone")
        label, fold = (truth["fate"] == "B").astype(int), truth["fold"]
        _, cpu, accuracy = timed_with_cpu(lambda: cross_validate(adata, [2, 4], label, fold))
        print(f"authors' settings: {cpu:.1f} CPU s, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (larry, priming, patchy, encoder, speed, paper)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", help="for `paper`: the folder of the downloaded LARRY files")
    parser.add_argument("--cells", type=int, default=130_000)
    parser.add_argument("--priming", type=float, default=0.15)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--authors", action="store_true", help="also train with Deep Lineage's settings, slowly")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
