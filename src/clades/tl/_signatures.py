from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np

from .. import _store
from .._checks import as_list, listing, one_of, positions, warn
from .._clones.labels import as_text
from .._docs import documented
from .._rates.model import StateGraph
from .._sequence.outcomes import CLASSES
from .._signatures.ranking import MIN_UNITS, along_rates, between_groups
from .._signatures.records import RateGenes, Selection
from .._store import layout
from .._store.fits import fit_times, load_fit
from .._store.signatures import read_cells
from .._types import Data, Ints

MAX_TESTS = 50_000_000  # groups × genes


@documented
def rank_genes(
    adata: Data,
    *,
    state: Any = None,
    time: Any = None,
    groupby: str = layout.META_CLONE,
    arm: Any = None,
    outcome: Literal["fate", "survival", "expansion"] | None = None,
    groups: Any = None,
    reference: Any = "rest",
    unit: Literal["clone", "cell"] = "clone",
    layer: str | None = None,
    use_raw: bool = False,
    logged: bool | None = None,
    key_added: str = layout.DEFAULT_KEY,
    copy: bool = False,
) -> Data | None:
    """Find the genes in which groups of clones differ while their cells are in one state, at one time.

    Parameters
    ----------
    adata
        Data with genes, after :func:`clades.tl.meta_clones` or with a clone-level column of your own.
    state, time
        Whose cells to compare. By default the root of the state graph, at the first time at which it has cells.
    groupby, groups
        The column of the groups, and those to test. By default all with at least three units.
    arm, outcome
        Group the clones by what became of them at the last time, in this arm of :func:`clades.pp.arms` if one is named:
        their commonest ``"fate"``, their ``"survival"`` or their ``"expansion"``, as in :func:`predict_fate`. With
        ``arm`` alone it is fate, or survival if there is one state. At a ``time`` after the split, ``arm`` alone
        only says whose cells to compare.
    reference
        The group to compare with, or ``"rest"`` for the clones of all other groups.
    unit
        ``"clone"``: a t test on each clone's mean expression. ``"cell"``: the paper's Wilcoxon test, whose p-values
        are too small wherever sister cells resemble each other.
    layer, use_raw
        Where the expression is. By default ``X``, or ``raw.X`` if ``X`` is scaled.
    logged
        Whether the values are logged. By default they are, unless they are whole numbers, exceed 20 or have one total.
        Others are scaled to the median cell's total and logged for the test; ``adata`` keeps them as they are.
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["ranked_genes"]``; read it with :func:`clades.get.ranked_genes`.
    """
    one_of("unit", unit, ("clone", "cell"))
    adata = adata.copy() if copy else adata
    chosen = read_cells(
        adata, _in_arm(adata, _selection(adata, state, time, groupby, layer, use_raw, logged), arm, outcome)
    )
    labels, unit_group = chosen.groups, chosen.unit_group(unit)
    fixed = None if reference == "rest" else positions("reference", str(reference), labels)[0]
    wanted = np.arange(len(labels)) if groups is None else np.unique(positions("group", groups, labels))
    wanted = wanted[wanted != fixed]
    n_units = np.bincount(unit_group, minlength=len(labels))
    against = n_units.sum() - n_units if fixed is None else np.full(len(labels), n_units[fixed])
    few = np.minimum(n_units, against)[wanted] < MIN_UNITS
    where = f"{MIN_UNITS} {unit}s in {chosen.selection.state!r} at time {chosen.selection.time:g}"
    if few.all() or (few.any() and groups is not None):
        found = ", ".join(f"{label}: {n}" for label, n in zip(labels[:20], n_units, strict=False))
        raise ValueError(
            f"A comparison needs two different sides, each with {where}; the groups have {found}. "
            "Choose other `groups`, `reference`, `state` or `time`."
        )
    if len(wanted) * len(chosen.genes) > MAX_TESTS:
        raise ValueError(
            f"{len(wanted):,} groups × {len(chosen.genes):,} genes is over {MAX_TESTS:,} tests. Name `groups`."
        )
    skipped, wanted = wanted[few], wanted[~few]
    result = between_groups(chosen, wanted, fixed, unit)
    _store.save(
        adata,
        (layout.RANKED_GENES, key_added),
        result,
        params=asdict(chosen.selection) | {"groups": result.groups, "reference": reference, "unit": unit},
        parents=[layout.SETUP],
        columns=[] if chosen.selection.outcome else [groupby],
    )
    if len(skipped):
        warn(f"No test was made for {listing(labels[skipped])}: each side of a comparison needs {where}.")
    return adata if copy else None


