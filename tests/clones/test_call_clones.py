import anndata as ad
import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades._tables import reading

A, C, G = "ACGTACGTACGTACGTACGT", "CCCCGGGGCCCCGGGGCCCC", "GGGGTTTTAAAATTTTGGGG"
A1, A2 = "T" + A[1:], "TT" + A[2:]


def call(table, **options):
    adata = ad.AnnData(obs=pd.DataFrame(index=np.unique(table["cell"])))
    cl.pp.call_clones(adata, table, **options)
    return adata


def called(table, **options):
    return call(table, **options).obs["clone"].dropna().to_dict()


def counts(*rows):
    return pd.DataFrame(rows, columns=["cell", "barcode", "count"])


def of_sets(sets):
    return counts(*((f"c{i:04}", f"tag{tag}", 5) for i, tags in enumerate(sets) for tag in tags))


def test_each_step_says_what_it_dropped(reopen):
    molecules = [("a", A, "AA", 5), ("a", A1, "AA", 1), ("a", A, "AC", 2), ("b", A, "AA", 1), ("c", C, "AA", 4)]
    molecules += [("d", G, "AA", 3), ("d", G, "AC", 3)]
    table = pd.DataFrame(molecules, columns=["cell", "barcode", "umi", "reads"])
    for source in (table, table.loc[table.index.repeat(table["reads"])].drop(columns="reads")):
        adata = reopen(call(source, min_reads=2, min_umis=2, allow_list=[A, C]))
        assert adata.obs["clone"].dropna().to_dict() == {"a": A}
        steps = cl.get.clone_calls(adata).set_index("step")
        dropped = steps.loc[["max_distance", "allow_list", "min_reads", "min_umis"]].filter(like="dropped")
        assert dropped.to_numpy().tolist() == [[0, 1, 0], [6, 1, 1], [1, 0, 1], [4, 1, 1]]
        assert steps.iloc[-1]["counts"] == 8


def test_misread_barcodes_merge_without_chaining():
    table = counts(("a", A, 100), ("b", A1, 10), ("c", A2, 1))
    assert called(table) == {"a": A, "b": A, "c": A2}
    assert set(called(table, max_distance=2).values()) == {A}
    assert called(table, max_distance=0) == called(table, allow_list=[A, A1, A2]) == {"a": A, "b": A1, "c": A2}


def test_equally_common_barcodes_and_names_do_not_merge():
    table = counts(("a", A, 10), ("b", A1, 9), ("c", "clone_10", 50), ("d", "clone_11", 1))
    assert len(set(called(table).values())) == 4


def test_short_tags_merge_only_within_cells():
    generator = np.random.default_rng(0)
    tags = sorted({"".join(tag) for tag in generator.choice(list("ACG"), (1500, 8))})
    table = counts(*((tag, tag, generator.integers(4, 50)) for tag in tags), (tags[0], "T" + tags[0][1:], 2))
    assert called(table, min_fraction=0) == {tag: tag for tag in tags}


def test_an_allow_list_reads_from_a_file_with_or_without_a_header(tmp_path):
    for text in (f"{A}\n", f"CellTag,count\n{A},3\n"):
        (tmp_path / "list.csv").write_text(text)
        assert called(counts(("a", A, 1), ("b", C, 1)), allow_list=tmp_path / "list.csv") == {"a": A}


def test_ambient_barcodes_and_overloaded_cells_are_dropped():
    table = counts(("a", A, 20), ("a", C, 1), ("b", A, 3), ("b", C, 3), ("b", G, 3))
    assert called(table, max_barcodes=2) == {"a": A}


def test_cells_with_dropouts_join_and_doublets_do_not():
    sets = ["abc"] * 3 + ["ab", "bc", "c"] + ["de"] * 3 + ["abcde"]
    clone = call(of_sets(sets)).obs["clone"]
    assert clone.iloc[:-1].tolist() == ["taga+tagb+tagc"] * 6 + ["tagd+tage"] * 3
    assert pd.isna(clone.iloc[-1])


@pytest.mark.parametrize("width", [2, 3, 6])
def test_overlapping_cells_do_not_chain(width):
    assert call(of_sets([range(i, i + width) for i in range(300)])).obs["clone"].value_counts().max() <= 2 * width


