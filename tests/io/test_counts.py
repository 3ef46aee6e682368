import shutil

import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store

LONG = pd.DataFrame(
    [("a", "D10", "Mono", 4), ("a", "D3", "HSC/MPP 1", 2), ("b", "D10", "Mono", 1), ("b", "D10", "DC", 0)],
    columns=["clone", "day", "cell type", "count"],
)
TOTALS = LONG.rename(columns={"clone": "group"})


def cells(adata):
    return {(c, t, s): n for c, t, s, n in adata.obs[["clone", "time", "state", "count"]].to_numpy()}


def test_long_and_wide_tables_give_the_same_cells(reopen):
    wide = LONG.assign(column=LONG["day"] + "_" + LONG["cell type"]).pivot(
        index="clone", columns="column", values="count"
    )
    for table in (LONG, wide, LONG.pivot(index="clone", columns=["day", "cell type"], values="count")):
        adata = reopen(cl.io.from_counts(table))
        assert cells(adata) == {("a", 10, "Mono"): 4, ("a", 3, "HSC/MPP 1"): 2, ("b", 10, "Mono"): 1}
        assert "DC" in adata.obs["state"].cat.categories
        assert _store.lineage(adata).counts().sizes.tolist() == [6, 1]


def test_totals_take_founders_from_the_start_time_or_an_argument():
    start = pd.DataFrame([(g, "D0", "HSC/MPP 1", n) for g, n in [("a", 7), ("b", 9)]], columns=TOTALS.columns)
    for adata in (cl.io.from_counts(pd.concat([start, TOTALS])), cl.io.from_counts(TOTALS, founders={"a": 7, "b": 9})):
        counts = _store.lineage(adata).counts()
        assert counts.founders.tolist() == [7, 9]
        assert counts.times.tolist() == [3, 10]
        assert adata.obs["meta_clone"].tolist() == ["a", "a", "b"]


def test_the_background_is_no_group_and_a_group_that_died_out_is_one():
    more = pd.DataFrame([("Background", "D10", "Mono", 50), ("c", "D10", "Mono", 0)], columns=TOTALS.columns)
    counts = _store.lineage(cl.io.from_counts(pd.concat([TOTALS, more]), founders=5)).counts()
    assert counts.clones.tolist() == ["a", "b", "c"]
    assert counts.background.sum() == 50


def test_scaled_counts_are_divided_by_their_factors():
    scaled = LONG.assign(count=LONG["count"] * [50, 1, 50, 50])
    for factors in ({"D3": 1, "D10": 50}, [1, 50]):
        assert cells(cl.io.from_counts(scaled, scale_factors=factors, scaled=True)) == cells(cl.io.from_counts(LONG))
    assert cl.io.from_counts(scaled, scaled=True).obs["count"].tolist() == [4, 1, 1]


def test_samples_keep_their_own_clones_and_factors():
    table = pd.concat([LONG.assign(dish="x"), LONG.assign(dish="y", count=LONG["count"] * 2)])
    factors = {"x": {3: 1, 10: 1}, "y": {3: 2, 10: 2}}
    counts = _store.lineage(cl.io.from_counts(table, sample_key="dish", scale_factors=factors, scaled=True)).counts()
    assert dict(zip(counts.clones, counts.sizes, strict=True)) == {"x:a": 6, "y:a": 6, "x:b": 1, "y:b": 1}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TOTALS, {}, "missing for 'a', 'b'"),
        (LONG, {"founders": 3}, "each has one founder"),
        (LONG.assign(**{"cell type": ["Mono", "HSC", "mono", "DC"]}), {}, "look like one state"),
        (LONG.assign(count=-1), {}, "below zero"),
        (LONG.assign(count=0), {}, "Every count is zero"),
        (pd.concat([LONG, LONG]), {}, "appears twice"),
        (LONG.drop(columns="count"), {}, "count_key"),
        (LONG.drop(columns="clone"), {}, "clone_key"),
        (LONG, {"scale_factors": {3: 1}, "scaled": True}, "10"),
        (pd.DataFrame({"clone": ["a"], "Day3_HSC": [1], "Total": [1]}), {}, "'Total' holds numbers"),
    ],
)
def test_a_bad_table_of_counts_names_the_cause(table, options, message):
    with pytest.raises(ValueError, match=message):
        cl.io.from_counts(table, **options)


@pytest.mark.parametrize(("name", "n_groups"), [("constant", 12), ("varying", 13)])
def test_noise_free_trajectories_load(real_data, name, n_groups):
    counts = _store.lineage(cl.io.from_counts(real_data / "expected" / f"trajectories_{name}.csv")).counts()
    assert len(counts.clones) == n_groups
    assert counts.founders[0] in (94, 682)


@pytest.mark.parametrize("factors", [None, {3: 4.9054, 10: 530.5978, 17: 508.6567}])
def test_the_authors_counts_are_sequenced_cells_times_factors(real_data, factors):
    folder = real_data / "clades_tables" / "cord_blood"
    adata = cl.io.read_clades(folder, times=[3, 10, 17], scale_factors=factors, terminal=["DC"])
    rows = adata.obs.astype({"clone": str, "state": str}).merge(cl.get.scale_factors(adata))
    table = rows.assign(cells=rows["count"] * rows["scale_factor"]).set_index(["clone", "time", "state"])["cells"]
    assert rows.groupby("time")["count"].min().tolist() == pytest.approx([1, 1, 1], abs=0.02)
    assert len(cl.get.state_graph(adata)) == 13
    states = pd.read_csv(folder / "graph_table.csv", index_col=0).index
    order = pd.MultiIndex.from_product([[*map(str, range(12)), "background"], [3.0, 10.0, 17.0], states])
    np.testing.assert_allclose(
        table.reindex(order, fill_value=0), np.loadtxt(folder / "kinetics_array_correction_factor.txt").ravel()
    )


def test_the_authors_files_must_agree(real_data, tmp_path):
    folder = shutil.copytree(real_data / "clades_tables" / "mouse", tmp_path / "mouse", copy_function=shutil.copyfile)
    assert len(_store.lineage(cl.io.read_clades(folder, times=[0, 2, 4, 6])).clones) == 13
    with pytest.raises(ValueError, match="Check `times`"):
        cl.io.read_clades(folder, times=[2, 4])
    with pytest.raises(ValueError, match="do not say when"):
        cl.io.read_clades(folder)
    with pytest.raises(ValueError, match="annotations"):
        cl.io.read_clades(tmp_path, times=[2, 4, 6])
