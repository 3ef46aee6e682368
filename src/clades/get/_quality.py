from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import positions, time_positions, whole_number
from .._clones import quality
from .._clones.fate_counts import require_clones
from .._clones.labels import encode
from .._clones.lineage import Lineage
from .._docs import documented
from .._types import Data
from ._described import Order, states_in_order


def barcoding(adata: Data, *, by_state: bool = True) -> pd.DataFrame:
    """The share of cells that have a clone, by time and state.

    Returns
    -------
    ``time``, ``state`` (unless ``by_state=False``), ``cells``, ``barcoded`` and ``fraction``. Cells without a state
    are listed as ``"no state"``. Here and in the other quality tables, several samples add ``sample``, and a split
    culture adds ``arm``, which is missing up to the split.
    """
    cells = _cells(adata)
    return Order.of_states(adata, cells.states).rows(quality.barcoding(cells, by_state), "sample arm time state")


def clone_sizes(adata: Data, *, by_time: bool = True) -> pd.DataFrame:
    """The sequenced cells of each clone, with or without a state, largest first.

    Returns
    -------
    ``time`` (unless ``by_time=False``), ``clone`` and ``cells``, for each clone that has cells then. A split
    culture adds ``arm``, which is missing up to the split.
    """
    return quality.clone_sizes(_cells(adata), by_time)


def clone_overlap(adata: Data) -> pd.DataFrame:
    """The clones that two times have in common, for every ordered pair of times.

    Returns
    -------
    ``time1``, ``time2``, the clones seen at each (``clones1``, ``clones2``) and at both (``shared``), the
    ``fraction`` of those at ``time1`` that are seen at ``time2``, and their ``jaccard`` index. A split culture adds
    ``arm1`` and ``arm2``, and pairs the arms with each other too.
    """
    return quality.clone_overlap(_cells(adata))


@documented
def diversity(adata: Data, *, depth: int | None = None) -> pd.DataFrame:
    """How many clones make up the barcoded cells of each time, and of each ``arm`` of a split culture.

    Parameters
    ----------
    %(after_setup)s
    depth
        The number of cells to rarefy to. By default those of the smallest row; smaller rows get NaN.

    Returns
    -------
    ``time``, barcoded ``cells``, ``clones`` seen, ``rarefied`` (clones expected among ``depth`` cells, the one
    measure that does not grow with sequencing), ``shannon`` and ``simpson`` (as numbers of equally large clones),
    the ``largest_share``, Good's ``coverage`` (the chance that one more cell is of a clone seen then) and ``depth``.
    """
    return quality.diversity(_cells(adata), None if depth is None else whole_number("depth", depth, 1))


@documented
def sister_agreement(
    adata: Data, *, well_key: str = "well", time: Any = None, fates: Any = None, min_cells: int = 1
) -> pd.DataFrame:
    """How often a clone that was split between wells has the same main fate in both.

    Nothing measured before the split can predict what sisters do not share. If wells are alike, the best possible
    accuracy for a well's main fate lies between ``agreement`` and ``ceiling``, its square root.

    Parameters
    ----------
    %(after_setup)s
    well_key
        The ``obs`` column of wells, animals or other parts into which clones were split.
    time
        One sampled time or several. By default each at which a clone is in two wells.
    fates
        The states that count, such as the mature ones. By default all.
    min_cells
        The cells of those states that a clone needs in a well.

    Returns
    -------
    For each ``time``, a row for ``"all fates"`` and one for each ``fate``: the ``clones`` that have it in some well,
    the ``agreement`` of a sister well with its 95% interval (``ci_low``, ``ci_high``), the agreement by ``chance``
    with an unrelated clone, and, for all fates, the ``ceiling``.
    """
    cells = _cells(adata)
    min_cells = whole_number("min_cells", min_cells, 1)
    well, wells = encode(_store.column(adata, well_key))
    counted = cells.state >= 0 if fates is None else np.isin(cells.state, positions("fate", fates, cells.states))
    if time is not None:
        counted &= np.isin(cells.time, time_positions(_store.read_times(adata, time), cells.times))
    order = Order([quality.ALL_FATES, *states_in_order(adata, cells.states)])
    return order.rows(quality.sister_agreement(cells, counted, well, wells, min_cells), "sample time fate")


def _cells(adata: Data) -> Lineage:
    return require_clones(_store.lineage(adata))
