"""Label columns for arrays that are flattened into long tables."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .. import _store
from .._rates.model import Network
from .._types import Data, Floats

DUST = 1e-6


def grid(*axes: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """One row for each cell of an array, in the order of ``ravel``. Each axis gives one label column or several."""
    index = np.indices([len(next(iter(axis.values()))) for axis in axes]).reshape(len(axes), -1)
    return pd.DataFrame(
        {name: labels[rows] for axis, rows in zip(axes, index, strict=True) for name, labels in axis.items()}
    )


def swept(shares: Floats) -> Floats:
    """Shares without the likes of 1e-126, which stand for none."""
    return np.where(shares < DUST, 0, shares)


def with_unit(adata: Data, table: pd.DataFrame) -> pd.DataFrame:
    """A table of rates with their ``unit``, where the unit of time is known."""
    unit = _store.time_unit(adata)
    return table if unit is None else table.assign(unit=f"per {unit}")


def rate_columns(network: Network) -> dict[str, np.ndarray]:
    """The axis of a vector of rates."""
    return {"source": network.states[network.rate_source], "target": network.states[network.rate_target]}
