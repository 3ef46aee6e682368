import warnings

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import clades as cl

A, C, G = "AAAACCCCAAAA", "CCCCGGGGCCCC", "GGGGTTTTGGGG"
MATRIX = np.array([[1, 0], [1, 0], [0, 1], [0, 0]])


def named(*names, **obs):
    return ad.AnnData(obs=pd.DataFrame(obs, index=list(names)))


def clones(adata, key="clone"):
    return [None if pd.isna(clone) else clone for clone in adata.obs[key]]


def pairs(*rows, columns=("cell", "clone")):
    return pd.DataFrame(rows, columns=list(columns))


@pytest.fixture
def cospar():
    adata = named(*"wxyz", time_info=["D10", "D3", "D3", "D10"], state_info=["a", "b", "a", "b"], cell_type="other")
    adata.obsm["X_clone"] = sparse.csr_matrix(MATRIX)
    return adata


def test_a_cospar_object_needs_no_names(cospar, reopen):
    for _ in range(2):
        cl.pp.setup(cospar)
    assert clones(cospar) == ["clone_0", "clone_0", "clone_1", None]
    assert cl.get.diversity(reopen(cospar))["time"].tolist() == [3, 10]


def test_the_real_cospar_object_agrees_with_its_table(real_data):
    with warnings.catch_warnings(action="ignore"):  # the file is in an old format
        adata = ad.read_h5ad(real_data / "larry" / "larry_781_cells.h5ad")
    cl.pp.setup(adata)
    table = real_data / "barcodes" / "cospar_cell_clone.csv"
    with pytest.raises(ValueError, match="No cell of the barcode table"):  # "cell_10" is not the cell named "10"
        cl.pp.add_clones(adata, table, key_added="listed")
    adata.obs_names = [f"cell_{i}" for i in range(adata.n_obs)]
    cl.pp.add_clones(adata, table, key_added="listed")
    assert clones(adata) == clones(adata, "listed")


def test_a_matrix_does_not_replace_a_column_and_nan_is_no_clone(cospar):
    cospar.obs["clone"] = "mine"
    cospar.obsm["tags"] = pd.DataFrame(MATRIX, index=cospar.obs_names, columns=["nan", "t"])
    cl.pp.setup(cospar, clone_key="tags")
    assert clones(cospar) == ["mine"] * 4
    assert clones(cospar, "clone_tags") == [None, None, "t", None]
    with pytest.raises(ValueError, match="already has a column"):
        cl.pp.add_clones(cospar, "tags")


def test_a_failed_setup_changes_nothing(cospar):
    cospar.obs["time_info"] = ["early", "late"] * 2
    with pytest.raises(ValueError, match="Cannot read 'early'"):
        cl.pp.setup(cospar)
    assert "clone" not in cospar.obs
    assert not cospar.uns


def test_a_view_leaves_its_parent_alone(cospar):
    view = cospar[1:]
    cl.pp.setup(view)
    assert clones(view) == ["clone_0", "clone_1", None]
    assert "clone" not in cospar.obs


def test_clones_come_from_a_modality_with_other_cells(cospar, tmp_path):
    tags = ad.AnnData(MATRIX[:3].astype(float), obs=pd.DataFrame(index=list("zyw")), var=pd.DataFrame(index=[A, C]))
    mdata = mudata.MuData({"rna": ad.AnnData(np.ones((4, 1)), obs=cospar.obs), "tags": tags})
    cl.pp.setup(mdata, clone_key="tags")
    assert clones(mdata) == [C, None, A, A]
    mdata.write_h5mu(tmp_path / "data.h5mu")
    assert cl.get.clone_sizes(mudata.read_h5mu(tmp_path / "data.h5mu"))["cells"].sum() == 3


@pytest.mark.parametrize(
    ("ours", "theirs"), [("{}-1", "{}"), ("{}", "{}-1"), ("d3_{}-1", "{}"), ("d3_{}", "{}-1"), ("d3:{}", "d3_{}")]
)
def test_names_match_through_a_prefix_or_suffix(ours, theirs):
    adata = named(*map(ours.format, (A, C, G)))
    cl.pp.add_clones(adata, pairs((theirs.format(G), "x"), (theirs.format(A), "y")))
    assert clones(adata) == ["y", None, "x"]


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ([f"{A}-1"], [f"{A}-2"], "No cell"),
        ([f"d3_{A}"], [f"d6_{A}"], "No cell"),
        ([f"d3_{A}", f"d6_{A}"], [A], "several cells of the data"),
        ([A], [f"{A}-1", f"{A}-2"], "several cells of the barcode table"),
    ],
)
def test_names_that_do_not_match_one_to_one_are_an_error(ours, theirs, message):
    adata = named(*ours)
    with pytest.raises(ValueError, match=message):
        cl.pp.add_clones(adata, pairs(*((name, "x") for name in theirs)))
    assert "clone" not in adata.obs


def test_cells_that_are_not_in_the_data_are_named():
    adata = named(A)
    with pytest.warns(UserWarning, match=f"1 of 2 cells.*{C}"):
        cl.pp.add_clones(adata, pairs((A, "x"), (C, "x"), (G, "Clone_nan")))
    assert cl.get.clone_calls(adata)["cells_dropped"].tolist() == [0, 1, 0]


