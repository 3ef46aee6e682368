"""What all plots share: axes, sizes, scanpy's colours and plain text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from .. import _store
from .._checks import counted
from .._clones.labels import BACKGROUND, as_text, encode
from .._store import layout
from .._store.fits import subsets_welcome
from .._types import Data

GREY = "#8c8c8c"
FAINT = "#d9d9d9"

COLUMN, PAGE = 3.5, 7.2  # a journal's widths, in inches
SMALL, NORMAL, LARGE = 7, 8, 9  # points: ticks, legends and notes; the names of axes; titles
_SCHEME: Any = {
    **dict.fromkeys(["font.size", "xtick.labelsize", "ytick.labelsize", "legend.fontsize"], SMALL),
    **dict.fromkeys(["axes.labelsize", "legend.title_fontsize", "figure.labelsize"], NORMAL),
    **dict.fromkeys(["axes.titlesize", "figure.titlesize"], LARGE),
    "axes.grid": False,
    "axes.titley": 1.0,  # finding a title's place measures every tick label anew
    "legend.frameon": False,
}
_EDITABLE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
SCREEN_DPI, PRINT_DPI = 130, 300


class JournalFigure(Figure):
    """A figure that is saved with editable text, and with its points and images fine enough to print."""

    def savefig(self, *args: Any, **options: Any) -> None:
        if plt.rcParams["savefig.dpi"] == "figure":
            options.setdefault("dpi", PRINT_DPI)
        with plt.rc_context(_EDITABLE):
            super().savefig(*args, **options)

    def colorbar(self, *args: Any, **options: Any) -> Any:
        bar = super().colorbar(*args, **options)
        bar.ax.tick_params(which="both", labelsize=SMALL)
        return bar


def styled(plot: Callable[..., Any]) -> Callable[..., Any]:
    """``plot``, with the shared sizes of text while it draws. The typeface stays the user's."""

    @wraps(plot)
    def draw(*args: Any, **options: Any) -> Any:
        # Only these keys are put back. `rc_context` would also undo what a notebook sets up at its first figure.
        before = {name: plt.rcParams[name] for name in _SCHEME}
        plt.rcParams.update(_SCHEME)
        try:
            with subsets_welcome(), _store.only_reading(args[0] if args else options.get("adata")):
                return plot(*args, **options)
        finally:
            plt.rcParams.update(before)

    return draw


def figure(size: tuple[float, float]) -> Figure:
    """A new, empty figure."""
    dpi = max(plt.rcParams["figure.dpi"], SCREEN_DPI)
    return plt.figure(figsize=size, dpi=dpi, layout="constrained", FigureClass=JournalFigure)


