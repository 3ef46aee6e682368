from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import clades as cl

ROWS = [("a", "D3", "X"), ("b", "D3", "X"), (None, "D3", "Y")]
ROWS += [("a", "D10", "X"), ("a", "D10", "Y"), ("a", "D10", None), ("c", "D10", "Y")]


def test_barcoding_and_sizes_count_cells_without_a_state(from_rows):
    adata = from_rows(ROWS)
    assert cl.get.barcoding(adata).to_numpy().tolist() == [
        [3, "X", 2, 2, 1],
        [3, "Y", 1, 0, 0],
        [10, "X", 1, 1, 1],
        [10, "Y", 2, 2, 1],
        [10, "no state", 1, 1, 1],
    ]
    assert cl.get.barcoding(adata, by_state=False)["fraction"].tolist() == [2 / 3, 1]
    assert cl.get.clone_sizes(adata).to_numpy().tolist() == [[3, "a", 1], [3, "b", 1], [10, "a", 3], [10, "c", 1]]
    assert cl.get.clone_sizes(adata, by_time=False)["cells"].tolist() == [4, 1, 1]


def test_overlap_stays_within_a_sample(from_rows):
    rows = [(*row, "one") for row in ROWS] + [("a", "D7", "X", "two")]
    table = cl.get.clone_overlap(from_rows(rows, "dish", sample_key="dish"))
    assert table.iloc[1].tolist() == ["one", 3, 10, 2, 2, 1, 1 / 2, 1 / 3]
    assert len(table) == 5


def test_diversity_on_paper(from_rows):
    late = cl.get.diversity(from_rows(ROWS)).iloc[1]
    assert late["rarefied"] == pytest.approx(np.mean([len(set(pair)) for pair in combinations("aaac", 2)]))
    assert late["simpson"] == pytest.approx(16 / 10)
    assert late["shannon"] == pytest.approx(0.75**-0.75 * 0.25**-0.25)
    assert late["coverage"] == 0.75
    assert cl.get.diversity(from_rows(ROWS), depth=4)["rarefied"].fillna(-1).tolist() == [-1, 2]


def test_sister_agreement_recovers_a_known_truth(from_rows):
    """Each well follows its clone's favourite with probability 0.8, which is then the best possible accuracy."""
    generator = np.random.default_rng(1)
    rows = [(c, 6, "AB"[(c + (generator.random() > 0.8)) % 2], well) for c in range(2000) for well in range(2 + c % 2)]
    row = cl.get.sister_agreement(from_rows(rows, "well")).iloc[0]
    assert row["ci_low"] < 0.8**2 + 0.2**2 < row["ci_high"] < row["ci_low"] + 0.05
    assert row["agreement"] < 0.8 < row["ceiling"]
    assert row["chance"] == pytest.approx(0.5, abs=0.01)


def test_sister_ties_are_split_and_a_clone_needs_two_wells(from_rows):
    adata = from_rows(
        [("a", 6, "X", 1), ("a", 6, "Y", 1), ("a", 6, "X", 2), ("b", 6, "X", 1), ("a", 2, "X", 0)], "well"
    )
    assert cl.get.sister_agreement(adata).loc[0, ["time", "clones", "agreement"]].tolist() == [6, 1, 0.5]
    assert cl.get.sister_agreement(adata, fates="X")["agreement"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="No clone has"):
        cl.get.sister_agreement(adata, time=2)


def test_clones_as_an_anndata(from_rows, reopen):
    obs = from_rows(ROWS).obs.assign(kind=["p", "q", None, "p", "p", "p", "q"], noise=list("stuvwxy"))
    adata = ad.AnnData(sparse.csr_matrix(np.arange(7.0)[:, None]), obs=obs)
    cl.pp.setup(adata)
    clones = reopen(cl.get.clone_adata(adata))
    expected = pd.DataFrame([[1, 1, 1], [1, 0, 0], [0, 0, 1]], list("abc"), ["3_X", "10_X", "10_Y"], dtype="float32")
    pd.testing.assert_frame_equal(clones.to_df(), expected, check_index_type=False, check_column_type=False)
    assert clones.obs["kind"].tolist() == ["p", "q", "q"]
    assert clones.obs["n_cells"].tolist() == [4, 1, 1]
    assert "noise" not in clones.obs
    means = cl.get.clone_adata(adata, values="expression", time=10).to_df()
    assert means.iloc[:, 0].to_dict() == pytest.approx({"a": 4, "c": 6})