def test_batches_share_clones_and_samples_do_not():
    adata = named(f"r1_{A}", f"r2_{A}", library=["r1", "r2"])
    table = pairs((A, "x", "r1"), (A, "x", "r2"), columns=["cell", "clone", "library"])
    for data, source in [
        (adata, table),
        (adata, dict(list(table.groupby("library")))),
        (named(*adata.obs_names), table),
    ]:
        assert clones(cl.pp.add_clones(data, source, batch_key="library", copy=True)) == ["x", "x"]
        assert clones(cl.pp.call_clones(data, source, sample_key="library", copy=True)) == ["r1:x", "r2:x"]
    with pytest.raises(ValueError, match="sample_key='library'"):
        cl.pp.add_clones(adata, table)


def test_a_cell_in_several_clones_is_counted_once_or_not_at_all():
    table = pairs(*zip("abcdeeffgg", "xxyyxyuvuv", strict=True))
    adata = named(*"abcdefg")
    with pytest.warns(UserWarning, match="3 cells are.*1 cell is left between"):
        cl.pp.add_clones(adata, table)
    assert clones(adata) == ["x", "x", "y", "y", None, "u+v", "u+v"]
    cl.pp.add_clones(adata, table, multiple="drop")
    assert clones(adata) == ["x", "x", "y", "y", None, None, None]
    with pytest.raises(ValueError, match="'e', 'f', 'g'"):
        cl.pp.add_clones(adata, table, multiple="error")


def test_a_column_named_barcode_beside_clones_holds_cells():
    adata = named(A, C)
    cl.pp.add_clones(adata, pairs((C, 7), (A, np.nan), columns=["barcode", "clone.id"]))
    assert clones(adata) == [None, "7"]


def test_clones_saved_as_floats_or_in_lower_case_are_the_same_clones():
    adata = named(*"abcde")
    cl.pp.add_clones(adata, pairs(("a", "7.0"), ("b", "7"), ("c", "-1.0"), ("d", A), ("e", A.lower())))
    assert clones(adata) == ["7", "7", None, A, A]


def test_runs_that_were_renumbered_when_pooled_match_within_their_batch():
    adata = named(f"{A}-1", f"{A}-2", f"{C}-2", run=["early", "late", "late"])
    tables = {"early": pairs((f"{A}-1", "x")), "late": pairs((f"{A}-1", "y"), (f"{C}-1", "x"))}
    cl.pp.add_clones(adata, tables, batch_key="run")
    assert clones(adata) == ["x", "y", "x"]
    with pytest.raises(ValueError, match="no column 'run'"):
        cl.pp.add_clones(adata, tables["late"], batch_key="run")


def test_a_backed_object_needs_no_genes_in_memory(cospar, tmp_path):
    ad.AnnData(np.ones((4, 2)), obs=cospar.obs, obsm=dict(cospar.obsm)).write_h5ad(tmp_path / "data.h5ad")
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    cl.pp.setup(backed)
    cl.tl.fate_bias(backed)
    assert cl.get.clone_adata(backed).obs["n_cells"].tolist() == [2, 1]
    backed.file.close()


@pytest.mark.parametrize("options", [{}, {"clone_key": "raw_clonotype_id"}])
def test_a_table_of_contigs_has_its_cells_under_barcode(options):
    adata = named(A, C, G)
    rows = (A, "TRA", "clonotype1"), (A, "TRB", "clonotype1"), (C, "TRB", "clonotype1"), (G, "TRB", "None")
    cl.pp.add_clones(adata, pairs(*rows, columns=["barcode", "chain", "raw_clonotype_id"]), **options)
    assert clones(adata) == ["clonotype1", "clonotype1", None]


def test_clones_under_merged_cells_are_refused():
    with pytest.raises(ValueError, match="blank below 'x'"):
        cl.pp.add_clones(named(*"abcdef"), pairs(*zip("abcdef", ["x", "", "y", "", "z", ""], strict=True)))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (cl.pp.call_clones, f"barcode\tbc.umi.count\n{A}\tx;y\t9;1\n{C}\tx\t4\n{G}\ty\t7\n"),  # BARtab
        (cl.pp.add_clones, f"#clone_id,cell_id\n1,{A}\n1,{C}\n2,{G}\n"),  # TREX, as are the rest
        (cl.pp.call_clones, f"#cell_id\tumi\tclone_id\n{A}\tAC\t{A}{C}\n{C}\tAG\t{A}{C[:9]}---\n{G}\tAT\t{G}{A}\n"),
        (cl.pp.call_clones, f",{A},{C},{G}\n{A}{C},1,2,0\n{G}{A},0,0,3\n"),
    ],
)
def test_the_files_of_other_tools_need_no_arguments(tmp_path, call, text):
    (tmp_path / "saved.txt").write_text(text)
    call(adata := named(f"{A}-1", f"{C}-1", f"{G}-1"), tmp_path / "saved.txt")
    assert adata.obs["clone"].factorize()[0].tolist() == [0, 0, 1]
