from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import _store
from .._checks import counted, listing, positions, time_positions, whole_number
from .._clones.lineage import Lineage
from .._docs import documented
from .._matrices import Matrix, variable_genes
from .._parallel import seeds
from .._sequence.cross_fitting import Problem
from .._sequence.expression import Target, cross_predict, generate, nearest_copy
from .._sequence.features import Features
from .._sequence.generator import Predictor
from .._sequence.metrics import expression_metrics
from .._sequence.records import Architecture, ExpressionPrediction, Source
from .._sequence.sequences import Sequences, assign_folds
from .._store import layout
from .._torch import find_device, one_thread
from .._types import Data, Ints, Seed
from ._encode import encoder_settings
from ._sequence_inputs import (
    MAX_FOLDS,
    input_positions,
    model_steps,
    read_like,
    read_sequences,
    read_source,
    sampled_times,
    single_time,
)

MAX_VALUES = 100_000_000  # clones × predicted genes


@documented
def predict_expression(
    adata: Data,
    *,
    time: Any = None,
    times: Any = None,
    genes: Sequence[str] | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    tags: Sequence[str] | None = None,
    network: str = "bilstm",
    depth: int = 1,
    width: int = 32,
    activation: str = "leaky_relu",
    preprocessing: str = "log",
    n_genes: int = 1000,
    n_latent: int = 32,
    n_folds: int = 5,
    reference: Data | None = None,
    key: str = "default",
    missing_genes: str = "error",
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str = "default",
    copy: bool = False,
) -> Data | None:
    """Predict each clone's mean expression at a held-out time, later than its inputs or between them.

    Clones with cells at that time are predicted out of fold, and compared with the mean of the time and with a copy
    of their nearest input time. Clones without cells then are imputed.

    Parameters
    ----------
    %(after_setup)s
    time
        The time to predict; by default the last.
    times
        The input times; by default all others.
    genes
        The genes to predict; by default the ``n_genes`` most variable.
    use_rep
        An embedding in ``obsm`` to read and to predict, instead of genes.
    layer, tags, network, depth, width, activation, preprocessing, n_genes, n_latent, n_folds, device, n_jobs
        As in :func:`clades.tl.predict_fate`.
    reference, key
        Instead of training, use the model stored under ``key`` in this AnnData, with its times and genes.
    missing_genes
        With ``reference``: ``"error"``, or ``"mean"`` to give genes that ``adata`` lacks their mean in training.
    %(rng)s
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["expression_prediction"]``. Read it with :func:`clades.get.expression_predictions` and
    :func:`clades.get.expression_metrics`.
    """
    adata = adata.copy() if copy else adata
    _store.exists(adata, (layout.EXPRESSION_PREDICTION, key_added))  # refuses a bad key before the work
    where, (split_seed, fit_seed, interval_seed) = find_device(device), seeds(rng, 3)
    if reference is None:
        if encoded := encoder_settings(adata, use_rep):
            use_rep, (layer, preprocessing, n_genes, n_latent) = None, encoded
        architecture = Architecture(network, depth, width, activation, n_genes, n_latent)
        cells, sequences, tag_keys = read_sequences(adata, tags)
        at, held_out = expression_times(adata, cells, time, times)
        source, matrix = read_source(adata, use_rep, layer, preprocessing)
        columns = predicted_columns(source, matrix, genes, n_genes, len(sequences.names))
        problem, target = expression_problem(source, matrix, sequences, at, held_out, columns, n_folds, split_seed)
        profiles, clones = problem.profiles, np.flatnonzero(problem.profiles.seen.any(axis=1))
        fold = problem.family_fold[sequences.family[clones]]
        predicted, mean, reader, generator = cross_predict(
            problem, target, clones, fold, architecture, rng=fit_seed, n_jobs=n_jobs, device=where
        )
        fold, observed = np.where(fold < n_folds, fold, -1), target.of(clones)
        input_times, when = cells.times[at], float(cells.times[held_out[0]])
        scored = np.ones(len(columns), dtype=bool)
        params = {"use_rep": use_rep, "preprocessing": preprocessing, "n_folds": n_folds} | asdict(architecture)
    else:
        if any(given is not None for given in (time, times, genes, use_rep, tags)):
            raise ValueError("With `reference`, the stored model sets `time`, `times`, `genes`, `use_rep` and `tags`.")
        trained = _store.load(reference, (layout.EXPRESSION_PREDICTION, key), ExpressionPrediction)
        source, reader, generator = trained.source, trained.reader, trained.generator
        input_times, when, columns = trained.times, trained.time, reader.genes[generator.genes]
        matrix, absent = read_like(adata, source, reader.genes, layer=layer, missing_genes=missing_genes)
        cells, sequences, tag_keys = read_sequences(adata, trained.tags if len(trained.tags) > 1 else None)
        profiles = sequences.profiles(matrix, model_steps(input_times, cells.times))
        held_out = model_steps(np.append(input_times, when), cells.times)[-1:]
        clones, scored = np.flatnonzero(profiles.seen.any(axis=1)), ~np.isin(columns, absent)
        with one_thread():
            predicted = generate(Predictor(generator, Features(reader, where)), profiles, clones, absent)
        observed = Target(sequences.profiles(matrix, held_out, inherit=False), columns).of(clones)
        observed[:, ~scored] = np.nan
        mean, fold, params = np.tile(generator.mean, (len(clones), 1)), np.full(len(clones), -1), {"key": key}

    predicted = predicted if source.scale in ("scaled", "embedding") else predicted.clip(min=0)
    state = sequences.commonest(cells.state, cells.time == held_out[0], max(len(cells.states), 1))[clones]
    states, seen = np.append(cells.states, "")[state], ~np.isnan(observed).all(axis=1)
    nearest = nearest_copy(profiles, clones, columns, np.abs(input_times - when))
    guesses = {"final": predicted, "time_mean": mean, "nearest_time": nearest}
    metrics = expression_metrics(
        {name: values[seen][:, scored] for name, values in guesses.items()},
        observed[seen][:, scored],
        states[seen],
        sequences.family[clones[seen]],
        np.random.default_rng(interval_seed),
    )
    # Logged expression needs no more than three digits, and these two arrays are most of what is stored.
    compact = np.float32 if source.use_rep is not None or source.preprocessing == "none" else np.float16
    record = ExpressionPrediction(
        source=source,
        tags=tag_keys,
        times=input_times,
        time=when,
        genes=source.names[columns],
        clones=sequences.names[clones],
        states=states,
        fold=fold,
        predicted=predicted.astype(compact),
        observed=observed.astype(compact),
        metrics=metrics,
        reader=reader,
        generator=generator,
    )
    _store.save(
        adata,
        (layout.EXPRESSION_PREDICTION, key_added),
        record,
        params={"time": when, "times": input_times, "layer": layer, "tags": tag_keys, "rng": rng} | params,
        parents=[layout.SETUP],
        columns=list(tag_keys) if len(tag_keys) > 1 else [],
    )
    return adata if copy else None


