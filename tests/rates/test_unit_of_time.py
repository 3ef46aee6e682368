"""The fit to totals gives the same answers in hours, days and weeks."""

import numpy as np
import pandas as pd
import pytest
from rate_experiments import EDGES, RATES, SCALE, cells, prepared

import clades as cl

FAST = RATES * [1, 1, 9, 1, 1, 1, 1] + [0, 0, 0, 0, -1, 0.3, 0]  # against every sign that the graph expects


def analysed(per_day, scaled=True, **options):
    """Rates, intervals and fates per day, from the same cells in a unit of which a day has ``per_day``."""
    table = pd.concat([cells(RATES, 100, type="a"), cells(FAST, 100, rng=1, type="b")])
    scale = {time * per_day: factor for time, factor in SCALE.items()} if scaled else None
    adata = prepared(table.assign(day=table["day"] * per_day), scale=scale)
    cl.pp.state_graph(adata, edges=EDGES, terminal=["Neu", "Ery"], progenitors="GMP")
    cl.tl.fit_rates(adata, groupby="type", **{"penalties": {}} | options)
    cl.tl.bootstrap(adata, n_boot=6, n_jobs=1)
    rates = cl.get.rates(adata)[["rate", "ci_low", "ci_high"]].to_numpy() * per_day
    if not scaled:
        return rates
    cl.tl.simulate(adata, n_trials=10, n_draws=0, n_jobs=1)
    return np.append(rates, cl.get.fate_probabilities(adata))


@pytest.mark.parametrize(
    "options", [{"mode": "constant"}, {"mode": "smooth"}, {"mode": "smooth", "scaled": False}, {"mode": "neural"}]
)
def test_rates_intervals_and_fates_agree_after_conversion(options):
    if options["mode"] == "neural":
        pytest.importorskip("torch")
    days = analysed(1, **options)
    for per_day in (24, 1 / 7):
        np.testing.assert_allclose(analysed(per_day, **options), days, atol=1e-3)


def test_a_given_limit_is_in_the_unit_of_the_time_column():
    rates = analysed(24, mode="constant", scaled=False, penalties={"max_rate": 1 / 24, "too_fast": 1e5})
    assert rates[:, 0].max() == pytest.approx(1, abs=0.15)
