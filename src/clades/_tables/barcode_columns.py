"""Which column of a barcode table holds what."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from .._checks import listing
from .._clones.labels import words
from .reading import CULTURES, Source, column_names, find_column, holds_numbers, named_like, read_chunks, time_names

Keys = Mapping[str, str | Literal[False] | None]

_CELLS = ("cell", "cell_id", "cell_barcode", "cell_bc", "cell_name", "cb", "cbc", "obs_names")
_CLONES = ("clone", "clones", "clone_id", "clone_nr", "clonotype_id", "raw_clonotype_id")
_BARCODES = ("clone_barcode", "lineage_barcode", "celltag", "lbc", "intbc")
_EITHER = ("barcode", "barcodes", "bc")  # of the cell or of its lineage
_READS = ("reads", "read_count", "n_reads")
_COUNTS = ("count", "counts", "n")
_NUMBERED = re.compile(r"(?:clone|barcode|bc|tag|celltag|lineage|lib)[\W_]*\d+|[ACGTN-]{6,}", re.IGNORECASE)


def columns_by_role(source: Source, keys: Keys, batch_key: str | None, *, counts: bool) -> dict[str, str]:
    """The columns ``cell`` and ``barcode``, and ``umi``, ``count`` and ``batch`` where there are any."""
    names = column_names(source)
    found = {role: find_column(names, given=key) for role, key in keys.items() if key}

    def free() -> list[str]:
        return [name for name in names if name not in found.values()]

    if "barcode" not in found:
        # To call clones, a column of clones and one of barcodes are two readings. To add them, the clones are meant.
        either = _EITHER if "cell" in found or named_like(names, _CELLS) else ()
        usual = [(*_CLONES, *_BARCODES, *either)] if counts else [_CLONES, _BARCODES]
        argument = "barcode_key" if counts else "clone_key"
        found["barcode"] = find_column(free(), *usual, ("tag", *either), ["lineage"], _EITHER, argument=argument)
    if "cell" not in found:
        found["cell"] = find_column(free(), _CELLS, _EITHER, [""], argument="cell_key")
    if batch_key is not None:
        found["batch"] = find_column(names, [batch_key])
    if counts:
        head = next(read_chunks(source))
        numeric = [name for name in free() if name and holds_numbers(head, name)]
        if keys["umi"] is None:
            found["umi"] = find_column(free(), ("umi", "ub"))
            if found["umi"] in numeric:
                raise ValueError(
                    f"The column {found['umi']!r} holds numbers. If they count UMIs, pass "
                    f"`count_key={found['umi']!r}`; if they name UMIs, `umi_key={found['umi']!r}`."
                )
        if keys["count"] is None:
            found["count"] = _count_column(free(), numeric, has_umis=found.get("umi") is not None)
    columns = {role: name for role, name in found.items() if name is not None}
    if len(set(columns.values())) < len(columns):
        raise ValueError(f"One column cannot serve twice, but the columns to read are {listing(columns.values())}.")
    return columns


class Matrix(NamedTuple):
    """A table with cells on one side and barcodes on the other."""

    rows: str  # "cell" or "barcode"
    label: str  # the column that names them
    columns: list[str]


def as_matrix(source: Source, keys: Keys, n_known: Callable[[list[str]], int]) -> Matrix | None:
    """The layout of a table whose columns are named after cells or barcodes; None for a long table."""
    names = column_names(source)
    labels = named_like(names, (*_CELLS, *_CLONES, *_BARCODES, *_EITHER, "tag"))
    columns = [name for name in names if name and name not in labels]
    if keys["barcode"] or len(labels) > 1 or not columns:
        return None
    by_cell = n_known(columns) >= min(2, len(columns))
    is_entry = (lambda name: n_known([name])) if by_cell else _NUMBERED.fullmatch
    if not by_cell and sum(map(bool, map(is_entry, columns))) < min(2, len(columns)):
        return None
    head = next(read_chunks(source))
    text = [name for name in columns if not holds_numbers(head, name) and not is_entry(name)]
    label = next((name for name in (*labels, "", *text) if name in names), None)
    if label is None:
        raise ValueError(f"The matrix has no column that names its rows. Its header row reads {listing(names)}.")
    return Matrix("barcode" if by_cell else "cell", label, [name for name in columns if name not in text])


def _count_column(names: list[str], numeric: list[str], *, has_umis: bool) -> str | None:
    """Beside UMIs, the reads of each. Without, the number of UMIs."""
    molecules = [
        name
        for name in names
        if {"umi", "umis"} & set(words(name))
        and set(words(name)) <= {"umi", "umis", "bc", "n", "num", "count", "counts"}
    ]
    molecules = [name for name in molecules if name != "nUMI" or len(numeric) == 1]  # in Seurat, the cell's whole RNA
    usual = [(*_COUNTS, *_READS), molecules]
    usual = [one for one in (usual if has_umis else usual[::-1]) if named_like(names, one)]
    if usual:
        return find_column(names, *usual, argument="count_key")
    unused = [name for name in numeric if not named_like([name], (*CULTURES, *time_names(names)))]
    if unused and not has_umis:
        raise ValueError(
            f"The table has no column named 'count' or the like, but has numbers in {listing(unused)}. If one counts "
            f"UMIs or reads, pass it, as in `count_key={unused[0]!r}`; if each row counts once, `count_key=False`."
        )
    return None
