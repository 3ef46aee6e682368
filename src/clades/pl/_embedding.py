"""What the plots of cells on an embedding share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from .. import _store
from .._checks import unknown
from .._types import Data, Floats
from . import _style

USUAL_BASES = ("umap", "spring", "emb", "tsne", "draw_graph_fa", "phate")


def embedding(adata: Data, basis: str | None) -> tuple[str, Floats]:
    """The name to show, and two coordinates for each cell; NaN for cells that the embedding's modality lacks."""
    mods = _store.modalities(adata)
    held = {name: holder for holder in (*mods.values(), adata) for name in holder.obsm if name not in mods}
    flat = [name for name, holder in held.items() if name.startswith("X_") and holder.obsm[name].shape[1:] == (2,)]
    wanted = [*USUAL_BASES, *(name for name in flat if name != "X_clone"), "pca"] if basis is None else [basis]
    name = next((name for want in wanted for name in (f"X_{want}", want) if name in held), None)
    if name is None and basis is not None and held:
        raise ValueError(unknown("embedding", basis, held))
    if name is None:
        raise ValueError("The cells have no embedding. Run `sc.tl.umap` first, or pass an entry of `obsm` as `basis=`.")
    points = np.asarray(held[name].obsm[name])
    if points.ndim != 2 or points.shape[1] < 2:
        raise ValueError(f"`obsm[{name!r}]` is no embedding: it needs two dense columns.")
    points = points[:, :2].astype(float)
    if not held[name].obs_names.equals(adata.obs_names):
        points = np.vstack([points, [np.nan, np.nan]])[held[name].obs_names.get_indexer(adata.obs_names)]
    return name.removeprefix("X_").upper(), points


def without_frames(panels: Sequence[Axes], name: str) -> None:
    """Remove the axes, whose numbers mean nothing, and name the embedding once."""
    for panel in panels:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)
    panels[0].set_xlabel(_style.text(name), fontsize=_style.SMALL, loc="left", color=_style.GREY)
