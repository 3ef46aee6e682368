"""Fate prediction fold by fold: nothing that scores a clone has seen a cell of its family."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import softmax

from .._matrices import Matrix, association
from .._parallel import seeds
from .._types import Floats, Ints, Seed
from .classifier import Candidates, Scorer, blend_weights, fit_classifier, training_set
from .features import Features, fit_features, gene_budget
from .records import FATE_MODELS, Architecture, Classifier
from .sequences import Profiles, Sequences
from .smoother import Places
from .training import array, run_fits

MAX_TELLING = 500


@dataclass(frozen=True)
class OtherTimes:
    """Every sequence's fate, or -1, and the profiles of those with one at the times before it that are not inputs."""

    label: Ints
    profiles: Profiles

    @staticmethod
    def of(sequences: Sequences, matrix: Matrix, times: Ints, label: Ints) -> OtherTimes:
        pool, row = sequences.pooling(times, np.flatnonzero(label >= 0), inherit=False)
        return OtherTimes(label, Profiles(pool @ matrix, row))


@dataclass(frozen=True)
class Problem:
    """The clones that have both inputs and an outcome, in folds."""

    matrix: Matrix
    is_genes: bool
    sequences: Sequences
    times: Ints
    profiles: Profiles
    clones: Ints
    fold: Ints
    others: OtherTimes | None = None  # with these, a smoother joins the blend

    @property
    def family(self) -> Ints:
        return self.sequences.family[self.clones]

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def family_fold(self) -> Ints:
        """A family of no fold, and family -1, get ``n_folds``: the number of the model that learns from all clones."""
        fold = np.full(self.sequences.family.max() + 2, self.n_folds)
        fold[self.family] = self.fold
        return fold

    @property
    def cell_fold(self) -> Ints:
        return self.family_fold[self.sequences.cell_family]

    def features(
        self,
        fold: int,
        architecture: Architecture,
        rng: np.random.Generator,
        device: torch.device,
        include: Ints | None = None,
    ) -> Features:
        """Select genes and train the encoder on cells of the input times, without the families of ``fold``.

        Later cells would tie a clone's private expression to its fate, and so give away the validation clones.
        """
        allowed = (self.cell_fold != fold) | (fold == self.n_folds)
        cells = np.flatnonzero(allowed & (self.sequences.steps(self.times) >= 0))
        genes = (self.matrix, cells) if self.is_genes else None
        return fit_features(self.profiles, self.clones[self.fold != fold], genes, architecture, rng, device, include)


@dataclass(frozen=True)
class CrossFit:
    models: list[Classifier]  # one for each fold, then the one trained on all clones
    probabilities: dict[str, np.ndarray]
    cell_scores: Floats  # NaN for cells of other times
    cell_sharpness: Floats


def fit_fold(
    problem: Problem,
    features: Features,
    profiles: Profiles,
    label: Ints,
    fold: int,
    architecture: Architecture,
    rng: np.random.Generator,
) -> Candidates:
    """Train on the clones outside ``fold``."""
    train = problem.fold != fold
    data = training_set(features, profiles, problem.clones[train], problem.family[train], label[train], rng)
    places = _places(problem, features, profiles, problem.clones[train], array(data.part))
    return fit_classifier(data, places, label[train], int(label.max()) + 1, architecture, rng)


def _places(problem: Problem, features: Features, profiles: Profiles, clones: Ints, part: Ints) -> Places | None:
    """What a smoother may learn from: the families of ``clones``, and those that have no cell to be scored."""
    if problem.others is None:
        return None
    sequences, others = problem.sequences, problem.others.profiles
    scored = sequences.cell_family[sequences.steps(problem.times) >= 0]
    allowed = np.isin(sequences.family, sequences.family[clones]) | ~np.isin(sequences.family, scored)
    family_part = np.full(sequences.family.max() + 1, -1)
    family_part[sequences.family[clones]] = part

    values, owners = [], []
    for source, some in ((profiles, clones), (others, np.flatnonzero(allowed & others.seen.any(axis=1)))):
        values.append(source.dense(some, features.reader.genes[features.summary])[source.seen[some]])
        owners.append(some[np.nonzero(source.seen[some])[0]])
    owner, latest = np.concatenate(owners), profiles.seen[clones].sum(axis=1).cumsum() - 1
    label, is_input = problem.others.label[owner], np.arange(len(owner)) < len(owners[0])
    return Places(np.concatenate(values), label, family_part[sequences.family[owner]], is_input, latest)


