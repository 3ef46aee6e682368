"""Treatments and other designs, against simulated truth: `python benchmarks/designs.py [part ...]`."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import truths
from anndata import AnnData
from scipy import stats

import clades as cl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import drug_experiments

KNOWN = {"terminal": truths.ENDS, "progenitors": truths.PROGENITORS}  # as `datasets.simulate` sets them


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


def errors(adata, truth, likelihoods=("clones", "totals"), **options):
    """The mean absolute error of all rates at the sampled times, with all clones as one group."""
    found = {}
    for likelihood in likelihoods:
        one = adata.copy()
        one.obs["all"] = "0"
        cl.tl.fit_rates(one, groupby="all", likelihood=likelihood, **options)
        both = cl.get.rates(one).merge(truth, on=["group", "time", "source", "target"])
        found[likelihood] = (both["rate_x"] - both["rate_y"]).abs().mean()
    return found


def blood(seed, **options):
    adata = truths.experiment(seed, 1, "death", **options)
    return adata, cl.get.true_rates(adata)


def seen_once(seed):
    """Rate error on 3,000 founders: in one culture at one end point, and in three animals that are each seen once."""
    yield "three times", errors(*blood(seed))
    yield "one end point", errors(*blood(seed, scale_factors={6: 8}), ["clones"])
    rates = truths.random_rates(np.random.default_rng([seed, 1]), 1)
    animals = {
        f"mouse {time}": blood(10 * seed + time, rates=rates, n_founders=1000, scale_factors={time: factor})
        for time, factor in {2: 2, 4: 4, 6: 8}.items()
    }
    adata = AnnData(
        obs=pd.concat([one.obs.assign(mouse=name) for name, (one, _) in animals.items()], ignore_index=True).rename(
            index=str
        )
    )
    cl.pp.setup(adata, sample_key="mouse", real_clones=True)
    cl.pp.scale_factors(adata, {2: 2, 4: 4, 6: 8})
    cl.pp.state_graph(adata, edges=truths.EDGES, **KNOWN)
    yield "animals seen once", errors(adata, pd.concat([truth for _, truth in animals.values()]))


def balance(seed):
    """A tissue whose cells divide and die at 0.5 a week, in four animals with 750 labelled cells each."""
    rng, weeks = np.random.default_rng(seed), (2, 6, 12, 24)
    sizes = [rng.binomial(drug_experiments.grow(np.ones(750, int), 0.5, 0.5 - 1e-9, week, rng), 0.8) for week in weeks]
    table = pd.DataFrame({"week": np.repeat(weeks, 750), "count": np.concatenate(sizes), "state": "basal"})
    for name, n_founders in (("founders unknown", None), ("founders known", 3000)):
        adata = cl.io.from_counts(table.assign(clone=range(3000), mouse=table["week"]), sample_key="mouse")
        cl.pp.scale_factors(adata, dict.fromkeys(weeks, 1.25))
        cl.tl.fit_rates(adata, n_founders=n_founders)
        found = cl.get.turnover(adata).query("group == 'background'")[["division", "death"]].mean()
        yield name, {"types": adata.obs["meta_clone"].nunique(), **found}


def incomplete(seed):
    """Rate error when cells are sorted, lost, hidden or counted by reads; "as if whole" ignores what happened."""
    (adata, truth), rng = blood(seed), np.random.default_rng(seed)
    obs, kept = adata.obs, {"HSC": 1, "MEP": 0.5, "GMP": 0.5, "Ery": 0.2, "Meg": 1, "Neu": 0.2, "Mono": 0.5}
    yield "whole", errors(adata, truth)
    sort = adata[rng.random(len(obs)) < obs["cell_type"].map(kept).astype(float)].copy()
    yield "sorted, as if whole", errors(sort, truth)
    cl.pp.scale_factors(sort, {state: {t: f / share for t, f in truths.SCALE.items()} for state, share in kept.items()})
    yield "sorted", errors(sort, truth)
    yield "one sort lost", errors(adata[(obs["day"] != 4) | (obs["cell_type"] != "GMP")], truth)
    hidden = adata[obs["cell_type"] != "HSC"].copy()
    cl.pp.state_graph(hidden, edges=truths.EDGES, unobserved="HSC", **KNOWN)
    yield "hidden stem cells", errors(hidden, truth)
    for smallest in (1, 3):
        clone = obs["clone"].mask((obs["day"] == 6) & (rng.random(len(obs)) < 0.75))
        silenced = adata.copy()
        silenced.obs["clone"] = clone.where(clone.map(clone.value_counts()).astype(float) >= smallest)
        yield f"75% of last barcodes lost, clones of {smallest}+", errors(silenced, truth)
        silenced.obs["clone"] = obs["clone"].where(
            obs["clone"].map(obs["clone"].value_counts()).astype(float) >= smallest
        )
        yield f"none lost, clones of {smallest}+", errors(silenced, truth)
    yield "reads of small clones", in_bulk(adata, truth, rng)
    large, truth = blood(seed, n_founders=1000, scale_factors={5: 4, 7: 4, 9: 8})
    yield "cells of large clones", errors(large, truth)
    yield "reads of large clones", in_bulk(large, truth, rng)


def in_bulk(adata, truth, rng):
    """Each cell gives about 200 reads."""
    obs, scale = adata.obs, cl.get.scale_factors(adata).set_index("time")["scale_factor"]
    reads = obs.assign(reads=rng.poisson(200 * rng.lognormal(0, 0.5, len(obs))))
    reads = reads.groupby(["clone", "day", "cell_type"], observed=True)["reads"].sum().reset_index()
    bulk = cl.io.from_counts(reads, real_clones=True)
    cl.pp.scale_factors(bulk, total_cells=obs.groupby("day").size() * scale.to_numpy())
    cl.pp.state_graph(bulk, edges=truths.EDGES, **KNOWN)
    return errors(bulk, truth)


PARTS = {part.__name__: part for part in (drug, no_effect, seen_once, balance, incomplete)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 103))
    args = parser.parse_args()
    for name in args.parts:
        rows = [{"case": case, **found} for seed in range(*args.seeds) for case, found in PARTS[name](seed)]
        table = pd.DataFrame(rows).groupby("case", sort=False).agg(["mean", "max"]).stack(future_stack=True)
        print(f"{name}: {PARTS[name].__doc__}", table.round(4).to_string(), sep="\n", flush=True)
