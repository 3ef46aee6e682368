import numpy as np
import pytest
from scipy.integrate import quad

import clades as cl
from clades._branching.commitment import destinies
from clades._rates.model import Model, Network, RateCurves

RATES = {
    "b": {"A": 1.0, ("A", "B"): 0.6},
    "c or d": {"A": 1.0, ("A", "C"): 0.2, ("A", "D"): 0.2},
    "any": {"A": 1.0, ("A", "B"): 0.07, ("A", "C"): 0.07, ("A", "D"): 0.07},
}


@pytest.fixture(scope="module")
def three_types():
    adata = cl.datasets.simulate(rates=RATES, n_clones=800, n_genes=0, scale_factors={2: 4, 4: 6, 6: 12})
    cl.tl.fit_rates(adata, mode="constant", n_jobs=1)
    cl.tl.bootstrap(adata, n_boot=60, n_jobs=1)
    return adata


def true_shares(time):
    cells = np.exp(np.array([0.4, 0.6, 0.79]) * time)
    return cells / cells.sum()


def test_destinies_under_changing_rates_match_an_integral():
    network = Network(np.array(list("amcb"), dtype=object), np.array([0, 0, 1]), np.array([1, 2, 3]))
    curves = RateCurves(np.array([0.0, 4.0]), np.array([[[0.1, 0.3, 0.2, 1, 2, 0, 0], [0.9, 0.3, 0.2, 0, 1, 0, 0]]]))
    model = Model.of_groups(network, 0, curves, np.eye(4)[:1], np.ones((1, 1)), np.ones((1, 1)))

    def stays(time):
        return np.exp(-0.4 * (time - 1) - 0.1 * (time**2 - 1))

    to_c = quad(lambda time: 0.3 * stays(time), 1, 4)[0] + stays(4) * 0.25
    found = destinies(model, np.array([1.0]), np.array([False, False, True, True]))[0, 0]
    np.testing.assert_allclose(found, [[to_c, 1 - to_c], [0, 1]], atol=1e-6)


def test_commitment_matches_the_truth(three_types):
    table = cl.get.commitment(three_types).query("group == 'background'")
    truth = np.concatenate([true_shares(time) for time in (2, 4, 6)])
    np.testing.assert_allclose(table["share"], truth, atol=0.1)
    assert ((table["ci_low"] <= truth) & (truth <= table["ci_high"])).sum() >= 7
    assert (table["ci_high"] - table["ci_low"]).median() < 0.15
    by_fate = cl.get.commitment(three_types, 3, by_fate=True).query("group == 'background'")
    assert by_fate["fates"].tolist() == ["B", "C, D", "three or more"]
    np.testing.assert_allclose(by_fate["share"], true_shares(3), atol=0.1)


def test_the_groups_of_a_fit_to_totals_are_not_averaged_away(three_types):
    adata = cl.tl.fit_rates(three_types, groupby="clone_type", likelihood="totals", mode="constant", copy=True)
    table = cl.get.commitment(adata, 4).query("group == 'background'")
    np.testing.assert_allclose(table["share"], true_shares(4), atol=0.04)


def test_an_arm_can_commit_cells(split):
    share = cl.get.commitment(split, 4).query("group == 'background'").set_index(["arm", "potency"])["share"]
    assert share["drug", "unipotent"] == share["control", "bipotent"] == 1
    assert [ax.get_title() for ax in cl.pl.commitment(split).axes] == ["A, control", "A, drug"]


def test_the_plot_shows_the_table(three_types):
    table = cl.get.commitment(three_types).query("group == 'background'")
    lines = cl.pl.commitment(three_types).axes[0].lines
    np.testing.assert_allclose(np.transpose([line.get_ydata() for line in lines]).ravel(), table["share"])
    bars = cl.pl.commitment(three_types, times=2, by_fate=True).axes[0].patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], table["share"][:3])


def test_bad_arguments_are_named(three_types):
    with pytest.raises(ValueError, match="`threshold`"):
        cl.get.commitment(three_types, threshold=90)
    with pytest.raises(ValueError, match="progenitor state"):
        cl.pl.commitment(three_types, states="B")
