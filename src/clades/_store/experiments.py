"""Gathering what a fit starts from, and the mixture behind stored meta-clones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._checks import say
from .._clones.lineage import CloneCounts, Lineage
from .._rates.experiment import Experiment, check_times
from .._rates.fit import RateFit
from .._rates.graph import check_graph
from .._rates.handling import Handling
from .._rates.measured import MOST_CELLS, as_cells, check_groups, is_measured
from .._rates.model import StateGraph
from .._rates.options import FitOptions
from .._rates.scale import Amounts
from .._types import Data, Floats, Ints, Labels
from . import codec, layout
from .cells import Setup, clone_groups
from .results import exists, keys, load, params

INPUTS = (layout.SETUP, layout.SCALE_FACTORS, layout.STATE_GRAPH)


@dataclass(frozen=True)
class Mixture:
    """Meta-clones that are the types of a fit. Those from clustering are stored as ``MetaClones``, and have no fit."""

    fit: RateFit | None


def read_experiment(
    data: Data,
    cells: Lineage,
    groupby: str | None,
    options: FitOptions,
    n_founders: float | None = None,
    graph: StateGraph | None = None,
) -> Experiment:
    """Without ``groupby``, all clones are one group. The ``graph`` is by default the stored one."""
    counts = cells.counts()
    check_times(counts.times, options)
    if cells.arms is not None and cells.arms.split_time < options.start_time:
        raise ValueError(
            f"The culture was split at time {cells.arms.split_time:g}, before `start_time` ({options.start_time:g}). "
            "Set `start_time` to the time of barcoding."
        )
    unobserved = [] if graph else params(data, layout.STATE_GRAPH)["unobserved"]
    graph = graph or load(data, layout.STATE_GRAPH, StateGraph)
    check_graph(graph, counts.states)
    counts = counts.on_states(graph.network.states)
    setup, (scale, handling) = load(data, layout.SETUP, Setup), _handling(data, counts)
    measured = handling.measured * is_measured(counts, graph, unobserved, handling.measured > 0)
    handling = replace(handling, measured=measured, n_founders=n_founders)
    is_deep = options.likelihood == "clones" and counts.matrix.sum() > MOST_CELLS * max(counts.matrix.nnz, 1)
    if setup.reads or (setup.reads is None and setup.count_key is not None and is_deep):
        if not setup.reads:
            say("These counts are so large that they are taken for bulk reads. If they are cells, pass `reads=False`.")
        counts, kept = as_cells(counts)
        # The aliquot that the reads came from is larger than the cells that they now stand for.
        handling = replace(handling, sequenced=handling.sequenced * np.nan, are_reads=True)
        scale = None if scale is None else scale / kept
    group: Ints = np.zeros(len(counts.clones), dtype=np.int64)
    groups = np.array(["0"], dtype=object)
    if groupby is not None:
        group, groups = clone_groups(data, cells, groupby)
        if meta_clone_key(data, groupby) is None:
            check_groups(counts, group, groups, groupby, are_clusters=groupby == layout.META_CLONE)
    return Experiment.checked(graph, counts, scale, groupby or layout.META_CLONE, groups, group, options, handling)


def _handling(data: Data, counts: CloneCounts) -> tuple[Floats | None, Handling]:
    """Each library's scale factor, which is that of its most deeply sequenced state, and what else was given."""
    if not exists(data, layout.SCALE_FACTORS):
        return None, Handling.unknown(counts)
    amounts = _scale_factors(data)
    by_state, sequenced, replated = (
        amounts.by_state(counts, "scale factor", field) for field in ("value", "sequenced_share", "replated_share")
    )
    scale, shares = np.nanmin(by_state, axis=1), [np.fmax.reduce(one, axis=1) for one in (sequenced, replated)]
    return scale, Handling(shares[0], shares[1], np.nan_to_num(scale[:, None] / by_state), bool(amounts.barcoded_only))


def _scale_factors(data: Data) -> Amounts:
    """Factors that were worked out for other dishes than the present ones are refused."""
    amounts, split_time = load(data, layout.SCALE_FACTORS, Amounts), load(data, layout.SETUP, Setup).split_time
    serves_all = amounts.split_time is None and params(data, layout.SCALE_FACTORS)["source"] == "factors"
    if amounts.split_time != split_time and not serves_all:
        raise ValueError("The arms have changed since the scale factors were given. Run `cl.pp.scale_factors` again.")
    return amounts


def meta_clone_key(data: Data, column: str) -> str | None:
    """The key of the stored meta-clones that wrote ``column``."""
    return next((key for key in keys(data, layout.META_CLONES) if layout.keyed(layout.META_CLONE, key) == column), None)


def stored_mixture(data: Data, key: str | None) -> RateFit | None:
    """The fit behind these meta-clones, if there is one."""
    if key is None or not exists(data, (layout.META_CLONES, key)):
        return None
    return load(data, (layout.META_CLONES, key), Mixture).fit


def mixture_for(data: Data, key: str, counts: CloneCounts) -> RateFit | None:
    """The same, with its memberships and groups in the order of the clones of ``counts``, which may be fewer."""
    fit = stored_mixture(data, key)
    if fit is None or fit.types is None:
        return None
    rows = stored_rows(fit.data.clones, counts)
    return replace(
        fit, clone_group=fit.clone_group[rows], types=replace(fit.types, memberships=fit.types.memberships[rows])
    )


def is_fit_of(fit: RateFit, experiment: Experiment) -> bool:
    """Whether ``fit`` was made from the same counts, graph, scale and options, whatever the groups."""
    both = ([one.graph, one.data, one.scale, one.handling, one.options] for one in (Experiment.of(fit), experiment))
    return len({codec.digest(codec.encode(inputs)) for inputs in both}) == 1


def stored_rows(stored: Labels, counts: CloneCounts) -> Ints:
    """Where each clone stands among ``stored`` ones, or -1.

    A clone's name has its sample in front only while another sample shares it, which subsetting can end.
    """
    index = pd.Index(stored)
    plain = index.get_indexer(counts.clones)
    return np.where(plain >= 0, plain, index.get_indexer(counts.samples[counts.clone_sample] + ":" + counts.clones))
