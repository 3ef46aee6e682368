from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _store
from .._checks import one_of, whole_number
from .._clones.meta import Clustering, MetaClones
from .._comparing import compare
from .._comparing.null import NullExperiment, NullModel
from .._comparing.overall import overall_tests
from .._parallel import run_batches, seeds
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.uncertainty import Draws
from .._store import layout
from .._types import Data, Floats, Ints, Seed
from ..get._rates import fit_times
from ._bootstrap import bootstrap, load_whole_fit

MAX_COMPARISONS = 5_000_000


def compare_rates(
    adata: Data,
    *,
    against: Literal["pairs", "background"] = "pairs",
    times: Any = None,
    min_difference: float = 0.1,
    clustered: bool | None = None,
    replicate_key: str | None = None,
    n_null: int = 100,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Test which rates differ between groups, and whether the clones differ by more than chance at all.

    Groups that you gave are compared by the bootstrap distribution of their difference. Meta-clones were made by
    clustering the very counts that are tested, so a difference must also exceed those between the meta-clones of
    simulated experiments in which all clones share their rates.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates`. :func:`clades.tl.bootstrap` is run if it is missing.
    against
        Compare all ``"pairs"`` of groups, or each group with the ``"background"``.
    times
        By default, the sampled times.
    min_difference
        A smaller difference is not called, nor is one that rests on fewer than 4 cells: its adjusted p is 1.
    clustered
        Whether the groups come from clustering these counts. By default, true for ``groupby="meta_clone"``.
    replicate_key
        An ``obs`` column of mice or wells, passed to the bootstrap. By default, the one that the bootstrap had.
    n_null
        The number of simulated experiments.
    n_jobs
        Workers for joblib; by default every core. The result does not depend on it.
    rng
        The seed.
    key
        The name of the fit.
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["comparisons"][key]``; read it with :func:`clades.get.comparisons` and
    :func:`clades.get.heterogeneity`.
    """
    adata = adata.copy() if copy else adata
    one_of("value of `against`", against, ("pairs", "background"))
    n_null = whole_number("n_null", n_null, 19)
    if not 0 <= min_difference < np.inf:
        raise ValueError(f"`min_difference` must be zero or more, not {min_difference!r}.")
    fit = load_whole_fit(adata, key)
    times = fit_times(adata, fit, times)
    clustering = _clustering(adata, fit, clustered)
    first, second = _pairs(fit, against, len(times))
    boot_seed, null_seed, shuffle_seed = seeds(rng, 3)
    params = {"against": against, "min_difference": min_difference, "n_null": n_null, "rng": rng}
    with _store.all_or_nothing(adata):
        draws = _draws(adata, key, replicate_key, n_jobs, boot_seed)
        null: list[NullExperiment] = []
        if not fit.relative and (clustering or not fit.data.totals):
            model = NullModel.of(fit, clustering, times)
            null = run_batches(model, seeds(null_seed, n_null), size=5, n_jobs=n_jobs, label="Null experiments")
        pval = compare.direct_pvalues(fit, draws, first, second, times)
        if clustering:
            contrasts = [n.contrasts for n in null if n.contrasts is not None]
            pval = np.maximum(pval, compare.clustered_pvalues(_contrasts(fit, times), first, second, contrasts))
        rates, enough = fit.curves.at(times), fit.supported(times)
        difference, supported = rates[first] - rates[second], enough[first] & enough[second]
        low, high = compare.intervals(draws, first, second, times)
        record = compare.Comparisons(
            first,
            second,
            times,
            difference,
            ci_low=np.minimum(low, difference),
            ci_high=np.maximum(high, difference),
            pval=pval,
            pval_adj=compare.adjusted(pval, supported, np.abs(difference) >= min_difference),
            supported=supported,
            overall=overall_tests(fit, null, bool(clustering), draws.replicates, np.random.default_rng(shuffle_seed)),
        )
        params["clustered"] = bool(clustering)
        _store.save(adata, (layout.COMPARISONS, key), record, params=params, parents=[(layout.BOOTSTRAP, key)])
    return adata if copy else None


def _clustering(adata: Data, fit: RateFit, clustered: bool | None) -> Clustering | None:
    is_meta = fit.groupby == layout.META_CLONE
    if not (is_meta if clustered is None else clustered):
        return None
    if fit.relative:
        raise ValueError(
            "Meta-clones are tested against simulated clones, which cannot be simulated without scale factors. Give "
            "them with `cl.pp.scale_factors`, or fit groups that do not come from the counts, such as genotypes."
        )
    is_ours = is_meta and _store.exists(adata, layout.META_CLONES)
    return _store.load(adata, layout.META_CLONES, MetaClones).settings if is_ours else Clustering()


def _pairs(fit: RateFit, against: str, n_times: int) -> tuple[Ints, Ints]:
    n = len(fit.groups) - 1
    if against == "background":
        return np.arange(n), np.full(n, n)
    if n < 2:
        raise ValueError(f'{fit.groupby!r} has one group. Fit another `groupby`, or pass `against="background"`.')
    if (size := n * (n - 1) // 2 * n_times * fit.network.n_rates) > MAX_COMPARISONS:
        raise ValueError(
            f"That would be {size:,} comparisons; the limit is {MAX_COMPARISONS:,}. "
            'Pass `against="background"` or fewer `times`.'
        )
    first, second = np.triu_indices(n, 1)
    return first, second


def _draws(adata: Data, key: str, replicate_key: str | None, n_jobs: int | None, rng: Seed) -> Draws:
    ref = (layout.BOOTSTRAP, key)
    before = _store.params(adata, ref) if _store.exists(adata, ref) else {}
    if not before or replicate_key not in (None, before["replicate_key"]):
        kept = {name: before[name] for name in ("n_boot", "level") if name in before}
        bootstrap(adata, replicate_key=replicate_key, n_jobs=n_jobs, rng=rng, key=key, **kept)
    return _store.load(adata, ref, Draws)


def _contrasts(fit: RateFit, times: Floats) -> Floats:
    """The groups' rates as the null experiments measure them; for a neural fit, those of its smooth start."""
    experiment = Experiment.of(fit)
    curves = experiment.design.estimate(fit.optima[0].theta, experiment.tallies[0]).curves
    return np.where(fit.supported(times)[:-1], fit.network.contrast_scale(curves.at(times)), np.nan)
