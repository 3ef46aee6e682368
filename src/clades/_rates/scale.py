"""Scale factors: cells in the culture for each sequenced cell."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Floats, Labels

EVERY_SAMPLE = ""


@dataclass(frozen=True)
class Amounts:
    """A positive number for each time, or for each sample and time."""

    sample: Labels  # EVERY_SAMPLE where one number serves all
    time: Floats
    value: Floats

    def of_sample(self, sample: str) -> dict[float, float]:
        """The numbers of one sample, by time."""
        rows = (self.sample == sample) | (self.sample == EVERY_SAMPLE)
        return dict(zip(self.time[rows].tolist(), self.value[rows].tolist(), strict=True))

    def by_library(self, data: CloneCounts, what: str) -> Floats:
        """The number for each library, or an error that names the one without."""
        values = np.empty(len(data.library_time))
        for library, (sample, time) in enumerate(
            zip(data.samples[data.library_sample], data.library_time, strict=True)
        ):
            known = self.of_sample(sample)
            if time not in known:
                where = f" of sample {sample!r}" if len(data.samples) > 1 else ""
                raise ValueError(
                    f"There is no {what} for time {time:g}{where}. "
                    "Give `cl.pp.scale_factors` one for every sampled time."
                )
            values[library] = known[time]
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
