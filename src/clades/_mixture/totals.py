"""The totals of the clones, as one more term of the likelihood.

Thinning keeps little of a giant clone, and no clone at all speaks against giants that the model makes and the data
lack. So each library's cells of each state are also compared with the model's mean, as loosely as the clones' own
spread demands. That mean is the chance of a pattern of one cell, when next to none are kept.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._types import Floats, Ints
from .patterns import Patterns
from .problem import Problem

NEXT_TO_NONE = 1e-12
ERROR = 0.05  # of any total, beyond the spread of the clones
DROPPED_ERROR = 0.5  # of the cells that are put back for clones under the smallest size


@dataclass(frozen=True)
class Totals:
    """One total for each unit and each of its measured libraries and states."""

    patterns: Patterns  # `of_clones` holds the clones' cells
    cells: Floats  # those of dropped clones included
    dispersion: Floats  # the variance over the mean

    @classmethod
    def of(cls, problem: Problem) -> Totals:
        data, (_, sample, unit) = problem.data, problem.units
        counts, (stop, places) = data.matrix[problem.clones].tocoo(), problem.library_places
        is_measured = ((sample[:, None] == data.library_sample)[..., None] & (problem.measured > 0)).reshape(
            len(sample), -1
        )
        own_unit, column = np.nonzero(is_measured)
        number = np.cumsum(is_measured).reshape(is_measured.shape) - 1
        of_clones = sparse.csr_array(
            (counts.data, (counts.row, number[unit[counts.row], counts.col])), (len(unit), len(column))
        )
        cell: Ints = (stop[:, None] * problem.n_dishes * len(data.states) + places).ravel()[column]

        sizes, fewer = of_clones.sum(axis=1), np.arange(1, problem.smallest)
        at_edge, above = sizes == problem.smallest, sizes == problem.smallest + 1
        ratio = np.clip((at_edge.sum() + 5) / (above.sum() + 5), 1, 1 + 3 / problem.smallest)
        dropped = at_edge @ of_clones * (ratio ** (problem.smallest - fewer) @ fewer / problem.smallest)
        cells = of_clones.sum(axis=0) + dropped
        variance = (of_clones**2).sum(axis=0) + dropped + (ERROR * cells) ** 2 + (DROPPED_ERROR * dropped) ** 2
        # A total that happens to lack a large clone would otherwise seem the most exact.
        usual = np.sqrt(((of_clones**2).sum() + 1) / (of_clones.sum() + 1))
        patterns = Patterns(cell[:, None], np.full(len(cell), NEXT_TO_NONE), own_unit, of_clones)
        return cls(patterns, cells, np.maximum((variance + usual) / (cells + 1), usual))

    def term(self, expected: Floats) -> tuple[float, Floats]:
        """Poisson's log likelihood over the dispersion, and its derivatives by the logs of ``expected``."""
        value = self.cells * np.log((expected + 1e-9) / (self.cells + 1e-9)) - expected + self.cells
        return float((value / self.dispersion).sum()), (
            self.cells * expected / (expected + 1e-9) - expected
        ) / self.dispersion
