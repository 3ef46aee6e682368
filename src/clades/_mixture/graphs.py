"""A state graph chosen by the clones: edges are added, moved and dropped while the likelihood pays for it.

One type tells routes apart best, since several can imitate a missing route. But clones of different types then pass for
routes between sister fates. So a draft that neighbours in expression support is changed only if several types agree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from .._branching.process import descendants
from .._parallel import one_blas_thread
from .._rates.model import Network
from .._types import Bools, Floats
from . import models, stages
from .fitting import Fitted, optimise
from .posterior import Clones
from .problem import Problem
from .search import grown, one_type
from .space import Freedom, Space

MAX_STATES = 25
TYPES = 6
FEWEST_CLONES, MOST_CLONES = 100, 3_000
PRICE = 3.5  # of an edge, in log likelihood
HIGH_PRICE, PER_CLONE = 20.0, 0.008  # where the clones are not of one type, and small gains mean little
CLEAR_TYPES = 0.04  # what a second type gains for each clone, where no missing edge would explain it
TRIES_IN_A_ROUND, MOST_ROUNDS = 6, 5
NEW_EDGE, NO_EDGE = 0.1, 1e-3  # in typical rates
TOLERANCE = 0.3


@dataclass(frozen=True)
class Refined:
    """Matrices are states × states, source by target."""

    edges: Bools
    gain: Floats  # of an edge over the best graph found without it, or of adding one; NaN where it was not tried


@one_blas_thread()
def refine(problem: Problem, allowed: Bools, is_draft_firm: bool, rng: np.random.Generator) -> Refined:
    """From the graph of ``problem``, with no new edge but those ``allowed``."""
    group = problem.group.copy()
    group[rng.permutation(problem.clones)[MOST_CLONES:]] = -1
    single = stages.single(replace(problem, group=group), rng, Freedom(waves=1))
    current = optimise(grown(single, None, rng, TYPES if is_draft_firm else 1), TOLERANCE, 4)
    price = HIGH_PRICE + PER_CLONE * single.clones.counts.sum()
    current, gain, promise = _extended(current, allowed, price)
    if not is_draft_firm and _gain_of_types(current, rng) < CLEAR_TYPES * single.clones.counts.sum():
        # A missing edge can look like a second type, so the types are judged again once it is in.
        finer = _extended(_steady(current), allowed, PRICE)
        if _gain_of_types(finer[0], rng) < price:
            (current, gain, promise), price = finer, PRICE
    for edge in zip(*np.nonzero(_edges(current)), strict=True):
        before = _edges(current)
        current, gain[edge] = _try_dropping(current, edge, promise, allowed, price)
        gain[_edges(current) & ~before] = -gain[edge]
    return Refined(_edges(current), np.where(gain == -np.inf, np.nan, gain))


def _gain_of_types(single: Fitted, rng: np.random.Generator) -> float:
    return grown(single, 2, rng).value - single.value


def _steady(fitted: Fitted) -> Fitted:
    """The fit with constant rates, if it is as good: rates that may change can hide a shortcut."""
    problem = replace(fitted.space.problem, options=replace(fitted.space.problem.options, mode="constant"))
    steady = one_type(
        Space(problem, fitted.space.freedom), Clones(problem, fitted.clones.detail, fitted.clones.patterns)
    )
    return steady if steady.value > fitted.value - HIGH_PRICE else fitted


def _extended(current: Fitted, allowed: Bools, price: float) -> tuple[Fitted, Floats, Floats]:
    """Try each state's most promising way in, in rounds. Also gives what the tries gained, and the last promise."""
    gain = np.full(allowed.shape, np.nan)
    for _ in range(MOST_ROUNDS):
        promise = _promise(current, allowed)
        untried = np.where(gain < price, 0, promise)
        targets = [
            target for target in np.argsort(-untried.max(axis=0)).tolist() if untried[:, target].max() > price / 2
        ]
        for target in targets[:TRIES_IN_A_ROUND]:
            edge = int(untried[:, target].argmax()), target
            sources = [source for source in np.argsort(-untried[:, target])[:3] if untried[source, target] > price]
            current, gain[edge] = _try_adding(current, edge, sources, price)
        if not targets:
            break
    return current, gain, promise


def _try_adding(current: Fitted, edge: tuple[int, int], sources: list[int], price: float) -> tuple[Fitted, float]:
    """The best of the graph as it is, with the edge, and with the edge in the place of another into its target.

    If the target plainly lacks a way in, each of the other ``sources`` is tried as its only one.
    """
    edges = _changed(_edges(current), add=edge, drop=edge[::-1])
    if not _is_sound(current, edges):
        return current, -np.inf
    added = _refitted(current, edges)
    options = [current, added]
    if added.value - current.value > price / 4:
        for source in np.flatnonzero(_edges(current)[:, edge[1]]).tolist():
            options.append(_refitted(added, _changed(edges, drop=(source, edge[1]))))
    if added.value - current.value > max(price, HIGH_PRICE):
        without = _edges(current) & (np.arange(len(edges)) != edge[1])
        graphs = (_changed(without, add=(source, edge[1])) for source in sources if source != edge[0])
        options += [_refitted(current, graph) for graph in graphs if _is_sound(current, graph)]
    return _best(options, price), added.value - current.value


