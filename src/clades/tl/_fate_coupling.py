from __future__ import annotations

from typing import Any, Literal

from .. import _store
from .._checks import one_of, whole_number
from .._clones.coupling import METHODS, Coupling, build_hierarchy, couple
from .._clones.fate_counts import fate_counts
from .._docs import documented
from .._store import layout
from .._types import Data, Seed

MAX_DRAWS = 1_000_000


@documented
def fate_coupling(
    adata: Data,
    *,
    time: Any = None,
    method: Literal["sw", "weinreb", "jaccard"] = "sw",
    states: Any = None,
    n_permutations: int = 1000,
    rng: Seed = 0,
    key_added: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Measure how much each pair of states shares clones, and test it against chance.

    The values are CoSpar's. For the test, states are shuffled among the barcoded cells of each time and sample, so
    every clone keeps its size at each time and every time keeps its composition.

    Parameters
    ----------
    %(after_setup)s
    time
        One sampled time or several. By default all.
    method
        Counts are divided by each state's total and then by each clone's. ``"sw"`` is the cosine of two states,
        ``"weinreb"`` their covariance over their means, and ``"jaccard"`` the clones with both over those with either.
    states
        The states to compare. By default all that have cells at ``time``.
    n_permutations
        The smallest p-value is ``2 / (n_permutations + 1)``. With 0 there is no test.
    %(rng)s
    key_added
        The name under which the result is stored.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["fate_coupling"]``; see :func:`clades.get.fate_coupling` and
    :func:`clades.get.coupling_tests`.
    """
    method = method.lower() if isinstance(method, str) else method  # type: ignore[assignment]
    one_of("method", method, METHODS)
    n_permutations = whole_number("n_permutations", n_permutations, 0, MAX_DRAWS)
    counts = fate_counts(_store.lineage(adata), None if time is None else _store.read_times(adata, time), states)
    result = couple(counts, method, n_permutations, rng)
    adata = adata.copy() if copy else adata
    params = {"time": result.times, "method": method, "states": result.states, "n_permutations": n_permutations}
    _store.save(adata, (layout.COUPLING, key_added), result, params=params | {"rng": rng}, parents=[layout.SETUP])
    return adata if copy else None


@documented
def fate_hierarchy(
    adata: Data, *, key: str = layout.DEFAULT_KEY, n_boot: int = 200, rng: Seed = 0, copy: bool = False
) -> Data | None:
    """Build a tree of states from their coupling, with bootstrap support.

    The two most coupled states are joined and treated as one, until one is left. Clones are then resampled, and the
    support of a join is the share of their trees in which the same states form a branch.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`fate_coupling`, whose times, states and method are used.
    key
        The coupling to use. The tree is stored under the same name.
    n_boot
        The number of times that clones are resampled.
    %(rng)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["fate_hierarchy"]``; see :func:`clades.get.fate_hierarchy`.
    """
    n_boot = whole_number("n_boot", n_boot, 0, MAX_DRAWS)
    parent = (layout.COUPLING, key)
    coupling = _store.load(adata, parent, Coupling)
    if _store.is_subset(adata, parent):
        raise ValueError("Cells were dropped since `cl.tl.fate_coupling` was run. Run it again first.")
    cells = _store.lineage(adata)
    counts = fate_counts(cells, coupling.times, coupling.states)
    barcoded = counts.states[sorted(set(counts.state))]
    if len(barcoded) < 2:
        raise ValueError("A hierarchy needs two states with barcoded cells. Run `cl.tl.fate_coupling` on a later time.")
    result = build_hierarchy(fate_counts(cells, coupling.times, barcoded), coupling.method, n_boot, rng)
    adata = adata.copy() if copy else adata
    _store.save(adata, (layout.HIERARCHY, key), result, params={"n_boot": n_boot, "rng": rng}, parents=[parent])
    return adata if copy else None
