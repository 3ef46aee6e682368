"""The outcome that a fate model is asked to predict, read from an AnnData."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import as_list, listing, one_of, positions, time_positions, warn
from .._clones.labels import as_text, encode
from .._clones.lineage import Lineage
from .._sequence.outcomes import CLASSES, count_families, growth_labels, pool_rare
from .._sequence.sequences import Sequences
from .._store.cells import arm_cells
from .._types import Bools, Data, Floats, Ints, Labels
from ._sequence_inputs import input_positions, sampled_times

MIN_CLONES = 5  # of each fate
MAX_FATES = 50


@dataclass(frozen=True)
class Question:
    """The user's arguments that say what to predict, and from when."""

    times: Any
    outcome: str | None
    fates: Any
    fate_key: str | None
    fate_time: Any
    among: Mapping[str, Any] | None
    arm: Any = None


@dataclass(frozen=True)
class Outcome:
    """The clones with an outcome and with cells at an input time."""

    times: Ints
    fate_time: float  # the last, if there are several
    fates: Labels
    clones: Ints
    label: Ints
    every_label: Ints  # of each sequence, also one without input; -1 if it has none
    other_times: Ints  # those before the outcome that are not inputs
    params: dict[str, Any]  # the question as it was understood
    columns: list[str]  # of obs, that it rests on


def read_outcome(adata: Data, cells: Lineage, sequences: Sequences, question: Question, n_folds: int) -> Outcome:
    """Each clone's commonest fate, or whether it survived or expanded, among the cells that show the outcome."""
    kind, among = _kind(question, cells, sequences), _as_texts(question.among)
    chosen = select_cells(adata, among) & (sequences.cell_sequence >= 0)
    sampled = cells.times
    if question.arm is not None:
        in_arm = arm_cells(cells, question.arm)
        chosen, sampled = chosen & in_arm, np.unique(cells.cell_times[in_arm])
    key = question.fate_key
    code, labels = (cells.state, cells.states) if key is None else encode(_store.column(adata, key))
    known = chosen & (code >= 0)
    pairs = np.unique(sequences.cell_sequence[known] * len(labels) + code[known])
    by_clone = key is not None and len(pairs) == len(np.unique(sequences.cell_sequence[known]))

    when = sampled[-1:] if question.fate_time is None else np.unique(_store.read_times(adata, question.fate_time))
    if not len(when):
        raise ValueError(f"`fate_time` must name one or more of the times {listing(cells.times)}.")
    if question.arm is not None:
        time_positions(when, sampled)  # refuses a time at which this arm was not sampled
    voters = known if by_clone else chosen & np.isin(cells.time, time_positions(when, cells.times))
    if among and not voters.any():
        raise ValueError(f"No cell with a clone has {among} at time {listing(when)}. Change `among` or `fate_time`.")
    before_split = np.setdiff1d(cells.times, cells.times[cells.time[chosen & (cells.time >= 0)]])
    usual = before_split if among else cells.times
    usual = usual if cells.arms is None else cells.times[cells.times <= cells.arms.split_time]
    at = _input_times(adata, cells, question, when[0], usual, by_clone)
    seen = sequences.pooling(at)[1] >= 0

    if kind == "fate":
        label, names = _fates(sequences, np.where(voters, code, -1), labels, seen.sum(axis=1) > 0, question, n_folds)
    else:
        label, names = _growth(kind, cells, sequences, sequences.steps(at), chosen, voters, n_folds)
    clones = np.flatnonzero((label >= 0) & seen.any(axis=1))
    if (empty := ~seen[clones].any(axis=0)).any():
        raise ValueError(
            f"No clone with a fate has cells at time {listing(cells.times[at[empty]])}. Leave it out of `times`."
        )
    params = {"times": cells.times[at], "outcome": kind, "fates": names, "fate_key": key, "among": among or None}
    params |= {} if question.arm is None else {"arm": as_text(question.arm)}
    params["fate_time"] = when if len(when) > 1 else when[0]
    others = np.setdiff1d(np.flatnonzero(_before(cells.times, when[0])), at)
    columns = [*([key] if key else []), *among]
    return Outcome(at, float(when[-1]), names, clones, label[clones], label, others, params, columns)


def select_cells(adata: Data, among: Mapping[str, list[str]]) -> Bools:
    """The cells that carry one of the given labels in every given column."""
    chosen = np.ones(adata.n_obs, dtype=bool)
    for column, wanted in among.items():
        code, labels = encode(_store.column(adata, column))
        chosen &= np.isin(code, positions(f"label of {column!r}:", wanted, labels))
    return chosen


def _as_texts(among: Any) -> dict[str, list[str]]:
    if not (among is None or isinstance(among, Mapping)):
        raise TypeError(f'`among` must name a column and its label, such as {{"organ": "spleen"}}, not {among!r}.')
    return {column: [as_text(label) for label in as_list(labels)] for column, labels in (among or {}).items()}


