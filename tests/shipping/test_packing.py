import anndata as ad
import numpy as np
import pandas as pd

import clades as cl
from clades._store.packing import Packed, pack


def test_every_kind_of_value_comes_back_from_a_file(reopen):
    arrays = {
        "labels": np.array([["Mφ/1", ""], ['"a"\n', "nan"]], dtype=object),
        "no labels": np.empty(0, dtype=object),
        "flags": np.array([True, False, True]),
        "columns": np.arange(12, dtype=np.float32).reshape(3, 4).T[::2],
        "empty": np.empty((0, 3), dtype=np.int16),
        "one": np.array(np.nan),
    }
    scalars = {"text": "[1]", "whole": 2**62, "number": np.inf, "flag": False, "nothing": {}}
    found = Packed(reopen(ad.AnnData(uns={"x": pack({"arrays": arrays, **scalars})})).uns["x"])
    assert {name: found[name] for name in scalars} == scalars
    for name, array in arrays.items():
        np.testing.assert_array_equal(found["arrays"][name], array, strict=True)


def test_a_step_leaves_the_types_of_the_users_columns_alone():
    obs = pd.DataFrame({"clone": list("aab"), "day": 2, "cell_type": list("ABA")}, index=list("xyz"))
    adata = ad.AnnData(obs=obs.assign(note=pd.array(list("uvw"), dtype="string")), var=pd.DataFrame(index=["g"]))
    adata.var["id"] = pd.array(["ENSG1"], dtype="string")
    before = adata.copy()
    cl.pp.setup(adata)
    cl.tl.fate_bias(adata)
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    pd.testing.assert_frame_equal(adata.var, before.var)
