"""Stored rankings of genes."""

from __future__ import annotations

from dataclasses import dataclass

from .._types import Floats, Ints, Labels


@dataclass(frozen=True)
class Selection:
    """The cells and values that genes were ranked on."""

    state: str
    time: float
    groupby: str
    layer: str | None
    use_raw: bool
    scale: str  # the kind of values that were found there
    arm: str | None = None  # whose cells are read or, with an `outcome`, in which that is read
    outcome: str | None = None  # which then groups the clones, instead of `groupby`


@dataclass(frozen=True)
class RankedGenes:
    """Arrays run over groups × genes."""

    selection: Selection
    genes: Labels
    groups: Labels
    reference: str | None  # None for the rest
    n_clones: Ints  # by group
    n_cells: Ints
    score: Floats
    log2_fold_change: Floats
    pval: Floats
    fraction: Floats  # of the group's cells that express the gene
    fraction_reference: Floats


@dataclass(frozen=True)
class RateGenes:
    """Arrays run over rates × genes."""

    selection: Selection
    genes: Labels
    source: Labels  # by rate
    target: Labels
    n_groups: Ints
    score: Floats
    slope: Floats
    correlation: Floats
    pval: Floats
    group_correlation: Floats
    arm: Labels | None = None  # by rate
