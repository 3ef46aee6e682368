"""Experiments with known rates on the cord-blood graph, for the accuracy and calibration studies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import PROGENITORS, SCALE, TERMINAL, edges

import clades as cl
from clades._branching.sampling import sample_clones
from clades._rates.graph import build_graph
from clades._rates.model import RateCurves

EDGES = edges("cord_blood")
STATES = list(dict.fromkeys(state for edge in EDGES for state in edge))
SIGNS = {"terminal": TERMINAL["cord_blood"], "progenitors": PROGENITORS["cord_blood"]}
GRAPH = build_graph(EDGES, STATES, **SIGNS)
NETWORK = GRAPH.network
TIMES = np.array(list(SCALE["cord_blood"]), dtype=float)

# Sequenced cells of an average clone at each time.
WELL_SAMPLED = (1.5, 10, 25)
SPARSE = (0.4, 1.2, 2)  # half the clones seen have under 3 cells


@dataclass
class Truth:
    curves: RateCurves  # groups × knots × rates
    scale: np.ndarray
    counts: np.ndarray  # groups × clones × times × states


def true_rates(rng, n_groups, spread=1.0, varying=False):
    """Random shared rates. Groups differ by 40% in differentiation and by 0.07 a day in growth, times ``spread``."""
    low = np.select([GRAPH.terminal, GRAPH.progenitors], [-0.3, 0.4], 0.1)
    edge = rng.uniform(0.05, 0.35, NETWORK.n_edges) * np.exp(
        spread * rng.normal(0, 0.4, (n_groups, 1, NETWORK.n_edges))
    )
    growth = low + rng.uniform(0, 0.3, len(STATES)) + spread * rng.normal(0, 0.07, (n_groups, 1, len(STATES)))
    knots = np.linspace(0, TIMES[-1], 18 if varying else 1)
    if varying:  # a half wave with its own phase for each rate, which the fit's knots cannot follow exactly
        wave = np.sin(np.pi * knots[:, None] / TIMES[-1] + rng.uniform(0, 2 * np.pi, NETWORK.n_rates))
        edge, growth = edge * np.exp(0.5 * wave[:, : NETWORK.n_edges]), growth + 0.15 * wave[:, NETWORK.n_edges :]
    growth = np.where(GRAPH.terminal, growth.clip(max=0), growth)
    return RateCurves(knots, np.concatenate([edge, growth], axis=2))


def sample(rng, curves, n_clones=300, cells=WELL_SAMPLED):
    """Clones of each group, sequenced to a depth that gives about ``cells`` cells a clone."""
    from clades._rates.propagate import trajectories

    root = np.eye(len(STATES))[np.repeat(GRAPH.roots, len(curves.values))]
    scale = (trajectories(NETWORK, curves, root, 0, TIMES).sum(axis=2).mean(axis=0) / cells).clip(min=1.5)
    groups = [RateCurves(curves.knots, values) for values in curves.values]
    return Truth(
        curves,
        scale,
        np.array([sample_clones(NETWORK, g, root[0], n_clones, 0, TIMES, scale, rng=rng) for g in groups]),
    )


def as_anndata(truth, min_cells=1, scaled=True):
    """The clones that were seen, ready to fit, with their true group in ``obs["group"]``."""
    import anndata as ad

    counts = truth.counts * (truth.counts.sum(axis=(2, 3), keepdims=True) >= min_cells)
    group, clone, time, state = np.nonzero(counts)
    columns = {"group": group, "clone": group * counts.shape[1] + clone, "day": TIMES[time]}
    obs = pd.DataFrame(columns | {"state": pd.Categorical.from_codes(state, STATES), "n": counts[counts > 0]})
    adata = ad.AnnData(obs=obs.rename(index=str))
    cl.pp.setup(adata, count_key="n")
    cl.pp.state_graph(adata, edges=EDGES, **SIGNS)
    if scaled:
        cl.pp.scale_factors(adata, dict(zip(TIMES, truth.scale, strict=True)))
    return adata


def with_truth(table, truth):
    """A ``get.rates`` table without the background, with the true rate in ``truth``."""
    table = table[table["group"] != "background"]
    names = zip(NETWORK.states[NETWORK.rate_source], NETWORK.states[NETWORK.rate_target], strict=True)
    index = {pair: i for i, pair in enumerate(names)}
    rate = [index[pair] for pair in zip(table["source"], table["target"], strict=True)]
    times, time = np.unique(table["time"], return_inverse=True)
    return table.assign(truth=truth.curves.at(times)[table["group"].astype(int), time, rate])
