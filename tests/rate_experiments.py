"""Small experiments with known rates, shared by the tests of fitting and uncertainty."""

import anndata as ad
import numpy as np
import pandas as pd

import clades as cl
from clades._branching.sampling import sample_clones
from clades._rates.model import Network, RateCurves

STATES = ["HSC/MPP 1", "GMP", "Neu", "Ery"]
EDGES = [("HSC/MPP 1", "GMP"), ("HSC/MPP 1", "Ery"), ("GMP", "Neu")]
NETWORK = Network(np.array(STATES, dtype=object), np.array([0, 0, 1]), np.array([1, 3, 2]))
NAMES = [*EDGES, *((state, state) for state in STATES)]
RATES = np.array([0.3, 0.15, 0.4, 1.0, 0.7, 0.0, -0.1])
SCALE = {2: 1.5, 4: 3.0, 6: 8.0}


def cells(rates=RATES, n_clones=300, scale=SCALE, rng=0, initial=(1, 0, 0, 0), **labels):
    """One row for each sequenced cell. Two rows of ``rates`` are those at the start and at the last time."""
    times, values = np.array(list(scale), dtype=float), np.atleast_2d(rates)
    curves = RateCurves(np.linspace(0, times[-1], len(values)), values)
    counts = sample_clones(NETWORK, curves, np.array(initial), n_clones, 0, times, np.array([*scale.values()]), rng=rng)
    clone, time, state = (index.repeat(counts[counts > 0]) for index in np.nonzero(counts))
    prefix = "".join(map(str, labels.values()))
    columns = {"clone": [f"{prefix}c{c}" for c in clone], "day": times[time], "cell_type": np.array(STATES)[state]}
    return pd.DataFrame(columns).assign(**labels)


def prepared(*tables, scale=SCALE, **setup):
    adata = ad.AnnData(obs=pd.concat(tables, ignore_index=True).rename(index=str))
    cl.pp.setup(adata, **setup)
    cl.pp.state_graph(adata, edges=EDGES)
    if scale is not None:
        cl.pp.scale_factors(adata, scale)
    return adata


def two_groups(other=RATES, n_clones=300, rng=0, **options):
    return prepared(
        cells(RATES, n_clones, rng=rng, type="a"), cells(other, n_clones, rng=rng + 1000, type="b"), **options
    )


def vector(table, group, column="rate", time=4):
    """One group's column of ``get.rates`` in the order of ``RATES``."""
    rows = table[(table["group"] == group) & (table["time"] == time)]
    return rows.set_index(["source", "target"]).loc[NAMES, column].to_numpy()
