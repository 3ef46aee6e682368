"""The heatmap behind ``pl.rate_matrix``."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.ticker import MaxNLocator

from . import _style
from ._fitted import UNSUPPORTED, Fitted, Row, rate_name, reach


def draw_rate_matrix(
    fitted: Fitted, groups: list[Row], table: pd.DataFrame, when: str, cmap: str, ax: Axes | None
) -> Axes:
    """One value of each rate of these groups: groups × rates, or source × target for one group."""
    network, table = fitted.fit.network, table[table["group"].isin([group for group, _ in groups])]
    if len(groups) == 1:
        rows = columns = fitted.states(None)
        row, column = (pd.Index(rows).get_indexer(table[end]) for end in ("source", "target"))
    else:
        pairs = fitted.rates(None)
        rows, columns = [fitted.label(*one) for one in groups], [a if a == b else rate_name(a, b) for a, b in pairs]
        row = pd.MultiIndex.from_tuples(groups).get_indexer(pd.MultiIndex.from_frame(table[["group", "arm"]]))
        column = pd.MultiIndex.from_tuples(pairs).get_indexer(pd.MultiIndex.from_frame(table[["source", "target"]]))

    margin_x, margin_y = (0.06 * max(map(len, names)) for names in (rows, columns))
    width = max(0.13 * len(columns), 1.7) + margin_x + 1.1
    ax = _style.axes(ax, (width, max(0.17 * len(rows), 1.9) + margin_y + 0.9))
    supported, is_growth = table["supported"].to_numpy(), (table["source"] == table["target"]).to_numpy()
    # Differentiation is often far slower than growth, and would vanish on a common scale.
    for kind, name, colors, low, bar_bottom in (
        (~is_growth, "Differentiation", "YlGn", 0, 0.55),
        (is_growth, fitted.growth, cmap, -1, 0.0),
    ):
        if not kind.any():
            continue
        image = np.full((len(rows), len(columns)), np.nan)
        image[row[kind & supported], column[kind & supported]] = table["rate"][kind & supported]
        limit = reach(table[kind])
        norm = Normalize(-limit, limit) if low else PowerNorm(0.5, 0, limit)  # so that rare fates show too
        drawn = ax.imshow(image, cmap=colors, norm=norm, aspect="auto", interpolation="nearest")
        thickness = 0.13 * ax.figure.dpi / ax.bbox.width
        bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1 + thickness, bar_bottom, thickness, 0.45)))
        bar.set_ticks(MaxNLocator(4, symmetric=bool(low)))
        bar.set_label(f"{name.replace('e net', 'e')}\n{fitted.clock.per}", fontsize=_style.SMALL)
    ax.scatter(column[~supported], row[~supported], marker="x", s=12, color=_style.GREY, linewidths=0.6)
    ax.set_xticks(range(len(columns)), [_style.text(name) for name in columns], rotation=90)
    ax.set_yticks(range(len(rows)), [_style.text(name) for name in rows])
    ax.spines[:].set_visible(True)
    ax.grid(False)

    note = when if supported.all() else f"{when}; ×: {UNSUPPORTED}"
    if len(groups) == 1:
        ax.set(xlabel=f"Target (diagonal: {fitted.growth.lower()})", ylabel="Source")
        ax.set_title(f"{fitted.title(*groups[0])}\n{note}")
        return ax
    ax.axvline(network.n_edges - 0.5, color="black", linewidth=0.8)
    above = ax.secondary_xaxis("top")
    middles = (network.n_edges - 1) / 2, (network.n_edges + network.n_rates - 1) / 2
    kinds = ["Differentiation" if network.n_edges else "", fitted.growth.replace(" net", "").replace(" ", "\n")]
    above.set_xticks(middles, kinds, fontsize=_style.NORMAL)
    above.tick_params(length=0)
    ax.set_ylabel(fitted.group_kind)
    ax.set_xlabel(note[0].upper() + note[1:])
    return ax
