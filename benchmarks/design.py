"""How the design of an experiment sets the error of its rates: ``python benchmarks/design.py [experiments]``."""

import sys
from dataclasses import dataclass, replace

import anndata as ad
import numpy as np
import pandas as pd

import clades as cl

DAYS = np.arange(1, 7)
SCORED_DAYS = [2, 3, 4, 5, 6]
STATES = {"terminal": ["Ery", "Meg", "Neu", "Mono"], "progenitors": ["HSC", "MEP", "GMP"]}
CULTURE = {"pace": 0.2, "cycle_stages": 5, "n_genes": 0, "unbarcoded": 0}
MOST_SEQUENCED = 0.3  # of the culture, at one time


@dataclass(frozen=True)
class Design:
    times: tuple[int, ...] = (2, 4, 6)
    founders: int = 300
    cells: float = 4  # sequenced for each founder, split evenly over the times
    miscount: float = 0  # the standard deviation of a dish count's logarithm
    counted: bool = True
    named: bool = True  # whether `pp.state_graph` is told the terminal states and the progenitors


USUAL = Design()
DESIGNS = {
    "The usual design": USUAL,
    "A third of the founders": replace(USUAL, founders=100),
    "Three times the founders": replace(USUAL, founders=900),
    "A third of the cells for each founder": replace(USUAL, cells=4 / 3),
    "Three times the cells for each founder": replace(USUAL, cells=12),
    "Days 2 and 6": replace(USUAL, times=(2, 6)),
    "Day 6 alone": replace(USUAL, times=(6,)),
    "Dish counts off by 30%": replace(USUAL, miscount=0.3),
    "No dish counts": replace(USUAL, counted=False),
    "No states named": replace(USUAL, named=False),
}


def true_rates(rng):
    """The mean of the built-in types' rates, each made to rise and fall by a half wave with its own phase."""
    table = cl.get.true_rates(cl.datasets.simulate(n_clones=5, n_genes=0), np.arange(7))
    table = table.groupby(["source", "target", "time"], as_index=False)["rate"].mean()
    pair = table.groupby(["source", "target"]).ngroup()
    wave = np.sin(np.pi * table["time"] / DAYS[-1] + rng.uniform(0, 2 * np.pi, pair.max() + 1)[pair])
    return table.assign(group="all", rate=table["rate"] * np.exp(0.3 * wave))


def clone_sizes(rates, rng):
    """A founder's mean number of cells in the culture on each day, from a pilot experiment."""
    pilot = cl.datasets.simulate(rates=rates, n_clones=1000, times=DAYS, **CULTURE, rng=rng)
    return pilot.obs["day"].value_counts() * cl.get.scale_factors(pilot).set_index("time")["scale_factor"] / 1000


def errors(design, rates, sizes, rng):
    """Mean absolute errors of one experiment's differentiation, and of its progenitors' growth."""
    scale = {day: max(1 / MOST_SEQUENCED, sizes[day] * len(design.times) / design.cells) for day in design.times}
    made = cl.datasets.simulate(rates=rates, n_clones=design.founders, scale_factors=scale, **CULTURE, rng=rng)
    adata = ad.AnnData(obs=made.obs)
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.state_graph(adata, edges=cl.get.state_graph(made), **(STATES if design.named else {}))
    if design.counted:
        cl.pp.scale_factors(adata, {day: s * rng.lognormal(0, design.miscount) for day, s in scale.items()})
    cl.tl.fit_rates(adata, groupby="clone_type", n_jobs=1)
    table = cl.get.rates(adata, SCORED_DAYS).merge(rates, on=["group", "source", "target", "time"])
    table = table[table["source"].isin(STATES["progenitors"])]
    error, is_growth = (table["rate_x"] - table["rate_y"]).abs(), table["source"] == table["target"]
    return {
        "cells": adata.n_obs,
        "differentiation": error[~is_growth].mean(),
        "growth": error[is_growth].mean() if design.counted else np.nan,
    }


def study(n_experiments):
    """Each design's mean errors and their standard errors. All designs meet the same true rates."""
    results = {name: [] for name in DESIGNS}
    for seed in range(n_experiments):
        rng = np.random.default_rng(seed)
        rates = true_rates(rng)
        sizes = clone_sizes(rates, rng)
        for name, design in DESIGNS.items():
            results[name].append(errors(design, rates, sizes, rng))
    return {name: pd.DataFrame(rows).agg(["mean", "sem"]) for name, rows in results.items()}


if __name__ == "__main__":
    print("| Design | Cells sequenced | Differentiation | Growth |\n|---|---|---|---|")
    for name, found in study(int(sys.argv[1]) if len(sys.argv) > 1 else 20).items():
        scores = " | ".join("{:.3f} ± {:.3f}".format(*found[kind]) for kind in ("differentiation", "growth"))
        scores = scores.replace("nan ± nan", "relative only")
        print(f"| {name} | {round(found.loc['mean', 'cells'], -1):,.0f} | {scores} |")
