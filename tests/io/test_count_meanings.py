"""Tables of counts that could be read in two ways."""

import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades import _store

CELLS = pd.DataFrame(
    [(f"c{c}", day, state) for c in range(4) for day, state in [(3, "A"), (9, "A"), (9, "B")] for _ in range(c + 1)],
    columns=["clone", "day", "state"],
)
LONG = CELLS.value_counts().sort_index().reset_index()


def wide(*columns):
    return pd.DataFrame(np.arange(2 * len(columns)).reshape(2, -1) + 1, index=["a", "b"], columns=columns)


def first_row(adata):
    return list(adata.obs.query("clone == 'a'")[["time", "state"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("columns", "read", "unit"),
    [
        (["c8_Day3", "c9_Day10"], [(3, "c8"), (10, "c9")], "day"),
        (["CD34_D2", "D4_CD34"], [(2, "CD34"), (4, "CD34")], "day"),
        (["ZJ31_6m_T", "ZJ31_9.5m_B"], [(6, "T"), (9.5, "B")], None),
        (["HSC/MPP 1_Day_3", "Day 10 HSC/MPP 2"], [(3, "HSC/MPP 1"), (10, "HSC/MPP 2")], "day"),
        (["day.3.Mono", "Day2.5_Th1_17"], [(3, "Mono"), (2.5, "Th1_17")], "day"),
        (["H9_72h", "H1_96h"], [(72, "H9"), (96, "H1")], "hour"),
        (["Day3_D1 neuron", "Day6_D2 neuron"], [(3, "D1 neuron"), (6, "D2 neuron")], "day"),
        (["Day-3-Mono", "Day-6-Mono"], [(3, "Mono"), (6, "Mono")], "day"),
        (["E9.5_gut", "E14.5_gut"], [(9.5, "gut"), (14.5, "gut")], "day"),
    ],
)
def test_a_time_comes_only_from_a_part_of_the_name_that_says_it(columns, read, unit):
    adata = cl.io.from_counts(wide(*columns))
    assert first_row(adata) == read
    assert _store.time_unit(adata) == unit


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["Th1_3", "Th2_6"], "sample_sheet"),
        (["1_Mono", "2_Mono"], "sample_sheet"),
        (["m1_Mono", "m2_Mono"], "sample_sheet"),
        (["wk4_B", "end_marrow_B"], "'end_marrow_B'.*sample_sheet"),
        (["D1_D7", "D2_D7"], "either 'D1' or 'D7'"),
        (["ZJ31_6m_T", "ZH33_6m_B"], "either 'ZJ31' or 'T'"),
        (["m1_D3_T", "m2_D3_T"], "either 'm1' or 'T'"),
        (["T_D3_rep1", "T_D3_rep2"], "either 'T' or 'rep1'"),
        (["D7_T", "3mo_T"], "different units"),
        (["D7_T", "D7_Total"], "is a total"),
    ],
)
def test_names_with_two_readings_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        cl.io.from_counts(wide(*columns))


def test_labels_that_are_given_say_the_time():
    adata = cl.io.from_counts(wide("T_early", "3_B"), times={"early": 1, 3: 3})
    assert first_row(adata) == [(1, "T"), (3, "B")]


def test_a_sample_sheet_says_what_each_column_is(tmp_path, capsys, reopen):
    table = wide("wk4_B", "wk8_B", "end_marrow_B")
    sheet = pd.DataFrame({"weeks": [12, 4, 8, 1], "name": ["end_marrow_B", "wk4_B", "wk8_B", "spare"], "celltype": "B"})
    sheet.to_csv(tmp_path / "sheet.tsv", sep="\t", index=False)
    adata = reopen(cl.io.from_counts(table, sample_sheet=tmp_path / "sheet.tsv"))
    assert first_row(adata) == [(4, "B"), (8, "B"), (12, "B")]
    assert adata.obs["count"].sum() == 21
    assert "weeks 4, 8, 12; states 'B'" in capsys.readouterr().err
    with pytest.raises(ValueError, match="'end_marrow_B' holds numbers"):
        cl.io.from_counts(table, sample_sheet=sheet[1:])
    mice = sheet.assign(mouse=list("xyyy"))
    with pytest.raises(ValueError, match="sample_key='mouse'"):
        cl.io.from_counts(table, sample_sheet=mice)
    assert len(_store.lineage(cl.io.from_counts(table, sample_sheet=mice, sample_key="mouse")).clones) == 4


