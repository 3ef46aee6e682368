"""A file saved in format 1 opens, gives the tables that it gave then, and saves again. See format_1/make.py."""

import gzip
import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl

FOLDER = Path(__file__).parent / "format_1"
TABLES = json.loads(gzip.decompress((FOLDER / "tables.json.gz").read_bytes()))


@pytest.fixture(scope="module")
def old_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("format_1") / "results.h5ad"
    path.write_bytes(gzip.decompress((FOLDER / "results.h5ad.gz").read_bytes()))
    return path


@pytest.fixture(scope="module", params=["as saved", "saved again"])
def old(request, old_file):
    adata = ad.read_h5ad(old_file)
    assert adata.uns["clades"]["format_version"] == 1
    if request.param == "saved again":
        adata.write_h5ad(path := old_file.with_name("again.h5ad"))
        adata = ad.read_h5ad(path)
    return adata


def test_every_table_is_as_it_was(old, subtests):
    for call in TABLES:
        with subtests.test(call["get"]):
            now, then = getattr(cl.get, call["get"])(old, **call["options"]), call["result"]
            now = now.to_df() if isinstance(now, ad.AnnData) else now
            if not isinstance(now, pd.DataFrame):
                assert now == then
                continue
            assert list(now.index) == then["index"]
            for name, values in pd.DataFrame(then["data"], columns=then["columns"]).items():  # columns may be added
                if now[name].dtype.kind in "fiu":
                    np.testing.assert_allclose(now[name], values.astype(float), rtol=1e-5, atol=1e-7, err_msg=name)
                else:
                    assert list(now[name].dropna()) == list(values.dropna()), name


def test_the_analysis_can_go_on_from_the_file(old_file, reopen):
    adata = ad.read_h5ad(old_file)
    before = cl.get.rates(adata)["rate"]
    assert cl.get.newick(adata).count("'") == 2 * len(cl.get.lineage_tree(adata))
    cl.tl.bootstrap(adata, n_boot=5, n_jobs=1, rng=1)
    cl.tl.simulate(adata, n_trials=10, n_draws=0, n_jobs=1)
    adata = reopen(adata)
    assert cl.get.convergence(adata)["replicates"].max() == 5
    assert cl.get.rates(adata)["rate"].equals(before)


def test_a_stored_fate_model_still_predicts(old_file):
    pytest.importorskip("torch")
    adata = ad.read_h5ad(old_file)
    cl.tl.apply_fate_model(adata, reference=adata, key_added="now")
    now, then = (cl.get.fate_predictions(adata, key=key) for key in ("now", "applied"))
    pd.testing.assert_frame_equal(now, then, atol=1e-4)


def test_the_report_shows_every_kind_of_result(old_file, tmp_path, read_page):
    page = read_page(cl.pl.report(ad.read_h5ad(old_file), tmp_path / "r.html", key="neural"))
    assert {"Rates (neural)", "Fate prediction", "Perturbation", "Model search"} <= set(page.within("h2"))
    assert {"fate_hierarchy", "volcano", "fate_drivers", "predicted_expression"} <= set(page.plots)
    assert "Not drawn" not in page.text