def expression_times(adata: Data, cells: Lineage, time: Any, times: Any) -> tuple[Ints, Ints]:
    """Where the input times and the held-out one stand among the sampled times."""
    when = cells.times[-1] if time is None else single_time(adata, "time", time)
    held_out = time_positions(np.array([when]), cells.times)
    others = np.delete(cells.times, held_out)
    if not len(others):
        raise ValueError(f"All cells are of time {when:g}. Predicting one time from others needs at least two.")
    at = input_positions(others, cells.times) if times is None else sampled_times(adata, times, cells.times)
    if held_out[0] in at:
        raise ValueError(
            f"Time {when:g} is the one to predict, so using its cells is not a prediction. "
            f"Choose `times` from: {listing(others)}."
        )
    return at, held_out


def predicted_columns(source: Source, matrix: Matrix, genes: Any, n_genes: int, n_clones: int) -> Ints:
    """The columns to predict. They say what is reported, and are not chosen by how well they are predicted."""
    if genes is not None:
        columns = np.unique(positions("gene", genes, source.names))
    elif source.use_rep is not None:
        columns = np.arange(len(source.names))
    else:
        columns = variable_genes(matrix, np.arange(matrix.shape[0]), n_genes)
    if not 1 <= len(columns) <= MAX_VALUES // n_clones:
        raise ValueError(f"For {n_clones:,} clones, from 1 to {MAX_VALUES // n_clones:,} `genes` can be predicted.")
    return columns


def expression_problem(
    source: Source,
    matrix: Matrix,
    sequences: Sequences,
    at: Ints,
    held_out: Ints,
    columns: Ints,
    n_folds: int,
    seed: Seed,
) -> tuple[Problem, Target]:
    """The clones with cells both at an input time and at the held-out one, in folds."""
    whole_number("n_folds", n_folds, 2, MAX_FOLDS)
    profiles = sequences.profiles(matrix, at)
    with_input = np.flatnonzero(profiles.seen.any(axis=1))
    target = Target(sequences.profiles(matrix, held_out, with_input, inherit=False), columns)
    clones = np.flatnonzero(target.profiles.seen[:, 0])
    if (n := len(np.unique(sequences.family[clones]))) < (needed := max(2 * n_folds, 10)):
        raise ValueError(
            "Too few clones have cells both at an input time and at the time to predict: "
            f"{counted(n, 'unrelated one')}, where {needed} are needed. Add input `times`, or choose another `time`."
        )
    fold = assign_folds(sequences.family[clones], np.zeros_like(clones), n_folds, np.random.default_rng(seed))
    return Problem(matrix, source.use_rep is None, sequences, at, profiles, clones, fold), target
