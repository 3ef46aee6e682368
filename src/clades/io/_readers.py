"""The files of the LARRY and CellTag studies."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import pp
from .._barcodes.nesting import outermost_clones
from .._checks import as_list, counted, listing, positions
from .._clones.labels import (
    column_unit,
    encode,
    is_no_clone,
    is_no_value,
    parse_times,
    refuse_giants,
    refuse_lookalikes,
)
from .._store import layout
from .._tables.reading import Source, clone_label, describe, find_column, numbers, one_file, read_table, time_names

if TYPE_CHECKING:
    from anndata import AnnData

_LARRY_NAMES = {"time_point": "day", "cell_type_annotation": "cell_type", "starting_population": "population"}
_TAG = re.compile(r"cell[\W_]*tag[\W_]*(d\d+)", re.IGNORECASE)
_PLACEHOLDER = "BAB"  # stands for a missing value in the table of Biddy et al.


def read_larry(folder: str | os.PathLike[str], *, prefix: str = "", genes: bool = True) -> AnnData:
    """Read the Klein lab's LARRY files into an AnnData that is set up.

    Parameters
    ----------
    folder
        It holds ``*metadata.txt``, ``*clone_matrix.mtx``, ``*gene_names.txt`` and ``*normed_counts.mtx``, gzipped
        or not. Their rows match by order.
    prefix
        How the names start, such as ``"stateFate_inVitro"``, if the folder holds several experiments.
    genes
        Whether to read the expression, which is by far the largest file.

    Returns
    -------
    ``obs`` has ``clone``, ``day``, ``cell_type`` and the other columns in lower case, such as ``well``;
    ``obsm`` has ``X_clone`` and ``X_spring``. ``X`` is normalised and not logged.
    """
    from anndata import AnnData

    def file(part: str) -> Path:
        return one_file(folder, f"{prefix}*{part}*")

    table = read_table(file("metadata"))
    table = table.rename(columns=_plain_name).rename(columns=_LARRY_NAMES)
    if lacking := [name for name in ("day", "cell_type") if name not in table]:
        needed = [old.replace("_", " ").capitalize() for old, new in _LARRY_NAMES.items() if new in lacking]
        raise ValueError(f"{file('metadata').name!r} needs the columns {listing(needed)}. It has {listing(table)}.")
    obsm = _embeddings(table, {"X_spring": ["spring_x", "spring_y"]})
    names = pd.Index(np.arange(len(table)).astype(str))
    if "library" in table and "cell_barcode" in table:
        named = pd.Index(table["library"] + ":" + table["cell_barcode"])
        names = named if named.is_unique else names
    obsm["X_clone"] = _read_matrix(file("clone_matrix"), len(table), None).astype(bool)
    expression = {}
    if genes:
        symbols = read_table(file("gene_names"), header=False).iloc[:, 0]
        var = pd.DataFrame(index=pd.Index(symbols.to_numpy()))
        expression = {"X": _read_matrix(file("normed_counts"), len(table), len(symbols)), "var": var}
    adata = AnnData(obs=_typed(table).set_axis(names), obsm=obsm, **expression)
    pp.setup(adata, clone_key="X_clone", time_key="day", state_key="cell_type")
    return adata


def read_celltag(
    source: Source,
    *,
    tags: Sequence[str] | str | None = None,
    time_key: str | None = None,
    state_key: str | None = None,
    sample_key: str | None = None,
    no_clone: Any = None,
    real_clones: Any = None,
) -> AnnData:
    """Read a table of cells with nested CellTag clones into an AnnData that is set up.

    A cell's clone is its outermost. A cell that lacks an outer tag takes the outer clone that most cells of its
    inner clone have; where they have no majority it gets none, and where none has one the inner clone is a clone.
    For counts of single tags use :func:`clades.pp.call_clones`, and for CellTagR's clones :func:`clades.pp.add_clones`.

    Parameters
    ----------
    source
        A file or DataFrame with a row for each cell and columns such as ``CellTag.D0``, ``CellTag.D3``.
    tags
        The rounds of tagging that can found a clone, such as ``["D0", "D3"]``. By default those given no later than
        the first sample, since rates take every clone to be there from the start.
    time_key, state_key, sample_key
        The columns, by default ``Day``, ``CellType.Monocle`` and ``Replicate`` or the like.
    no_clone, real_clones
        Labels of the tags' columns, as in :func:`clades.pp.setup`.

    Returns
    -------
    An AnnData without genes. ``obs`` has ``clone``, a column such as ``clone_D3`` for each round, ``day``,
    ``cell_type``, ``replicate`` and the table's other columns; ``obsm`` has ``X_tsne`` if the table does.
    """
    from anndata import AnnData

    table = read_table(source)
    states = ("cell_type", "state"), ("celltype.monocle",), ("cluster",)
    found = {
        "day": find_column(table, time_names(table), given=time_key, argument="time_key"),
        "cell_type": find_column(table, *states, given=state_key, argument="state_key"),
        "replicate": find_column(table, ["replicate"], ["sample"], given=sample_key),
        "": find_column(table, ["cell"], ["cell_id"], ["cell_barcode"], [""]),
    }
    rounds = {match[1].upper(): name for name in table if (match := _TAG.fullmatch(name))}
    if not rounds:
        raise ValueError(f"{describe(source)} has no column such as 'CellTag.D0'. Its columns are {listing(table)}.")
    renamed = {old: new for new, old in found.items() if old is not None}
    renamed |= {name: f"{layout.CLONE}_{tag}" for tag, name in rounds.items()}
    for name in {*renamed.values(), layout.CLONE} & set(table) - set(renamed):
        renamed[name] = f"original_{name}"
    table = table.rename(columns=renamed).rename(columns=lambda name: name.replace("/", "_"))
    names = pd.Index(table.pop("").astype(str).to_numpy() if "" in table else np.arange(len(table)).astype(str))
    if not names.is_unique:
        raise ValueError(
            f"Several rows name {listing(names[names.duplicated()].unique(), 3)}. Keep one row for each cell."
        )
    obsm = _embeddings(table, {"X_tsne": ["tSNE.1", "tSNE.2"]})
    adata = AnnData(obs=_typed(table).set_axis(names), obsm=obsm)
    columns = {tag: f"{layout.CLONE}_{tag}" for tag in rounds}
    sample = "replicate" if found["replicate"] else None
    unit = column_unit(found["day"], encode(adata.obs["day"])[1], {})
    set_up_celltag(adata, columns, tags, "day", "cell_type", sample, unit, no_clone, real_clones)
    return adata


def set_up_celltag(
    adata: AnnData,
    columns: Mapping[str, str],
    tags: Any,
    time_key: str,
    state_key: str,
    sample_key: str | None,
    time_unit: str | None = None,
    no_clone: Any = None,
    real_clones: Any = None,
) -> None:
    """Write each cell's outermost clone from the columns of each round of tagging, and set the data up."""
    rounds = sorted(columns, key=lambda tag: parse_times(tag)[0])
    first_time = parse_times(encode(adata.obs[time_key])[1]).min(initial=np.inf)
    founds = parse_times(rounds) <= max(first_time, parse_times(rounds[0])[0])
    if tags is not None:
        founds = np.isin(np.arange(len(rounds)), positions("tag", [str(t).upper() for t in as_list(tags)], rounds))
    none, real = (
        [] if given is None else [clone_label(g) for g in as_list(given)] for given in (no_clone, real_clones)
    )
    codes, labels = zip(
        *(
            encode(adata.obs[columns[tag]].astype(object).map(clone_label), lambda t: is_no_clone(t) or t in none)
            for tag in rounds
        ),
        strict=True,
    )
    for tag, code, label in zip(rounds, codes, labels, strict=True):
        if real_clones is not True:
            refuse_giants(label, np.bincount(code + 1)[1:].astype(float), f"the tags of {tag}", real)
        adata.obs[columns[tag]] = pd.Categorical.from_codes(code, label)
    sample = np.zeros(adata.n_obs, dtype=np.int64) if sample_key is None else encode(adata.obs[sample_key])[0]
    names = np.concatenate([f"{tag}_" + label for tag, label in zip(rounds, labels, strict=True)])
    clone = outermost_clones(codes, founds, sample)
    adata.obs[layout.CLONE] = pd.Categorical.from_codes(clone, names).remove_unused_categories()
    pp.setup(
        adata,
        clone_key=layout.CLONE,
        time_key=time_key,
        state_key=state_key,
        sample_key=sample_key,
        time_unit=time_unit,
        real_clones=True,
    )


