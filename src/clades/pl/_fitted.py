"""What the plots of a fit share: its groups, colours, words and tables."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._checks import as_list, positions
from .._clones.labels import BACKGROUND
from .._rates.fit import MIN_SUPPORT
from .._store import layout
from .._store.fits import stored_fit
from .._types import Data, Floats
from . import _style

UNSUPPORTED = f"under {MIN_SUPPORT} cells"
CURVE_POINTS = 60


class Fitted:
    """A stored fit, as its plots see it."""

    def __init__(self, adata: Data, key: str) -> None:
        self.adata, self.key = adata, key
        self.fit = stored_fit(adata, key)
        self.growth = "Relative net growth" if self.fit.relative else "Net growth"
        self.group_kind = "Meta-clone" if self.fit.groupby == layout.META_CLONE else _style.text(self.fit.groupby)

    def groups(self, wanted: Any, *, only_one: bool = False) -> list[str]:
        """The groups asked for. By default all, or with ``only_one`` the background."""
        known = list(self.fit.groups)
        if wanted is None:
            return known[-1:] if only_one else known
        if isinstance(wanted, str) and wanted == "all" and wanted not in known:
            return known
        return _chosen("group", wanted, known)

    def states(self, wanted: Any) -> list[str]:
        """The states asked for; by default all."""
        known = list(self.fit.network.states)
        return known if wanted is None else _chosen("state", wanted, known)

    def rates(self, wanted: Any) -> list[tuple[str, str]]:
        """The (source, target) of the rates asked for, as pairs or, for net growth, states; by default all."""
        network = self.fit.network
        known = list(zip(network.states[network.rate_source], network.states[network.rate_target], strict=True))
        if wanted is None:
            return known
        is_pair = isinstance(wanted, tuple) and len(wanted) == 2 and np.isscalar(wanted[0])
        ends = [self.states(rate) for rate in ([wanted] if is_pair else as_list(wanted))]
        if not ends or max(map(len, ends)) > 2:
            raise ValueError("Give `rates` as a list of pairs and states, such as `[('HSC', 'GMP'), 'HSC']`.")
        found = positions("rate", [rate_name(pair[0], pair[-1]) for pair in ends], [rate_name(*pair) for pair in known])
        return list(dict.fromkeys(known[i] for i in found))

    def title(self, group: str) -> str:
        """A group's name above a panel."""
        if group == BACKGROUND:
            return "Background (all cells)"
        return f"{self.group_kind} {group}" if group.isdigit() else _style.text(group)

    def group_colors(self) -> dict[str, str]:
        return defaultdict(lambda: _style.GREY, _style.colors(self.adata, self.fit.groupby))

    def state_colors(self) -> dict[str, str]:
        return defaultdict(lambda: _style.GREY, _style.state_colors(self.adata))

    def curve_times(self) -> Floats:
        """Enough times for a smooth line from the start, the sampled ones among them."""
        grid = np.linspace(self.fit.start_time, self.fit.times[-1], CURVE_POINTS)
        return np.union1d(grid[~np.isclose(grid[:, None], self.fit.times).any(axis=1)], self.fit.times)

    def snapshot(self, time: Any) -> tuple[pd.DataFrame, str]:
        """One value of each rate, and words for it: at ``time``, or its mean over the sampled times that support it."""
        if time is not None and len(time := _store.read_times(self.adata, time)) != 1:
            raise ValueError("`time` must be one time. `cl.pl.rates_over_time` draws many.")
        rates = get.rates(self.adata, times=time, key=self.key)
        names = ["group", "source", "target"]
        counted = rates["supported"] | ~rates.groupby(names, observed=True)["supported"].transform("any")
        table = rates[counted].groupby(names, sort=False, observed=True)
        table = table.agg(rate=("rate", "mean"), supported=("supported", "any")).reset_index()
        if time is not None:
            return table, f"time {time[0]:g}"
        return table, "constant rates" if len(self.fit.curves.knots) == 1 else "mean over sampled times"


def rate_name(source: str, target: str) -> str:
    """A rate in a title or beside an axis, before ``_style.text``."""
    return f"{source} growth" if source == target else f"{source} → {target}"


def reach(table: pd.DataFrame) -> float:
    """The largest size among the supported rates, for a scale that the others cannot stretch."""
    sizes = table["rate"][table["supported"]] if table["supported"].any() else table["rate"]
    return max(float(np.max(np.abs(sizes.to_numpy()), initial=0)), 1e-3)


def _chosen(what: str, wanted: Any, known: list[str]) -> list[str]:
    chosen = list(dict.fromkeys(known[i] for i in positions(what, wanted, known)))
    if not chosen:
        raise ValueError(f"Name at least one {what} to draw.")
    return chosen