def _kind(question: Question, cells: Lineage, sequences: Sequences) -> str:
    names_fates = question.fates is not None or question.fate_key is not None
    kind = question.outcome
    if kind is None:
        kind = "fate" if names_fates or len(cells.states) > 1 else "survival"
    one_of("outcome", kind, ("fate", *CLASSES))
    if kind != "fate" and names_fates:
        raise ValueError(
            f'`fates` and `fate_key` go with `outcome="fate"`. To count some cells for {kind}, use `among`.'
        )
    if kind != "fate" and len(sequences.levels) > 1:
        raise ValueError(f"A subclone is known only if it survived, so its {kind} cannot be judged. Leave out `tags`.")
    return kind


def _before(times: Floats, when: float) -> Bools:
    return (times < when) & ~np.isclose(times, when)


def _input_times(adata: Data, cells: Lineage, question: Question, when: float, usual: Floats, by_clone: bool) -> Ints:
    """The user's times, or else the ``usual`` ones before ``when``, or else all before it."""
    earlier = cells.times[_before(cells.times, when)]
    if question.times is None:
        default = next((times for times in (np.intersect1d(earlier, usual), earlier) if len(times)), cells.times[:1])
        at = input_positions(default, cells.times)
    else:
        at = sampled_times(adata, question.times, cells.times)
    if not np.isin(cells.times[at], earlier).all():
        mend = f"Choose `times` from: {listing(earlier)}" if len(earlier) else "Cells from an earlier time are needed"
        later = f". If {question.fate_key!r} was measured later, say when with `fate_time`" if by_clone else ""
        raise ValueError(
            f"The fate is read at time {when:g}, so cells of that time or later already show the outcome, and using "
            f"them is not a prediction. {mend}{later}."
        )
    return at


def _fates(
    sequences: Sequences, votes: Ints, labels: Labels, has_input: Bools, question: Question, n_folds: int
) -> tuple[Ints, Labels]:
    """Each clone's commonest fate, with the rare fates pooled. A fate that the user named needs fewer clones."""
    named = question.fates is not None
    if not named and len(labels) > 10 * MAX_FATES:
        raise ValueError(
            f"The column {question.fate_key!r} has {len(labels):,} different values. It must name each fate."
        )
    wanted = pd.unique(positions("fate", question.fates if named else labels, labels))
    if len(wanted) < 2:
        raise ValueError(
            f"Prediction needs from 2 to {MAX_FATES} fates, not {len(wanted)}. Choose `fates` from: {listing(labels)}; "
            'or pass `outcome="survival"` or `"expansion"`.'
        )

    def commonest(fates: Ints) -> Ints:
        place = np.full(len(labels) + 1, -1)
        place[fates] = np.arange(len(fates))
        return sequences.commonest(place[votes], votes >= 0, len(fates))

    label, names, enough = commonest(wanted), labels[wanted], max(n_folds if named else 2 * n_folds, MIN_CLONES)
    pooled, kept, rare = pool_rare(label, names, sequences.family, has_input, enough)
    if len(kept) < 2:
        counts = count_families(label[has_input], sequences.family[has_input], len(names))
        largest = np.argsort(-counts, kind="stable")[:5]
        found = ", ".join(f"{counts[i]:,} {'has' if counts[i] == 1 else 'have'} {names[i]!r}" for i in largest)
        raise ValueError(
            f"Too few clones: prediction needs two fates with at least {enough} unrelated clones each. Of the clones "
            f"with cells at an input time, {found}. Add input times, or choose other `fates`."
        )
    if len(kept) > MAX_FATES:
        raise ValueError(f"Prediction needs from 2 to {MAX_FATES} fates, not {len(kept)}. Name fewer in `fates`.")
    if not (named and rare.any()):
        return pooled, kept
    few = f"Fewer than {enough} clones have the fate {' or '.join(map(repr, names[rare]))}"
    if len(kept) > (~rare).sum():
        warn(f"{few}. They are pooled as {kept[-1]!r}.")
        return pooled, kept
    warn(f"{few}. That is too few even to pool, so only the other fates are predicted.")
    return commonest(wanted[~rare]), kept


def _growth(
    kind: str, cells: Lineage, sequences: Sequences, step: Ints, chosen: Bools, voters: Bools, n_folds: int
) -> tuple[Ints, Labels]:
    clone, n_clones = sequences.cell_sequence, len(sequences.names)
    # If cells carry the chosen label from the first input on, the clones without it were never there to be lost.
    inputs = (step >= 0) & (chosen if chosen[step == 0].any() else clone >= 0)
    early, late = (np.bincount(clone[some], minlength=n_clones) for some in (inputs, voters))
    sample = np.zeros(n_clones, dtype=np.int64)
    sample[clone[clone >= 0]] = cells.sample[clone >= 0]
    label = growth_labels(kind, early, late, sample)
    counts, enough = count_families(label, sequences.family, 2), max(n_folds, MIN_CLONES)
    if counts.min() < enough:
        classes = zip(counts, CLASSES[kind], strict=True)
        found = " and ".join(f"{n:,} {'counts' if n == 1 else 'count'} as {name!r}" for n, name in classes)
        raise ValueError(
            f"Too few clones: of those with cells at an input time, {found}, where each needs at least {enough}. "
            "Try another `outcome` or `fate_time`."
        )
    return label, np.array(CLASSES[kind], dtype=object)
