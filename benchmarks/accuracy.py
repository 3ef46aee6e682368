"""How accurate the fitted rates and counts are: ``python benchmarks/accuracy.py``."""

import numpy as np
import pandas as pd
import simulated
from common import DATA, PROGENITORS, SCALE, TERMINAL, cord_blood, edges

import clades as cl

SOURCE = {"constant": "cord_blood", "varying": "mouse"}  # of the authors' model that made each truth


def recovery(table, truth="truth"):
    """The paper's Eq. 9 on each day, averaged over the days."""
    error = (table[truth] - table["predicted"]).abs().groupby(table["time"]).sum()
    return float((100 * (1 - error / table.groupby("time")[truth].sum())).mean())


def held_out_recovery(source="predicted", **options):
    """Fit alternate clones of each of the paper's meta-clones and predict the others, both ways.

    ``source="observed"`` copies the fitted half's own counts instead, which needs no model.
    """
    paper = pd.read_csv(DATA / "cord_blood" / "meta_clones.csv", index_col="clone")["clades_meta_clone"]
    is_odd = paper.groupby(paper).cumcount() % 2 == 1
    tables = []
    for half in (is_odd, ~is_odd):
        adata = cord_blood(paper.index[half])
        cl.tl.fit_rates(adata, likelihood="totals", groupby="paper", **options)
        table = cl.get.counts(adata).query("group != 'background'")
        per_clone = table[["observed", "predicted"]].div(
            table["group"].astype(int).map(paper[half].value_counts()), axis=0
        )
        tables.append((table, per_clone))
    scores = []
    for (_, trained), (test, per_clone) in (tables, tables[::-1]):
        clones = (test["predicted"] / per_clone["predicted"]).groupby(test["group"]).transform("median")
        scores.append(recovery(test.assign(predicted=trained[source] * clones), truth="observed"))
    return float(np.mean(scores))


def read_truth(kind):
    truth = pd.read_csv(DATA / "expected" / f"trajectories_{kind}.csv", dtype={"group": str})
    return truth.assign(group=truth["group"].replace("pooled", "background"))


def sampled(kind, days, noise=0):
    """The truth on ``days``, with Gaussian noise of ``noise`` percent, sequenced as deeply as the nearest real day."""
    name, table = SOURCE[kind], read_truth(kind).query("time == 0 or time in @days").copy()
    scale = {day: SCALE[name][min(SCALE[name], key=lambda real: abs(real - day))] for day in days}
    error = np.random.default_rng(noise).normal(0, noise / 100, len(table)) * (table["time"] > 0)
    table["cells"] *= (1 + error).clip(lower=0)
    if len(days) == 1:  # one sample is refused; a trace of a second state makes the founders count as a sample
        table.loc[table["time"] == 0, "cells"] += 1e-9
        scale[0] = 1
    adata = cl.io.from_counts(table, scale_factors=scale, scaled=True)
    cl.pp.state_graph(adata, edges=edges(name), terminal=TERMINAL[name], progenitors=PROGENITORS[name])
    return adata


def interpolation(kind, train, test, **options):
    """Recovery at unseen days of the noise-free trajectories of the authors' own models."""
    adata = sampled(kind, train)
    cl.tl.fit_rates(adata, likelihood="totals", **options)
    return recovery(cl.get.counts(adata, test).merge(read_truth(kind).rename(columns={"cells": "truth"})))


def rate_error(seeds, varying=False, cells=simulated.WELL_SAMPLED, **options):
    """Mean absolute error of every rate, in 12 simulated groups of 300 clones."""
    errors = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        truth = simulated.sample(rng, simulated.true_rates(rng, 12, varying=varying), cells=cells)
        adata = simulated.as_anndata(truth)
        cl.tl.fit_rates(adata, likelihood="totals", groupby="group", **options)
        table = simulated.with_truth(cl.get.rates(adata), truth)
        errors.append((table["rate"] - table["truth"]).abs().mean())
    return float(np.mean(errors))


if __name__ == "__main__":
    print(f"held-out cord-blood clones, by copying the other half  {held_out_recovery('observed'):.1f}")
    for mode in ("smooth", "constant"):
        print(f"mode={mode}")
        print(f"  held-out cord-blood clones     {held_out_recovery(mode=mode):.1f}")
        steady = interpolation("constant", [3, 10, 17], [2, 5, 8, 12, 15], mode=mode)
        print(f"  constant truth, days 3 10 17   {steady:.2f}")
        for train in ([2, 6, 8], [2, 4, 6, 8]):
            print(f"  varying truth, days {train}    {interpolation('varying', train, [1, 3, 5, 7], mode=mode):.1f}")
        print(f"  rate error, simulated groups   {rate_error(range(100, 110), mode=mode):.3f}")
