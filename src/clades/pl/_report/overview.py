"""The top of the page, and the sections that come before any fit."""

from __future__ import annotations

from collections.abc import Iterator

from ... import _store, get, pl
from ..._clones.labels import BACKGROUND
from ..._clones.lineage import Lineage
from ..._store import layout
from ..._types import Data
from .._fitted import Fitted, rate_name
from .fits import ALPHA, overall_answer
from .page import Block, Note, Picture, Section, Table, series


def numbers(cells: Lineage) -> dict[str, str]:
    """The size of the experiment."""
    counts = cells.counts()
    return {
        "cells": f"{cells.weight.sum():,.0f}",
        "barcoded": f"{cells.weight[cells.clone >= 0].sum() / cells.weight.sum():.0%}",
        "clones": f"{counts.founders.sum():,.0f}",
        "states": f"{len(cells.states)}",
        "times": f"{len(cells.times)}",
        **({"samples": f"{len(cells.samples)}"} if len(cells.samples) > 1 else {}),
    }


def findings(fits: list[Fitted]) -> list[str]:
    """A few sentences on each fit."""
    return [
        sentence if len(fits) == 1 else f"{fitted.key}: {sentence}" for fitted in fits for sentence in _findings(fitted)
    ]


def _findings(fitted: Fitted) -> Iterator[str]:
    adata, key = fitted.adata, fitted.key
    metrics = get.metrics(adata, key=key)
    groups = "meta-clones" if fitted.fit.groupby == layout.META_CLONE else f"groups of “{fitted.fit.groupby}”"
    yield (
        f"Rates were fitted for {len(fitted.fit.groups) - 1} {groups}, and for all cells together. "
        f"The median recovery of the counts that they were fitted to is {metrics['recovery'].median():.0f}%."
    )
    rates, when = fitted.snapshot(None)
    edges = rates[(rates["group"] == BACKGROUND) & rates["supported"] & (rates["source"] != rates["target"])]
    if len(edges):
        top = edges.nlargest(3, "rate")
        named = [f"{rate_name(a, b)} ({rate:.2g})" for a, b, rate in top[["source", "target", "rate"]].to_numpy()]
        yield f"The fastest differentiation among all cells is {series(named)}, per unit of time ({when})."
    if _store.exists(adata, (layout.COMPARISONS, key)):
        yield from overall_answer(fitted)
        table = get.comparisons(adata, key=key)
        yield (
            f"{(table['pval_adj'] < ALPHA).sum():,} of {table['supported'].sum():,} comparisons of single rates "
            f"between groups differ at a false discovery rate of {ALPHA:.0%}."
        )


def quality(adata: Data, cells: Lineage) -> Section:
    """How well the clones were sampled."""
    blocks: list[Block] = [Picture(pl.barcoding, adata, "The share of cells that have a barcode, by state and time.")]
    if cells.founders is None:
        blocks += [
            Picture(pl.clone_sizes, adata, "How many clones reach each size."),
            Picture(pl.clone_overlap, adata, "Clones that two times share. These link early cells to their fates."),
            Picture(pl.diversity, adata, "Clones expected at an equal depth of sequencing."),
            Table("Clones at each time", get.diversity(adata)),
        ]
    blocks.append(Table("Barcoded cells at each time", get.barcoding(adata, by_state=False)))
    for key in _store.keys(adata, layout.CLONE_CALLS):
        blocks.append(Table(f"From barcodes to the column “{key}”", get.clone_calls(adata, key=key)))
    return Section("Quality", blocks)


def meta_clones(adata: Data) -> Iterator[Section]:
    """A section for each stored clustering."""
    for key in _store.keys(adata, layout.META_CLONES):
        table, column = get.meta_clones(adata, key=key), layout.keyed(layout.META_CLONE, key)
        note = (
            f"{table['clones'].sum():,} clones fall into {len(table)} meta-clones: groups that made similar numbers of "
            "cells of each state at each time. A stability near 1 marks a group of its own, and a low one a cut "
            "through a continuum."
        )
        blocks: list[Block] = [
            Note(note),
            Picture(pl.clone_heatmap, adata, "Each clone's sequenced cells, by time and state.", groupby=column),
            Picture(pl.meta_clone_embedding, adata, "Clones with similar counts lie close together.", key=key),
            Picture(pl.meta_clone_composition, adata, "The states of each meta-clone's cells.", groupby=column),
            Table("Size and stability of each meta-clone", table),
        ]
        yield Section("Meta-clones", blocks, key)


def state_graph(adata: Data) -> Iterator[Section]:
    """The graph, if there is one."""
    if _store.exists(adata, layout.STATE_GRAPH):
        evidence = get.edge_evidence(adata).dropna(axis=1, how="all")
        picture = Picture(pl.state_graph, adata, "The transitions that the model allows. A root has a heavy outline.")
        yield Section("State graph", [picture, Table("Evidence for each edge", evidence)])