def _plain_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").lower() or "row"


def _embeddings(table: pd.DataFrame, wanted: Mapping[str, list[str]]) -> dict[str, Any]:
    """The coordinates that the table has, taken out of it."""
    found = {}
    for key, names in wanted.items():
        columns = [column for name in names if (column := find_column(table, [name])) is not None]
        if len(columns) == len(names):
            found[key] = np.column_stack([numbers(table, column, empty=np.nan) for column in columns])
            for column in columns:
                del table[column]
    return found


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of measurements as numbers, and all others as categories. Clones and states are always labels."""
    obs = {}
    for name, values in table.items():
        few = values.nunique() <= 10_000  # sorting a barcode for every cell in natural order takes seconds
        code, labels = encode(values, lambda label: is_no_value(label) or label == _PLACEHOLDER, natural=few)
        if name in ("cell_type", "replicate"):
            refuse_lookalikes(labels, str(name).replace("_", " "))
        parsed = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(dtype=float)
        is_label = str(name).startswith((layout.CLONE, "cell_type")) or (len(labels) <= 50 and name != "day")
        if is_label or not np.isfinite(parsed).all():
            obs[name] = pd.Categorical.from_codes(code, labels)
        else:
            obs[name] = np.append(parsed, np.nan)[code]
    return pd.DataFrame(obs)


def _read_matrix(path: Path, n_cells: int, n_columns: int | None) -> sparse.csr_matrix:
    from scipy.io import mmread

    try:
        matrix = mmread(path, spmatrix=False)
    except (ValueError, EOFError, OSError) as error:
        raise ValueError(f"Cannot read {path.name!r} as a Matrix Market file ({error}). Fetch it again.") from None
    matrix = matrix if matrix.shape[0] == n_cells else matrix.T
    if matrix.shape[0] != n_cells or n_columns not in (None, matrix.shape[1]):
        genes = f" and {counted(n_columns, 'gene')}" if n_columns else ""
        raise ValueError(
            f"{path.name!r} is {matrix.shape[1]:,} × {matrix.shape[0]:,}, but the other files list "
            f"{counted(n_cells, 'cell')}"
            f"{genes}. All files must be of one experiment, with no rows removed."
        )
    return sparse.csr_matrix(matrix, dtype=np.float32)
