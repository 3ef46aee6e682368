"""Treatments and other designs, against simulated truth: `python benchmarks/designs.py [part ...]`."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import clades as cl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import drug_experiments


def drug(seed):
    """3,000 founders, 15% of them resistant, from a simulator that shares no code with the package."""
    for action in ("kills", "stops division"):
        adata = drug_experiments.experiment(seed, action)
        cl.tl.fit_rates(adata)
        clones = adata.obs.drop_duplicates("clone").set_index("clone")
        groups = [clones["meta_clone"][clones["resists"] == side].mode()[0] for side in (False, True)]
        found = cl.get.turnover(adata, [7, 10]).query("arm == 'drug'").set_index(["group", "time"])
        truth = np.array([drug_experiments.DRUGS[action], drug_experiments.RESISTANT])
        growth = (found["division"] - found["death"]).unstack().loc[groups]
        yield (
            action,
            {
                "types": clones["meta_clone"].nunique(),
                "clones typed rightly": ((clones["meta_clone"] == groups[1]) == clones["resists"]).mean(),
                "growth error": np.abs(growth.to_numpy() - truth @ [[1], [-1]]).max(),
                **found.loc[groups[0], ["division", "death"]].mean(),
                **calls(adata, clones["resists"]),
            },
        )


def no_effect(seed):
    """No clone differs from the rest in its answer to the drug, so every call is false."""
    one_state = {"rates": {"all": {"tumour": 0.7}}, "n_clones": 3000, "times": [4, 7, 10], "death": 0.1}
    clocks = {
        "plain": {},
        "timed": {"cycle_stages": 5},
        "pace": {"pace": 0.25},
        "both": {"cycle_stages": 5, "pace": 0.25},
    }
    for name, clock in clocks.items():
        for effect, options in {
            "no effect": one_state | {"arms": {"control": {}, "drug": {}}},
            "all slowed": one_state | {"arms": {"control": {}, "drug": {"tumour": 0.2}}},
            "blood, no effect": {"n_clones": 1000, "arms": {"control": {}, "drug": {}}},
        }.items():
            adata = cl.datasets.simulate(**options, **clock, n_genes=0, unbarcoded=0, rng=seed)
            yield f"{effect}, {name}", calls(adata, None)


def calls(adata, resists):
    """The shares of clones that are called, beside those of a binomial test around the median clone's ratio."""
    cl.tl.clone_enrichment(adata, reference="control")
    table = cl.get.clone_enrichment(adata).set_index("clone").query("cells + reference_cells > 0")
    size = table["cells"] + table["reference_cells"]
    usual = (table["cells"] / size)[size >= size.median()].median()
    tails = np.minimum(stats.binom.cdf(table["cells"], size, usual), stats.binom.sf(table["cells"] - 1, size, usual))
    found = {"p < 0.05": (table["pval"] < 0.05).mean()} if resists is None else {}
    for name, adjusted in (
        ("", table["pval_adj"]),
        (" (binomial)", stats.false_discovery_control((2 * tails).clip(max=1))),
    ):
        called, truth = adjusted < 0.05, np.zeros(len(table), bool) if resists is None else resists[table.index]
        found[f"others called{name}"] = called[~truth].mean()
        if resists is not None:
            found[f"resistant called{name}"] = called[truth].mean()
    return found


PARTS = {part.__name__: part for part in (drug, no_effect)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 105))
    args = parser.parse_args()
    for name in args.parts:
        rows = [{"case": case, **found} for seed in range(*args.seeds) for case, found in PARTS[name](seed)]
        table = pd.DataFrame(rows).groupby("case", sort=False).agg(["mean", "max"]).stack(future_stack=True)
        print(f"{name}: {PARTS[name].__doc__}", table.round(4).to_string(), sep="\n", flush=True)
