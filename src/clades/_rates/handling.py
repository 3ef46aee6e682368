"""What was done to the culture: which of its cells were sequenced, put back or split into arms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._clones.lineage import CloneCounts
from .._types import Bools, Floats
from .tally import MAX_SIZE_FILTER


@dataclass(frozen=True)
class Handling:
    """What the user knows beyond one scale factor for each library."""

    sequenced: Floats  # by library: the share of the counted dish; NaN where it was not counted
    replated: Floats  # likewise; NaN where all the rest went back
    measured: Floats  # libraries × states: the chance of sequencing a cell, over the library's highest; 0 if unmeasured
    barcoded_only: bool = False  # whether the scale factors count barcoded cells alone
    n_founders: float | None = None  # barcoded cells
    are_reads: bool | None = None  # whether the counts were thinned from reads

    @classmethod
    def unknown(cls, data: CloneCounts) -> Handling:
        not_counted = np.full(len(data.library_time), np.nan)
        return cls(not_counted, not_counted, np.ones(data.background.shape))

    def take(self, libraries: Bools) -> Handling:
        return replace(self, **{name: getattr(self, name)[libraries] for name in ("sequenced", "replated", "measured")})


@dataclass(frozen=True)
class Sampling:
    """The chances with which a fit takes cells to be seen."""

    sequenced: Floats  # libraries × states: a cell's chance of being counted there
    kept: Floats  # by library: its chance of not being taken or discarded
    destroys: bool  # whether a sequenced cell is gone; a fit to totals lets it live on
    smallest: int  # the fewest cells with which a clone is in the data
    detection: Floats  # by library: the chance that a barcode is read, over the best library's; it is in `sequenced`

    @classmethod
    def of_totals(cls, data: CloneCounts, scale: Floats) -> Sampling:
        """A cell is sequenced with a chance of one over its library's ``scale``, and lives on."""
        smallest = 1 if data.totals else int(data.sizes[data.sizes > 0].min())
        sequenced = np.outer(1 / scale, np.ones(len(data.states)))
        smallest = smallest if 1 <= smallest <= MAX_SIZE_FILTER else 1
        return cls(sequenced, 1 - (1 / scale).clip(max=1), False, smallest, np.ones(len(scale)))

    def only_of(self, measured: Floats, detection: Floats) -> Sampling:
        """The same, where only some of the cells that are taken are sorted and have their barcode read."""
        return replace(self, sequenced=self.sequenced * measured * detection[:, None], detection=detection)
