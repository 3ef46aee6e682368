from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from .._barcodes.calling import assign_clones
from .._checks import counted, listing, one_of, warn
from .._docs import documented
from .._store import layout
from .._types import Data
from ._clone_sources import Barcodes, Tied, require_free, save_clones

MIN_JACCARD = 0.5
MAX_CLONES_PER_CELL = 100


@documented
def add_clones(
    adata: Data,
    source: Barcodes,
    *,
    cell_key: str | None = None,
    clone_key: str | None = None,
    sample_key: str | None = None,
    batch_key: str | None = None,
    multiple: Literal["join", "drop", "error"] = "join",
    key_added: str = layout.CLONE,
    copy: bool = False,
) -> Data | None:
    """Give each cell the clone that a table or matrix lists for it.

    For reads or UMI counts that have yet to be filtered, use :func:`call_clones`.

    Parameters
    ----------
    adata
        AnnData or MuData.
    source
        A file or DataFrame with a row for each cell and clone; ``{batch: table}``; or the name of a cells × clones
        matrix in ``obsm`` or of a modality.
    cell_key, clone_key
        The table's columns, where their names are not the usual ones. Cell names that differ from ``obs_names`` by
        a prefix or suffix, such as ``day3_`` or ``-1``, match where only one cell fits, and are an error otherwise.
    sample_key
        A column, of ``obs`` or the table, of replicates or libraries that were barcoded separately. The same label
        in two of them is two clones, named ``sample:label``.
    batch_key
        A column, of both, of sequencing runs within which cell names are matched. By default ``sample_key``.
    multiple
        For cells that are listed in several clones. ``"join"`` makes one clone of labels that go together, as
        :func:`call_clones` does, and leaves a cell that bridges two clones without one. ``"drop"`` leaves all such
        cells without a clone, and ``"error"`` refuses them.
    key_added
        The column to write.
    %(copy)s

    Notes
    -----
    Writes ``obs[key_added]`` and ``uns["clades"]["clone_calls"]``; see :func:`clades.get.clone_calls`.
    """
    one_of("`multiple`", multiple, ("join", "drop", "error"))
    require_free(adata, key_added)
    keys = {"cell": cell_key, "barcode": clone_key}
    tied = Tied(adata, source, keys, sample_key=sample_key, batch_key=batch_key, counts=False)
    clones = listed_clones(adata, tied, multiple)
    adata = adata.copy() if copy else adata
    params = {"sample_key": sample_key, "batch_key": batch_key, "multiple": multiple}
    save_clones(adata, key_added, clones, tied.steps, params)
    return adata if copy else None


def listed_clones(adata: Data, tied: Tied, multiple: str = "join") -> pd.Categorical:
    """Each cell's one clone. It warns of cells that are not in the data or are listed in several clones."""
    reads = tied.by_sample(tied.reads.summed()[0])
    listed = np.bincount(reads.cell, minlength=adata.n_obs)
    several = listed > 1
    which = f"{counted(several.sum(), 'cell', 'are')} listed in several clones ({listing(adata.obs_names[several], 3)})"
    if several.any() and multiple == "error":
        raise ValueError(f"{which}. Pass `multiple='join'` or `multiple='drop'`.")
    if multiple == "drop":
        reads = tied.steps.note("multiple", reads.take(~several[reads.cell]))
    elif listed.max() > MAX_CLONES_PER_CELL:
        raise ValueError(
            f"The cell {adata.obs_names[listed.argmax()]!r} is listed in {listed.max():,} clones. If these are "
            "unfiltered barcode counts, use `cl.pp.call_clones`."
        )
    clones = assign_clones(reads, MIN_JACCARD, tied.steps)
    if tied.unmatched:
        tied.warn_of_unmatched()
    if several.any() and multiple == "join":
        lost = int(((listed > 0) & (clones.codes < 0)).sum())
        rest = f" {counted(lost, 'cell', 'are')} left between clones, in none of them." if lost else ""
        warn(f"{which}. Labels that go together were joined into one clone.{rest}")
    return clones
