"""The fit to single clones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._branching.observed import as_experiment, seen_clones
from .._clones.lineage import CloneCounts
from .._mixture import draws, models, stages
from .._mixture.fitting import Fitted, likeliest_variances, optimise
from .._mixture.posterior import Clones
from .._mixture.problem import MAX_FILTER, Problem
from .._mixture.results import Reading, problem_of
from .._mixture.search import Search, agreement, from_memberships, grown
from .._mixture.space import Freedom, Space
from .._parallel import one_blas_thread, seeds
from .._rates.experiment import Experiment
from .._rates.fit import RateFit, Types
from .._rates.handling import Sampling
from .._rates.model import Model
from .._rates.readout import expected
from .._rates.uncertainty import Draws
from .._types import Floats, Ints, Seed
from . import Fold, NullClones, Resampling
from .scoring import score_totals

NULL_DRAWS = 50
MIN_TESTED = 40  # clones


@dataclass(frozen=True)
class SingleClones:
    """With a ``start``, its types are kept and only their rates are fitted again."""

    start: RateFit | None = None

    @one_blas_thread()
    def find_types(self, experiment: Experiment, n_types: int | None, rng: Seed) -> RateFit:
        """The fit whose groups are its types, named "0", "1", ... by falling number of clones."""
        generator, problem = np.random.default_rng(rng), problem_of(experiment)
        stages.check_size(problem, n_types or 1)
        found = stages.search(problem, n_types, generator)
        fitted, others = self._settled(found.best, None, Freedom(), generator), self._others(found)
        reading = Reading(fitted, np.arange(fitted.n_types)[None])
        rows = reading.problem.clones
        sizes = np.bincount(reading.shares[rows].argmax(axis=1), minlength=fitted.n_types)
        # A type that is no clone's likeliest could be no meta-clone, so it goes under the one that most resembles it.
        order = np.argsort(-sizes, kind="stable")
        reading = reading.reordered(order, sizes[order] > 0)
        clone_group = np.full(len(problem.group), -1)
        clone_group[rows] = reading.group[0, reading.shares[rows].argmax(axis=1)]
        labels = np.arange(reading.group.max() + 1).astype(str).astype(object)
        types = replace(others, group=reading.group[0], stability=others.stability[order])
        return reading.as_fit(replace(experiment, groups=labels, clone_group=clone_group), types)

    @one_blas_thread()
    def fit(self, experiment: Experiment, rng: Seed, *, shifts: bool = True) -> RateFit:
        """Groups that share the types. Without ``shifts`` they differ only in their weights."""
        generator, problem = np.random.default_rng(rng), problem_of(experiment)
        stages.check_size(_grouped(problem, experiment))
        if self.start is None:
            found = stages.search(problem, None, generator)
            rough, types = found.best, self._others(found)
        else:
            assert self.start.types is not None
            rough, types = self._rough(self.start, problem, generator), self.start.types
        fitted = self._settled(rough, experiment, Freedom(shifts=shifts), generator)
        group = np.repeat(np.arange(len(experiment.groups))[:, None], fitted.n_types, axis=1)
        return Reading(fitted, group).as_fit(experiment, replace(types, group=None, are_shifted=shifts))

    @one_blas_thread()
    def fit_meta_clones(self, experiment: Experiment, rng: Seed, *, unchanged: bool) -> RateFit:
        """Groups that were made from the counts. If they only rename or merge the types of ``start``, they are those.

        ``unchanged`` says that ``start`` was fitted to the same counts, graph, scale and options.
        """
        if self.start is None or self.start.types is None or (group := _group_of_types(self.start, experiment)) is None:
            return self.fit(experiment, rng, shifts=False)
        if unchanged:
            return models.regrouped(self.start, experiment, group)
        generator = np.random.default_rng(rng)
        fitted = self._settled(self._rough(self.start, problem_of(experiment), generator), None, Freedom(), generator)
        return Reading(fitted, group[None]).as_fit(experiment, replace(self.start.types, group=group))

    @one_blas_thread()
    def draws(self, fit: RateFit, resampling: Resampling) -> Draws:
        assert fit.types is not None
        if resampling.method != "clones":
            raise ValueError('`method="entries"` resamples totals. Fit with `likelihood="totals"`, or leave it out.')
        experiment, rng = Experiment.of(fit), np.random.default_rng(0)
        problem = _as_fitted(fit, experiment)
        problem = problem if fit.are_types else _grouped(problem, experiment)
        space, n_types = Space(problem, Freedom(shifts=fit.types.are_shifted)), fit.types.memberships.shape[1]
        fitted = stages.resumed(fit, space, stages.close_clones(problem, n_types, rng))
        fitted = fitted.under(likeliest_variances(fitted, repeats=12))
        by_group = np.repeat(np.arange(problem.n_groups)[:, None], n_types, axis=1)
        reading = Reading(fitted, by_group if fit.types.group is None else fit.types.group[None], fit.types.memberships)
        centre = models.as_profiles(space, models.rates_of(fit, problem))
        drawn = _drawn(reading, centre, resampling)
        return Draws(
            [model.each(partial(np.asarray, dtype=np.float32)) for model in drawn],
            fit.times,
            resampling.level,
            0,
            "clones",
            resampling.replicates,
        )

    @one_blas_thread()
    def score(self, fold: Fold) -> tuple[float, float, bool]:
        """Every fold begins from the types of ``start``. Held-out clones are scored by their own likelihood."""
        assert self.start is not None and self.start.types is not None
        whole, rng = fold.experiment, np.random.default_rng(0)
        problem = _as_fitted(self.start, whole)
        problem = problem if self.start.are_types else _grouped(problem, whole)
        is_held = np.isin(np.arange(len(problem.group)), [] if fold.clones is None else fold.clones)
        training = replace(problem, group=np.where(is_held, -1, problem.group))
        training = training if fold.time is None else training.without_time(fold.time)
        space = Space(training, Freedom())
        fitted = stages.resumed(self.start, space, Clones.thinned(training, stages.ROUGH, rng))
        fitted = stages.settle(fitted, stages.ROUGH_TOLERANCE)

        reading = Reading(fitted, np.zeros((problem.n_groups, fitted.n_types), dtype=np.int64))
        pooled = replace(whole, groups=whole.groups[:1])
        fit, data = reading.as_fit(pooled, self.start.types), problem.data
        tested = is_held if fold.time is None else problem.group >= 0
        counts = data.by_group(np.where(tested, 0, -1), 1)
        predicted, scale = np.zeros_like(counts), np.ones(counts.shape[:2])
        for arm in range(len(fit.models)):
            one, own = fit.in_arm(arm), data.libraries_of(arm)
            predicted[:, own], scale[:, own] = expected(one)[:1], one.model.scale[:1]
        predicted *= (tested & (data.sizes > 0)).sum() / len(training.clones) if fold.time is None else 1
        deviance, recovery = score_totals(fold, counts, predicted, scale, fit.relative)
        if fold.time is None:
            held = replace(problem, group=np.where(is_held, problem.group, -1))
            clones, posterior = Clones.thinned(held, stages.ROUGH, np.random.default_rng(1)), fitted.posterior
            deviance = -2 * clones.log_likelihoods(posterior.rates, *posterior.sampling).sum()
        return deviance, recovery, fitted.converged

    @one_blas_thread()
    def null_clones(self, fit: RateFit, rng: Seed) -> tuple[NullClones, NullClones]:
        """One type with a spread of pace is the null of fates, and without one that of sizes."""
        generator, problem, nulls = np.random.default_rng(rng), _pooled(fit), []
        for has_pace in (True, False):
            rough = stages.single(problem, generator, Freedom(pace=has_pace))
            clones = stages.close_clones(rough.space.problem, 1, generator, stages.WORK / 4)
            fitted = optimise(replace(rough, clones=clones), 0.1, 3)
            reading = Reading(fitted, np.zeros((1, 1), dtype=np.int64), np.ones((len(problem.group), 1)))
            drawn = _drawn(reading, fitted.posterior.profiles, Resampling(NULL_DRAWS, "clones", None, 0, 1, generator))
            nulls.append(partial(_null_experiment, drawn, reading.sampling, problem.data))
        return nulls[0], nulls[1]

    @one_blas_thread()
    def gains_of_types(self, fit: RateFit, rng: Seed) -> Floats | None:
        """Each half of the clones is scored by fits to the other."""
        generator, problem, gains = np.random.default_rng(rng), _pooled(fit), []
        half = generator.permutation(len(problem.group)) % 2
        for training, tested in ((half - 1, -half), (-half, half - 1)) if len(problem.clones) >= MIN_TESTED else ():
            single = stages.single(replace(problem, group=training), generator)
            held = replace(single.space.problem, group=tested)
            clones = Clones.thinned(held, single.clones.detail, generator)
            one, two = (
                clones.log_likelihoods(f.posterior.rates, *f.posterior.sampling)
                for f in (single, grown(single, 2, generator))
            )
            gains.append(two - one)
        return np.concatenate(gains) if gains else None

    def _rough(self, start: RateFit, problem: Problem, rng: np.random.Generator) -> Fitted:
        """The types of ``start``, roughly fitted to ``problem``, which may have another graph, mode or scale."""
        assert start.types is not None
        return from_memberships(stages.single(problem, rng), np.nan_to_num(start.types.memberships))

    def _settled(self, rough: Fitted, groups: Experiment | None, freedom: Freedom, rng: np.random.Generator) -> Fitted:
        problem = stages.with_detection(rough).space.problem
        problem = problem if groups is None else _grouped(problem, groups)
        stages.check_size(problem, rough.n_types)
        clones = stages.close_clones(problem, rough.n_types, rng)
        return stages.settle(stages.begin(Space(problem, freedom), clones, rough.posterior.profiles, rough.theta.dish))

    def _others(self, found: Search) -> Types:
        """What the other starts say of the best one."""
        shortfalls = np.array([found.best.value - other.value for other in found.others])
        return Types(np.zeros((0, 0)), np.zeros(0, dtype=np.int64), None, agreement(found), shortfalls)


def _group_of_types(start: RateFit, experiment: Experiment) -> Ints | None:
    """Each type's group in ``experiment``; None unless every meta-clone of ``start`` lies whole in one."""
    assert start.types is not None
    kept = (experiment.data.sizes > 0) & (start.clone_group >= 0)
    was, now, group = start.clone_group[kept], experiment.clone_group[kept], np.full(len(start.groups) - 1, -1)
    group[was] = now
    if start.types.group is None or (group < 0).any() or (group[was] != now).any():
        return None
    return group[start.types.group]


