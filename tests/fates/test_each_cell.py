import numpy as np
import pandas as pd
import pytest

import clades as cl
from clades._branching.process import process
from clades._branching.sampling import Schedule, SeenLines
from clades._cells import membership
from clades._cells.fates import picked
from clades._rates.model import Network, RateCurves


@pytest.fixture(scope="module")
def hidden():
    """A fit that saw the barcodes of half the clones."""
    factors = {2: 2, 4: 5, 6: 20}
    adata = cl.datasets.simulate(n_clones=500, scale_factors=factors, unbarcoded=0, priming=1.5, rng=2)
    edges = cl.get.state_graph(adata)
    adata.obs["true_clone"] = adata.obs["clone"]
    adata.obs["clone"] = adata.obs["clone"].where(adata.obs["clone"].cat.codes % 2 == 0)
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.state_graph(adata, edges=edges)
    cl.pp.scale_factors(adata, factors)
    cl.tl.fit_rates(adata, mode="constant", n_jobs=1)
    cl.tl.simulate(adata, n_trials=10, n_jobs=1)
    return adata


@pytest.mark.parametrize("sequenced", [0.01, 0.9])
def test_the_state_of_a_picked_cell_matches_sampled_clones(sequenced):
    network = Network(np.array(list("abc"), dtype=object), np.array([0, 0]), np.array([1, 2]))
    curves = RateCurves(np.zeros(1), np.array([[0.1, 0.6, 0.8, 1.6, -0.2]]))
    times, kept = np.array([0.0, 2.0, 4.0]), np.array([1, 0.3, 0])
    events = process(network, curves, 0, times, np.full(3, 0.2))
    schedule = Schedule.of(times[1:], np.outer([1e-12, sequenced], np.ones(3)), np.outer(kept[1:], np.ones(3)), True)
    counts = SeenLines(events, schedule).sample(np.zeros(100_000, dtype=int), np.random.default_rng(0))[:, -1]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    np.testing.assert_allclose(picked(events, times[:2], kept, sequenced)[0, 0], shares.mean(axis=0), atol=0.004)


def test_fate_probabilities_of_unbarcoded_cells_are_the_shares_that_their_clones_show(hidden):
    fates, obs = cl.get.fate_probabilities(hidden), hidden.obs
    np.testing.assert_allclose(fates.sum(axis=1), 1, 1e-5)
    assert (fates.loc[obs["cell_type"] == "Ery", "Ery"] > 0.9999).all()
    last = obs[obs["day"] == 6]
    shown = pd.crosstab(last["true_clone"], last["cell_type"], normalize="index")
    early = obs[(obs["day"] == 2) & obs["clone"].isna() & obs["true_clone"].isin(shown.index)]
    shown, fates = shown.loc[early["true_clone"], fates.columns], fates.loc[early.index]
    np.testing.assert_allclose(fates.mean(), shown.mean(), atol=0.06)
    root = (early["cell_type"] == "HSC").to_numpy()  # a later progenitor's sisters need not be like it
    assert np.polyfit(fates["Ery"][root], shown["Ery"][root], 1)[0] == pytest.approx(1, abs=0.3)


def test_barcoded_cells_carry_their_clones_memberships(hidden):
    barcoded = hidden.obs["meta_clone"].notna()
    shares = cl.get.meta_clone_probabilities(hidden)[barcoded]
    wanted = cl.get.memberships(hidden).loc[hidden.obs["clone"][barcoded], shares.columns]
    np.testing.assert_allclose(shares, wanted, atol=1e-5)
    table = cl.get.assignment_accuracy(hidden)
    assert (table["gain"] > 0.05).all()
    assert (table["accuracy"] > table["baseline"]).all()


def test_accuracy_is_how_often_a_cell_gets_its_clones_group(hidden):
    table = cl.get.assignment_accuracy(hidden, by_group=True)
    right = table["accuracy"] * table["n_cells"]
    np.testing.assert_allclose(right, right.round())
    table = cl.get.assignment_accuracy(hidden)
    np.testing.assert_allclose(table["confidence"], table["accuracy"], atol=0.08)
    assert (table["log_loss"] > -np.log(table["confidence"]) - 0.1).all()


def test_features_that_say_nothing_give_the_baseline(hidden):
    adata = hidden.copy()
    adata.obsm["noise"] = np.random.default_rng(0).normal(size=(adata.n_obs, 5))
    cl.tl.assign_meta_clones(adata, use_rep="noise")
    table = cl.get.assignment_accuracy(adata)
    assert table["accuracy"].equals(table["baseline"])
    np.testing.assert_allclose(table["gain"], 0, atol=1e-6)


