from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _store
from .._checks import one_of, positions
from .._clones import bias
from .._clones.fate_counts import fate_counts
from .._docs import documented
from .._store import layout
from .._types import Data


@documented
def fate_bias(
    adata: Data,
    *,
    fates: Any = None,
    time: Any = None,
    alternative: Literal["greater", "less", "two-sided"] = "greater",
    key_added: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Test each clone for having more cells of a fate than chance would give it.

    A clone is compared with as many cells drawn from the barcoded cells of the same times and sample. The test is
    exact; at one time it is Fisher's. It shows that a clone's cells are alike, not that its founder was committed.

    Parameters
    ----------
    %(after_setup)s
    fates
        One state or several. By default all that have cells at ``time``.
    time
        One sampled time or several. By default all.
    alternative
        Whether to look for more cells of the fate than expected, fewer, or either.
    key_added
        The name under which the result is stored.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["fate_bias"]``; see :func:`clades.get.fate_bias`.
    """
    one_of("alternative", alternative, bias.ALTERNATIVES)
    counts = fate_counts(_store.lineage(adata), None if time is None else _store.read_times(adata, time))
    tested = np.arange(len(counts.states)) if fates is None else np.unique(positions("fate", fates, counts.states))
    if not len(tested):
        raise ValueError("`fates` is empty. Name a state, or leave it out to test them all.")
    result = bias.fate_bias(counts, tested, alternative)
    adata = adata.copy() if copy else adata
    params = {"fates": result.fates, "time": counts.times, "alternative": alternative}
    _store.save(adata, (layout.FATE_BIAS, key_added), result, params=params, parents=[layout.SETUP])
    return adata if copy else None
