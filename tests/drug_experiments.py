"""A drug experiment on cells of one state, drawn from the closed form of a birth-death process.

It shares no code with the package's simulators or its likelihood.
"""

import numpy as np
import pandas as pd
from anndata import AnnData

import clades as cl

UNTREATED = (0.8, 0.1)  # division and death, a day
DRUGS = {"none": UNTREATED, "stops division": (0.05, 0.15), "kills": (0.8, 0.9)}
RESISTANT = (0.7, 0.1)
SPLIT = 4
SEQUENCED = {"before": {4: 0.2}, "control": {7: 0.1, 10: 0.015}, "drug": {7: 0.2, 10: 0.1}}  # shares of the dish


def grow(cells, division, death, days, rng):
    """A cell leaves no progeny, or a geometric number."""
    lived = np.expm1((division - death) * days) / (division - death)
    alive = rng.binomial(cells, 1 - death * lived / (1 + division * lived))
    return alive + rng.negative_binomial(np.maximum(alive, 1), 1 / (1 + division * lived)) * (alive > 0)


def cells(seed, drug="kills", n_founders=3000, resistant=0.15, sequenced=SEQUENCED, replated=0.8):
    """The cells' labels, and the cells counted in each dish, as {label: {day: cells}}."""
    rng = np.random.default_rng(seed)
    resists = (rng.random(n_founders) < resistant) & (drug != "none")
    rates = {"drug": np.where(resists[:, None], RESISTANT, DRUGS[drug]).T, "before": UNTREATED, "control": UNTREATED}
    rows, counted = [], {}

    def follow(arm, dish, now):
        for day, share in sequenced[arm].items():
            dish = grow(dish, *rates[arm], day - now, rng) if day > now else dish
            counted.setdefault(arm, {})[day] = int(dish.sum())
            taken = rng.binomial(dish, share)
            rows.append(pd.DataFrame({"clone": np.repeat(np.arange(n_founders), taken), "day": day, "arm": arm}))
            dish, now = dish - taken, day
        return grow(dish, *rates[arm], SPLIT - now, rng) if now < SPLIT else dish

    dish = follow("before", np.ones(n_founders, dtype=int), 0)
    dish = rng.binomial(dish, min(1, replated / (1 - sequenced["before"].get(SPLIT, 0))))
    half = rng.binomial(dish, 0.5)
    follow("control", half, SPLIT)
    follow("drug", dish - half, SPLIT)
    obs = pd.concat(rows, ignore_index=True)
    obs = obs.assign(resists=resists[obs["clone"]], clone="c" + obs["clone"].astype(str), cell_type="tumour")
    return AnnData(obs=obs.rename(index=str)), counted


def experiment(seed, drug="kills", **options):
    adata, counted = cells(seed, drug, **options)
    cl.pp.setup(adata)
    cl.pp.arms(adata, key="arm", split_time=SPLIT, shares={"control": 0.5, "drug": 0.5})
    cl.pp.scale_factors(adata, total_cells=counted)
    return adata
