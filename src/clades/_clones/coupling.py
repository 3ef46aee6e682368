"""How often two states share clones, against chance, and the hierarchy that follows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._parallel import progress
from .._types import Floats, Ints, Labels, Seed
from .fate_counts import FateCounts

METHODS = ("sw", "weinreb", "jaccard")
MAX_ENTRIES = 50_000_000
MAX_SHUFFLED_CELLS = 20_000_000
MAX_TREE_WORK = 5 * 10**12  # clones × states³ × trees: every join computes the coupling anew

# The constants of CoSpar's definitions.
_TINY = 1e-10
_WEINREB_OFFSET = 1e-4


@dataclass(frozen=True)
class Coupling:
    """States × states coupling and, if cells were permuted, what chance gives."""

    method: str
    times: Floats
    states: Labels
    values: Floats
    null_mean: Floats | None
    null_sd: Floats | None
    pval: Floats | None


@dataclass(frozen=True)
class Hierarchy:
    """Joins in order. States are numbered first, then each join takes the next number."""

    states: Labels
    joins: Ints  # joins × 2
    coupling: Floats
    support: Floats


def couple(counts: FateCounts, method: str, n_permutations: int, rng: Seed) -> Coupling:
    """The coupling, tested by shuffling states among the barcoded cells of each library."""
    table = _table(counts)
    observed = _coupling(table, len(counts.clones), method)
    if not n_permutations:
        return Coupling(method, counts.times, counts.states, observed, None, None, None)
    cells = counts.whole_cells(MAX_SHUFFLED_CELLS, "Pass `n_permutations=0` for the coupling alone.")
    order = np.argsort(counts.library, kind="stable")
    clone = np.unique(counts.clone, return_inverse=True)[1]
    row, state, library = (np.repeat(values[order], cells[order]) for values in (clone, counts.state, counts.library))
    libraries = np.split(state, np.flatnonzero(np.diff(library)) + 1)  # views, shuffled in place
    row *= table.shape[1]
    generator = np.random.default_rng(rng)
    sums, squares, above, below = np.zeros((4, *observed.shape))
    for _ in progress(range(n_permutations), "Permuting"):
        for states in libraries:
            generator.shuffle(states)
        shuffled = np.bincount(row + state, minlength=table.size).reshape(table.shape)
        change = _coupling(shuffled, len(counts.clones), method) - observed
        change[np.abs(change) < 1e-9] = 0
        sums += change
        squares += change**2
        above += change >= 0
        below += change <= 0
    mean = sums / n_permutations
    sd = np.sqrt(np.maximum(squares / n_permutations - mean**2, 0))
    pval = np.minimum(2 * (np.minimum(above, below) + 1) / (n_permutations + 1), 1)
    return Coupling(method, counts.times, counts.states, observed, observed + mean, sd, pval)


def build_hierarchy(counts: FateCounts, method: str, n_boot: int, rng: Seed) -> Hierarchy:
    """Join the two most coupled states again and again; support is the share of resampled clones' trees with a join."""
    table, n_clones = _table(counts), len(counts.clones)
    if (most := MAX_TREE_WORK // (len(table) * table.shape[1] ** 3)) <= n_boot:
        fewer = f"Pass `n_boot={most - 1}` or less, or select" if most else "Select"
        raise ValueError(
            f"{n_boot + 1:,} trees of {table.shape[1]} states and {len(table):,} clones are above the limit of size. "
            f"{fewer} fewer states with `cl.tl.fate_coupling(states=...)`."
        )
    joins, coupling = _joins(table, n_clones, method)
    groups = members(joins)[table.shape[1] :]
    generator, found = np.random.default_rng(rng), np.zeros(len(joins))
    for _ in progress(range(n_boot), "Resampling clones"):
        drawn = generator.integers(n_clones, size=n_clones)
        resampled = table[drawn[drawn < len(table)]]  # the other clones have no cells here
        again = set(members(_joins(resampled, n_clones, method)[0]))
        found += [group in again for group in groups]
    return Hierarchy(counts.states, joins, coupling, found / n_boot if n_boot else np.full(len(joins), np.nan))


def members(joins: Ints) -> list[frozenset[int]]:
    """The states below each state and join."""
    groups = [frozenset([state]) for state in range(len(joins) + 1)]
    for left, right in joins:
        groups.append(groups[left] | groups[right])
    return groups


def _table(counts: FateCounts) -> Floats:
    """Clones × states, without the clones that have no cells here."""
    present, row = np.unique(counts.clone, return_inverse=True)
    n_states = len(counts.states)
    if len(present) * n_states > MAX_ENTRIES:
        raise ValueError(
            f"{len(present):,} clones × {n_states} states is above the limit of {MAX_ENTRIES:,}. "
            "Select fewer with `states=` or `time=`."
        )
    sums = np.bincount(row * n_states + counts.state, counts.cells, len(present) * n_states)
    return sums.reshape(-1, n_states).astype(float, copy=False)


def _profiles(table: Floats | Ints, method: str) -> Floats:
    if method == "jaccard":
        return (table > 0).astype(float)
    profiles = table.astype(float)
    # Sums as products with ones: numpy's own are several times slower along so short an axis.
    profiles /= np.ones(len(profiles)) @ profiles + _TINY
    profiles /= (profiles @ np.ones(profiles.shape[1]) + _TINY)[:, None]
    return profiles


def _coupling(table: Floats | Ints, n_clones: int, method: str) -> Floats:
    profiles = _profiles(table, method)
    products = profiles.T @ profiles
    if method == "weinreb":
        mean = np.ones(len(profiles)) @ profiles / n_clones
        covariance = (products - n_clones * np.outer(mean, mean)) / (n_clones - 1)
        return covariance / np.outer(mean + _WEINREB_OFFSET, mean + _WEINREB_OFFSET)
    own = np.diag(products)
    divisor = np.sqrt(np.outer(own, own)) if method == "sw" else own[:, None] + own - products
    return np.divide(products, divisor, out=np.zeros_like(products), where=divisor > 0)


def _joins(table: Floats, n_clones: int, method: str) -> tuple[Ints, Floats]:
    """Joined states pool their cells, and the coupling is computed anew, as if they had had one label."""
    table, n = np.array(table, order="F"), table.shape[1]
    node, joins, coupling = np.arange(n), np.empty((n - 1, 2), dtype=np.int64), np.empty(n - 1)
    for step, last in enumerate(range(n - 1, 0, -1)):
        values = _coupling(table[:, : last + 1], n_clones, method)
        values[np.tri(last + 1, dtype=bool)] = -np.inf
        i, j = np.unravel_index(values.argmax(), values.shape)
        joins[step], coupling[step] = np.sort(node[[i, j]]), values[i, j]
        table[:, i] += table[:, j]
        table[:, j], node[j], node[i] = table[:, last], node[last], n + step
    return joins, coupling
