"""A simulated experiment of any size, for timing."""

import anndata as ad
import numpy as np
import pandas as pd

from clades._branching.sampling import sample_clones
from clades._rates.graph import build_graph
from clades._rates.model import RateCurves
from clades._rates.propagate import trajectories


def large_experiment(n_cells=1_300_000, n_clones=60_000, n_states=40, n_times=6, n_types=10, seed=0):
    """Cells on a random tree of states, not yet set up, with their rates in ``uns``; the edges and scale factors."""
    rng = np.random.default_rng(seed)
    states = [f"state {i}" for i in range(n_states)]
    edges = [(states[rng.integers(max(1, i // 3), max(2, i // 2 + 1)) - 1], states[i]) for i in range(1, n_states)]
    network, times = build_graph(edges, states).network, 2.0 * np.arange(1, n_times + 1)
    growth = np.where(np.isin(np.arange(n_states), network.source), 0.9, -0.05) + rng.normal(
        0, 0.1, (n_types, 1, n_states)
    )
    flow = rng.uniform(0.1, 0.4, network.n_edges) * rng.lognormal(0, 0.6, (n_types, 1, network.n_edges))
    curves, root = RateCurves(np.zeros(1), np.concatenate([flow, growth], axis=2)), np.eye(n_states)[0]
    size = trajectories(network, curves, np.tile(root, (n_types, 1)), 0, times).sum(axis=2).mean(axis=0)
    scale = size / (n_cells / n_clones * times / times.sum())
    types = [RateCurves(curves.knots, values) for values in curves.values]
    counts = np.concatenate(
        [sample_clones(network, c, root, n_clones // n_types, 0, times, scale, rng=rng) for c in types]
    )
    clone, time, state = (index.repeat(counts[counts > 0]) for index in np.nonzero(counts))
    obs = pd.DataFrame({"clone": pd.Categorical.from_codes(clone, [f"clone {i}" for i in range(len(counts))])})
    obs["day"], obs["cell_type"] = times[time], pd.Categorical.from_codes(state, states)
    obs["clone_type"] = pd.Categorical((clone // (n_clones // n_types)).astype(str))
    pairs = [
        *zip(*(network.states[end] for end in (network.source, network.target)), strict=True),
        *zip(states, states, strict=True),
    ]
    truth = pd.DataFrame(
        [
            (str(i), *pair, rate)
            for i, row in enumerate(curves.values[:, 0])
            for pair, rate in zip(pairs, row, strict=True)
        ],
        columns=["group", "source", "target", "truth"],
    )
    return ad.AnnData(obs=obs.rename(index=str), uns={"truth": truth}), edges, dict(zip(times, scale, strict=True))
