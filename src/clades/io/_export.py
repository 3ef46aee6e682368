from __future__ import annotations

import codecs
import inspect
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from .. import _store, get
from .._checks import as_list, listing, one_of, unknown, warn
from .._docs import documented
from .._files import replacing
from .._store import layout
from .._types import Data

_FORMULA = r"[=@].|[+-].*[(|!]"
_NOT_TABLES = ("clone_adata", "newick", "simulated_clones")  # of the functions in `get` that need only the data


@documented
def write_csv(
    adata: Data,
    path: str | os.PathLike[str],
    *,
    tables: str | Sequence[str] | None = None,
    key: str = layout.DEFAULT_KEY,
    **options: Any,
) -> list[Path]:
    """Write result tables as CSV files, for R, Prism or a spreadsheet.

    The files are UTF-8, marked as such for Excel. A label that a spreadsheet would run as a formula, such as ``=A1``,
    is written with an apostrophe before it.

    Parameters
    ----------
    %(after_setup)s
    path
        A folder, which gets a file such as ``rates.csv`` for each table; or, for one table, a name ending in ``.csv``.
    tables
        Names of functions in ``clades.get``, such as ``"rates"``. By default every table that can be made from
        the stored results; a warning names the steps whose results are out of date. Tables that an earlier call left
        in the folder, and that these results lack, are then removed, unless you have edited them.
    key
        The name under which the results were stored.
    options
        Passed on to the function of a single table, such as ``times=[1, 2, 3]``.

    Returns
    -------
    The files that were written.
    """
    path = Path(path).expanduser()
    is_file = path.name.lower().endswith((".csv", ".csv.gz"))
    names = _table_names() if tables is None else as_list(tables)
    if (is_file or options) and len(names) != 1:
        raise ValueError("A file name or options go with one table, such as `tables='rates'`. For more, give a folder.")
    _store.params(adata, layout.SETUP)
    known = sorted({stored for slot in layout.SLOTS.values() for stored in _store.keys(adata, slot)})
    if tables is None and key not in known:
        raise ValueError(f"No results that are up to date are stored under that key. {unknown('key', key, known)}")
    with _store.only_reading(adata):
        made = {
            path if is_file else path / f"{name}.csv": table
            for name, table in _tables(adata, names, tables is not None, key, options)
        }
    others = [file for name in names if tables is None and (file := path / f"{name}.csv") not in made and file.exists()]
    earlier = _written_with(others, list(made))
    if tables is None and (calls := _store.outdated(adata)):
        warn(f"Results that are out of date are not written. Run {listing(calls)} again to include them.")
    if left := [file.name for file in others if file not in earlier and _has_mark(file)]:
        warn(f"The folder also holds {listing(left)}, which these results did not give. Move or delete it.")
    now = time.time()
    with ExitStack() as drafts:  # no file is replaced until all are written
        for file, table in made.items():
            _as_text(table).to_csv(draft := drafts.enter_context(replacing(file)), index=False, encoding="utf-8-sig")
            os.utime(draft, (now, now))
    for file in earlier:
        file.unlink()
    return list(made)


def _tables(
    adata: Data, names: list[str], are_named: bool, key: str, options: dict[str, Any]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Those that can be made. One that the user has named must be."""
    for name in names:
        one_of("table", name, dir(get))
        reads_result = "key" in inspect.signature(function := getattr(get, name)).parameters
        try:
            table = function(adata, **({"key": key} if reads_result and key != layout.DEFAULT_KEY else {}), **options)
        except ValueError as error:
            if are_named:
                raise
            # A step that was not run gives no table, and neither does a check that these data do not allow.
            if reads_result and not isinstance(error, _store.NoResultError):
                warn(f"{name}.csv is not written. {error}")
            continue
        if isinstance(table, pd.DataFrame):
            yield name, table
        elif are_named:
            raise ValueError(f"`cl.get.{name}` does not give a table. Leave it out of `tables`.")


def _table_names() -> list[str]:
    """The functions of ``get`` that give a table from the data alone."""
    signatures = {name: inspect.signature(getattr(get, name)) for name in dir(get) if name not in _NOT_TABLES}
    return [
        name
        for name, signature in signatures.items()
        if sum(parameter.default is parameter.empty for parameter in signature.parameters.values()) == 1
    ]


def _written_with(others: list[Path], replaced: list[Path]) -> list[Path]:
    """The ``others`` that one call wrote along with a replaced file. Users' own files may have the same names.

    Each call gives all its files one time of modification, and editing a file changes that.
    """
    stamps = {file.stat().st_mtime_ns for file in replaced if file.exists() and _has_mark(file)}
    return [file for file in others if file.stat().st_mtime_ns in stamps and _has_mark(file)]


def _has_mark(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(3) == codecs.BOM_UTF8


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its row labels as a column, and no label that reads as a formula."""
    if not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(names=[name or "" for name in table.index.names])
    columns = [values if pd.api.types.is_numeric_dtype(values) else _escaped(values) for _, values in table.items()]
    return pd.concat(columns, axis=1).set_axis(_escaped(pd.Series(table.columns)), axis=1)


def _escaped(values: pd.Series) -> pd.Series:
    text = values.astype("string")
    return text.mask(text.str.match(_FORMULA, na=False), "'" + text)
