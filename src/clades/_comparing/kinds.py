"""Whether two groups differ in their mix of types, or in the rates within a type."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from .._rates.fit import RateFit
from .._rates.model import Model
from .._rates.uncertainty import Draws
from .._types import Floats, Ints


def mix_and_rates(fit: RateFit, draws: Draws, first: Ints, second: Ints) -> pd.DataFrame | None:
    """A row for each pair of groups, or None unless the groups share types.

    The mix is tested by Wald's statistic on the square roots of the weights. Within types, the smallest p of any rate's
    mean over the sampled times is corrected by Bonferroni's rule. The groups' rates differ alike in every type.
    """
    if fit.types is None or fit.are_types:
        return None
    n_groups, n_types, rows = len(fit.groups) - 1, fit.types.memberships.shape[1], []

    def by_group(model: Model) -> tuple[Floats, Floats]:
        weight = model.weight[..., : n_groups * n_types].reshape(*model.weight.shape[:-1], n_groups, n_types)
        rates = model.type_curves.at(fit.times).mean(axis=-2)[..., : n_groups * n_types, :]
        rates = fit.network.contrast_scale(rates).reshape(*weight.shape, -1)
        return weight, (rates * weight.mean(axis=-2)[..., None, :, None]).sum(axis=-2)

    (weight, rates), (drawn_weight, drawn_rates) = by_group(fit.models[0]), by_group(draws.models[0])
    for a, b in zip(first, second, strict=True):
        if a == b or max(a, b) >= n_groups:
            continue
        gap, drawn = np.sqrt(weight[a]) - np.sqrt(weight[b]), np.sqrt(drawn_weight[:, a]) - np.sqrt(drawn_weight[:, b])
        variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(drawn.T)))
        statistic = ((gap @ axes[:, 1:]) ** 2 / variance[1:].clip(min=1e-12)).sum()  # weights sum to 1
        z = np.abs(rates[a] - rates[b]) / np.std(drawn_rates[:, a] - drawn_rates[:, b], axis=0).clip(min=1e-6)
        mix = chdtrc(n_types - 1, statistic) if n_types > 1 else 1.0
        rows.append((a, b, np.abs(weight[a] - weight[b]).sum() / 2, mix, min(1.0, 2 * len(z) * ndtr(-z.max()))))
    return pd.DataFrame(rows, columns=["first", "second", "mix_difference", "mix_pval", "rates_pval"]) if rows else None
