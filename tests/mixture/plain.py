"""The likelihood of one clone, written to be read. `_mixture/recursion.py` is the fast form of the same method.

`G[i, m]` is the chance that one cell in state `i` leaves exactly the cells `m`. A pattern has an axis for each of its
different cells, so that its parts are the entries of an array, and joining two daughters' cells is a convolution.
"""

from collections import Counter

import numpy as np
from scipy.linalg import expm
from scipy.signal import convolve


def chance(cells, moves, division, death, times, sequenced, kept, n_steps=200):
    """Of leaving `cells`, a list of (time index, state), from one cell in state 0. `moves` is states × states."""
    kinds = Counter(cells)
    shape = tuple(n + 1 for n in kinds.values()) or (1,)
    nothing = (0,) * len(shape)
    g = np.zeros((len(moves), *shape))
    g[:, *nothing] = 1
    for i in reversed(range(len(times))):
        g *= kept[i]
        g[:, *nothing] += 1 - sequenced[i] - kept[i]
        for axis, (time, state) in enumerate(kinds):
            if time == i:
                g[state, *np.eye(len(shape), dtype=int)[axis]] += sequenced[i]
        step = (times[i] - [0, *times][i]) / n_steps
        half = expm(step / 2 * (moves - np.diag(moves.sum(axis=1))))
        for _ in range(n_steps):
            g = np.tensordot(half, g, axes=1)
            g = np.array([divide_and_die(*own, step) for own in zip(g, division, death, strict=True)])
            g = np.tensordot(half, g, axes=1)
    return g[0].flat[-1] if cells else g[0].flat[0]


def divide_and_die(g, division, death, step):
    """A cell leaves none with chance alpha, and otherwise a geometric number, each of which leaves `g`."""
    lived = np.expm1((division - death) * step) / (division - death) if division != death else step
    alpha, beta = death * lived / (1 + division * lived), division * lived / (1 + division * lived)
    total = np.zeros_like(g)
    for part in np.ndindex(g.shape):  # from small parts to large: total = g + beta × g ∗ total
        total[part] = (g[part] + beta * convolve(g, total, method="direct")[part]) / (1 - beta * g.flat[0])
    result = (1 - alpha) * (1 - beta) * total
    result.flat[0] += alpha
    return result
