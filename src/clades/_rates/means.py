"""Expected cells, and the rates of groups whose founders are of several types."""

from __future__ import annotations

import numpy as np

from .._types import Floats
from .model import Model, RateCurves
from .propagate import trajectories

MIXED_KNOTS = 13  # the mean of a mixture bends between the knots of its types


def cells_per_founder(model: Model, times: Floats) -> Floats:
    """... × groups × times × states, over all types and paces."""
    (paces, shares), cells = model.pace(), np.zeros(1)
    for pace, share in zip(np.moveaxis(paces, -2, 0)[..., None, None], shares, strict=True):
        values = np.concatenate(
            [model.differentiation * pace[..., 0, :, :], model.growth * pace[..., 1, :, :]], axis=-1
        )
        curves = RateCurves(model.knots, values)
        cells = cells + share * trajectories(model.network, curves, model.initial, model.start_time, times)
    return model.by_group(cells * model.weight[..., None, None], axis=-3)


def group_curves(model: Model, times: Floats) -> RateCurves:
    """Each group's differentiation and net growth, as ... × groups × knots × rates. See ``over_cells``."""
    network = model.network
    curves = over_cells(model, model.type_curves.values, network.rate_source, times)
    if not model.is_level_open:
        return curves
    knots = _knots(model, times)
    cells = model.by_group(median_cells(model, knots), axis=-3)[..., -1:, :, :]
    values = curves.at(knots)
    growth = values[..., network.n_edges :]
    growth -= (growth[..., -1:, :, :] * cells).sum(axis=-1, keepdims=True) / cells.sum(axis=-1, keepdims=True)
    return RateCurves(knots, values)


def over_cells(model: Model, values: Floats, source: np.ndarray, times: Floats) -> RateCurves:
    """The mean of the types' ``values`` over a group's cells in each ``source`` state, exact at ``times``."""
    if len(model.group) == model.group[-1] + 1:
        return RateCurves(model.knots, values)
    knots = _knots(model, times)
    cells = median_cells(model, knots)[..., source]
    weighted = model.by_group(cells * RateCurves(model.knots, values).at(knots), axis=-3)
    return RateCurves(knots, weighted / model.by_group(cells, axis=-3))


def _knots(model: Model, times: Floats) -> Floats:
    exact, even = np.union1d(model.knots, times), np.linspace(model.start_time, times[-1], MIXED_KNOTS)
    return np.union1d(exact, even[~np.isclose(even[:, None], exact).any(axis=1)])


def median_cells(model: Model, knots: Floats) -> Floats:
    """... × types × times × states, for a founder of the type's group, at the median pace.

    A state that is still empty at the start takes the make-up that it has a moment later.
    """
    times = knots.clip(min=model.start_time + 1e-3 * (knots[-1] - model.start_time))
    cells = trajectories(model.network, model.type_curves, model.initial, model.start_time, times)
    return (cells + 1e-200) * (model.weight[..., None, None].astype(float) + 1e-50)
