"""Scale factors: cells in the culture for each sequenced cell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Bools, Floats, Labels

EVERY_SAMPLE = ""  # and every arm, or every state
Field = Literal["value", "sequenced_share", "replated_share"]


@dataclass(frozen=True)
class Amounts:
    """A positive number for each time, and perhaps for each sample, arm and state."""

    sample: Labels  # EVERY_SAMPLE where one number serves all
    time: Floats
    value: Floats
    # Where the dish was counted, the shares of its cells that were sequenced and put back (NaN where it was not split).
    sequenced_share: Floats | None = None
    replated_share: Floats | None = None
    barcoded_only: bool | None = None  # whether the numbers are of barcoded cells alone
    arm: Labels | None = None  # likewise, and up to the split
    state: Labels | None = None  # where the states were sorted apart
    split_time: float | None = None  # of the arms that the numbers were given for

    def of_dish(self, data: CloneCounts, library: int) -> Bools:
        """The rows, of all times, for the dish that a library was taken from."""
        rows = np.isin(self.sample, (EVERY_SAMPLE, data.samples[data.library_sample[library]]))
        if self.arm is not None:
            rows &= np.isin(self.arm, (EVERY_SAMPLE, data.library_arm_name[library]))
        if data.arms is not None:
            rows &= data.arms.is_after(self.time) == (data.library_dish[library] > 0)
        return rows

    def by_state(self, data: CloneCounts, what: str, field: Field = "value") -> Floats:
        """Libraries × states, or an error that names the cells without a number. NaN for a state not sorted."""
        values, given = np.full(data.background.shape, np.nan), np.zeros(data.background.shape, dtype=bool)
        numbers = np.full(len(self.time), np.nan) if getattr(self, field) is None else getattr(self, field)
        for library, time in enumerate(data.library_time):
            for row in np.flatnonzero(self.of_dish(data, library) & np.isclose(self.time, time, 1e-6, 0)):
                states = slice(None) if self.state is None or not self.state[row] else data.states == self.state[row]
                values[library, states], given[library, states] = numbers[row], True
        for library, state in np.argwhere(~given & (data.background > 0))[:1]:
            lacking = f"{data.states[state]!r} at " * bool(given[library].any())
            raise ValueError(
                f"There is no {what} for {lacking}{data.describe(library)}. "
                "Give `cl.pp.scale_factors` one for every sampled time."
            )
        return values


def dilution(counted: dict[float, float], replated: dict[float, float], time: float) -> float:
    """How many times larger the culture would be at ``time``, had no cells been taken from it before (Eq. 3)."""
    factor = 1.0
    for split, kept in replated.items():
        if split not in counted:
            raise ValueError(f"`replated` has time {split:g}, so the cells counted at that time must be given too.")
        if kept > counted[split]:
            raise ValueError(f"At time {split:g}, {kept:,g} cells were replated but only {counted[split]:,g} counted.")
        if split < time:
            factor *= counted[split] / kept
    return factor


def smallest_kept(sizes: Floats) -> int | None:
    """The size below which clones were dropped, if their sizes stop at a cliff and do not thin out by themselves."""
    sizes = sizes[sizes > 0]
    if not len(sizes) or (low := sizes.min()) < 2 or sizes.max() < 3 * low:
        return None
    step = max(1, low // 4)
    first, second = (int(((sizes >= low + i * step) & (sizes < low + (i + 1) * step)).sum()) for i in (0, 1))
    return int(low) if first >= 8 and 0 < second <= 2 * first else None