def test_a_barcode_in_unrelated_cells_joins_nothing():
    clone = call(of_sets([(i, "x") for i in range(40)] * 2 + [(i,) for i in range(40)])).obs["clone"]
    assert clone.value_counts().tolist() == [3] * 40


@pytest.mark.parametrize("seed", range(3))
def test_simulated_clones_are_found_whatever_the_order_of_rows(seed):
    generator = np.random.default_rng(seed)
    truth = np.repeat(np.arange(150), generator.geometric(0.15, 150))
    tags = [[f"{clone}.{i}" for i in range(1 + generator.poisson(2))] for clone in range(150)]
    sets = [[tag for tag in tags[clone] if generator.random() < 0.85] for clone in truth]
    sets += [tags[one] + tags[other] for one, other in generator.choice(truth, (25, 2))]
    table = of_sets(sets)
    found = call(table).obs["clone"]
    assert found.equals(call(table.sample(frac=1, random_state=seed)).obs["clone"])
    found = found.cat.codes.reindex([f"c{i:04}" for i in range(len(truth))], fill_value=-1).to_numpy()
    pairs = np.triu((found[:, None] >= 0) & (found >= 0), 1)
    together, related = pairs & (found[:, None] == found), pairs & (truth[:, None] == truth)
    assert (together & related).sum() > 0.96 * max(together.sum(), related.sum())
    assert (found >= 0).mean() > 0.93


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_umis": 9}, "after the step 'min_umis'"),
        ({"min_reads": 2}, "needs a column of UMIs"),
        ({"min_jaccard": 70}, "from 0 to 1"),
        ({"barcode_key": "barcod"}, "Did you mean 'barcode'"),
    ],
)
def test_a_bad_setting_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        call(counts(("a", A, 1)), **options)


def test_real_reads_with_one_barcode_keep_it(real_data, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 500)
    path = real_data / "barcodes" / "nextclone_reads.csv"
    reads = pd.read_csv(path)
    adata = ad.AnnData(obs=pd.DataFrame(index="d0_" + reads["CellBarcode"].unique() + "-1"))
    cl.pp.call_clones(adata, path)
    single = reads.groupby("CellBarcode")["CloneBarcode"].agg(["nunique", "first"]).query("nunique == 1")
    found = adata.obs.loc["d0_" + single.index + "-1", "clone"].astype(object).fillna("")
    assert np.mean([barcode in clone for barcode, clone in zip(single["first"], found, strict=True)]) > 0.99
    assert cl.get.clone_calls(adata)["counts"].iloc[0] == len(reads)


def clones_of(table, **options):
    """The cells of each clone, whatever its name."""
    clone = call(table, **options).obs["clone"]
    return sorted("".join(cells.index) for _, cells in clone.groupby(clone, observed=True))


@pytest.mark.parametrize("mark", [";", "_", ", ", "-", "+"])
def test_barcodes_in_one_field_are_as_in_rows(mark):
    sets = {"a": [A, C], "b": [A, C], "c": [C, A], "d": [A], "e": [C], "f": [G], "g": [G], "h": [A, C, G]}
    table = pd.DataFrame({"cell": list(sets), "barcode": [mark.join(barcodes) for barcodes in sets.values()]})
    assert clones_of(table) == ["abcde", "fg"]


def test_barcodes_in_one_field_keep_their_own_counts():
    table = pd.DataFrame({"cell": list("abc"), "barcode": ["x;y", "y", "x"], "bc.umi.count": ["12;1", "7", "9"]})
    assert called(table) == {"a": "x", "b": "y", "c": "x"}
    with pytest.raises(ValueError, match="one count for each barcode"):
        call(table.replace("12;1", "12;1;1"))


@pytest.mark.parametrize("unread", "-N0")
def test_a_barcode_with_unread_bases_joins_the_one_that_it_fits(unread):
    twin = A[:14] + "TTTTAA"
    parts = {"a": A, "b": twin, "c": C, "d": "----" + A[4:], "e": C[:12] + "-" * 8, "f": A[:14] + "-" * 6}
    parts |= {"g": "GG" + "-" * 18, "h": G[:16] + "----", "i": "--" + G[2:]}
    table = counts(*((cell, barcode.replace("-", unread), 3) for cell, barcode in parts.items()))
    assert clones_of(table[table["cell"] != "g"] if unread == "0" else table) == ["ad", "b", "ce", "hi"]


