"""The chances of being sequenced and of being replated, from what the user gave and from what is left to fit.

Follow one line of cells through a dish. At each sampling it is sequenced or discarded, or it goes on. The inverse of a
scale factor is its chance of ending in that library, so the inverses of one dish cannot sum past 1.

| Given | Fitted |
|---|---|
| Counts of the dish | Nothing |
| Scale factors | How much was discarded at each time |
| Scale factors or counts that no dish can have | Also their common level: only their ratios count |
| Nothing | Also the depth of each library |
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Floats, Ints

ROUNDING = 1.02  # shares that sum to no more than this are taken to sum to 1
DISCARD = (-3.0, 2.0)  # prior mean and deviation of the log odds of being discarded at one time
LEVEL = (0.0, 1.5)  # likewise, of ever being sequenced
DEPTH = 1.5  # prior deviation of a library's log depth
STEP = 1e-6


@dataclass(frozen=True)
class Dish:
    """One dish of one sample, through its libraries in order of time."""

    libraries: Ints
    reached: Floats  # by library: the chance of ending there, or a guess at it
    is_level_known: bool
    are_ratios_known: bool
    discarded: Floats | None  # the chance of being discarded there, if known

    @classmethod
    def of(cls, libraries: Ints, scale: Floats | None, sequenced: Floats, replated: Floats, guess: Floats) -> Dish:
        """``guess`` is in proportion to the libraries' depths, and serves where there is no ``scale``."""
        if scale is None:
            return cls(libraries, guess / guess.sum(), False, False, None)
        kept = np.fmin(replated, 1 - sequenced)
        if (sequenced + np.nan_to_num(replated) <= ROUNDING).all() and (kept[:-1] > ROUNDING - 1).all():
            sequenced, kept = sequenced.clip(max=1), kept.clip(min=0)
            before = np.cumprod(np.append(1, kept[:-1]))
            return cls(libraries, before * sequenced, True, True, before * (1 - sequenced - kept))
        total = (1 / scale).sum()
        if total <= ROUNDING:
            return cls(libraries, 1 / scale / max(total, 1), True, True, None)
        return cls(libraries, 1 / scale / total, False, True, None)

    @property
    def deviations(self) -> Floats:
        """Of the prior on its parameters, whose mean is zero."""
        n = len(self.libraries)
        sizes = [(n - 1) * (self.discarded is None), not self.is_level_known, n * (not self.are_ratios_known)]
        return np.repeat([DISCARD[1], LEVEL[1], DEPTH], sizes)

    def chances(self, theta: Floats) -> Floats:
        """By library: the chances of being sequenced, of going on, and of ending there from the start."""
        n, reached, discarded = len(self.libraries), self.reached, self.discarded
        if not self.is_level_known:
            odds = reached * np.exp(LEVEL[0] + theta[n - 1] + (0 if self.are_ratios_known else theta[n:]))
            reached = odds / (1 + odds.sum())
        if discarded is None:
            odds = np.append(np.exp(DISCARD[0] + theta[: n - 1]), 0)
            discarded = (1 - reached.sum()) * odds / (1 + odds.sum())
        after = (1 - np.cumsum(reached + discarded)).clip(min=0)
        before = np.append(1, after[:-1]).clip(min=1e-300)
        return np.array([(reached / before).clip(max=1), after / before, reached])


class Dishes:
    """All dishes of an experiment, on one vector of parameters."""

    def __init__(self, dishes: list[Dish]) -> None:
        self.dishes, self.n_libraries = dishes, sum(len(dish.libraries) for dish in dishes)
        self.deviations = np.concatenate([dish.deviations for dish in dishes])
        self._ends = np.cumsum([len(dish.deviations) for dish in dishes])

    def chances(self, theta: Floats) -> Floats:
        """3 × libraries, as for one dish."""
        chances = np.empty((3, self.n_libraries))
        for dish, own in zip(self.dishes, np.split(theta.clip(-25, 25), self._ends[:-1]), strict=True):
            chances[:, dish.libraries] = dish.chances(own)
        return chances

    def slopes(self, theta: Floats) -> Floats:
        """Parameters × 3 × libraries."""
        slopes = np.zeros((len(theta), 3, self.n_libraries))
        for dish, end in zip(self.dishes, self._ends, strict=True):
            own = theta[end - len(dish.deviations) : end].clip(-25, 25)
            for i, step in enumerate(STEP * np.eye(len(own)), end - len(own)):
                slopes[i][:, dish.libraries] = (dish.chances(own + step) - dish.chances(own - step)) / (2 * STEP)
        return slopes
