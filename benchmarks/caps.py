"""What the caps on work cost in accuracy, for clones and rates: ``python caps.py [case ...]``.

Each case runs with the cap that users get, and with one so high that it does not act. docs/limits.md lists the caps.
"""

import sys
from unittest import mock

import graphs
import numpy as np
import truths
from common import timed
from large import large_experiment
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from types_and_rates import against_truth, matched

import clades as cl
from clades._clones import edge_evidence, meta
from clades._mixture import problem, stages
from clades.get import _commitment

SEEDS = (3000, 3001)


def fitted(adata):
    cl.tl.fit_rates(adata)
    clones = adata.obs.groupby("clone", observed=True).first()
    return {
        "types": clones["meta_clone"].nunique(),
        "Rand index": adjusted_rand_score(clones["clone_type"], clones["meta_clone"]),
        "rate error": against_truth(adata, matched(adata))["error"].mean(),
    }


def search(seed):
    """60,000 founders of two types, of which one has 2%."""
    return fitted(truths.experiment(seed, 2, "death", n_clones={"0": 58_800, "1": 1_200}))


def thinning(seed):
    """Clones of about 50 cells."""
    return fitted(truths.experiment(seed, 3, "death", 1500, scale_factors={2: 3, 4: 3, 6: 2}))


def knots(seed):
    """Eight times. Growth falls steadily, and one edge opens between days 3 and 4."""
    rates = truths.random_rates(np.random.default_rng(seed), 1)
    rates["0"] |= {"HSC": {0: 1.2, 8: 0.4}, ("HSC", "GMP"): {3: 0.1, 4: 0.5}}
    scale = {day: 8 + 3 * day for day in range(1, 9)}
    return fitted(truths.experiment(seed, 1, "death", rates=rates, scale_factors=scale))


def leiden(seed):
    """About 30,000 distinct profiles of ten types."""
    adata = large_experiment(600_000, 40_000, n_states=15, n_times=3, seed=seed)[0]
    cl.pp.setup(adata)
    cl.tl.meta_clones(adata, method="leiden", n_resamples=0)
    clones = adata.obs.groupby("clone", observed=True).first().dropna()
    return {
        "clusters": clones["meta_clone"].nunique(),
        "purity": homogeneity_score(clones["clone_type"], clones["meta_clone"]),
    }


def proposal(seed):
    """About 60,000 cells, embedded in ten dimensions."""
    adata = truths.experiment(seed, 1, "death", 9_000)
    true, rng = graphs.edges(adata), np.random.default_rng(seed)
    adata.obsm["X_pca"] = np.hstack([adata.obsm.pop("X_umap"), rng.normal(0, 0.1, (adata.n_obs, 8))])
    cl.pp.state_graph(adata, root="HSC", refine=False)
    return {"true edges": len(graphs.edges(adata) & true) / len(true), "false ones": len(graphs.edges(adata) - true)}


def halving(seed, max_cells=None):
    """Clones that grow to several hundred thousand cells, and seldom make monocytes."""
    rates = truths.random_rates(np.random.default_rng(seed), 1)
    rates["0"] |= dict.fromkeys(truths.PROGENITORS, 2.6) | {("GMP", "Mono"): 0.0003}
    adata = truths.experiment(seed, 1, "plain", 300, rates=rates, scale_factors={2: 20, 4: 1_000, 6: 50_000})
    cl.tl.fit_rates(adata, groupby="clone_type")
    cl.tl.simulate(adata, n_trials=300, max_cells=max_cells)
    table = cl.get.fates(adata).query("state == 'Mono'")
    return table[["probability", "mean_divisions", "capped"]].mean().to_dict()


def commitment(seed):
    """The fewest draws, 40, against all 200."""
    adata = truths.experiment(seed, 3, "death")
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata)
    table = cl.get.commitment(adata, threshold=0.75)
    return {"width of intervals": (table["ci_high"] - table["ci_low"]).mean()}


CLOSER = [stages.Detail(10, 12, 0.5)]
CASES = {  # the settings of the capped run, and of the other
    search: (stages, {}, {"MOST_SEARCHED": 10**9, "FEWEST_SEARCHED": 10**9}),
    thinning: (stages, {}, {"CLOSE": CLOSER}),
    knots: (problem, {}, {"MAX_KNOTS": 50}),
    leiden: (meta, {}, {"MAX_NODES": 10**9}),
    proposal: (edge_evidence, {}, {"MAX_CELLS_PAIRWISE": 10**9}),
    halving: (None, {}, {"max_cells": 10**7}),
    commitment: (_commitment, {"MAX_WORK": 1}, {"MAX_WORK": 10**15}),
}


def run(case, module, settings):
    if module is None or not settings:
        return [case(seed, **settings) for seed in SEEDS]
    with mock.patch.multiple(module, **settings):
        return [case(seed) for seed in SEEDS]


if __name__ == "__main__":
    for case, (module, *both) in CASES.items():
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            for label, settings in zip(("capped", "uncapped"), both, strict=True):
                seconds, rows = timed(lambda: run(case, module, settings))  # noqa: B023
                means = "; ".join(f"{name} {np.mean([row[name] for row in rows]):.3f}" for name in rows[0])
                print(f"{case.__name__}, {label}: {means}; {seconds / len(rows):.0f} s", flush=True)
