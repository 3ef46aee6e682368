import anndata as ad
import numpy as np
import pandas as pd
import pytest
from rate_experiments import cells, prepared

import clades as cl
from clades import _store


def tiny(**columns):
    n = len(next(iter(columns.values())))
    obs = pd.DataFrame({"clone": ["a"] * n, "day": [1] * n, "cell_type": ["HSC/MPP 1"] * n} | columns)
    return ad.AnnData(obs=obs.rename(index=str))


def test_time_labels_become_numbers_in_numeric_order():
    adata = tiny(day=["D3", "Day10", "day 17", "Day_2.5", "0,5", "late"])
    cl.pp.setup(adata, times={"late": 30, "D3": 4})
    read = _store.lineage(adata)
    assert read.times[read.time].tolist() == [4, 10, 17, 2.5, 0.5, 30]


def test_missing_clones_are_unbarcoded():
    adata = tiny(clone=[np.nan, None, "", "nan", "NA", "Clone_nan", "Clone_", " None ", "-1", "Clone_1", "0"])
    cl.pp.setup(adata)
    assert _store.lineage(adata).clones.tolist() == ["0", "Clone_1"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"day": np.linspace(0, 1, 200)}, {}, "pseudotime"),
        ({"day": ["early", "late"]}, {}, "Cannot read 'early'"),
        ({"day": ["12h", "D3"]}, {}, "different units"),
        ({"day": [1, 2]}, {"state_key": "celltype"}, "Did you mean 'cell_type'"),
    ],
)
def test_bad_columns_are_named(columns, options, message):
    adata = tiny(**columns)
    with pytest.raises(ValueError, match=message):
        cl.pp.setup(adata, **options)
    assert not adata.uns


def test_equation_three_gives_the_papers_factors():
    adata = tiny(day=[3, 10, 17, 17], clone=["a", "a", "a", None], n=[2708, 2827, 11310, 999])
    cl.pp.setup(adata, count_key="n")
    dish = {3: 13_284, 10: 500_000, 17: 1_764_225}
    cl.pp.scale_factors(adata, total_cells=dish, replated={3: 4_428, 10: 460_000}, sequenced="barcoded")
    np.testing.assert_allclose(cl.get.scale_factors(adata)["scale_factor"], [4.9054, 530.598, 508.657], rtol=2e-5)


def test_factors_from_counts_and_from_fold_expansion():
    adata = tiny(day=[1, 1, 2, 2], clone=["a", None, "b", None])
    cl.pp.setup(adata)
    for options, factors in [
        ({"total_cells": {"D1": 10, "D2": 100}}, [5, 50]),
        ({"fold_expansion": {1: 2, 2: 8}, "initial_cells": 100}, [100, 400]),
        ({"fold_expansion": {1: 2, 2: 8}}, [4, 16]),  # two barcodes in half the cells: four founders
    ]:
        cl.pp.scale_factors(adata, **options)
        assert cl.get.scale_factors(adata)["scale_factor"].tolist() == factors


@pytest.mark.parametrize("text", ["time,factor\n1,1.5\n2,30\n", "Dish counts\n\nFactor;Day\n1,5;Day1\n30;Day2\n"])
def test_factors_from_a_file(tmp_path, text):
    adata = tiny(day=[1, 2])
    cl.pp.setup(adata)
    (tmp_path / "scale.csv").write_text(text)
    cl.pp.scale_factors(adata, tmp_path / "scale.csv")
    assert cl.get.scale_factors(adata).to_numpy().tolist() == [[1, 1.5], [2, 30]]


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({2: 1, 4: 0, 6: 1}, "positive .* time 4"),
        ({2: 1, 4: np.nan, 6: 1}, "positive .* time 4"),
        ({2: 1, 4: 2}, "no scale factor for time 6"),
        ({2: 1, "D2": 1, 4: 1, 6: 1}, "more than once"),
        ({"x": {2: 1, 4: 1, 6: 1}}, "sample_key"),
        (None, "exactly one"),
    ],
)
def test_bad_factors_leave_the_old_ones(factors, message):
    adata = prepared(cells(n_clones=20))
    with pytest.raises(ValueError, match=message):
        cl.pp.scale_factors(adata, factors)
    assert cl.get.scale_factors(adata)["scale_factor"].tolist() == [1.5, 3, 8]
