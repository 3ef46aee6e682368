"""How many fates are still open to a progenitor: where its lines of descent will end, under its type's rates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._rates.means import cells_per_founder
from .._rates.model import Model
from .._rates.propagate import Propagator
from .._types import Bools, Floats, Ints


def destinies(model: Model, times: Floats, is_fate: Bools) -> Floats:
    """... × types × times × progenitors × fates: the chance that a line of descent ends in each fate.

    Lines go on at the last rates until they get there. Division and death do not decide a fate, and play no part.
    """
    network, n = model.network, len(is_fate)
    edges = model.differentiation.reshape(-1, *model.differentiation.shape[-2:]).astype(float)
    edges = edges.clip(min=0) * ~is_fate[network.source]
    values = np.pad(edges, ((0, 0), (0, 0), (0, n)))
    moves = network.generator(values[:, -1])[:, ~is_fate]
    within = moves[..., ~is_fate]
    slack = 1e-12 * np.abs(within).max() + 1e-300  # some states may never be left
    ahead = np.linalg.solve(slack * np.eye(within.shape[1]) - within, moves[..., is_fate])
    stops = np.union1d(times, max(model.knots[-1], times.max()))
    starts = np.broadcast_to(np.eye(n)[:, ~is_fate], (len(values), n, within.shape[1]))
    result = [ahead]
    for first, last in zip(stops[-2::-1], stops[:0:-1], strict=True):
        moved = Propagator(network, model.knots, first, np.array([last]))(values, starts)[:, 0].swapaxes(1, 2)
        result.insert(0, moved[..., is_fate] + moved[..., ~is_fate] @ result[0])
    chances = np.stack(result, axis=1)[:, np.searchsorted(stops, times)].clip(min=0)
    return chances.reshape(*model.weight.shape, *chances.shape[1:])


def open_fates(chances: Floats, threshold: float) -> Ints:
    """... × 2: the one or two fates, ascending, that take ``threshold`` of the chances; -1 fills the rest.

    Where more are needed, both are -1.
    """
    chances = np.concatenate([chances, np.zeros((*chances.shape[:-1], 2))], axis=-1)
    best = np.argsort(-chances, axis=-1, kind="stable")[..., :2]
    enough = np.take_along_axis(chances, best, axis=-1).cumsum(axis=-1) >= threshold * (1 - 1e-6)
    one = np.stack([best[..., 0], np.full_like(best[..., 0], -1)], axis=-1)
    return np.where(enough[..., :1], one, np.where(enough[..., 1:], np.sort(best, axis=-1), -1))


def without_background(model: Model) -> Model:
    """The groups' own types. The background of a fit to totals is their average, which no clone need be like."""
    own, first = model.group < model.group[-1], (slice(None),) * (model.weight.ndim - 1)
    names = ("differentiation", "growth", "death", "initial", "spread", "weight")
    return replace(model, group=model.group[own], **{name: getattr(model, name)[(*first, own)] for name in names})


def progenitor_cells(model: Model, times: Floats, is_fate: Bools) -> Floats:
    """... × types × times × progenitors: barcoded cells. A state that is still empty has its make-up of just after."""
    soon = model.start_time + 1e-3 * (max(model.knots[-1], times.max()) - model.start_time)
    cells = cells_per_founder(replace(model, group=np.arange(len(model.group))), times.clip(min=soon))
    return cells[..., ~is_fate] * model.founders.sum(axis=-1)[..., model.group, None, None] + 1e-200


def shares(model: Model, cells: Floats, has_class: Bools) -> Floats:
    """... × (groups, then all) × times × progenitors: the share of the cells whose type is in a class."""
    part, whole = (model.by_group(values, axis=-3) for values in (cells * has_class, cells))
    part, whole = (np.concatenate([x, x.sum(axis=-3, keepdims=True)], axis=-3) for x in (part, whole))
    return part / whole
