"""A first state graph, grown from the roots along the best-supported edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from .._types import Bools, Floats, Ints
from .edge_evidence import Evidence

SECOND_PARENT = 0.5  # least conductance of a further parent, as a share of the first parent's
MIN_ORDER_Z = 2.0  # standard errors by which "source first" must outnumber "target first"


@dataclass(frozen=True)
class Proposal:
    """Matrices are states × states, source by target."""

    evidence: Evidence
    candidate: Bools  # pairs with any evidence, pointing away from the roots
    proposed: Bools
    gain: Floats | None = None  # in the clones' log likelihood, where they refined the proposal


def propose(evidence: Evidence, roots: Ints, terminal: Bools) -> Proposal:
    """Edges that lead from the roots to every state, with none leaving a terminal state.

    A state's parent lies on its path of least resistance from a root. Connectivity alone would chain sister fates,
    which can touch each other more than their progenitor, so an edge also conducts by the share of the target's
    clones that were in the source first. Clones alone decide for the states that no neighbours connect.
    """
    n_states = len(evidence.states)
    allowed = allowed_edges(roots, terminal)
    connectivity = allowed * (0.0 if evidence.connectivity is None else evidence.connectivity)
    lead = (evidence.earlier - evidence.earlier.T).clip(min=0)
    conductance = connectivity * (lead + 1) / (np.diag(evidence.shared) + 1)
    resistance = np.divide(1, conductance, out=np.zeros(allowed.shape), where=conductance > 0)

    precedence = allowed * _precedence(evidence)
    last_resort = _clonal_tree(precedence, evidence.shared, roots) & (connectivity == 0)
    resistance[last_resort] = (1 + resistance.sum()) * (2 - precedence[last_resort])
    distance, parent, _ = csgraph.dijkstra(
        sparse.csr_matrix(resistance), indices=roots, min_only=True, return_predecessors=True
    )

    proposed, depth = np.zeros_like(allowed), np.zeros(n_states, dtype=np.int64)
    for state in np.argsort(distance):
        if parent[state] >= 0:
            proposed[parent[state], state], depth[state] = True, depth[parent[state]] + 1
    first = (conductance * proposed).max(axis=0)
    proposed |= (depth[:, None] < depth) & (first > 0) & (conductance >= SECOND_PARENT * first)

    rank = np.lexsort((distance, evidence.mean_time, depth)).argsort()
    linked = evidence.shared > 0 if evidence.connectivity is None else evidence.shared + evidence.connectivity > 0
    return Proposal(evidence, proposed | (linked & (rank[:, None] < rank)), proposed)


def allowed_edges(roots: Ints, terminal: Bools) -> Bools:
    """None leads into a root, or out of a terminal state."""
    allowed = ~np.eye(len(terminal), dtype=bool)
    allowed[np.setdiff1d(np.flatnonzero(terminal), roots)] = False
    allowed[:, roots] = False
    return allowed


def evidence_table(proposal: Proposal, edges: Bools) -> pd.DataFrame:
    """A row for each candidate and each of ``edges``: those first, then by the strength of their evidence."""
    evidence, pair = proposal.evidence, np.nonzero(proposal.candidate | edges)
    source, target = pair
    table = pd.DataFrame(
        {
            "source": evidence.states[source],
            "target": evidence.states[target],
            "connectivity": np.nan if evidence.connectivity is None else evidence.connectivity[pair],
            "shared_clones": evidence.shared[pair].astype(np.int64),
            "source_first": evidence.earlier[pair].astype(np.int64),
            "target_first": evidence.earlier.T[pair].astype(np.int64),
            "time_gap": evidence.mean_time[target] - evidence.mean_time[source],
            "gain": np.nan if proposal.gain is None else proposal.gain[pair],
            "proposed": proposal.proposed[pair],
        }
    )
    order = np.lexsort((-table["shared_clones"], -table["connectivity"].fillna(0), ~edges[pair]))
    return table.iloc[order].reset_index(drop=True)


def _precedence(evidence: Evidence) -> Floats:
    """From 0 to 1: how much two states occur in the same clones, where the source clearly tends to come first.

    Order only qualifies a pair. As a score it would favour the root, which precedes every state.
    """
    ahead, behind = evidence.earlier, evidence.earlier.T
    clones = np.diag(evidence.shared).clip(min=1)
    comes_first = ahead - behind > MIN_ORDER_Z * np.sqrt(ahead + behind)
    return comes_first * evidence.shared / np.sqrt(np.outer(clones, clones))


def _clonal_tree(precedence: Floats, shared: Floats, roots: Ints) -> Bools:
    """Each state under the one that best precedes it, short of a cycle; or else under its closest root."""
    n_states = len(precedence)
    tree, top = np.zeros((n_states, n_states), dtype=bool), np.arange(n_states)
    best_first = np.argsort(-precedence, axis=None, kind="stable")[: np.count_nonzero(precedence)]
    for source, target in zip(*np.divmod(best_first, n_states), strict=True):
        if top[target] == target and top[source] != target:
            tree[source, target] = True
            top[top == target] = top[source]
    orphans = np.setdiff1d(top, roots)
    tree[roots[shared[np.ix_(roots, orphans)].argmax(axis=0)], orphans] = True
    return tree
