"""Each cell's differentiation rates, from the types that it may be, and pools of cells whose rates are alike."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from .._cells.typed import TypedCells
from .._rates.fit import RateFit
from .._rates.model import Network
from .._types import Floats, Ints

SURE = 0.9999  # cells this likely to be of one type get a regime to themselves
MAX_REGIMES = 48  # for the other cells of one time and arm
MAX_CLUSTERED = 5_000
UNVISITED = 1e-6


def regimes(fit: RateFit, cells: TypedCells) -> tuple[Floats, Ints]:
    """Regimes × edges, and each cell's regime. A cell without a time takes the middle one; cells without exits, any."""
    network = fit.network
    cells = replace(cells, time=np.where(cells.time < 0, len(fit.times) // 2, cells.time))
    leaves = np.eye(len(network.states))[network.source]  # edges × states
    moving, arm = np.isin(cells.state, network.source), cells.arm.clip(min=0)
    if not moving.any():
        return np.zeros((1, network.n_edges)), np.zeros(len(moving), dtype=np.int64)
    flows, exits = np.zeros((2, len(moving), network.n_edges), dtype=np.float32)
    sure = np.full(len(moving), -1)
    rates = np.array([model.type_curves.at(fit.times)[..., : network.n_edges].clip(min=0) for model in fit.models])
    for one, model in enumerate(fit.models):
        for time, state, rows, types in cells.pools(model, fit.times, moving & (arm == one)):
            flows[rows] = types @ _flows(network, _ratios(rates[one, :, time], leaves), state)
            exits[rows] = types @ (rates[one, :, time] @ leaves @ leaves.T)
            sure[rows] = np.where(types.max(axis=1) > SURE, types.argmax(axis=1), -1)

    # Times with the same rates are one.
    _, first, same = np.unique(rates, axis=2, return_index=True, return_inverse=True)
    period = first[same.ravel()][cells.time]
    rows, regime = np.flatnonzero(moving), np.zeros(len(moving), dtype=np.int64)
    found: list[Floats] = []
    for (one, time, kind), members in pd.Series(rows).groupby([arm[rows], period[rows], sure[rows]]).indices.items():
        own = rows[members]
        cluster = np.zeros_like(own) if kind >= 0 else _clusters(_ratios(flows[own].astype(float), leaves))
        for pool in (own[cluster == number] for number in np.unique(cluster)):
            regime[pool] = len(found)
            flow, total = (values[pool].mean(axis=0, dtype=float) for values in (flows, exits))
            found.append(rates[one, kind, time] if kind >= 0 else _ratios(flow, leaves) * total)
    return np.array(found), regime


def _flows(network: Network, ratios: Floats, state: int) -> Floats:
    """Types × edges: how often a line of descent from ``state`` takes each edge.

    Mixing these, and not the rates, lets a line that has taken one edge be likelier of the types that take it.
    """
    n = len(network.states)
    steps = np.zeros((len(ratios), n, n))
    steps[:, network.target, network.source] = ratios * (1 - 1e-9)  # a cycle without an exit would be singular
    visits = np.linalg.solve(np.eye(n) - steps, np.eye(n)[:, [state]])[..., 0]
    return (visits[:, network.source] + UNVISITED) * ratios


def _ratios(flows: Floats, leaves: Floats) -> Floats:
    return flows / (flows @ leaves @ leaves.T).clip(min=1e-300)


def _clusters(ratios: Floats) -> Ints:
    from sklearn.cluster import KMeans

    sample = ratios[:: len(ratios) // MAX_CLUSTERED + 1]
    n = min(int(np.sqrt(len(ratios))), MAX_REGIMES, len(np.unique(sample.round(1), axis=0)))
    return KMeans(n, n_init=1, max_iter=30, random_state=0).fit(sample).predict(ratios)
