"""Does the fit reproduce real clones? Half of the clones are fitted, and clones from the fit meet the other half."""

import sys

import numpy as np
import pandas as pd
from common import cord_blood, larry
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import clades as cl


def wide(table, columns=None):
    """Clones of at least 3 cells × (time, state)."""
    counts = table.pivot_table("cells", "clone", ["time", "state"], fill_value=0)
    return counts.reindex(columns=columns, fill_value=0)[counts.sum(axis=1) >= 3]


def auroc(real, other, seed):
    """Of a boosted classifier that sees each clone's counts, and their sums by time, by state and in all."""
    both = pd.concat([real, other.sample(min(len(other), len(real)), random_state=seed)])
    features = np.column_stack([both, *(both.T.groupby(level=level).sum().T for level in (0, 1)), both.sum(axis=1)])
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    is_real = np.arange(len(both)) < len(real)
    return cross_val_score(
        HistGradientBoostingClassifier(random_state=0), features, is_real, cv=folds, scoring="roc_auc"
    ).mean()


def held_out(adata, seed, **options):
    """The AUROC of the fit, and of copying the fitted half."""
    clones = adata.obs["clone"].dropna().unique()
    is_held = adata.obs["clone"].isin(np.random.default_rng(seed).choice(clones, len(clones) // 2, replace=False))
    is_held |= adata.obs["clone"].isna() & (np.arange(adata.n_obs) % 2 == 0)
    columns = wide(cl.get.clone_counts(adata)).columns
    test, training = wide(cl.get.clone_counts(adata[is_held]), columns), adata[~is_held].copy()
    cl.tl.fit_rates(training, rng=seed, **options)
    simulated = wide(cl.get.simulated_clones(training, 4 * len(clones), rng=seed), columns)
    fitted = np.mean([auroc(test, simulated, seed + i) for i in range(2)])
    return fitted, auroc(test, wide(cl.get.clone_counts(training), columns), seed)


def largest_miss(adata):
    """In any meta-clone's share of clones with a fate: a state that nothing leaves."""
    graph, shares = cl.get.state_graph(adata), []
    for table in (cl.get.clone_counts(adata, groupby="meta_clone"), cl.get.simulated_clones(adata, 20_000)):
        shares.append(pd.crosstab(*(table.drop_duplicates(["clone", "state"])[name] for name in ("group", "state"))))
        shares[-1] = shares[-1].div(table.groupby("group")["clone"].nunique(), axis=0)
    misses = shares[0].sub(shares[1], fill_value=0).abs()
    return misses.drop(columns=graph["source"].unique()).max().max(), misses.max().max()


if __name__ == "__main__":
    for name, load in (("LARRY", larry), ("Cord blood", cord_blood)):
        for likelihood in ("clones", "totals"):
            adata, seeds = load(), range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 3))
            fitted, copied = np.mean([held_out(adata, seed, likelihood=likelihood) for seed in seeds], axis=0)
            cl.tl.fit_rates(adata, likelihood=likelihood)
            growth = cl.get.rates(adata).query("supported and source == target")["rate"].max()
            print(
                f"{name}, {likelihood}: AUROC {fitted:.3f} (copying: {copied:.3f}); fastest growth {growth:.2f} a day;",
                "largest miss {:.2f} in a fate, {:.2f} in any state".format(*largest_miss(adata)),
            )
