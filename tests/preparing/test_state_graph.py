import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store
from clades._rates.graph import check_graph
from clades._rates.model import StateGraph

STATES = ["HSC/MPP 1", "GMP", "Mono", "Neu"]
EDGES = [("HSC/MPP 1", "GMP"), ("GMP", "Mono"), ("GMP", "Neu")]


def cells(states=STATES, categories=None):
    obs = pd.DataFrame({"clone": "a", "day": [f"D{2 + 2 * (i % 2)}" for i in range(len(states))]})
    obs["cell_type"] = pd.Categorical(states, categories or states)
    adata = ad.AnnData(obs=obs.rename(index=str))
    cl.pp.setup(adata)
    return adata


def stored(adata):
    return _store.load(adata, _store.layout.STATE_GRAPH, StateGraph)


def edges_of(adata):
    return set(cl.get.state_graph(adata).itertuples(index=False, name=None))


def adjacency(edges=EDGES, states=STATES):
    return pd.DataFrame([[int((a, b) in edges) for b in states] for a in states], states, states)


def test_states_follow_the_column_and_the_root_is_inferred(reopen):
    adata = cells()
    cl.pp.state_graph(
        adata, edges=[*EDGES[::-1], EDGES[0], ("Neu", "Neu")], terminal=["Mono", "Neu "], progenitors="GMP"
    )
    graph = stored(reopen(adata))
    assert list(graph.network.states) == STATES
    assert list(zip(graph.network.source, graph.network.target, strict=True)) == [(0, 1), (1, 2), (1, 3)]
    assert graph.roots.tolist() == [0]
    assert graph.terminal.tolist() == [False, False, True, True]
    assert graph.progenitors.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    "edges",
    [
        np.array(EDGES),
        {"HSC/MPP 1": "GMP", "GMP": ["Mono", "Neu"]},
        pd.DataFrame(EDGES),
        pd.DataFrame(EDGES, columns=["mother", "daughter"], index=list("xyz")),
        pd.DataFrame(EDGES, columns=["From", "To"]).assign(note="x")[["note", "To", "From"]],
        adjacency(),
        adjacency().iloc[::-1].astype(bool),
        adjacency().replace(0, np.nan) * 0.3,
        adjacency() - np.eye(4),
        adjacency().iloc[:2, 1:],
        adjacency().rename(columns=str.upper).assign(remarks=["root", "", "", "see notes"]),
        adjacency().reset_index(names="state").iloc[:, ::-1],
        adjacency().T.rename_axis("target"),
        adjacency().stack(),
        adjacency().stack().to_dict(),
        adjacency().T.to_dict(),
        adjacency().rename_axis("source").reset_index().melt("source", var_name="target"),
        [{"source": a, "target": b, "Weight": w} for (a, b), w in adjacency().stack().items()],
        [{"target": b, "source": a} for a, b in EDGES],
        pd.DataFrame(EDGES, columns=["mother", "daughter"]).iloc[:, ::-1],
    ],
)
def test_every_form_gives_the_same_edges(edges):
    adata = cells()
    cl.pp.state_graph(adata, edges=edges)
    assert edges_of(adata) == set(EDGES)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (pd.DataFrame(EDGES), {}),
        (pd.DataFrame(EDGES), {"header": False, "index": False}),
        (pd.DataFrame(EDGES, columns=["source", "target"]), {"sep": "\t", "encoding": "utf-8-sig"}),
        (adjacency().astype(float), {}),
        (adjacency().astype(float), {"sep": ";", "decimal": ","}),
        (adjacency().rename_axis("source"), {}),
        (adjacency(), {"index": False}),
    ],
)
def test_saved_tables(table, options, tmp_path):
    table.to_csv(tmp_path / "graph.csv", **options)
    adata = cells()
    cl.pp.state_graph(adata, edges=tmp_path / "graph.csv")
    assert edges_of(adata) == set(EDGES)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ok": [1, 1, 0]}, "'ok' may say"),
        ({"weight": [1, 1, -1]}, "'-1'"),
        ({"weight": 1, "rate": 0}, "'weight', 'rate'"),
    ],
)
def test_a_doubtful_weight_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        cl.pp.state_graph(cells(), edges=pd.DataFrame(EDGES, columns=["source", "target"]).assign(**columns))


def test_cluster_numbers_are_not_taken_for_row_numbers(tmp_path):
    edges = [(2, 0), (0, 1)]
    pd.DataFrame(edges).to_csv(tmp_path / "pairs.csv")
    for given in (edges, pd.DataFrame(edges), tmp_path / "pairs.csv", adjacency(edges, [0, 1, 2]).iloc[::-1]):
        adata = cells([0, 1, 2])
        cl.pp.state_graph(adata, edges=given)
        assert edges_of(adata) == {("2", "0"), ("0", "1")}


