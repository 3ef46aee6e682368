"""How many types there are, and which: types are split in rounds, and a split stays if the clones pay for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._types import Floats, Ints
from .fitting import Fitted, optimise
from .posterior import Clones
from .space import Space

MAX_TYPES = 12  # that are chosen; users may ask for more
MOST_ON_TRIAL = 15
SEARCH_GAIN = 4.0  # in log likelihood: what the best of several splits gains by chance
LEAST_GAIN = 0.004  # for each clone: among many, small faults of the model would otherwise pass for types
ROUGH = 0.5  # tolerance in log likelihood
N_RESTARTS = 2
RARE, N_AXES = 0.03, 5  # the share of a type that starts a rare one, and the axes that are tried
FEW = 3  # types; among more, a step costs more and one type matters less, so the search is less thorough


@dataclass(frozen=True)
class Search:
    best: Fitted
    others: list[Fitted]  # where other starts with as many types ended


def one_type(space: Space, clones: Clones) -> Fitted:
    variances = space.prior(1)
    return optimise(Fitted(space, clones, variances.like(0 * variances.flat()), variances), ROUGH / 5, 6)


def find_types(single: Fitted, n_types: int | None, rng: np.random.Generator) -> Search:
    """From the fit with one type. ``n_types=None`` chooses their number."""
    best, views = grown(single, n_types, rng), _views(single.clones)
    if not n_types and best.n_types == 1 and single.space.most_types >= 3:
        # Three types that are equally far apart can pay together, where no two of them do.
        three = _started(single, views[0], 3, rng)
        best = three if three.value - single.value > 2 * _price(three) else single
    while not n_types and best.n_types <= min(FEW, single.space.most_types - 1) and (more := _with_rare_type(best)):
        best = more
    while not n_types and best.n_types > 2 and (fewer := _pruned(best)) is not None:
        best = fewer
    if best.n_types == 1:
        return Search(best, [])
    tries = [best, *(_started(single, view, best.n_types, rng) for view in views[:N_RESTARTS])]
    best, *others = sorted(tries, key=lambda fitted: -fitted.value)
    return Search(best, others)


def grown(single: Fitted, n_types: int | None, rng: np.random.Generator, most: int = MAX_TYPES) -> Fitted:
    """Split until there are ``n_types``, or else until no way of splitting pays or there are ``most``."""
    best, views, failures, turn = single, _views(single.clones), 0, 0
    most = n_types or min(most, single.space.most_types)
    while best.n_types < most and (n_types or failures < (len(views) if best.n_types <= FEW else 1)):
        found = _split(best, views[turn % len(views)], most, n_types is not None, rng)
        failures, best = (failures + 1, best) if found is None else (0, found)
        turn += found is None or best.n_types > 3
    return best


def from_memberships(single: Fitted, memberships: Floats) -> Fitted:
    """Types that are fitted from the given clones × types."""
    of_patterns = (
        single.clones.patterns.of_clones.T @ memberships[single.clones.problem.clones] / single.clones.counts[:, None]
    )
    return optimise(_divided(single, np.zeros(memberships.shape[1], dtype=np.int64), of_patterns), ROUGH, 4)


def agreement(found: Search) -> Floats:
    """By type of the best fit: the mean Jaccard index of its clones with the best match in each other fit."""
    counts, n = found.best.clones.counts, found.best.n_types
    best, indices = np.eye(n)[_shares(found.best).argmax(axis=1)] * counts[:, None], []
    for other in found.others:
        both = best.T @ np.eye(n)[_shares(other).argmax(axis=1)]
        indices.append((both / (both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both).clip(min=1e-9)).max(axis=1))
    return np.mean(indices, axis=0) if indices else np.ones(n)


def _roughly(fitted: Fitted, rounds: int) -> Fitted:
    return optimise(fitted, max(ROUGH, LEAST_GAIN * fitted.clones.counts.sum() / 20), rounds)


def _started(single: Fitted, view: Floats, n_types: int, rng: np.random.Generator) -> Fitted:
    """So many types at once, from clusters of the patterns."""
    sides = _clusters(view, single.clones.counts, n_types, rng)
    return _roughly(_divided(single, np.zeros(n_types, dtype=np.int64), sides), 2)


def _split(fitted: Fitted, view: Floats, most: int, is_forced: bool, rng: np.random.Generator) -> Fitted | None:
    """Halve the types side by side, and keep the halves that pay. None if the result is no better."""
    counts, n = fitted.clones.counts, fitted.n_types
    shares = _shares(fitted)
    n_halved = max(min(n, min(MOST_ON_TRIAL, fitted.space.most_types) - n), 1)
    chosen = rng.choice(n, n_halved, replace=False, p=(counts @ shares + 1) / (counts.sum() + n))
    parent = np.sort(np.append(np.arange(n), chosen))
    sides = np.ones((len(counts), len(parent)))
    for kind in chosen:
        sides[:, parent == kind] = _clusters(view, counts * shares[:, kind], 2, rng)
    trial = _roughly(_divided(fitted, parent, sides), 1 + (n <= FEW))

    # Columns: the halves, then the types from which they came.
    chances = np.hstack([_by_type(trial), _by_type(fitted)])
    price = _price(trial)
    kept: Ints = np.arange(len(parent))
    value = _mixed(chances[:, kept], counts)[0]
    while len(kept) > (n + is_forced):
        fewer = list(_simpler(kept, parent))
        values = [_mixed(chances[:, one], counts)[0] for one in fewer]
        if len(kept) <= most and (is_forced or value - max(values) > 1.5 * price):
            break
        kept, value = fewer[int(np.argmax(values))], max(values)
    if len(kept) == n:
        return None
    if len(kept) < len(parent):
        own = np.vstack([trial.theta.own, fitted.theta.own])[kept]
        trial = _weighted(_with_types(trial, own), _mixed(chances[:, kept], counts)[1])
    trial = _roughly(trial, 1 + (n <= FEW))
    gain = trial.value - fitted.value
    return trial if is_forced or gain > price * (len(kept) - n) else None


def _with_rare_type(fitted: Fitted) -> Fitted | None:
    """The fit with a small new type, if that pays. Halving a large type seldom finds a rare one within it.

    It starts from the few patterns that pull hardest one way, along the axis on which the pulls are most lopsided.
    """
    counts, n = fitted.clones.counts, fitted.n_types
    pulls = _pulls(fitted)[..., :-1].transpose(1, 0, 2)
    along = pulls @ np.linalg.eigh(pulls.mT * counts @ pulls)[1][..., -N_AXES:]
    skew = counts @ along**3 / (counts @ along**2 + 1e-9) ** 1.5 * np.sqrt(counts @ _shares(fitted))[:, None]
    kind, axis = np.unravel_index(np.abs(skew).argmax(), skew.shape)
    order = np.argsort(-along[kind, :, axis] * np.sign(skew[kind, axis]))
    sides = np.ones((len(counts), n + 1))
    sides[order, n] = np.cumsum(counts[order]) <= max(RARE * counts @ _shares(fitted)[:, kind], counts[order[0]])
    sides[:, kind] -= sides[:, n]
    trial = _roughly(_divided(fitted, np.append(np.arange(n), kind), sides), 2)
    return trial if trial.value - fitted.value > _price(trial) else None


def _pruned(fitted: Fitted) -> Fitted | None:
    """The fit without its least useful type, if that does not pay once the others have made up for it."""
    chances, counts, price = _by_type(fitted), fitted.clones.counts, _price(fitted)
    mixtures = [_mixed(np.delete(chances, i, axis=1), counts) for i in range(fitted.n_types)]
    dropped = int(np.argmax([value for value, _ in mixtures]))
    fewer = _weighted(_with_types(fitted, np.delete(fitted.theta.own, dropped, axis=0)), mixtures[dropped][1])
    fewer = _roughly(fewer, 1 + (fewer.n_types <= FEW))
    return fewer if fitted.value - fewer.value < price else None


def _simpler(kept: Ints, parent: Ints) -> Iterator[Ints]:
    """The sets of columns with one dropped, or with two halves joined again."""
    yield from (np.delete(kept, i) for i in range(len(kept)))
    for kind in np.unique(parent):
        halves = np.isin(kept, np.flatnonzero(parent == kind))
        if halves.sum() == 2:
            yield np.append(kept[~halves], len(parent) + kind)


def _price(fitted: Fitted) -> float:
    """What a type must gain: more than chance would, with as many parameters as the data determine."""
    counts = fitted.clones.counts
    scores = _pulls(fitted) * np.sqrt(counts)[:, None, None]
    strength = np.linalg.eigvalsh(scores.transpose(1, 2, 0) @ scores.transpose(1, 0, 2))
    return max(SEARCH_GAIN + 0.7 * float((strength / (1 + strength)).sum(axis=1).mean()), LEAST_GAIN * counts.sum())


def _pulls(fitted: Fitted) -> Floats:
    """Patterns × types × own parameters: the gradients, in deviations of the prior."""
    own = fitted.variances.own
    return fitted.scores.shared[:, -own.size :].reshape(-1, *own.shape) * np.sqrt(own[0])


def _shares(fitted: Fitted) -> Floats:
    """Patterns × types: the chance of each type."""
    chances = fitted.scores.chances + 1e-300
    return chances / chances.sum(axis=1, keepdims=True)


def _by_type(fitted: Fitted) -> Floats:
    """Patterns × types: the chance of the pattern, for a clone of that type that is seen."""
    posterior = fitted.posterior
    return (
        fitted.scores.chances
        / (posterior.filter.chances / posterior.seen[:, None] + 1e-300)[fitted.clones.patterns.unit]
    )


def _mixed(chances: Floats, counts: Floats) -> tuple[float, Floats]:
    """The log likelihood of the best mixture of these columns, and their shares in it."""
    shares, chances = np.full(chances.shape[1], 1 / chances.shape[1]), chances + 1e-200
    for _ in range(30):
        shares = shares * ((counts / (chances @ shares)) @ chances) / counts.sum()
    return float(counts @ np.log(chances @ shares)), shares


def _divided(fitted: Fitted, parent: Ints, sides: Floats) -> Fitted:
    """New types, each a Newton step from its ``parent`` towards the patterns on its side (patterns × new types)."""
    counts, shares, posterior = fitted.clones.counts, _shares(fitted), fitted.posterior
    unit, variance = fitted.clones.patterns.unit, fitted.variances.own[0, :-1]
    scores = fitted.scores.shared[:, -fitted.theta.own.size :].reshape(len(counts), *fitted.theta.own.shape)
    expected, by_being_seen = posterior.filter.chances / posterior.seen[:, None], posterior.by_being_seen()
    own = fitted.theta.own[parent]
    for i, kind in enumerate(parent):
        if (parent == kind).sum() > 1:
            # Scores hold the size filter in proportion to a type's weight; here it goes with each clone's share.
            alone = (
                scores[:, kind, :-1]
                + (expected[unit, kind] - shares[:, kind])[:, None] * by_being_seen[unit, kind, :-1]
            )
            weight = counts * sides[:, i]
            curvature = (alone.T * (weight / shares[:, kind].clip(min=0.2))) @ alone + np.diag(1 / variance)
            step = np.linalg.solve(curvature, weight @ alone)
            own[i, :-1] += (1.5 * step).clip(-2 * np.sqrt(variance), 2 * np.sqrt(variance))
    sides = (sides + 0.01) / ((sides + 0.01) @ (parent[:, None] == parent))
    return _weighted(_with_types(fitted, own), counts @ (sides * shares[:, parent]))


def _with_types(fitted: Fitted, own: Floats) -> Fitted:
    return Fitted(fitted.space, fitted.clones, fitted.theta._replace(own=own), fitted.space.prior(len(own)))


def _weighted(fitted: Fitted, shares: Floats) -> Fitted:
    """The same types, with the weights that give them these shares of the clones seen."""
    own = fitted.theta.own.copy()
    own[:, -1] += np.log(
        (shares / shares.sum() + 1e-3) / (fitted.clones.in_unit @ fitted.posterior.filter.chances + 1e-100)
    )
    own[:, -1] -= own[:, -1].mean()
    return replace(fitted, theta=fitted.theta._replace(own=own))


def _views(clones: Clones) -> list[Floats]:
    """Ways to tell patterns apart, as patterns × features: by fates, by everything, and by timing and size."""
    cells, (n_stops, n_places) = clones.patterns.cells, clones.course.is_open.shape
    counts = np.zeros((len(cells), n_stops * n_places + 1))
    np.add.at(counts, (np.arange(len(cells))[:, None], cells), 1)
    counts = counts[:, :-1].reshape(len(cells), n_stops, n_places)
    size = np.log(counts.sum(axis=(1, 2)) / clones.patterns.kept)[:, None]

    def roots(values: Floats) -> Floats:
        return np.sqrt(values / values.sum(axis=1, keepdims=True).clip(min=1))

    later = np.delete(counts.sum(axis=1), clones.problem.graph.roots, axis=1)
    views = [roots(later), roots(counts.reshape(len(cells), -1)), np.hstack([roots(counts.sum(axis=2)), size / 3])]
    return views if later.shape[1] > 1 else views[1:]


def _clusters(points: Floats, weight: Floats, n: int, rng: np.random.Generator) -> Floats:
    """Points × n: weighted k-means, the best of a few. A point at the origin says nothing, and is in no cluster."""
    weight = weight * points.any(axis=1) + 1e-9
    best, lowest, squares = np.zeros(0), np.inf, (points**2).sum(axis=1, keepdims=True)
    for _ in range(3):
        centres, distance = points[:0], np.ones((len(points), 1))
        for turn in range(n + 8):
            if turn < n:
                chance = weight * distance.min(axis=1).clip(min=1e-9)
                centres = np.vstack([centres, points[rng.choice(len(points), p=chance / chance.sum())]])
            else:
                member = np.eye(n)[distance.argmin(axis=1)] * weight[:, None]
                centres = (member.T @ points + 1e-9 * centres) / (member.sum(axis=0)[:, None] + 1e-9)
            distance = squares - 2 * points @ centres.T + (centres**2).sum(axis=1)
        if (spread := weight @ distance.min(axis=1)) < lowest:
            best, lowest = np.eye(n)[distance.argmin(axis=1)], spread
    return best * points.any(axis=1, keepdims=True)
