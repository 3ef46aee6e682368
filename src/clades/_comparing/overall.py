"""The overall questions: do clones differ by more than chance branching, and do the groups differ at all?"""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from .._clones.heterogeneity import between_groups, fate_agreement, size_inequality, size_profile
from .._rates.fit import RateFit
from .._rates.resampling import Replicates
from .._types import Floats, Ints
from .null import NullExperiment

N_PERMUTATIONS = 999
TYPES_SHARE = 0.02  # of the overall level: this test's p has no floor, and the simulated ones need the rest


def overall_tests(
    fit: RateFit,
    null: list[NullExperiment],
    gains: Floats | None,
    clustered: bool,
    replicates: Replicates | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """One row for each question that the data allow."""
    rows: list[tuple] = []
    if null and not fit.data.totals:
        profiles = np.array([size_profile(fit.data), *(n.profile for n in null)])
        agreement = _at_first_profile(np.array([fate_agreement(fit.data), *(n.fates for n in null)]), profiles)
        fates = _row("fates", agreement[0], agreement[1:])
        sizes = _row("sizes", size_inequality(fit.data), np.array([n.sizes for n in null]))
        rows, pval = [fates, sizes], 2 * min(fates[-1], sizes[-1])
        if gains is not None:
            error = gains.std() * np.sqrt(len(gains)) + 1e-9
            rows.append(("types", gains.sum(), 0.0, ndtri(0.95) * error, ndtr(-gains.sum() / error)))
            pval = min(pval / (1 - TYPES_SHARE), rows[-1][-1] / TYPES_SHARE)
        rows.insert(0, ("clones", np.nan, np.nan, np.nan, min(1.0, pval)))
    if len(fit.groups) > 2 and (clustered or not (fit.data.totals or fit.are_types)):
        # Groups that were cultured apart were sequenced to different depths, so only their states can be compared.
        share_a_library = clustered or (fit.observed[:-1].any(axis=2).sum(axis=0) > 1).any()
        statistic = partial(between_groups, fit.data, sizes=bool(share_a_library))
        by_chance = [n.groups for n in null]
        if not clustered:
            by_chance = [statistic(_shuffled(fit, replicates, rng)) for _ in range(N_PERMUTATIONS)]
        rows.append(_row("groups", statistic(fit.clone_group), np.array(by_chance)))
    return pd.DataFrame(rows, columns=["question", "observed", "null_mean", "null_high", "pval"])


def _at_first_profile(values: Floats, profiles: Floats) -> Floats:
    """``values`` as they would be had every experiment the clone sizes of the first, the real one.

    Totals leave the shared rates uncertain, and with them how much sisters agree by chance. Clone sizes tell much of
    that, so this narrows the null. The real experiment is regressed like the others, which keeps the ranks fair.
    """
    centred = profiles - profiles.mean(axis=0)
    return values - (profiles - profiles[0]) @ np.linalg.lstsq(centred, values - values.mean())[0]


def _row(question: str, observed: float, null: Floats) -> tuple[str, float, float, float, float]:
    pval = (1 + (null >= observed - 1e-12).sum()) / (1 + len(null))
    return question, float(observed), float(null.mean()), float(np.quantile(null, 0.95)), float(pval)


def _shuffled(fit: RateFit, replicates: Replicates | None, rng: np.random.Generator) -> Ints:
    """Group labels dealt again among what the design makes exchangeable."""
    group, grouped = fit.clone_group.copy(), np.flatnonzero(fit.clone_group >= 0)
    block = (fit.data.clone_sample if replicates is None else replicates.of_clone)[grouped]
    _, first, unit = np.unique(block, return_index=True, return_inverse=True)
    if (group[grouped][first][unit] == group[grouped]).all():  # each sample or replicate lies in one group
        if replicates is not None:
            group[grouped] = rng.permutation(group[grouped][first])[unit]
            return group
        block = np.zeros_like(block)
    group[grouped[np.argsort(block, kind="stable")]] = group[grouped[np.lexsort((rng.random(len(block)), block))]]
    return group
