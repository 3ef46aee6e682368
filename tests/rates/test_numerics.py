import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rate_experiments import cells, prepared
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import minimize

import clades as cl
from clades._rates.bootstrap import Refitter
from clades._rates.fitting import starting_point
from clades._rates.linalg import invert
from clades._rates.linearised import Objective
from clades._rates.model import Network, RateCurves
from clades._rates.objective import Penalties, PenaltyWeights
from clades._rates.options import FitOptions
from clades._rates.prior import Prior, centre
from clades._rates.propagate import trajectories
from clades._rates.resampling import resample_clones
from clades._rates.strengths import first_guess, reestimate
from clades._store import lineage
from clades._store.experiments import read_experiment

TIMES = np.array([0.0, 0.7, 3.0, 9.0])


def random_network(rng):
    n = int(rng.integers(2, 7))
    source, target = np.nonzero((rng.random((n, n)) < 0.4) & ~np.eye(n, dtype=bool))
    return Network(np.arange(n).astype(str).astype(object), source, target)


def random_rates(rng, network, n_knots):
    return np.hstack(
        [rng.uniform(0, 2, (n_knots, network.n_edges)), rng.uniform(-1, 1.5, (n_knots, len(network.states)))]
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_constant_rates_match_the_matrix_exponential(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    rates, start = random_rates(rng, network, 1), rng.random(len(network.states))
    exact = np.array([start @ expm(network.generator(rates[0]) * t) for t in TIMES])
    found = trajectories(network, RateCurves(np.zeros(1), rates), start, 0, TIMES)
    assert (np.abs(found - exact).sum(axis=1) <= 1e-7 * exact.sum(axis=1)).all()


@pytest.mark.parametrize("seed", range(4))
def test_varying_rates_match_an_ode_solver(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    curves, start = (
        RateCurves(np.array([1.0, 2.0, 6.0]), random_rates(rng, network, 3)),
        rng.random(len(network.states)),
    )

    def change(t, x):
        return x @ network.generator(curves.at(np.array([t]))[0])

    exact = solve_ivp(change, (0, 9), start, "DOP853", TIMES, rtol=1e-11, atol=1e-12).y.T
    np.testing.assert_allclose(
        trajectories(network, curves, start, 0, TIMES), exact, atol=1e-7 * exact.max(), rtol=1e-6
    )


def experiment(scaled=True, **options):
    tables = [cells(n_clones=40, rng=i, type=group, mouse=mouse) for i, (group, mouse) in enumerate(["ax", "ay", "bx"])]
    adata = prepared(*tables, sample_key="mouse", **({} if scaled else {"scale": None}))
    cl.pp.state_graph(adata, edges=cl.get.state_graph(adata), terminal=["Neu", "Ery"], progenitors="GMP")
    return read_experiment(adata, lineage(adata), "type", FitOptions(**options))


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize(("mode", "initial"), [("constant", "root"), ("smooth", "fit"), ("smooth", "first_time")])
def test_gradient_matches_finite_differences(scaled, mode, initial):
    made = experiment(scaled, mode=mode, initial=initial, penalties=PenaltyWeights(3, 2, 4, 5, 1, 2, max_rate=0.8))
    design, tally = made.design, made.tallies[0]
    background = RateCurves(design.knots, np.full((len(design.knots), design.network.n_rates), 0.2))
    objective, rng = Objective.of(design, tally, background, 2.0), np.random.default_rng(0)
    theta = starting_point(design, tally) + rng.normal(0, 0.3, (2, design.size))
    for direction in rng.normal(size=(5, *theta.shape)):
        slope = (objective(theta + 1e-5 * direction).value - objective(theta - 1e-5 * direction).value).sum() / 2e-5
        assert slope == pytest.approx(np.vdot(objective(theta).gradient, direction), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("too_fast", 1),
        ("terminal_growth", 7),
        ("empty_state", 5),
        ("background", 14),
        ("death", 4),
        ("progenitor_death", 4),
    ],
)
@pytest.mark.parametrize("unit", [1, 0.05])
def test_each_penalty_is_that_of_equation_five(name, value, unit):
    off = dict.fromkeys(["too_fast", "terminal_growth", "death", "progenitor_death"], 0)
    growth, terminal, progenitor, empty = np.array([[0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 1, 0]], dtype=bool)
    weights = PenaltyWeights.read(off | {"max_rate": 6, name: 2}).in_units_of(unit, interval=1)
    penalties = Penalties(weights, growth, terminal, progenitor, empty[None, None], np.ones(1), np.zeros((1, 3)), unit)
    assert penalties(np.array([[[3.0, -4.0, 7.0]]])).value == pytest.approx(2 * value, abs=0.03)


def test_solver_reaches_the_optimum_of_a_general_minimiser():
    made = experiment(mode="constant")
    design, tally, optimum = made.design, made.tallies[0], made.optima[0]
    objective, prior = (
        Objective.of(design, tally, None, optimum.strengths.dispersion),
        Prior(design, optimum.strengths, 2),
    )

    def total(flat):
        theta = flat.reshape(2, -1)
        point, offsets = objective(theta), theta - centre(design, tally)
        return point.value.sum() + np.vdot(offsets, prior.pull(offsets)) / 2, (
            point.gradient + prior.pull(offsets)
        ).ravel()

    best = minimize(total, optimum.theta.ravel(), jac=True, method="BFGS")
    assert total(optimum.theta.ravel())[0] < best.fun + 0.02


def test_prior_is_the_joint_gaussian_and_counts_what_the_data_determine():
    design, rng = experiment().design, np.random.default_rng(0)
    prior = Prior(design, first_guess(design), 3)
    own, common = ((prior.basis * v) @ prior.basis.T for v in (prior.strengths.own, prior.strengths.common))
    joint, offsets = np.kron(np.eye(3), own) + np.kron(np.ones((3, 3)), common), prior.draw(rng)
    np.testing.assert_allclose(
        prior.pull(offsets).ravel(), np.linalg.solve(joint, offsets.ravel()), rtol=1e-5, atol=1e-7
    )
    roots = rng.normal(size=(3, 9, design.size))
    curvature = roots.mT @ roots
    whole = np.einsum("gh,gij->gihj", np.eye(3), curvature).reshape(joint.shape)
    exact = np.trace(np.linalg.solve(whole + np.linalg.inv(joint), whole))
    assert reestimate(design, prior, offsets, curvature)[1] == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("size", [1, 7, 33, 150])
def test_inverses_hold_whatever_the_scale_of_the_parameters(size):
    rng = np.random.default_rng(size)
    roots, scale = rng.normal(size=(3, size, 2 * size)), 10 ** rng.uniform(-4, 4, size)
    matrices, scales = roots @ roots.mT, np.outer(scale, scale)
    np.testing.assert_allclose(invert(matrices * scales) * scales, np.linalg.inv(matrices), atol=1e-10)


def test_a_singular_matrix_gets_its_pseudoinverse():
    matrices = np.array([np.diag([2.0, 0, 4]), np.eye(3)])
    np.testing.assert_allclose(invert(matrices), [np.diag([0.5, 0, 0.25]), np.eye(3)])


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("background", [0, 2])
def test_replicates_side_by_side_equal_those_fitted_alone(scaled, background):
    made = experiment(scaled, mode="constant", penalties=PenaltyWeights(background=background))
    groups, everyone = made.optima
    refit = Refitter(made.design, groups, made.curves_of(everyone))
    tallies = [resample_clones(made, np.random.default_rng(seed))[0] for seed in range(6)]
    alone = [refit([tally], [np.random.default_rng(i)])[0] for i, tally in enumerate(tallies)]
    np.testing.assert_allclose(refit(tallies, [np.random.default_rng(i) for i in range(6)]), alone, atol=1e-3)
    assert np.std(alone, axis=0).mean() > 0.02
