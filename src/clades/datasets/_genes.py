"""Gene counts for simulated cells, with a known answer to the question of which genes foretell fate."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from .._checks import one_of, whole_number
from .._types import Floats, Ints, Seed

PRIMING_KINDS = ("linear", "nonlinear", "change")
MAX_GENES = 50_000
MAX_EFFECT = 5.0  # on the natural log scale
_ENTRIES_AT_ONCE = 1_000_000


def simulate_genes(
    state: Ints,
    time: Ints,
    clone: Ints,
    clone_fate: Ints,
    *,
    n_genes: int = 500,
    n_priming_genes: int = 10,
    priming: float = 1.0,
    priming_kind: str = "linear",
    clone_noise: float = 0.3,
    rng: Seed = 0,
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """Poisson counts whose log means add a state's programme, a clone's private noise and its priming.

    Parameters
    ----------
    state, time, clone
        Codes from 0 for each cell; ``time`` is the rank of its sampling time. Cells of clone -1 are not primed.
    clone_fate
        The code of each clone's fate or type; -1 is not primed.
    n_genes, n_priming_genes
        All genes, and how many of them carry the priming.
    priming
        The difference between a priming gene's high and low level, on the natural log scale.
    priming_kind
        ``"linear"``: each gene is high in the clones of one fate. ``"nonlinear"``: each of two modules of genes has
        a random level, and the fate lies in how they differ (for two fates, exclusive or). ``"change"``: the genes
        start at a random level, and the fate lies in the step from one time to the next (for two fates, stay or flip).
    clone_noise
        The standard deviation of a log effect of each clone on each gene, which says nothing about fate.

    Returns
    -------
    Cells × genes counts, and a table of the genes: ``priming`` (bool), ``primed_fate`` (the fate in which a linear
    priming gene is high, else -1) and ``marker_of`` (the state whose programme has the gene, else -1).
    """
    whole_number("n_genes", n_genes, 1, MAX_GENES)
    whole_number("n_priming_genes", n_priming_genes, 0, n_genes)
    one_of("priming_kind", priming_kind, PRIMING_KINDS)
    for name, effect in (("priming", priming), ("clone_noise", clone_noise)):
        if not 0 <= effect <= MAX_EFFECT:
            raise ValueError(f"`{name}` is an effect on the log scale from 0 to {MAX_EFFECT:g}, not {effect!r}.")
    rng = np.random.default_rng(rng)
    n_states, n_fates = state.max(initial=0) + 1, max(clone_fate.max(initial=0) + 1, 2)

    planted, others = np.split(rng.permutation(n_genes), [n_priming_genes])
    markers = others[: len(others) // 4]
    marker_of, primed_fate = np.full((2, n_genes), -1)
    marker_of[markers] = np.arange(len(markers)) % n_states
    if priming_kind == "linear":
        primed_fate[planted] = np.arange(n_priming_genes) % n_fates
    base = rng.normal(-2.0, 1.2, n_genes)
    base[planted] = rng.normal(0.7, 0.2, n_priming_genes)
    programme = (marker_of == np.arange(n_states)[:, None]) * rng.uniform(1.0, 2.5, n_genes)
    by_state = np.exp(base + programme).astype(np.float32)

    # A clone's noise is its own window on one long vector, so no clones × genes matrix is held.
    n_windows = 4 * len(clone_fate) + 100_000
    pool = np.exp(clone_noise * rng.standard_normal(n_windows + n_genes, dtype=np.float32) - clone_noise**2 / 2)
    own = rng.choice(n_windows, len(clone_fate), replace=False)
    window = np.where(clone >= 0, np.append(own, 0)[clone], rng.integers(n_windows, size=len(clone)))
    start = rng.integers(n_fates, size=len(clone_fate) + 1)[clone]
    fate = np.append(clone_fate, -1)[clone]
    depth = rng.lognormal(0.0, 0.2, (len(clone), 1)).astype(np.float32)

    blocks = []
    for rows in np.array_split(np.arange(len(clone)), len(clone) * n_genes // _ENTRIES_AT_ONCE + 1):
        mean = by_state[state[rows]] * sliding_window_view(pool, n_genes)[window[rows]] * depth[rows]
        level = _priming_level(priming_kind, fate[rows], start[rows], time[rows], n_fates, n_priming_genes)
        mean[:, planted] *= np.exp(priming * level)
        blocks.append(_poisson(mean, rng))
    names = [f"gene_{i}" for i in range(n_genes)]
    columns = {"priming": np.isin(np.arange(n_genes), planted), "primed_fate": primed_fate, "marker_of": marker_of}
    return sparse.vstack(blocks, format="csr"), pd.DataFrame(columns, index=pd.Index(names, dtype=object))


def _priming_level(kind: str, fate: Ints, start: Ints, time: Ints, n_fates: int, n_genes: int) -> Floats:
    """Cells × priming genes, from -0.5 to 0.5."""
    gene = np.arange(n_genes)
    if kind == "linear":
        high = fate[:, None] == gene % n_fates
    elif kind == "nonlinear":
        high = (start[:, None] + fate[:, None] * (gene % 2)) % n_fates == gene // 2 % n_fates
    else:
        high = ((start + fate * time) % n_fates)[:, None] == gene % n_fates
    return np.where(fate[:, None] >= 0, high - 0.5, 0.0)


def _poisson(mean: Floats, rng: np.random.Generator) -> sparse.csr_matrix:
    """Most counts are zero, so draw the wait for the first molecule, and the rest only where that one came."""
    left = mean - rng.standard_exponential(mean.shape, dtype=np.float32)
    seen = np.flatnonzero(left > 0)
    counts = (1 + rng.poisson(left.ravel()[seen])).astype(np.float32)
    starts = np.searchsorted(seen, np.arange(len(mean) + 1) * mean.shape[1])
    return sparse.csr_matrix((counts, seen % mean.shape[1], starts), mean.shape)
