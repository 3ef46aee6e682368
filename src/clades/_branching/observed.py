"""Clones from a fitted model, sampled and filtered as the real ones were."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._clones.lineage import CloneCounts
from .._rates.handling import Sampling
from .._rates.model import Model, Network, RateCurves
from .._types import Floats, Ints
from .process import Process, process
from .sampling import Schedule, SeenLines

MAX_ROUNDS = 30  # of founders, in search of enough clones that pass the size filter
AT_ONCE = 2 * 10**7  # counts of clones, times and states


def processes(
    models: list[Model], group: int, times: Floats, death: Floats | None = None
) -> Iterator[tuple[float, Floats, Process]]:
    """Each type and pace of a group: its share of the founders, their states, and its process up to ``times``.

    With several ``models``, the states are those of the first dish and then of each arm. ``death`` by state replaces
    the model's where it is not NaN.
    """
    first = models[0]
    dishes = models if len(models) == 1 else [first, *models]
    network, (paces, shares) = side_by_side(first.network, len(dishes)), first.pace()
    death = None if death is None else np.tile(death, len(dishes))
    for kind in np.flatnonzero(first.group == group):
        edges, growth, own = (
            np.hstack([getattr(model, name)[kind] for model in dishes]).astype(float)
            for name in ("differentiation", "growth", "death")
        )
        for (in_edges, in_growth), share in zip(paces[kind], shares, strict=True):
            dying = own * in_growth if death is None else np.where(np.isnan(death), own * in_growth, death)
            curves = RateCurves(first.knots, np.hstack([edges * in_edges, growth * in_growth]))
            yield (
                first.weight[kind] * share,
                first.initial[kind],
                process(network, curves, first.start_time, times, dying),
            )


def seen_clones(
    models: list[Model],
    sampling: Sampling,
    data: CloneCounts,
    group: int,
    wanted: Ints,
    rng: np.random.Generator,
    death: Floats | None = None,
) -> tuple[sparse.csr_array, Ints]:
    """Clones × (library, state), and each clone's sample: the number ``wanted`` of each, unless hardly any are seen."""
    blocks = [sparse.csr_array((0, data.matrix.shape[1]))]
    for sample in np.flatnonzero(wanted).tolist():
        schedule, columns = _schedule(sampling, data, sample)
        parts = [
            (share * initial, SeenLines(one, schedule))
            for share, initial, one in processes(models, group, schedule.times, death)
        ]
        chances = np.array([founders * lines.before[0, : len(founders)] for founders, lines in parts])
        found, n_found, n_tried = [], 0, 0
        for _ in range(MAX_ROUNDS):
            passing = max((n_found + 1) / (n_tried + 1.4), 0.02)
            n = min(int(1.05 * (wanted[sample] - n_found) / passing) + 5, AT_ONCE // len(columns) + 1)
            numbers = rng.multinomial(n, (chances / chances.sum()).ravel()).reshape(chances.shape)
            starts = (np.repeat(np.arange(len(row)), row) for row in numbers)
            counts = np.vstack(
                [lines.sample(own, rng, all_seen=True) for own, (_, lines) in zip(starts, parts, strict=True)]
            )
            counts = counts.reshape(n, -1)[:, columns >= 0]
            kept = sparse.coo_array(counts[rng.permutation(np.flatnonzero(counts.sum(axis=1) >= sampling.smallest))])
            entries = (kept.data.astype(float), (kept.row, columns[columns >= 0][kept.col]))
            found.append(sparse.csr_array(entries, (kept.shape[0], data.matrix.shape[1])))
            n_found, n_tried = n_found + kept.shape[0], n_tried + n
            if n_found >= wanted[sample]:
                break
        blocks.append(sparse.vstack(found, format="csr")[: wanted[sample]])
    return sparse.vstack(blocks, format="csr"), np.repeat(np.flatnonzero(wanted), [b.shape[0] for b in blocks[1:]])


def as_experiment(real: CloneCounts, matrix: sparse.csr_array, sample: Ints) -> CloneCounts:
    """Simulated clones in the place of the real ones."""
    clones = np.empty(len(sample), dtype=object)
    return replace(real, matrix=matrix, clones=clones, clone_sample=sample, founders=np.ones(len(sample)), totals=False)


def _schedule(sampling: Sampling, data: CloneCounts, sample: int) -> tuple[Schedule, Ints]:
    """One sample's schedule, and the column of ``data`` for each of its times and states (-1 for none)."""
    own, n_states, arms = np.flatnonzero(data.library_sample == sample), len(data.states), data.arms
    times = np.union1d(data.library_time[own], [] if arms is None else [arms.split_time])
    shape = (len(times), 1 if arms is None else 1 + len(arms.names), n_states)
    sequenced, kept, columns = np.zeros(shape), np.ones(shape), np.full(shape, -1)
    at = (np.searchsorted(times, data.library_time[own]), data.library_dish[own])
    sequenced[at], kept[at] = sampling.sequenced[own], sampling.kept[own, None]
    columns[at] = own[:, None] * n_states + np.arange(n_states)
    split = () if arms is None else (int(np.searchsorted(times, arms.split_time)), arms.shares)
    flat = (len(times), -1)
    return Schedule.of(times, sequenced.reshape(flat), kept.reshape(flat), sampling.destroys, *split), columns.ravel()


def side_by_side(network: Network, n: int) -> Network:
    """So many dishes as one network."""
    source, target = (
        (np.arange(n)[:, None] * len(network.states) + end).ravel() for end in (network.source, network.target)
    )
    return Network(np.tile(network.states, n), source, target)
