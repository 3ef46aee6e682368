"""Change genes at one time, generate what follows, and classify the clone again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._checks import counted
from .._matrices import Matrix, batches, dense, is_logged, moments
from .._parallel import seeds
from .._types import Bools, Floats, Ints, Labels, Seed
from .classifier import Scorer
from .expression import Target, learn
from .generator import Predictor
from .metrics import correlation, resamples, weighted_mean, with_interval
from .records import Architecture, Perturbation
from .sequences import Profiles
from .trained import Trained
from .training import array, run_fits, tensor

MIN_FAMILIES = 8  # to learn a generator from
NEIGHBOURS = 100  # genes of the nearest mean expression, among which controls are drawn


@dataclass(frozen=True)
class Treatment:
    """What is done, to which clones, and when its effects are looked for."""

    genes: Ints
    factors: Floats  # what each gene is multiplied by
    treated: Bools  # among the model's clones
    step: int  # among the classifier's input times
    times: Ints  # that time, then ``later_times``, as places among the sampled times
    later_times: Floats  # the remaining inputs, then the outcome's
    shows_outcome: Bools  # by cell


@dataclass(frozen=True)
class Experiment:
    """Sets of genes, the real one and then its controls, and what changing them does to the clones' profiles."""

    step: int  # among the classifier's input times
    gene_sets: Ints  # sets × genes
    change: Floats  # sets × profiles × genes
    row: Ints  # each sequence's profile in ``change``


@dataclass(frozen=True)
class Response:
    """What one fold's models make of its test clones."""

    before: Floats  # clones × fates
    after: Floats  # sets × clones × fates
    final: Floats  # (before, after) × genes: generated expression at the last time, summed over clones
    expression_change: Floats  # later times × genes, summed over clones


def run_perturbation(
    trained: Trained, treatment: Treatment, *, n_controls: int, max_clones: int, rng: Seed, n_jobs: int | None
) -> Perturbation:
    """Treat each clone with the models of the fold that did not see it, beside sets of random genes."""
    record, sequences, treated = trained.record, trained.sequences, treatment.treated.copy()
    control_seed, interval_seed, *fold_seeds, sample_seed = seeds(rng, len(trained.scorers) + 3)
    treated[treated] = np.random.default_rng(sample_seed).permutation(treated.sum()) < max_clones
    clones, fold = trained.clones[treated], trained.fold[treated]
    later = _later_profiles(trained, treatment)
    experiment = _experiment(trained, treatment, clones, n_controls, np.random.default_rng(control_seed))

    def run(number: int) -> Response:
        train, test = trained.clones[trained.fold != number], clones[fold == number]
        given = trained.scorers[number], trained.profiles, later, experiment, train, test, sequences.family
        return respond(*given, record.architecture, np.random.default_rng(fold_seeds[number]))

    folds = np.unique(fold).tolist()
    before, after = np.zeros((len(fold), len(record.fates))), np.zeros((n_controls + 1, len(fold), len(record.fates)))
    sums, n_clones = np.zeros((2 + len(later), len(trained.genes))), np.zeros(len(trained.genes))
    for number, response in zip(folds, run_fits(run, folds, n_jobs, "Perturbing"), strict=True):
        before[fold == number], after[:, fold == number] = response.before, response.after
        columns = np.searchsorted(trained.genes, record.fold_models[number].reader.genes)
        sums[:, columns] += np.concatenate([response.final, response.expression_change])
        n_clones[columns] += len(response.before)
    read = n_clones > 0
    final, change = np.split(sums[:, read] / n_clones[read], [2])
    generated = np.isfinite(change.sum(axis=1))

    tests = shift_tests(before, after, record.fates, sequences.family[clones], np.random.default_rng(interval_seed))
    likeness = correlation(final[:, None], _fate_means(trained, later[-1])[:, trained.genes[read]])
    likeness = likeness if generated[-1] else np.full_like(likeness, np.nan)
    return Perturbation(
        clones=sequences.names[clones],
        fates=record.fates,
        observed=trained.observed[treated],
        before=before,
        after=after[0],
        control=after[1:].mean(axis=0) - before,
        tests=tests.assign(resemblance_before=likeness[0], resemblance_after=likeness[1]),
        genes=record.source.names[trained.genes[read]],
        later_times=treatment.later_times[generated],
        expression_change=change[generated].astype(np.float32),
    )


def _later_profiles(trained: Trained, treatment: Treatment) -> list[Profiles]:
    every = trained.sequences
    final = replace(every, cell_time=np.where(treatment.shows_outcome, every.cell_time, -1))
    *inputs, last = treatment.times[1:, None]
    pairs = [*((every, time) for time in inputs), (final, last)]
    return [sequences.profiles(trained.matrix, time, trained.clones) for sequences, time in pairs]


def _experiment(
    trained: Trained, treatment: Treatment, clones: Ints, n_controls: int, rng: np.random.Generator
) -> Experiment:
    pool, row = trained.sequences.pooling(treatment.times[:1], clones)
    mean = moments(trained.profiles.matrix, trained.profiles.row[clones, treatment.step])[0]
    gene_sets = np.vstack([treatment.genes, matched_controls(mean, treatment.genes, trained.genes, n_controls, rng)])
    logged = is_logged(trained.record.source.scale, trained.record.source.preprocessing)
    change = profile_changes(trained.matrix, pool, gene_sets, treatment.factors, logged)
    return Experiment(treatment.step, gene_sets, change, row[:, 0])


