from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import unknown, whole_number
from .._clones.labels import as_text
from .._clones.meta import Clustering, MetaClones
from .._comparing import compare
from .._comparing.kinds import mix_and_rates
from .._comparing.null import Clusters, NullExperiment, NullModel
from .._comparing.overall import overall_tests
from .._docs import documented
from .._estimators import estimator
from .._parallel import run_batches, seeds, threads
from .._rates.experiment import Experiment
from .._rates.fit import RateFit
from .._rates.uncertainty import Draws
from .._store import layout
from .._store.experiments import meta_clone_key, stored_mixture
from .._store.fits import fit_times, load_whole_fit, stored_draws
from .._types import Data, Floats, Ints, Seed
from ._bootstrap import bootstrap

MAX_COMPARISONS = 5_000_000


@documented
def compare_rates(
    adata: Data,
    *,
    against: Any = "pairs",
    times: Any = None,
    alpha: float = 0.05,
    min_ratio: float = 1.25,
    min_difference: float = 0,
    clustered: bool | None = None,
    replicate_key: str | None = None,
    n_null: int = 100,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Test which rates differ between groups, and whether the clones differ by more than chance at all.

    Groups are compared by the bootstrap distribution of their difference. If they were made by clustering the very
    counts that are tested, a difference must also exceed those between the clusters of simulated experiments in which
    all clones share their rates.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates`. :func:`clades.tl.bootstrap` is run if it is missing.
    against
        Compare all ``"pairs"`` of groups, and of arms; each group with the ``"background"`` or with the group named;
        or, within each group, each arm with the arm named.
    times
        By default, the sampled times.
    alpha, min_ratio, min_difference
        A difference is ``called`` if its adjusted p is under ``alpha``, it rests on 4 cells in each group, and it is
        this large. For growth, the ratio is that of the cells that the two rates would give over the experiment.
    clustered
        Whether the groups come from clustering these counts. By default, true for meta-clones, unless
        they are the types of this fit.
    replicate_key
        An ``obs`` column of mice or wells, passed to the bootstrap. By default, the one that the bootstrap had.
    n_null
        The number of simulated experiments.
    n_jobs
        Workers for joblib; by default every core. The result does not depend on it.
    %(rng)s
    %(fit_key)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["comparisons"][key]``; read it with :func:`clades.get.comparisons` and
    :func:`clades.get.heterogeneity`.
    """
    adata = adata.copy() if copy else adata
    n_null = whole_number("n_null", n_null, 19)
    for name, value, low, high in (
        ("alpha", alpha, 0, 1),
        ("min_ratio", min_ratio, 1, np.inf),
        ("min_difference", min_difference, 0, np.inf),
    ):
        if not low <= value < high:
            raise ValueError(f"`{name}` must be at least {low}{f' and under {high}' * (high == 1)}, not {value!r}.")
    fit = load_whole_fit(adata, key)
    times = fit_times(adata, fit, times)
    clusters = _clusters(adata, fit, clustered, times)
    first, second = _pairs(fit, as_text(against), len(times))
    boot_seed, null_seed, shuffle_seed, fit_seed = seeds(rng, 4)
    calling = compare.Calling(alpha, min_ratio, min_difference, fit.times[-1] - fit.start_time)
    with _store.all_or_nothing(adata):
        draws, arms = _draws(adata, fit, key, replicate_key, n_jobs, boot_seed), range(fit.data.n_arms)
        null: list[NullExperiment] = []
        with threads(n_jobs):
            makers = estimator(fit.options).null_clones(fit, fit_seed) if clusters or not fit.data.totals else None
            gains = estimator(fit.options).gains_of_types(fit, fit_seed)
        if makers is not None:
            work = NullModel(*makers, clusters)
            tasks, label = seeds(null_seed, n_null), "Null experiments"
            null = run_batches(work, tasks, size=5, n_jobs=n_jobs, label=label, in_threads=clusters is None)
        pairs = compare.Pairs(
            fit.network,
            first,
            second,
            rates=np.concatenate([fit.in_arm(arm).curves.at(times) for arm in arms]),
            drawn=np.concatenate([draws.in_arm(arm).curves.at(times) for arm in arms], axis=1),
            enough=np.concatenate([fit.in_arm(arm).supported(times) for arm in arms]),
            draws=draws,
            n_groups=len(fit.groups),
        )
        by_time, over_time = pairs.at_each_time(), pairs.over_time()
        if clusters:
            contrasts = [n.contrasts for n in null if n.contrasts is not None]
            by_chance = compare.clustered_pvalues(clusters.observed(), first, second, contrasts)
            by_time["pval"] = np.maximum(by_time["pval"], by_chance)
            over_time["pval"] = np.maximum(
                over_time["pval"], (len(times) * by_chance.min(axis=1, keepdims=True)).clip(max=1)
            )
        record = compare.Comparisons(
            first,
            second,
            times,
            **calling.finish(by_time, fit.network),
            overall=overall_tests(
                fit, null, gains, bool(clusters), draws.replicates, np.random.default_rng(shuffle_seed)
            ),
            over_time=pd.DataFrame({name: v.ravel() for name, v in calling.finish(over_time, fit.network).items()}),
            kinds=None if clusters else mix_and_rates(fit, draws, first, second),
        )
        params = {"against": against, "alpha": alpha, "min_ratio": min_ratio, "min_difference": min_difference}
        params |= {"n_null": n_null, "rng": rng, "clustered": bool(clusters)}
        _store.save(adata, (layout.COMPARISONS, key), record, params=params, parents=[(layout.BOOTSTRAP, key)])
    return adata if copy else None


def _clusters(adata: Data, fit: RateFit, clustered: bool | None, times: Floats) -> Clusters | None:
    key = meta_clone_key(adata, fit.groupby)
    is_meta = key is not None or fit.groupby == layout.META_CLONE
    if not (is_meta and not fit.are_types if clustered is None else clustered):
        return None
    if fit.relative or fit.data.arms is not None or len(fit.times) < 2:
        raise ValueError(
            "Clusters are tested against simulated clones, which needs scale factors, two times and no arms. Give "
            "`cl.pp.scale_factors`, fit the default meta-clones, or fit groups such as genotypes."
        )
    settings = Clustering()
    if key is not None and stored_mixture(adata, key) is None:
        settings = _store.load(adata, (layout.META_CLONES, key), MetaClones).settings
    clusters = Clusters(Experiment.of(fit), settings, times)
    clusters.observed()  # solved once, before it is sent to the workers
    return clusters


def _pairs(fit: RateFit, against: str, n_times: int) -> tuple[Ints, Ints]:
    """Groups count on through the arms."""
    n, arms = len(fit.groups) - 1, [] if fit.data.arms is None else list(fit.data.arms.names)
    index = np.arange(fit.data.n_arms * (n + 1)).reshape(-1, n + 1)
    if against == "pairs":
        (a, b), (c, d) = np.triu_indices(n, 1), np.tril_indices(len(arms), -1)
        first, second = np.append(index[:, a], index[c, :n]), np.append(index[:, b], index[d, :n])
    elif against in fit.groups:
        control = list(fit.groups).index(against)
        first, second = np.broadcast_arrays(index[:, np.setdiff1d(np.arange(n), control)], index[:, [control]])
    elif against in arms:
        first, second = np.broadcast_arrays(np.delete(index, arms.index(against), axis=0), index[arms.index(against)])
    else:
        raise ValueError(unknown("value of `against`", against, ["pairs", *fit.groups[::-1], *arms]))
    if not first.size and not fit.are_types:
        raise ValueError(f'{fit.groupby!r} has one group. Fit another `groupby`, or pass `against="background"`.')
    if (size := first.size * n_times * fit.network.n_rates) > MAX_COMPARISONS:
        raise ValueError(
            f"That would be {size:,} comparisons; the limit is {MAX_COMPARISONS:,}. "
            "Name a control in `against`, or pass fewer `times`."
        )
    return first.ravel(), second.ravel()


def _draws(adata: Data, fit: RateFit, key: str, replicate_key: str | None, n_jobs: int | None, rng: Seed) -> Draws:
    ref = (layout.BOOTSTRAP, key)
    before = _store.params(adata, ref) if _store.exists(adata, ref) else {}
    if not before or replicate_key not in (None, before["replicate_key"]):
        kept = {name: before[name] for name in ("n_boot", "level") if name in before}
        bootstrap(adata, replicate_key=replicate_key, n_jobs=n_jobs, rng=rng, key=key, **kept)
    return stored_draws(adata, key, fit)
