from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import clades as cl


@pytest.mark.parametrize("method", ["sw", "weinreb", "jaccard"])
def test_coupling_equals_cospar(larry, real_data, method):
    cl.pp.setup(larry)
    cl.tl.fate_coupling(larry, time=6, method=method, n_permutations=0)
    expected = pd.read_csv(real_data / "expected" / f"larry_day6_coupling_{method}.csv", index_col=0)
    pd.testing.assert_frame_equal(cl.get.fate_coupling(larry), expected, check_names=False, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["sw", "weinreb", "jaccard"])
def test_lineages_are_found_with_support(two_lineages, reopen, method):
    cl.tl.fate_coupling(two_lineages, time="D10", method=method, n_permutations=200, key_added=method)
    cl.tl.fate_hierarchy(two_lineages, key=method, n_boot=30)
    adata = reopen(two_lineages)
    tests = cl.get.coupling_tests(adata, key=method).query("pval_adj < 0.05 and z_score > 0")
    assert set(zip(tests["state1"], tests["state2"], strict=True)) == {("A", "B/1"), ("$D$", "C")}
    tree = cl.get.fate_hierarchy(adata, key=method)
    assert set(tree["states"][:2]) == {"A, B/1", "$D$, C"}
    assert tree["support"].tolist() == [1, 1, 1]


def test_results_do_not_depend_on_the_order_or_the_form_of_the_cells(two_lineages):
    counts = two_lineages.obs.groupby(["clone", "day", "state"]).size().rename("count").reset_index()
    shuffled = two_lineages[np.random.default_rng(0).permutation(two_lineages.n_obs)]
    tables = []
    for adata in (two_lineages, shuffled, cl.io.from_counts(counts)):
        cl.tl.fate_coupling(adata, n_permutations=20, states=["$D$", "A", "B/1", "C"])
        cl.tl.fate_bias(adata, fates="A")
        tables.append([cl.get.fate_coupling(adata), cl.get.fate_bias(adata), cl.get.diversity(adata)])
    for others in tables[1:]:
        for first, other in zip(tables[0], others, strict=True):
            pd.testing.assert_frame_equal(first, other)


def test_states_that_share_only_a_time_are_not_coupled(from_rows):
    """Clones live at one time, and each time has its own states: only a null that keeps times holds its level."""
    generator, pvals, bias = np.random.default_rng(0), [], []
    for _ in range(40):
        sizes = generator.geometric(0.2, 80)
        cells = [(c, 2 + c % 2) for c in np.repeat(np.arange(80), sizes)]
        adata = from_rows((c, day, generator.choice(list("ABCD" if day == 2 else "DEFG"))) for c, day in cells)
        cl.tl.fate_coupling(adata, n_permutations=99)
        cl.tl.fate_bias(adata)
        pvals += cl.get.coupling_tests(adata).query("coupling > 0")["pval"].tolist()
        bias += cl.get.fate_bias(adata)["pval"].tolist()
    assert np.mean(np.array(pvals) <= 0.05) < 0.1
    assert 0.42 < np.mean(pvals) < 0.58
    assert np.mean(np.array(bias) <= 0.05) < 0.05


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_bias_at_one_time_is_fishers_test(two_lineages, reopen, alternative):
    cl.tl.fate_bias(two_lineages, time=10, fates=["A", "C"], alternative=alternative)
    table = cl.get.fate_bias(reopen(two_lineages))
    late = two_lineages.obs.query("day == 10")
    for row in table.iloc[::5].itertuples():
        square = pd.crosstab(late["clone"] == row.clone, late["state"] == row.fate)
        assert row.pval == pytest.approx(stats.fisher_exact(square, alternative).pvalue, rel=1e-8)
    np.testing.assert_allclose(table["pval_adj"], stats.false_discovery_control(table["pval"]))


