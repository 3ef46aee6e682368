"""The public data sets and the timer that the benchmarks share."""

import os
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import clades as cl

DATA = Path(os.environ.get("CLADES_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

SCALE = {"cord_blood": {3: 4.9054, 10: 530.5978, 17: 508.6567}, "mouse": {2: 1.0808, 4: 3.1616, 6: 8.7108}}
TERMINAL = {
    "cord_blood": ["Mast cell", "Late Erythroid", "Monocyte", "DC"],
    "mouse": ["Baso", "DC", "Eos", "Ery", "Ly", "Mast", "Meg", "Mono", "Neu", "pDC"],
}
PROGENITORS = {
    "cord_blood": ["HSC/MPP 1", "HSC/MPP 2", "MEMP", "Early Erythroid", "NMP"],
    "mouse": ["prog_1", "prog_2", "prog_3", "prog_4"],
}


def timed(work, repeats=1):
    """The shortest wall time of ``work()`` in seconds, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def edges(name):
    """The paper's graph for "cord_blood" or "mouse"."""
    table = pd.read_csv(DATA / "clades_tables" / name / "graph_table.csv", index_col=0)
    return [(table.index[i], table.columns[j]) for i, j in zip(*np.nonzero(table.to_numpy()), strict=True)]


def cord_blood(clones=None):
    """The paper's cord-blood clones as cells, with its meta-clones in ``obs["paper"]``, ready to fit."""
    wide = pd.read_csv(DATA / "cord_blood" / "clone_counts.csv", index_col="clone")
    long = (wide if clones is None else wide.loc[clones]).stack()
    obs = long.index.repeat(long).to_frame(index=False, name=["clone", "column"])
    obs[["day", "cell_type"]] = obs.pop("column").str.split("_", n=1, expand=True)
    paper = pd.read_csv(DATA / "cord_blood" / "meta_clones.csv", index_col="clone")["clades_meta_clone"]
    obs["paper"] = obs["clone"].map(paper)
    adata = ad.AnnData(obs=obs.rename(index=str))
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(adata, SCALE["cord_blood"])
    graph = {"terminal": TERMINAL["cord_blood"], "progenitors": PROGENITORS["cord_blood"]}
    cl.pp.state_graph(adata, edges=edges("cord_blood"), **graph)
    return adata


def larry():
    """All LARRY cells, with every mature type fed by "undiff", ready to fit."""
    adata = ad.read_h5ad(DATA / "larry" / "larry_in_vitro.h5ad")
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(adata, SCALE["mouse"])
    cl.pp.state_graph(adata, edges=[("undiff", s) for s in adata.obs["cell_type"].cat.categories if s != "undiff"])
    return adata
