from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from .. import _store
from .._clones.bias import FateBias
from .._clones.coupling import Coupling, Hierarchy, members
from .._store import layout
from .._types import Data
from ._described import Order, states_in_order


def fate_coupling(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The states × states table of :func:`clades.tl.fate_coupling`."""
    result = _store.load(adata, (layout.COUPLING, key), Coupling)
    states = states_in_order(adata, result.states)
    return (
        pd.DataFrame(result.values, index=list(result.states), columns=list(result.states)).loc[states, states].copy()
    )


def coupling_tests(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """Each pair's coupling against that of permuted cells.

    Returns
    -------
    ``state1``, ``state2``, ``coupling``, ``expected`` (the mean over permutations), the effect as ``difference``
    and ``z_score``, the two-sided ``pval``, and ``pval_adj`` (Benjamini-Hochberg).
    """
    result = _store.load(adata, (layout.COUPLING, key), Coupling)
    if result.pval is None or result.null_mean is None or result.null_sd is None:
        raise ValueError("The coupling was not tested. Run `cl.tl.fate_coupling` with `n_permutations` above 0.")
    pairs = np.triu_indices(len(result.states), 1)
    difference, sd = (result.values - result.null_mean)[pairs], result.null_sd[pairs]
    table = pd.DataFrame(
        {
            "state1": result.states[pairs[0]],
            "state2": result.states[pairs[1]],
            "coupling": result.values[pairs],
            "expected": result.null_mean[pairs],
            "difference": difference,
            "z_score": np.divide(difference, sd, out=np.full(len(sd), np.nan), where=sd > 1e-9),
            "pval": result.pval[pairs],
            "pval_adj": false_discovery_control(result.pval[pairs]),
        }
    )
    return Order.of_states(adata, result.states).rows(table, "state1 state2")


def fate_hierarchy(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The joins of :func:`clades.tl.fate_hierarchy`, from the first to the root.

    Returns
    -------
    ``node`` (``"join 1"``, ...), the states or nodes ``left`` and ``right`` that it joins, all ``states`` below it,
    the ``coupling`` of the two sides, and the bootstrap ``support``.
    """
    tree = _store.load(adata, (layout.HIERARCHY, key), Hierarchy)
    n = len(tree.states)
    names = np.array([*tree.states, *(f"join {i}" for i in range(1, n))], dtype=object)
    return pd.DataFrame(
        {
            "node": names[n:],
            "left": names[tree.joins[:, 0]],
            "right": names[tree.joins[:, 1]],
            "states": [", ".join(tree.states[sorted(group)]) for group in members(tree.joins)[n:]],
            "coupling": tree.coupling,
            "support": tree.support,
        }
    )


def fate_bias(adata: Data, *, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The tests of :func:`clades.tl.fate_bias`, the most significant first.

    Returns
    -------
    ``clone``, ``fate``, ``clone_size``, the clone's ``cells`` of that fate, their ``fraction`` of the clone, the
    ``expected_fraction``, ``pval``, and ``pval_adj`` (Benjamini-Hochberg, over the whole table).
    """
    result = _store.load(adata, (layout.FATE_BIAS, key), FateBias)
    order = np.argsort(result.pval.ravel(), kind="stable")
    clone, fate = np.divmod(order, len(result.fates))
    size, cells, pval = result.size[clone], result.cells[clone, fate], result.pval[clone, fate]
    return pd.DataFrame(
        {
            "clone": result.clones[clone],
            "fate": result.fates[fate],
            "clone_size": size,
            "cells": cells,
            "fraction": cells / size,
            "expected_fraction": result.expected[clone, fate] / size,
            "pval": pval,
            "pval_adj": false_discovery_control(pval),
        }
    )
