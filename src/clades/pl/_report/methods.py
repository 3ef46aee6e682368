"""A methods paragraph, and the parameters behind it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

from ... import __version__, _store, get
from ..._checks import counted
from ..._clones.lineage import Lineage
from ..._rates.fit import MIN_SUPPORT
from ..._store import layout
from ..._store.experiments import stored_mixture
from ..._types import Data
from .._fitted import Fitted
from .fits import simulations
from .page import Block, Note, Section, Table, series

LIBRARIES = ("anndata", "numpy", "scipy", "numba", "pandas")
MODES = {
    "smooth": "rates that are piecewise linear in time",
    "constant": "rates that are constant in time",
    "neural": "rates given by neural networks of the current counts",
}
FOUNDERS = {"fit": "fitted, and at least the barcodes seen", "observed": "taken to be the barcodes seen"}
INITIAL = {
    "root": "in the root of the graph",
    "first_time": "with the composition of the first sample",
    "fit": "with a fitted composition",
}
CREDIT = (
    "The rate equation and the fit to totals follow “CLADES: a hybrid NeuralODE-Gillespie approach for unveiling "
    "clonal cell fate and differentiation dynamics”; fate prediction follows Deep Lineage (Sadria, Zhang and Bader, "
    "bioRxiv 2024). clades is an independent implementation."
)


def section(adata: Data, cells: Lineage, fits: list[Fitted]) -> Section:
    paragraphs = [list(_of_data(adata, cells)), *(list(_of_fit(fitted)) for fitted in fits)]
    if len(fits) == 1:
        paragraphs = [paragraphs[0] + paragraphs[1]]
    libraries = series(f"{name} {version(name)}" for name in LIBRARIES)
    blocks: list[Block] = [Note(" ".join(sentences)) for sentences in paragraphs]
    blocks += [Note(f"{CREDIT} This page was made with {libraries}."), Table("Parameters of each step", _params(adata))]
    return Section("Methods", blocks)


def _of_data(adata: Data, cells: Lineage) -> Iterator[str]:
    yield (
        f"We analysed {cells.weight.sum():,.0f} cells in {counted(len(cells.states), 'state')}, sampled at "
        f"{_store.time_unit(adata) or 'time'}{'s' * (len(cells.times) > 1)} "
        f"{series((f'{time:g}' for time in cells.times), len(cells.times))}, with clades {__version__}."
    )
    if stored_mixture(adata, layout.DEFAULT_KEY) is not None:
        number = "chosen from the data" if get.params(adata, "meta_clones")["n_types"] is None else "given in advance"
        yield (
            f"Meta-clones are the types of a mixture of branching processes, whose number was {number}. Each clone was "
            "given its likeliest type."
        )
    elif _store.exists(adata, layout.META_CLONES):
        used = get.params(adata, "meta_clones")
        transformed = "" if used["transform"] == "none" else f"{used['transform']}-transformed "
        yield (
            f"Clones of at least {counted(used['min_cells'], 'cell')} were grouped by {transformed}counts per time and "
            f"state (up to {used['n_pcs']} principal components, {used['n_neighbors']} neighbours, Leiden "
            f"clustering at resolution {used['resolution']:g}) "
            f"into {counted(len(get.meta_clones(adata)), 'meta-clone')} of at least "
            f"{counted(used['min_clones'], 'clone')}."
        )
    if _store.exists(adata, layout.STATE_GRAPH) and (n_edges := len(get.state_graph(adata))):
        origin = "proposed from the data" if get.params(adata, "state_graph")["edges"] is None else "given in advance"
        yield f"The state graph, with {counted(n_edges, 'edge')}, was {origin}."


def _of_clones(fitted: Fitted) -> Iterator[str]:
    fit = fitted.fit
    assert fit.types is not None and fit.sampling is not None
    yield (
        f"We fitted a mixture of branching processes with {counted(fit.types.memberships.shape[1], 'type')} to each "
        "clone's counts by time and state, by maximising their posterior probability. Each type had division, death "
        f"and differentiation with {MODES[fit.options.mode]}, and its clones varied in pace."
    )
    if not fit.are_types:
        shifts = " and in shrunken shifts of the rates" * fit.types.are_shifted
        yield f"The groups of “{fit.groupby}” shared the types, and differed in their weights{shifts}."
    unseen = "were never seen" if fit.sampling.smallest <= 1 else f"had fewer than {fit.sampling.smallest} cells"
    yield (
        f"The likelihood allowed for the removal of sequenced cells and for clones that {unseen}; large clones were "
        f"thinned. Founders started at {fitted.clock.at(fit.start_time)} {INITIAL[fit.options.initial]}."
    )
    if len(fit.types.shortfalls):
        verdict = "disagreed on some" if fitted.starts_disagree else "agreed on the"
        yield f"The {1 + len(fit.types.shortfalls)} starts of the fit {verdict} types."


def _of_totals(fitted: Fitted) -> Iterator[str]:
    options = fitted.fit.options
    groups = "meta-clone" if fitted.are_meta_clones else f"group of “{fitted.fit.groupby}”"
    yield (
        f"For each {groups}, and for all cells together, we fitted a model of net growth and differentiation with "
        f"{MODES[options.mode]} to the total counts, by penalised Poisson likelihood."
    )
    yield (
        f"Founders started at {fitted.clock.at(options.start_time)} {INITIAL[options.initial]}; their number was "
        f"{FOUNDERS[options.founders]}."
    )
    if options.mode != "neural":
        smoothing = f", and smoothing over time was {_strength(options.smoothing)}" if options.mode == "smooth" else ""
        yield f"Shrinkage across groups was {_strength(options.shrinkage)}{smoothing}."


def _of_fit(fitted: Fitted) -> Iterator[str]:
    adata, key, fit = fitted.adata, fitted.key, fitted.fit
    yield from _of_totals(fitted) if fit.types is None else _of_clones(fitted)
    if (arms := fit.data.arms) is not None:
        yield (
            f"At {fitted.clock.at(arms.split_time)} the culture was split into {series(arms.names)}; a clone kept its "
            "type, and each type had its own rates in each arm."
        )
    if fit.relative:
        yield "Without scale factors, growth is relative to the mean of the culture."
    else:
        factors = [f"{factor:,.5g}" for factor in get.scale_factors(adata)["scale_factor"]]
        yield f"Counts were scaled to the culture by factors of {series(factors)}."
    yield (
        f"Rates are {fitted.clock.per}; those that rest on fewer than {MIN_SUPPORT} sequenced cells are marked as "
        "unsupported."
    )
    if _store.exists(adata, (layout.BOOTSTRAP, key)):
        used = get.params(adata, "bootstrap", key=key)
        units = f"the units of “{used['replicate_key']}”" if used["replicate_key"] else used["method"]
        step = "" if fit.types is None else ", each one Newton step from the fit"
        yield f"{used['level'] * 100:g}% intervals come from {used['n_boot']} bootstrap replicates over {units}{step}."
    if _store.exists(adata, (layout.COMPARISONS, key)) and len(get.comparisons(adata, key=key)):
        used = get.params(adata, "compare_rates", key=key)
        null = f", and against {used['n_null']} reclustered simulations with shared rates" if used["clustered"] else ""
        yield (
            f"Rates were compared by the bootstrap distribution of their differences{null}, with Benjamini-Hochberg "
            "correction."
        )
        if "min_ratio" in used:
            least = f" and at least {used['min_difference']:g} {fitted.clock.per}" if used["min_difference"] else ""
            size = f"at least {used['min_ratio']:g}-fold{least}"
            yield f"A difference was called at an adjusted p under {used['alpha']:g}, if it was {size}."
    for name in simulations(fitted):
        used = get.params(adata, "simulate", key=name)
        yield (
            f"Fates come from {counted(used['n_trials'], 'stochastic simulation')} per group, from one cell of "
            f"{series(used['start'])} to {fitted.clock.at(used['end_time'])}; a state counted as realised at "
            f"{counted(used['min_cells'], 'cell')}."
        )


def _strength(value: float | None) -> str:
    return "chosen from the data" if value is None else f"set to {value:g}"


def _params(adata: Data) -> pd.DataFrame:
    rows = []
    for slot in layout.SLOTS.values():
        for key in _store.keys(adata, slot):
            used = _store.params(adata, (slot, key))
            text = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in used.items())
            rows.append((slot.made_by, key, text))
    return pd.DataFrame(rows, columns=["step", "key", "parameters"])
