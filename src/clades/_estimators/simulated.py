"""Clones from a stored fit, put into groups as the real ones were."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._branching.observed import as_experiment, seen_clones
from .._clones.lineage import CloneCounts
from .._rates.fit import RateFit
from .._types import Floats, Ints

NOT_SAMPLED = (
    "A fit to totals without scale factors does not tell how large single clones get. "
    'Give `cl.pp.scale_factors`, or fit with `likelihood="clones"`.'
)


def simulated_clones(
    fit: RateFit, n_clones: int, rng: np.random.Generator, death: Floats | None = None
) -> tuple[CloneCounts, Ints]:
    """So many clones, with as large a share in each group and sample as the real ones have; and their groups.

    Where the groups are the fit's types, a clone is put in its likeliest one, whichever it came from.
    """
    data, n_groups = fit.data, len(fit.groups) - 1
    real = data.founders_by_group(fit.clone_group, n_groups)
    if fit.are_types:
        from .._mixture.results import likeliest_groups

        clones = as_experiment(data, *of_group(fit, n_groups, _apportion(n_clones, real.sum(axis=0)), rng, death))
        return clones, likeliest_groups(fit, clones)
    matrices, samples = zip(
        *(of_group(fit, g, row, rng, death) for g, row in enumerate(_apportion(n_clones, real))), strict=True
    )
    group = np.repeat(np.arange(n_groups), [len(sample) for sample in samples])
    return as_experiment(data, sparse.vstack(matrices, format="csr"), np.concatenate(samples)), group


def of_group(
    fit: RateFit, group: int, wanted: Ints, rng: np.random.Generator, death: Floats | None = None
) -> tuple[sparse.csr_array, Ints]:
    """The clones ``wanted`` from each sample, under one group's model."""
    if fit.sampling is None:
        raise ValueError(NOT_SAMPLED)
    sampling = replace(fit.sampling, smallest=max(fit.sampling.smallest, _smallest_member(fit, group)))
    return seen_clones(fit.models, sampling, fit.data, group, wanted, rng, death)


def _smallest_member(fit: RateFit, group: int) -> int:
    """The fewest cells with which a clone can be in a group: more than one where small clones were left out."""
    grouped, left_out = (fit.data.sizes[rows] for rows in (fit.clone_group >= 0, fit.clone_group < 0))
    filtered = group < len(fit.groups) - 1 and ((left_out > 0) & (left_out < grouped.min())).any()
    return int(grouped.min()) if filtered and not fit.data.totals else 1


def _apportion(n: int, shares: Floats) -> Ints:
    """Whole numbers in proportion to ``shares`` that sum to ``n``."""
    return np.diff(np.rint(np.cumsum(np.append(0, shares)) * n / shares.sum())).astype(np.int64).reshape(shares.shape)
