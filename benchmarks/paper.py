"""The CLADES paper's synthetic study and its claims on real data.

python benchmarks/paper.py [times] [noise] [rates] [cord_blood] [mouse]
"""

import sys

import accuracy
import numpy as np
import pandas as pd
from accuracy import SOURCE, read_truth, sampled
from common import TERMINAL, cord_blood, larry
from neural import authors_tables

import clades as cl
from clades._rates.readout import correlation, predicted
from clades._store.fits import load_fit

MODES = ("constant", "smooth", "neural")
TRAIN = {
    "constant": [[17], [3, 17], [3, 10, 17], [3, 7, 10, 17]],
    "varying": [[8], [4, 8], [2, 6, 8], [2, 4, 6, 8]],
}
TEST = {"constant": [2, 5, 8, 12, 15], "varying": [1, 3, 5, 7]}
NOISE = (5, 10, 15, 30, 45)  # percent; 0 is in the study of times
N_BOOT = 100
NO_PRIORS = {"too_fast": 0, "terminal_growth": 0, "death": 0, "progenitor_death": 0}
ERYTHROID = ["Early Erythroid", "Mid Erythroid", "Late Erythroid"]


def reference_rates(kind):
    """The truths come without their rates, so these are fitted to every day, and kept where the source has cells."""
    truth = read_truth(kind)
    adata = sampled(kind, sorted(set(truth["time"]) - {0}))
    mode = "constant" if kind == "constant" else "smooth"
    cl.tl.fit_rates(adata, mode=mode, founders="observed", shrinkage=0, penalties=NO_PRIORS)
    print(f"{kind} truth: the reference rates recover {cl.get.metrics(adata)['recovery'].mean():.2f}% of the counts")
    return cl.get.rates(adata, TEST[kind]).query("supported")[["group", "time", "source", "target", "rate"]]


def scores(adata, kind, mode, reference):
    """Eq. 9, 10 and 11 on the days that were not sampled."""
    cl.tl.fit_rates(adata, likelihood="totals", mode=mode)
    counts = cl.get.counts(adata, TEST[kind]).merge(read_truth(kind).rename(columns={"cells": "truth"}))
    by_state = (counts[column].to_numpy().reshape(-1, counts["state"].nunique()) for column in ("truth", "predicted"))
    rates = cl.get.rates(adata, TEST[kind]).merge(reference.rename(columns={"rate": "truth"}))
    return {
        "recovery": accuracy.recovery(counts),
        "correlation": np.nanmean(correlation(*by_state)),
        "rate error": (rates["rate"] - rates["truth"]).abs().mean(),
    }


def synthetic(designs):
    """Every mode on each of ``designs(kind)``, a list of (days, noise)."""
    for kind in SOURCE:
        reference = reference_rates(kind)
        rows = [
            {"days": " ".join(map(str, days)), "noise": noise, "mode": mode}
            | scores(sampled(kind, days, noise), kind, mode, reference)
            for days, noise in designs(kind)
            for mode in MODES
        ]
        show(pd.DataFrame(rows).set_index(["days", "noise", "mode"]).unstack(sort=False))


def by_times():
    """Fig. 1e and f, i and ii."""
    synthetic(lambda kind: [(days, 0) for days in TRAIN[kind]])


def by_noise():
    """Fig. 1e and f, iii."""
    synthetic(lambda kind: [(TRAIN[kind][2], noise) for noise in NOISE])


def known_rates():
    """Eq. 11 where the rates are known: simulated clones on the cord-blood graph, sampled on its three days."""
    errors = {
        kind: {mode: accuracy.rate_error(range(100, 103), varying=kind == "varying", mode=mode) for mode in MODES}
        for kind in SOURCE
    }
    show(pd.DataFrame(errors).T)


def cord_blood_claims():
    """Fig. 2i and 3, on the paper's meta-clones."""
    adata = cord_blood()
    for mode in ("smooth", "neural"):
        print(f"mode={mode}")
        cl.tl.fit_rates(adata, likelihood="totals", groupby="paper", mode=mode)
        if mode == "smooth":
            cl.tl.bootstrap(adata, n_boot=N_BOOT)
        cl.tl.simulate(adata)
        show(output_shares(adata))
        fates = cl.get.fates(adata).query("state in @TERMINAL['cord_blood']")
        show(fates.query("state == 'DC' and group in ['2', '7']"))
        show(cl.get.division_comparisons(adata, reference="7").query("group1 == '2' and state == 'DC'"))
        show(cl.get.potency(adata))
        if mode == "smooth":
            print("Fates that over 1% of founders realise:")
            show((fates[["ci_low", "probability", "ci_high"]] > 0.01).groupby(fates["group"]).sum().T)
    cl.tl.cross_validate(adata, modes=MODES)
    show(cl.get.cross_validation(adata))


def output_shares(adata):
    """Percent of the differentiated cells at day 17, counting all three erythroid states, as Fig. 2i does."""
    fit, draws = load_fit(adata, "default")
    states, groups = list(fit.network.states), list(fit.groups)
    mature = np.isin(states, [*TERMINAL["cord_blood"], *ERYTHROID])
    cells = {"observed": fit.observed[:, -1], "fitted": predicted(fit, fit.model, fit.times[-1:])[:, 0, 0]}
    rows = {}
    for group, state in (("2", "DC"), ("2", "Monocyte"), ("7", "DC"), ("7", "Monocyte")):

        def share(counts, g=groups.index(group), s=states.index(state)):  # noqa: B008
            return 100 * counts[..., g, s] / (counts[..., g, :] @ mature)

        rows[group, state] = {name: share(counts) for name, counts in cells.items()}
        if draws is not None:
            low, high = draws.interval(share(predicted(fit, draws.model, fit.times[-1:])[:, :, 0, 0]))
            rows[group, state] |= {"ci_low": low, "ci_high": high}
    return pd.DataFrame(rows).T


def mouse_claims():
    """Fig. 4d, and constant against changing rates."""
    adata = authors_tables("mouse")
    for mode, penalties in (("constant", None), ("neural", None), ("smooth", "paper"), ("smooth", None)):
        cl.tl.fit_rates(adata, mode=mode, penalties=penalties)
        fit = load_fit(adata, "default")[0]
        deviance = cl.get.metrics(adata)["deviance"].sum()
        print(f"{mode}, penalties={penalties}: r = {mean_against_background(fit, fit):.3f}, deviance {deviance:,.0f}")
    cl.tl.bootstrap(adata, n_boot=N_BOOT // 2)
    draws = load_fit(adata, "default")[1]
    print(f"  interval of r: {draws.interval(mean_against_background(fit, draws)).round(3)}")
    cl.tl.cross_validate(adata, hold_out="time")
    show(cl.get.cross_validation(adata))
    adata = larry()  # the authors' mouse tables have no clones to hold out
    cl.tl.cross_validate(adata)
    show(cl.get.cross_validation(adata))


def mean_against_background(fit, of):
    """Pearson's r over all rates at the sampled times, with the groups weighted by their cells (Eq. 5)."""
    cells, rates = (fit.observed * fit.model.scale[..., None]).sum(axis=(1, 2))[:-1], of.curves.at(fit.times)
    rates = rates.reshape(*rates.shape[:-2], -1)
    return correlation(cells / cells.sum() @ rates[..., :-1, :], rates[..., -1, :])


def show(table):
    print(table.round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    parts = {"times": by_times, "noise": by_noise, "rates": known_rates}
    parts |= {"cord_blood": cord_blood_claims, "mouse": mouse_claims}
    for part in sys.argv[1:] or parts:
        print(f"# {part}")
        parts[part]()
