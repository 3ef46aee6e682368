"""What the plots of a fit share: its groups, colours, words and tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from .. import _store, get
from .._checks import as_list, positions
from .._clones.labels import BACKGROUND
from .._describing import state_order
from .._rates.fit import MIN_SUPPORT
from .._store import layout
from .._store.fits import stored_fit
from .._types import Data, Floats
from ..get._described import Order, are_meta_clones, named, of_fit
from . import _style

UNSUPPORTED = f"under {MIN_SUPPORT} cells"
STARTS_DISAGREE = "The fit's starts disagree on some of these types."
NOT_SPLIT = "This culture was not split into arms. Leave out `arm`, or run `cl.pp.arms` first."
INK = "#333333"
CAUTION = "#9a5b00"
CURVE_POINTS = 60

Row = tuple[str, str]  # a group, and an arm or ""


class Fitted:
    """A stored fit, as its plots see it. A culture that was not split has one arm, named ""."""

    def __init__(self, adata: Data, key: str, arm: Any = None) -> None:
        self.adata, self.key, self.clock = adata, key, _style.Clock.of(adata)
        self.fit = fit = stored_fit(adata, key)
        self.growth = "Relative net growth" if fit.relative else "Net growth"
        self.are_meta_clones, self.words = are_meta_clones(fit.groupby), of_fit(fit)
        self.group_kind = "Meta-clone" if fit.groupby == layout.META_CLONE else _style.text(fit.groupby)
        self.all_arms = [""] if fit.data.arms is None else list(fit.data.arms.names)
        if arm is not None and fit.data.arms is None:
            raise ValueError(NOT_SPLIT)
        self.arms = self.all_arms if arm is None else chosen("arm", arm, self.all_arms)

    @property
    def starts_disagree(self) -> bool:
        return self.fit.types is not None and not self.fit.types.do_starts_agree

    def arm_number(self, arm: str) -> int:
        return self.all_arms.index(arm)

    def groups(self, wanted: Any, *, only_one: bool = False) -> list[str]:
        """The groups asked for. By default all, in the order of their fates, or with ``only_one`` the background."""
        known = [*self.words, BACKGROUND]
        if wanted is None and only_one:
            return known[-1:]
        if wanted is None:
            return known[:1] if len(known) == 2 and self.fit.types is not None else known  # one type is all cells'
        if isinstance(wanted, str) and wanted == "all" and wanted not in known:
            return known
        return chosen("group", wanted, known)

    def largest(self, limit: int) -> list[str]:
        """The groups with the most cells, in their usual order, without the background."""
        cells = self.fit.observed[:-1].sum(axis=(1, 2))
        kept = set(self.fit.groups[np.argsort(-cells, kind="stable")[:limit]])
        return [group for group in self.words if group in kept]

    def rows(self, groups: Any, *, only_one: bool = False) -> list[Row]:
        """Each group asked for, in each arm."""
        return [(group, arm) for group in self.groups(groups, only_one=only_one) for arm in self.arms]

    def columns(self, n_rows: int) -> int:
        """How many panels of ``rows`` stand side by side, so that a group's arms stay together."""
        return len(self.arms) * _style.balanced(n_rows // len(self.arms), max(4 // len(self.arms), 1))

    def table(self, getter: Callable[..., pd.DataFrame], **options: Any) -> pd.DataFrame:
        """A table of this fit, unless ``key`` names a simulation. It has the column ``arm``, and the chosen arms."""
        table = getter(self.adata, **{"key": self.key} | options)
        return table[table["arm"].isin(self.arms)] if "arm" in table else table.assign(arm="")

    @cached_property
    def check(self) -> pd.DataFrame:
        """``get.model_check``, which the report needs three times."""
        return self.table(get.model_check)

    @cached_property
    def sampled_rates(self) -> pd.DataFrame:
        """``get.rates`` at the sampled times."""
        return self.table(get.rates)

    def states(self, wanted: Any) -> list[str]:
        """The states asked for; by default all, along the graph."""
        known = list(self.fit.network.states[state_order(self.fit.graph)])
        return known if wanted is None else chosen("state", wanted, known)

    def rates(self, wanted: Any) -> list[tuple[str, str]]:
        """The (source, target) of the rates asked for, as pairs or, for net growth, states; by default all."""
        network = self.fit.network
        known = list(zip(network.states[network.rate_source], network.states[network.rate_target], strict=True))
        place = self.states(None).index
        known.sort(key=lambda pair: (pair[0] == pair[1], place(pair[0]), place(pair[1])))
        if wanted is None:
            return known
        is_pair = isinstance(wanted, tuple) and len(wanted) == 2 and np.isscalar(wanted[0])
        ends = [self.states(rate) for rate in ([wanted] if is_pair else as_list(wanted))]
        if not ends or max(map(len, ends)) > 2:
            raise ValueError("Give `rates` as a list of pairs and states, such as `[('HSC', 'GMP'), 'HSC']`.")
        found = positions("rate", [rate_name(pair[0], pair[-1]) for pair in ends], [rate_name(*pair) for pair in known])
        return list(dict.fromkeys(known[i] for i in found))

    def label(self, group: str, arm: str = "") -> str:
        """A group's name in a legend or beside an axis, before ``_style.text``."""
        name = "All cells" if group == BACKGROUND else named(group, self.words[group] if self.are_meta_clones else "")
        return f"{name} ({arm})" if arm else name

    def title(self, group: str, arm: str = "", width: int = 26) -> str:
        """A group's name above a panel."""
        name = self.label(group, arm)
        return _style.title(
            f"{self.fit.groupby} {name}" if group.isdigit() and not self.are_meta_clones else name, width
        )

    def finish(self, axes: Sequence[Axes]) -> Axes | Figure | SubFigure:
        """Say so if the starts disagree on the types that are shown. Returns the one axes, or the figure of several."""
        figure = axes[0].figure
        if self.starts_disagree and self.fit.are_types:
            caution(axes[0])
        return axes[0] if len(axes) == 1 else figure

    def group_colors(self) -> dict[str, str]:
        return defaultdict(lambda: _style.GREY, _style.colors(self.adata, self.fit.groupby) | {BACKGROUND: INK})

    def state_colors(self) -> dict[str, str]:
        return defaultdict(lambda: _style.GREY, _style.state_colors(self.adata))

    def curve_times(self) -> Floats:
        """Enough times for a smooth line from the start, the sampled ones among them."""
        grid = np.linspace(self.fit.start_time, self.fit.times[-1], CURVE_POINTS)
        return np.union1d(grid[~np.isclose(grid[:, None], self.fit.times).any(axis=1)], self.fit.times)

    def one_time(self, time: Any) -> Floats | None:
        if time is not None and len(time := _store.read_times(self.adata, time)) != 1:
            raise ValueError("`time` must be one time. `cl.pl.rates_over_time` draws many.")
        return time

    def snapshot(self, time: Any) -> tuple[pd.DataFrame, str]:
        """One value of each rate, and words for it: at ``time``, or its mean over the sampled times that support it."""
        time = self.one_time(time)
        table = self.sampled_rates if time is None else self.table(get.rates, times=time)
        return self.averaged(table, ["source", "target"], time)

    def averaged(self, table: pd.DataFrame, by: list[str], time: Floats | None) -> tuple[pd.DataFrame, str]:
        """The means over a table's supported times, or over all where none is. Arms count only after their split."""
        names, arms, times = ["group", "arm", *by], self.fit.data.arms, self.fit.times
        if time is None and arms is not None:
            table, times = table[table["time"] > arms.split_time], times[times > arms.split_time]
        counted = table["supported"] | ~table.groupby(names, observed=True)["supported"].transform("any")
        means = table[counted].groupby(names, sort=False, observed=True).mean(numeric_only=True)
        means = means.assign(supported=means["supported"] > 0).reset_index()
        if len(times := times if time is None else time) == 1:
            return means, self.clock.at(times[0])
        if arms is not None:
            return means, "mean after the split"
        return means, "constant rates" if len(self.fit.curves.knots) == 1 else "mean over sampled times"


def group_labels(adata: Data, column: str, groups: Iterable[str]) -> dict[str, str]:
    """These groups of a column with their labels. Meta-clones are described, and put in the order of their fates."""
    labels = {group: group for group in groups}
    words = Order.of_groups(adata, column).words
    return {group: named(group, words.get(group, "")) for group in words | labels if group in labels}


def caution(ax: Axes) -> None:
    """Write above the plot that the starts disagree."""
    style: dict[str, Any] = {"color": CAUTION, "fontsize": _style.SMALL, "ha": "left"}
    if isinstance(ax.figure, _style.JournalFigure):
        ax.figure.suptitle(STARTS_DISAGREE, x=0.01, **style)
    else:
        ax.annotate(_style.title(STARTS_DISAGREE, 28), (0, 1.15), xycoords=(ax, ax.title), va="bottom", **style)


def rate_name(source: str, target: str) -> str:
    """A rate in a title or beside an axis, before ``_style.text``."""
    return f"{source} growth" if source == target else f"{source} → {target}"


def reach(table: pd.DataFrame) -> float:
    """The largest size among the supported rates, for a scale that the others cannot stretch."""
    sizes = table["rate"][table["supported"]] if table["supported"].any() else table["rate"]
    return max(float(np.max(np.abs(sizes.to_numpy()), initial=0)), 1e-12)


def chosen(what: str, wanted: Any, known: list[str]) -> list[str]:
    found = list(dict.fromkeys(known[i] for i in positions(what, wanted, known)))
    if not found:
        raise ValueError(f"Name at least one {what} to draw.")
    return found
