"""The first questions, asked of a culture whose drug leaves one clone of four."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl


@pytest.fixture
def split():
    libraries = {(2, "before"): "abcd", (5, "control"): "aabbccdd", (5, "drug"): "aaaaaa--"}
    rows = [(day, arm, None if clone == "-" else clone) for (day, arm), clones in libraries.items() for clone in clones]
    adata = ad.AnnData(obs=pd.DataFrame(rows, columns=["day", "arm", "clone"]).assign(state="tumour").rename(index=str))
    cl.pp.setup(adata)
    cl.pp.arms(adata, key="arm", split_time=2)
    return adata


def test_tables_keep_the_arms_apart(split):
    diversity = cl.get.diversity(split)
    assert diversity["arm"].fillna("").tolist() == ["", "control", "drug"]
    np.testing.assert_allclose(diversity["shannon"], [4, 4, 1])
    assert cl.get.barcoding(split)["fraction"].tolist() == [1, 1, 0.75]
    for by_time in (True, False):
        sizes = cl.get.clone_sizes(split, by_time=by_time)
        assert sizes.query("clone == 'a'")["cells"].tolist() == [1, 2, 6] and sizes["cells"].sum() == 18
    overlap = cl.get.clone_overlap(split).query("arm2 == 'drug'")
    assert overlap["fraction"].tolist() == [0.25, 0.25, 1]
    assert cl.get.sister_agreement(split, well_key="arm")["clones"].iloc[0] == 1


def test_plots_follow_each_arm_from_the_split(split):
    control, drug = cl.pl.diversity(split, measure="clones").lines[:2]
    assert (control.get_xydata().tolist(), drug.get_xydata().tolist()) == ([[2, 4], [5, 4]], [[2, 4], [5, 1]])
    for plot in (cl.pl.barcoding, cl.pl.clone_sizes, cl.pl.clones_over_time):
        assert [ax.get_title() for ax in plot(split)] == ["control", "drug"]
        assert plot(split, arm="drug").get_title() == "drug"
        with pytest.raises(ValueError, match="Did you mean 'drug'"):
            plot(split, arm="drugs")
    bars = [ax.containers[0] for ax in cl.pl.clones_over_time(split)]
    assert [[bar.get_height() for bar in one] for one in bars] == [[0.25, 0.25], [0.25, 1]]
    assert [label.get_text() for label in cl.pl.clone_overlap(split).get_yticklabels()] == [
        "2",
        "5, control",
        "5, drug",
    ]