def test_fates_follow_the_types_and_only_a_mixture_has_them(hidden):
    adata = hidden.copy()
    adata.obsm["meta_clone_probabilities"] = adata.obsm["meta_clone_probabilities"][::-1]
    cl.tl.simulate(adata, n_trials=10, n_jobs=1)
    np.testing.assert_allclose(adata.obsm["fate_probabilities"], hidden.obsm["fate_probabilities"])
    cl.tl.assign_meta_clones(adata, groupby="clone_type")
    assert "type_probabilities" not in adata.obsm


def test_types_within_the_users_groups_are_learned_too(hidden):
    adata = hidden.copy()
    adata.obs["mouse"] = np.where(adata.obs["true_clone"].cat.codes % 4 < 2, "a", "b")
    cl.tl.fit_rates(adata, groupby="mouse", mode="constant", n_jobs=1)
    cl.tl.simulate(adata, n_trials=10, n_jobs=1)
    early = adata.obs.query("day == 2 and cell_type == 'HSC' and clone.isna()")
    by_type = cl.get.fate_probabilities(adata)["Ery"].groupby(early["clone_type"], observed=True).mean()
    assert by_type["erythroid"] > 1.5 * by_type["myeloid"]


def test_genes_serve_where_there_is_no_embedding(fitted):
    fitted.obsm.clear()
    cl.tl.assign_meta_clones(fitted, groupby="clone_type")
    assert cl.get.params(fitted, "assign_meta_clones")["use_rep"] == "X"
    unbarcoded = fitted.obs[fitted.obs["clone"].isna()]
    assert (unbarcoded["meta_clone_assigned"] == unbarcoded["true_type"]).mean() > 0.9
    with pytest.raises(ValueError, match="needs genes"):
        cl.tl.assign_meta_clones(fitted[:, :0].copy(), groupby="clone_type", use_rep="X")


def test_clones_that_do_not_show_their_type_do_not_blur_it():
    rng, n = np.random.default_rng(0), 6000
    x = rng.normal(size=(n, 1))
    truth = 1 / (1 + np.exp(-2 * x[:, 0]))
    labels = np.eye(2, dtype=np.float32)[(rng.random(n) < truth).astype(int)]
    labels[1000:4000], labels[4000:] = 0.5, 0
    zeros = np.zeros(n, dtype=int)
    (learned,) = membership.learn([membership.Cells(labels, np.arange(n), zeros, zeros, x, True)], 100, rng)
    assert np.abs(learned.probabilities[4000:, 1] - truth[4000:]).mean() < 0.04


def test_past_the_caps_the_cells_left_out_still_count(monkeypatch):
    rng, n = np.random.default_rng(0), 4000
    zeros = np.zeros(n, dtype=int)

    def accuracy(x, truth, is_embedding):
        labels = np.eye(2, dtype=np.float32)[np.where(rng.random(n) < 0.3, 1 - truth, truth)]
        labels[3000:] = 0
        (learned,) = membership.learn([membership.Cells(labels, np.arange(n), zeros, zeros, x, is_embedding)], 100, rng)
        return (learned.probabilities.argmax(axis=1) == truth)[3000:].mean()

    for name, value in {"MAX_TRAINING": 100, "SCREENED": 10, "MIN_REFERENCE": 200, "MAX_REFERENCE": 200}.items():
        monkeypatch.setattr(membership, name, value)
    genes = rng.normal(size=(n, 500))
    assert accuracy(genes, (genes[:, 400] > 0).astype(int), False) > 0.75
    square = np.pad(rng.random((n, 2)), ((0, 0), (0, 8)))
    assert accuracy(square, (3 * square).astype(int).sum(axis=1) % 2, True) > 0.8


def test_cells_before_a_split_may_enter_either_arm(split):
    adata = cl.tl.simulate(split, n_trials=50, n_jobs=1, copy=True)
    cells = adata.obs.query("cell_type == 'A' and day < 6")
    to_c = (
        cl.get.fate_probabilities(adata)["C"].groupby(cells["arm"].astype(str).where(cells["day"] > 2, "both")).mean()
    )
    assert to_c["drug"] < 0.06 < to_c["both"] < to_c["control"]
    assert set(cl.get.fates(adata)["arm"]) == {"control", "drug"}