@documented
def rank_genes_by_rate(
    adata: Data,
    *,
    rates: Any = None,
    rate_time: Any = None,
    state: Any = None,
    time: Any = None,
    layer: str | None = None,
    use_raw: bool = False,
    logged: bool | None = None,
    key: str = layout.DEFAULT_KEY,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Rank genes by how their expression in one state, at one time, follows the fitted rates of the clones' groups.

    The clone is the unit. Groups whose rate is not ``supported`` are left out.

    Parameters
    ----------
    adata
        Data with genes, after :func:`clades.tl.fit_rates`.
    rates
        An edge ``(source, target)``, a state for its net growth, or a list of these. By default the growth of
        ``state`` and every edge out of it.
    rate_time
        When the rates are read. By default their mean from ``time`` to the last sample. A split culture
        has each arm tested, on its rates after the split.
    state, time, layer, use_raw, logged
        As in :func:`rank_genes`.
    key, key_added
        The name of the fit, and of this result (by default the same).
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["rate_genes"]``; read it with :func:`clades.get.rate_genes`.
    """
    adata = adata.copy() if copy else adata
    fit = load_fit(adata, key)[0]
    chosen = read_cells(adata, _selection(adata, state, time, fit.groupby, layer, use_raw, logged))
    source, target = fit.network.states[fit.network.rate_source], fit.network.states[fit.network.rate_target]
    wanted: Ints = np.flatnonzero(source == chosen.selection.state)
    if rates is not None:
        pairs = [as_list(one) for one in ([rates] if isinstance(rates, tuple) else as_list(rates))]
        names = [" → ".join(str(label) for label in (pair * 2 if len(pair) == 1 else pair)) for pair in pairs]
        wanted = positions("rate", names, source + " → " + target)
    begin = max(chosen.selection.time, -np.inf if fit.data.arms is None else fit.data.arms.split_time)
    times = np.linspace(begin, fit.times[-1], 33)[fit.data.arms is not None :] if rate_time is None else rate_time
    times, by_arm = fit_times(adata, fit, times), [fit.in_arm(arm) for arm in range(fit.data.n_arms)]
    tested, found = along_rates(
        chosen,
        positions("group", chosen.groups[chosen.clone_group], fit.groups),
        np.hstack([one.curves.at(times).mean(axis=1)[:, wanted] for one in by_arm]),
        np.hstack([one.supported(times).max(axis=1)[:, wanted] for one in by_arm]),
    )
    kept = wanted[tested % len(wanted)]
    if len(lacking := np.setdiff1d(wanted, kept)) and (rates is not None or not len(kept)):
        raise ValueError(
            f"{listing(source[lacking] + ' → ' + target[lacking])} must differ between groups that support it, "
            f"and those need {2 * MIN_UNITS} clones in {chosen.selection.state!r} at time {chosen.selection.time:g}. "
            "Choose other `rates`, another `state` or another `time`."
        )
    arms = None if fit.data.arms is None else fit.data.arms.names[tested // len(wanted)]
    result = RateGenes(chosen.selection, chosen.genes, source[kept], target[kept], **found, arm=arms)
    params = asdict(chosen.selection) | {"rates": rates, "rate_time": rate_time, "key": key}
    _store.save(adata, (layout.RATE_GENES, key_added or key), result, params=params, parents=[(layout.RATES, key)])
    return adata if copy else None


def _in_arm(adata: Data, selection: Selection, arm: Any, outcome: str | None) -> Selection:
    """The selection, with its clones grouped by an outcome or its cells taken from one arm."""
    cells, arm = _store.lineage(adata), None if arm is None else as_text(arm)
    if cells.arms is not None and selection.time > cells.arms.split_time:
        if arm is None or outcome is not None:
            raise ValueError(
                f"At time {selection.time:g} the culture had been split, and genes differ by the treatment itself. "
                f"Choose a `time` up to {cells.arms.split_time:g}, or compare the groups of `groupby` within one `arm`."
            )
    elif arm is not None and outcome is None:
        outcome = "fate" if len(cells.states) > 1 else "survival"
    if outcome is not None:
        one_of("outcome", outcome, ("fate", *CLASSES))
        if selection.groupby != layout.META_CLONE:
            raise ValueError("The clones are grouped by `groupby`, or by their outcome in an `arm`. Pass only one.")
    elif selection.groupby == layout.META_CLONE and not _store.has_column(adata, layout.META_CLONE):
        raise ValueError("There are no meta-clones. Run `cl.tl.meta_clones` first, or pass another `groupby`.")
    return replace(selection, arm=arm, outcome=outcome)


def _selection(
    adata: Data, state: Any, time: Any, groupby: str, layer: str | None, use_raw: bool, logged: bool | None
) -> Selection:
    if layer is not None and use_raw:
        raise ValueError("Pass `layer` or `use_raw=True`, not both.")
    cells = _store.lineage(adata)
    if state is None and len(cells.states) == 1:
        state = cells.states[0]
    if state is None:
        graph = _store.load(adata, layout.STATE_GRAPH, StateGraph) if _store.exists(adata, layout.STATE_GRAPH) else None
        if graph is None or len(graph.roots) != 1:
            raise ValueError(f"Pass `state=`, the one whose cells to compare: {listing(cells.states)}.")
        state = graph.network.states[graph.roots[0]]
    code = positions("state", state, cells.states)
    sampled = cells.time[np.isin(cells.state, code) & (cells.clone >= 0) & (cells.time >= 0)]
    times = cells.times[[sampled.min(initial=len(cells.times) - 1)]] if time is None else _store.read_times(adata, time)
    if len(code) != 1 or len(times) != 1:
        raise ValueError("Name one `state` and one `time`: across several, groups would differ by their make-up alone.")
    scale = "" if logged is None else "logged" if logged else "normalised"
    return Selection(cells.states[code[0]], float(times[0]), groupby, layer, bool(use_raw), scale)
