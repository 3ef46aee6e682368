from dataclasses import replace

import numpy as np
import pytest
import torch

from clades._neural.adamw import backpropagate
from clades._neural.integration import Integrator, knots_for
from clades._neural.loss import Loss
from clades._neural.networks import RateNetworks, tensor
from clades._neural.sensitivity import jacobian
from clades._neural.settings import Settings
from clades._rates.bootstrap import Redraw
from clades._rates.experiment import Experiment
from clades._store.fits import load_fit

CPU = torch.device("cpu")


def parts(adata, settings):
    """The fitted networks, with the loss and the integrator that ``settings`` give."""
    fit, smooth = (load_fit(adata, key)[0] for key in ("default", "smooth"))
    experiment, knots = Experiment.of(fit), fit.curves.knots
    counts = Redraw(experiment.tallies, experiment.estimate)
    loss = Loss(experiment.design, experiment.optima, [counts], knots, settings)
    integrate = Integrator.for_rates(settings, tensor(loss.smooth_cells[:, :1], CPU), fit.network, knots, smooth.curves)
    weights = {name: tensor(array, CPU) for name, array in fit.weights.items() if name != "settings"}
    return RateNetworks(fit.network, **weights), loss, integrate


def test_the_jacobian_matches_finite_differences(fitted):
    networks, loss, integrate = parts(fitted, Settings())
    output = torch.cat([networks.edge_output, networks.growth_output], dim=2)
    found = jacobian(networks, integrate(networks), loss.elapsed, loss.sampled)
    for seed in range(3):
        step = tensor(np.random.default_rng(seed).normal(0, 1e-8, output.shape), CPU)
        after, before = (integrate(networks.with_outputs(output + s), at=loss.sampled) for s in (step, -step))
        expected = (after - before).flatten(1) / 2
        error = torch.einsum("grhc,ghr->gc", found, step) - expected
        assert (error.norm(dim=1) < 0.01 * expected.norm(dim=1)).all()


@pytest.mark.parametrize(
    "changes", [{}, {"loss": "paper"}, {"adjoint": True}, {"adjoint": True, "solver": "dopri5", "rtol": 1e-7}]
)
def test_gradients_of_every_layer_match_finite_differences(fitted, changes):
    networks, loss, integrate = parts(fitted, Settings.read({"optimiser": "adamw"} | changes))
    networks = replace(networks, growth_output=1.1 * networks.growth_output)  # away from the optimum
    for layer in networks.layers:
        layer.requires_grad_()
    backpropagate(networks, loss, integrate)

    @torch.no_grad()
    def value(moved):
        outputs = moved.outputs(loss.probe_elapsed, tensor(loss.probes, CPU)).numpy()
        return loss.of_cells(integrate(moved, at=loss.sampled).numpy()).value + loss.of_outputs(outputs).value

    for name in ("edge_hidden", "edge_output", "growth_hidden", "growth_output"):
        layer = getattr(networks, name)
        step = 1e-6 * layer.grad / layer.grad.norm(dim=(1, 2), keepdim=True)
        after, before = (value(replace(networks, **{name: layer.detach() + s})) for s in (step, -step))
        np.testing.assert_allclose((layer.grad * step).sum(dim=(1, 2)), (after - before) / 2, rtol=0.02)


@pytest.mark.parametrize("times", [[3, 10, 17], [0, 1], [0.01, 0.02, 100], list(range(1, 33))])
def test_knots_hold_the_sampled_times_an_even_number_of_steps_apart(times):
    knots = knots_for(0.0, np.array(times, dtype=float))
    places = np.searchsorted(knots, times)
    assert knots[0] == 0 and (np.diff(knots) > 0).all() and 32 < len(knots) <= 65
    assert list(knots[places]) == times and not (places % 2).any()
