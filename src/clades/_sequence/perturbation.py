"""Change genes at one time, generate what follows, and classify the clone again."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._matrices import Matrix, batches, dense
from .._types import Bools, Floats, Ints, Labels
from .classifier import Scorer
from .expression import Target, learn
from .generator import Predictor
from .metrics import resamples, weighted_mean, with_interval
from .records import Architecture
from .sequences import Profiles
from .training import array, tensor

MIN_FAMILIES = 8  # to learn a generator from
NEIGHBOURS = 100  # genes of the nearest mean expression, among which controls are drawn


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


def matched_controls(mean: Floats, genes: Ints, candidates: Ints, n_sets: int, rng: np.random.Generator) -> Ints:
    """Sets × genes: for each of ``genes``, another of like mean expression; no gene twice in a set."""
    candidates = np.setdiff1d(candidates, genes)
    if len(candidates) < 2 * len(genes):
        raise ValueError(
            f"Controls for {len(genes):,} genes need {2 * len(genes):,} other genes that vary, but there are "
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
