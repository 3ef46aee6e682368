"""What each group of clones makes and how soon, in a few words; and the order in which to show states and groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ._branching.study import fate_states
from ._clones.lineage import CloneCounts
from ._rates.graph import reachable
from ._rates.model import StateGraph
from ._types import Bools, Floats, Ints, Labels

MAIN_SHARE, MIN_SHARE = 1 / 3, 0.2  # of a group's clones, that must make its main fate, and any other that is named
OF_THE_MAIN = 1 / 3  # a second fate must be this common, beside the main one
FEW = 1 / 4  # of a clone's cells: fates that stay below this do not lead the words for clones of progenitors
MAX_NAMED = 3
SHIFT = 0.1  # of the sampled span of time: how much sooner is "early"
FOLD = 1.5  # in clone size, or in a group's share of the cells
EXCESS = 0.1  # of a clone's cells: how much "more" of a state is
SIZES = ["smallest", "smaller", "mid-sized", "larger", "largest"]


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
    """Distinct words such as "Meg/Ery, early", from the sequenced cells. ``counts`` has the states of ``graph``."""
    fates, lineages = _lineages(counts, graph)
    cells = counts.by_group(group, n_groups)
    made, has = (_share_with(counts, group, cells, sets) for sets in (lineages, np.eye(len(counts.states))))
    # A fate that few of its lineage's clones have reached yet goes by the state that most of them are in.
    commonest = (has[:, :, None] * lineages).argmax(axis=1)
    names = counts.states[np.where(has[:, fates] >= made / 2, fates, commonest)]
    named = made >= np.maximum(OF_THE_MAIN * made.max(axis=1, initial=0), MIN_SHARE)[:, None]
    named[made.max(axis=1, initial=0) < MAIN_SHARE] = False
    shares = cells / cells.sum(axis=(0, 2)).clip(min=1e-12)[:, None]  # so that deep libraries weigh no more
    lead = _lead(counts, shares[..., fates], named)
    growth = _growth(counts, cells)

    typical = _typical_clone(counts, group, n_groups)
    mix, last = typical.sum(axis=1), typical[:, -1] / typical[:, -1].sum(axis=1, keepdims=True).clip(min=1e-12)
    output = np.maximum(*((one @ lineages * named).sum(axis=1) for one in (mix, last)))
    # A large clone of progenitors holds a cell of many a fate, and still is no clone of that fate.
    stays = ~named.any(axis=1) | ((mix[:, ~lineages.any(axis=1)].max(axis=1, initial=0) > 1 / 2) & (output < FEW))

    phrases: list[list[str]] = []
    for g in range(n_groups):
        ranked = [i for i in np.argsort(-made[g], kind="stable") if named[g, i]]
        what = "multilineage" if len(ranked) > MAX_NAMED else "/".join(names[g, ranked])
        if not len(fates):
            phrases.append([])
        elif stays[g]:
            phrases.append([_mostly(mix[g], counts.states), f"some {what}" if 0 < len(ranked) <= MAX_NAMED else ""])
        else:
            phrases.append([what, _word(lead[g], SHIFT, "early", "late")])
        if not len(fates) or counts.arms is not None:
            phrases[g].append(growth[g])
    words = np.array([", ".join(filter(None, phrase)) for phrase in phrases], dtype=object)
    sizes = cells.sum(axis=(1, 2)) / counts.founders_by_group(group, n_groups).sum(axis=1).clip(min=1)
    main = np.where(named.any(axis=1), made.argmax(axis=1) if len(fates) else 0, -1)
    order = np.lexsort((sizes, -lead.round(6), main, ~stays)) if len(fates) else np.arange(n_groups)
    return Described(_told_apart(words, sizes, typical, counts), order)


def _share_with(counts: CloneCounts, group: Ints, cells: Floats, sets: Floats) -> Floats:
    """Groups × sets of states: the share of the clones with a cell in the set; for totals, the share of the cells."""
    if counts.totals:
        return cells.sum(axis=1) @ sets / cells.sum(axis=(1, 2)).clip(min=1e-12)[:, None]
    rows = np.flatnonzero(group >= 0)
    members = sparse.csr_array((np.ones(len(rows)), (group[rows], rows)), (len(cells), len(group)))
    has = counts.matrix @ sparse.csr_array(np.tile(sets, (len(counts.library_time), 1))) > 0
    return (members @ has).toarray() / members.sum(axis=1).clip(min=1)[:, None]


def _typical_clone(counts: CloneCounts, group: Ints, n_groups: int) -> Floats:
    """Groups × times × states: where a clone's cells are, on average. A few giants thus do not speak for a group."""
    rows = np.flatnonzero((group >= 0) & (counts.sizes > 0))
    weights = sparse.csr_array((1 / counts.sizes[rows], (group[rows], rows)), (n_groups, len(group)))
    sums = (weights @ counts.by_time()).toarray()
    return (sums / sums.sum(axis=1, keepdims=True).clip(min=1e-12)).reshape(n_groups, len(counts.times), -1)


def _mostly(mix: Floats, states: Labels) -> str:
    """The fewest states that hold over half of the cells."""
    ranked = np.argsort(-mix, kind="stable")
    n = (mix[ranked].cumsum() <= 1 / 2).sum() + 1
    return "mixed" if n > MAX_NAMED else f"mostly {'/'.join(states[ranked[:n]])}"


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


def _told_apart(words: Labels, sizes: Floats, typical: Floats, counts: CloneCounts) -> Labels:
    """Groups with the same words also get what differs between them: size, timing, a state, or else a number."""
    if len(words) == 1:
        return np.array([words[0] or "all clones"], dtype=object)
    when, mix = typical.sum(axis=2) @ counts.times / (np.ptp(counts.times) or 1), typical.sum(axis=1)

    def by_state(same: Ints) -> list[str]:
        excess = (mix[same] - mix[same].mean(axis=0)) * len(same) / (len(same) - 1)
        return [f"more {counts.states[row.argmax()]}" if row.max() > EXCESS else "" for row in excess]

    traits: list[Callable[[Ints], list[str]]] = [
        lambda same: _by_size(sizes[same]),
        lambda same: [_word(gap, SHIFT, "seen later", "seen sooner") for gap in when[same] - when[same].mean()],
        by_state,
        lambda same: [f"kind {i + 1}" for i in range(len(same))],
    ]
    result = np.where(words == "", "steady", words)
    for trait in traits:
        for same in [np.flatnonzero(result == word) for word in set(result)]:
            if len(same) > 1:
                result[same] = [", ".join(filter(None, pair)) for pair in zip(result[same], trait(same), strict=True)]
    return result


def _by_size(sizes: Floats) -> list[str]:
    """Sizes that are closer than ``FOLD`` count as one."""
    ranked = np.sort(sizes)
    step = np.searchsorted(ranked[1:][ranked[1:] > FOLD * ranked[:-1]], sizes, side="right")
    if not (top := step.max()):
        return [""] * len(sizes)
    reach = 1 if top < 3 else 2
    return [f"{SIZES[round(2 + reach * (2 * one / top - 1))]} clones" for one in step]


def _word(value: float, limit: float, above: str, below: str) -> str:
    return above if value > limit else below if value < -limit else ""
