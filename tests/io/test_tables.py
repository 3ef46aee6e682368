import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clades._tables import reading
from clades._tables.reading import find_column, numbers, read_table

CLEAN = "state,day,cells\nHSC/MPP 1,3,1.5\nNA,007,20\n"
ROWS = [["HSC/MPP 1", "3", "1.5"], ["NA", "007", "20"]]
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bom": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n  \n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "title": "Counts of week 2,,\n" + CLEAN,
    "export details": "Exported by,Lab 4\nVersion,2\n\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes and spaces": '"state" "day" "cells"\n"HSC/MPP 1" 3 1.5\n"NA" 007 20\n',
}


def saved(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    for path in (saved(tmp_path, text), saved(tmp_path, gzip.compress(text.encode()), "table.csv.GZ")):
        table = read_table(path)
        assert list(table) == ["state", "day", "cells"]
        assert table.to_numpy().tolist() == ROWS


def test_row_labels_are_the_first_column_from_pandas_r_and_memory(tmp_path):
    frame = pd.DataFrame({"A": ["0", "0"], "B": ["1", "0"]}, index=["A", "B"])
    for source in (frame, saved(tmp_path, frame.to_csv()), saved(tmp_path, "A\tB\nA\t0\t1\nB\t0\t0\n", "r.txt")):
        assert read_table(source).to_dict("list") == {"": ["A", "B"], "A": ["0", "0"], "B": ["1", "0"]}


def test_row_labels_may_be_moved_to_the_end(tmp_path):
    assert read_table(saved(tmp_path, "B,A,\n1,0,A\n0,0,B\n"))[""].tolist() == ["A", "B"]


def test_pieces_add_up_to_the_table(tmp_path, monkeypatch):
    frame = pd.DataFrame({"cell": [f"c{i}" for i in range(50)], "clone": list("ab" * 25)})
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 7)
    for source in (frame, saved(tmp_path, frame.to_csv(index=False))):
        assert read_table(source).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "Several columns"),
        ("day,factor\n3,4,9\n10,530,6\n", "more values than the header"),
        (CLEAN + "Total,,21.5\n", "is a total"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(tmp_path, content))


def column(tmp_path, values):
    return read_table(saved(tmp_path, "row;n\n" + "".join(f"r{i};{value}\n" for i, value in enumerate(values))))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["4,9054", "530,598"], [4.9054, 530.598]),
        (["1,764,225", "13,284"], [1764225, 13284]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1.764.225", "13.284"], [1764225, 13284]),
        (["1\xa0234,5", "1e3"], [1234.5, 1000]),
        (["1.08", "3.162"], [1.08, 3.162]),
        (["1,200", "1.5"], [1200, 1.5]),
    ],
)
def test_numbers_as_they_are_typed(tmp_path, typed, meant):
    np.testing.assert_allclose(numbers(column(tmp_path, typed), "n"), meant)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["3", "1,200"], "may mean 1200 or 1.200"),
        (["3", "1.200"], "may mean 1200 or 1.200"),
        (["13.284", "500.000"], "may mean 13284 or 13.284"),
        (["3", "about 5"], "'about 5' in the row that starts 'r1'"),
        (["3", ""], "no value"),
        (["inf"], "'inf'"),
    ],
)
def test_a_doubtful_number_is_named(tmp_path, typed, message):
    with pytest.raises(ValueError, match=message):
        numbers(column(tmp_path, typed), "n")


def test_columns_are_found_whatever_their_spelling():
    assert find_column(["Cell.Type", "n"], ["state", "cell_type"]) == "Cell.Type"
    assert find_column(["n"], ["state"]) is None
    with pytest.raises(ValueError, match="`state_key=`"):
        find_column(["n"], ["state"], argument="state_key")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.text('ab1 ,;/é"', min_size=1).map(str.strip).filter(bool)] * 3), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    pd.DataFrame(rows, columns=["x", "y", "z"]).to_csv(path, sep=separator, index=False)
    assert list(read_table(path).itertuples(index=False, name=None)) == rows
