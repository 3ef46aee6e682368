from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from .. import _store
from .._checks import listing, time_positions, whole_number
from .._clones.labels import parse_times
from .._docs import documented
from .._parallel import seeds
from .._sequence.classifier import Scorer
from .._sequence.cross_fitting import OtherTimes, Problem, cell_scores, cross_fit
from .._sequence.metrics import fate_metrics
from .._sequence.records import AppliedPrediction, Architecture, FatePrediction
from .._sequence.sequences import Profiles, assign_folds
from .._store import layout
from .._torch import find_device, one_thread
from .._types import Data, Floats, Labels, Seed
from ._encode import encoder_settings
from ._outcome import Question, read_outcome
from ._sequence_inputs import MAX_FOLDS, model_steps, read_like, read_sequences, read_source


@documented
def predict_fate(
    adata: Data,
    *,
    times: Any = None,
    fates: Sequence[str] | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    fate_key: str | None = None,
    fate_time: Any = None,
    outcome: str | None = None,
    arm: Any = None,
    among: Mapping[str, Any] | None = None,
    tags: Sequence[str] | None = None,
    network: str = "bilstm",
    depth: int = 1,
    width: int = 32,
    activation: str = "leaky_relu",
    preprocessing: str = "log",
    n_genes: int = 1000,
    n_latent: int = 32,
    blend: bool = True,
    n_folds: int = 5,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str = "default",
    copy: bool = False,
) -> Data | None:
    """Predict each clone's fate from its earlier cells, and score every early cell.

    Recurrent networks, linear models and, on an embedding, a smoother are blended and calibrated on validation clones.
    Each clone is scored by a model whose genes, encoder and weights were chosen without it and its relatives.

    Parameters
    ----------
    %(after_setup)s
    times
        The times whose cells are the input; a clone needs cells at one of them. By default all before
        ``fate_time``: in a split culture those up to the split, and with ``among`` those at which no cell carries its
        label yet.
    fates
        Two or more states. A clone's fate is the commonest of them among its cells at ``fate_time``; clones with
        none of them, or a tie, are left out. By default all states. Fates with too few clones are pooled as
        ``"other"``, or left out if they are too few even together.
    use_rep
        An embedding in ``obsm`` to use instead of genes. That of :func:`clades.tl.encode` has seen the test clones,
        so naming it reads the genes and trains an encoder with its settings in each fold.
    layer
        The layer that holds the genes, instead of ``X``.
    fate_key
        A column of ``obs`` to read fates from, instead of the states: one value for each cell, or one for each clone,
        such as ``"meta_clone"``.
    fate_time
        When the outcome is read: one time or several, by default the last. ``times`` must come before.
    outcome
        ``"fate"``; ``"survival"``, whether the clone has any sequenced cell at ``fate_time``; or ``"expansion"``,
        whether its share of the cells has grown since ``times``. By default fate, or survival if there is one state.
    arm
        Read the outcome in this arm of :func:`clades.pp.arms`, such as survival under a drug.
    among
        Read the outcome only from cells with this label of an ``obs`` column, such as ``{"organ": "spleen"}``.
    tags
        For cumulative barcoding, the columns of nested tags, outermost first. Each combination of tags is a clone,
        named like ``"487|204|-"``, and takes its parent's cells at times when it has none.
    network, depth, width, activation
        ``"bilstm"``, ``"lstm"`` or ``"gru"``; its layers; their units; ``"leaky_relu"``, ``"relu"`` or ``"tanh"``.
    preprocessing
        ``"log"`` takes log1p unless the values are logged or scaled already. ``"normalize"`` first scales each cell
        to 10,000 counts. ``"none"`` leaves the values.
    n_genes, n_latent
        The variable genes that the encoder reads, and the size of its output. Other genes still reach the model.
    blend
        With ``False``, use the networks alone.
    n_folds
        Folds of clones.
    %(device)s
    n_jobs
        Folds to train at once; by default one for each core.
    %(rng)s
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``obsm["fate_scores"]`` (cells × fates; NaN for cells of other times), ``obs["predicted_fate"]`` and the
    models in ``uns["clades"]["fate_prediction"]``. Read them with :func:`clades.get.fate_predictions`,
    :func:`clades.get.fate_scores` and :func:`clades.get.fate_metrics`.
    """
    adata = adata.copy() if copy else adata
    _refuse_taken(adata, layout.APPLIED_PREDICTION, key_added)
    if encoded := encoder_settings(adata, use_rep):
        use_rep, (layer, preprocessing, n_genes, n_latent) = None, encoded
    architecture, where = Architecture(network, depth, width, activation, n_genes, n_latent), find_device(device)
    whole_number("n_folds", n_folds, 2, MAX_FOLDS)
    cells, sequences, tag_keys = read_sequences(adata, tags)
    asked = read_outcome(
        adata, cells, sequences, Question(times, outcome, fates, fate_key, fate_time, among, arm), n_folds
    )
    source, matrix = read_source(adata, use_rep, layer, preprocessing)

    split_seed, fit_seed, interval_seed = seeds(rng, 3)
    fold = assign_folds(sequences.family[asked.clones], asked.label, n_folds, np.random.default_rng(split_seed))
    profiles = sequences.profiles(matrix, asked.times, asked.clones)
    is_genes = source.use_rep is None
    others = None if is_genes or not blend else OtherTimes.of(sequences, matrix, asked.other_times, asked.every_label)
    problem = Problem(matrix, is_genes, sequences, asked.times, profiles, asked.clones, fold, others)
    fit = cross_fit(problem, asked.label, architecture, blend=blend, rng=fit_seed, n_jobs=n_jobs, device=where)
    record = FatePrediction(
        source=source,
        architecture=architecture,
        tags=tag_keys,
        times=cells.times[asked.times],
        fate_time=asked.fate_time,
        fates=asked.fates,
        clones=sequences.names[asked.clones],
        observed=asked.label,
        fold=fold,
        probabilities=fit.probabilities,
        metrics=fate_metrics(fit.probabilities, asked.label, problem.family, np.random.default_rng(interval_seed)),
        fold_models=fit.models[:-1],
        model=fit.models[-1],
        cell_sharpness=fit.cell_sharpness,
    )
    params = asked.params | {"use_rep": use_rep, "layer": layer, "tags": tag_keys, "preprocessing": preprocessing}
    _store.save(
        adata,
        (layout.FATE_PREDICTION, key_added),
        record,
        params=params | asdict(architecture) | {"blend": blend, "n_folds": n_folds, "rng": rng},
        parents=[layout.SETUP],
        columns=[*(tag_keys if len(tag_keys) > 1 else []), *asked.columns],
        **_cell_fields(fit.cell_scores, record.fates, key_added),
    )
    return adata if copy else None


