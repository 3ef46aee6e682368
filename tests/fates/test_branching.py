"""The simulator and the exact answers, against closed forms and each other."""

import numpy as np
import pytest
from scipy import linalg, stats

from clades._branching import backward, gillespie
from clades._branching.process import process
from clades._branching.sampling import sample_clones
from clades._branching.study import _interval
from clades._rates.model import Network, RateCurves


def network(n_states, *edges):
    source, target = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    return Network(np.array(list("abcdefgh"[:n_states]), dtype=object), source, target)


def constant(*rates):
    return RateCurves(np.zeros(1), np.array([rates], dtype=float))


def trials(events, n, seed=0, **options):
    return gillespie.run(events, np.zeros(n, dtype=int), np.random.default_rng(seed), **options)


def assert_mean(values, expected, sigmas=4.5):
    error = values.std(axis=0) / np.sqrt(len(values))
    assert (np.abs(values.mean(axis=0) - expected) <= sigmas * error + 5 / len(values)).all()


def random_model(seed):
    """Five states, with a fan of edges, a loop, varying rates that change sign, and extra death."""
    rng = np.random.default_rng(seed)
    net = network(5, (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 2), (2, 3))
    values = np.hstack([rng.uniform(-0.1, 0.4, (3, 7)).clip(min=0), rng.uniform(-0.7, 1.6, (3, 5))])
    return net, RateCurves(np.array([0.5, 2.0, 3.5]), values), rng.uniform(0, 0.4, 5)


def test_birth_and_death_follow_kendalls_law():
    birth, death, time = 1.0, 0.6, 3.0
    events = process(network(1), constant(birth - death), 0, np.array([time]), np.array([death]))
    grown = np.exp((birth - death) * time)
    extinct = death * (grown - 1) / (birth * grown - death)
    assert 1 - backward.survival(events)[0] == pytest.approx(extinct, abs=1e-6)
    sizes = trials(events, 40_000, times=np.array([time])).counts.ravel()
    ratio = extinct * birth / death
    assert_mean(sizes[:, None] == np.arange(12), [extinct, *((1 - extinct) * (1 - ratio) * ratio ** np.arange(11))])


def test_realisation_is_the_gamblers_ruin():
    events = process(network(1), constant(0.3), 0, np.array([200.0]), np.array([0.7]))
    assert_mean(trials(events, 20_000, min_cells=5).realised, (1 - 0.7) / (1 - 0.7**5))


def test_first_cell_has_the_divisions_and_arrival_of_a_yule_tree():
    birth, move = 1.0, 0.2
    result = trials(process(network(2, (0, 1)), constant(move, birth, 0), 0, np.array([40.0])), 20_000)
    # The first cell leaves a tree of n leaves, n geometric, in which a leaf's mean depth is 2 (H_n - 1).
    n = np.arange(1, 400)
    chance = stats.geom.pmf(n, move / (birth + move))
    assert_mean(result.divisions[:, 1], chance @ (2 * (np.cumsum(1 / n) - 1)))
    assert_mean(result.arrival[:, 1], chance @ np.cumsum(1 / n) / (birth + move))


def test_a_rising_rate_gives_rayleigh_arrival_times():
    curves = RateCurves(np.array([0.0, 10.0]), np.array([[0.0, 0, 0], [10.0, 0, 0]]))
    arrival = trials(process(network(2, (0, 1)), curves, 0, np.array([10.0])), 20_000).arrival[:, 1]
    assert stats.kstest(arrival, "rayleigh").pvalue > 1e-3


def test_expected_progeny_is_the_matrix_exponential():
    net, curves, death = random_model(0)
    events = process(net, constant(*curves.values[0]), 1, np.array([4.0]), death)
    np.testing.assert_allclose(
        backward.expected_progeny(events), linalg.expm(3 * net.generator(curves.values[0])), 1e-6
    )


