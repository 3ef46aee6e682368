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
