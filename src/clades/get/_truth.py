from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching.scenario import Truth
from .._clones.labels import parse_times
from .._rates.model import RateCurves
from .._store import layout
from .._types import Data
from ._described import Order
from ._tidy import grid, rate_columns


def true_rates(adata: Data, times: Any = None) -> pd.DataFrame:
    """The rates that :func:`clades.datasets.simulate` drew the cells from, at ``times`` (by default the sampled ones).

    Columns: ``group`` (the clone type), ``time``, ``source``, ``target``, ``rate``, and ``arm`` for a split
    culture, as in :func:`clades.get.rates`.
    """
    truth = _store.load(adata, layout.TRUTH, Truth)
    times = truth.times if times is None else parse_times(times)
    axes: list[dict[str, Any]] = [{"group": truth.groups}, {"time": times}, rate_columns(truth.network)]
    first, *in_arms = RateCurves(truth.curves.knots, truth.by_dish).at(times)
    if truth.arms is None:
        table = grid(*axes).assign(rate=first.ravel())
    else:
        table = grid({"arm": truth.arms}, *axes)
        table.insert(0, "group", table.pop("group"))
        table["rate"] = np.where((times > truth.split_time)[:, None], in_arms, first).ravel()
    return Order.of_states(adata, truth.network.states).rows(table, "arm group time source target")
