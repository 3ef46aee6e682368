"""Write results.h5ad.gz, from simulated data, and tables.json.gz, what each `get` call then returned.

The two files stand for those that users saved with format 2, and hold what is new in it. Once that format is released,
do not run this again: mend the reader if tests/shipping/test_stored_formats.py fails.
"""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import clades as cl

HERE, STEM = Path(__file__).parent, "HSC/MPP 1"
TABLES = """meta_clones memberships edge_evidence rates turnover counts convergence comparisons heterogeneity fates
    cross_validation fate_probabilities clone_enrichment scale_factors"""
CALLS = [(name, {}) for name in TABLES.split()]
CALLS += [("comparisons", {"over_time": True}), ("group_differences", {"key": "given"}), ("rates", {"key": "given"})]


def analysed():
    red = {(STEM, "Ery"): 0.5, (STEM, "Neu"): 0.02, STEM: 0.9}
    rates = {"red": red, "white": red | {(STEM, "Ery"): 0.02, (STEM, "Neu"): 0.5}}
    adata = cl.datasets.simulate(rates=rates, n_clones=90, scale_factors={2: 4, 4: 4}, n_genes=0, unbarcoded=0.1)
    adata.obs["arm"] = ["control", "drug"] * (adata.n_obs // 2) + ["control"] * (adata.n_obs % 2)
    cl.pp.arms(adata, key="arm", split_time=2, shares={"control": 0.5, "drug": 0.5})
    cl.pp.scale_factors(adata, {2: 4, 4: 3})
    cl.pp.state_graph(adata, root=STEM, terminal=["Ery", "Neu"])
    cl.tl.meta_clones(adata, n_types=2)
    for key, groupby in (("default", "meta_clone"), ("given", "clone_type")):
        cl.tl.fit_rates(adata, groupby=groupby, key_added=key)
        cl.tl.bootstrap(adata, n_boot=12, key=key)
        cl.tl.compare_rates(adata, n_null=19, key=key)
    cl.tl.cross_validate(adata, n_folds=2)
    cl.tl.simulate(adata, n_trials=30, min_cells=3, n_draws=10)
    cl.tl.clone_enrichment(adata, reference="control")
    return adata


if __name__ == "__main__":
    adata = analysed()
    with TemporaryDirectory() as folder:
        adata.write_h5ad(file := Path(folder) / "results.h5ad")
        (HERE / "results.h5ad.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    results = (
        getattr(cl.get, name)(adata, **options).to_json(orient="split", double_precision=9) for name, options in CALLS
    )
    tables = [{"get": n, "options": o, "result": json.loads(r)} for (n, o), r in zip(CALLS, results, strict=True)]
    (HERE / "tables.json.gz").write_bytes(gzip.compress(json.dumps(tables).encode(), mtime=0))
