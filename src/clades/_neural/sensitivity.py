"""How the counts at the sampled times depend on the output layers.

Backpropagation through the solver gives one row of this Jacobian for each pass. The adjoint equation is linear once
the trajectory is known, so here all rows are carried back together, by a product of small matrices.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._types import Floats, Ints
from .networks import Equation, RateNetworks, tensor


def jacobian(networks: RateNetworks, cells: Tensor, elapsed: Floats, sampled: Ints) -> Tensor:
    """Groups × rates × (hidden + 1) × (sampled times, states), along ``cells`` (groups × knots × states)."""
    equation, (n_groups, n_knots, n_states) = Equation(networks), cells.shape
    slopes = _state_slopes(equation, tensor(elapsed, cells.device)[:, None], cells)
    steps = _exponential(tensor(np.diff(elapsed), cells.device)[:, None, None] * (slopes[:, 1:] + slopes[:, :-1]) / 2)

    # How one more cell in each state, at each knot, changes each later count.
    reach = cells.new_zeros(n_knots, n_groups, n_states, len(sampled), n_states)
    reach[sampled, :, :, np.arange(len(sampled))] = tensor(np.eye(n_states), cells.device)
    reach = reach.flatten(3)
    for knot in reversed(range(n_knots - 1)):
        reach[knot].baddbmm_(steps[:, knot], reach[knot + 1])
    reach *= tensor(_simpson(elapsed, sampled).repeat(n_states, axis=1), cells.device)[:, None, None]
    reach = reach.permute(1, 2, 0, 3)

    graph, (edge, growth) = networks.graph, networks.features(elapsed, cells)
    flow = 2 * (edge @ networks.edge_output) * (cells @ equation.leaves)
    of_edges = (flow.mT[:, :, None] * edge.mT[:, None]) @ (reach[:, graph.target] - reach[:, graph.source])
    return torch.cat([of_edges, (cells.mT[:, :, None] * growth.mT[:, None]) @ reach], dim=1)


def _state_slopes(equation: Equation, elapsed: Tensor, cells: Tensor) -> Tensor:
    """Groups × knots × states × states: the effect of the first state on the second's change, through the rates too."""
    with torch.enable_grad():
        cells = cells.detach().requires_grad_()
        changes = equation(elapsed, cells).sum(dim=(0, 1))
        return torch.stack([torch.autograd.grad(change, cells, retain_graph=True)[0] for change in changes], dim=3)


def _exponential(matrices: Tensor) -> Tensor:
    return torch.linalg.matrix_exp(matrices.nan_to_num(0, 0, 0).contiguous())


def _simpson(knots: Floats, sampled: Ints) -> Floats:
    """Knots × sampled times: weights that integrate from the first knot to each time."""
    weights = np.zeros((len(knots), len(sampled)))
    for first in range(0, len(knots) - 1, 2):
        weights[first : first + 3] += np.outer([1, 4, 1], sampled > first) * (knots[first + 2] - knots[first]) / 6
    return weights