@pytest.mark.parametrize(("n_barcodes", "sizes"), [(10, [200, 30]), (30, [3000, 150, 150])])
@pytest.mark.parametrize("shared", [0, 1])
def test_a_clone_with_many_barcodes_that_are_seldom_seen_stays_whole(n_barcodes, sizes, shared):
    generator, truth = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    seen = [generator.choice(n_barcodes, generator.integers(2, 5), replace=False) for _ in truth]
    sets = [["x" if i < shared else f"{clone}.{i}" for i in tags] for clone, tags in zip(truth, seen, strict=True)]
    clone = call(of_sets([*sets, ["0.1", "0.2", "1.1", "1.2"]])).obs["clone"].cat.codes.to_numpy()
    assert clone[-1] == -1
    assert len(set(zip(truth[clone[:-1] >= 0], clone[clone >= 0], strict=True))) == len(set(clone) - {-1}) == len(sizes)
    assert (clone[:-1] < 0).mean() <= 0.02 * shared


@pytest.mark.parametrize("min_jaccard", [0.7, 1])
def test_a_strict_overlap_keeps_clones_that_share_a_barcode_apart(min_jaccard):
    clone = call(of_sets(["a"] * 40 + ["ab"] * 30 + ["b"] * 2), min_jaccard=min_jaccard).obs["clone"]
    assert clone.value_counts().to_dict() == {"taga": 40, "taga+tagb": 30, "tagb": 2}


@pytest.mark.parametrize("name", ["umi_count", "bc.umi.count", "nUMIs"])
def test_umis_are_counted_where_a_column_says_them(name):
    table = counts(("a", A, 1), ("a", C, 90)).assign(**{name: [9, 1]})
    assert called(table) == called(table.drop(columns="count")) == {"a": A}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"freq": 3}, "'freq'.*count_key=False"),
        ({"count": 3, "reads": 9}, "'count', 'reads'.*count_key"),
        ({"clone": "x"}, "'barcode', 'clone'.*barcode_key"),
        ({"SourceBAMFile": ["run1", "run2"]}, "batch_key='SourceBAMFile'"),
        ({"sample": "x", "library": ["run1", "run2"]}, "batch_key='library'"),
    ],
)
def test_a_column_that_may_matter_is_not_passed_over(columns, message):
    with pytest.raises(ValueError, match=message):
        call(pd.DataFrame({"cell": ["a", "a"], "barcode": [A, C]} | columns))


def test_cells_of_two_runs_do_not_fuse(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 1)
    table = pd.DataFrame(
        {"CellBarcode": "ACGTACGT", "CloneBarcode": [A, C], "SourceBAMFile": ["d3", "d6"], "sample": 1}
    )
    adata = ad.AnnData(obs=pd.DataFrame(index=["d3_ACGTACGT-1", "d6_ACGTACGT-1"]))
    with pytest.raises(ValueError, match="SourceBAMFile"):
        cl.pp.call_clones(adata, table, sample_key="sample")
    cl.pp.call_clones(adata, table, batch_key="SourceBAMFile")
    assert adata.obs["clone"].tolist() == [A, C]


def test_a_matrix_reads_either_way_round(tmp_path):
    matrix = pd.DataFrame([[4, 6, 0], [0, 1, 5]], index=[A, C], columns=["AAAAAAAA", "CCCCCCCC", "GGGGGGGG"])
    remarked = matrix.assign(remarks=["good", ""], tag=matrix.index).reset_index(drop=True)
    for table in (matrix, matrix.T, matrix.rename_axis("celltag"), matrix.T.rename_axis("Cell.BC"), remarked):
        table.to_csv(tmp_path / "tags.csv")
        for source in (table, tmp_path / "tags.csv"):
            adata = ad.AnnData(obs=pd.DataFrame(index=matrix.columns + "-1"))
            cl.pp.call_clones(adata, source)
            assert adata.obs["clone"].tolist() == [A, A, C]
    with pytest.raises(ValueError, match="'All' is a total"):
        cl.pp.call_clones(adata, matrix.T.assign(All=matrix.sum()))
