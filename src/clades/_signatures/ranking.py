"""Genes ranked between groups of clones, and along their rates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._types import Bools, Floats, Ints, Labels
from . import statistics
from .records import RankedGenes, Selection

MIN_UNITS = 3  # on each side of a comparison


@dataclass(frozen=True)
class ChosenCells:
    """The grouped cells of one state and time, with their logged expression."""

    selection: Selection
    values: sparse.csr_array
    genes: Labels
    clone: Ints  # by cell, coded without gaps
    clones: Labels
    clone_group: Ints
    groups: Labels

    def unit_group(self, unit: str) -> Ints:
        return self.clone_group if unit == "clone" else self.clone_group[self.clone]


def between_groups(chosen: ChosenCells, wanted: Ints, fixed: int | None, unit: str) -> RankedGenes:
    """Each ``wanted`` group against the ``fixed`` one, or against the rest."""

    def sides(unit: str) -> tuple[Bools, Bools]:
        group = chosen.unit_group(unit)
        inside = group == wanted[:, None]
        return inside, ~inside if fixed is None else np.broadcast_to(group == fixed, inside.shape)

    (inside, outside), units = sides(unit), chosen.values
    if unit == "clone":
        clones = statistics.CloneMeans.of(chosen.values, chosen.clone)
        units = clones.means
        tests = [statistics.regress(clones, a | b, a * 1.0)[2:] for a, b in zip(inside, outside, strict=True)]
        score, pval = np.stack(tests, axis=1)
    elif fixed is None:
        score, pval = statistics.rank_sum(units, inside)
    else:
        tests = [statistics.rank_sum(units[a | b], a[None, a | b]) for a, b in zip(inside, outside, strict=True)]
        score, pval = np.concatenate(tests, axis=1)
    fraction, fraction_reference = (_means(side, chosen.values > 0).astype(np.float32) for side in sides("cell"))
    return RankedGenes(
        selection=chosen.selection,
        genes=chosen.genes,
        groups=chosen.groups[wanted],
        reference=None if fixed is None else chosen.groups[fixed],
        n_clones=sides("clone")[0].sum(axis=1),
        n_cells=sides("cell")[0].sum(axis=1),
        score=score.astype(np.float32),
        log2_fold_change=statistics.log2_fold_change(_means(inside, units), _means(outside, units)).astype(np.float32),
        pval=pval,
        fraction=fraction,
        fraction_reference=fraction_reference,
    )


def along_rates(chosen: ChosenCells, group: Ints, rates: Floats, supported: Bools) -> tuple[Ints, dict[str, Any]]:
    """The columns of groups × ``rates`` that can be tested, and their statistics; ``group`` is each clone's row."""
    clones, rows, tested, n_groups = statistics.CloneMeans.of(chosen.values, chosen.clone), [], [], []
    for column, (rate, used) in enumerate(zip(rates.T, supported[group].T, strict=True)):
        if used.sum() < 2 * MIN_UNITS or np.ptp(rate[group[used]]) < 1e-6:
            continue
        present = np.unique(group[used])
        by_group = statistics.correlate(rate[present], _means(group == present[:, None], clones.means))
        rows.append((*statistics.regress(clones, used, rate[group]), by_group))
        tested.append(column)
        n_groups.append(len(present))
    slope, correlation, score, pval, by_group = np.reshape(rows, (-1, 5, len(chosen.genes))).swapaxes(0, 1).copy()
    single = {"score": score, "slope": slope, "correlation": correlation}
    found = {"n_groups": np.array(n_groups), "pval": pval, "group_correlation": by_group}
    return np.array(tested, dtype=np.int64), found | {name: one.astype(np.float32) for name, one in single.items()}


def _means(members: Bools, values: sparse.csr_array) -> Floats:
    return (members / members.sum(axis=1, keepdims=True)) @ values