@documented
def apply_fate_model(
    adata: Data,
    *,
    reference: Data,
    key: str = "default",
    time: Any = None,
    layer: str | None = None,
    missing_genes: str = "error",
    device: str = "cpu",
    key_added: str = "applied",
    copy: bool = False,
) -> Data | None:
    """Score new cells and clones with a model that :func:`clades.tl.predict_fate` trained on other data.

    Parameters
    ----------
    adata
        The new cells. Genes are matched by name, and must be the same kind of values (raw or logged) as in training.
        After :func:`clades.pp.setup`, the cells of the model's times and their clones are scored. Without it, all
        cells are.
    reference, key
        The AnnData that holds the model, and the model's name there.
    time
        Score every cell as one of this input time of the model. Needed without ``setup`` if the model has several.
    layer
        The layer of ``adata`` that holds the genes; by default the one used in training, if it is there, else ``X``.
    missing_genes
        ``"error"``, or ``"mean"`` to give genes that ``adata`` lacks their mean in training. That weakens the
        prediction if they matter; at most half may be missing.
    %(device)s
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``obsm["fate_scores_applied"]``, ``obs["predicted_fate_applied"]`` and
    ``uns["clades"]["applied_prediction"]``. Read them with :func:`clades.get.fate_scores` and
    :func:`clades.get.fate_predictions`.
    """
    trained = _store.load(reference, (layout.FATE_PREDICTION, key), FatePrediction)
    adata = adata.copy() if copy else adata
    _refuse_taken(adata, layout.FATE_PREDICTION, key_added)
    model, scorer = trained.model, Scorer(trained.model, find_device(device))
    matrix, absent = read_like(adata, trained.source, model.reader.genes, layer=layer, missing_genes=missing_genes)
    clones, probabilities = np.zeros(0, dtype=object), np.zeros((0, len(trained.fates)))
    has_clones = time is None and _store.exists(adata, layout.SETUP)
    with one_thread():
        if has_clones:
            cells, sequences, _ = read_sequences(adata, trained.tags if len(trained.tags) > 1 else None)
            at = model_steps(trained.times, cells.times)
            step, profiles = sequences.steps(at), sequences.profiles(matrix, at)
            seen = np.flatnonzero(profiles.seen.any(axis=1))
            clones, probabilities = sequences.names[seen], softmax(scorer.logits(profiles, seen, absent), axis=1)
        elif time is None and len(trained.times) > 1:
            raise ValueError(
                f"The model reads the times {listing(trained.times)}. Say which these cells are from with `time=`, "
                "or run `cl.pp.setup` on them."
            )
        else:
            at = time_positions(parse_times(trained.times[0] if time is None else time), trained.times)
            step = np.full(adata.n_obs, at[0])
        evidence = np.zeros((adata.n_obs, len(trained.fates)))
        alone = Profiles.of_cells(matrix, step, len(trained.times))
        evidence[step >= 0] = scorer.logits(alone, np.flatnonzero(step >= 0), absent) - model.log_prior
    _store.save(
        adata,
        (layout.APPLIED_PREDICTION, key_added),
        AppliedPrediction(trained.fates, clones, probabilities),
        params={"key": key, "time": time, "layer": layer, "missing_genes": missing_genes},
        parents=[layout.SETUP] if has_clones else [],
        **_cell_fields(cell_scores(evidence, step, trained.cell_sharpness, model.log_prior), trained.fates, key_added),
    )
    return adata if copy else None


def _refuse_taken(adata: Data, slot: layout.Slot, key: str) -> None:
    """Trained and applied predictions name their per-cell fields alike."""
    if _store.exists(adata, (slot, key)):
        raise ValueError(f"A result of `{slot.made_by}` is stored under {key!r}. Choose another `key_added`.")


def _cell_fields(scores: Floats, fates: Labels, key: str) -> dict[str, Any]:
    likeliest = np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))
    return {
        "obs": {layout.keyed(layout.PREDICTED_FATE, key): pd.Categorical.from_codes(likeliest, pd.Index(fates))},
        "obsm": {layout.keyed(layout.FATE_SCORES, key): scores},
    }
