import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import clades as cl

pytest.importorskip("torch")

STATES = ["HSC/MPP 1", "GMP", "Neu", "Ery"]
EDGES = [("HSC/MPP 1", "GMP"), ("GMP", "Neu"), ("HSC/MPP 1", "Ery")]
N_CLONES, SCALE = 40, 2.0


def true_cells(group, days):
    """Days × states for one founder. Growth slows with time, and the group "b" makes no erythroid cells."""

    def change(day, x):
        flows = np.array([0.3 + 0.05 * day, 0.4, 0.2 * (group == "a")]) * x[[0, 1, 0]]
        growth = np.array([1.3 - 0.1 * day, 0.8, 0.0, 0.0]) * x
        return growth + np.array([-flows[0] - flows[2], flows[0] - flows[1], flows[1], flows[2]])

    return solve_ivp(change, (0, max(days)), [1.0, 0, 0, 0], t_eval=days, rtol=1e-9, atol=1e-12).y.T


def build(days=(2, 4, 6), *, scaled=True, samples=("one",), per_day=1):
    rng = np.random.default_rng(0)
    rows = [
        (f"{sample}{group}{clone}", group, sample, day * per_day, state, count)
        for sample in samples
        for group in "ab"
        for mean in [true_cells(group, days) / SCALE]
        for clone in range(N_CLONES)
        for day, counts in zip(days, rng.poisson(mean), strict=True)
        for state, count in zip(STATES, counts, strict=True)
    ]
    adata = cl.io.from_counts(
        pd.DataFrame(rows, columns=["clone", "group", "well", "time", "state", "count"]),
        sample_key="well" if len(samples) > 1 else None,
        scale_factors=[SCALE] * len(days) if scaled else None,
    )
    cl.pp.state_graph(adata, edges=EDGES, terminal=["Neu", "Ery"])
    return adata


@pytest.fixture(scope="session")
def make():
    """Builds two groups of clones with known, changing rates."""
    return build


@pytest.fixture(scope="session")
def truth():
    return lambda group, days: N_CLONES * true_cells(group, days)


@pytest.fixture(scope="session")
def _fitted():
    adata = build()
    cl.tl.fit_rates(adata, likelihood="totals", key_added="smooth")
    cl.tl.fit_rates(adata, mode="neural")
    return adata


@pytest.fixture
def fitted(_fitted):
    """With a neural fit, and a smooth one under the key "smooth"."""
    return _fitted.copy()
