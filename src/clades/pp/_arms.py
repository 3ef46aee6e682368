from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import counted, listing, positions
from .._clones.labels import BACKGROUND, as_text, encode
from .._clones.lineage import Lineage
from .._docs import documented
from .._store import layout
from .._types import Data, Floats, Labels

MAX_ARMS = 24
ROUNDING = 1.02


@documented
def arms(
    adata: Data,
    *,
    key: str | None,
    split_time: Any = None,
    shares: Mapping[Any, float] | pd.Series | None = None,
    copy: bool = False,
) -> Data | None:
    """Say that the barcoded culture was split into dishes under different conditions, such as drug and control.

    A clone keeps its type in every arm, and each type gets its own rates in each. Call this before
    :func:`scale_factors`.

    Parameters
    ----------
    adata
        Data prepared by :func:`setup`.
    key
        The ``obs`` column that names each cell's arm. Cells up to the split may carry any label, or none.
        ``None`` undoes an earlier call.
    split_time
        When the culture was split. Cells sampled at that time count as sampled just before it.
    shares
        ``{arm: share}`` of the replated cells. By default the arms got equal shares. If some of the cells went into
        no arm, the shares sum to less than 1.
    %(copy)s

    Notes
    -----
    Writes to ``uns["clades"]["setup"]``, so earlier results go out of date. Tables of rates gain the column ``arm``.
    """
    adata = adata.copy() if copy else adata
    setup = _store.load(adata, layout.SETUP, _store.Setup).unsplit()
    if key is not None:
        if key == setup.sample_key:
            raise ValueError(
                f"{key!r} is the `sample_key`, which makes separate cultures of its values. "
                "Run `cl.pp.setup` without it, so that a clone's cells in all arms stay one clone."
            )
        if split_time is None:
            raise ValueError("Pass `split_time=`, the time at which the culture was split.")
        cells, time = _store.read_lineage(adata, setup), float(_store.read_times(adata, [split_time])[0])
        time = float(next(iter(cells.times[np.isclose(cells.times, time)]), time))
        names = _names(adata, cells, key, time)
        setup = replace(setup, arm_key=key, split_time=time, arm_names=names, arm_shares=read_shares(shares, names))
        _check_clones(_store.read_lineage(adata, setup))
    _store.save(adata, layout.SETUP, setup, params=_store.params(adata, layout.SETUP) | vars(setup))
    return adata if copy else None


def _names(adata: Data, cells: Lineage, key: str, split_time: float) -> Labels:
    """The labels of the cells after the split."""
    if not cells.times[-1] > split_time:
        raise ValueError(
            f"No cells were sampled after `split_time` ({split_time:g}); the times are {listing(cells.times)}."
        )
    code, labels = encode(_store.column(adata, key))
    names = labels[np.unique(code[(code >= 0) & (cells.cell_times > split_time)])]
    if not 2 <= len(names) <= MAX_ARMS:
        raise ValueError(
            f"After time {split_time:g} the column {key!r} has {counted(len(names), 'label')} ({listing(names, 5)}), "
            f"but a culture is split into 2 to {MAX_ARMS} arms. Check `key` and `split_time`."
        )
    if BACKGROUND in names:
        raise ValueError(f"{BACKGROUND!r} names all cells together. Rename that value of {key!r}.")
    return names


def read_shares(shares: Any, names: Labels) -> Floats:
    """By arm; equal if not given."""
    if shares is None:
        return np.full(len(names), 1 / len(names))
    if not isinstance(shares, Mapping | pd.Series):
        raise TypeError(f"`shares` must say which arm got each share, as in {{{names[0]!r}: 0.5, {names[1]!r}: 0.5}}.")
    given = {as_text(name): share for name, share in shares.items()}
    positions("arm", list(given), names)
    if missing := [name for name in names if name not in given]:
        raise ValueError(
            f"`shares` lacks {listing(missing)}, which cells after the split carry. Give every arm's share, check "
            "`split_time`, or drop those cells."
        )
    values = np.array([given[name] if isinstance(given[name], Real) else np.nan for name in names], dtype=float)
    if not (values > 0).all() or values.sum() > ROUNDING:
        raise ValueError(
            f"`shares` must be numbers above 0 that sum to at most 1, not {listing(given.values())}. "
            "Divide each arm's cells by all that were replated."
        )
    return values / max(values.sum(), 1)


def _check_clones(cells: Lineage) -> None:
    """Dishes that were barcoded apart are samples. As arms, each clone would seem to die in all but one."""
    assert cells.arms is not None and cells.arm is not None
    if not cells.has_single_clones:
        raise ValueError("Arms need counts of whole cells of single clones. For totals, use `sample_key` instead.")
    known = (cells.clone >= 0) & (cells.time >= 0) & (cells.weight > 0)
    dishes = np.unique(cells.clone[known] * (MAX_ARMS + 1) + cells.arm[known] + 1) // (MAX_ARMS + 1)
    n_repeated = (np.bincount(cells.clone[known], cells.weight[known]) > 1).sum()
    if n_repeated >= 30 and len(dishes) == len(np.unique(dishes)):
        raise ValueError(
            f"No clone has cells in two dishes of {cells.arms.key!r}, so they do not come from one culture. Pass it as "
            "`sample_key` to `cl.pp.setup` and as `groupby` to `cl.tl.fit_rates`; or check that clones have the same "
            "name in all arms."
        )
