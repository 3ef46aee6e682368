"""A file of each format opens, gives the tables that it gave then, and saves again. See format_*/make.py."""

import gzip
import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl

HERE = Path(__file__).parent


def unpacked(version, folder):
    path = folder / "results.h5ad"
    path.write_bytes(gzip.decompress((HERE / f"format_{version}" / "results.h5ad.gz").read_bytes()))
    return path


def in_the_order_of(then, now):
    """The same rows, found by their labels. Rows with the same labels must still follow each other as they did."""
    if not pd.api.types.is_integer_dtype(then.index):
        assert sorted(now.index) == sorted(then.index)
        return now.loc[then.index]

    def keys(table):
        labels = [
            table[name].astype(object).fillna("").astype(str) for name in then if now[name].dtype.kind not in "fiub"
        ]
        joined = pd.Series(["|".join(row) for row in zip(*labels, strict=True)] or [""] * len(table), dtype=object)
        return pd.MultiIndex.from_arrays([joined, joined.groupby(joined).cumcount()])

    assert sorted(keys(now)) == sorted(keys(then))
    return now.iloc[keys(now).get_indexer(keys(then))]


@pytest.fixture
def old_file(tmp_path):
    return unpacked(1, tmp_path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_every_table_is_as_it_was(version, is_saved_again, tmp_path, reopen, subtests):
    old = ad.read_h5ad(unpacked(version, tmp_path))
    assert old.uns["clades"]["format_version"] == version
    old = reopen(old) if is_saved_again else old
    for call in json.loads(gzip.decompress((HERE / f"format_{version}" / "tables.json.gz").read_bytes())):
        with subtests.test(call["get"]):
            now, then = getattr(cl.get, call["get"])(old, **call["options"]), call["result"]
            now = now.to_df() if isinstance(now, ad.AnnData) else now
            if not isinstance(now, pd.DataFrame):
                assert now == then
                continue
            then = pd.DataFrame(then["data"], then["index"], then["columns"])
            now = in_the_order_of(then, now)
            for name, values in then.items():  # columns may be added
                if now[name].dtype.kind in "fiu":
                    np.testing.assert_allclose(
                        now[name].replace(np.inf, np.nan), values.astype(float), rtol=1e-5, atol=1e-7, err_msg=name
                    )
                else:
                    assert list(now[name].dropna()) == list(values.dropna()), name


@pytest.mark.parametrize("version", [1, 2])
def test_the_analysis_can_go_on_from_the_file(version, tmp_path, reopen):
    adata = ad.read_h5ad(unpacked(version, tmp_path))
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
