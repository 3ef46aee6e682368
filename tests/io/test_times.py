import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store
from clades._rates.scale import Amounts


def set_up(labels, column="time", **options):
    adata = ad.AnnData(obs=pd.DataFrame({"clone": "a", column: labels, "state": "A"}).rename(index=str))
    cl.pp.setup(adata, time_key=column, **options)
    return adata


@pytest.mark.parametrize(
    ("labels", "column", "options", "times", "unit"),
    [
        (["Day3", "D10"], "time", {}, [3, 10], "day"),
        (["0", "72h"], "day", {}, [0, 72], "hour"),
        (["0h", "D1"], "time", {}, [0, 1], "day"),
        ([3, 10], "reprogramming_day", {}, [3, 10], "day"),
        ([3, 10], "Age (weeks)", {}, [3, 10], "week"),
        ([3, 10], "time", {}, [3, 10], None),
        ([3, 10], "time", {"time_unit": "Days"}, [3, 10], "day"),
        (["T1", "T2"], "time", {}, [1, 2], None),
        (["6m", "12m"], "time", {}, [6, 12], None),
        (["E9.5", "E14.5"], "stage", {}, [9.5, 14.5], "day"),
        (["D1", "D2"], "day", {"times": {"D1": 24, "D2": 48}}, [24, 48], None),
        (["day 7", "3mo"], "time", {"times": {"3mo": 90}}, [7, 90], "day"),
        (["30min", "2h"], "time", {"time_unit": "hour"}, [0.5, 2], "hour"),
        (["6m", "2y"], "time", {"time_unit": "month"}, [6, 24], "month"),
        (["Day -2", "Day 2", "Day−1", "day_-3"], "time", {}, [-2, 2, -1, -3], "day"),
        (["Day-0", "Day-2"], "time", {}, [0, 2], "day"),
        (np.float32([0.1, 0.7]), "time", {}, [0.1, 0.7], None),
    ],
)
def test_times_and_their_unit(labels, column, options, times, unit, reopen):
    adata = reopen(set_up(labels, column, **options))
    cells = _store.lineage(adata)
    assert cells.times[cells.time].tolist() == times
    assert _store.time_unit(adata) == unit


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["day 7", "day 14", "3mo"], "'day 14', '3mo'|'3mo', 'day 14'"),
        (["7", "14", "3mo"], "different units"),
        (["30min", "2h"], "different units"),
        (["2wk", "6months"], "different units"),
        (["E14.5", "P7"], "different units"),
        (["E14.5", "P0"], "different units"),
        (["2w", "6m"], "different units"),
        (["D-2", "D0", "D2"], "may mean 2 or -2"),
        (["1,440 min", "30 min"], "Cannot read"),
    ],
)
def test_labels_with_two_readings_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        set_up(labels)


def test_arguments_are_converted_to_the_unit_of_the_data():
    adata = set_up([1, 7], "day")
    cl.pp.scale_factors(adata, {"24h": 2, "1wk": 5})
    assert cl.get.scale_factors(adata).to_numpy().tolist() == [[1, 2], [7, 5]]


def test_times_in_single_precision_find_their_factors():
    adata = set_up(np.float32([0.1, 0.3]))
    cl.pp.scale_factors(adata, total_cells={0.1: 2, 0.1 * 3: 5})
    assert cl.get.scale_factors(adata).to_numpy().tolist() == [[0.1, 2], [0.3, 5]]


def test_naming_the_unit_leaves_results_up_to_date():
    adata = set_up([1, 7])
    adata.obs[["clone", "state"]] = [["a", "A"], ["b", "B"]]
    cl.tl.fate_bias(adata)
    cl.pp.setup(adata, time_unit="week")
    assert _store.time_unit(adata) == "week"
    assert not _store.outdated(adata)


def test_the_counts_of_the_dish_are_kept(reopen):
    adata = set_up([1, 1, 2])
    cl.pp.scale_factors(adata, total_cells={1: 10, 2: 20}, replated={1: 5})
    stored, data = _store.load(reopen(adata), _store.layout.SCALE_FACTORS, Amounts), _store.lineage(adata).counts()
    assert stored.by_state(data, "factor")[:, 0].tolist() == [5, 40]
    assert stored.by_state(data, "share", "sequenced_share")[:, 0].tolist() == [0.2, 0.05]
    np.testing.assert_array_equal(stored.by_state(data, "share", "replated_share")[:, 0], [0.5, np.nan])
    cl.pp.scale_factors(adata, {1: 1, 2: 1})
    assert _store.load(adata, _store.layout.SCALE_FACTORS, Amounts).sequenced_share is None
