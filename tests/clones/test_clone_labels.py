"""Labels that mean no barcode, and cells that have no time."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store

NUMBERED = [str(i) for i in range(1, 31) for _ in range(1 + i % 4)]


def set_up(clones, **options):
    adata = ad.AnnData(obs=pd.DataFrame({"clone": clones, "day": 1, "state": "A"}).rename(index=str))
    cl.pp.setup(adata, **options)
    return adata


def clones(adata):
    return set(_store.lineage(adata).clones)


def test_words_for_no_barcode_are_no_clones():
    none = [
        "untagged",
        "Negative",
        "not detected",
        "no_call",
        "Doublet",
        "NA_NA",
        "e1_nan",
        "m2_None",
        "m2_-1",
        "r1:NA",
    ]
    real = ["m1_7", "Clone-1", "BC-1", "chr1:1234:-", "CASSLGQAYEQYF_NA", "nanog", "0"]
    assert clones(set_up(none + real)) == set(real)


def test_a_clone_with_one_of_two_tags_unread_is_a_clone():
    assert clones(set_up(["5_NA", "NA_7", "5_7", "NA_NA"])) == {"5_NA", "NA_7", "5_7"}


@pytest.mark.parametrize(
    ("giants", "size"),
    [(["0"], 15), (["leer"], 15), (["m1_leer", "m2_leer"], 15), (["9999"], 100), (["a_0", "b_0"], 100)],
)
def test_a_clone_out_of_all_proportion_must_be_explained(giants, size, reopen):
    labels = NUMBERED + giants * size
    with pytest.raises(ValueError, match=f"'{giants[-1]}' would be a clone of {size} cells.*no_clone=.*real_clones="):
        set_up(labels)
    assert clones(reopen(set_up(labels, no_clone=giants))) == set(NUMBERED)
    assert clones(set_up(labels, real_clones=giants)) == {*NUMBERED, *giants}


def test_large_clones_and_tiny_data_pass(real_data):
    for labels in (NUMBERED + ["77"] * 60, ["0"] * 50 + ["1", "2"], ["a"] * 500 + list("bcdef")):
        assert clones(set_up(labels)) == set(labels)
    patient = cl.io.from_counts(real_data / "in_vivo" / "was5_integration_sites.csv")
    assert len(clones(patient)) == 7523
    assert _store.time_unit(patient) == "month"


def test_a_tag_of_zero_must_be_explained():
    table = pd.DataFrame({"CellTag.D0": NUMBERED + ["0"] * 40, "day": 3, "state": "A"})
    with pytest.raises(ValueError, match="the tags of D0, '0'"):
        cl.io.read_celltag(table)
    assert cl.io.read_celltag(table, no_clone=0).obs["clone"].isna().sum() == 40


def test_first_questions_need_no_times(two_lineages, reopen):
    snapshot = two_lineages[two_lineages.obs["day"] == 10].copy()
    timeless = ad.AnnData(obs=snapshot.obs.drop(columns="day").assign(y=0.5, dpt_pseudotime=0.1), obsm=snapshot.obsm)
    cl.pp.setup(timeless)
    for adata in (snapshot, timeless):
        cl.tl.fate_bias(adata)
        cl.tl.fate_coupling(adata, n_permutations=20)
        cl.tl.fate_hierarchy(adata)
    timeless = reopen(timeless)
    for name in ("fate_bias", "fate_coupling", "clone_sizes", "barcoding", "diversity", "sister_agreement"):
        expected, found = (getattr(cl.get, name)(a).drop(columns="time", errors="ignore") for a in (snapshot, timeless))
        pd.testing.assert_frame_equal(found, expected)
    np.testing.assert_array_equal(
        cl.get.clone_adata(timeless).obs["n_cells"], cl.get.clone_adata(snapshot).obs["n_cells"]
    )
    assert _store.time_unit(timeless) is None


def test_a_column_that_may_hold_times_is_not_passed_over():
    adata = ad.AnnData(obs=pd.DataFrame({"clone": "a", "harvest_day": [1, 2], "state": "A"}, list("xy")))
    with pytest.raises(ValueError, match=r"perhaps 'harvest_day'.*time_key=False"):
        cl.pp.setup(adata)
    cl.pp.setup(adata, time_key=False)
    assert _store.lineage(adata).times.tolist() == [0]
