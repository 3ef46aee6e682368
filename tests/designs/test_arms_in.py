"""Describing a split culture: arms and their scale factors."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import clades as cl
from clades import _store
from clades._rates.options import FitOptions
from clades._store.experiments import read_experiment

CELLS = [("a", 2, "pre"), ("b", 2, None), ("a", 4, "ctrl"), ("b", 4, "ctrl"), ("a", 4, "drug"), ("a", 6, "drug")]
FACTORS = [4, 10, 5, 20]  # by library


def split(samples=(), **options):
    obs = pd.DataFrame(CELLS * max(len(samples), 1), columns=["clone", "day", "arm"]).assign(state="S")
    adata = AnnData(obs=obs.assign(mouse=np.repeat(samples or ["m"], len(CELLS))).rename(index=str))
    cl.pp.setup(adata, sample_key="mouse" if samples else None)
    cl.pp.arms(adata, **{"key": "arm", "split_time": 2} | options)
    cl.pp.state_graph(adata, edges=[])
    return adata


def experiment(adata):
    return read_experiment(adata, _store.lineage(adata), None, FitOptions(likelihood="clones"))


def test_a_library_is_one_dish_at_one_time(reopen):
    counts = _store.lineage(reopen(split(split_time="day 2", shares={"drug": 0.6, "ctrl": 0.3}))).counts()
    assert counts.library_time.tolist() == [2, 4, 4, 6]
    assert counts.library_arm_name.tolist() == ["", "ctrl", "drug", "drug"]
    assert counts.matrix.toarray().tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]
    assert cl.get.clone_counts(split())["arm"].fillna("").tolist() == ["", "ctrl", "drug", "drug", "", "ctrl"]
    assert counts.arms.shares.tolist() == [0.3, 0.6]


@pytest.mark.parametrize(
    "factors",
    [
        {"pre": {2: 4}, "ctrl": {4: 10}, "drug": {4: 5, 6: 20}},
        {None: {2: 4}, "ctrl": {4: 10}, "drug": {4: 5, 6: 20}},
        {2: 4, 6: 20, "ctrl": {4: 10}, "drug": {4: 5}},
        {"ctrl": {2: 4, 4: 10}, "drug": {"D2": 4, 4: 5, 6: 20}},
        pd.DataFrame({"arm": [None, "ctrl", "drug", "drug"], "day": [2, 4, 4, 6], "factor": FACTORS}),
        pd.DataFrame({"condition": ["pre", "ctrl", "drug", "drug"], "day": [2, 4, 4, 6], "factor": FACTORS}),
        pd.Series(FACTORS, [["pre", "ctrl", "drug", "drug"], [2, 4, 4, 6]]),
    ],
)
def test_every_form_gives_each_dish_its_factor(factors, reopen):
    adata = split()
    cl.pp.scale_factors(adata, factors)
    assert experiment(reopen(adata)).scale.tolist() == FACTORS
    assert list(cl.get.scale_factors(adata)) == ["arm", "time", "scale_factor"]


def test_the_split_may_precede_time_zero():
    adata = split()
    adata.obs["day"] -= 4
    cl.pp.setup(adata)
    cl.pp.arms(adata, key="arm", split_time=-2)
    cl.pp.scale_factors(adata, {"pre": {-2: 4}, "ctrl": {0: 10}, "drug": {0: 5, 2: 20}})
    assert cl.get.scale_factors(adata)["arm"].tolist() == ["", "ctrl", "drug", "drug"]


def test_samples_and_arms_nest():
    adata, one = split(["x", "y"]), {2: 4, "ctrl": {4: 10}, "drug": {4: 5, 6: 20}}
    cl.pp.scale_factors(adata, {"x": one, "y": one | {"ctrl": {4: 30}}})
    assert experiment(adata).scale.tolist() == [4, 4, 10, 5, 30, 5, 20, 20]
    cl.pp.scale_factors(adata, cl.get.scale_factors(adata))
    assert experiment(adata).scale.tolist() == [4, 4, 10, 5, 30, 5, 20, 20]


def test_an_arm_is_diluted_only_by_its_own_splits():
    adata = split()
    counted = {2: 8, "ctrl": {4: 20}, "drug": {4: 10, 6: 10}}
    cl.pp.scale_factors(adata, total_cells=counted, replated={2: 4, "drug": {4: 5}})
    found = experiment(adata)
    assert found.scale.tolist() == [4, 10, 10, 20]
    np.testing.assert_array_equal(found.handling.replated, [0.5, np.nan, 0.5, np.nan])
    cl.pp.scale_factors(adata, fold_expansion={2: 4, "ctrl": {4: 16}, "drug": {4: 8, 6: 16}}, initial_cells=2)
    assert experiment(adata).scale.tolist() == [4, 6, 6, 12]  # a quarter was sequenced, and each arm got half the rest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": {2: 4, "ctrl": {4: 10}, "drug": {4: 5}}}, "no scale factor for time 6 in arm 'drug'"),
        ({"factors": {2: 4, "ctrl": {4: 10}, "Drug": {4: 5}}}, "Did you mean 'drug'"),
        ({"factors": {"ctrl": {2: 3, 4: 10}, "drug": {2: 4, 4: 5, 6: 9}}}, "time 2 more than once"),
        ({"total_cells": {2: 8, 4: 30, 6: 10}}, "each arm has its own dish"),
    ],
)
def test_unclear_numbers_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cl.pp.scale_factors(split(), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": {"ctrl": 50, "drug": 50}}, "sum to at most 1"),
        ({"shares": {"ctrl": 0.5}}, "lacks 'drug'"),
        ({"split_time": 6}, "No cells were sampled after"),
        ({"split_time": 4}, "2 to 24 arms"),
        ({"split_time": 1}, "1 cell is in none of the arms"),
    ],
)
def test_impossible_arms_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        split(**options)


def test_results_follow_the_arms():
    adata = split()
    cl.pp.scale_factors(adata, total_cells={2: 8, "ctrl": {4: 20}, "drug": {4: 10, 6: 10}})
    cl.tl.fit_rates(adata)
    cl.pp.setup(adata)
    cl.pp.arms(adata, key="arm", split_time=2)
    assert set(cl.get.rates(adata)["arm"]) == {"ctrl", "drug"}
    with pytest.raises(ValueError, match="leave `groupby` out"):
        cl.tl.fit_rates(adata, groupby="arm")
    relabelled = adata.copy()
    relabelled.obs.loc["2", "arm"] = "drug"
    for changed in (
        relabelled,
        cl.pp.arms(adata, key="arm", split_time=2, shares={"ctrl": 0.2, "drug": 0.8}, copy=True),
    ):
        with pytest.raises(ValueError, match="out of date"):
            cl.get.rates(changed)
    cl.pp.arms(adata, key=None)
    with pytest.raises(ValueError, match="arms have changed"):
        cl.tl.fit_rates(adata)
