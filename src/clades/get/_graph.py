from __future__ import annotations

import pandas as pd

from .. import _store
from .._rates.model import StateGraph
from .._store import layout
from .._types import Data


def state_graph(adata: Data) -> pd.DataFrame:
    """The edges of the state graph, as ``source`` and ``target``."""
    network = _store.load(adata, layout.STATE_GRAPH, StateGraph).network
    return pd.DataFrame({"source": network.states[network.source], "target": network.states[network.target]})