@pytest.mark.parametrize("seed", range(4))
def test_trials_agree_with_the_backward_equations(seed):
    net, curves, death = random_model(seed)
    end = np.array([4.0])
    events = process(net, curves, 0, end, death)
    whole, stopped = trials(events, 20_000, times=end, min_cells=4), trials(events, 20_000, 1, min_cells=4)
    assert_mean(whole.counts[:, 0], backward.expected_progeny(events)[0])
    assert_mean(whole.counts[:, 0].any(axis=1), backward.survival(events)[0])
    for result in (whole, stopped):
        assert_mean(result.divisions >= 0, backward.reach(events, np.zeros(1))[0, 0])
    assert_mean(whole.realised * 1.0 - stopped.realised, 0)
    assert_mean(whole.divisions - stopped.divisions, 0)


@pytest.mark.parametrize("seed", range(4))
def test_sampled_clones_are_distributed_as_if_every_cell_were_followed(seed):
    net, curves, death = random_model(seed)
    times, scale = np.array([0.0, 1.5, 4.0]), np.array([3.0, 1.0, 4.0])
    cells = trials(process(net, curves, 0, times, death), 30_000, times=times).counts.astype(int)
    plain = np.random.default_rng(1).binomial(cells, 1 / scale[:, None])
    reduced = sample_clones(net, curves, np.eye(5)[0], 30_000, 0, times, scale, death, rng=2)
    for summary in (lambda x: x, lambda x: x == 0, lambda x: x**2, lambda x: x[:, 1] * x[:, 2].sum(1, keepdims=True)):
        assert_mean(summary(plain) * 1.0 - summary(reduced), 0)


def test_sampling_huge_clones_keeps_the_mean():
    counts = sample_clones(network(1), constant(2.0), np.ones(1), 20_000, 0, np.array([15.0]), np.exp([30.0]) / 5)
    assert_mean(counts.ravel(), 5)
    assert_mean(counts.ravel() == 0, 1 / 6)


def test_exploding_clones_meet_the_limit_without_bias():
    # About 10^13 cells at the end, of which a few ever move on.
    end = np.array([15.0])
    events = process(network(2, (0, 1)), constant(4e-13, 2.0, 0), 0, end)
    result = trials(events, 1500, times=end, max_cells=400)
    assert result.capped.all()
    assert_mean(result.counts[:, 0], backward.expected_progeny(events)[0])
    assert_mean(result.divisions[:, 1] >= 0, backward.reach(events, np.zeros(1))[0, 0, 1])
    assert 50 < result.divisions[result.divisions[:, 1] >= 0, 1].mean() < 60  # twice the growth, for about 14 days


def test_a_capped_state_that_shrinks_is_followed_singly_again():
    curves = RateCurves(np.array([3.0, 3.1]), np.array([[0.3, 3.0, 2.0], [0.3, -3.0, -3.0]]))
    end = np.array([5.6])
    events = process(network(2, (0, 1)), curves, 0, end)
    result = trials(events, 3000, times=end, max_cells=200)
    assert result.capped.mean() > 0.8
    assert_mean(result.counts[:, 0], backward.expected_progeny(events)[0])
    assert_mean(result.counts[:, 0].any(axis=1), backward.survival(events)[0])


def test_absurd_rates_are_refused():
    with pytest.raises(ValueError, match="same unit"):
        process(network(1), constant(1e3), 0, np.array([100.0]))


def test_an_interval_spans_the_draws_and_the_estimate_that_they_are_shifted_from():
    estimate, mean, variance = np.array([[0.5, 0.5, 0.0], [0.5, 0.47, 0.0], [0.02**2, 0.02**2, 0.0]])
    low, high = _interval(estimate, mean, variance, 0.95)
    np.testing.assert_allclose(low, [0.5 - 1.96 * 0.02, 0.5 - 1.96 * np.hypot(0.02, 0.03), 0], atol=1e-3)
    np.testing.assert_allclose(high, [0.5 + 1.96 * 0.02, 0.5 + 1.96 * np.hypot(0.02, 0.03), 0], atol=1e-3)
