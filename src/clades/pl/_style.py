"""What all plots share: axes, sizes, scanpy's colours and plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from .. import _store
from .._clones.labels import BACKGROUND, as_text, encode
from .._store import layout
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
            raise ValueError(f"This plot has {n} panels, but `ax` holds {len(given)}. Pass more axes, or select fewer.")
        return [axes(one) for one in given[:n]]
    ncols = min(n, ncols)
    nrows = -(-n // ncols)
    figsize = (size[0] * ncols + 1, size[1] * nrows + 0.4)
    grid = figure(figsize).subplots(nrows, ncols, squeeze=False, **shared).ravel()
    for spare in grid[n:]:
        spare.remove()
    return [axes(one) for one in grid[:n]]


def text(label: Any) -> str:
    """A user's label that matplotlib will neither read as mathematics nor drop from a legend."""
    plain = str(label).replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain


def title(label: Any, width: int = 26) -> str:
    """A user's label as ``text``, in lines that fit above a panel."""
    return text("\n".join(textwrap.wrap(str(label), width, break_long_words=False)))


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
    from scanpy.plotting import palettes

    labels = list(labels)
    choices = (plt.rcParams["axes.prop_cycle"].by_key()["color"], palettes.default_20, palettes.default_28)
    cycle = next((c for c in choices if len(c) >= len(labels)), palettes.default_102)
    return {label: to_hex(cycle[i % len(cycle)]) for i, label in enumerate(labels)}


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