def test_bias_over_times_adds_up_draws_from_each(from_rows):
    rows = [("x", 2, "A")] * 2 + [("x", 2, "B"), ("y", 2, "A")] + [("y", 2, "B")] * 4
    adata = from_rows(rows + [("x", 4, "A")] * 2 + [("y", 4, "A"), ("y", 4, "B"), ("y", 4, "B"), (None, 4, "A")])
    cl.tl.fate_bias(adata, fates="A")
    row = cl.get.fate_bias(adata).iloc[0]
    early, late = stats.hypergeom(8, 3, 3), stats.hypergeom(5, 3, 2)
    assert row["pval"] == pytest.approx(
        sum(early.pmf(i) * late.pmf(j) for i, j in product(range(4), repeat=2) if i + j >= 4)
    )
    assert row["expected_fraction"] == pytest.approx((early.mean() + late.mean()) / 5)


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_bias_of_large_clones_is_exact_far_into_the_tails(alternative):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([40, 30, 1], 12)
    counts = np.array([[rng.multinomial(rng.integers(1500), share) for _ in range(3)] for share in shares])
    counts[0], counts[1, 0] = [[0, 0, 40], [0, 0, 30], [0, 0, 0]], 0
    columns = [f"Day{day}_{state}" for day in (1, 2, 3) for state in "ABC"]
    adata = cl.io.from_counts(pd.DataFrame(counts.reshape(12, -1), columns=columns).rename_axis("clone").reset_index())
    cl.tl.fate_bias(adata, alternative=alternative)
    table = cl.get.fate_bias(adata)
    for row in table.itertuples():
        own, null = counts[int(row.clone)].sum(axis=1), [1.0]
        for n, library in zip(own, counts.sum(axis=0), strict=True):
            good = library["ABC".index(row.fate)]
            null = np.convolve(null, np.exp(stats.hypergeom.logpmf(np.arange(n + 1), library.sum(), good, n)))
        tails = {
            "greater": null[row.cells :],
            "less": null[: row.cells + 1],
            "two-sided": null[null <= null[row.cells]],
        }
        assert row.pval == pytest.approx(tails[alternative].sum(), rel=1e-8, abs=1e-280)
    assert table["pval"].between(1e-280, 1e-30).any()


def test_bias_is_found_among_millions_of_reads():
    table = {"clone": ["u", "v", "w"], "D1_A": [3e6, 2e6, 3], "D1_B": [2e6, 3e6, 1], "D2_A": [2e6, 2e6, 2]}
    adata = cl.io.from_counts(pd.DataFrame(table | {"D2_B": [1e6, 3e6, 4]}))
    cl.tl.fate_bias(adata)
    assert cl.get.fate_bias(adata).query("pval_adj < 0.05")[["clone", "fate"]].to_numpy().tolist() == [
        ["u", "A"],
        ["v", "B"],
    ]


def test_what_cannot_be_tested_is_refused(two_lineages):
    table = pd.DataFrame({"clone": ["a", "b"], "Day3_A": [1.5, 2], "Day3_B": [1, 0]})
    with pytest.raises(ValueError, match="not whole numbers"):
        cl.tl.fate_coupling(cl.io.from_counts(table))
    with pytest.raises(ValueError, match="only totals"):
        cl.tl.fate_bias(cl.io.from_counts(table.rename(columns={"clone": "group"}), founders=3))
    with pytest.raises(ValueError, match="Choose from: 3, 10"):
        cl.tl.fate_coupling(two_lineages, time=6)
    with pytest.raises(ValueError, match=r"Run `cl\.tl\.fate_coupling` first"):
        cl.tl.fate_hierarchy(two_lineages)


def test_a_join_is_the_coupling_of_states_that_were_given_one_label(two_lineages):
    cl.tl.fate_coupling(two_lineages, n_permutations=0)
    cl.tl.fate_hierarchy(two_lineages, n_boot=0)
    root = cl.get.fate_hierarchy(two_lineages)["coupling"].iloc[-1]
    two_lineages.obs.iloc[0, two_lineages.obs.columns.get_loc("state")] = "C"  # the lineages now share one clone
    cl.tl.fate_coupling(two_lineages, n_permutations=0)
    cl.tl.fate_hierarchy(two_lineages, n_boot=0)
    shared = cl.get.fate_hierarchy(two_lineages)["coupling"].iloc[-1]
    two_lineages.obs["state"] = two_lineages.obs["state"].replace({"B/1": "A", "$D$": "C"})
    cl.tl.fate_coupling(two_lineages, n_permutations=0)
    assert root == 0 < shared == pytest.approx(cl.get.fate_coupling(two_lineages).loc["A", "C"])


def test_a_hierarchy_of_too_many_states_is_refused_with_what_would_do():
    table = pd.DataFrame({"clone": np.arange(4000) // 2, "time": 1, "state": np.arange(4000) % 400, "count": 1})
    adata = cl.io.from_counts(table)
    cl.tl.fate_coupling(adata, n_permutations=0)
    with pytest.raises(ValueError, match=r"400 states.*`n_boot=38`"):
        cl.tl.fate_hierarchy(adata)
