"""How likely each cell is to follow each of a model's types."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._matrices import batches
from .._rates.means import median_cells
from .._rates.model import Model
from .._types import Bools, Floats, Ints


@dataclass(frozen=True)
class TypedCells:
    """Cells in the terms of a fit. Codes are -1 where missing."""

    state: Ints
    time: Ints
    arm: Ints  # -1 up to the split
    groups: Floats  # cells × the fit's groups: probabilities
    kinds: Floats  # cells × the types that groups share: probabilities where `is_known`, else odds beyond the model's
    is_known: Bools
    kind: Ints  # by type of the model: the shared type that it is

    def pools(self, model: Model, times: Floats, chosen: Bools) -> Iterator[tuple[int, int, Ints, Floats]]:
        """The ``chosen`` cells in pieces of one time and state: that time and state, the cells, and cells × types."""
        expected = median_cells(model, times)
        pair = model.group * self.kinds.shape[1] + self.kind
        rows = np.flatnonzero(chosen & (self.state >= 0))
        places = pd.Series(rows).groupby([self.time[rows], self.state[rows]]).indices
        for (time, state), members in places.items():
            share = expected[:, time, state]
            share = share / model.by_group(share, axis=0)[model.group] + 1e-30
            within_kind = share / np.bincount(pair, share)[pair]
            for some in batches(rows[members], len(share)):
                odds = (self.kinds[some][:, self.kind] + 1e-30) * np.where(
                    self.is_known[some, None], within_kind, share
                )
                yield time, state, some, odds * (self.groups[some] / model.by_group(odds, axis=1))[:, model.group]
