"""Do intervals cover, and do tests hold their level?

python benchmarks/calibration.py [experiments] [setting ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import simulated
from joblib import Parallel, delayed

import clades as cl
from clades._rates.model import RateCurves

N_BOOT = 60
N_NULL = 39


def coverage(rng, mode="constant", method="clones", varying=False, cells=simulated.WELL_SAMPLED, n_groups=4):
    truth = simulated.sample(rng, simulated.true_rates(rng, n_groups, varying=varying), cells=cells)
    adata = simulated.as_anndata(truth)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="group", mode=mode)
    cl.tl.bootstrap(adata, n_boot=N_BOOT, method=method, n_jobs=1, rng=rng)
    table = simulated.with_truth(cl.get.rates(adata), truth)
    covered, width = table["truth"].between(table["ci_low"], table["ci_high"]), table["ci_high"] - table["ci_low"]
    return {"coverage": covered.mean(), "median width": width.median()}


def calls(rng, curves, mode, groupby="group"):
    adata = simulated.as_anndata(simulated.sample(rng, curves))
    cl.tl.fit_rates(adata, likelihood="totals", groupby=groupby, mode=mode)
    cl.tl.bootstrap(adata, n_boot=N_BOOT, n_jobs=1, rng=rng)
    cl.tl.compare_rates(adata, n_null=N_NULL, n_jobs=1, rng=rng)
    table, overall = cl.get.comparisons(adata), cl.get.heterogeneity(adata).set_index("question")["pval"]
    shares = {"called": (table["pval_adj"] < 0.05).mean(), "raw p < 0.05": (table["pval"] < 0.05).mean()}
    return table, shares | {f"{question} differ": float(overall[question] <= 0.05) for question in ("clones", "groups")}


def same_rates(rng, mode="constant", groupby="group"):
    return calls(rng, simulated.true_rates(rng, 2, spread=0), mode, groupby)[1]


def twofold(rng, mode="constant"):
    """One group takes the busiest edge, the one with the largest flow of sequenced cells, twice as fast."""
    curves, network = simulated.true_rates(rng, 2, spread=0), simulated.NETWORK
    cells = simulated.sample(rng, curves).counts.sum(axis=(0, 1, 2))
    edge = np.argmax(cells[network.source] * curves.values[0, 0, : network.n_edges])
    curves.values[1, :, edge] *= 2
    table, shares = calls(rng, curves, mode)
    source, target = network.states[[network.source[edge], network.target[edge]]]
    found = table.loc[(table["source"] == source) & (table["target"] == target), "pval_adj"] < 0.05
    return {"power": float(found.any()), "groups differ": shares["groups differ"]}


def two_lineages(rng, mode="constant"):
    """Half the clones favour MEMP and half avoid it, and nobody says which."""
    curves = simulated.true_rates(rng, 2, spread=0)
    into_memp = np.append(
        simulated.NETWORK.states[simulated.NETWORK.target] == "MEMP", np.zeros(len(simulated.STATES), bool)
    )
    values = curves.values * np.where(into_memp, np.array([4, 0.1])[:, None, None], 1)
    return calls(rng, RateCurves(curves.knots, values), mode, "meta_clone")[1]


SETTINGS = {
    "well-sampled": coverage,
    "well-sampled, entries": lambda rng: coverage(rng, method="entries"),
    "sparse": lambda rng: coverage(rng, cells=simulated.SPARSE),
    "smooth, varying": lambda rng: coverage(rng, mode="smooth", varying=True),
    "same rates": same_rates,
    "same rates, smooth": lambda rng: same_rates(rng, mode="smooth"),
    "meta-clones": lambda rng: same_rates(rng, groupby="meta_clone"),
    "meta-clones, smooth": lambda rng: same_rates(rng, mode="smooth", groupby="meta_clone"),
    "twofold": twofold,
    "twofold, smooth": lambda rng: twofold(rng, mode="smooth"),
    "two lineages": two_lineages,
}


def run(name, seed):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*did not converge")
        return SETTINGS[name](np.random.default_rng(seed))


if __name__ == "__main__":
    n_experiments = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    for name in sys.argv[2:] or SETTINGS:
        results = pd.DataFrame(Parallel(n_jobs=-1)(delayed(run)(name, 1000 + i) for i in range(n_experiments)))
        print(
            f"{name:24}", "; ".join(f"{measure} {value:.3f}" for measure, value in results.mean().items()), flush=True
        )
