from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .. import _matrices, _store
from .._checks import listing, positions, warn, whole_number
from .._parallel import seeds
from .._sequence.metrics import correlation
from .._sequence.perturbation import (
    Experiment,
    Response,
    matched_controls,
    profile_changes,
    respond,
    shift_tests,
)
from .._sequence.records import Perturbation, Source
from .._sequence.sequences import Profiles
from .._sequence.training import run_fits
from .._store import layout
from .._torch import find_device
from .._types import Data, Floats, Ints, Seed
from ._sequence_inputs import model_steps, single_time
from ._trained import Trained, read_trained

MAX_GENES = 200


def perturb(
    adata: Data,
    *,
    knock_out: str | Sequence[str] = (),
    overexpress: str | Sequence[str] = (),
    time: Any = None,
    factor: float = 5.0,
    fates: str | Sequence[str] | None = None,
    n_controls: int = 99,
    max_clones: int = 2000,
    key: str = "default",
    layer: str | None = None,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Knock out or over-express genes in silico, generate the later expression, and predict fate again.

    The result suggests hypotheses. It does not show cause: a gene that only marks a fate shifts the prediction too.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` on genes. Its expression is not changed.
    knock_out, overexpress
        The genes to set to zero, and those to multiply by ``factor``, all at once.
    time
        One of the model's input times; by default the first. Clones with cells at that time are perturbed.
    factor
        What over-expression multiplies each cell's amount by, before the logarithm.
    fates
        Perturb only the clones whose real fate is one of these.
    n_controls
        Sets of random genes of like expression that get the same treatment.
    max_clones
        Perturb a random sample of this many clones, if there are more. Every control set is run on each.
    key
        The name of the fate model.
    layer
        The layer that now holds the values that the model was trained on, if they have moved.
    device
        ``"cpu"`` or ``"cuda"``.
    n_jobs
        Folds to work on at once; by default one for each core.
    rng
        Seed.
    key_added
        The name of this result; by default ``key``.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["perturbation"]``. Read it with :func:`clades.get.perturbation`,
    :func:`clades.get.perturbation_tests` and :func:`clades.get.perturbed_expression`.
    """
    whole_number("n_controls", n_controls, 1, 1000)
    whole_number("max_clones", max_clones, 1)
    adata = adata.copy() if copy else adata
    ref = (layout.PERTURBATION, key if key_added is None else key_added)
    _store.exists(adata, ref)  # refuses a bad key before the work
    trained = read_trained(adata, key, layer, find_device(device))
    record, sequences = trained.record, trained.sequences
    genes, factors = _treatment(record.source, knock_out, overexpress, factor)
    when = float(record.times[0]) if time is None else single_time(adata, "time", time)
    if not np.isclose(when, record.times).any():
        raise ValueError(f"The model does not read time {when:g}. Choose `time` from: {listing(record.times)}.")
    step = int(np.abs(record.times - when).argmin())
    treated = trained.profiles.seen[trained.clones, step]
    if fates is not None:
        treated &= np.isin(trained.observed, positions("fate", fates, record.fates))
    if not treated.any():
        raise ValueError(f"None of these clones has cells at time {when:g}. Choose another `time` or other `fates`.")
    if len(unread := np.setdiff1d(genes, trained.genes)):
        warn(f"The model does not read {listing(record.source.names[unread])}, which hardly vary in its input cells.")

    control_seed, interval_seed, *fold_seeds, sample_seed = seeds(rng, len(trained.scorers) + 3)
    treated[treated] = np.random.default_rng(sample_seed).permutation(treated.sum()) < max_clones
    later_times = np.append(record.times[step + 1 :], min(record.fate_time, trained.sampled[-1]))
    at = model_steps(np.append(when, later_times), trained.sampled)
    if later_times[-1] <= record.times[-1]:
        at[-1] = len(trained.sampled) + len(at)  # no cells were sampled after the inputs
    later = [sequences.profiles(trained.matrix, at[[i]], trained.clones) for i in range(1, len(at))]
    experiment = _experiment(trained, treated, step, at[:1], genes, factors, n_controls, control_seed)

    def run(fold: int) -> Response:
        train, test = trained.clones[trained.fold != fold], trained.clones[treated & (trained.fold == fold)]
        given = trained.scorers[fold], trained.profiles, later, experiment, train, test, sequences.family
        return respond(*given, record.architecture, np.random.default_rng(fold_seeds[fold]))

    fold = trained.fold[treated]
    responses = dict(zip(np.unique(fold), run_fits(run, np.unique(fold).tolist(), n_jobs, "Perturbing"), strict=True))
    before, after = np.zeros((len(fold), len(record.fates))), np.zeros((n_controls + 1, len(fold), len(record.fates)))
    sums, n_clones = np.zeros((2 + len(later), len(trained.genes))), np.zeros(len(trained.genes))
    for number, response in responses.items():
        before[fold == number], after[:, fold == number] = response.before, response.after
        columns = np.searchsorted(trained.genes, record.fold_models[number].reader.genes)
        sums[:, columns] += np.concatenate([response.final, response.expression_change])
        n_clones[columns] += len(response.before)
    read = n_clones > 0
    final, change = np.split(sums[:, read] / n_clones[read], [2])
    generated = np.isfinite(change.sum(axis=1))
    if not generated[:-1].all():
        warn(
            f"Too few clones link time {when:g} to {listing(later_times[:-1][~generated[:-1]])}, which is left as seen."
        )

    clones = trained.clones[treated]
    tests = shift_tests(before, after, record.fates, sequences.family[clones], np.random.default_rng(interval_seed))
    likeness = correlation(final[:, None], _fate_means(trained, later[-1])[:, trained.genes[read]])
    likeness = likeness if generated[-1] else np.full_like(likeness, np.nan)
    result = Perturbation(
        clones=sequences.names[clones],
        fates=record.fates,
        observed=trained.observed[treated],
        before=before,
        after=after[0],
        control=after[1:].mean(axis=0) - before,
        tests=tests.assign(resemblance_before=likeness[0], resemblance_after=likeness[1]),
        genes=record.source.names[trained.genes[read]],
        later_times=later_times[generated],
        expression_change=change[generated].astype(np.float32),
    )
    names = record.source.names
    params = {"knock_out": names[genes[factors == 0]], "overexpress": names[genes[factors > 0]], "time": when}
    params |= {"factor": factor, "fates": fates, "n_controls": n_controls, "max_clones": max_clones}
    params |= {"key": key, "rng": rng}
    _store.save(adata, ref, result, params=params, parents=[(layout.FATE_PREDICTION, key)])
    return adata if copy else None


def _treatment(source: Source, knock_out: Any, overexpress: Any, factor: float) -> tuple[Ints, Floats]:
    """The genes, and what each is multiplied by."""
    if not isinstance(factor, Real) or not 0 < factor <= 1e6:
        raise ValueError(f"`factor` must be a number above 0 and at most a million, not {factor!r}.")
    if source.scale == "scaled":
        raise ValueError(
            "The model was trained on scaled values, in which zero is not the absence of a gene. "
            "Run `cl.tl.predict_fate` on counts or logged values."
        )
    off, up = (pd.unique(positions("gene", genes, source.names)) for genes in (knock_out, overexpress))
    if len(both := np.intersect1d(off, up)):
        raise ValueError(f"{listing(source.names[both])} cannot be both knocked out and over-expressed.")
    if not 1 <= len(off) + len(up) <= MAX_GENES:
        raise ValueError(f"Name from 1 to {MAX_GENES} genes in `knock_out` and `overexpress`.")
    return np.concatenate([off, up]), np.repeat([0.0, factor], [len(off), len(up)])


def _experiment(
    trained: Trained,
    treated: np.ndarray,
    step: int,
    time: Ints,
    genes: Ints,
    factors: Floats,
    n_controls: int,
    seed: Seed,
) -> Experiment:
    pool, row = trained.sequences.pooling(time, trained.clones[treated])
    mean = _matrices.moments(trained.profiles.matrix, trained.profiles.row[trained.clones[treated], step])[0]
    controls = matched_controls(mean, genes, trained.genes, n_controls, np.random.default_rng(seed))
    gene_sets, source = np.vstack([genes, controls]), trained.record.source
    logged = _matrices.is_logged(source.scale, source.preprocessing)
    return Experiment(step, gene_sets, profile_changes(trained.matrix, pool, gene_sets, factors, logged), row[:, 0])


def _fate_means(trained: Trained, outcome: Profiles) -> Floats:
    """Fates × genes: the real expression of each fate's clones at the outcome's time."""
    row = outcome.row[trained.clones, 0]
    rows = [row[(row >= 0) & (trained.observed == fate)] for fate in range(len(trained.record.fates))]
    nothing = np.full(outcome.matrix.shape[1], np.nan)
    return np.array([_matrices.moments(outcome.matrix, some)[0] if len(some) else nothing for some in rows])
