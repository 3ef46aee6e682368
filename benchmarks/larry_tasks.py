"""Two published tasks on LARRY's day-2 cells, with the test cells' clones hidden and X_spring as the only feature.

A: Pearson's r with the neutrophils' share of the clone's neutrophils and monocytes. B: the clone's main fate.

python benchmarks/larry_tasks.py [SCORER ...] [--seeds N] [--ceiling]
"""

import argparse
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from common import DATA, SCALE
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsRegressor

import clades as cl

TASK_A = ["Neutrophil", "Monocyte"]


def hiding(rows):
    """LARRY, in which no cell of the clones of these rows has a barcode."""
    adata = ad.read_h5ad(DATA / "larry" / "larry_in_vitro.h5ad")
    clone = adata.obs["clone"]
    adata.obs = adata.obs[["day", "cell_type"]].assign(clone=clone.mask(clone.isin(clone.iloc[rows])))
    adata.obsm = {"X_spring": adata.obsm["X_spring"]}
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    return adata


def commonest_fate(adata, fates, seed):
    """The same guess for every cell."""
    return pd.DataFrame([later_shares(adata, fates).mean()] * adata.n_obs)


def nearest_cells(adata, fates, seed):
    """The mean fate of the 20 nearest day-2 cells whose clone's fate is known."""
    shares, spring = later_shares(adata, fates), adata.obsm["X_spring"]
    known = ((adata.obs["day"] == 2) & adata.obs["clone"].isin(shares.index)).to_numpy()
    model = KNeighborsRegressor(20).fit(spring[known], shares.loc[adata.obs["clone"][known]])
    return pd.DataFrame(model.predict(spring), columns=fates)


def later_shares(adata, fates):
    """Each clone's share of each fate on days 4 and 6."""
    later = adata.obs[(adata.obs["day"] > 2) & adata.obs["cell_type"].isin(fates)]
    return pd.crosstab(later["clone"], later["cell_type"], normalize="index")[fates]


def predict_fate(adata, fates, seed, **options):
    cl.tl.predict_fate(adata, times=[2], fates=fates, use_rep="X_spring", rng=seed, **options)
    return cl.get.fate_scores(adata)


def fate_probabilities(adata, fates, seed):
    """The standard analysis, with every mature type fed by "undiff"."""
    cl.pp.scale_factors(adata, SCALE["mouse"])
    cl.pp.state_graph(adata, edges={"undiff": list(adata.obs["cell_type"].cat.categories.drop("undiff"))})
    cl.tl.meta_clones(adata, rng=seed)
    cl.tl.fit_rates(adata)
    cl.tl.simulate(adata, n_trials=1, rng=seed)
    return cl.get.fate_probabilities(adata)[fates]


# A scorer takes the AnnData, the fates and a seed. It returns a table with a row for each cell and a column by fate.
SCORERS = {
    "commonest_fate": commonest_fate,
    "nearest_cells": nearest_cells,
    "fate_probabilities": fate_probabilities,
    "predict_fate": predict_fate,
    "predict_fate_days_4_and_6": partial(predict_fate, fate_time=[4, 6]),
}


def task_a(scorer, cells, seed):
    scores = scorer(hiding(cells["row"]), TASK_A, seed).iloc[cells["row"]]
    share = (scores["Neutrophil"] / scores[TASK_A].sum(axis=1)).fillna(0.5).to_numpy()
    return np.corrcoef(share, cells["n_neu"] / (cells["n_neu"] + cells["n_mono"]))[0, 1] if np.ptp(share) else 0.0


def task_b(scorer, cells, seed):
    adata = hiding(cells["row"])
    scores = scorer(adata, list(adata.obs["cell_type"].cat.categories.drop("undiff")), seed).iloc[cells["row"]]
    return (scores.idxmax(axis=1).to_numpy() == cells["dominant_fate"]).mean()


def ceiling(cells):
    """Task A for smoothers that are given more than is allowed, each at the width that suits the test cells best."""
    adata = hiding([])
    shares, clone = later_shares(adata, TASK_A)["Neutrophil"], adata.obs["clone"].astype(object).to_numpy()
    known = np.flatnonzero((adata.obs["day"] == 2) & adata.obs["clone"].isin(shares.index))
    rows, truth = cells["row"].to_numpy(), (cells["n_neu"] / (cells["n_neu"] + cells["n_mono"])).to_numpy()
    distance = cdist(adata.obsm["X_spring"][rows], adata.obsm["X_spring"][known])
    barred = {
        "training clones only": np.isin(clone[known], clone[rows]),
        "also the other test clones": clone[rows, None] == clone[known],
        "also the cell's sisters": rows[:, None] == known,
    }
    for name, bar in barred.items():
        allowed = np.where(bar, np.inf, distance)
        kernels = (np.exp(-((allowed / np.sort(allowed)[:, [k]]) ** 2)) for k in (3, 5, 10, 20, 40, 80))
        guesses = [kernel @ shares[clone[known]].to_numpy() / kernel.sum(axis=1) for kernel in kernels]
        print(f"{name}: r = {max(np.corrcoef(guess, truth)[0, 1] for guess in guesses):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorers", nargs="*", default=SCORERS, help=", ".join(SCORERS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ceiling", action="store_true", help="instead, estimate the best r that X_spring allows")
    arguments = parser.parse_args()
    test = pd.read_csv(DATA / "larry" / "day2_test_cells.csv")
    if arguments.ceiling:
        ceiling(test[test["task_a"]])
    for name in [] if arguments.ceiling else arguments.scorers:
        for task in (task_a, task_b):
            values = [task(SCORERS[name], test[test[task.__name__]], seed) for seed in range(arguments.seeds)]
            print(f"{name}, {task.__name__}: {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")
