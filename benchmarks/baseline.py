"""The CLADES paper's recipe, written plainly: the yardstick for speed and accuracy.

All groups are one batch that dopri5 integrates at a tolerance of 1e-4, and AdamW follows the Poisson likelihood and
the six penalties of Eq. 5 for 1,500 epochs, on one thread.

    python benchmarks/baseline.py cord_blood constant [epochs]
"""

import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from common import DATA, PROGENITORS, SCALE, TERMINAL
from torch.nn import functional
from torchdiffeq import odeint

EPOCHS = 1500
LEARNING_RATE = {"constant": 5e-2, "dynamic": 1e-3}
HALVE_AT = [200, 400, 600, 800, 1000]
WEIGHTS = (1.0, 0.5, 0.5, 0.5, 0.1, 1.0)  # λ0 to λ5
MAX_RATE = 6.0
HIDDEN = 32

# The authors' own code, on one core of the kind of machine that the benchmarks page describes.
AUTHORS_SECONDS = {
    ("cord_blood", "constant"): 109,
    ("cord_blood", "dynamic"): 167,
    ("mouse", "constant"): 134,
    ("mouse", "dynamic"): 187,
}


class Rates(torch.nn.Module):
    """Gives K1 by edge and K2 by state from the cells; all three are groups × 1 × edges or states."""

    def __init__(self, adjacency):
        super().__init__()
        source, target = adjacency.nonzero().T
        self.n_states, self.n_edges = len(adjacency), len(source)
        self.leaves, self.enters = torch.eye(self.n_states)[source].T, torch.eye(self.n_states)[target]
        self.moves = self.enters - self.leaves.T

    def matrices(self, counts):
        """Times × groups × source × target, with K2 on the diagonal, from times × groups × states."""
        rates = map(self, counts[:, :, None])
        return torch.stack([(self.leaves * k1) @ self.enters + torch.diag_embed(k2[:, 0]) for k1, k2 in rates])


class ConstantRates(Rates):
    """K1 and K2 are the parameters."""

    def __init__(self, n_groups, adjacency):
        super().__init__(adjacency)
        bound = 0.5 / self.n_states**0.5  # the authors' code halves torch's Kaiming-uniform start for a linear layer
        self.root_k1 = torch.nn.Parameter(torch.empty(n_groups, 1, self.n_edges).uniform_(-bound, bound))
        self.k2 = torch.nn.Parameter(torch.empty(n_groups, 1, self.n_states).uniform_(-bound, bound))

    def forward(self, cells):
        return self.root_k1.square(), self.k2

    def equation(self):
        k1, k2 = self(None)
        generator = (self.leaves * k1) @ self.moves + torch.diag_embed(k2[:, 0])
        return lambda _, cells: cells.bmm(generator)


class DynamicRates(Rates):
    """Each group has two small networks, which give K1 and K2 from its present, layer-normalised counts."""

    def __init__(self, n_groups, adjacency):
        super().__init__(adjacency)
        self.norm = torch.nn.LayerNorm(self.n_states)
        shapes = [(self.n_states, HIDDEN), (HIDDEN, self.n_edges), (self.n_states, HIDDEN), (HIDDEN, self.n_states)]
        layers = (torch.nn.Parameter(0.005 * torch.randn(n_groups, *shape)) for shape in shapes)
        self.k1_in, self.k1_out, self.k2_in, self.k2_out = layers

    def forward(self, cells):
        seen = self.norm(cells)
        root_k1 = functional.softplus(seen.bmm(self.k1_in)).bmm(self.k1_out)
        return root_k1 * root_k1, functional.softplus(seen.bmm(self.k2_in)).bmm(self.k2_out)

    def equation(self):
        leaves, moves = (matrix.repeat(len(self.k1_in), 1, 1) for matrix in (self.leaves, self.moves))

        def change(_, cells):
            k1, k2 = self(cells)
            return torch.baddbmm(cells * k2, cells.bmm(leaves) * k1, moves)

        return change


def solve(model, start, times):
    """Times × groups × states, from the cells at the first of ``times``."""
    settings = {"method": "dopri5", "rtol": 1e-4, "atol": 1e-4, "options": {"dtype": torch.float32}}
    return odeint(model.equation(), start[:, None], times, **settings)[:, :, 0]