def _try_dropping(
    current: Fitted, edge: tuple[int, int], promise: Floats, allowed: Bools, price: float
) -> tuple[Fitted, float]:
    """A state's only way in is set against other ones: from its source's source, and the most promising."""
    edges, (source, target) = _edges(current), edge
    graphs = [_changed(edges, drop=edge)]
    if not _is_sound(current, graphs[0]):
        others = [*np.flatnonzero(edges[:, source])[:1], *np.argsort(-promise[:, target])]
        moved = (
            _changed(graphs[0], add=(s, target)) for s in dict.fromkeys(others) if s != source and allowed[s, target]
        )
        graphs = [graph for graph in moved if _is_sound(current, graph)][:2]
    if not graphs:
        return current, np.inf
    options = [_refitted(current, graph) for graph in graphs]
    return _best([current, *options], price), current.value - max(option.value for option in options)


def _best(options: list[Fitted], price: float) -> Fitted:
    """Each edge costs the ``price``, and so does moving one of the first graph's."""
    sizes = [_edges(one).sum() for one in options]
    worth = [
        one.value - price * (n + (n == sizes[0] and i > 0))
        for i, (one, n) in enumerate(zip(options, sizes, strict=True))
    ]
    return options[int(np.argmax(worth))]


def _promise(current: Fitted, allowed: Bools) -> Floats:
    """What each absent edge would gain, from the slope and the curvature of the likelihood where its rate is none."""
    edges = _edges(current)
    full = _on(current, edges | allowed, NO_EDGE)
    space, first = full.space, len(full.theta.dish)
    is_new = ~edges[edges | allowed]
    touched = (
        space.split(space.common.basis.toarray())[0]
        .reshape(space.common.size, -1, len(is_new))
        .astype(bool)
        .max(axis=1)
    )
    # The first components are the edges' levels. All other shared ones of the new edges are left out.
    new = first + np.flatnonzero(is_new)
    old = np.ones(len(full.information), dtype=bool)
    old[first : first + len(touched)] = ~touched[:, is_new].any(axis=1) | touched[:, ~is_new].any(axis=1)
    precision = full.information[np.ix_(old, old)] + np.diag(1 / full.variances.flat()[old])
    explained = solve_triangular(np.linalg.cholesky(precision), full.information[np.ix_(old, new)], lower=True)
    curvature = np.diag(full.information)[new] - (explained**2).sum(axis=0)
    promise = np.zeros(edges.shape)
    promise[allowed & ~edges] = full.posterior.value_and_gradient()[1][new].clip(min=0) ** 2 / (
        2 * curvature.clip(min=1e-12)
    )
    return promise


def _refitted(fitted: Fitted, edges: Bools) -> Fitted:
    """Rates that suited a route which is now gone can be a poor start, so one type is then fitted from nothing."""
    start = _on(fitted, edges, NEW_EDGE)
    if fitted.n_types > 1:
        return optimise(start, TOLERANCE, 2)
    warm = optimise(start, TOLERANCE, 1)
    if warm.converged:
        return warm
    return optimise(warm, TOLERANCE, 2) if (edges >= _edges(fitted)).all() else one_type(start.space, start.clones)


def _on(fitted: Fitted, edges: Bools, new_rate: float) -> Fitted:
    """The same types on another graph."""
    old, rates = fitted.space.problem, fitted.posterior.rates
    graph = replace(old.graph, network=Network(old.graph.network.states, *np.nonzero(edges)))
    clones = Clones(replace(fitted.clones.problem, graph=graph), fitted.clones.detail, fitted.clones.patterns)
    space = Space(replace(old, graph=graph), fitted.space.freedom)
    same = np.kron(np.eye(old.n_dishes), models.same_edges(old.graph.network, graph.network))
    moves, others = np.split(rates.values, [len(same)], axis=-1)
    values = np.concatenate([moves @ same + new_rate * old.typical * ~same.any(axis=0), others], axis=-1)
    theta = models.as_theta(space, models.as_profiles(space, rates._replace(values=values)), fitted.theta.dish)
    return Fitted(space, clones, theta, space.prior(fitted.n_types))


def _edges(fitted: Fitted) -> Bools:
    network = fitted.space.problem.graph.network
    edges = np.zeros((len(network.states),) * 2, dtype=bool)
    edges[network.source, network.target] = True
    return edges


def _changed(edges: Bools, add: tuple[int, int] | None = None, drop: tuple[int, int] | None = None) -> Bools:
    edges = edges.copy()
    for edge, value in ((drop, False), (add, True)):
        if edge is not None:
            edges[edge] = value
    return edges


def _is_sound(fitted: Fitted, edges: Bools) -> bool:
    """Whether the roots reach every state, and no state leads back to itself."""
    reach = descendants(len(edges), *np.nonzero(edges))
    return bool(reach[fitted.space.problem.graph.roots].any(axis=0).all() and not (edges & reach.T).any())
