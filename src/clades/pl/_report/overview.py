"""The top of the page, and the sections that come before any fit."""

from __future__ import annotations

from collections.abc import Iterator

from ... import _store, get, pl
from ..._checks import counted
from ..._clones.lineage import Lineage
from ..._store import layout
from ..._types import Data
from .._fitted import Fitted
from .page import Block, Note, Picture, Section, Table


def numbers(cells: Lineage) -> dict[str, str]:
    """The size of the experiment."""
    counts = cells.counts()
    return {
        "cells": f"{cells.weight.sum():,.0f}",
        "barcoded": f"{cells.weight[cells.clone >= 0].sum() / cells.weight.sum():.0%}",
        "clones": f"{counts.founders.sum():,.0f}",
        "state" + "s" * (len(cells.states) > 1): f"{len(cells.states)}",
        "time" + "s" * (len(cells.times) > 1): f"{len(cells.times)}",
        **({"samples": f"{len(cells.samples)}"} if len(cells.samples) > 1 else {}),
    }


def quality(adata: Data, cells: Lineage) -> Section:
    """How well the clones were sampled."""
    if cells.founders is not None:
        return Section("Quality", [Note("The data are totals of groups, so they say nothing of single clones.")])
    blocks: list[Block] = [
        Picture(pl.barcoding, adata, "The share of cells that have a barcode, by state and time."),
        Picture(pl.clone_sizes, adata, "How many clones reach each size."),
        Picture(pl.clone_overlap, adata, "Clones that two times share. These link early cells to their fates."),
        Picture(pl.diversity, adata, "Clones expected at an equal depth of sequencing."),
        Picture(pl.clones_over_time, adata, "The largest clones, as shares of the barcoded cells."),
        Table("Clones at each time", get.diversity(adata)),
        Table("Barcoded cells at each time", get.barcoding(adata, by_state=False)),
    ]
    for key in _store.keys(adata, layout.CLONE_CALLS):
        blocks.append(Table(f"From barcodes to the column “{key}”", get.clone_calls(adata, key=key)))
    return Section("Quality", blocks)


def meta_clones(adata: Data, fits: list[Fitted]) -> Iterator[Section]:
    """A section for each stored set of meta-clones. Those without a fit are the findings so far."""
    for key in _store.keys(adata, layout.META_CLONES):
        table, column = get.meta_clones(adata, key=key), layout.keyed(layout.META_CLONE, key)
        lead = f"{counted(table['clones'].sum(), 'clone', 'fall')} into {counted(len(table), 'meta-clone')}"
        if "weight" in table:
            note = (
                f"{lead}. Each clone is put in its likeliest type, and certainty is the mean probability of that. "
                "A stability near 1 means that other starts of the fit found the same type."
            )
        else:
            note = (
                f"{lead}: groups that made similar numbers of cells of each state at each time. A stability near 1 "
                "marks a group of its own, and a low one a cut through a continuum."
            )
        if "weight" in table and (unplaced := int((_store.lineage(adata).counts().sizes == 0).sum())):
            note += f" {counted(unplaced, 'other clone', 'have')} no cell with both a time and a state."
        found = [f"{lead}: {'; '.join(table.nlargest(12, 'clones')['description'].unique())}."]
        blocks: list[Block] = [
            Note(note),
            Picture(pl.clone_heatmap, adata, "Each clone's sequenced cells, by time and state.", groupby=column),
            Picture(pl.meta_clone_embedding, adata, "Clones with similar counts lie close together.", key=key),
            Picture(pl.meta_clone_composition, adata, "The states of each meta-clone's cells.", groupby=column),
            Table("Description, size and stability of each meta-clone", table),
        ]
        yield Section("Meta-clones", blocks, key, [] if any(one.fit.groupby == column for one in fits) else found)


def state_graph(adata: Data) -> Iterator[Section]:
    """The graph, if there is one."""
    if _store.exists(adata, layout.STATE_GRAPH) and len(get.state_graph(adata)):
        evidence = get.edge_evidence(adata).dropna(axis=1, how="all")
        picture = Picture(pl.state_graph, adata, "The transitions that the model allows. A root has a heavy outline.")
        yield Section("State graph", [picture, Table("Evidence for each edge", evidence)])
