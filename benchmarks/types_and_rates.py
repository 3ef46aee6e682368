"""The fit to single clones on known truths: types, rates and intervals. ``python types_and_rates.py [seeds] [first]``.

Defaults were tuned on seeds under 100.
"""

import sys

import numpy as np
import pandas as pd
import truths
from scipy.optimize import linear_sum_assignment
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import adjusted_rand_score

import clades as cl


def clone_table(adata):
    """Clones × (time, state) counts, and each clone's true type."""
    counts = cl.get.clone_counts(adata).pivot_table("cells", "clone", ["time", "state"], fill_value=0)
    columns = pd.MultiIndex.from_product([list(map(float, truths.SCALE)), truths.PROGENITORS + truths.ENDS])
    truth = adata.obs.groupby("clone", observed=True)["clone_type"].first()
    return counts.reindex(columns=columns, fill_value=0), truth[counts.index]


def against_truth(adata, names=None):
    """The fitted rates beside the true ones. ``names`` maps each true type to a fitted group."""
    true = cl.get.true_rates(adata).rename(columns={"rate": "truth"})
    true["group"] = true["group"].map(names) if names else true["group"]
    table = true.merge(cl.get.rates(adata), on=["group", "time", "source", "target"])
    table["error"] = (table["rate"] - table["truth"]).abs()
    if "ci_low" in table:
        table["covered"] = table["truth"].between(table["ci_low"], table["ci_high"])
    return table


def matched(adata):
    """Each true type's meta-clone: one to one where there are enough, and else the one with most of its clones."""
    both = pd.crosstab(*(adata.obs.groupby("clone", observed=True)[c].first() for c in ("clone_type", "meta_clone")))
    rows, columns = linear_sum_assignment(-both.to_numpy())
    return both.idxmax(axis=1).to_dict() | dict(zip(both.index[rows], both.columns[columns], strict=True))


def rand_indices(adata, seed, kind):
    """Of the meta-clones, and of a classifier that was trained on 20,000 founders of the same truth."""
    counts, truth = clone_table(adata)
    large = counts.sum(axis=1) >= 3
    found = adata.obs.groupby("clone", observed=True)["meta_clone"].first()[counts.index]
    training = clone_table(truths.experiment(seed, 2, kind, 20_000, rng=seed + 10**6))
    guessed = (
        HistGradientBoostingClassifier(random_state=0)
        .fit(training[0].to_numpy(), training[1])
        .predict(counts.to_numpy())
    )
    return [adjusted_rand_score(truth[large], np.asarray(labels)[large]) for labels in (found, guessed)]


def trial(seed, n_types, kind):
    adata, row = truths.experiment(seed, n_types, kind), {"types": n_types, "kind": kind}
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata)
    table = against_truth(adata, matched(adata))
    row |= {"right": len(cl.get.meta_clones(adata)) == n_types, "error": table["error"].mean()}
    row |= {"coverage": table["covered"].mean(), "width": (table["ci_high"] - table["ci_low"]).mean()}
    if n_types == 2:
        row["rand"], row["classifier"] = rand_indices(adata, seed, kind)
    if n_types > 1:
        del adata.obs["meta_clone"], adata.uns["clades"]["meta_clones"]
        for likelihood in ("clones", "totals"):
            cl.tl.fit_rates(adata, groupby="clone_type", likelihood=likelihood)
            cl.tl.bootstrap(adata)
            table = against_truth(adata)
            row |= {f"known, {likelihood}": table["error"].mean(), f"coverage, {likelihood}": table["covered"].mean()}
    return row


if __name__ == "__main__":
    n_seeds, first = map(int, [*sys.argv[1:], *["3", "9000"][len(sys.argv) - 1 :]])
    cases = [(n, kind) for n in (1, 2, 3) for kind in truths.KINDS] * n_seeds
    rows = pd.DataFrame([trial(seed, *case) for seed, case in enumerate(cases, first)]).astype({"right": float})
    with pd.option_context("display.width", 200, "display.max_columns", 20, "display.precision", 3):
        print(
            rows.drop(columns="kind").groupby("types").mean(),
            rows.drop(columns="types").groupby("kind").mean(),
            sep="\n",
        )
        print(rows.mean(numeric_only=True).drop("types").to_frame("all").T)
