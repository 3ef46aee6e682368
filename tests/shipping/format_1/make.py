"""Write results.h5ad.gz, from simulated data, and tables.json.gz, what each `get` call then returned.

The two files stand for those that users saved with format 1. Once that format is released, do not run this again:
mend the reader if tests/shipping/test_stored_formats.py fails.
"""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import clades as cl

HERE = Path(__file__).parent
STEM, FATES = "HSC/MPP 1", ["Ery", "Neu", "Mono"]
# Calls that take more than the data, or that are made more than once. Every other `get` is called plainly.
CALLS = {
    "clone_calls": [{"key": "called"}],
    "fate_predictions": [{}, {"key": "applied"}],
    "lineage_tree": [],  # trees are simulated on request, not stored
    "newick": [],
    "params": [{"step": "fit_rates"}, {"step": "simulate"}],
    "rate_draws": [{"source": STEM, "target": "Ery"}],
    "rates": [{}, {"times": [0.5, 3]}, {"key": "neural"}],
    "signature_expression": [{"genes": ["gene_0"]}],
}


def plain(result):
    """What a `get` call returns, as lists of numbers and text."""
    if hasattr(result, "to_df"):
        result = result.to_df()
    if not isinstance(result, pd.DataFrame):
        return result
    return json.loads(result.to_json(orient="split", double_precision=9))


def simulated():
    rates = {
        "red": {(STEM, "Ery"): 0.5, (STEM, "Neu"): 0.02, (STEM, "Mono"): 0.02, STEM: 0.8},
        "white": {(STEM, "Ery"): 0.02, (STEM, "Neu"): 0.5, (STEM, "Mono"): 0.1, STEM: 0.9},
    }
    adata = cl.datasets.simulate(rates=rates, n_clones=30, scale_factors={2: 1, 4: 2}, n_genes=20, unbarcoded=0.1)
    adata.obs["well"] = pd.Categorical(np.resize(["A", "B"], adata.n_obs))
    return adata


def describe_clones(adata):
    clones = adata.obs["clone"].dropna()
    cl.pp.call_clones(
        adata, pd.DataFrame({"cell": clones.index, "barcode": clones}), max_distance=0, key_added="called"
    )
    cl.pp.state_graph(adata, root=STEM, terminal=FATES)
    cl.tl.meta_clones(adata, resolution=0.5, min_clones=10)
    cl.tl.fate_coupling(adata, time=4, n_permutations=20)
    cl.tl.fate_hierarchy(adata, n_boot=10)
    cl.tl.fate_bias(adata)


def fit(adata):
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata, n_boot=12, n_jobs=1)
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    cl.tl.cross_validate(adata, n_folds=2, n_jobs=1)
    cl.tl.simulate(adata, n_trials=30, min_cells=3, n_draws=10, n_jobs=1)
    cl.tl.rank_genes(adata, state=STEM, time=2)
    cl.tl.rank_genes_by_rate(adata, rates=(STEM, "Ery"))
    cl.tl.fit_rates(adata, groupby="clone_type", mode="neural", neural={"epochs": 2}, key_added="neural")


def predict(adata):
    small = {"n_folds": 2, "width": 2, "n_latent": 2, "n_jobs": 1}
    cl.tl.encode(adata, n_latent=2, max_steps=5)
    cl.tl.predict_fate(adata, times=2, fates=FATES[:2], **small)
    cl.tl.apply_fate_model(adata, reference=adata)
    cl.tl.fate_drivers(adata, n_samples=2, n_jobs=1)
    cl.tl.enrich_drivers(adata, gene_sets={"priming": adata.var_names[adata.var["priming"]]}, n_genes=5)
    cl.tl.perturb(adata, knock_out="gene_0", n_controls=3, n_jobs=1)
    cl.tl.predict_expression(adata, genes=list(adata.var_names[:4]), **small)
    cl.tl.search_models(adata, times=2, fates=FATES[:2], n_trials=1, n_jobs=1)


def main():
    adata = simulated()
    for step in (describe_clones, fit, predict):
        step(adata)
    with TemporaryDirectory() as folder:  # most of so small an h5ad is HDF5's own structure, which compresses well
        adata.write_h5ad(file := Path(folder) / "results.h5ad")
        (HERE / "results.h5ad.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    tables = [
        {"get": name, "options": options, "result": plain(getattr(cl.get, name)(adata, **options))}
        for name in dir(cl.get)
        for options in CALLS.get(name, [{}])
    ]
    (HERE / "tables.json.gz").write_bytes(gzip.compress(json.dumps(tables).encode(), mtime=0))


if __name__ == "__main__":
    main()
