"""A random walk over cells whose flow between states follows differentiation rates.

Cells that share a state and a regime of rates form a pool. Every cell of a pool leaves for each next state with the
same chance, in proportion to the rate, and otherwise moves to a neighbour in its pool. Seen from the level of states,
the walk is then exactly the Markov chain of the rates, however many cells each state has and wherever they lie.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .._rates.model import Network
from .._types import Bools, Floats, Ints

SLOWEST = 0.5  # of the fastest exit rate: slower pools are hurried to this, or GPCCA takes them for terminal states
STALLED = 1e-9  # likewise: cells this slow have no exits, and borrow their neighbours' fates
DRIFT = 1.5  # log odds of a step towards the next states, against one across
ENTRANCE = 0.25  # the share of a pool, nearest to the source, that takes flow from cells without a neighbour in it
LEAK = 0.07  # about the chance of starting again from a terminal state, times its number of cells
ALWAYS_TAKEN = 0.02  # of that, for the two largest: CellRank's solver needs more only of states that it passes through
MACROSTATE = 30  # the cells that CellRank takes for one
QUICK = 0.4  # the chance of leaving a smaller terminal state, which CellRank would fill up with progenitors
GATHER = 0.015  # the chance of a step to the core; any more, and CellRank finds the parts of a fate unstable
HUBS = 8  # cells of a core
REST = 0.75  # the chance that a terminal cell stays put

Entries = tuple[Ints, Ints, Floats]  # rows, columns, values


@dataclass(frozen=True)
class _Cells:
    graph: sparse.coo_array
    state: Ints
    regime: Ints
    hops: Floats  # states × cells: steps along the graph to the nearest cell of each state


def transition_matrix(
    neighbours: sparse.csr_matrix, network: Network, rates: Floats, state: Ints, regime: Ints, step: float
) -> sparse.csr_matrix:
    """Cells × cells. ``rates`` are regimes × edges; each cell has a ``regime`` and a ``state`` (-1 for none).

    The fastest cells change state with chance ``step``.
    """
    n, n_states = len(state), len(network.states)
    graph = sparse.csr_array(neighbours, dtype=float)
    graph = graph.maximum(graph.T) - sparse.diags_array(graph.diagonal())
    graph.eliminate_zeros()
    cells = _Cells(graph.tocoo(), state, regime, np.array([_hops(graph, state == s) for s in range(n_states)]))
    size = np.zeros((len(rates), n_states + 1))
    np.add.at(size, (regime, state), 1)
    flow = _flow(network, rates, size[:, :-1] > 0)
    exits = flow.sum(axis=2, keepdims=True)
    pace = exits / max(exits.max(), np.finfo(float).tiny)
    flow *= np.divide(step * np.maximum(pace, SLOWEST), exits, np.zeros_like(exits), where=pace > STALLED)
    leaving = np.pad(flow.sum(axis=2), ((0, 0), (0, 1)))
    stalled = leaving == 0

    parts = [_within(cells, flow, leaving[regime, state], stalled[regime, state])]
    parts += [_exits(cells, flow, stalled, int(source)) for source in np.flatnonzero(flow.any(axis=(0, 2)))]
    rows, columns, values = _joined(parts)
    # Macrostates beyond the number of fates are then parts of the fates, and not progenitors.
    rest = REST * ((state >= 0) & ~np.isin(state, network.source))
    matrix = sparse.csr_matrix((values * (1 - rest[rows]), (rows, columns)), (n, n)) + sparse.diags(rest)
    return _with_returns(matrix, state, np.flatnonzero(~flow.any(axis=(0, 2)) & size[:, :-1].any(axis=0)))


def _joined(parts: list[Entries]) -> Entries:
    rows, columns, values = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(columns), np.concatenate(values)


def _hops(graph: sparse.csr_array, sources: Bools) -> Floats:
    """Breadth-first distances; the same large number for all cells that no path joins to the sources."""
    hops = csgraph.dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.minimum(hops, len(sources)).astype(np.float32)


def _flow(network: Network, rates: Floats, filled: Bools) -> Floats:
    """Regimes × states × states. Flow into a pool without cells goes on to where that pool would have sent it."""
    n_states = len(network.states)
    flow = np.zeros((len(rates), n_states, n_states))
    flow[:, network.source, network.target] = rates
    for s in range(n_states):
        onward = flow[:, s].sum(axis=1)
        skipped = ~filled[:, s] & ((onward > 0) | ~filled[:, s].any())
        shares = flow[skipped, s] / np.maximum(onward[skipped, None], np.finfo(float).tiny)
        flow[skipped] += flow[skipped, :, s, None] * shares[:, None]
        flow[skipped, :, s] = 0
        flow[:, np.arange(n_states), np.arange(n_states)] = 0
    return flow * filled[..., None]


def _within(cells: _Cells, flow: Floats, leaving: Floats, stalled: Bools) -> Entries:
    """Steps that keep the state: to neighbours in the pool, more often to those nearer the next states."""
    state, regime, graph = cells.state, cells.regime, cells.graph
    # A cell without a state steps to any neighbour that has one, and is never stepped to.
    kept = (state[graph.col] >= 0) & ((state[graph.row] == state[graph.col]) | (state[graph.row] < 0))
    local = graph.row[kept], graph.col[kept], graph.data[kept]
    row, column, weight = _joined([local, _lifelines(local, state, stalled)])
    kept = stalled[row] | (regime[row] == regime[column])
    row, column, weight = row[kept], column[kept], weight[kept]

    gain = np.zeros(len(row))
    for source in np.flatnonzero(flow.any(axis=(0, 2))):
        steps = np.flatnonzero((state[row] == source) & ~stalled[row])
        here, there = row[steps], column[steps]
        for target in np.flatnonzero(flow[:, source].any(axis=0)):
            nearer = (cells.hops[target, here] - cells.hops[target, there]).clip(-1, 1)
            gain[steps] += flow[regime[here], source, target] / leaving[here] * nearer
    weight = weight * np.exp(DRIFT * gain)
    total = np.bincount(row, weight, len(state))
    alone = np.flatnonzero(total == 0)
    values = np.concatenate([weight * (1 - leaving[row]) / total[row], 1 - leaving[alone]])
    return np.concatenate([row, alone]), np.concatenate([column, alone]), values


def _lifelines(local: Entries, state: Ints, stalled: Bools) -> Entries:
    """Links from islands of stalled cells to the rest of their state, or each would be a terminal state itself."""
    row, column, weight = local
    stated = state[row] >= 0
    graph = sparse.csr_matrix((weight[stated], (row[stated], column[stated])), (len(state), len(state)))
    island = csgraph.connected_components(graph, directed=False)[1]
    lost = np.flatnonzero((state < 0) & (np.bincount(row, minlength=len(state)) == 0))
    pairs = [(lost, np.resize(np.flatnonzero(state >= 0), len(lost)))]
    for s in np.unique(state[state >= 0]):
        members = np.flatnonzero(state == s)
        shore = members[~stalled[members]]
        if not len(shore):
            shore = members[island[members] == np.bincount(island[members]).argmax()]
        stranded = members[~np.isin(island[members], island[shore])]
        landing = np.resize(shore, len(stranded))
        pairs += [(stranded, landing), (landing[stalled[landing]], stranded[stalled[landing]])]
    rows, columns = map(np.concatenate, zip(*pairs, strict=True))
    return rows, columns, np.full(len(rows), weight.mean() if len(weight) else 1.0)


def _exits(cells: _Cells, flow: Floats, stalled: Bools, source: int) -> Entries:
    """Steps out of one state: to neighbours in the next pool or, for a cell with none, to that pool's nearest edge."""
    state, regime, graph = cells.state, cells.regime, cells.graph
    members = np.flatnonzero(state == source)
    outward = (state[graph.row] == source) & (state[graph.col] != source)
    row, column, weight = graph.row[outward], graph.col[outward], graph.data[outward]
    parts = []
    for target in np.flatnonzero(flow[:, source].any(axis=0)):
        chance = flow[regime, source, target]
        # Where the walk ends in the target, any of its cells will do; elsewhere the walk keeps its regime.
        wanted = np.where(stalled[:, target], -1, np.arange(len(flow)))[regime]
        kept = (state[column] == target) & (chance[row] > 0) & ((wanted[row] < 0) | (regime[column] == regime[row]))
        total = np.bincount(row[kept], weight[kept], len(state))
        parts.append((row[kept], column[kept], weight[kept] * chance[row[kept]] / total[row[kept]]))
        unbridged = members[(total[members] == 0) & (chance[members] > 0)]
        inside = np.flatnonzero(state == target)
        inside = inside[np.argsort(cells.hops[source, inside], kind="stable")]
        for one in np.unique(wanted[unbridged]):
            rows, pool = unbridged[wanted[unbridged] == one], inside if one < 0 else inside[regime[inside] == one]
            parts.append((rows, np.resize(pool[: int(np.ceil(ENTRANCE * len(pool)))], len(rows)), chance[rows]))
    return _joined(parts)


