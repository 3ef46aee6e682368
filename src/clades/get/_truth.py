from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._branching.scenario import Truth
from .._clones.labels import parse_times
from .._store import layout
from .._types import Data


def true_rates(adata: Data, times: Any = None) -> pd.DataFrame:
    """The rates that :func:`clades.datasets.simulate` drew the cells from, at ``times`` (by default the sampled ones).

    Columns: ``group`` (the clone type), ``time``, ``source``, ``target``, ``rate``, as in :func:`clades.get.rates`.
    """
    truth = _store.load(adata, layout.TRUTH, Truth)
    times = truth.times if times is None else parse_times(times)
    rates, network = truth.curves.at(times), truth.network
    group, time, rate = np.indices(rates.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "group": truth.groups[group],
            "time": times[time],
            "source": network.states[network.rate_source[rate]],
            "target": network.states[network.rate_target[rate]],
            "rate": rates.ravel(),
        }
    )