def axes(ax: Axes | None, size: tuple[float, float] = (COLUMN, 2.8)) -> Axes:
    """The user's axes, or new ones, without the top and right spines."""
    if ax is None:
        ax = figure(size).subplots()
    ax.tick_params(which="both", labelsize=SMALL)  # ticks are made when the figure is shown, after `styled` has ended
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    n: int, ax: Any = None, *, size: tuple[float, float] = (2.6, 2.2), ncols: int = 4, **shared: Any
) -> list[Axes]:
    """``n`` axes: the user's (one, or a sequence), or a new grid with panels of ``size``."""
    if ax is not None:
        given = [ax] if isinstance(ax, Axes) else list(getattr(ax, "flat", ax))
        if len(given) < n:
            raise ValueError(
                f"This plot has {counted(n, 'panel')}, but `ax` holds {len(given)}. Pass more axes, or select fewer."
            )
        return [axes(one) for one in given[:n]]
    ncols = min(n, ncols)
    nrows = -(-n // ncols)
    figsize = (size[0] * ncols + 1, size[1] * nrows + 0.4)
    grid = figure(figsize).subplots(nrows, ncols, squeeze=False, **shared).ravel()
    for spare in grid[n:]:
        spare.remove()
    return [axes(one) for one in grid[:n]]


def row_panels(n: int, labels: Sequence[str], ax: Any = None, **shared: Any) -> tuple[list[Axes], int]:
    """``n`` panels with a row for each label, as many side by side as fit on a page; and that number."""
    margin = 0.3 + 0.058 * max(map(len, labels))
    ncols = balanced(n, max(int((PAGE - margin) / (1.15 if len(labels) < 14 else 1)), 1))
    width = np.clip(margin + 1.7 * ncols, COLUMN, PAGE)
    made = panels(
        n,
        ax,
        size=((width - 1) / ncols, 0.4 + (0.14 if len(labels) < 14 else 0.122) * len(labels) + 0.4 * (n <= ncols)),
        ncols=ncols,
        **shared,
    )
    for i, panel in enumerate(made):
        is_named = ax is not None or i % ncols == 0
        panel.set_yticks(range(len(labels)) if is_named else [], [text(label) for label in labels] if is_named else [])
        panel.set_ylim(len(labels) - 0.4, -0.6)
        panel.tick_params(axis="y", length=0)
        panel.spines["left"].set_visible(False)
    return made, ncols


def balanced(n: int, most: int) -> int:
    """The columns, up to ``most``, that put ``n`` panels in the fewest rows with the fewest gaps."""
    return -(-n // -(-n // most))


@dataclass(frozen=True)
class Clock:
    """Words for times and rates, in the experiment's unit where that is known."""

    unit: str | None

    @classmethod
    def of(cls, adata: Data) -> Clock:
        return cls(_store.time_unit(adata))

    @property
    def per(self) -> str:
        return f"per {self.unit or 'unit time'}"

    @property
    def axis(self) -> str:
        return f"Time ({self.unit}s)" if self.unit else "Time"

    def at(self, time: float) -> str:
        return f"{self.unit or 'time'} {time:g}"


def shortened(label: str, letters: int) -> str:
    """A label cut to so many letters."""
    return label if len(label) <= letters else label[: letters - 1] + "…"


def text(label: Any) -> str:
    """A user's label that matplotlib will neither read as mathematics nor drop from a legend."""
    plain = str(label).replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain


def title(label: Any, width: int = 26) -> str:
    """A user's label as ``text``, in lines that fit above a panel. They break between its parts, where they can."""
    pieces = [str(label)]
    for seam in (r"(?<=[→,] )|(?= \()", r"(?<=[a-z]/)", r"(?<= )", r"(?<=/)"):
        pieces = [part for one in pieces for part in (re.split(seam, one) if len(one.strip()) > width else [one])]
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len((lines[-1] + piece).strip()) <= width:
            lines[-1] += piece
        else:
            lines.append(piece)
    return text("\n".join(line.strip() for line in lines if line.strip()))


def plain_numbers(*logarithmic: Axis) -> None:
    """Label these axes 1, 10, 100, and not with powers."""
    for axis in logarithmic:
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())


def label_room(labels: Iterable[Any]) -> float:
    """The inches that the longest of these tick labels needs beyond a short one."""
    return min(0.055 * max(0, max((len(str(label)) for label in labels), default=0) - 12), 6)


def panel_width(n: int, widest: float = COLUMN - 1) -> float:
    """The width at which a row of ``n`` of these ``panels`` fits on a page."""
    return min(widest, (PAGE - 1) / n)


def palette(labels: Iterable[str]) -> dict[str, str]:
    """scanpy's default colours for these labels."""
    labels = list(labels)
    cycle = plt.rcParams["axes.prop_cycle"].by_key()["color"]
    if len(cycle) < len(labels):
        from scanpy.plotting import palettes  # importing scanpy takes a second

        cycle = next(
            (c for c in (palettes.default_20, palettes.default_28) if len(c) >= len(labels)), palettes.default_102
        )
    return {label: to_hex(cycle[i % len(cycle)]) for i, label in enumerate(labels)}


def time_colors(times: Sequence[float] | np.ndarray) -> dict[float, Any]:
    """From dark to light."""
    return dict(zip(times, plt.get_cmap("viridis")(np.linspace(0, 0.85, len(times))), strict=True))


def colors(adata: Data, key: str) -> dict[str, str]:
    """The colour that scanpy gives each value of a column; the background is grey."""
    values = _store.column(adata, key)
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    labels = [as_text(c) for c in values.cat.categories] if is_categorical else list(encode(values)[1])
    holders = (adata, *_store.modalities(adata).values())
    names = (layout.colors(key), layout.colors(key.partition(":")[2]))
    chosen = next((h.uns[n] for h in holders for n in names if len(h.uns.get(n, ())) >= len(labels) > 0), None)
    return {BACKGROUND: GREY} | (palette(labels) if chosen is None else dict(zip(labels, chosen, strict=False)))


def state_colors(adata: Data) -> dict[str, str]:
    """The colour of each state that has cells."""
    return colors(adata, _store.load(adata, layout.SETUP, _store.Setup).state_key)
