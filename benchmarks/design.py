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
RATE = ["group", "source", "target"]


@dataclass(frozen=True)
class Design:
    times: tuple[int, ...] = (2, 4, 6)
    clones: int = 100  # barcoded founders of each of the three types
    cells: float = 9  # sequenced for each founder, split evenly over the times
    miscount: float = 0  # the standard deviation of a dish count's logarithm
    counted: bool = True
    known: tuple[str, ...] = ("terminal", "progenitors")  # what `pp.state_graph` is told


USUAL = Design()
DESIGNS = {
    "Clones in a group": {f"{n:,}": replace(USUAL, clones=n) for n in (15, 30, 100, 300, 1000)},
    "Cells for each founder": {f"{n:g}": replace(USUAL, cells=n) for n in (1, 3, 9, 27)},
    "2,700 cells, from groups of": {f"{n:,}": replace(USUAL, clones=n, cells=900 / n) for n in (30, 100, 300, 900)},
    "Days": {
        ", ".join(map(str, days)): replace(USUAL, times=days)
        for days in ((5, 6), (2, 6), (4, 5, 6), (2, 4, 6), (2, 3, 4, 5, 6))
    },
    "Dish counts": {
        "exact": USUAL,
        "off by 10%": replace(USUAL, miscount=0.1),
        "off by 30%": replace(USUAL, miscount=0.3),
        "none": replace(USUAL, counted=False),
    },
    "States named": {" and ".join(k) or "none": replace(USUAL, known=k) for k in (USUAL.known, ("terminal",), ())},
}


def true_rates(rng):
    """The built-in data's rates, each made to rise and fall by a half wave with its own phase."""
    table = cl.get.true_rates(cl.datasets.simulate(n_clones=5, n_genes=0), np.arange(7))
    pair = table.groupby(["source", "target"]).ngroup()
    wave = np.sin(np.pi * table["time"] / DAYS[-1] + rng.uniform(0, 2 * np.pi, pair.max() + 1)[pair])
    return table.assign(rate=table["rate"] * np.exp(0.3 * wave))


def clone_sizes(rates, rng):
    """A founder's mean number of cells in the culture on each day, from a pilot experiment."""
    pilot = cl.datasets.simulate(rates=rates, times=DAYS, n_genes=0, unbarcoded=0, rng=rng)
    return pilot.obs["day"].value_counts() * cl.get.scale_factors(pilot).set_index("time")["scale_factor"] / 300


def errors(design, rates, sizes, rng):
    """Mean absolute errors of one experiment's differentiation and growth rates."""
    # At most half of the culture is sequenced at one time.
    scale = {day: max(2, sizes[day] * len(design.times) / design.cells) for day in design.times}
    made = cl.datasets.simulate(
        rates=rates, n_clones=design.clones, scale_factors=scale, n_genes=0, unbarcoded=0, rng=rng
    )
    adata = ad.AnnData(obs=made.obs)
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.state_graph(adata, edges=cl.get.state_graph(made), **{kind: STATES[kind] for kind in design.known})
    if design.counted:
        cl.pp.scale_factors(adata, {day: s * rng.lognormal(0, design.miscount) for day, s in scale.items()})
    cl.tl.fit_rates(adata, likelihood="totals", groupby="clone_type")
    table = cl.get.rates(adata, SCORED_DAYS).merge(rates, on=[*RATE, "time"], suffixes=("", "_true"))
    error, is_growth = (table["rate"] - table["rate_true"]).abs(), table["source"] == table["target"]
    return {
        "cells": adata.n_obs,
        "differentiation": error[~is_growth].mean(),
        "growth": error[is_growth].mean() if design.counted else np.nan,
    }


def study(n_experiments):
    """Each design's mean errors and their standard errors. All designs meet the same true rates."""
    designs = dict.fromkeys(design for choices in DESIGNS.values() for design in choices.values())
    results = {design: [] for design in designs}
    for seed in range(n_experiments):
        rng = np.random.default_rng(seed)
        rates = true_rates(rng)
        sizes = clone_sizes(rates, rng)
        for design in designs:
            results[design].append(errors(design, rates, sizes, rng))
    return {design: pd.DataFrame(rows).agg(["mean", "sem"]) for design, rows in results.items()}


if __name__ == "__main__":
    summary = study(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
    for question, choices in DESIGNS.items():
        print(f"\n| {question} | Cells sequenced | Differentiation | Net growth |\n|---|---|---|---|")
        for label, design in choices.items():
            found = summary[design]
            scores = " | ".join("{:.3f} ± {:.3f}".format(*found[kind]) for kind in ("differentiation", "growth"))
            print(f"| {label} | {round(found.loc['mean', 'cells'], -1):,.0f} | {scores} |")