def _pooled(fit: RateFit) -> Problem:
    """All clones, with rates that may change, so that misfit is not mistaken for heterogeneity."""
    return problem_of(
        replace(Experiment.of(fit), options=replace(fit.options, mode="smooth", start_time=fit.start_time))
    )


def _grouped(problem: Problem, experiment: Experiment) -> Problem:
    """Where small clones are in no group, that is one more size filter."""
    sizes = problem.data.sizes[(experiment.clone_group >= 0) & (problem.data.sizes > 0)]
    smallest = int(min(sizes.min(), MAX_FILTER))
    return replace(problem, group=experiment.clone_group, n_groups=len(experiment.groups), smallest=smallest)


def _as_fitted(fit: RateFit, experiment: Experiment) -> Problem:
    """The problem of ``experiment``, with the time of barcoding and the barcode detection that ``fit`` found."""
    assert fit.sampling is not None
    problem = problem_of(replace(experiment, options=replace(experiment.options, start_time=fit.start_time)))
    return replace(problem, detection=fit.sampling.detection)


def _drawn(reading: Reading, centre: Floats, resampling: Resampling) -> list[Model]:
    fitted, (*own, shared) = reading.fitted, seeds(resampling.rng, resampling.n_boot + 1)
    flat = draws.steps(fitted, resampling.replicates, own)
    steps, posterior = fitted.theta.like(flat), fitted.posterior
    rates = fitted.space.rates(draws.profiles(fitted, centre, steps, np.random.default_rng(shared)))
    by_log_seen = posterior.by_log_seen().summed(np.eye(len(posterior.seen)), reading.problem.n_groups)
    seen = (posterior.seen * np.exp(flat @ by_log_seen.T)).clip(max=1)
    return reading.models(rates, seen, fitted.theta.dish + steps.dish)


def _null_experiment(
    drawn: list[Model], sampling: Sampling, real: CloneCounts, rng: np.random.Generator
) -> CloneCounts:
    draw, wanted = rng.integers(NULL_DRAWS), np.bincount(real.clone_sample[real.sizes > 0], minlength=len(real.samples))
    one = [model.each(lambda values: values[draw]) for model in drawn]
    return as_experiment(real, *seen_clones(one, sampling, real, 0, wanted, rng))