def cross_fit(
    problem: Problem,
    label: Ints,
    architecture: Architecture,
    *,
    blend: bool,
    rng: Seed,
    n_jobs: int | None,
    device: torch.device,
) -> CrossFit:
    """Out-of-fold probabilities from each of ``FATE_MODELS``, and calibrated scores for every early cell."""
    shuffle_seed, *fold_seeds = seeds(rng, problem.n_folds + 2)
    shuffled = problem.profiles.shuffled(problem.clones, np.random.default_rng(shuffle_seed))
    work = partial(_one_fold, problem, shuffled, label, architecture, blend, device)
    results = run_fits(work, list(enumerate(fold_seeds)), n_jobs, "Training folds")

    n_fates = label.max() + 1
    probabilities = {name: np.zeros((len(label), n_fates)) for name in FATE_MODELS}
    cell_logits = np.full((problem.matrix.shape[0], n_fates), np.nan)
    for fold, (_, logits, cells, evidence) in enumerate(results):
        cell_logits[cells] = evidence
        for name, values in logits.items():
            probabilities[name][problem.fold == fold] = softmax(values, axis=1)
    models = [result[0] for result in results]
    step, log_prior = problem.sequences.steps(problem.times), models[-1].log_prior
    sharpness = _cell_sharpness(problem, label, cell_logits, log_prior)
    return CrossFit(models, probabilities, cell_scores(cell_logits, step, sharpness, log_prior), sharpness)


def cell_scores(evidence: Floats, step: Ints, sharpness: Floats, log_prior: Floats) -> Floats:
    """Probabilities from cells' log odds beyond the prior; NaN where ``step`` is -1."""
    scores = np.full(evidence.shape, np.nan, dtype=np.float32)
    early = step >= 0
    scores[early] = softmax(log_prior + sharpness[step[early], None] * evidence[early], axis=1)
    return scores


def _one_fold(
    problem: Problem,
    shuffled: Profiles,
    label: Ints,
    architecture: Architecture,
    blend: bool,
    device: torch.device,
    task: tuple[int, np.random.SeedSequence],
) -> tuple[Classifier, dict[str, Floats], Ints, Floats]:
    fold, rng = task[0], np.random.default_rng(task[1])
    features = problem.features(fold, architecture, rng, device, _telling_genes(problem, label, fold))
    fitted = fit_fold(problem, features, problem.profiles, label, fold, architecture, rng)
    model, test = fitted.blend if blend else fitted.network, problem.clones[problem.fold == fold]
    logits = {}
    if len(test):
        ablated = fit_fold(problem, features, shuffled, label, fold, architecture, rng)
        for name, one in (("final", model), ("network", fitted.network), ("linear", fitted.linear)):
            logits[name] = Scorer(one, device).logits(problem.profiles, test)
        logits["shuffled"] = Scorer(ablated.blend if blend else ablated.network, device).logits(shuffled, test)
        # Of all clones: a fold's own shares would lean against its test clones, and score below chance.
        logits["majority"] = np.tile(np.log(np.bincount(label)), (len(test), 1))
    step = problem.sequences.steps(problem.times)
    cells = np.flatnonzero((problem.cell_fold == fold) & (step >= 0))
    alone = Profiles.of_cells(problem.matrix, step, len(problem.times))
    return model, logits, cells, Scorer(model, device).logits(alone, cells) - model.log_prior


def _telling_genes(problem: Problem, label: Ints, fold: int) -> Ints | None:
    """Genes that go with fate in the training clones, to be read even where only the most variable genes can be.

    Chance gives hardly any, so choosing them does not flatter the validation clones.
    """
    train, (n_fates, n_genes) = problem.fold != fold, (label.max() + 1, problem.matrix.shape[1])
    row, best = problem.profiles.row[problem.clones[train]], np.zeros(n_genes)
    if n_genes <= gene_budget(row.size):
        return None
    for at_time in row.T[(row >= 0).any(axis=0)]:
        outcome = np.eye(n_fates)[label[train][at_time >= 0]]
        scores = association(problem.profiles.matrix, at_time[at_time >= 0], outcome - outcome.mean(axis=0))
        best = np.maximum(best, scores)
    top = np.argsort(-best)[:MAX_TELLING]
    return top[best[top] > 2 * np.log(n_genes * n_fates * row.shape[1])]


def _cell_sharpness(problem: Problem, label: Ints, evidence: Floats, log_prior: Floats) -> Floats:
    """One cell is noisier than a clone's mean, so its log odds need a factor of their own at each time."""
    pool, row = problem.sequences.pooling(problem.times)
    sharpness = np.zeros(len(problem.times))
    for t, rows in enumerate(row[problem.clones].T):
        members = pool[rows[rows >= 0]].tocoo()
        truth = label[rows >= 0][members.row]
        sharpness[t] = blend_weights(evidence[None, members.col], log_prior, truth, members.data)[0][0]
    return sharpness