def penalties(model, observed, predicted, terminal, progenitors, background):
    """The six terms of Eq. 5, unweighted. Counts are times × groups × states, with day 0."""
    constant = isinstance(model, ConstantRates)
    inputs = observed.sum(dim=0, keepdim=True) if constant else observed
    rates = model.matrices(inputs)
    k2 = rates.diagonal(dim1=2, dim2=3)
    # As in the authors' code, a state with under half a cell has no say in the mean or in the sign of the rates.
    active = rates * (predicted >= 0.5)[..., None]
    share = observed[:, :-1].sum(dim=(0, 2)) / observed[:, :-1].sum()
    apart = (active[:, :-1] * share[:, None, None]).sum(dim=1) - active[:, -1]
    return (
        (rates - MAX_RATE).relu().sum(),
        (k2 * terminal).relu().sum(),
        torch.linalg.vector_norm(rates * (inputs == 0)[..., None]),
        apart.abs().sum() * background,
        torch.linalg.vector_norm((-active).relu()),
        (-k2 * progenitors).relu().sum(),
    )


@dataclass
class Fit:
    """A trained model, and the seconds that training took."""

    seconds: float
    model: Rates
    start: torch.Tensor

    @torch.no_grad()
    def counts(self, times):
        """Groups × times × states, in cells in the culture."""
        grid, place = np.unique(np.append(0.0, times), return_inverse=True)
        return solve(self.model, self.start, tensor(grid))[place[1:]].transpose(0, 1).numpy().astype(float)

    @torch.no_grad()
    def rates(self, times):
        """Groups × times × source × target, with net growth on the diagonal."""
        return self.model.matrices(tensor(self.counts(times)).transpose(0, 1)).transpose(0, 1).numpy().astype(float)


def fit(
    counts, scale, founders, adjacency, times, terminal, progenitors, *, mode, background=True, epochs=EPOCHS, seed=0
):
    """Train ``mode`` "constant" or "dynamic".

    counts       groups × times × states, in cells in the culture; with ``background``, the last group is all cells
    scale        by time: cells in the culture for each sequenced cell
    founders     cells at day 0: by group, all in the first state, or groups × states
    adjacency    source × target
    terminal, progenitors   true or false by state
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    start = tensor(founders if np.ndim(founders) == 2 else np.outer(founders, np.eye(len(adjacency))[0]))
    observed = torch.cat([start[None], tensor(counts).transpose(0, 1)])
    times, scale = tensor([0, *times]), tensor(scale)[:, None, None]
    terminal, progenitors = tensor(terminal), tensor(progenitors)
    model = {"constant": ConstantRates, "dynamic": DynamicRates}[mode](len(start), tensor(adjacency).fill_diagonal_(0))
    optimiser = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE[mode])
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, HALVE_AT, gamma=0.5)

    began = time.perf_counter()
    for _ in range(epochs):
        optimiser.zero_grad()
        predicted = solve(model, start, times)
        # The solver's error can take an empty state just below zero, where the logarithm is undefined.
        expected = predicted[1:].clamp(min=0) / scale
        misfit = functional.poisson_nll_loss(expected, observed[1:] / scale, log_input=False, reduction="none")
        terms = penalties(model, observed, predicted, terminal, progenitors, background)
        loss = misfit.sum(dim=0).mean() + sum(weight * term for weight, term in zip(WEIGHTS, terms, strict=True))
        loss.backward()
        optimiser.step()
        schedule.step()
    return Fit(time.perf_counter() - began, model, start)


def load_tables(name):
    """The authors' input for "cord_blood" or "mouse": the names of the states, and the arguments of ``fit``."""
    folder = DATA / "clades_tables" / name
    graph = pd.read_csv(folder / "graph_table.csv", index_col=0)
    counts = np.loadtxt(folder / "kinetics_array_correction_factor.txt")
    return list(graph.index), {
        "counts": counts.reshape(len(counts), -1, len(graph)),
        "scale": np.array(list(SCALE[name].values())),
        "founders": pd.read_csv(folder / "initial_condition.csv")["leiden"].to_numpy(),
        "adjacency": graph.to_numpy(),
        "times": np.array(list(SCALE[name]), dtype=float),
        "terminal": graph.index.isin(TERMINAL[name]),
        "progenitors": graph.index.isin(PROGENITORS[name]),
    }


def tensor(values):
    return torch.tensor(np.asarray(values, dtype=np.float32))


def main(name="cord_blood", mode="constant", epochs=EPOCHS):
    inputs = load_tables(name)[1]
    result = fit(**inputs, mode=mode, epochs=int(epochs))
    error = np.abs(result.counts(inputs["times"]) - inputs["counts"]).sum(axis=(0, 2))
    recovery = 100 * (1 - error / inputs["counts"].sum(axis=(0, 2)))
    print(
        f"{name}, {mode}, {epochs} epochs: {result.seconds:.1f} s (the authors' code: {AUTHORS_SECONDS[name, mode]} s)"
    )
    print(f"Recovery of the training counts by time: {recovery.round(1)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
