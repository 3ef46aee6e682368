"""Random blood-like truths for the fit to single clones, including some that break its assumptions."""

import numpy as np

import clades as cl

EDGES = [("HSC", "MEP"), ("HSC", "GMP"), ("MEP", "Ery"), ("MEP", "Meg"), ("GMP", "Neu"), ("GMP", "Mono")]
PROGENITORS, ENDS = ["HSC", "MEP", "GMP"], ["Ery", "Meg", "Neu", "Mono"]
SCALE = {2: 4.0, 4: 8.0, 6: 16.0}
KINDS = {
    "plain": {},
    "death": {"death": 0.25},
    "timed": {"death": 0.1, "cycle_stages": 5},
    "pace": {"death": 0.1, "pace": 0.25},
}


def random_rates(rng, n_types):
    """Two types differ 15-fold in the first two edges. A third lies between them, and is slower to differentiate."""
    base = dict(zip(EDGES, rng.uniform(0.15, 0.5, 6), strict=True))
    base |= dict(zip(PROGENITORS, rng.uniform(0.7, 1.1, 3), strict=True))
    base |= dict(zip(ENDS, -rng.uniform(0, 0.15, 4), strict=True))
    high = rng.uniform(0.45, 0.65)
    first = [(high, high / 15), (high / 15, high), (0.1, 0.1)]
    if n_types == 1:
        return {"0": base}
    return {str(i): base | dict(zip(EDGES, first[i], strict=False)) for i in range(n_types)}


def experiment(seed, n_types, kind, n_founders=3000, **options):
    rates = random_rates(np.random.default_rng([seed, n_types]), n_types)
    options = {"rates": rates, "n_clones": n_founders // n_types, "scale_factors": SCALE} | KINDS[kind] | options
    return cl.datasets.simulate(n_genes=0, unbarcoded=0, **{"rng": seed} | options)
