import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clades import _store
from clades._sequence import attribution, linear, metrics, recurrent
from clades._sequence.classifier import Scorer, blend_weights
from clades._sequence.records import Architecture, FatePrediction
from clades._sequence.sequences import assign_folds, build_sequences
from clades._sequence.training import tensor
from clades.datasets._genes import simulate_genes

CPU = torch.device("cpu")


@pytest.mark.parametrize("network", ["lstm", "bilstm", "gru"])
def test_networks_equal_torchs_on_the_times_that_were_seen(network):
    rng, shape = np.random.default_rng(0), Architecture(network, depth=2, width=3, activation="relu")
    start = recurrent.initial_weights(shape, np.ones((2, 5), dtype=bool), 4, 2, rng)
    weights = {name: tensor(rng.normal(0, 0.7, value.shape), CPU) for name, value in start.items()}
    x, seen = tensor(rng.normal(size=(2, 4, 1, 5)), CPU), torch.tensor([False, True, False, True])
    ours = recurrent.forward(weights, shape, x, seen[None, :, None].expand(2, -1, -1))[1, 0]

    one = {name: value[1] for name, value in weights.items()}
    kind, gates = (torch.nn.GRU, [0, 1, 2]) if network == "gru" else (torch.nn.LSTM, [0, 1, 3, 2])
    theirs = kind(3, 3, num_layers=2, bidirectional=network == "bilstm").requires_grad_(False)
    order = (3 * np.array(gates)[:, None] + np.arange(3)).ravel()
    for name, value in theirs.named_parameters():
        source = {"weight_ih": "across", "weight_hh": "along", "bias_ih": "bias"}.get(name.split("_l")[0])
        layer, direction = name.split("_l")[1][0], int(name.endswith("reverse"))
        value[:] = 0 if source is None else one[f"{source}_{layer}"][direction].T[order].reshape(value.shape)
    state = theirs(torch.relu(x[1] @ one["input"] + one["time"])[seen])[1]
    last = (state if network == "gru" else state[0])[-1 - (network == "bilstm") :].flatten()
    np.testing.assert_allclose(ours, last @ one["output"] + one["output_bias"][0], atol=1e-5)


def test_batched_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 8))
    label = (x[:, :3] + rng.gumbel(size=(200, 3))).argmax(axis=1)
    rows, sd = np.stack([np.ones(200), np.arange(200) % 2]), np.array([[0.1], [0.5]]).repeat(8, axis=1)
    weights = linear.solve(*(tensor(v, CPU) for v in (x, label, np.zeros(3), sd, rows)))[0]
    for ours, used, deviation in zip(weights, rows > 0, sd[:, 0], strict=True):
        theirs = LogisticRegression(C=deviation**2, fit_intercept=False, tol=1e-8).fit(x[used], label[used])
        np.testing.assert_allclose(ours, theirs.coef_, atol=0.01)


def test_the_blend_calibrates_a_good_member_and_drops_noise():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 2))
    label = (rng.random(5000) < softmax(logits, axis=1)[:, 1]).astype(int)
    weights, _ = blend_weights(np.stack([4 * logits, rng.normal(size=(5000, 2))]), np.zeros(2), label)
    np.testing.assert_allclose(weights, [0.25, 0], atol=0.04)


def test_weighted_auroc_with_ties_equals_scikit_learns():
    rng = np.random.default_rng(0)
    score, positive, weights = rng.integers(6, size=80) / 6, rng.random(80) < 0.4, rng.poisson(1, (3, 80)).astype(float)
    expected = [roc_auc_score(positive, score, sample_weight=w) for w in weights]
    np.testing.assert_allclose(metrics.auroc(weights, score, positive), expected)


def test_shap_values_add_up_to_the_change_in_log_odds(analysed, monkeypatch):
    monkeypatch.setattr(attribution, "N_STEPS", 64)
    scorer = Scorer(_store.load(analysed, _store.layout.FATE_PREDICTION, FatePrediction).model, CPU)
    values, background = tensor(np.log1p(analysed.X[:24].toarray()), CPU)[:, scorer.features.reader.genes].reshape(
        2, 6, 2, -1
    )
    seen = torch.tensor([[True, True], [False, True], [True, False]] * 2)
    shap = attribution.shap_values(scorer, values, seen, background)
    change = scorer(values, seen) - scorer(background, seen)
    np.testing.assert_allclose(shap.sum(dim=(1, 2)), change - change.mean(dim=1, keepdim=True), atol=0.02)
    assert not shap[~seen].any()


def test_subclones_inherit_their_parents_cells_and_shared_tags_make_one_family():
    outer, inner = np.array([0, 0, 0, 0, 0, 1, 2, -1]), np.array([-1, -1, 0, 1, 0, 1, -1, -1])
    time, value = np.array([0, 0, 1, 1, 1, 1, 0, 0]), np.array([1, 3, 10, 20, 30, 40, 50, 60], dtype=np.float32)
    tags = [(outer, np.array(["a", "b", "c"], dtype=object)), (inner, np.array(["x", "y"], dtype=object))]
    sequences = build_sequences(tags, time)
    assert list(sequences.names) == ["a|-", "a|x", "a|y", "b|y", "c|-"]
    assert list(sequences.family) == [0, 0, 0, 0, 1]
    profiles = sequences.profiles(value[:, None], np.array([0, 1]))
    means = np.where(profiles.seen, profiles.dense(np.arange(5), np.arange(1))[..., 0], np.nan)
    np.testing.assert_allclose(means, [[2, 20], [2, 20], [2, 20], [np.nan, 40], [50, np.nan]])


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_families_whole_and_spread_every_label(seed):
    rng = np.random.default_rng(seed)
    family = rng.permutation(np.append(np.arange(80), rng.integers(80, size=40)))
    label = np.where(family < 5, 2, family % 2)
    fold = assign_folds(family, label, 5, rng)
    assert len(set(zip(family, fold, strict=True))) == 80
    assert len(set(zip(label, fold, strict=True))) == 15
    assert np.ptp(np.bincount(fold)) <= 6


def test_simulated_counts_are_poisson_with_the_planted_effect():
    clone, zeros = np.arange(20_000), np.zeros(20_000, dtype=int)
    counts, var = simulate_genes(
        zeros, zeros, clone, clone % 2, n_genes=20, n_priming_genes=2, priming=0.7, clone_noise=0
    )
    first, second = counts[0::2].toarray(), counts[1::2].toarray()
    effect = np.log(first.mean(axis=0) / second.mean(axis=0))[var["priming"]]
    np.testing.assert_allclose(effect, np.where(var["primed_fate"][var["priming"]] == 0, 0.7, -0.7), atol=0.04)
    mean = first.mean(axis=0)
    np.testing.assert_allclose(first.var(axis=0), mean + mean**2 * np.expm1(0.2**2), rtol=0.1)