def _with_returns(matrix: sparse.csr_matrix, state: Ints, ends: Ints) -> sparse.csr_matrix:
    """Give terminal cells a minute chance of starting again, from the cells with most fates ahead.

    States that are never left all have the eigenvalue 1, so GPCCA can take all of them or none. With a chance that
    falls as a state grows, it takes the largest first. It calls terminal the cells that start again least often. Those
    are a core, which walks reach long before they would leave.
    """
    backwards = matrix.T.tocsr()
    ahead = np.zeros((len(ends), len(state)), dtype=bool)
    for row, end in zip(ahead, ends, strict=True):
        row[csgraph.breadth_first_order(backwards, (state == end).argmax(), return_predecessors=False)] = True
    n_fates = np.where(state >= 0, ahead.sum(axis=0), 0)
    if n_fates.max() < 2:
        return matrix
    committed, terminal = ahead & (n_fates == 1), state == ends[:, None]
    fates = np.where(terminal.sum(axis=1, keepdims=True) >= MACROSTATE, terminal, committed)
    chance = np.zeros(len(state))
    parts: list[Entries] = []
    for rank, fate in enumerate(np.argsort(-fates.sum(axis=1), kind="stable")):
        members = np.flatnonzero(fates[fate])
        if len(members) < MACROSTATE:
            chance[terminal[fate]] = QUICK
            continue
        core = members[np.argsort(-(backwards @ ~fates[fate])[members], kind="stable")[:HUBS]]
        # The rank parts states of one size.
        leak = LEAK / len(members) * (1 + rank / len(ends)) * (ALWAYS_TAKEN if rank < 2 else 1)
        chance[committed[fate]], chance[members], chance[core] = 2 * leak, leak, 0
        parts.append(_spread(members, core, np.full(len(members), GATHER)))
    leaving, roots = np.flatnonzero(chance), np.flatnonzero(n_fates == n_fates.max())
    parts.append(_spread(leaving, roots[:: -(-len(roots) // HUBS)], chance[leaving]))
    rows, columns, values = _joined(parts)
    added = sparse.csr_matrix((values, (rows, columns)), matrix.shape)
    return sparse.diags(1 - np.bincount(rows, values, len(state))) @ matrix + added


def _spread(rows: Ints, hubs: Ints, chance: Floats) -> Entries:
    """All rows share the same hubs. Pairing cells off would make cycles, and complex eigenvalues, which upset GPCCA."""
    return np.repeat(rows, len(hubs)), np.tile(hubs, len(rows)), np.repeat(chance / len(hubs), len(hubs))
