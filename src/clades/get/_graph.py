from __future__ import annotations

import numpy as np
import pandas as pd

from .. import _store
from .._clones.edge_evidence import gather
from .._clones.graph_proposal import Proposal, evidence_table
from .._rates.model import StateGraph
from .._store import layout
from .._types import Data
from ._described import Order


def state_graph(adata: Data) -> pd.DataFrame:
    """The edges of the state graph.

    Returns
    -------
    A row for each edge, with ``source`` and ``target``. It can be passed as ``edges`` to :func:`clades.pp.state_graph`.
    """
    network = _store.load(adata, layout.STATE_GRAPH, StateGraph).network
    table = pd.DataFrame({"source": network.states[network.source], "target": network.states[network.target]})
    return Order.of_states(adata, network.states).rows(table, "source target")


def edge_evidence(adata: Data) -> pd.DataFrame:
    """The evidence for each edge of the state graph and, after a proposal, for each edge that could be added.

    Filter the rows and pass them as ``edges`` to :func:`clades.pp.state_graph`: every row becomes an edge.

    Returns
    -------
    The graph's edges first, then the other candidates, with the columns

    ``source``, ``target``
        States that have cells. A candidate points away from the root.
    ``connectivity``
        PAGA's, from 0 to 1. NaN where no proposal was made, or there was no embedding.
    ``shared_clones``
        Clones with cells in both states.
    ``source_first``, ``target_first``
        Of those, the clones that were seen in one state at an earlier time than in the other.
    ``time_gap``
        The mean sampling time of the target's cells less that of the source's. Every time weighs the same.
    ``gain``
        How much the clones' log likelihood gains by the edge, over the best graph that was found without it. Above
        about 10 it is well supported; infinite means that there is no other way. NaN where it was not tried.
    ``proposed``
        Whether the edge was part of the proposal.
    """
    edges = state_graph(adata)
    if _store.exists(adata, layout.EDGE_EVIDENCE):
        proposal = _store.load(adata, layout.EDGE_EVIDENCE, Proposal)
    else:
        evidence = gather(_store.lineage(adata), None)
        nothing = np.zeros(evidence.shared.shape, dtype=bool)
        proposal = Proposal(evidence, candidate=nothing, proposed=nothing)
    source, target = (pd.Index(proposal.evidence.states).get_indexer(edges[end]) for end in ("source", "target"))
    have_cells = (source >= 0) & (target >= 0)
    in_graph = np.zeros_like(proposal.proposed)
    in_graph[source[have_cells], target[have_cells]] = True
    return evidence_table(proposal, in_graph)
