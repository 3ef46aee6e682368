"""What each group of clones makes and how soon, in a few words; and the order in which to show states and groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ._branching.study import fate_states
from ._clones.lineage import CloneCounts
from ._rates.graph import reachable
from ._rates.model import StateGraph
from ._types import Bools, Floats, Ints, Labels

MAIN_SHARE, MIN_SHARE = 1 / 3, 0.2  # of a group's clones, that must make its main fate, and any other that is named
OF_THE_MAIN = 1 / 3  # a second fate must be this common, beside the main one
MAX_NAMED = 3
SHIFT = 0.1  # of the sampled span of time: how much sooner is "early"
FOLD = 1.5  # in clone size, or in a group's share of the cells


@dataclass(frozen=True)
class Described:
    words: Labels  # by group
    order: Ints  # the groups by their main fate, early ones first


def state_order(graph: StateGraph) -> Ints:
    """The states, each after those that lead to it. Their own order is kept if it does that; else branch by branch."""
    network = graph.network
    if (network.source < network.target).all():
        return np.arange(len(network.states))
    finished, seen = [], set(graph.roots.tolist())
    stack = graph.roots.tolist()
    while stack:
        onward = [state for state in network.target[network.source == stack[-1]].tolist() if state not in seen]
        if onward:
            seen.add(max(onward))
            stack.append(max(onward))
        else:
            finished.append(stack.pop())
    return np.array(finished[::-1] + [state for state in range(len(network.states)) if state not in seen])


def fates_of(graph: StateGraph) -> Bools:
    """The states in which differentiation ends or, where it can go back, those farthest from the roots."""
    network = graph.network
    reached = np.isin(np.arange(len(network.states)), graph.roots)
    if (ends := fate_states(graph) & ~reached).any():
        return ends
    while (leaving := reached[network.source] & ~reached[network.target]).any():
        ends = np.isin(np.arange(len(reached)), network.target[leaving])
        reached |= ends
    return ends


def describe(counts: CloneCounts, group: Ints, n_groups: int, graph: StateGraph | None) -> Described:
    """Words such as "Meg/Ery, early", from the sequenced cells alone. ``counts`` has the states of ``graph``."""
    fates, lineages = _lineages(counts, graph)
    cells, members = counts.by_group(group, n_groups), np.bincount(group[group >= 0], minlength=n_groups)
    if counts.totals:
        made = cells.sum(axis=1) @ lineages / cells.sum(axis=(1, 2)).clip(min=1e-12)[:, None]
    else:
        made = np.zeros((n_groups + 1, len(fates)))
        np.add.at(made, group, counts.matrix @ np.tile(lineages, (len(counts.library_time), 1)) > 0)
        made = made[:-1] / members.clip(min=1)[:, None]
    named = made >= np.maximum(OF_THE_MAIN * made.max(axis=1, initial=0), MIN_SHARE)[:, None]
    named[made.max(axis=1, initial=0) < MAIN_SHARE] = False
    shares = cells / cells.sum(axis=(0, 2)).clip(min=1e-12)[:, None]  # so that deep libraries weigh no more
    lead = _lead(counts, shares[..., fates], named)
    growth = _growth(counts, cells)

    phrases = []
    for g in range(n_groups):
        ranked = [i for i in np.argsort(-made[g], kind="stable") if named[g, i]]
        if ranked:
            what = "multilineage" if len(ranked) > MAX_NAMED else "/".join(counts.states[fates[ranked]])
            phrases.append([what, _word(lead[g], SHIFT, "early", "late")])
        else:
            phrases.append([f"mostly {counts.states[cells[g].sum(axis=0).argmax()]}" if len(fates) else ""])
        if not len(fates) or counts.arms is not None:
            phrases[g].append(growth[g])
    words = np.array([", ".join(filter(None, phrase)) for phrase in phrases], dtype=object)
    sizes = cells.sum(axis=(1, 2)) / counts.founders_by_group(group, n_groups).sum(axis=1).clip(min=1)
    main = np.where(named.any(axis=1), made.argmax(axis=1) if len(fates) else 0, -1)
    return Described(_told_apart(words, sizes), np.lexsort((-lead.round(6), main)))


def _lineages(counts: CloneCounts, graph: StateGraph | None) -> tuple[Ints, Floats]:
    """The fates in order, and states × fates: whether a cell is of that fate, or can reach no other."""
    n = len(counts.states)
    if graph is None:
        fates: Ints = np.flatnonzero(counts.states != counts.earliest_state())
        return fates, np.eye(n)[:, fates]
    order = state_order(graph)
    fates = order[fates_of(graph)[order]]
    reaches = np.array([reachable(graph.network, np.array([state]))[fates] for state in range(n)])
    reaches[[reachable(graph.network, np.array([state]))[graph.roots].any() for state in range(n)]] = False
    bound = reaches & (reaches.sum(axis=1, keepdims=True) == 1)
    return fates, np.maximum(bound, np.eye(n)[:, fates])


def _lead(counts: CloneCounts, shares: Floats, named: Bools) -> Floats:
    """By group: how much sooner its named fates were seen than those of all groups, as a share of the sampled span."""
    output, when = (shares * named[:, None]).sum(axis=2), counts.library_time
    if not output.any() or len(counts.times) == 1:
        return np.zeros(len(output))
    lead = (output.sum(axis=0) @ when / output.sum() - when) / np.ptp(when)
    return output @ lead / output.sum(axis=1).clip(min=1e-12)


def _growth(counts: CloneCounts, cells: Floats) -> list[str]:
    """By group: how its share of the cells changes over time or, in a split culture, between the arms."""

    def share(libraries: Bools) -> Floats:
        held = cells[:, libraries].sum(axis=(1, 2)) + 5
        return np.log(held / held.sum())

    when = counts.library_time
    if counts.arms is None:
        change = share(when == when[-1]) - share(when == when[0])
        return [_word(one, np.log(FOLD), "gaining", "falling behind") for one in change]
    dishes = [counts.library_dish == arm + 1 for arm in range(counts.n_arms)]
    by_arm = np.array([share(dish & (when == when[dish].max(initial=-np.inf))) for dish in dishes])
    change = by_arm - (share(counts.library_dish == 0) if (counts.library_dish == 0).any() else by_arm[0])
    most = np.abs(change).argmax(axis=0)
    return [
        _word(change[arm, g], np.log(FOLD), f"enriched in {name}", f"depleted in {name}")
        for g, (arm, name) in enumerate(zip(most, counts.arms.names[most], strict=True))
    ]


def _told_apart(words: Labels, sizes: Floats) -> Labels:
    """Groups with the same words also get the size of their clones, where that differs."""
    result = words.copy()
    for same in (words == word for word in set(words)):
        logs = np.log(sizes[same].clip(min=1e-12))
        for g, excess in zip(np.flatnonzero(same), logs - logs.mean(), strict=True):
            size = _word(excess, np.log(FOLD) / 2, "large clones", "small clones")
            result[g] = ", ".join(filter(None, [words[g], size])) or "steady"
    return result if len(words) > 1 or words.any() else np.array(["all clones"], dtype=object)


def _word(value: float, limit: float, above: str, below: str) -> str:
    return above if value > limit else below if value < -limit else ""
