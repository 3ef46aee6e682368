from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _store
from .._checks import as_list, positions, say
from .._clones.edge_evidence import embedding_connectivity, gather, graph_connectivity
from .._clones.edge_tables import Pairs, edge_pairs
from .._clones.graph_proposal import Proposal, allowed_edges, propose
from .._docs import documented
from .._parallel import threads
from .._rates.graph import as_labels, build_graph
from .._rates.model import StateGraph
from .._rates.options import FitOptions, usual_start
from .._store import layout
from .._store.embeddings import find_embedding
from .._store.experiments import read_experiment
from .._tables.reading import read_table
from .._types import Data, Floats

if TYPE_CHECKING:
    from .._clones.lineage import Lineage


@documented
def state_graph(
    adata: Data,
    *,
    edges: Iterable[Any] | pd.DataFrame | str | PathLike[str] | None = None,
    root: Any = None,
    terminal: Any = None,
    progenitors: Any = None,
    absent: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None = None,
    unobserved: Any = None,
    use_rep: str | None = None,
    refine: bool = True,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Say which states can turn into which, or have a graph proposed from the data.

    Parameters
    ----------
    %(after_setup)s
    edges
        Pairs such as ``[("HSC", "GMP")]``; a table with two columns, or with ``source`` and ``target`` among others;
        an adjacency table with sources in rows; or the path of either table. Give a reversible edge both ways.
        If left out, edges are proposed from PAGA connectivity, or from clones where there is no embedding.
        Read :func:`clades.get.edge_evidence` then, and pass back the rows that you trust.
    root
        The state, or states, that barcoded cells start in. By default the one state that no edge leads into.
    terminal
        States whose net growth is expected to be at most zero. None by default. No edge is proposed out of them.
    progenitors
        States whose net growth is expected to be at least zero. None by default.
    absent
        Times at which a state is known to have no cells, such as ``{"DC": [0, 3], "HSC": 17}``.
    unobserved
        States of ``edges`` that no sequenced cell is in. Unused categories of the state column need no listing.
    use_rep
        The ``obsm`` embedding in which to find neighbours for a proposal. By default scanpy's neighbour graph, or
        else ``X_pca`` or another embedding of a usual name.
    refine
        Let the likelihood of single clones add, move and drop the edges of a proposal. That takes some seconds, and
        needs 100 clones and at most 25 states.
    n_jobs
        Threads for that; by default one for each core. The result does not depend on it.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["state_graph"]`` and, for a proposal, ``uns["clades"]["edge_evidence"]``.
    """
    adata = adata.copy() if copy else adata
    cells = _store.lineage(adata)
    without_cells = [*_categories(adata), *as_labels(unobserved)]
    restrictions = _restrictions(adata, absent)
    proposal = None
    if edges is None:
        proposal, use_rep = _propose(adata, cells, root, terminal, use_rep)
        pairs = _pairs(cells, proposal)
    elif use_rep is not None:
        raise ValueError("`use_rep` serves to propose edges. Pass either it or `edges`.")
    else:
        pairs = _read_edges(adata, edges, [*cells.states, *without_cells])
    known = {"root": root, "terminal": terminal, "progenitors": progenitors}
    graph = build_graph(pairs, list(cells.states), **known, absent=restrictions, unobserved=without_cells)
    if proposal is not None and refine:
        with threads(n_jobs):
            proposal = _refined(adata, cells, graph, proposal)
        graph = build_graph(
            _pairs(cells, proposal), list(cells.states), **known, absent=restrictions, unobserved=without_cells
        )

    params = {name: None if given is None else as_labels(given) for name, given in known.items()}
    others = {"absent": restrictions, "unobserved": as_labels(unobserved), "use_rep": use_rep, "refine": refine}
    if proposal is not None:
        _store.save(adata, layout.EDGE_EVIDENCE, proposal, params=params | others, parents=[layout.SETUP])
    _store.save(adata, layout.STATE_GRAPH, graph, params={"edges": None if proposal else pairs, **params, **others})
    return adata if copy else None


def _pairs(cells: Lineage, proposal: Proposal) -> Pairs:
    return [(cells.states[a], cells.states[b]) for a, b in np.argwhere(proposal.proposed)]


def _refined(adata: Data, cells: Lineage, graph: StateGraph, draft: Proposal) -> Proposal:
    """The proposal as the clones would have it, or the ``draft`` if they cannot be fitted."""
    from .._mixture import graphs, results

    if not (
        cells.has_single_clones
        and len(cells.clones) >= graphs.FEWEST_CLONES
        and 3 <= len(cells.states) <= graphs.MAX_STATES
    ):
        return draft
    options = FitOptions(start_time=usual_start(cells.times), likelihood="clones")
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the fit of the rates gives them
            problem = results.problem_of(read_experiment(adata, cells, None, options, graph=graph))
    except ValueError as error:
        say(f"The clones did not refine the proposed graph. {error}")
        return draft
    allowed = allowed_edges(graph.roots, graph.terminal)
    if (connectivity := draft.evidence.connectivity) is not None:
        allowed &= draft.proposed | (connectivity > 0)
    found = graphs.refine(problem, allowed, connectivity is not None, np.random.default_rng(0))
    return replace(
        draft, candidate=draft.candidate | found.edges | ~np.isnan(found.gain), proposed=found.edges, gain=found.gain
    )


def _categories(adata: Data) -> list[str]:
    states = _store.column(adata, _store.load(adata, layout.SETUP, _store.Setup).state_key)
    return as_labels(states.cat.categories) if isinstance(states.dtype, pd.CategoricalDtype) else []


def _restrictions(adata: Data, absent: Any) -> list[tuple[str, float]]:
    entries = [] if absent is None else as_list(absent.items() if isinstance(absent, Mapping) else absent)
    if any(len(as_list(entry)) != 2 for entry in entries):
        raise ValueError("Give `absent` as `{state: times}`, such as `{'DC': [0, 3]}`, or as (state, time) pairs.")
    return [
        (state, float(time))
        for states, times in entries
        for state in as_labels(states)
        for time in _store.read_times(adata, times)
    ]


def _read_edges(adata: Data, edges: Any, states: list[str]) -> Pairs:
    if isinstance(edges, pd.DataFrame) and edges.shape[1] > 2 and set(edges.index) == set(edges.columns):
        edges = edges.rename(index=str)  # cluster numbers, not row numbers
    if isinstance(edges, str | PathLike | pd.DataFrame):
        edges = read_table(edges)
    if isinstance(edges, pd.DataFrame) and {"source", "target", "proposed"} <= set(edges.columns):
        _refuse_edited_flags(adata, edges, states)
    return edge_pairs(edges, states)


def _refuse_edited_flags(adata: Data, table: pd.DataFrame, states: list[str]) -> None:
    """Every row of a table is an edge, which is not what someone who switched ``proposed`` off or on expects."""
    ticked = table["proposed"].astype(str).str.lower().isin(["true", "1", "1.0"])
    if ticked.all() or not _store.exists(adata, layout.EDGE_EVIDENCE):
        return
    proposal = _store.load(adata, layout.EDGE_EVIDENCE, Proposal)
    candidates, proposed = (
        {tuple(pair) for pair in proposal.evidence.states[np.argwhere(chosen)]}
        for chosen in (proposal.candidate, proposal.proposed)
    )
    on, off = (set(edge_pairs(table[rows], states)) for rows in (ticked, ~ticked))
    if off & proposed or (on & candidates) - proposed:
        raise ValueError(
            "The column `proposed` was edited, but every row of `edges` becomes an edge. "
            "Pass only the rows that you want, such as `edges=table[table['proposed']]`."
        )


def _propose(adata: Data, cells: Lineage, root: Any, terminal: Any, use_rep: str | None) -> tuple[Proposal, str | None]:
    if not as_labels(root):
        raise ValueError("Pass `edges=`, or `root=` (the state that barcoded cells start in) to have edges proposed.")
    roots = np.unique(positions("root", as_labels(root), cells.states))
    connectivity, source = _connectivity(adata, cells, use_rep)
    return propose(gather(cells, connectivity), roots, np.isin(cells.states, as_labels(terminal))), source


def _connectivity(adata: Data, cells: Lineage, use_rep: str | None) -> tuple[Floats | None, str | None]:
    """PAGA's connectivity, and the name of the graph or embedding that it came from."""
    holders = (_store.expression(adata), adata)
    if use_rep is None:
        for name in ("distances", "connectivities"):
            for holder in holders:
                if name in holder.obsp and sparse.issparse(holder.obsp[name]):
                    return graph_connectivity(holder.obsp[name], cells.state, len(cells.states)), name
    use_rep, points = find_embedding(adata, use_rep, allow_nan=True)
    return None if points is None else embedding_connectivity(points, cells.state, len(cells.states)), use_rep
