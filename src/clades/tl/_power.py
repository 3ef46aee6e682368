from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import as_list, listing, positions, unknown, warn, whole_number
from .._clones.labels import BACKGROUND, as_text
from .._comparing.compare import Calling
from .._parallel import one_blas_thread, seeds, threads
from .._planning.pilot import Effect, Harvests, evidence
from .._planning.power import FEWEST_CLONES, MOST_CLONES, Experiments, Power
from .._rates.fit import RateFit
from .._store import layout
from .._store.fits import load_whole_fit
from .._types import Data, Seed

MAX_CHOICES = 20
MAX_RATIO = 100
MAX_LOG_EXPANSION = 5  # what a difference in growth may do to a clone over the experiment


def power(
    adata: Data,
    source: Any,
    target: Any = None,
    *,
    ratio: float | None = None,
    difference: float | None = None,
    n_clones: int | Iterable[int] = (25, 50, 100, 200, 400, 800, 1600, 3200),
    depths: float | Iterable[float] | None = None,
    wanted: float = 0.8,
    group: Any = BACKGROUND,
    over_time: bool = True,
    alpha: float = 0.05,
    min_ratio: float = 1.25,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = layout.DEFAULT_KEY,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Work out from a pilot how many clones and cells it takes to find a change in one rate.

    The experiment that is planned has two groups of equal size, sampled when the pilot was. One has the pilot's rates.
    In the other, one rate is changed, at all times and in all types of clone. The power is the chance that
    :func:`clades.tl.compare_rates` calls that change. Variation between mice or wells is not included.

    Parameters
    ----------
    adata
        The pilot, after :func:`clades.tl.fit_rates` on single clones.
    source, target
        The edge whose differentiation changes. Without ``target``, the state whose net growth changes.
    ratio, difference
        The change: for differentiation a ``ratio``, such as 2 or 0.5; for growth a ``difference``, such as -0.2 a day.
    n_clones
        The numbers to try of clones that are seen in each group.
    depths
        The cells to sequence for each founder, as multiples of the pilot's. By default 0.5, 1 and, if the dish has
        that many, 2.
    wanted
        The power for which :func:`clades.get.clones_needed` gives the clones.
    group
        The pilot's group that stands for the control; by default all its clones.
    over_time
        Take the test over all times of :func:`clades.get.comparisons`. Otherwise a call at any one time counts.
    alpha, min_ratio
        As in :func:`clades.tl.compare_rates`.
    n_jobs
        Threads; by default one for each core. The result does not depend on it.
    rng
        The seed.
    key, key_added
        The name of the fit, and of this result (by default the same).
    copy
        Return a changed copy instead of writing in place.

    Notes
    -----
    Writes ``uns["clades"]["power"]``; read it with :func:`clades.get.power` and :func:`clades.get.clones_needed`.
    """
    adata = adata.copy() if copy else adata
    fit = _pilot(adata, key)
    source, target = as_text(source), as_text(source if target is None else target)
    effect, control = _effect(fit, source, target, ratio, difference), positions("group", [as_text(group)], fit.groups)
    sizes = sorted({whole_number("n_clones", n, FEWEST_CLONES, MOST_CLONES) for n in _choices("n_clones", n_clones)})
    depths = _depths(fit, depths)
    for name, value in (("wanted", wanted), ("alpha", alpha)):
        if not (isinstance(value, Real) and 0 < value < 1):
            raise ValueError(f"`{name}` is a chance between 0 and 1, not {value!r}.")
    if not (isinstance(min_ratio, Real) and 1 <= min_ratio < np.inf):
        raise ValueError(f"`min_ratio` must be at least 1, not {min_ratio!r}.")
    calling, (seed,) = Calling(alpha, min_ratio, 0, fit.times[-1] - fit.start_time), seeds(rng, 1)
    chances, needed = [], []
    with threads(n_jobs), one_blas_thread():
        for depth in depths:
            generator = np.random.default_rng(seed)  # so that a depth's answer does not depend on the other depths
            found = evidence(fit, int(control[0]), effect, depth, generator)
            experiments = Experiments(found, effect.rate, calling, over_time, generator)
            per_clone = np.array([1, found.founders, found.cells.sum()])
            chances += [(depth, n, *np.rint(n * per_clone[1:]).astype(int), experiments.power(n)) for n in sizes]
            needed.append((depth, *np.rint(experiments.clones_needed(wanted) * per_clone)))
    columns = ["depth", "n_clones", "founders", "cells"]
    tables = pd.DataFrame(chances, columns=[*columns, "power"]), pd.DataFrame(needed, columns=columns)
    params = {"source": source, "target": target, "ratio": ratio, "difference": difference, "group": as_text(group)}
    params |= {"wanted": wanted, "over_time": over_time, "alpha": alpha, "min_ratio": min_ratio, "rng": rng, "key": key}
    result = Power(source, target, effect.size, float(wanted), *tables)
    _store.save(adata, (layout.POWER, key_added or key), result, params=params, parents=[(layout.RATES, key)])
    if result.needed["n_clones"].isna().all():
        warn(
            f"Even {MOST_CLONES:,} clones in a group would not give a power of {wanted:.0%}. The change may be under "
            "`min_ratio`, or in a state with hardly any cells. It may also empty the state of the types that it speeds "
            "up most, so that the group's mean rate stays the same. Try a larger change, or another rate."
        )
    return adata if copy else None


def _pilot(adata: Data, key: str) -> RateFit:
    fit = load_whole_fit(adata, key)
    if fit.types is None:
        raise ValueError('This needs a fit to single clones. Run `cl.tl.fit_rates` with `likelihood="clones"`.')
    if fit.data.arms is not None:
        raise ValueError(
            "This plans a comparison of two groups of clones, not of the arms of a split culture. "
            "Set up and fit the cells of one arm as the pilot, without `cl.pp.arms`."
        )
    return fit


def _effect(fit: RateFit, source: str, target: str, ratio: Any, difference: Any) -> Effect:
    network = fit.network
    start, end = positions("state", [source, target], network.states)
    if not len(rates := np.flatnonzero((network.rate_source == start) & (network.rate_target == end))):
        edges = network.states[network.source] + " → " + network.states[network.target]
        raise ValueError(unknown("edge", f"{source} → {target}", edges))
    if start != end:
        if difference is not None or not (isinstance(ratio, Real) and 0 <= float(ratio) <= MAX_RATIO):
            raise ValueError(f"Give a change in differentiation as a `ratio` from 0 to {MAX_RATIO}, such as `ratio=2`.")
        return Effect(int(rates[0]), float(ratio))
    most = MAX_LOG_EXPANSION / (fit.times[-1] - fit.start_time)
    if ratio is not None or not (isinstance(difference, Real) and abs(difference) <= most):
        raise ValueError(
            f"Give a change in the growth of {source!r} as a `difference` from {-most:.2g} to {most:.2g} per unit of "
            "time. For a change in differentiation, name its `target` too."
        )
    return Effect(int(rates[0]), float(difference))


def _depths(fit: RateFit, given: Any) -> list[float]:
    most = Harvests.of(fit).most_depth
    if given is None:
        return [depth for depth in (0.5, 1.0, 2.0) if depth <= most]
    depths = _choices("depths", given)
    if wrong := [depth for depth in depths if not (isinstance(depth, Real) and 0 < float(depth) <= most)]:
        raise ValueError(
            f"`depths` are multiples of the pilot's sequencing, above 0 and up to {np.floor(most * 10) / 10:g}, where "
            f"the dish runs out of cells; not {listing(wrong)}. For more cells than that, barcode more founders."
        )
    return sorted({float(depth) for depth in depths})


def _choices(name: str, values: Any) -> list[Any]:
    if not 1 <= len(values := as_list(values)) <= MAX_CHOICES:
        raise ValueError(f"`{name}` takes 1 to {MAX_CHOICES} numbers, not {len(values)}.")
    return values
