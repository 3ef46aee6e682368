import os

import pandas as pd
import pytest

import clades as cl


@pytest.fixture
def adata():
    table = pd.DataFrame({"clone": ["a", "b", "=1+1"], "Day3_HSC/MPP 1": [2, 0, 1], "Day6_-ve": [1, 3, 0]})
    adata = cl.io.from_counts(table)
    cl.tl.fate_coupling(adata, n_permutations=9)
    return adata


def test_every_table_that_exists_is_written(adata, tmp_path):
    files = {path.stem: path for path in cl.io.write_csv(adata, tmp_path / "results")}
    assert {"fate_coupling", "coupling_tests", "diversity"} <= set(files)
    assert "rates" not in files
    pd.testing.assert_frame_equal(pd.read_csv(files["fate_coupling"], index_col=0), cl.get.fate_coupling(adata))
    assert set(pd.read_csv(files["clone_sizes"])["clone"]) == {"a", "b", "'=1+1"}


def test_one_table_takes_a_file_name_and_options(adata, tmp_path):
    cl.io.write_csv(adata, tmp_path / "sizes.csv", tables="clone_sizes", by_time=False)
    assert pd.read_csv(tmp_path / "sizes.csv")["cells"].tolist() == [3, 3, 1]


def test_a_missing_table_writes_nothing(adata, tmp_path):
    with pytest.raises(ValueError, match=r"cl\.tl\.fate_bias"):
        cl.io.write_csv(adata, tmp_path, tables=["diversity", "fate_bias"])
    assert not list(tmp_path.iterdir())


def test_results_that_are_out_of_date_are_named(adata, tmp_path):
    cl.tl.fate_hierarchy(adata, n_boot=0)
    cl.io.write_csv(adata, tmp_path)
    cl.tl.fate_coupling(adata, method="jaccard", n_permutations=9)
    with pytest.warns(UserWarning, match=r"cl\.tl\.fate_hierarchy"):
        cl.io.write_csv(adata, tmp_path)
    assert not (tmp_path / "fate_hierarchy.csv").exists()


def test_a_mistyped_key_is_refused(adata, tmp_path):
    cl.tl.fate_bias(adata, key_added="late")
    with pytest.raises(ValueError, match="Did you mean 'late'"):
        cl.io.write_csv(adata, tmp_path, key="lat")
    assert not list(tmp_path.iterdir())


def test_a_second_export_removes_only_what_the_first_wrote_and_nobody_edited(adata, tmp_path):
    cl.tl.fate_bias(adata, key_added="other")
    (own := tmp_path / "counts.csv").write_text("the user's input")
    cl.io.write_csv(adata, tmp_path)
    os.utime(edited := tmp_path / "coupling_tests.csv", (2e9, 2e9))
    with pytest.warns(UserWarning, match=r"also holds 'coupling_tests\.csv', which"):
        written = cl.io.write_csv(adata, tmp_path, key="other")
    assert set(tmp_path.iterdir()) == {*written, own, edited}
    assert tmp_path / "fate_coupling.csv" not in written


def test_excel_is_told_the_encoding(tmp_path):
    adata = cl.io.from_counts(pd.DataFrame({"clone": ["Mφ", "b"], "Day3_A": [2, 1]}))
    [file] = cl.io.write_csv(adata, tmp_path, tables="clone_sizes")
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    assert set(pd.read_csv(file)["clone"]) == {"Mφ", "b"}


def test_a_failure_leaves_earlier_files_as_they_were(adata, tmp_path, monkeypatch):
    def fill_the_disk(table, path, **options):
        path.write_text("half a ta")
        if path.stem == "diversity":
            raise OSError("No space left on device")

    before = {path: path.read_bytes() for path in cl.io.write_csv(adata, tmp_path)}
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        cl.io.write_csv(adata, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