def test_a_crosstab_reads_by_the_names_of_its_levels():
    adata = cl.io.from_counts(pd.crosstab(CELLS["clone"], [CELLS["state"], CELLS["day"]]))
    assert adata.obs[["clone", "time", "state", "count"]].to_numpy().tolist() == LONG.to_numpy().tolist()
    assert _store.time_unit(adata) == "day"


@pytest.mark.parametrize("name", ["All", "Total cells", "Summe", ""])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_row_of_totals_is_no_clone(name, place):
    table = pd.crosstab(CELLS["clone"], "D" + CELLS["day"].astype(str) + "_" + CELLS["state"])
    table = pd.concat([table[:place], table.sum().to_frame(name).T, table[place:]])
    with pytest.raises(ValueError, match=r"is a total|is blank"):
        cl.io.from_counts(table)


def test_the_margins_of_a_crosstab_are_refused():
    with pytest.raises(ValueError, match="'All'"):
        cl.io.from_counts(pd.crosstab(CELLS["clone"], [CELLS["day"], CELLS["state"]], margins=True))


@pytest.mark.parametrize("column", ["sample", "Mouse"])
def test_clones_of_two_samples_are_not_merged_unasked(column):
    table = pd.concat([LONG.assign(**{column: name}) for name in "xy"])
    with pytest.raises(ValueError, match=f"sample_key='{column}'"):
        cl.io.from_counts(table)
    for key, n_clones in ((column, 8), (False, 4)):
        assert len(_store.lineage(cl.io.from_counts(table, sample_key=key)).clones) == n_clones


def test_blanks_under_merged_cells_are_not_cells_without_a_barcode():
    with pytest.raises(ValueError, match="blank below 'c0'"):
        cl.io.from_counts(LONG.assign(clone=LONG["clone"].mask(LONG["clone"].duplicated())))
    unbarcoded = pd.concat([LONG, LONG[:3].assign(clone="", count=50)])
    assert cl.get.barcoding(cl.io.from_counts(unbarcoded))["cells"].tolist() == [60] * 3


def test_two_columns_for_one_role_are_both_named():
    with pytest.raises(ValueError, match=r"'day', 'Timepoint'.*`time_key=`"):
        cl.io.from_counts(LONG.assign(Timepoint=1))


@pytest.mark.parametrize(
    "founders",
    [
        ",leiden\n0,7\n1,9\n2,30\n",
        ",leiden\n1,9\n0,7\n2,30\n",
        '"","x"\n"1",7\n"2",9\n"3",30\n',
        "Founders,Clone,Remarks\n30,Clone BG,all\n9,Clone 1,\n7,Clone 0,recounted\n",
        "leiden,\n9,1\n7,0\n30,2\n",
        "leiden\n7\n9\n30\n",
        ",leiden\nx,7\ny,9\nz,30\n",
    ],
)
def test_founders_go_by_their_row_labels(tmp_path, founders):
    files = {
        "annotations.csv": "clones,populations\nClone 0,A\nClone 1,B\nClone BG,\n",
        "kinetics.txt": "1 2\n3 4\n5 7\n",
    }
    for name, text in (files | {"graph_table.csv": ",A,B\nA,0,1\nB,0,0\n", "initial_condition.csv": founders}).items():
        (tmp_path / name).write_text(text)
    if "x,7" in founders:
        with pytest.raises(ValueError, match="row labels that are the groups"):
            cl.io.read_clades(tmp_path, times=[3])
    else:
        cells = _store.lineage(cl.io.read_clades(tmp_path, times=[3]))
        assert [*cells.founders, *cells.background_seen] == [7, 9, 30]
