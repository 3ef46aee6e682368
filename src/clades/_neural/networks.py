"""The paper's Eq. 2: for each group, one network gives the roots of K1 and another gives K2."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._rates.model import Network
from .._types import Floats

LAYERS = ("edge_hidden", "edge_output", "growth_hidden", "growth_output")


def tensor(values: Any, device: torch.device) -> Tensor:
    """A copy in double precision: counts span many orders of magnitude, and the tensors are small."""
    return torch.tensor(np.asarray(values), dtype=torch.float64, device=device)


@dataclass(frozen=True)
class RateNetworks:
    """A batch of groups. Each layer is groups × (inputs + 1) × outputs, with the bias in its last row.

    The inputs of a hidden layer are the states' counts, then the time since barcoding. Methods take those times, and
    cells as groups × times × states.
    """

    graph: Network
    edge_hidden: Tensor
    edge_output: Tensor
    growth_hidden: Tensor
    growth_output: Tensor
    time_factor: Tensor  # groups × 1 × 1: multiplies the time; zero where the networks read only counts
    count_scale: Tensor | None = None  # the same shape: they read asinh(cells / scale), or else layer-normalised cells

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: value.numpy(force=True) for name, value in self._tensors().items()}

    @property
    def layers(self) -> list[Tensor]:
        return [getattr(self, name) for name in LAYERS]

    @property
    def device(self) -> torch.device:
        return self.edge_hidden.device

    def __getitem__(self, groups: np.ndarray) -> RateNetworks:
        return RateNetworks(self.graph, **{name: value[groups] for name, value in self._tensors().items()})

    def __setitem__(self, groups: np.ndarray, other: RateNetworks) -> None:
        for name, value in self._tensors().items():
            value[groups] = getattr(other, name)

    def with_outputs(self, output: Tensor) -> RateNetworks:
        """With both output layers taken from groups × (hidden + 1) × rates."""
        edge, growth = output.tensor_split([self.graph.n_edges], dim=2)
        return replace(self, edge_output=edge.contiguous(), growth_output=growth.contiguous())

    def features(self, elapsed: Floats, cells: Tensor) -> list[Tensor]:
        """What each output layer reads: groups × times × (hidden + 1)."""
        time = self.time_factor * tensor(elapsed, self.device)[:, None]
        seen = _with_ones(torch.cat([scaled(cells, self.count_scale), time], dim=2))
        return [_with_ones(functional.softplus(seen @ layer)) for layer in (self.edge_hidden, self.growth_hidden)]

    def outputs(self, elapsed: Floats, cells: Tensor) -> Tensor:
        """Groups × times × rates, with differentiation as its square root."""
        edge, growth = self.features(elapsed, cells)
        return torch.cat([edge @ self.edge_output, growth @ self.growth_output], dim=2)

    def _tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}


class Equation:
    """The paper's Eq. 1 for torchdiffeq. It is called thousands of times, so all slicing is done beforehand."""

    def __init__(self, networks: RateNetworks) -> None:
        graph, hidden = networks.graph, torch.cat([networks.edge_hidden, networks.growth_hidden], dim=2)
        self._scale, states = networks.count_scale, np.eye(len(graph.states))
        self.parameters = [hidden[:, :-2], hidden[:, -2:-1] * networks.time_factor, hidden[:, -1:]]
        for layer in (networks.edge_output, networks.growth_output):
            self.parameters += [layer[:, :-1], layer[:, -1:]]
        self._reads_time = bool(networks.time_factor.any())
        self.leaves, self._moves = (  # states × edges and edges × states, for each group
            tensor(matrix, networks.device).repeat(len(hidden), 1, 1)
            for matrix in (states[graph.source].T, states[graph.target] - states[graph.source])
        )

    def __call__(self, elapsed: Tensor, cells: Tensor) -> Tensor:
        of_counts, of_time, bias, edge_weight, edge_bias, growth_weight, growth_bias = self.parameters
        bias = bias.addcmul(elapsed, of_time) if self._reads_time else bias
        hidden = bias.baddbmm(scaled(cells, self._scale), of_counts)
        edge, growth = functional.softplus(hidden).chunk(2, dim=2)
        root = edge_bias.baddbmm(edge, edge_weight)
        flows = cells.bmm(self.leaves) * root * root
        return torch.baddbmm(cells * growth_bias.baddbmm(growth, growth_weight), flows, self._moves)


def scaled(cells: Tensor, count_scale: Tensor | None) -> Tensor:
    """Counts as the networks see them. asinh is a logarithm that is also defined at and just below zero."""
    return functional.layer_norm(cells, cells.shape[-1:]) if count_scale is None else torch.asinh(cells / count_scale)


def as_rates(graph: Network, outputs: Floats) -> Floats:
    return np.where(np.arange(graph.n_rates) < graph.n_edges, outputs * outputs, outputs)


def _with_ones(values: Tensor) -> Tensor:
    return functional.pad(values, (0, 1), value=1)
