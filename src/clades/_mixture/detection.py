"""The cells of clones that were too small to be kept, as a fitted mixture expects them."""

from __future__ import annotations

import numpy as np

from .._types import Floats
from . import lattice
from .likelihood import solve
from .posterior import Posterior


def dropped_cells(posterior: Posterior, by_type: bool = False) -> Floats:
    """Units × types × libraries: the cells that are expected in clones under the smallest size.

    One more chance of sequencing lifts exactly those clones over a size that lie just under it. So the derivative of
    the chance of at least ``j`` cells counts the cells in clones of exactly ``j``.
    """
    clones, problem, rates = posterior.clones, posterior.problem, posterior.rates
    (stop, places), masks = problem.library_places, np.eye(posterior.n_types) if by_type else np.ones((1, 1))
    cells = np.zeros((len(clones.in_unit), len(masks), len(stop)))
    filters = [lattice.of_filter(clones.course, len(cells), size) for size in range(1, problem.smallest)]
    for kind, mask in enumerate(masks[: len(masks) * bool(filters)]):
        tables = clones.tables(rates._replace(weight=rates.weight * mask), *posterior.sampling)
        for batches in filters:
            found = solve(clones.course, batches, tables, posterior.n_types, np.ones(len(cells)))
            by_log = (found.by_dish[:, 0, stop[:, None], places] * posterior.sampling[0]).sum(axis=2)
            cells[:, kind] += by_log * (found.chances.sum(axis=1) * clones.in_unit / posterior.seen)[:, None]
    return cells.clip(min=0) * (clones.sample[:, None] == problem.data.library_sample)[:, None]
