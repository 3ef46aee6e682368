from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._clones.lineage import CloneCounts
from .._describing import fates_of, state_order
from .._estimators import simulated
from .._parallel import threads
from .._rates.fit import RateFit
from .._store import NoResultError, layout
from .._store.fits import load_fit
from .._types import Bools, Data, Floats, Ints, Seed
from ._described import Order, of_fit
from ._progeny import MAX_SIMULATED_CELLS

N_SIMULATED = 3000
COMBINATIONS = 12
MISS, MISS_ERRORS = 0.1, 3
NO_FATE = "no fate"


def model_check(adata: Data, *, rng: Seed = 0, key: str = layout.DEFAULT_KEY) -> pd.DataFrame:
    """The real clones beside 3,000 from the fit, which are sampled and filtered in the same way.

    Returns
    -------
    Columns ``group, check, time, size, states, observed, simulated, se, missed``, with ``arm`` for a split culture
    and the ``description`` of a meta-clone.
    ``observed`` and ``simulated`` are shares of the group's clones; the background is all groups together. By
    ``check``, they are the clones with

    - ``"size"``: at least ``size`` sequenced cells at ``time``;
    - ``"fate"``: a cell of the state ``states``, at any time;
    - ``"combination"``: exactly the fates ``states``, for the 12 commonest combinations.

    ``se`` is the standard error of their difference. A share is ``missed`` if the two are more than 0.1, and more than
    three standard errors, apart.
    """
    fit = load_fit(adata, key)[0]
    if fit.data.totals:
        raise ValueError("These data are totals of groups, so there are no single clones to check the model against.")
    n_clones = min(N_SIMULATED, int(MAX_SIMULATED_CELLS / fit.data.sizes[fit.clone_group >= 0].mean()) + 1)
    if fit.sampling is None:
        raise NoResultError(simulated.NOT_SAMPLED)
    with threads(None):
        clones, group = simulated.simulated_clones(fit, n_clones, np.random.default_rng(rng))
    groups, tables = np.append(pd.Index(fit.groups).get_indexer(list(of_fit(fit))), len(fit.groups) - 1), []
    for arm in range(fit.data.n_arms):
        for labels, real, made in _questions(fit, clones, arm):
            (observed, n), (expected, m) = _shares(*real, fit.clone_group, groups), _shares(*made, group, groups)
            pooled = (observed * n + expected * m) / (n + m)
            table = labels.iloc[np.tile(np.arange(len(labels)), len(groups))].assign(
                observed=observed.ravel(),
                simulated=expected.ravel(),
                se=np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m)).ravel(),
            )
            table.insert(0, "group", np.repeat(fit.groups[groups], len(labels)))
            tables.append(table if fit.data.arms is None else table.assign(arm=fit.data.arms.names[arm]))
    table = pd.concat(tables, ignore_index=True)
    gap = (table["observed"] - table["simulated"]).abs()
    table["missed"] = (gap > MISS) & (gap > MISS_ERRORS * table["se"])
    columns = ["group", "arm", "check", "time", "size", "states", "observed", "simulated", "se", "missed"]
    return Order.of_fit(fit).rows(table[[name for name in columns if name in table]], "arm group")


Answers = tuple[Bools, Bools]  # clones × questions, and the clones that are asked


def _questions(fit: RateFit, clones: CloneCounts, arm: int) -> Iterator[tuple[pd.DataFrame, Answers, Answers]]:
    """Each set of questions, with the answers of the real clones and of the simulated ones."""
    both = [one.on_libraries(one.libraries_of(arm)) for one in (fit.data, clones)]
    states, everyone = fit.network.states, [np.ones(len(one.clones), dtype=bool) for one in both]
    for time in both[0].times:
        now = both[0].library_time == time
        real, made = (one.matrix @ np.repeat(now, len(states)).astype(float) for one in both)
        sizes = np.unique(np.geomspace(1, max(2 * real.max(), 2), 20).astype(int))
        asked = [np.isin(one.clone_sample, one.library_sample[now]) for one in both]
        labels = pd.DataFrame({"check": "size", "time": time, "size": sizes})
        yield labels, (real[:, None] >= sizes, asked[0]), (made[:, None] >= sizes, asked[1])

    order = state_order(fit.graph)
    real, made = (one.matrix @ np.tile(np.eye(len(states))[:, order], (len(one.background), 1)) > 0 for one in both)
    yield pd.DataFrame({"check": "fate", "states": states[order]}), (real, everyone[0]), (made, everyone[1])

    if (is_fate := fates_of(fit.graph)[order]).sum() > 1:
        kinds, kind = np.unique(np.vstack([real, made])[:, is_fate], axis=0, return_inverse=True)
        real, made = np.split(kind.ravel(), [len(real)])
        shares = [np.bincount(one, minlength=len(kinds)) / len(one) for one in (real[fit.clone_group >= 0], made)]
        common = np.argsort(-np.maximum(*shares), kind="stable")[:COMBINATIONS]
        names = [" + ".join(states[order][is_fate][has]) or NO_FATE for has in kinds[common]]
        labels = pd.DataFrame({"check": "combination", "states": names})
        yield labels, (real[:, None] == common, everyone[0]), (made[:, None] == common, everyone[1])


def _shares(answers: Bools, asked: Bools, group: Ints, groups: Ints) -> tuple[Floats, Floats]:
    """Groups × questions, and each group's clones (NaN for none). The last of ``groups`` stands for all the others."""
    members = np.vstack([group == groups[:-1, None], group >= 0]) & asked
    n = np.where(members.any(axis=1), members.sum(axis=1), np.nan)[:, None]
    return members.astype(float) @ answers / n, n
