"""Reading a stored fate model, and the cells that it was trained on."""

from __future__ import annotations

from functools import reduce

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from .. import _store
from .._checks import warn
from .._sequence.classifier import Scorer
from .._sequence.records import FatePrediction
from .._sequence.trained import Trained
from .._store import layout
from .._types import Data
from ._sequence_inputs import model_steps, read_like, read_sequences


def read_trained(adata: Data, key: str, layer: str | None, device: torch.device) -> Trained:
    """Refuses a model without genes, and expression that is no longer what the model learned from."""
    ref = (layout.FATE_PREDICTION, key)
    record = _store.load(adata, ref, FatePrediction)
    if record.source.use_rep is not None:
        raise ValueError(
            f"This model was trained on the embedding {record.source.use_rep!r}, so it knows no genes. "
            "Run `cl.tl.predict_fate` without `use_rep`."
        )
    genes = reduce(np.union1d, [model.reader.genes for model in record.fold_models])
    matrix, _ = read_like(adata, record.source, genes, layer=layer, missing_genes=None)
    cells, sequences, _ = read_sequences(adata, record.tags)
    clones = pd.Index(sequences.names).get_indexer(pd.Index(record.clones))
    profiles = sequences.profiles(matrix, model_steps(record.times, cells.times), clones)
    kept = (clones >= 0) & profiles.seen[clones].any(axis=1)
    if not kept.any():
        raise ValueError(
            "None of the model's clones has cells of its input times here. Use the data it was trained on."
        )
    scorers = [Scorer(model, device) for model in record.fold_models]
    clones, fold = clones[kept], record.fold[kept]
    if not _store.is_subset(adata, ref):
        now = softmax(scorers[0].logits(profiles, clones[fold == 0]), axis=1)
        if not np.allclose(now, record.probabilities["final"][kept][fold == 0], atol=0.01):
            raise ValueError(
                "The expression values have changed since `cl.tl.predict_fate` was run. Pass the `layer` that holds "
                "the values it used, or run it again."
            )
    auroc = record.metrics.query("model == 'final' and metric == 'auroc'").iloc[0]
    if auroc["ci_low"] <= 0.5:
        warn(f"This model predicts fate no better than chance (AUROC {auroc['value']:.2f}), so its genes may be noise.")
    return Trained(
        record, scorers, genes, matrix, cells.times, sequences, profiles, clones, fold, record.observed[kept]
    )
