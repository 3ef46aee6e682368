"""Scale factors: cells in the culture for each sequenced cell."""

from __future__ import annotations

from dataclasses import dataclass
from math import isclose
from typing import Literal

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Floats, Labels

EVERY_SAMPLE = ""
Field = Literal["value", "sequenced_share", "replated_share"]


@dataclass(frozen=True)
class Amounts:
    """A positive number for each time, or for each sample and time."""

    sample: Labels  # EVERY_SAMPLE where one number serves all
    time: Floats
    value: Floats
    # Where the dish was counted, the shares of its cells that were sequenced and put back (NaN where it was not split).
    sequenced_share: Floats | None = None
    replated_share: Floats | None = None
    barcoded_only: bool | None = None  # whether the numbers are of barcoded cells alone

    def of_sample(self, sample: str, field: Field = "value") -> dict[float, float]:
        """The numbers of one sample, by time. A field that was not filled gives NaN."""
        rows = (self.sample == sample) | (self.sample == EVERY_SAMPLE)
        values = np.full(len(rows), np.nan) if getattr(self, field) is None else getattr(self, field)
        return dict(zip(self.time[rows].tolist(), values[rows].tolist(), strict=True))

    def by_library(self, data: CloneCounts, what: str, field: Field = "value") -> Floats:
        """The number for each library, or an error that names the one without."""
        values = np.empty(len(data.library_time))
        for library, (sample, time) in enumerate(
            zip(data.samples[data.library_sample], data.library_time, strict=True)
        ):
            known = [value for at, value in self.of_sample(sample, field).items() if isclose(at, time, rel_tol=1e-6)]
            if not known:
                where = f" of sample {sample!r}" if len(data.samples) > 1 else ""
                raise ValueError(
                    f"There is no {what} for time {time:g}{where}. "
                    "Give `cl.pp.scale_factors` one for every sampled time."
                )
            values[library] = known[0]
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
