"""The dishes of a simulated experiment: how they are sampled and split, and the cells that are sequenced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._branching import backward, every_cell
from .._branching.observed import side_by_side
from .._branching.process import process
from .._branching.sampling import Schedule, SeenLines
from .._branching.scenario import Truth
from .._checks import listing, time_positions
from .._clones.labels import as_text, parse_times
from .._rates.model import PACE_DEVIATES, PACE_SHARES, RateCurves
from .._types import Bools, Floats, Ints

MAX_CELLS = 20_000_000
MAX_FOLLOWED = 10**8  # cells of the whole culture; in a larger one, only the lines that are sequenced are followed


@dataclass(frozen=True)
class Culture:
    """The first dish, and then each arm's."""

    truth: Truth
    root: int
    shares: Floats  # by arm

    @property
    def split_time(self) -> float:
        return np.inf if self.truth.split_time is None else self.truth.split_time

    @property
    def stops(self) -> Floats:
        return np.union1d(self.truth.times, [self.split_time] if len(self.shares) else [])

    @property
    def is_sampled(self) -> Bools:
        """Dishes × times."""
        return (self.truth.times > self.split_time) == (np.arange(1 + len(self.shares)) > 0)[:, None]

    def sizes(self, group: int, pace: float = 1) -> Floats:
        """Dishes × times: the mean cells from one founder, had none been taken."""
        truth, sizes = self.truth, np.zeros(self.is_sampled.shape)

        def progeny(dish: int, start: float, end: float) -> Floats:
            curves = RateCurves(truth.curves.knots, truth.by_dish[dish, group] * pace)
            return backward.expected_progeny(process(truth.network, curves, start, np.array([end])))

        for dish, at in np.argwhere(self.is_sampled):
            cells = progeny(0, truth.start_time, min(truth.times[at], self.split_time))[self.root]
            if dish:
                cells = self.shares[dish - 1] * cells @ progeny(dish, self.split_time, truth.times[at])
            sizes[dish, at] = cells.sum()
        return sizes

    def scale(self, given: Any, founders: Ints) -> Floats:
        """Dishes × times: the scale factors, NaN where a dish is not there."""
        cells, times = sum(n * self.sizes(group) for group, n in enumerate(founders)), self.truth.times
        scale = np.maximum(1.5 * len(times), (np.asarray(cells) / founders.sum() / 4).round(1))
        if isinstance(given, Mapping):
            scale[:] = np.nan
            for label, value in sorted(given.items(), key=lambda item: isinstance(item[1], Mapping)):
                by_time = value if isinstance(value, Mapping) else {label: value}
                names = [] if self.truth.arms is None else self.truth.arms.tolist()
                dishes = np.flatnonzero([True, *(by_time is not value or name == as_text(label) for name in names)])
                for time, factor in zip(parse_times(by_time), by_time.values(), strict=True):
                    scale[dishes, np.flatnonzero(times == time)[:, None]] = factor
        elif given is not None:
            scale[:] = given
        if not np.isfinite(cells).all():
            raise ValueError("At these rates the number of cells overflows. Are the rates and times in the same unit?")
        if (lacking := (self.is_sampled & ~(np.isfinite(scale) & (scale >= 1))).any(axis=0)).any():
            raise ValueError(f"`scale_factors` needs a number of at least 1 for time {listing(times[lacking])}.")
        scale[~self.is_sampled] = np.nan
        if (expected := np.nansum(cells / scale)) > MAX_CELLS:
            raise ValueError(
                f"About {expected:.2g} cells would be sequenced; the limit is {MAX_CELLS:,}. "
                "Raise `scale_factors`, or lower `n_clones` or the growth."
            )
        return scale

    def schedule(self, scale: Floats, replated: Any, remove_sequenced: bool | None) -> Schedule:
        """A scale factor allows for the cells taken before, so later libraries are larger shares of what is left."""
        stops, is_split = self.stops, len(self.shares) > 0
        sequenced, kept = np.zeros((len(stops), len(scale))), np.full((len(stops), len(scale)), np.nan)
        sequenced[np.isin(stops, self.truth.times)] = np.nan_to_num(1 / scale.T)
        if replated:
            kept[time_positions(parse_times(replated), stops)] = np.array(list(replated.values()))[:, None]
        must_remove = bool(replated) or is_split
        destroys = must_remove or sequenced.sum() <= 1 if remove_sequenced is None else remove_sequenced
        left = np.ones(len(scale))
        for time, taken, back in zip(stops, sequenced, kept, strict=True):
            taken /= left
            back[:] = np.where(
                np.isnan(back) | ((time > self.split_time) != (np.arange(len(back)) > 0)), 1 - taken, back
            )
            if not ((back >= -1e-9) & (back <= 1 - taken + 1e-9)).all() or (must_remove and not destroys):
                raise ValueError(
                    f"At time {time:g}, {taken.max():.0%} of the dish would be sequenced and {max(back.min(), 0):.0%} "
                    "put back. Raise `scale_factors`, or change `replated` or `remove_sequenced`."
                )
            left *= back.clip(min=1e-300) if destroys else 1
        sequenced, kept = np.repeat([sequenced, kept.clip(min=0)], len(self.truth.network.states), axis=2)
        split = (int(np.searchsorted(stops, self.split_time)), self.shares) if is_split else ()
        return Schedule.of(stops, sequenced, kept, destroys, *split)

    def sequence(
        self,
        group: int,
        n_clones: int,
        schedule: Schedule,
        death: Floats,
        spread: float,
        n_stages: int,
        rng: np.random.Generator,
    ) -> Ints:
        """Clones × times × dishes × states, sequenced. ``death`` is by dish and state."""
        truth = self.truth
        sizes = [self.sizes(group, pace).sum(axis=0).max() for pace in np.exp(spread * PACE_DEVIATES)]
        edges, growth = np.split(truth.by_dish[:, group], [truth.network.n_edges], axis=-1)
        curves = RateCurves(truth.curves.knots, np.hstack([*edges, *growth]))
        events = process(side_by_side(truth.network, len(death)), curves, truth.start_time, self.stops, death.ravel())
        if n_clones * (sizes @ PACE_SHARES) <= MAX_FOLLOWED:
            pace = np.exp(spread * rng.standard_normal(n_clones).clip(-3, 3))
            counts = every_cell.follow(events, schedule, self.root, pace, n_stages, rng)
        elif spread or n_stages > 1:
            raise ValueError(
                f"`pace` and `cycle_stages` follow every cell, and a type would have more than {MAX_FOLLOWED:,}. "
                "Lower `n_clones` or the growth."
            )
        else:
            counts = SeenLines(events, schedule).sample(np.full(n_clones, self.root), rng)
        return counts[:, np.isin(self.stops, truth.times)].reshape(n_clones, -1, *death.shape)
