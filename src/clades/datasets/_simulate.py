from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import _store, pp
from .._branching import backward, gillespie, landscape, scenario
from .._branching.process import descendants, process
from .._branching.sampling import sample_clones
from .._checks import as_list, listing, positions, whole_number
from .._clones.labels import as_text, parse_times
from .._rates.model import Network, RateCurves
from .._store import layout
from .._types import Floats, Ints, Seed
from ._genes import simulate_genes

if TYPE_CHECKING:
    from anndata import AnnData

MAX_CLONES = 1_000_000
MAX_CELLS = 20_000_000
MAX_CLONE_FOLLOWED = 2_000  # mean cells; of larger clones, only the lines that are sequenced are followed


def simulate(
    *,
    edges: Iterable[tuple[Any, Any]] | None = None,
    rates: Mapping[Any, Mapping[Any, Any]] | pd.DataFrame | None = None,
    n_clones: int | Mapping[Any, int] = 100,
    times: Iterable[float] | None = None,
    scale_factors: float | Mapping[float, float] | None = None,
    start_time: float = 0,
    root: Any = None,
    death: float | Mapping[Any, float] | None = None,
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
        function of time. Rates that are left out are zero.
    n_clones
        Barcoded founders of each type, or ``{clone type: founders}``. Some leave no sequenced cell.
    times
        The sampling times. By default those of ``scale_factors``, or 2, 4 and 6.
    scale_factors
        Cells in the culture for each sequenced cell, as one number or ``{time: number}``. By default 1.5 at the first
        time, and higher once that would sequence more than about ten cells of a clone.
    start_time, root
        When, and in which state, each clone begins as one cell. By default the first state that leads to all others.
    death
        Death rates, as one number or by state. Divisions rise to keep the net growth.
    unbarcoded
        The share of founders without a barcode. They come on top of ``n_clones``.
    n_genes, n_priming_genes
        Genes (0 for none), and how many of them foretell a clone's type (by default 4%, and at least 10).
    priming, priming_kind, clone_noise
        The log difference that the type makes to a priming gene; whether it lies in single genes (``"linear"``), in
        their combination (``"nonlinear"``) or in their ``"change"`` over time; and the log noise that sisters share.
    rng
        Seed or generator.

    Returns
    -------
    Cells with ``obs["clone", "day", "cell_type", "clone_type"]``, ``obsm["X_umap", "X_pca"]``, counts in ``X`` and the
    genes' roles in ``var``. The columns, scale factors and graph are set up; :func:`clades.get.true_rates` has the
    truth. ``clone_type`` is filled for unbarcoded cells too.
    """
    from anndata import AnnData

    generator = np.random.default_rng(rng)
    if not 0 <= unbarcoded <= 0.99:
        raise ValueError(f"`unbarcoded` is a share from 0 to 0.99, not {unbarcoded!r}.")
    if times is None:
        times = list(scale_factors) if isinstance(scale_factors, Mapping) else (2, 4, 6)
    truth = _truth(edges, rates, n_clones, np.unique(parse_times(times)), float(start_time), generator)
    network, deaths = truth.network, scenario.read_death(death, truth.network.states)
    start = _root(network, root)
    founders = np.rint(truth.founders / (1 - unbarcoded)).astype(np.int64)
    curves = [RateCurves(truth.curves.knots, values) for values in truth.curves.values]
    sizes = np.array([[_mean_size(truth, one, start, time) for time in truth.times] for one in curves])
    scale = _scale(scale_factors, truth.times, founders @ sizes, founders.sum())

    counts = np.concatenate(
        [
            _sequence(truth, one, start, n, scale, deaths, size.max(), generator)
            for one, n, size in zip(curves, founders, sizes, strict=True)
        ]
    )
    clone_type = np.repeat(np.arange(len(founders)), founders)
    barcoded = np.concatenate([np.arange(n) < known for n, known in zip(founders, truth.founders, strict=True)])
    if not counts[barcoded].any():
        raise ValueError("No barcoded cell was sequenced. Raise `n_clones` or the growth, or lower `scale_factors`.")
    filled = np.flatnonzero(counts)
    cells = generator.permutation(np.repeat(filled, counts.ravel()[filled]))
    clone, time, state = np.unravel_index(cells, counts.shape)

    # Barcodes are numbered at random, so that a name tells nothing of a clone's type.
    seen = generator.permutation(np.flatnonzero(barcoded & counts.any(axis=(1, 2))))
    barcode = np.full(len(counts), -1)
    barcode[seen] = np.arange(len(seen))
    obs = {
        "clone": pd.Categorical.from_codes(barcode[clone], [f"clone_{i}" for i in range(len(seen))]),
        "day": (truth.times if (truth.times % 1).any() else truth.times.astype(np.int64))[time],
        "cell_type": pd.Categorical.from_codes(state, network.states),
        "clone_type": pd.Categorical.from_codes(clone_type[clone], truth.groups),
    }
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

    growth = truth.curves.values[..., network.n_edges :]
    has_exit = np.isin(np.arange(len(network.states)), network.source)
    pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    pp.scale_factors(adata, dict(zip(truth.times, scale, strict=True)))
    pp.state_graph(
        adata,
        edges=list(zip(network.states[network.source], network.states[network.target], strict=True)),
        root=network.states[start],
        terminal=list(network.states[~has_exit & (growth <= 0).all(axis=(0, 1))]),
        progenitors=list(network.states[has_exit & (growth >= 0).all(axis=(0, 1))]),
    )
    _store.save(adata, layout.TRUTH, truth, params={"unbarcoded": unbarcoded, "death": deaths, "rng": rng})
    return adata


def _truth(
    edges: Any, rates: Any, n_clones: Any, times: Floats, start_time: float, rng: np.random.Generator
) -> scenario.Truth:
    if not len(times) or not times[0] >= start_time or times[-1] == start_time:
        raise ValueError(f"`times` ({listing(times)}) must follow `start_time` ({start_time:g}).")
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
    network, curves = scenario.build({group: rates[group] for group in by_type}, edges, (start_time, times[-1]))
    return scenario.Truth(network, np.array(list(by_type), dtype=object), curves, founders, start_time, times)


def _root(network: Network, root: Any) -> int:
    reaches = descendants(len(network.states), network.source, network.target)
    start = int(reaches.sum(axis=1).argmax() if root is None else positions("root", root, network.states)[0])
    if not reaches[start].all():
        raise ValueError(
            f"No path leads from the root {network.states[start]!r} to {listing(network.states[~reaches[start]])}. "
            "Add an edge, or choose another `root`."
        )
    return start


def _mean_size(truth: scenario.Truth, curves: RateCurves, start: int, time: float) -> float:
    return backward.expected_progeny(process(truth.network, curves, truth.start_time, np.array([time])))[start].sum()


def _scale(given: Any, times: Floats, culture: Floats, n_founders: int) -> Floats:
    if given is None:
        scale = np.maximum(1.5, (culture / n_founders / 10).round(1))
    elif isinstance(given, Mapping):
        by_time = dict(zip(parse_times(given), given.values(), strict=True))
        scale = np.array([by_time.get(time, np.nan) for time in times], dtype=float)
    else:
        scale = np.broadcast_to(np.asarray(given, dtype=float), times.shape)
    if not np.isfinite(culture).all():
        raise ValueError("At these rates the number of cells overflows. Are the rates and times in the same unit?")
    if not (usable := np.isfinite(scale) & (scale >= 1)).all():
        raise ValueError(f"`scale_factors` needs a number of at least 1 for time {listing(times[~usable])}.")
    if (expected := (culture / scale).sum()) > MAX_CELLS:
        raise ValueError(
            f"About {expected:.2g} cells would be sequenced; the limit is {MAX_CELLS:,}. "
            "Raise `scale_factors`, or lower `n_clones` or the growth."
        )
    return scale


def _sequence(
    truth: scenario.Truth,
    curves: RateCurves,
    start: int,
    n_clones: int,
    scale: Floats,
    death: Floats,
    mean_size: float,
    rng: np.random.Generator,
) -> Ints:
    """Clones × times × states, sequenced."""
    network, times = truth.network, truth.times
    if mean_size > MAX_CLONE_FOLLOWED:
        initial = np.eye(len(network.states))[start]
        return sample_clones(network, curves, initial, n_clones, truth.start_time, times, scale, death, rng)
    events = process(network, curves, truth.start_time, times, death)
    cells = gillespie.run(events, np.full(n_clones, start), rng, times=times).counts
    return rng.binomial(cells.astype(np.int64), 1 / scale[:, None]).astype(np.int32)