def test_reversible_edges_and_several_roots():
    adata = cells()
    cl.pp.state_graph(adata, edges=[*EDGES, ("Mono", "GMP")])
    assert stored(adata).roots.tolist() == [0]
    cl.pp.state_graph(adata, edges=[*EDGES, ("GMP", "HSC/MPP 1")], root="HSC/MPP 1")
    assert ("GMP", "HSC/MPP 1") in edges_of(adata)
    cl.pp.state_graph(adata, edges=EDGES[:2], root=["Neu", "HSC/MPP 1"])
    assert stored(adata).roots.tolist() == [0, 3]


def test_states_without_cells_come_last():
    adata = cells(categories=["LT-HSC", *STATES, "never used"])
    edges = [("LT-HSC", "HSC/MPP 1"), *EDGES, ("Mono", "Mac")]
    cl.pp.state_graph(adata, edges=edges, unobserved="Mac", terminal=["Mac", "never used"])
    graph = stored(adata)
    assert list(graph.network.states) == [*STATES, "LT-HSC", "Mac"]
    assert graph.roots.tolist() == [4]
    assert list(graph.network.states[graph.terminal]) == ["Mac"]


@pytest.mark.parametrize(
    "absent", [{"Mono": [0, "D2"], "GMP": 4}, [("GMP", "D4"), ("Mono", 2), ("Mono", 0), ("Mono", 2.0)]]
)
def test_absent(absent):
    adata = cells()
    cl.pp.state_graph(adata, edges=EDGES, absent=absent)
    graph = stored(adata)
    assert list(zip(graph.absent_state, graph.absent_time, strict=True)) == [(1, 4), (2, 0), (2, 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Pass `edges=`, or `root=`"),
        ({"edges": []}, "no edge"),
        ({"edges": [*EDGES, ("GMP", "mono")]}, "'mono'. Did you mean 'Mono'"),
        ({"edges": EDGES[:2]}, "to 'Neu'"),
        ({"edges": EDGES, "root": "GMP"}, "to 'HSC/MPP 1'"),
        ({"edges": [*EDGES[:2], ("Neu", "GMP")]}, "No edge leads into 'HSC/MPP 1', 'Neu'"),
        ({"edges": [*EDGES, ("Neu", "HSC/MPP 1")]}, "Pass `root=`"),
        ({"root": "HSC"}, "Unknown root 'HSC'"),
        ({"edges": EDGES, "terminal": "Neut"}, "Did you mean 'Neu'"),
        ({"edges": EDGES, "terminal": "GMP", "progenitors": "GMP"}, "cannot be both"),
        ({"edges": EDGES, "absent": ["Mono"]}, "Give `absent` as"),
        ({"edges": EDGES, "absent": {"Mon": 2}}, "Did you mean 'Mono'"),
        ({"edges": ["GMP", "Mono"]}, "not a pair"),
        ({"edges": -adjacency()}, "'-1' at HSC/MPP 1 → GMP"),
        ({"edges": pd.DataFrame({"a": ["GMP"], "b": ["Neu"], "c": [1]})}, "columns 'a', 'b', 'c'"),
        ({"root": "GMP", "use_rep": "X_pca"}, "Unknown `obsm` embedding"),
        ({"root": "GMP", "progenitors": "Stem"}, "Unknown state 'Stem'"),
    ],
)
def test_bad_input_changes_nothing(arguments, message):
    adata = cells()
    with pytest.raises(ValueError, match=message):
        cl.pp.state_graph(adata, **arguments)
    assert set(adata.uns["clades"]) == {"format_version", "setup"}


def test_the_graph_outlives_relabelling_but_must_reach_new_states():
    adata = cells()
    assert edges_of(cl.pp.state_graph(adata, edges=EDGES, copy=True)) == set(EDGES)
    assert "state_graph" not in adata.uns["clades"]
    cl.pp.state_graph(adata, edges=EDGES)
    adata.obs["cell_type"] = ["GMP", "GMP", "Eos", "Neu"]
    assert edges_of(adata) == set(EDGES)
    with pytest.raises(ValueError, match="to 'Eos'"):
        check_graph(stored(adata), ["GMP", "Eos", "Neu"])


@pytest.mark.parametrize(("name", "n_edges", "root"), [("cord_blood", 13, "HSC/MPP 1"), ("mouse", 22, "prog_1")])
def test_the_authors_graphs(real_data, name, n_edges, root):
    path = real_data / "clades_tables" / name / "graph_table.csv"
    states = sorted(pd.read_csv(path, index_col=0).index)
    adata = cells(states)
    cl.pp.state_graph(adata, edges=str(path))
    assert len(edges_of(adata)) == n_edges
    assert stored(adata).roots.tolist() == [states.index(root)]