def _fate_means(trained: Trained, outcome: Profiles) -> Floats:
    """Fates × genes: the real expression of each fate's clones at the outcome's time."""
    row = outcome.row[trained.clones, 0]
    rows = [row[(row >= 0) & (trained.observed == fate)] for fate in range(len(trained.record.fates))]
    nothing = np.full(outcome.matrix.shape[1], np.nan)
    return np.array([moments(outcome.matrix, some)[0] if len(some) else nothing for some in rows])


def matched_controls(mean: Floats, genes: Ints, candidates: Ints, n_sets: int, rng: np.random.Generator) -> Ints:
    """Sets × genes: for each of ``genes``, another of like mean expression; no gene twice in a set."""
    candidates = np.setdiff1d(candidates, genes)
    if len(candidates) < 2 * len(genes):
        raise ValueError(
            f"Controls for {counted(len(genes), 'gene')} need {2 * len(genes):,} other genes that vary, not "
            f"{len(candidates):,}. Perturb fewer genes."
        )
    sets = np.full((n_sets, len(genes)), -1)
    n_near = max(min(NEIGHBOURS, len(candidates) // 4), 2 * len(genes))
    for i, gene in enumerate(genes):
        near = candidates[np.argsort(np.abs(mean[candidates] - mean[gene]), kind="stable")[:n_near]]
        for one in sets:
            one[i] = rng.choice(near[~np.isin(near, one)])
    return sets


def profile_changes(matrix: Matrix, pool: sparse.csr_array, gene_sets: Ints, factors: Floats, logged: bool) -> Floats:
    """Sets × profiles × genes: how the profiles move when each cell's amount of a gene is multiplied by its factor."""
    cells = np.unique(pool.indices)
    genes, where = np.unique(gene_sets, return_inverse=True)
    pool, matrix = pool[:, cells], matrix[cells][:, genes]
    changes = []
    for columns in where.reshape(gene_sets.shape):
        old = dense(matrix[:, columns])
        changes.append(pool @ ((np.log1p(np.expm1(old) * factors) if logged else old * factors) - old))
    return np.array(changes, dtype=np.float32)


def respond(
    scorer: Scorer,
    profiles: Profiles,
    later: list[Profiles],
    experiment: Experiment,
    train: Ints,
    test: Ints,
    family: Ints,
    architecture: Architecture,
    rng: np.random.Generator,
) -> Response:
    """Learn generators of the ``later`` times (the remaining inputs, then the outcome) and run the experiment.

    A later input becomes what was seen plus what the perturbation changes in the generated expression, so a clone
    keeps all that the generator cannot explain, and a perturbation that does nothing shifts nothing.
    """
    features, step = scorer.features, experiment.step
    genes, device = features.reader.genes, features.device
    so_far = np.arange(profiles.row.shape[1]) <= step
    known = Profiles(profiles.matrix, np.where(so_far, profiles.row, -1))
    predictors: list[Predictor | None] = []
    for target in later:
        usable = train[known.seen[train].any(axis=1) & target.seen[train, 0]]
        if len(np.unique(family[usable])) < MIN_FAMILIES:
            predictors.append(None)
        else:
            generator, _ = learn(features, known, Target(target, genes), usable, family[usable], architecture, rng)
            predictors.append(Predictor(generator, features))

    before, after = [], []
    final, change = np.zeros((2, len(genes))), np.zeros((len(later), len(genes)))
    for some in batches(test, profiles.row.shape[1] * len(genes)):
        values, seen = features.read(profiles, some)
        early = seen & tensor(so_far, device)
        unchanged = [None if predict is None else predict(values, early) for predict in predictors]
        before.append(array(scorer(values, seen).softmax(dim=1)))
        by_set = []
        for number, (gene_set, moves) in enumerate(zip(experiment.gene_sets, experiment.change, strict=True)):
            read = np.isin(gene_set, genes)
            edited = values.clone()
            edited[:, step, tensor(np.searchsorted(genes, gene_set[read]), device)] += tensor(
                moves[experiment.row[some]][:, read], device
            )
            # The outcome is no input of the classifier, so controls need not generate it.
            for i, (predict, plain) in enumerate(zip(predictors[: len(later) - bool(number)], unchanged, strict=False)):
                if predict is None or plain is None:
                    change[i] = np.nan
                    continue
                generated = predict(edited, early)
                if i + 1 < len(later):
                    edited[:, step + 1 + i] += generated - plain
                else:
                    final += array(torch.stack([plain, generated]).sum(dim=1))
                if number == 0:
                    change[i] += array((generated - plain).sum(dim=0))
            by_set.append(array(scorer(edited, seen).softmax(dim=1)))
        after.append(np.stack(by_set))
    return Response(np.concatenate(before), np.concatenate(after, axis=1), final, change)


def shift_tests(before: Floats, after: Floats, fates: Labels, family: Ints, rng: np.random.Generator) -> pd.DataFrame:
    """The mean shift toward each fate, with its interval, against the shifts that the control sets give."""
    shifts, weights = after - before, resamples(family, rng)
    real, controls = shifts[0].mean(axis=0), shifts[1:].mean(axis=1)
    estimates = np.array([with_interval(weighted_mean(weights, shift)) for shift in shifts[0].T])
    as_large: Bools = np.abs(controls) >= np.abs(real) - 1e-7
    switched = after[0].argmax(axis=1)[after[0].argmax(axis=1) != before.argmax(axis=1)]
    return pd.DataFrame(
        {
            "fate": fates,
            **dict(zip(("shift", "ci_low", "ci_high"), estimates.T, strict=True)),
            "control_shift": controls.mean(axis=0),
            **dict(zip(("control_low", "control_high"), np.quantile(controls, [0.025, 0.975], axis=0), strict=True)),
            "pval": (1 + as_large.sum(axis=0)) / (1 + len(controls)),
            "switched": np.bincount(switched, minlength=len(fates)) / len(before),
        }
    )
