from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store, pp
from .._branching import landscape, scenario
from .._branching.process import descendants
from .._checks import as_list, listing, positions, whole_number
from .._clones.labels import as_text, parse_times
from .._docs import documented
from .._rates.model import Network, RateCurves
from .._store import layout
from .._types import Floats, Seed
from ..pp._arms import read_shares
from ._culture import Culture
from ._genes import simulate_genes

if TYPE_CHECKING:
    from anndata import AnnData

MAX_CLONES = 1_000_000
MAX_PACE = 0.5
BEFORE_SPLIT = "before"


@documented
def simulate(
    *,
    edges: Iterable[tuple[Any, Any]] | None = None,
    rates: Mapping[Any, Mapping[Any, Any]] | pd.DataFrame | None = None,
    n_clones: int | Mapping[Any, int] | None = None,
    times: Iterable[float] | None = None,
    scale_factors: float | Mapping[Any, Any] | None = None,
    start_time: float = 0,
    root: Any = None,
    death: float | Mapping[Any, float] | None = None,
    pace: float = 0,
    cycle_stages: int = 1,
    replated: Mapping[float, float] | None = None,
    remove_sequenced: bool | None = None,
    arms: Mapping[Any, Mapping[Any, Any]] | None = None,
    split_time: float | None = None,
    shares: Mapping[Any, float] | None = None,
    unbarcoded: float = 0.25,
    n_genes: int = 300,
    n_priming_genes: int | None = None,
    priming: float = 1.0,
    priming_kind: str = "linear",
    clone_noise: float = 0.3,
    rng: Seed = 0,
) -> AnnData:
    """A lineage-tracing experiment from an exact branching process with known rates.

    With no arguments: blood stem cells of three types that branch into seven states, sampled on days 2, 4 and 6.

    Parameters
    ----------
    edges
        Pairs of states. By default those that ``rates`` names. Without ``rates``, random rates are drawn for them.
    rates
        ``{clone type: {(source, target): rate, state: net growth}}``, or a table like that of
        :func:`clades.get.rates`. A rate is a number, ``{time: number}`` (linear in between, level beyond) or a
        function of time. Rates that are left out are zero. One state needs no edge.
    n_clones
        Barcoded founders of each type, or ``{clone type: founders}``. Some leave no sequenced cell. By default 100,
        or 400 of each built-in type.
    times
        The sampling times. By default those of ``scale_factors``, or 2, 4 and 6.
    scale_factors
        Cells in the culture for each sequenced cell, had none been taken before, as one number or ``{time: number}``.
        With ``arms``, it may hold ``{arm: {time: number}}``.
        By default 1.5 for each sampling time, and more once that would sequence over about four cells of a clone.
    start_time, root
        When, and in which state, each clone begins as one cell. By default the first state that leads to all others.
    death
        Death rates, as one number or by state. Divisions rise to keep the net growth.
    pace
        How much clones differ in speed: the log standard deviation of a factor on all of a clone's rates.
    cycle_stages
        A cell divides after this many steps. With 1 it divides at random; with 5, about as regularly as real cells.
    replated
        ``{time: share}`` of the dish that is put back when the culture is split. By default all that is not sequenced.
    remove_sequenced
        Whether a sequenced cell is gone. By default it is, unless the scale factors ask for more cells than there are.
    arms
        Split the culture. Each arm lists the rates that change in it, for all clones or by clone type, and may set
        ``"death"``: ``{"control": {}, "drug": {"sensitive": {"tumour": -0.1, "death": 0.9}}}``.
    split_time, shares
        As in :func:`clades.pp.arms`. By default the culture is split at the first of ``times``, into equal shares.
    unbarcoded
        The share of founders without a barcode. They come on top of ``n_clones``.
    n_genes, n_priming_genes
        Genes (0 for none), and how many of them foretell a clone's type (by default 4%, and at least 10).
    priming, priming_kind, clone_noise
        The log difference that the type makes to a priming gene; whether it lies in single genes (``"linear"``), in
        their combination (``"nonlinear"``) or in their ``"change"`` over time; and the log noise that sisters share.
    %(rng)s

    Returns
    -------
    Cells with ``obs["clone", "day", "cell_type", "clone_type"]``, ``obsm["X_umap", "X_pca"]``, counts in ``X`` and the
    genes' roles in ``var``. The columns, scale factors and graph are set up; :func:`clades.get.true_rates` has the
    truth. ``clone_type`` is filled for unbarcoded cells too. With ``arms``, ``obs["arm"]`` is ``"before"`` up to the
    split.
    """
    from anndata import AnnData

    generator = np.random.default_rng(rng)
    if not 0 <= unbarcoded <= 0.99:
        raise ValueError(f"`unbarcoded` is a share from 0 to 0.99, not {unbarcoded!r}.")
    if times is None:
        times = _times_of(scale_factors) if isinstance(scale_factors, Mapping) else (2, 4, 6)
    truth, in_arms = _truth(edges, rates, n_clones, np.unique(parse_times(times)), float(start_time), arms, generator)
    truth = replace(truth, split_time=_split_time(truth, split_time, shares))
    network, deaths = truth.network, scenario.read_death(death, truth.network.states)
    start = _root(network, root)
    culture = Culture(truth, start, np.zeros(0) if truth.arms is None else read_shares(shares, truth.arms))
    founders = np.rint(truth.founders / (1 - unbarcoded)).astype(np.int64)
    scale = culture.scale(scale_factors, founders)
    schedule = culture.schedule(scale, replated, remove_sequenced)
    if not 0 <= pace <= MAX_PACE:
        raise ValueError(f"`pace` is a log standard deviation from 0 to {MAX_PACE}, such as 0.25, not {pace!r}.")
    clock = (pace, whole_number("cycle_stages", cycle_stages, 1, 50))

    by_type = []
    for group, (name, n) in enumerate(zip(truth.groups, founders, strict=True)):
        given = [scenario.read_death(arm[name].get(scenario.DEATH), network.states, np.nan) for arm in in_arms]
        by_dish = np.array([deaths, *(np.where(np.isnan(own), deaths, own) for own in given)])
        by_type.append(culture.sequence(group, n, schedule, by_dish, *clock, generator))
    counts = np.concatenate(by_type)
    clone_type = np.repeat(np.arange(len(founders)), founders)
    barcoded = np.concatenate([np.arange(n) < known for n, known in zip(founders, truth.founders, strict=True)])
    if not counts[barcoded].any():
        raise ValueError("No barcoded cell was sequenced. Raise `n_clones` or the growth, or lower `scale_factors`.")
    filled = np.flatnonzero(counts)
    cells = generator.permutation(np.repeat(filled, counts.ravel()[filled]))
    clone, time, dish, state = np.unravel_index(cells, counts.shape)

    # Barcodes are numbered at random, so that a name tells nothing of a clone's type.
    seen = generator.permutation(np.flatnonzero(barcoded & counts.any(axis=(1, 2, 3))))
    barcode = np.full(len(counts), -1)
    barcode[seen] = np.arange(len(seen))
    obs = {
        "clone": pd.Categorical.from_codes(barcode[clone], [f"clone_{i}" for i in range(len(seen))]),
        "day": (truth.times if (truth.times % 1).any() else truth.times.astype(np.int64))[time],
        "cell_type": pd.Categorical.from_codes(state, network.states),
        "clone_type": pd.Categorical.from_codes(clone_type[clone], truth.groups),
    }
    dishes = [BEFORE_SPLIT] if truth.arms is None else [BEFORE_SPLIT, *truth.arms]
    if truth.arms is not None:
        obs["arm"] = pd.Categorical.from_codes(dish, dishes)
    flat = landscape.branching_map(network, start, state, generator)
    genes = var = None
    if whole_number("n_genes", n_genes, 0):
        n_priming = min(max(n_genes // 25, 10), n_genes) if n_priming_genes is None else n_priming_genes
        options: dict[str, Any] = {"priming": priming, "priming_kind": priming_kind, "clone_noise": clone_noise}
        genes, var = simulate_genes(
            state, time, clone, clone_type, n_genes=n_genes, n_priming_genes=n_priming, **options, rng=generator
        )
        var["primed_fate"] = pd.Categorical(var["primed_fate"].map(dict(enumerate(truth.groups))), truth.groups)
        var["marker_of"] = pd.Categorical.from_codes(var["marker_of"], network.states)
    adata = AnnData(
        np.empty((len(cells), 0), dtype=np.float32) if genes is None else genes,  # CellRank fails on an X of None
        obs=pd.DataFrame(obs, index=[f"cell_{i}" for i in range(len(cells))]),
        var=var,
        obsm={"X_umap": flat, "X_pca": landscape.components(genes, flat, generator)},
    )

    growth = np.concatenate(list(truth.by_dish))[..., network.n_edges :]
    has_exit = np.isin(np.arange(len(network.states)), network.source)
    pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type", real_clones=True)
    if truth.arms is not None:
        pp.arms(adata, key="arm", split_time=truth.split_time, shares=shares)
    by_library = {(dishes[d] if d else None, truth.times[t]): scale[d, t] for d, t in np.argwhere(culture.is_sampled)}
    pp.scale_factors(adata, by_library)
    pp.state_graph(
        adata,
        edges=list(zip(network.states[network.source], network.states[network.target], strict=True)),
        root=network.states[start],
        terminal=list(network.states[~has_exit & (growth <= 0).all(axis=(0, 1))]),
        progenitors=list(network.states[has_exit & (growth >= 0).all(axis=(0, 1))]),
    )
    params = {"unbarcoded": unbarcoded, "death": deaths, "pace": pace, "cycle_stages": cycle_stages}
    _store.save(adata, layout.TRUTH, truth, params=params | {"replated": schedule.onward[:, 0, 0], "rng": rng})
    return adata


def _truth(
    edges: Any, rates: Any, n_clones: Any, times: Floats, start_time: float, arms: Any, rng: np.random.Generator
) -> tuple[scenario.Truth, list[scenario.Rates]]:
    """Also what each arm changes."""
    if not len(times) or not times[0] >= start_time or times[-1] == start_time:
        raise ValueError(f"`times` ({listing(times)}) must follow `start_time` ({start_time:g}).")
    if n_clones is None:
        n_clones = 400 if edges is None and rates is None else 100
    by_type = {as_text(group): n for group, n in n_clones.items()} if isinstance(n_clones, Mapping) else None
    if edges is not None:
        edges = [tuple(as_text(state) for state in as_list(edge)) for edge in edges]
        if not edges or any(len(edge) != 2 or edge[0] == edge[1] for edge in edges):
            raise ValueError("`edges` must be pairs of different states, such as [('HSC', 'GMP')].")
    if rates is not None:
        rates = scenario.read_rates(rates)
    elif edges is not None:
        rates = scenario.random_rates(edges, list(by_type or "ABC"), times[-1] - start_time, rng)
    else:
        rates = scenario.demo_rates()
    by_type = by_type or dict.fromkeys(rates, n_clones)
    positions("clone type", by_type, rates)
    founders = np.array([whole_number("n_clones", n, 1, MAX_CLONES) for n in by_type.values()])
    changes = {} if arms is None else scenario.read_arms(arms, rates)
    if BEFORE_SPLIT in changes:
        raise ValueError(f"{BEFORE_SPLIT!r} labels the cells up to the split. Give that arm another name.")
    of_dishes = [rates[group] for group in by_type]
    for arm in changes.values():
        of_dishes += [
            rates[g] | {pair: rate for pair, rate in arm[g].items() if pair != scenario.DEATH} for g in by_type
        ]
    network, curves = scenario.build(of_dishes, edges, (start_time, times[-1]))
    first, *later = np.split(curves.values, 1 + len(changes))
    groups = np.array(list(by_type), dtype=object)
    truth = scenario.Truth(network, groups, RateCurves(curves.knots, first), founders, start_time, times)
    if changes:
        truth = replace(truth, arms=np.array(list(changes), dtype=object), in_arms=np.array(later))
    return truth, list(changes.values())


def _times_of(scale_factors: Mapping[Any, Any]) -> list[Any]:
    return [time for key, value in scale_factors.items() for time in (value if isinstance(value, Mapping) else [key])]


def _split_time(truth: scenario.Truth, given: float | None, shares: Any) -> float | None:
    if truth.arms is None:
        if given is not None or shares is not None:
            raise ValueError("`split_time` and `shares` go with `arms`.")
        return None
    time = float(truth.times[0] if given is None else parse_times([given])[0])
    if not truth.start_time < time < truth.times[-1]:
        raise ValueError(f"`split_time` must lie between `start_time` and the last of `times`, not at {time:g}.")
    return time


def _root(network: Network, root: Any) -> int:
    reaches = descendants(len(network.states), network.source, network.target)
    start = int(reaches.sum(axis=1).argmax() if root is None else positions("root", root, network.states)[0])
    if not reaches[start].all():
        raise ValueError(
            f"No path leads from the root {network.states[start]!r} to {listing(network.states[~reaches[start]])}. "
            "Add an edge, or choose another `root`."
        )
    return start
