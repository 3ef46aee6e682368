import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl

ALL = "day,total_cells,replated,scale_factor,fold_expansion,remarks\n1,20,10,3,2,split\n2,40,,7,8,\n"


@pytest.fixture
def factors(tmp_path):
    """The factors of two days with two cells each, from arguments that are the text of a file."""

    def read(**arguments):
        adata = ad.AnnData(obs=pd.DataFrame({"clone": list("abab"), "day": [1, 1, 2, 2], "state": "A"}, list("wxyz")))
        cl.pp.setup(adata)
        for name, text in arguments.items():
            if isinstance(text, str):
                arguments[name] = tmp_path / f"{name}.csv"
                arguments[name].write_text(text)
        cl.pp.scale_factors(adata, **arguments)
        return cl.get.scale_factors(adata)["scale_factor"].tolist()

    return read


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"factors": ALL}, [3, 7]),
        ({"total_cells": ALL}, [10, 20]),
        ({"total_cells": ALL, "replated": ALL}, [10, 40]),
        ({"fold_expansion": ALL, "initial_cells": 10}, [10, 40]),
        ({"total_cells": "cells,factor,day\n20,3,1\n40,7,2\n"}, [10, 20]),
        ({"total_cells": "1,20\n2,40\n", "replated": "1,10\n"}, [10, 40]),
        ({"factors": "D1\t1\nD2\t8.71\n"}, [1, 8.71]),
        ({"factors": ",0\n1,3\n2,7\n"}, [3, 7]),
        ({"factors": "when,value,note\nD1,3,x\nD2,7,y\n"}, [3, 7]),
        ({"factors": "hours,factor\n24,3\n48,7\n"}, [3, 7]),
        ({"factors": pd.DataFrame([[1, 3], [2, 7]])}, [3, 7]),
    ],
)
def test_each_argument_reads_its_own_column(factors, arguments, expected):
    assert factors(**arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factors": "day,cells\n1,20\n2,40\n"}, "needs the columns 'time' and 'scale_factor'"),
        ({"fold_expansion": "day,cells\n1,20\n2,40\n"}, "needs the columns"),
        ({"total_cells": "day,scale_factor\n1,20\n2,40\n"}, "needs the columns"),
        ({"factors": "day,a,b\n1,2,3\n2,4,5\n"}, "needs the columns"),
        ({"factors": "sample,day,factor\nall,1,3\n,2,7\n"}, "has blanks"),
        ({"factors": pd.DataFrame({"1": [2], "3": [7]})}, "header=None"),
        ({"factors": {1: 0.015, 2: 3}}, "more were sequenced than exist"),
        ({"total_cells": {1: 200, 2: 1.5}, "replated": {1: 2}}, "At time 2.*more were sequenced"),
        ({"fold_expansion": {1: 0.5, 2: 3}}, "initial_cells"),
    ],
)
def test_numbers_that_cannot_be_meant_are_refused(factors, arguments, message):
    with pytest.raises(ValueError, match=message):
        factors(**arguments)


def of_sizes(sizes):
    return cl.io.from_counts(pd.DataFrame({"clone": np.arange(len(sizes)) + 1, "day": 3, "state": "A", "count": sizes}))


@pytest.mark.parametrize("smallest", [2, 3, 10])
def test_dropped_clones_call_for_the_numbers_sequenced(smallest):
    sizes = np.random.default_rng(0).geometric(0.1, 500)
    adata = of_sizes(sizes[sizes >= smallest])
    with pytest.raises(ValueError, match=f"Many clones have {smallest} cells.*`sequenced="):
        cl.pp.scale_factors(adata, total_cells={3: 5 * sizes.sum()})
    cl.pp.scale_factors(adata, total_cells={3: 5 * sizes.sum()}, sequenced={3: sizes.sum()})
    assert cl.get.scale_factors(adata)["scale_factor"].tolist() == [5]


def test_clones_that_are_all_large_were_not_filtered():
    for sizes in (np.random.default_rng(0).poisson(15, 2000), np.full(50, 4), np.repeat([4, 8, 12], 20)):
        cl.pp.scale_factors(adata := of_sizes(sizes), total_cells={3: sizes.sum()})
        assert cl.get.scale_factors(adata)["scale_factor"].tolist() == [1]


def test_the_published_cord_blood_clones_were_filtered(real_data):
    adata = cl.io.from_counts(real_data / "cord_blood" / "clone_counts.csv")
    with pytest.raises(ValueError, match="Many clones have 3 cells"):
        cl.pp.scale_factors(adata, total_cells={3: 13_284, 10: 500_000, 17: 1_764_225}, sequenced="barcoded")
