"""The likelihood of single clones, against closed forms, its plain form, a simulator and finite differences."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixture import plain
from rate_experiments import cells, prepared
from scipy import sparse, stats

from clades import _store
from clades._branching import every_cell
from clades._branching.process import process
from clades._branching.sampling import Schedule, SeenLines
from clades._clones.lineage import Arms
from clades._mixture import lattice
from clades._mixture.course import plan
from clades._mixture.likelihood import solve, tabulate
from clades._mixture.patterns import NO_CELL, Patterns, thin
from clades._mixture.posterior import Clones, Detail, Posterior
from clades._mixture.results import problem_of
from clades._mixture.space import Freedom, Rates, Space
from clades._rates.model import Network, RateCurves
from clades._rates.options import FitOptions
from clades._store.experiments import read_experiment

TIMES, SEQUENCED, KEPT = np.array([1.0, 2.5]), np.array([0.3, 0.2]), np.array([0.5, 0.8])
FORK = Network(np.array(["a", "b", "c"], dtype=object), np.array([0, 0, 1]), np.array([1, 2, 2]))
FORK_RATES = (np.array([0.5, 0.2, 0.7]), np.array([0.9, 0.5, -0.2]), np.array([0.2, 0.1, 0.3]))  # edges, growth, death
ZERO = np.zeros(1, dtype=np.int64)


def tables(network, edges, growth, death, step=0.02, times=TIMES, sequenced=SEQUENCED, kept=KEPT):
    course = plan(network, ZERO, 0.0, times, np.zeros(1), step)
    values = np.concatenate([edges, growth, death])[None, None, None]
    rates = Rates(values, np.zeros((1, 1, 2)), np.ones((1, 1, 1)), np.ones((1, 1)))
    by_state = np.array([sequenced, kept])[:, None, :, None] * np.ones(len(network.states))
    return course, tabulate(course, rates, by_state, ZERO, ZERO)


def chances(patterns, network, *rates, kept_share=1.0, **design):
    """Of lists of (time index, state)."""
    course, table = tables(network, *rates, **design)
    codes = np.full((len(patterns), max(map(len, patterns))), NO_CELL)
    for row, pattern in zip(codes, patterns, strict=True):
        row[: len(pattern)] = sorted((time * len(network.states) + state for time, state in pattern), reverse=True)
    listed = Patterns(codes, np.full(len(codes), kept_share), ZERO.repeat(len(codes)), sparse.eye_array(len(codes)))
    return solve(course, lattice.of_patterns(course, listed, 800), table, 1, None).chances[:, 0]


@pytest.mark.parametrize(("division", "death"), [(1.0, 0.0), (0.8, 0.3), (0.5, 0.5), (0.1, 0.6)])
def test_one_state_has_kendalls_geometric_law(division, death):
    alone, time, share = Network(np.array(["a"], dtype=object), ZERO[:0], ZERO[:0]), 3.0, 0.2
    lived = time if division == death else np.expm1((division - death) * time) / (division - death)
    mean, clump = share * np.exp((division - death) * time), share * division * lived
    design = {"step": 1.0, "times": np.array([time]), "sequenced": [share], "kept": [0.0]}
    rates, sizes = (np.zeros(0), [division - death], [death]), np.arange(1, 9)
    found = chances([[(0, 0)] * n for n in sizes], alone, *rates, **design)
    np.testing.assert_allclose(found, mean / (1 + clump) ** 2 * (clump / (1 + clump)) ** (sizes - 1), rtol=1e-12)
    course, table = tables(alone, *rates, **design)
    for smallest in (1, 2, 5):
        seen = solve(course, lattice.of_filter(course, 1, smallest), table, 1, None).chances.item()
        assert seen == pytest.approx(mean / (1 + clump) * (clump / (1 + clump)) ** (smallest - 1), rel=1e-10)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_any_graph_and_pattern_agree_with_the_plain_form(seed):
    rng = np.random.default_rng(seed)
    moves = rng.uniform(0.1, 1, (3, 3)) * ((rng.random((3, 3)) < 0.4) | np.eye(3, k=1, dtype=bool)) * (1 - np.eye(3))
    network, (division, death) = Network(FORK.states, *np.nonzero(moves)), rng.uniform(0, 1, (2, 3))
    patterns = [
        list(zip(rng.integers(2, size=n).tolist(), rng.integers(3, size=n).tolist(), strict=True)) for n in (1, 3, 4)
    ]
    found = chances(patterns, network, moves[moves > 0], division - death, death, step=0.01)
    expected = [plain.chance(pattern, moves, division, death, TIMES, SEQUENCED, KEPT, 25) for pattern in patterns]
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def simulated(method, n=200_000):
    edges, growth, death = FORK_RATES
    events = process(FORK, RateCurves(np.zeros(1), np.append(edges, growth)[None]), 0.0, TIMES, death)
    schedule, rng = (
        Schedule.of(TIMES, *(np.outer(x, np.ones(3)) for x in (SEQUENCED, KEPT)), True),
        np.random.default_rng(0),
    )
    if method == "every cell":
        return every_cell.follow(events, schedule, 0, np.ones(n), 1, rng).reshape(n, -1)
    return SeenLines(events, schedule).sample(ZERO.repeat(n), rng).reshape(n, -1)


@pytest.mark.parametrize("method", ["every cell", "seen lines"])
def test_simulated_clones_have_the_computed_chances(method):
    counts = simulated(method)
    rows, observed = zip(*Counter(map(tuple, counts[counts.any(axis=1)])).most_common(60), strict=True)
    patterns = [[divmod(cell, 3) for cell in np.repeat(np.arange(6), row)] for row in rows]
    expected = len(counts) * chances(patterns, FORK, *FORK_RATES, step=0.1)
    assert stats.chi2.sf(((observed - expected) ** 2 / expected).sum(), 60) > 0.001


def test_thinned_clones_have_the_chances_of_a_shallower_experiment():
    counts = simulated("every cell")
    seen = sparse.csr_array(counts[counts.any(axis=1)])
    patterns = thin(seen, ZERO.repeat(seen.shape[0]), 3, 2, 1, np.random.default_rng(0))
    rows = np.flatnonzero(np.isclose(patterns.kept, 0.5))
    listed = [[divmod(cell, 3) for cell in row] for row in patterns.cells[rows]]
    # The last mark has the density 2 G / q, and a level spans a factor of √2 in q.
    expected = len(counts) * 2 * np.log(2**0.5) * chances(listed, FORK, *FORK_RATES, kept_share=0.5, step=0.1)
    observed = patterns.of_clones.sum(axis=0)[rows]
    assert stats.chi2.sf(((observed - expected) ** 2 / expected).sum(), len(rows)) > 0.001


def problem(design):
    tables = [cells(n_clones=60, rng=i, type=group, mouse=mouse) for i, (group, mouse) in enumerate(["ax", "ay", "bx"])]
    scale = None if design == "no scale" else {2: 4, 4: 8, 6: 16}
    adata = prepared(*tables, scale=scale, sample_key="mouse")
    options = FitOptions(likelihood="clones", initial="fit" if design == "no scale" else "root")
    experiment = read_experiment(adata, _store.lineage(adata), "type", options, 400 if design == "groups" else None)
    made = problem_of(experiment)
    if design == "groups":
        return replace(made, group=experiment.clone_group, n_groups=2)
    if design == "arms":
        arms = Arms("arm", 2.0, np.array(["early", "late"], dtype=object), np.array([0.3, 0.6]))
        return replace(
            made, data=replace(made.data, arms=arms, library_arm=(made.data.library_time // 2 - 2).astype(int))
        )
    return made


@pytest.mark.parametrize("design", ["no scale", "groups", "arms"])
def test_the_gradient_matches_finite_differences(design):
    made, rng = problem(design), np.random.default_rng(0)
    space, clones = Space(made, Freedom()), Clones.thinned(made, Detail(4, 2, 1.0), rng)
    prior = space.prior(4)
    point = 0.4 * rng.standard_normal(len(prior.flat())) * np.sqrt(prior.flat())

    def at(point):
        return Posterior(space, clones, prior.like(point)).value_and_gradient()

    for part in prior.like(np.arange(len(point))):
        step = np.zeros(len(point))
        step[part.ravel()] = 1e-6 * rng.standard_normal(part.size)
        assert at(point)[1] @ step == pytest.approx((at(point + step)[0] - at(point - step)[0]) / 2, rel=1e-5)


def test_the_patterns_own_gradients_sum_to_that_of_the_likelihood():
    made, rng = replace(problem("groups"), handling=problem("plain").handling), np.random.default_rng(1)
    space, clones = Space(made, Freedom()), Clones.thinned(made, Detail(4, 2, 1.0), rng)
    prior = space.prior(2)
    point, step = rng.standard_normal((2, len(prior.flat()))) * [[0.1], [1e-6]]

    def value(point):
        posterior = Posterior(space, clones, prior.like(point))
        return clones.log_likelihoods(posterior.rates, *posterior.sampling).sum()

    scores = Posterior(space, clones, prior.like(point)).scores(clones.patterns, clones.apart)
    gradient = scores.summed(clones.counts[None], 2)[0]
    assert gradient @ step == pytest.approx((value(point + step) - value(point - step)) / 2, rel=1e-5)
