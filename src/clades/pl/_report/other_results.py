"""Stored results that the standard analysis does not make."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ... import _store, get, pl
from ..._store import layout
from ..._types import Data
from .page import Block, Picture, Section, Table

TOP_ROWS = 100


class Kind(NamedTuple):
    """How a kind of result is shown. Captions are listed under the names of ``pl`` and ``get`` functions."""

    slot: layout.Slot
    title: str
    plots: dict[str, str]
    tables: dict[str, str]


KINDS = [
    Kind(
        layout.CLONE_ENRICHMENT,
        "Clones enriched in an arm",
        {"clone_enrichment": "Each clone's cells in the first arm against the reference."},
        {"clone_enrichment": "Each clone against what the split and branching would give"},
    ),
    Kind(
        layout.COUPLING,
        "Fate coupling",
        {"fate_coupling": "How often two states share clones. + and − mark pairs above and below chance."},
        {"coupling_tests": "Each pair against permuted cells"},
    ),
    Kind(
        layout.HIERARCHY,
        "Fate hierarchy",
        {"fate_hierarchy": "States joined in the order of their coupling, with bootstrap support."},
        {"fate_hierarchy": "The joins"},
    ),
    Kind(
        layout.FATE_BIAS,
        "Fate bias",
        {"fate_bias": "Clones with more cells of one fate than chance would give."},
        {"fate_bias": "The most biased clones"},
    ),
    Kind(
        layout.RANKED_GENES,
        "Gene signatures",
        {"volcano": "Genes that set the first group apart."},
        {"ranked_genes": "Ranked genes"},
    ),
    Kind(layout.RATE_GENES, "Genes and rates", {}, {"rate_genes": "Genes whose expression follows a rate"}),
    Kind(
        layout.FATE_PREDICTION,
        "Fate prediction",
        {
            "fate_accuracy": "Accuracy on clones that the model did not see, beside the baselines.",
            "fate_roc": "ROC curves on those clones.",
            "fate_calibration": "Whether predicted probabilities come true.",
        },
        {"fate_metrics": "Out-of-fold scores"},
    ),
    Kind(layout.APPLIED_PREDICTION, "Applied fate model", {}, {"fate_predictions": "Each clone's predicted fate"}),
    Kind(
        layout.DRIVERS,
        "Fate drivers",
        {"fate_drivers": "The genes that the fate model relies on most. They predict fate, but need not cause it."},
        {"fate_drivers": "Importance of each gene"},
    ),
    Kind(
        layout.ENRICHMENT,
        "Gene sets among the drivers",
        {"driver_enrichment": "The most enriched gene sets."},
        {"driver_enrichment": "Enrichment"},
    ),
    Kind(
        layout.PERTURBATION,
        "Perturbation",
        {"perturbation": "The shift in predicted fate, beside that of random genes. It is a model's guess."},
        {"perturbation_tests": "Mean shift toward each fate"},
    ),
    Kind(
        layout.EXPRESSION_PREDICTION,
        "Expression prediction",
        {"predicted_expression": "Predicted against real expression at the held-out time."},
        {"expression_metrics": "Scores, beside guesses that need no model"},
    ),
    Kind(layout.MODEL_SEARCH, "Model search", {}, {"model_search": "The settings that were tried"}),
    Kind(
        layout.ASSIGNMENT,
        "Cells assigned to groups",
        {},
        {"assignment_accuracy": "How often cells of held-out clones were assigned to their own group"},
    ),
]


def sections(adata: Data) -> Iterator[Section]:
    for kind in KINDS:
        for key in _store.keys(adata, kind.slot):
            blocks: list[Block] = [
                Picture(getattr(pl, name), adata, text, key=key) for name, text in kind.plots.items()
            ]
            for name, text in kind.tables.items():
                table = getattr(get, name)(adata, key=key)
                blocks.append(Table(text, table, folded=bool(kind.plots), max_rows=TOP_ROWS))
            yield Section(kind.title, blocks, key)
